"""The compiled loops of dual block coordinate descent.

Given the rest of W, its best column j is W x, where x is the lasso regression of variable j on the
others with W as Gram matrix.
"""

from typing import NamedTuple

import numpy as np

from sparseggm.core.box import Box, outside_limits
from sparseggm.linalg.band import Array
from sparseggm.linalg.blocks import Blocks
from sparseggm.linalg.lasso import SPARE_ROWS, solve_lasso
from sparseggm.linalg.sparse import combine_rows
from sparseggm.runtime.jit import inlined, kernel, subroutine
from sparseggm.solvers.regressions import Regressions

# The columns of `progress`, which has a row for each block. A change is the squared move of W in one sweep,
# on the scale of the duality gap; the change to expect of the next sweep is close to today's gap. The slack is
# the share of that by which the regressions may be inexact.
CHANGE, EXPECTED, RELAXATION, N_SWEEPS, SLACK = range(5)
# What a sweep may return in place of its change.
INDEFINITE, CRAMPED = -1.0, -2.0

_LONGEST_BATCH = 32
_FEWEST_ADMITTED = 20
# Each regression is solved this much more finely than the change expected of its column; a small one, finer still.
_INNER_ACCURACY = 1e-3
_COLLAPSED = 1e-14


class Room(NamedTuple):
    """Work arrays: some as long as a column, and `table` for one regression's Gram matrix and its factor."""

    integers: Array
    numbers: Array
    table: Array

    @classmethod
    def for_neighbours(cls, p: int, most: int) -> "Room":
        most = min(most, p)
        return cls(np.empty((2, p + 1), np.int64), np.empty((6, p)), np.empty((2 * most + SPARE_ROWS) * most))


def first_progress(blocks: Blocks, change: float, relaxation: float = 1.0) -> Array:
    """The progress before any sweep, where each variable is expected to move by `change`."""
    progress = np.zeros((len(blocks.bounds) - 1, 5))
    progress[:, CHANGE] = progress[:, EXPECTED] = change * (blocks.bounds[1:] - blocks.bounds[:-1])
    progress[:, RELAXATION], progress[:, SLACK] = relaxation, 1.0
    return progress


@kernel
def descend(
    box: Box, W: Array, regressions: Regressions, progress: Array, target: float, most: int, careful: bool, room: Room
) -> float:
    """Sweep each block until the change expected for a variable is under `target`, or it has had `most` sweeps.

    Returns the sum of the expected changes, or INDEFINITE, or CRAMPED if `room` or `regressions` must grow.
    """
    blocks, total = box.blocks, 0.0
    for b in range(len(progress)):
        first, state = blocks.bounds[b], progress[b]
        side, start = blocks.bounds[b + 1] - first, blocks.rows[blocks.order[first]]
        while state[N_SWEEPS] < most:
            allowed = max(state[SLACK], 1e-6) * state[EXPECTED]
            change = _sweep(box, W, regressions, first, side, start, allowed, state[RELAXATION], careful, room)
            if change < 0:
                return change
            rate = min(max(change / state[CHANGE], 0.01), 1.0) if state[CHANGE] else 1.0
            state[CHANGE], state[EXPECTED] = change, change * rate
            if rate == 1 and state[N_SWEEPS] > 0:
                state[SLACK] *= 0.1  # Where G is ill-conditioned, the regressions' own errors can keep W moving.
            state[N_SWEEPS] += 1
            state[RELAXATION] = 1 + _overshoot(rate) if state[N_SWEEPS] > 1 and not careful else 1.0
            if state[EXPECTED] <= target * side:
                break
        total += state[EXPECTED]
    return total


@subroutine
def _overshoot(rate: float) -> float:
    """The slower the changes fall, the more sweeps it saves to overshoot; if they do not fall, it is a risk."""
    return min(np.sqrt(rate), max(0.35, 0.7 * rate if rate < 1 else 0.0))


