"""An estimate and a standard error for any cell of Θ, which no penalty has shrunk."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sparseggm.core.pattern import Pattern
from sparseggm.core.var import process_of
from sparseggm.linalg.band import Array, Toeplitz
from sparseggm.selection.neighbours import RIDGE, conditional_covariances, find_neighbours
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
        Padded rows of variables; None for all. A window's `parents` are the neighbours within its past.
    """

    sample: Sample
    pattern: Pattern
    has_effects: bool
    neighbours: Array | None = None
    parents: Array | None = None

    @property
    def order(self) -> int:
        """Of a window; 0 for any other sample."""
        return self.pattern.band.order * isinstance(self.pattern.band, Toeplitz)

    @property
    def n_past(self) -> int:
        return self.order * self.pattern.band.n_variables

    def on_neighbours(self, n: float) -> Self:
        """With so few neighbours that a pair's leave at least half of `n` samples."""
        C, band, past = self.sample.covariance, self.pattern.band, self.n_past
        others = ~np.eye(len(C), dtype=bool)
        if not self.order:
            block = self.sample.offset // band.n_variables
            weights = self.pattern.cell_weights
            weights = weights[block] if len(C) == band.n_variables else band.to_dense(weights, outside=np.inf)
            allowed, forced = others & (weights < np.inf), weights == 0
            return replace(self, neighbours=find_neighbours(C, self.sample.n, allowed, forced, int(n / 4)))
        # A zero of the process need be none of its windows' precision.
        own = np.tile(np.eye(band.n_variables, dtype=bool), (self.order + 1, self.order + 1))
        most = int(n / 4 / (1 if self.has_effects else self.order + 1))
        neighbours = find_neighbours(C, self.sample.n, others, own, most)
        others[:, past:] = False
        if self.has_effects:
            others[past:, :past] = process_of(self.pattern.cell_weights < np.inf).slopes != 0
        return replace(self, neighbours=neighbours, parents=find_neighbours(C, self.sample.n, others, own, int(n / 4)))

    @cached_property
    def _inverses(self) -> dict[int, Array]:
        C = self.sample.covariance * (1 + RIDGE * np.eye(len(self.sample.covariance)))
        return {side: np.linalg.inv(C[:side, :side]) for side in {len(C), self.n_past}}

    @cached_property
    def _past(self) -> Array:
        return np.ascontiguousarray(self.sample.covariance[: self.n_past, : self.n_past])

    def _precisions(self, focal: Array, of_past: bool = False) -> tuple[Array, Array]:
        """The block of the precision at each row of `focal`, with its residual degrees of freedom."""
        C = self._past if of_past else self.sample.covariance
        if self.neighbours is None:
            blocks, sizes = self._inverses[len(C)][focal[:, :, None], focal[:, None]], np.full(len(focal), len(C))
        else:
            covariances, sizes = conditional_covariances(C, self.neighbours, focal)
            blocks, sizes = np.linalg.inv(covariances), sizes + focal.shape[1]
        df = self.sample.n - sizes
        return blocks * (df / self.sample.n)[:, None, None], df

    @cached_property
    def diagonal(self) -> Array:
        """Of the sample's precision."""
        return self._precisions(np.arange(len(self.sample.covariance))[:, None])[0][:, 0, 0]

    def squared_precision(self) -> Array:
        """The square of each entry of the sample's precision, or of those that join neighbours."""
        if self.neighbours is None:
            return (self._inverses[side := len(self.diagonal)] * (1 - side / self.sample.n)) ** 2
        squares, (rows, places) = np.diag(self.diagonal**2), np.nonzero(self.neighbours >= 0)
        columns = self.neighbours[rows, places]
        entries = self._precisions(np.column_stack([rows, columns]))[0][:, 0, 1]
        squares[rows, columns] = squares[columns, rows] = entries**2
        return squares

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
        """`nodes` has the shape (cells, variables, times).

        A chain's block is the sum along a block diagonal of its window's precision, less that of the window's past.
        The two are nested, so their variances subtract too.
        """
        totals = np.zeros((4, len(nodes)))
        for dropped in range(min(nodes.shape[2], 2))[::-1]:
            focal = nodes[:, :, : nodes.shape[2] - dropped]
            blocks, df = self._precisions(focal.reshape(len(nodes), -1), of_past=dropped > 0)
            X = blocks.reshape(*focal.shape, *focal.shape[1:])
            early, late = slice(max(focal.shape[2] - lag, 0)), slice(lag, None)
            first, second, across = X[:, 0, :, 0], X[:, -1, :, -1], X[:, 0, early, -1, late]
            variance = np.einsum("cst,cst->c", first[:, early, early], second[:, late, late])
            variance += np.einsum("cst,cts->c", across, across) - np.einsum("ctt->c", across) ** 2
            sums = [np.einsum("ctt->c", block) for block in (across, first, second)]
            totals += (-1) ** dropped * np.array([*sums, variance / df])
        entry, scale, variance = totals[0], totals[1] * totals[2], totals[3]
        return Estimates(-entry / np.sqrt(scale - entry**2), np.sqrt(variance / scale), df)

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
        G, sizes = conditional_covariances(C, self.parents, pairs)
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
