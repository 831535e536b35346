"""The precision of stationary series of any lengths, as a few strips.

A row's strip depends only on its *place*: how many rows of its series lie before it and after it, each counted up
to the order k. So (k + 1)² strips serve all series, and sums over the rows in each place are all that a fit needs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from sparseggm.core.autoregression import Autoregression
from sparseggm.data.observations import Observations
from sparseggm.linalg.band import Array, Toeplitz
from sparseggm.linalg.dense import dense_log_det


@dataclass(frozen=True)
class Places:
    n_variables: int
    order: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.order + 1) ** 2, self.n_variables, (self.order + 1) * self.n_variables

    def of(self, data: Observations) -> Array:
        return self.number(data.before, data.after)

    def number(self, before: Array, after: Array) -> Array:
        return np.minimum(before, self.order) * (self.order + 1) + np.minimum(after, self.order)

    def _in_windows(self) -> Iterator[tuple[int, int]]:
        """Each place, with each row of a window at which it can begin."""
        k = self.order
        for place, (before, after) in enumerate(product(range(k + 1), repeat=2)):
            yield from ((place, position * self.n_variables) for position in range(k - after, before + 1))

    def _at_starts(self) -> Iterator[tuple[int, int, int]]:
        """Each place among a series' first k times, with its first row there and the side that those times have."""
        k, p = self.order, self.n_variables
        for place, (before, after) in enumerate(product(range(k), range(k + 1))):
            yield place, before * p, min(k, before + after + 1) * p

    def strips(self, process: Autoregression, initial: Array) -> tuple[Array, Array]:
        """Each place's strip and its share of the log-determinant, where the first k times have that covariance."""
        p, strips, log_dets = self.n_variables, np.zeros(self.shape), np.zeros(self.shape[0])
        for place, row in self._in_windows():
            strips[place, :, : self.shape[2] - row] += process.window_precision[row : row + p, row:]
        log_dets[self.order * (self.order + 1) :] = dense_log_det(process.precision)
        inverses = {side: np.linalg.inv(initial[:side, :side]) for side in range(p, len(initial) + 1, p)}
        for place, row, side in self._at_starts():
            strips[place, :, : side - row] += inverses[side][row : row + p, row:]
            log_dets[place] = 0.0 if row else dense_log_det(inverses[side])
        return strips, log_dets

    def windows(self, sums: Array) -> Array:
        """From strips of products summed in each place, their sum over all windows."""
        return self._gather(sums, self.shape[2], list(self._in_windows()))

    def starts(self, sums: Array) -> Array:
        """Likewise, over the first k times of each series that has so many."""
        whole = self.order * self.n_variables
        return self._gather(sums, whole, [(place, row) for place, row, side in self._at_starts() if side == whole])

    def _gather(self, sums: Array, side: int, places: list[tuple[int, int]]) -> Array:
        upper = np.zeros((side, side))
        for place, row in places:
            upper[row : row + self.n_variables, row:] += sums[place, :, : side - row]
        return np.triu(upper) + np.triu(upper, 1).T

    def series(self, process: Autoregression, n_times: int, chain: Array | None = None) -> Array:
        """The strips of the precision of one stationary series.

        Near each end the unseen times beyond it act as hidden variables. Elsewhere it is the endless `chain`, whose
        strip can be given to keep its zeros and ties exact.
        """
        times, band = np.arange(n_times), Toeplitz(self.n_variables, 1, self.order)
        strips = self.strips(process, process.stationary_covariance)[0][self.number(times, times[::-1])]
        strips = strips[:, :, : n_times * self.n_variables]
        within = band.blocks(strips, 0)
        within[:] = (within + within.mT) / 2
        if chain is None:
            return strips
        later = times[:, None, None] + np.arange(strips.shape[2]) // self.n_variables
        near_end = (later < self.order) | (times >= n_times - self.order)[:, None, None]
        return np.where(near_end, strips, band.repeat(chain, n_times))