@inlined
def _sweep(
    box: Box,
    packed: Array,
    regressions: Regressions,
    first: int,
    p: int,
    start: int,
    expected_change: float,
    relaxation: float,
    careful: bool,
    room: Room,
) -> float:
    """Update each column of one block of W once, overshooting by the factor `relaxation`, and return the change.

    Unless `careful`, slight violators wait for the next sweep, which spares most columns a second pass but can
    cost W its positive definiteness. With no `box.limits` the neighbours are fixed, and unpenalised.
    """
    starts, counts, rooms, neighbours, coefficients, variances = regressions
    variables, places, two_sided = box.blocks.order[first:], box.blocks.places, box.two_sided
    members, numbers = room.integers[0], room.numbers
    x, w, precisions = numbers[0], numbers[1][:p], numbers[2]
    residual, above, below = numbers[3], numbers[4], numbers[5]
    W = packed[start : start + p * p].reshape((p, p))
    is_fixed, is_shared = len(box.limits) == 0, len(box.limits) < len(box.centre)
    for i in range(p):
        precisions[i] = 1 / variances[variables[i]]
    postponed, steepest_fall = (0.0, 0.5) if careful else (0.03, 0.05)
    expected_change *= (1e-3 if careful else 1.0) / p
    # Writing a column of W touches a cache line in every row, so the columns from `pending` on wait in their rows.
    change, pending, n_caught_up = 0.0, 0, 0

    for j in range(p):
        v, s, limit = variables[j], box.centre[start + j * p :][:p], box.limits[0 if is_shared else start + j * p :]
        n, kept, is_cramped = 0, 0, False
        for k in range(starts[v], starts[v] + counts[v]):
            members[n], x[n] = places[neighbours[k]] - first, coefficients[k]
            n += 0 <= members[n] < p
        accuracy, broken = min(_INNER_ACCURACY, 1e-6 * (1 + n * n)) * expected_change * variances[v], 0.0

        for _ in range(p):
            is_cramped = (2 * n + SPARE_ROWS) * n > len(room.table)
            if is_cramped:
                break
            table = room.table[: (2 * n + SPARE_ROWS) * n].reshape((2 * n + SPARE_ROWS, n))
            for a in range(n):
                i = members[a]
                _catch_up(W, i, pending, j)
                row, gram = W[i], table[a]
                for b in range(np.uint64(a + 1)):
                    gram[b] = table[b, np.uint64(a)] = row[np.uint64(members[b])]
                residual[a], above[a] = s[i], 0.0 if is_fixed else limit[i]
                below[a] = above[a] if two_sided else np.inf
            for a in range(n):
                gram, coefficient = table[a], x[a]
                for b in range(n if coefficient else 0):
                    residual[b] -= coefficient * gram[b]
            n_caught_up += n * (j - pending)
            if n and not solve_lasso(table[:n], residual, above, below, x, accuracy, table[n:], room.integers[1]):
                return INDEFINITE
            kept = 0
            for a in range(n):
                members[kept], x[kept] = members[a], x[a]
                kept += x[a] != 0 or is_fixed
            combine_rows(W, members, x, kept, w)
            w[j] = s[j]
            if is_fixed:
                break
            n, broken = _admit(s, w, limit, two_sided, precisions, accuracy / p, members, kept, residual)
            for a in range(kept, n):
                x[a] = 0.0
            if broken <= min(expected_change, postponed) * variances[v]:
                break
        if is_cramped or (n > rooms[v] and starts[-1] + 2 * n > len(neighbours)):
            _write_columns(W, pending, j)
            return CRAMPED
        # Slight violators wait for the next sweep, at their limits.
        for a in range(kept, n):
            i = members[a]
            w[i] = s[i] + limit[i] if w[i] > s[i] else s[i] - limit[i]

        variance = s[j]
        if n > rooms[v]:
            starts[v], rooms[v] = starts[-1], 2 * n
            starts[-1] += 2 * n
        counts[v] = n
        for a in range(n):
            variance -= x[a] * w[members[a]]
            neighbours[starts[v] + a], coefficients[starts[v] + a] = variables[members[a]], x[a]
        # From an infeasible W the column may not fit. Its diagonal then stays too large for a while.
        loading = max(steepest_fall * variances[v] - variance, 0.0)
        w[j], variance = w[j] + loading, variance + loading
        if not variance > _COLLAPSED * s[j]:
            return INDEFINITE
        variances[v], precisions[j] = variance, 1 / variance
        _catch_up(W, j, pending, j)
        row, moved = W[j], 0.0
        for i in range(p):
            step = w[i] - row[i]
            moved += step * step * precisions[i]
            row[i] += relaxation * step
        row[j] = w[j]
        change += (moved + broken + loading) / variance
        if n_caught_up > 4 * p or j + 1 - pending == _LONGEST_BATCH or j + 1 == p:
            _write_columns(W, pending, j + 1)
            pending, n_caught_up = j + 1, 0
    return change if change < np.inf else INDEFINITE


@subroutine
def _write_columns(W: Array, first: int, stop: int) -> None:
    for i in range(len(W)):
        _catch_up(W, i, first, stop)


@subroutine
def _catch_up(W: Array, i: int, first: int, stop: int) -> None:
    """Copy into row i what the rows `first` to `stop`, where they are newer, say about variable i."""
    row = W[i]
    for j in range(np.uint64(i + 1 if first <= i < stop else first), np.uint64(stop)):
        row[j] = W[j, np.uint64(i)]


@subroutine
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
    stop = outside_limits(s, w, limit, two_sided, members, n)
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
