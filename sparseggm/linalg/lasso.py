"""The lasso with an explicit Gram matrix: the inner problem of the native solvers.

    minimise  ½ xᵀGx - bᵀx + Σ_i (above_i · max(x_i, 0) + below_i · max(-x_i, 0))

Coordinate descent finds the signs. Where G is ill-conditioned it then crawls, so a Cholesky solve on the
support finishes the job. An infinite slope forbids that sign.
"""

import numpy as np

from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import inlined, kernel, subroutine

# The `workspace` for n unknowns has n columns, and this many rows more than that.
SPARE_ROWS = 5
_MAX_ROUNDS = 100
_MAX_PASSES = 40


@kernel
def solve_lasso(
    G: Array, residual: Array, above: Array, below: Array, x: Array, accuracy: float, workspace: Array, order: Array
) -> bool:
    """Improve x, and its `residual` b - Gx, in place until a pass gains under `accuracy`.

    `workspace` and the n integers `order` are overwritten. Returns False if G is not positive definite.
    """
    n, n_passes, seed = len(G), 0, 1
    for a in range(n):
        if above[a] + below[a] > 0:
            n_passes = min(6 + n // 4, _MAX_PASSES)
            break
    for _ in range(_MAX_ROUNDS):
        for a in range(n):
            order[a] = a
        for n_done in range(n_passes):
            # In a fixed order, variables that share one strong factor need many times more passes.
            for a in range(1, n if n_done else 0):
                seed = (seed * 1664525 + 1013904223) & 0xFFFFFFFF
                b = (seed * (a + 1)) >> 32
                order[a], order[b] = order[b], order[a]
            if _coordinate_pass(G, residual, above, below, x, order) <= accuracy:
                return True
        if not _solve_on_support(G, residual, above, below, x, workspace, order):
            return False
        if n_passes == 0:
            break
    return True


@inlined
def _coordinate_pass(G: Array, residual: Array, above: Array, below: Array, x: Array, order: Array) -> float:
    """Minimise over each coordinate in turn, and return about twice the gain."""
    # Each step waits for the last, so the one residual that it needs is worked out ahead of the rest.
    n, gain, ahead = len(G), 0.0, residual[order[0]]
    for a in range(n):
        i, following = np.uint64(order[a]), np.uint64(order[min(a + 1, n - 1)])
        target, inverse = ahead + G[i, i] * x[i], 1 / G[i, i]
        slope = min(max(target, -below[i]), above[i])
        x[i], unbalanced = (target - slope) * inverse, ahead - slope
        ahead, step = residual[following] - unbalanced * (inverse * G[i, following]), unbalanced * inverse
        gain += step * unbalanced
        for k in range(n if step != 0 else 0):
            residual[k] -= step * G[i, k]
    return gain


@subroutine
def nearest_slope(x: float, wanted: float, above: float, below: float) -> float:
    """The subgradient of one coordinate's penalty at x that lies nearest to `wanted`."""
    return above if x > 0 else -below if x < 0 else min(max(wanted, -below), above)


@kernel
def nearest_slopes(x: Array, wanted: Array, above: Array, below: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = nearest_slope(x[i], wanted[i], above[i], below[i])


@inlined
def _solve_on_support(
    G: Array, residual: Array, above: Array, below: Array, x: Array, workspace: Array, support: Array
) -> bool:
    """Head for the minimum with today's signs, dropping each coordinate that reaches zero on the way."""
    n, m = len(G), 0
    L, step, descent, before = workspace, workspace[n], workspace[n + 1], workspace[n + 2]
    for i in range(n):
        before[i] = x[i]
        if x[i] != 0 or above[i] + below[i] == 0:
            support[m], descent[m] = i, residual[i] - (above[i] if x[i] > 0 else -below[i])
            m += 1
            for b in range(m):
                L[m - 1, b] = G[i, support[b]]
    if not cholesky(L, m):
        return False
    while True:
        for a in range(m):
            total, row = descent[a], L[a]
            for c in range(a):
                total -= row[c] * step[c]
            step[a] = total * row[a]
        length, blocked = 1.0, -1
        for a in range(m - 1, -1, -1):
            i, row = support[a], L[a]
            move = step[a] = step[a] * row[a]
            for c in range(a):
                step[c] -= row[c] * move
            if above[i] + below[i] > 0 and before[i] * (x[i] + length * move) < 0:
                length, blocked = -x[i] / move, a
        kept = 0
        for a in range(m):
            i = support[a]
            x[i] = 0.0 if a == blocked else x[i] + length * step[a]
            support[kept], descent[kept] = i, descent[a] * (1 - length)
            kept += a != blocked
        if blocked < 0:
            break
        m = kept
        _drop_from_cholesky(L, blocked, m, workspace[n + 3], workspace[n + 4])
    for i in range(n):
        move, row = x[i] - before[i], G[i]
        for k in range(n if move != 0 else 0):
            residual[k] -= move * row[k]
    return True


@subroutine
def cholesky(L: Array, n: int) -> bool:
    """Factorise the lower triangle's first n rows in place, leaving reciprocals on the diagonal."""
    for b in range(n):  # A column's entries do not wait for each other, as a row's would.
        other, scale = L[b], 0.0
        for a in range(b, n):
            row, total = L[a], L[a, b]
            for c in range(b):
                total -= row[c] * other[c]
            if a == b:
                if not total > 0:
                    return False
                scale, total = 1 / np.sqrt(total), 1.0
            row[b] = total * scale
    return True


@inlined
def _drop_from_cholesky(L: Array, dropped: int, m: int, cosines: Array, sines: Array) -> None:
    """Remove one variable, leaving m: move the later rows up, and rotate them back to a triangle."""
    for a in range(dropped, m):
        old, row = L[a + 1], L[a]
        for c in range(dropped):
            row[c] = old[c]
        spare, pivot = old[dropped], 1 / old[a + 1]
        for c in range(dropped, a):
            row[c] = cosines[c] * spare + sines[c] * old[c + 1]
            spare = cosines[c] * old[c + 1] - sines[c] * spare
        row[a] = 1 / np.sqrt(spare * spare + pivot * pivot)
        cosines[a], sines[a] = spare * row[a], pivot * row[a]
