"""A known distribution, to draw data from and to score estimates against."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd

from sparseggm.core.autoregression import Autoregression
from sparseggm.core.precision import Precision
from sparseggm.core.var import VarPrecision, as_strips
from sparseggm.data.edges import edge_columns, strongest_first
from sparseggm.data.places import Places
from sparseggm.data.series import tidy
from sparseggm.linalg.band import Array, Band, Toeplitz
from sparseggm.linalg.factor import Factor
from sparseggm.runtime.memory import require_memory
from sparseggm.runtime.seeds import generator


@dataclass(frozen=True, eq=False)
class _Truth:
    band: Band
    strips: Array
    names: list[Hashable]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.band.size} variables and {self._matrix.n_edges} edges>"

    @cached_property
    def precision(self) -> Array:
        return self.band.to_dense(self.strips)

    @cached_property
    def covariance(self) -> Array:
        return self.band.completion(Factor(self.band, self.strips).covariance)

    @cached_property
    def partial_correlation(self) -> Array:
        return self._matrix.partial_correlation_matrix().toarray() + np.eye(self.band.size)

    @cached_property
    def _matrix(self) -> Precision:
        return Precision.from_strips(self.band, self.strips)

    def edge_matrix(self, effects: bool = False) -> Any:
        """The edges that `metrics.edge_recovery` counts.

        Parameters
        ----------
        effects : bool, default=False
            Give the edges that a `GraphicalVAR` would have. Only a stationary truth has them.

        Returns
        -------
        scipy.sparse.csr_array
            With the shape of `precision`, and non-zero on the diagonal and at the edges.
        """
        if effects:
            raise ValueError("Only a stationary truth has effects.")
        return self._matrix.sparse_precision()

    def edges(self) -> pd.DataFrame:
        """The edges, strongest first.

        Returns
        -------
        DataFrame
            With `source`, `target`, `partial_correlation` and `precision`. A dynamic truth has `lag` and `time`
            too, and lists an edge at each of its times.
        """
        table, rows, columns, _ = edge_columns(self._matrix, self.names)
        times, lags = rows // len(self.names), columns // len(self.names) - rows // len(self.names)
        table |= {"lag": lags, "time": times} if isinstance(self, DynamicTruth) else {}
        return strongest_first(table, table["partial_correlation"])

    @cached_property
    def graph(self) -> nx.Graph:
        """The nodes are in the order of the matrices. In a dynamic truth each is a (variable, time) pair."""
        dynamic = isinstance(self, DynamicTruth)
        nodes = [(name, t) if dynamic else name for t in range(self.band.n_times) for name in self.names]
        graph = nx.empty_graph(nodes)
        rows, columns, _ = self._matrix.entries()
        graph.add_edges_from(
            (nodes[row], nodes[column]) for row, column in zip(rows, columns, strict=True) if row != column
        )
        return graph

    def draw(self, n: int, random_state: Any = None) -> Array:
        """Draw replicates of mean zero, as an array.

        Parameters
        ----------
        n : int
            The number of replicates.
        random_state : int, Generator or None, default=None
            The seed.

        Returns
        -------
        ndarray of shape (n, times, p)
            A static truth has one time.
        """
        if not isinstance(n, int | np.integer) or n < 1:
            raise ValueError(f"n must be a positive whole number, not {n!r}.")
        require_memory(3 * n * self.band.size, f"Drawing {n:,} samples")
        return Factor(self.band, self.strips).sample(generator(random_state).standard_normal((n, *self.band.shape[:2])))


class GroundTruth(_Truth):
    """A Gaussian whose `precision` is zero exactly off its `graph`, as `ground_truth` returns it.

    Attributes
    ----------
    precision, covariance, partial_correlation : ndarray of shape (p, p)
        Built when first asked for.
    graph : networkx.Graph
        Its nodes are in the order of the matrices.
    names : list
        Of the variables.
    band, strips : Band, ndarray
        The shape of the precision matrix, and its entries as they are stored.

    Examples
    --------
    >>> from sparseggm.simulate import ground_truth
    >>> truth = ground_truth(nx.path_graph("abc"), random_state=0)
    >>> truth.names, len(truth.edges()), truth.sample(10, random_state=0).shape
    (['a', 'b', 'c'], 2, (10, 3))
    """

    def sample(self, n: int, random_state: Any = None) -> Array:
        """Draw rows of mean zero.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int, Generator or None, default=None
            The seed.

        Returns
        -------
        ndarray of shape (n, p)
            With a column for each of `names`.
        """
        return self.draw(n, random_state)[:, 0]

    def standardized(self) -> "GroundTruth":
        """The same truth on the correlation scale.

        Returns
        -------
        GroundTruth
        """
        deviations = np.sqrt(self.covariance.diagonal())
        return GroundTruth(self.band, self.strips * np.outer(deviations, deviations), self.names)


class DynamicTruth(_Truth):
    """A Gaussian Markov chain, as `dynamic_truth` returns it.

    Attributes
    ----------
    precision, covariance, partial_correlation : ndarray of shape (p * times, p * times)
        Time-major. They are dense, and built only when asked for.
    graph : networkx.Graph
        Each node is a (variable, time) pair, in the order of the matrices.
    names : list
        Of the variables.
    band, strips : Band, ndarray
        The shape of the precision matrix, and its entries as they are stored.

    Examples
    --------
    >>> from sparseggm.simulate import dynamic_truth
    >>> from sparseggm.structures import Dynamic
    >>> truth = dynamic_truth(Dynamic(3, 4), random_state=0, likelihood="joint")
    >>> truth.precision.shape, truth.draw(5, random_state=0).shape
    ((12, 12), (5, 4, 3))
    """

    def sample(self, n: int = 1, random_state: Any = None) -> pd.DataFrame:
        """Draw replicates of mean zero, as a tidy table.

        Parameters
        ----------
        n : int, default=1
            The number of replicates.
        random_state : int, Generator or None, default=None
            The seed.

        Returns
        -------
        DataFrame
            With `replicate`, `time` and a column for each variable.
        """
        labels = pd.DataFrame({"replicate": range(n)})
        return tidy(self.draw(n, random_state), labels, ["time"], range(self.band.n_times), self.names)


@dataclass(frozen=True, eq=False, repr=False)
class StationaryTruth(DynamicTruth):
    """A `DynamicTruth` that is a stretch of a stationary process, with the edges of its endless chain.

    Attributes
    ----------
    precision : ndarray of shape (p * times, p * times)
        Of the stretch. Its first and last blocks differ from the chain's, since the times beyond them are unseen.
    coefficients : ndarray of shape (order, p, p)
        As an estimator's `coefficients_`.
    innovation_precision : ndarray of shape (p, p)
        The precision of a time given its past.
    process : Autoregression
        Those two together.
    chain : ndarray of shape (1, p, p * (order + 1))
        The blocks of the endless chain's precision, side by side from lag 0. A conditional fit estimates them.

    Methods
    -------
    draw
    edge_matrix
    edges
    sample

    Examples
    --------
    >>> from sparseggm.simulate import dynamic_truth
    >>> from sparseggm.structures import Dynamic
    >>> dynamic_truth(Dynamic(3, 50, order=2), random_state=0).coefficients.shape
    (2, 3, 3)
    """

    process: Autoregression
    chain: Array

    @classmethod
    def of(cls, process: Autoregression, band: Band, names: list[Hashable], chain: Array | None = None) -> Self:
        if chain is None:
            chain = Toeplitz(band.n_variables, 1, band.order).fold(process.window_precision)[None]
        return cls(
            band, Places(band.n_variables, band.order).series(process, band.n_times, chain), names, process, chain
        )

    @property
    def coefficients(self) -> Array:
        return self.process.coefficients

    @property
    def innovation_precision(self) -> Array:
        return self.process.precision

    def _repeated(self, strips: Array) -> Precision:
        strips = Toeplitz(self.band.n_variables, 1, self.band.order).repeat(strips, self.band.n_times)
        return Precision.from_strips(self.band, strips)

    @cached_property
    def _matrix(self) -> Precision:
        return self._repeated(self.chain)

    def edge_matrix(self, effects: bool = False) -> Any:
        matrix = self._repeated(as_strips(self.process.precision, self.process.slopes)) if effects else self._matrix
        return matrix.sparse_precision()


class VarTruth(StationaryTruth):
    """A `StationaryTruth` whose `coefficients` and `innovation_precision` are sparse, as `var_truth` returns it.

    Methods
    -------
    draw
    edge_matrix
    edges
    sample

    Examples
    --------
    >>> from sparseggm.simulate import var_truth
    >>> truth = var_truth(nx.path_graph("abc"), nx.DiGraph([("a", "c")]), random_state=0)
    >>> truth.edges().query("lag == 1 and source != target")[["source", "target"]].to_numpy().tolist()
    [['a', 'c']]
    """

    def edges(self) -> pd.DataFrame:
        """The effects and the innovations' edges, strongest first.

        Returns
        -------
        DataFrame
            With the columns of a `GraphicalVAR`'s `edges()`.
        """
        p, process = self.band.n_variables, self.process
        strips, band = as_strips(process.precision, -process.slopes), Toeplitz(p, 1, self.band.order)
        table, rows, columns, _ = edge_columns(VarPrecision.from_strips(band, strips), self.names)
        effects = process.rescaled(process.stationary_covariance.diagonal()[:p] ** -0.5).slopes
        table["precision"] = np.where(columns < p, table["precision"], np.nan)
        table |= {"lag": columns // p, "time": np.full(len(rows), "all")}
        table["effect"] = as_strips(np.full((p, p), np.nan), effects)[0, rows, columns]
        return strongest_first(table, table["partial_correlation"])
