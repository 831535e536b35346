"""Entries of a precision matrix from a few variables at a time, which needs no more samples than those few.

Given the neighbours of both its ends, a pair has the partial correlation that it has given all the variables. A
neighbour that one end misses biases it only if the other misses it too (Belloni, Chernozhukov and Hansen 2014).
"""

import numpy as np
from scipy.special import stdtrit

from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import kernel

# It lets variables copy each other.
RIDGE = 1e-9


def find_neighbours(covariance: Array, n: float, allowed: Array, forced: Array, most: int) -> Array:
    """A row for each variable, padded with -1: its `forced` neighbours, and then others by forward selection.

    A false neighbour costs only a degree of freedom, so about one is let in for each variable.
    """
    levels = np.minimum(1 / np.maximum(allowed.sum(axis=1), 1), 0.1)
    squares = stdtrit(max(n - 2, 1), levels / 2) ** 2
    neighbours = np.full((len(covariance), max(most, 1)), -1)
    _select(np.ascontiguousarray(covariance), allowed, forced, squares, float(n), neighbours)
    return neighbours


def conditional_covariances(covariance: Array, neighbours: Array, focal: Array) -> tuple[Array, Array]:
    """Of each row of `focal` variables, given their neighbours within `covariance`; and how many those were."""
    out, counts = np.empty((len(focal), focal.shape[1], focal.shape[1])), np.empty(len(focal))
    _condition(np.ascontiguousarray(covariance), neighbours, np.ascontiguousarray(focal), out, counts)
    return out, counts


@kernel
def _select(C: Array, allowed: Array, forced: Array, squares: Array, n: float, neighbours: Array) -> None:
    side, most = neighbours.shape
    basis, shared, left, variances = np.empty((most, side)), np.empty(side), np.empty(side), np.empty(side)
    for k in range(side):
        variances[k] = C[k, k]
    for i in range(side):
        for k in range(side):
            shared[k], left[k] = C[i, k], variances[k]
        for size in range(most):
            best, gain = -1, left[i] * squares[i] / (squares[i] + max(n - size - 2, 1.0))
            for k in range(side):
                if allowed[i, k] and left[k] > 1e-6 * variances[k]:
                    if forced[i, k]:
                        best = k
                        break
                    if shared[k] ** 2 > gain * left[k]:
                        best, gain = k, shared[k] ** 2 / left[k]
            if best < 0 or left[i] < 1e-6 * variances[i]:
                break
            neighbours[i, size], new, root = best, basis[size], np.sqrt(left[best])
            for k in range(side):
                new[k] = C[best, k] / root
            for earlier in basis[:size]:
                factor = earlier[best] / root
                for k in range(side):
                    new[k] -= factor * earlier[k]
            for k in range(side):
                shared[k] -= new[i] * new[k]
                left[k] -= new[k] ** 2


@kernel
def _condition(C: Array, neighbours: Array, focal: Array, out: Array, counts: Array) -> None:
    """Cholesky's steps through the neighbours, which come first, leave the focal variables' Schur complement."""
    side, width = len(C), focal.shape[1]
    largest = width * (neighbours.shape[1] + 1)
    members, taken = np.empty(largest, np.int64), np.full(side, -1)
    lower, inverses = np.empty((largest, largest)), np.empty(largest)
    for row in range(len(focal)):
        size = 0
        for node in focal[row]:
            taken[node] = row
        for node in focal[row]:
            for other in neighbours[node]:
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
