"""The lasso with an explicit Gram matrix: the inner problem of both native solvers.

    minimise  ½ xᵀGx - bᵀx + Σ_i (above_i · max(x_i, 0) + below_i · max(-x_i, 0))

Coordinate descent finds the signs. Where G is ill-conditioned it then crawls, so a Cholesky solve on the
support finishes the job. An infinite slope forbids that sign.
"""

import numpy as np

from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import kernel

_MAX_ROUNDS = 100
_MAX_PASSES = 40


@kernel
def solve_lasso(G: Array, residual: Array, above: Array, below: Array, x: Array, accuracy: float) -> bool:
    """Improve x, and its `residual` b - Gx, in place until a pass gains under `accuracy`.

    Returns False if G turns out not to be positive definite.
    """
    n = len(x)
    steepest = 0.0
    for i in range(n):
        steepest = max(steepest, above[i] + below[i])
    if steepest == 0:
        return _solve_on_support(G, residual, above, below, x)
    for _ in range(_MAX_ROUNDS):
        for _ in range(min(6 + n // 4, _MAX_PASSES)):
            gain = 0.0
            for i in range(n):
                row = G[i]
                pull = residual[i] + row[i] * x[i]
                new = (max(pull - above[i], 0.0) + min(pull + below[i], 0.0)) / row[i]
                step = new - x[i]
                if step != 0:
                    x[i] = new
                    gain += step * step * row[i]
                    for k in range(n):
                        residual[k] -= step * row[k]
            if gain <= accuracy:
                return True
        if not _solve_on_support(G, residual, above, below, x):
            return False
    return True


@kernel
def _solve_on_support(G: Array, residual: Array, above: Array, below: Array, x: Array) -> bool:
    """Head for the minimum with today's signs, dropping each coordinate that reaches zero on the way."""
    support, m = np.empty(len(x), np.int64), 0
    for i in range(len(x)):
        if x[i] != 0 or above[i] + below[i] == 0:
            support[m] = i
            m += 1
    L, step = np.empty((m, m)), np.empty(m)
    for a in range(m):
        row = L[a]
        for b in range(a + 1):
            total, other = G[support[a], support[b]], L[b]
            for c in range(b):
                total -= row[c] * other[c]
            if a == b and not total > 0:
                return False
            row[b] = np.sqrt(total) if a == b else total / other[b]
    before, pulls = x.copy(), np.empty(m)
    for a in range(m):
        i = support[a]
        pulls[a] = residual[i] - (above[i] if x[i] > 0 else -below[i])
    while True:
        for a in range(m):
            total, row = pulls[a], L[a]
            for c in range(a):
                total -= row[c] * step[c]
            step[a] = total / row[a]
        length, blocked = 1.0, -1
        for a in range(m - 1, -1, -1):
            i, row = support[a], L[a]
            move = step[a] = step[a] / row[a]
            for c in range(a):
                step[c] -= row[c] * move
            if above[i] + below[i] > 0 and before[i] * (x[i] + length * move) < 0:
                length, blocked = -x[i] / move, a
        for a in range(m):
            x[support[a]] += length * step[a]
            pulls[a] *= 1 - length
        if blocked < 0:
            break
        x[support[blocked]] = 0.0
        m -= 1
        for a in range(blocked, m):
            support[a], pulls[a] = support[a + 1], pulls[a + 1]
        _drop_from_cholesky(L, blocked, m)
    for i in range(len(x)):
        move, row = x[i] - before[i], G[i]
        for k in range(len(x) if move != 0 else 0):
            residual[k] -= move * row[k]
    return True


@kernel
def _drop_from_cholesky(L: Array, dropped: int, m: int) -> None:
    """Remove one variable, leaving m: move the later rows up, and rotate them back to a triangle."""
    cosines, sines = np.empty(m), np.empty(m)
    for a in range(dropped, m):
        old, row = L[a + 1], L[a]
        for c in range(dropped):
            row[c] = old[c]
        spare = old[dropped]
        for c in range(dropped, a):
            row[c] = cosines[c] * spare + sines[c] * old[c + 1]
            spare = cosines[c] * old[c + 1] - sines[c] * spare
        row[a] = np.sqrt(spare * spare + old[a + 1] * old[a + 1])
        cosines[a], sines[a] = spare / row[a], old[a + 1] / row[a]
