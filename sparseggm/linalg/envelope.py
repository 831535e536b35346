"""Factorise a sparse positive definite matrix within its envelope, where elimination adds no entry.

Row a holds the columns from a on, as `entries[starts[a] : starts[a + 1]]`, and ends no earlier than the row above.
"""

import numpy as np

from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import kernel


class Envelope:
    """The factorisation UᵀDU, for a unit upper triangular U. It overwrites `entries`."""

    def __init__(self, starts: Array, entries: Array) -> None:
        self.starts, self.entries = starts, entries
        _eliminate(starts, entries)
        self.log_det = float(np.log(entries[starts[:-1]]).sum())

    def solve(self, columns: Array) -> Array:
        solution = np.array(columns, order="C")
        _substitute(self.starts, self.entries, solution)
        return solution

    def inverse(self) -> Array:
        """The inverse's entries within the envelope (Takahashi, Fagan and Chen 1973)."""
        inverse = np.zeros(len(self.entries))
        _invert(self.starts, self.entries, inverse)
        return inverse


@kernel
def _eliminate(starts: Array, entries: Array) -> None:
    for a in range(len(starts) - 1):
        row = entries[starts[a] : starts[a + 1]]
        for d in range(1, len(row)):
            factor, below, tail = row[d] / row[0], entries[starts[a + d] :], row[d:]
            for e in range(len(tail)):
                below[e] -= factor * tail[e]
            row[d] = factor


@kernel
def _substitute(starts: Array, entries: Array, x: Array) -> None:
    for a in range(len(x)):
        for d in range(1, starts[a + 1] - starts[a]):
            for c in range(x.shape[1]):
                x[a + d, c] -= entries[starts[a] + d] * x[a, c]
    for a in range(len(x) - 1, -1, -1):
        for c in range(x.shape[1]):
            x[a, c] /= entries[starts[a]]
        for d in range(1, starts[a + 1] - starts[a]):
            for c in range(x.shape[1]):
                x[a, c] -= entries[starts[a] + d] * x[a + d, c]


@kernel
def _invert(starts: Array, entries: Array, inverse: Array) -> None:
    for a in range(len(starts) - 2, -1, -1):
        row, out = entries[starts[a] : starts[a + 1]], inverse[starts[a] :]
        for d in range(1, len(row)):
            below, tail, rest = inverse[starts[a + d] :], row[d:], out[d:]
            total = tail[0] * below[0]
            for e in range(1, len(tail)):
                total += tail[e] * below[e]
                rest[e] -= tail[0] * below[e]
            out[d] -= total
        out[0] = 1 / row[0]
        for d in range(1, len(row)):
            out[0] -= row[d] * out[d]
