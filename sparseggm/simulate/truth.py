"""A known distribution, to draw data from and to score estimates against."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from sparseggm.core.precision import Precision
from sparseggm.data.edges import edge_columns, strongest_first
from sparseggm.data.series import tidy
from sparseggm.linalg.band import Array, Band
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

    def edges(self) -> pd.DataFrame:
        """A row for each edge, strongest first, with the columns of an estimator's `edges(expand=True)`."""
        table, times, lags, _ = edge_columns(self._matrix, self.names)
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
        """n replicates of mean zero, in the shape (n, times, variables)."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise ValueError(f"n must be a positive whole number, not {n!r}.")
        require_memory(3 * n * self.band.size, f"Drawing {n:,} samples")
        return Factor(self.band, self.strips).sample(generator(random_state).standard_normal((n, *self.band.shape[:2])))


class GroundTruth(_Truth):
    """A Gaussian whose `precision` is zero exactly off its `graph`."""

    def sample(self, n: int, random_state: Any = None) -> Array:
        """n rows, with a column for each of `names`."""
        return self.draw(n, random_state)[:, 0]

    def standardized(self) -> "GroundTruth":
        """The same truth on the correlation scale."""
        deviations = np.sqrt(self.covariance.diagonal())
        return GroundTruth(self.band, self.strips * np.outer(deviations, deviations), self.names)


class DynamicTruth(_Truth):
    """A Gaussian Markov chain. Its dense, time-major matrices are built only when asked for."""

    def sample(self, n: int = 1, random_state: Any = None) -> pd.DataFrame:
        """A tidy table of n replicates, with the columns "replicate", "time" and one for each variable."""
        labels = pd.DataFrame({"replicate": range(n)})
        return tidy(self.draw(n, random_state), labels, "time", range(self.band.n_times), self.names)
