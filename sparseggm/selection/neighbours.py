"""Entries of a precision matrix from a few variables at a time, which needs no more samples than those few.

Given the neighbours of both its ends, a pair has the partial correlation that it has given all the variables. A
neighbour that one end misses biases it only if the other misses it too (Belloni, Chernozhukov and Hansen 2014).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from sparseggm.linalg.band import Array
from sparseggm.linalg.stepwise import ForwardSelection
from sparseggm.runtime.jit import kernel

# It lets variables copy each other.
RIDGE = 1e-9
# The false neighbours that each variable may expect. More would cost power, and fewer would miss true ones.
_FALSE_NEIGHBOURS = 0.1


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Each variable's `forced` neighbours, and then `allowed` ones by forward selection, up to `most` in all."""

    covariance: Array
    n: float
    allowed: Array
    forced: Array
    most: int

    @cached_property
    def table(self) -> Array:
        """A row for each variable, padded with -1."""
        nodes = np.arange(len(self.covariance))
        return self._selected(nodes, nodes[:, None])

    @cached_property
    def _is_selected(self) -> Array:
        matrix, (rows, places) = np.zeros(self.allowed.shape, dtype=bool), np.nonzero(self.table >= 0)
        matrix[rows, self.table[rows, places]] = True
        return matrix & ~self.forced

    @cached_property
    def _thresholds(self) -> Array:
        """On t², for a variable to enter."""
        levels = _FALSE_NEIGHBOURS / np.maximum(self.allowed.sum(axis=1), 1)
        return stdtrit(max(self.n - 2, 1), levels / 2) ** 2

    def _selected(self, nodes: Array, barred: Array) -> Array:
        table, C = np.full((len(nodes), max(self.most, 1)), -1), self.covariance
        selection, df = ForwardSelection(C, self.most), np.maximum(self.n - 2 - np.arange(self.most), 1.0)
        for row, (i, others) in enumerate(zip(nodes, barred, strict=True)):
            costs = np.where(self.allowed[i], 1.0, np.inf)
            costs[others] = np.inf
            costs[self.forced[i] & self.allowed[i]] = 0.0
            costs[i] = np.inf
            chosen = selection.run(C[i], C[i, i], costs, self._thresholds[i] / (self._thresholds[i] + df)).chosen
            table[row, : len(chosen)] = chosen
        return table

    def around(self, focal: Array) -> tuple[Array, Array]:
        """A table of neighbours, and the row of it for each of `focal`.

        Those of one row of `focal` are chosen without the rest of that row. Else a false neighbour would stand in for
        a true one, or draw in others that flatter it, and pass its own test.
        """
        rows, places = np.nonzero(self._is_selected[focal[:, :, None], focal[:, None]].any(axis=2))
        lists = focal.copy()
        lists[rows, places] = len(self.table) + np.arange(len(rows))
        return np.vstack([self.table, self._selected(focal[rows, places], focal[rows])]), lists


def conditional_covariances(covariance: Array, focal: Array, table: Array, lists: Array) -> tuple[Array, Array]:
    """Of each row of `focal` variables, given those of their neighbours that `covariance` has; and their number."""
    out, counts = np.empty((len(focal), focal.shape[1], focal.shape[1])), np.empty(len(focal))
    _condition(np.ascontiguousarray(covariance), np.ascontiguousarray(focal), table, lists, out, counts)
    return out, counts


@kernel
def _condition(C: Array, focal: Array, table: Array, lists: Array, out: Array, counts: Array) -> None:
    """Cholesky's steps through the neighbours, which come first, leave the focal variables' Schur complement."""
    side, width = len(C), focal.shape[1]
    largest = width + lists.shape[1] * table.shape[1]
    members, taken = np.empty(largest, np.int64), np.full(side, -1)
    lower, inverses = np.empty((largest, largest)), np.empty(largest)
    for row in range(len(focal)):
        size = 0
        for node in focal[row]:
            taken[node] = row
        for place in lists[row]:
            for other in table[place]:
                if other < 0:
                    break
                if other < side and taken[other] != row:
                    members[size], taken[other] = other, row
                    size += 1
        for a in range(width):
            members[size + a] = focal[row, a]
        for a in range(size + width):
            for b in range(a + 1):
                total = C[members[b], members[a]] * (1 + RIDGE * (a == b))
                for c in range(min(b, size)):
                    total -= lower[a, c] * lower[b, c]
                if b >= size:
                    out[row, a - size, b - size] = out[row, b - size, a - size] = total
                elif b < a:
                    lower[a, b] = total * inverses[b]
                else:
                    inverses[a] = 1 / np.sqrt(total) if total > 0 else 0.0
        counts[row] = size
