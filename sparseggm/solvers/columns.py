"""The compiled loops of dual block coordinate descent.

Given the rest of W, its best column j is W x, where x is the lasso regression of variable j on the
others with W as Gram matrix. The regressions of all the columns are kept as sparse rows:
`(starts, neighbours, coefficients)`, as in a CSR matrix.
"""

from typing import Any

import numpy as np

from sparseggm.linalg.band import Array
from sparseggm.linalg.lasso import solve_lasso
from sparseggm.linalg.sparse import combine_rows, grown
from sparseggm.runtime.jit import kernel

# Writing a column of W touches a cache line in every row, so columns are written this many at a time.
_BATCH = 32
_CHUNK = 64
_FEWEST_ADMITTED = 20
# Each regression is solved this much more finely than the change expected of its column.
_INNER_ACCURACY = 1e-3
_COLLAPSED = 1e-14


@kernel
def sweep(
    S: Array,
    limits: Array,
    two_sided: float,
    W: Array,
    starts: Array,
    neighbours: Array,
    coefficients: Array,
    variances: Array,
    expected_change: float,
    relaxation: float,
    careful: bool,
) -> tuple[Array, Array, float]:
    """Update each column of W once, and in place `starts` and the regressions' residual `variances`.

    Each column overshoots by the factor `relaxation`. Unless `careful`, slight violators wait for the next
    sweep, which spares most columns a second pass but can cost W its positive definiteness.

    With no rows in `limits` the neighbours are fixed, and their regressions exact and unpenalised.

    Returns the new neighbours and coefficients, and the squared change in W on the scale of the duality
    gap. The change is NaN if W has stopped being positive definite.
    """
    p = len(S)
    members, x, w = np.empty(p + 1, np.int64), np.empty(p), np.empty(p)
    residual, above, below, precisions = np.empty(p), np.empty(p), np.empty(p), np.empty(p)
    space, no_penalty, is_fixed = np.empty(1024), np.zeros(p), len(limits) == 0
    for i in range(p):
        precisions[i] = 1 / variances[i]
    new_neighbours, new_coefficients = np.empty(len(neighbours) + p, np.int64), np.empty(len(neighbours) + p)
    used, change = 0, 0.0
    postponed, steepest_fall = (0.0, 0.5) if careful else (0.03, 0.05)
    expected_change *= 1e-3 if careful else 1.0

    for j in range(p):
        s, limit, pending = S[j], no_penalty if is_fixed else limits[j % len(limits)], j - j % _BATCH
        n = starts[j + 1] - starts[j]
        for a in range(n):
            members[a], x[a] = neighbours[starts[j] + a], coefficients[starts[j] + a]
        accuracy = _INNER_ACCURACY * expected_change / p * variances[j]

        for _ in range(p):
            if n * n > len(space):
                space = np.empty(2 * n * n)
            G = space[: n * n].reshape((n, n))
            for a in range(n):
                _catch_up(W, members[a], pending, j)
                row, gram, fitted = W[members[a]], G[a], 0.0
                for b in range(n):
                    gram[b] = row[np.uint64(members[b])]
                for b in range(n):
                    fitted += gram[b] * x[b]
                residual[a], above[a] = s[members[a]] - fitted, limit[members[a]]
                below[a] = above[a] if two_sided else np.inf
            if not solve_lasso(G, residual[:n], above[:n], below[:n], x[:n], accuracy):
                return neighbours, coefficients, np.nan
            kept = 0
            for a in range(n):
                if x[a] != 0 or is_fixed:
                    members[kept], x[kept] = members[a], x[a]
                    kept += 1
            combine_rows(W, members[:kept], x[:kept], w)
            w[j] = s[j]
            broken = 0.0
            if is_fixed:
                break
            n, broken = _admit(s, w, limit, two_sided, precisions, accuracy / p, members, kept, residual)
            for a in range(kept, n):
                x[a] = 0.0
            if broken <= min(expected_change / p, postponed) * variances[j]:
                break
        # Slight violators wait for the next sweep, at their limits.
        for a in range(kept, n):
            i = members[a]
            w[i] = s[i] + limit[i] if w[i] > s[i] else s[i] - limit[i]

        variance = s[j]
        for a in range(n):
            variance -= x[a] * w[members[a]]
        # From an infeasible W the column may not fit. Its diagonal then stays too large for a while.
        loading = max(steepest_fall * variances[j] - variance, 0.0)
        w[j], variance = w[j] + loading, variance + loading
        if not variance > _COLLAPSED * s[j]:
            return neighbours, coefficients, np.nan
        change += loading / variance
        variances[j], precisions[j] = variance, 1 / variance
        _catch_up(W, j, pending, j)
        row, moved = W[j], 0.0
        for i in range(p):
            step = w[i] - row[i]
            moved += step * step * precisions[i]
            row[i] += relaxation * step
        row[j] = w[j]
        change += (moved + broken) / variance
        if j + 1 - pending == _BATCH or j + 1 == p:
            for i in range(p):
                _catch_up(W, i, pending, j + 1)

        if used + n > len(new_neighbours):
            new_neighbours, new_coefficients = (
                grown(new_neighbours, 2 * (used + n)),
                grown(new_coefficients, 2 * (used + n)),
            )
        starts[j] = used
        for a in range(n):
            new_neighbours[used + a], new_coefficients[used + a] = members[a], x[a]
        used += n
    starts[p] = used
    return new_neighbours[:used], new_coefficients[:used], change


