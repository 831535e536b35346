"""An estimate and a standard error for any cell of Θ, which no penalty has shrunk."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sparseggm.core.pattern import Pattern
from sparseggm.core.var import process_of
from sparseggm.linalg.band import Array, Toeplitz
from sparseggm.selection.neighbours import RIDGE, Neighbourhoods, conditional_covariances
from sparseggm.selection.samples import Sample

_CHUNK = 2**16


class Estimates(NamedTuple):
    """`value` is r / √(1 - r²) for the partial correlation r. Where r is 0, `value / error` has Student's t on `df`."""

    value: Array
    error: Array
    df: Array

    @property
    def correlation(self) -> Array:
        return self.value / np.hypot(1, self.value)


@dataclass(frozen=True, eq=False)
class Regressions:
    """Of a sample's variables on all the others, or on their neighbours alone.

    Attributes
    ----------
    neighbours, parents
        None for all. A window's `parents` are the neighbours within its past.
    is_shrunken
        If so, a chain's edges are read from its window alone: the past's precision is shrunk less, and would cancel it.
    """

    sample: Sample
    pattern: Pattern
    has_effects: bool
    neighbours: Neighbourhoods | None = None
    parents: Neighbourhoods | None = None
    is_shrunken: bool = False

    @property
    def order(self) -> int:
        """Of a window; 0 for any other sample."""
        return self.pattern.band.order * isinstance(self.pattern.band, Toeplitz)

    @property
    def n_past(self) -> int:
        return self.order * self.pattern.band.n_variables

    @cached_property
    def persistence(self) -> Array:
        """In a window, each variable's correlation with itself one step earlier."""
        C, p = self.sample.covariance, self.pattern.band.n_variables
        return C.diagonal(p)[-p:] / np.sqrt(C.diagonal()[-p:] * C.diagonal()[-2 * p : -p])

    def on_neighbours(self, n: float, noise: float = 1.0) -> Self:
        """With so few neighbours that a pair's leave half of `n` samples. A variable's own lags are among them.

        `noise` is a factor on the variance of the correlations.
        """
        C, band, past, worth = self.sample.covariance, self.pattern.band, self.n_past, self.sample.n / noise
        others, variables = ~np.eye(len(C), dtype=bool), np.arange(len(C)) % band.n_variables
        own = variables[:, None] == variables
        if not self.order:
            block = self.sample.offset // band.n_variables
            weights = self.pattern.cell_weights
            weights = weights[block] if len(C) == band.n_variables else band.to_dense(weights, outside=np.inf)
            allowed, forced = others & (weights < np.inf), own | (weights == 0)
            return replace(self, neighbours=Neighbourhoods(C, worth, allowed, forced, int(n / 4)))
        # A zero of the process need be none of its windows' precision.
        most = int(n / 4 / (1 if self.has_effects else self.order + 1))
        neighbours = Neighbourhoods(C, worth, others, own, most)
        others = others & (np.arange(len(C)) < past)
        if self.has_effects:
            others[past:, :past] = process_of(self.pattern.cell_weights < np.inf).slopes != 0
        return replace(self, neighbours=neighbours, parents=Neighbourhoods(C, worth, others, own, int(n / 4)))

    @cached_property
    def _inverses(self) -> dict[int, Array]:
        C = self.sample.covariance * (1 + RIDGE * np.eye(len(self.sample.covariance)))
        return {side: np.linalg.inv(C[:side, :side]) for side in {len(C), self.n_past}}

    @cached_property
    def _past(self) -> Array:
        return np.ascontiguousarray(self.sample.covariance[: self.n_past, : self.n_past])

    def _precisions(self, nodes: Array) -> Iterator[tuple[Array, Array]]:
        """The precision's block at each of `nodes`, of shape (cells, variables, times), and its degrees of freedom.

        For several times, the same then follows for the window's past.
        """
        n_parts = 1 if self.is_shrunken else nodes.shape[2]
        around = None if self.neighbours is None else self.neighbours.around(nodes.reshape(len(nodes), -1))
        for C, times in [(self.sample.covariance, nodes), (self._past, nodes[:, :, :-1])][:n_parts]:
            focal = times.reshape(len(nodes), -1)
            if around is None:
                blocks, sizes = self._inverses[len(C)][focal[:, :, None], focal[:, None]], np.full(len(focal), len(C))
            else:
                covariances, sizes = conditional_covariances(C, focal, *around)
                blocks, sizes = np.linalg.inv(covariances), sizes + focal.shape[1]
            df = self.sample.n - sizes
            yield (blocks * (df / self.sample.n)[:, None, None]).reshape(*times.shape, *times.shape[1:]), df

    @cached_property
    def diagonal(self) -> Array:
        """Of the sample's precision."""
        return next(self._precisions(np.arange(len(self.sample.covariance))[:, None, None]))[0].ravel()

    def squared_precision(self) -> Array:
        """The square of each entry of the sample's precision, or of those that join neighbours."""
        if self.neighbours is None:
            return (self._inverses[side := len(self.diagonal)] * (1 - side / self.sample.n)) ** 2
        squares, (rows, places) = np.diag(self.diagonal**2), np.nonzero(self.neighbours.table >= 0)
        columns = self.neighbours.table[rows, places]
        if len(rows):
            blocks, _ = next(self._precisions(np.column_stack([rows, columns])[:, :, None]))
            squares[rows, columns] = squares[columns, rows] = blocks[:, 0, 0, 1, 0] ** 2
        return squares

    def residuals(self) -> Array:
        """Of the sample's rows, each variable given the others, up to a factor."""
        rows, C = self.sample.rows, self.sample.covariance
        assert rows is not None
        if self.neighbours is None:
            return rows @ self._inverses[len(C)]
        table = self.neighbours.table[:, (self.neighbours.table >= 0).any(axis=0)]
        used, identity, residuals = table >= 0, np.eye(table.shape[1]), rows.copy()
        grams = np.where(used[:, :, None] & used[:, None], C[table[:, :, None], table[:, None]], identity)
        products = used * np.take_along_axis(C, table, axis=1)
        slopes = np.linalg.solve(grams * (1 + RIDGE * identity), products[:, :, None])[:, :, 0]
        for others, slope in zip(table.T, slopes.T, strict=True):
            residuals -= rows[:, others] * slope
        return residuals

    def ends(self, cells: Array) -> tuple[Array, Array]:
        """The sample's two variables for each cell. In a window the later one is the present."""
        (rows, columns), p = self.pattern.band.positions(cells), self.pattern.band.n_variables
        shift = self.n_past - columns // p * p if self.order else -self.sample.offset
        return rows + shift, columns + shift

    def estimates(self, cells: Array) -> Estimates:
        (rows, columns), p = self.ends(cells), self.pattern.band.n_variables
        lags, out = (columns // p - rows // p) * (self.order > 0), np.empty((3, len(cells)))
        is_own = (rows % p == columns % p) & (self.order > 0)
        for lag, own in np.ndindex(self.order + 1, 2):
            alike = np.flatnonzero((lags == lag) & (is_own == own))
            for start in range(0, len(alike), _CHUNK):
                at = alike[start : start + _CHUNK]
                pairs = np.column_stack([rows[at], columns[at]])
                if self.has_effects and lag:
                    out[:, at] = self._directed(pairs)
                elif self.has_effects or not self.order:
                    out[:, at] = self._undirected(pairs[:, :, None], 0)
                else:
                    out[:, at] = self._undirected(pairs[:, own:, None] % p + p * np.arange(self.order + 1), lag)
        return Estimates(*out)

    def _undirected(self, nodes: Array, lag: int) -> Estimates:
        """From `nodes`, as `_precisions` takes them.

        A chain's block is the sum along a block diagonal of its window's precision, less that of the window's past.
        The two are nested, so their variances subtract too.
        """
        totals = np.zeros((4, len(nodes)))
        for dropped, (X, df) in reversed(list(enumerate(self._precisions(nodes)))):
            early, late = slice(X.shape[2] - lag), slice(lag, None)
            first, second, across = X[:, 0, :, 0], X[:, -1, :, -1], X[:, 0, early, -1, late]
            variance = np.einsum("cst,cst->c", first[:, early, early], second[:, late, late])
            variance += np.einsum("cst,cts->c", across, across)
            sums = [np.einsum("ctt->c", block) for block in (across, first, second)]
            totals += (-1) ** dropped * np.array([*sums, variance / df])
        entry, scale, variance = totals[0], totals[1] * totals[2], totals[3]
        return Estimates(-entry / np.sqrt(scale - entry**2), np.sqrt((variance - entry**2 / df) / scale), df)

    def effects(self, pairs: Array) -> tuple[Array, Array, Array, Array]:
        """For a past and a present variable given the past: the slope, the variance that each has left, and the df."""
        C, past, (sources, targets) = self.sample.covariance, self.n_past, pairs.T
        if self.parents is None:
            slopes, variances = self._autoregression
            df = np.full(len(pairs), self.sample.n - past - 1)
            return (
                slopes[targets - past, sources],
                1 / self._inverses[past][sources, sources],
                variances[targets - past],
                df,
            )
        G, sizes = conditional_covariances(C, pairs, *self.parents.around(pairs))
        slopes = G[:, 0, 1] / G[:, 0, 0]
        return slopes, G[:, 0, 0], G[:, 1, 1] - slopes * G[:, 0, 1], self.sample.n - sizes - 2

    @cached_property
    def _autoregression(self) -> tuple[Array, Array]:
        C, past = self.sample.covariance, self.n_past
        slopes = C[past:, :past] @ self._inverses[past]
        return slopes, C.diagonal()[past:] - np.einsum("ji,ji->j", slopes, C[past:, :past])

    def _directed(self, pairs: Array) -> Estimates:
        """The partial directed correlation is an effect in units of the innovations."""
        slopes, spread, left, df = self.effects(pairs)
        unit = np.sqrt(
            left * self.sample.n / df * self.diagonal[self.n_past + pairs[:, 0] % self.pattern.band.n_variables]
        )
        return Estimates(slopes / unit, np.sqrt(left / spread / df) / unit, df)
