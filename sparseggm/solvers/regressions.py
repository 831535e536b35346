"""The state of coordinate descent: each variable's regression on its neighbours, and the Θ that they imply."""

from typing import NamedTuple

import numpy as np

from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import kernel


class Regressions(NamedTuple):
    """Variable j has `counts[j]` neighbours and coefficients from `starts[j]` on, out of `capacities[j]`.

    The last of `starts` is where the unused space begins. `variances` are those of the residuals.
    """

    starts: Array
    counts: Array
    capacities: Array
    neighbours: Array
    coefficients: Array
    variances: Array

    @classmethod
    def empty(cls, variances: Array) -> "Regressions":
        p = len(variances)
        starts, counts, capacities = np.zeros((3, p + 1), np.int64)
        capacity = p * min(2 * p, 64)
        return cls(starts, counts, capacities, np.empty(capacity, np.int64), np.empty(capacity), variances)

    @classmethod
    def on_graph(cls, variances: Array, rows: Array, neighbours: Array) -> "Regressions":
        """With these neighbours, listed by increasing row, and no coefficients yet."""
        starts = np.searchsorted(rows, np.arange(len(variances) + 1))
        return cls(starts, np.diff(starts), np.diff(starts), neighbours, np.zeros(len(rows)), variances)

    @property
    def is_crowded(self) -> bool:
        """If not, any one regression fits."""
        return bool(len(self.neighbours) < self.starts[-1] + 2 * len(self.variances))

    def enlarged(self) -> "Regressions":
        """A larger copy. It shares nothing, since a warm start may be used again after a fit that failed."""
        starts, counts, capacities, neighbours, coefficients, variances = map(np.copy, self)
        spare = 3 * len(neighbours) + 2 * len(variances)
        return Regressions(
            starts, counts, capacities, np.pad(neighbours, (0, spare)), np.pad(coefficients, (0, spare)), variances
        )

    def precision(self) -> tuple[Array, Array, Array]:
        """The rows, columns and values of Θ's upper triangle, in order.

        An edge needs the regressions of both its ends to agree on its sign, and takes their mean.
        """
        p, total = len(self.variances), int(self.counts.sum())
        indices, values = np.empty((3, total + p + 1), np.int64), np.empty((2, total + p + 1))
        n = _pair_up(self, indices, values, np.zeros(p + 1, np.int64), np.zeros(p))
        return indices[0, :n], indices[1, :n], values[0, :n].copy()


@kernel
def _pair_up(regressions: Regressions, indices: Array, numbers: Array, ends: Array, own: Array) -> int:
    starts, counts, _, neighbours, coefficients, variances = regressions
    rows, columns, values, partners, offers = indices[0], indices[1], numbers[0], indices[2], numbers[1]
    p = len(variances)
    # Sort the lower triangle by its columns, so that each row meets its partners in order.
    for j in range(p):
        for k in range(starts[j], starts[j] + counts[j]):
            ends[neighbours[k] + 1] += neighbours[k] < j
    for j in range(p):
        ends[j + 1] += ends[j]
    for j in range(p):
        for k in range(starts[j], starts[j] + counts[j]):
            i = neighbours[k]
            if i < j:
                partners[ends[i]], offers[ends[i]] = j, -coefficients[k] / variances[j]
                ends[i] += 1
    n = 0
    for j in range(p):
        rows[n], columns[n], values[n] = j, j, 1 / variances[j]
        n += 1
        for k in range(starts[j], starts[j] + counts[j]):
            own[neighbours[k]] = -coefficients[k] / variances[j]
        for k in range(ends[j - 1] if j else 0, ends[j]):
            rows[n], columns[n], values[n] = j, partners[k], (own[partners[k]] + offers[k]) / 2
            n += own[partners[k]] * offers[k] > 0
        for k in range(starts[j], starts[j] + counts[j]):
            own[neighbours[k]] = 0.0
    return n