@kernel
def _catch_up(W: Array, i: int, first: int, stop: int) -> None:
    """Copy into row i what the rows `first` to `stop`, where they are newer, say about variable i."""
    row = W[i]
    for j in range(np.uint64(i + 1 if first <= i < stop else first), np.uint64(stop)):
        row[j] = W[j, np.uint64(i)]


@kernel
def _admit(
    s: Array,
    w: Array,
    limit: Array,
    two_sided: float,
    precisions: Array,
    accuracy: float,
    members: Array,
    n: int,
    scores: Array,
) -> tuple[int, float]:
    """Add to the n `members` the variables whose limit w breaks most.

    Returns their new number, and the total of all the squared violations.
    """
    for a in range(n):  # The members are no violators, however inexact their regression.
        scores[a], w[members[a]] = w[members[a]], s[members[a]]
    stop = _outside_limits(s, w, limit, two_sided, members, n)
    for a in range(n):
        w[members[a]] = scores[a]
    n_violators, top, total = 0, 0.0, 0.0
    for a in range(n, stop):
        i = members[a]
        score = (abs(s[i] - w[i]) - limit[i]) ** 2 * precisions[i]
        if score > accuracy:
            members[n + n_violators], scores[n_violators] = i, score
            n_violators, top, total = n_violators + 1, max(top, score), total + score
    # Bisect for a threshold that lets about as many in as there are members already.
    room, low, threshold = max(_FEWEST_ADMITTED, n), 0.0, 0.0
    for _ in range(20):
        count = 0
        for a in range(n_violators):
            count += scores[a] > threshold
        if count > 2 * room:
            low = threshold
        elif count < room and threshold > 0:
            top = threshold
        else:
            low = threshold
            break
        threshold = (low + top) / 2
    stop = n
    for a in range(n_violators):
        if scores[a] > low:
            members[stop] = members[n + a]
            stop += 1
    return stop, total


@kernel
def _outside_limits(s: Array, w: Array, limit: Array, two_sided: float, found: Array, n: Any) -> int:
    """Append to the first n of `found` each i with |s_i - w_i| > limit_i, and return the new length."""
    for first in range(0, len(s), _CHUNK):
        # Counting is vectorised and listing is not, so only chunks that hold something are listed.
        start, stop, count = np.uint64(first), np.uint64(min(first + _CHUNK, len(s))), 0
        for i in range(start, stop):
            count += max(s[i] - w[i], two_sided * (w[i] - s[i])) > limit[i]
        for i in range(start, stop if count else start):
            found[np.uint64(n)] = i
            n += max(s[i] - w[i], two_sided * (w[i] - s[i])) > limit[i]
    return n


@kernel
def find_components(S: Array, limits: Array, two_sided: float) -> tuple[Array, float, int]:
    """For the graph |S_ij| > limit: a number for each component, the greatest |S_ij| / limit, and the links."""
    p = len(S)
    components, queue, near, zeros = (
        np.empty(p, np.int64),
        np.empty(p, np.int64),
        np.empty(p + 1, np.int64),
        np.zeros(p),
    )
    for j in range(p):
        components[j] = -1
    head = tail = n_components = n_links = 0
    greatest = 1.0
    for seed in range(p):
        if components[seed] >= 0:
            continue
        components[seed], queue[tail] = n_components, seed
        tail += 1
        while head < tail:
            j = queue[head]
            s, limit, head = S[j], limits[j % len(limits)], head + 1
            for a in range(_outside_limits(s, zeros, limit, two_sided, near, np.int64(0))):
                i = near[a]
                n_links += i != j
                if i != j and abs(s[i]) > greatest * limit[i] > 0:
                    greatest = abs(s[i]) / limit[i]
                if components[i] < 0:
                    components[i], queue[tail] = n_components, i
                    tail += 1
        n_components += 1
    return components, greatest, n_links


@kernel
def blend(S: Array, W: Array, components: Array, of_S: float, of_W: float) -> None:
    """W = of_S · S + of_W · W within components, with the diagonal of S and zeros between components."""
    for j in range(len(S)):
        s, w, own = S[j], W[j], components[j]
        for i in range(len(s)):
            w[i] = (of_S * s[i] + of_W * w[i]) * (components[i] == own)
        w[j] = s[j]
