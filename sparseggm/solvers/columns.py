"""The compiled loops of dual block coordinate descent.

Given the rest of W, its best column j is W x, where x is the lasso regression of variable j on the
others with W as Gram matrix.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from sparseggm.core.box import Box, outside_limits
from sparseggm.linalg.band import Array
from sparseggm.linalg.blocks import Blocks
from sparseggm.linalg.lasso import SPARE_ROWS, solve_lasso
from sparseggm.linalg.sparse import combine_rows
from sparseggm.runtime.jit import inlined, kernel, subroutine
from sparseggm.solvers.regressions import Regressions

_LONGEST_BATCH = 32
_FEWEST_ADMITTED = 20
# Each regression is solved this much more finely than the change expected of its column; a small one, finer still.
_INNER_ACCURACY = 1e-3
_COLLAPSED = 1e-14


class Status(IntEnum):
    DONE = 0
    INDEFINITE = 1
    # The workspace or the regressions must grow. W is whole, and the sweeps can go on from it.
    OUT_OF_CAPACITY = 2


class Progress(NamedTuple):
    """For each block: the squared move of W in its last sweep, on the scale of the duality gap, and what follows.

    The change `expected` of the next sweep is close to today's gap, and the regressions may be inexact by
    `slack` times that. A sweep overshoots by the factor `relaxation`.
    """

    change: Array
    expected: Array
    relaxation: Array
    slack: Array
    n_sweeps: Array

    @classmethod
    def expecting(cls, blocks: Blocks, change: float, relaxation: float = 1.0) -> "Progress":
        """Before any sweep, where each variable is expected to move by `change`."""
        columns = np.empty((5, len(blocks.bounds) - 1))
        columns[:2] = change * (blocks.bounds[1:] - blocks.bounds[:-1])
        columns[2], columns[3], columns[4] = relaxation, 1.0, 0.0
        return cls(*columns)


class Workspace(NamedTuple):
    """One regression: its working set, with the coefficients x, and the new column w = W x.

    `precisions` are one over each variable's residual variance. The rest is for the lasso, whose Gram matrix
    and factor lie in `table`. `centres` and `limits` spell out one row of a box that only lists its cells.
    """

    working_set: Array
    order: Array
    x: Array
    w: Array
    precisions: Array
    residual: Array
    above: Array
    below: Array
    centres: Array
    limits: Array
    table: Array

    @classmethod
    def for_neighbours(cls, p: int, most: int) -> "Workspace":
        most = min(most, p)
        indices, numbers = np.empty((2, p + 1), np.int64), np.zeros((8, p))
        return cls(*indices, *numbers, np.empty((2 * most + SPARE_ROWS) * most))  # type: ignore[call-arg]


@kernel
def descend(
    box: Box,
    W: Array,
    regressions: Regressions,
    progress: Progress,
    target: float,
    most: int,
    careful: bool,
    workspace: Workspace,
) -> Status:
    """Sweep each block until the change expected for a variable is under `target`, or it has had `most` sweeps."""
    changes, expected, relaxations, slack, n_sweeps = progress
    for b in range(len(changes)):
        while n_sweeps[b] < most:
            allowed = max(slack[b], 1e-6) * expected[b]
            status, change = _sweep(box, b, W, regressions, allowed, relaxations[b], careful, workspace)
            if status != Status.DONE:
                return status
            rate = min(max(change / changes[b], 0.01), 1.0) if changes[b] else 1.0
            changes[b], expected[b] = change, change * rate
            if rate == 1 and n_sweeps[b] > 0:
                slack[b] *= 0.1  # Where G is ill-conditioned, the regressions' own errors can keep W moving.
            n_sweeps[b] += 1
            if n_sweeps[b] > 1 and not careful:
                relaxations[b] = 1 + _overshoot(rate, len(box.cells) > 0)
            if expected[b] <= target * (box.blocks.bounds[b + 1] - box.blocks.bounds[b]):
                break
    return Status.DONE


@subroutine
def _overshoot(rate: float, is_listed: bool) -> float:
    """The slower the changes fall, the more sweeps it saves to overshoot; if they do not fall, it is a risk.

    Where most of W is free, its changes travel far, and more is safe.
    """
    return min(np.sqrt(rate), max(0.55 if is_listed else 0.35, 0.7 * rate if rate < 1 else 0.0))


@inlined
def _sweep(
    box: Box,
    b: int,
    packed: Array,
    regressions: Regressions,
    expected_change: float,
    relaxation: float,
    careful: bool,
    workspace: Workspace,
) -> tuple[Status, float]:
    """Update each column of block b of W once, and return the change.

    Unless `careful`, slight violators wait for the next sweep, which spares most columns a second pass but can
    cost W its positive definiteness. With no `box.limits` the neighbours are fixed, and unpenalised.
    """
    first, variances = box.blocks.bounds[b], regressions.variances
    variables, p = box.blocks.order[first:], box.blocks.bounds[b + 1] - first
    start, is_shared = box.blocks.rows[variables[0]], len(box.limits) < len(box.centre)
    working_set, order, x, w, precisions, residual, above, below, centres, limits, flat = workspace
    W, w, two_sided = packed[start : start + p * p].reshape((p, p)), w[:p], box.two_sided
    for i in range(p):
        precisions[i] = 1 / variances[variables[i]]
    postponed, steepest_fall = (0.0, 0.5) if careful else (0.03, 0.05)
    expected_change *= (1e-3 if careful else 1.0) / p
    # Writing a column of W touches a cache line in every row, so the columns from `pending` on wait in their rows.
    change, pending, n_caught_up = 0.0, 0, 0

    for j in range(p):
        v, row = variables[j], start + j * p
        s, limit = box.centre[row : row + p], box.limits[0 if is_shared else row :]
        if len(box.cells):
            s, limit = centres[:p], limits
            _spell_out(box, first + j, row, s, limit)
        n = kept = _recall_neighbours(regressions, v, box.blocks.places, first, p, working_set, x)
        accuracy, violation = min(_INNER_ACCURACY, 1e-6 * (1 + n * n)) * expected_change * variances[v], 0.0
        for _ in range(p):
            if (2 * n + SPARE_ROWS) * n > len(flat):
                _write_columns(W, pending, j)
                return Status.OUT_OF_CAPACITY, 0.0
            n_caught_up += n * (j - pending)
            table = flat[: (2 * n + SPARE_ROWS) * n].reshape((2 * n + SPARE_ROWS, n))
            _gather_gram(W, pending, j, working_set, n, table)
            _pose_lasso(s, limit, two_sided, n, table, workspace)
            if n and not solve_lasso(table[:n], residual, above, below, x, accuracy, table[n:], order):
                return Status.INDEFINITE, 0.0
            kept = _drop_zeros(working_set, x, n) if len(limit) else n
            combine_rows(W, working_set, x, kept, w)
            w[j] = s[j]
            if len(limit) == 0:
                break
            n, violation = _admit(s, w, limit, two_sided, precisions, accuracy / p, working_set, kept, residual)
            for a in range(kept, n):
                x[a] = 0.0
            if violation <= min(expected_change, postponed) * variances[v]:
                break
        if not _store_neighbours(regressions, v, variables, working_set, x, n):
            _write_columns(W, pending, j)
            return Status.OUT_OF_CAPACITY, 0.0

        variance = s[j] - _explained_variance(s, w, limit, working_set, x, kept, n)
        # From an infeasible W the column may not fit. Its diagonal then stays too large for a while.
        loading = max(steepest_fall * variances[v] - variance, 0.0)
        w[j], variance = w[j] + loading, variance + loading
        if not variance > _COLLAPSED * s[j]:
            return Status.INDEFINITE, 0.0
        variances[v], precisions[j] = variance, 1 / variance
        _catch_up(W, j, pending, j)
        change += (_move_row(W[j], j, w, precisions, relaxation) + violation + loading) / variance
        if n_caught_up > 4 * p or j + 1 - pending == _LONGEST_BATCH or j + 1 == p:
            _write_columns(W, pending, j + 1)
            pending, n_caught_up = j + 1, 0
    return (Status.DONE, change) if change < np.inf else (Status.INDEFINITE, 0.0)


@subroutine
def _spell_out(box: Box, place: int, row: int, s: Array, limit: Array) -> None:
    """The listed cells of the row at this place, which begins at cell `row`."""
    for i in range(len(s)):
        limit[i] = np.inf
    for k in range(box.starts[place], box.starts[place + 1]):
        s[box.cells[k] - row], limit[box.cells[k] - row] = box.centre[k], box.limits[k]


@subroutine
def _recall_neighbours(
    regressions: Regressions, v: int, places: Array, first: int, p: int, working_set: Array, x: Array
) -> int:
    """Start from variable v's last regression, less any neighbours outside its block. Returns their number."""
    n = 0
    for k in range(regressions.starts[v], regressions.starts[v] + regressions.counts[v]):
        working_set[n], x[n] = places[regressions.neighbours[k]] - first, regressions.coefficients[k]
        n += 0 <= working_set[n] < p
    return n


@subroutine
def _gather_gram(W: Array, pending: int, j: int, working_set: Array, n: int, G: Array) -> None:
    """The working set's part of W. The rows from `pending` to j are newer than their columns."""
    for a in range(n):
        i = working_set[a]
        _catch_up(W, i, pending, j)
        for b in range(np.uint64(a + 1)):
            G[np.uint64(a), b] = G[b, np.uint64(a)] = W[np.uint64(i), np.uint64(working_set[b])]


@subroutine
def _pose_lasso(s: Array, limit: Array, two_sided: float, n: int, G: Array, workspace: Workspace) -> None:
    """Write the slopes of the penalty, and the residual s - G x."""
    working_set, _, x, _, _, residual, above, below, _, _, _ = workspace
    for a in range(n):
        residual[a], above[a] = s[working_set[a]], limit[working_set[a]] if len(limit) else 0.0
        below[a] = above[a] if two_sided else np.inf
    for a in range(n):
        coefficient = x[a]
        for b in range(n if coefficient else 0):
            residual[b] -= coefficient * G[a, b]


@subroutine
def _drop_zeros(working_set: Array, x: Array, n: int) -> int:
    kept = 0
    for a in range(n):
        working_set[kept], x[kept] = working_set[a], x[a]
        kept += x[a] != 0
    return kept


@subroutine
def _store_neighbours(regressions: Regressions, v: int, variables: Array, working_set: Array, x: Array, n: int) -> bool:
    """Keep variable v's regression for the next sweep. False if there is no space for it."""
    starts, counts, capacities, neighbours, coefficients, _ = regressions
    if n > capacities[v]:
        if starts[-1] + 2 * n > len(neighbours):
            return False
        starts[v], capacities[v] = starts[-1], 2 * n
        starts[-1] += 2 * n
    counts[v] = n
    for a in range(n):
        neighbours[starts[v] + a], coefficients[starts[v] + a] = variables[working_set[a]], x[a]
    return True


@subroutine
def _explained_variance(s: Array, w: Array, limit: Array, working_set: Array, x: Array, kept: int, n: int) -> float:
    """xᵀw. The violators from `kept` on, which wait for the next sweep, are first moved to their limits."""
    for a in range(kept, n):
        i = working_set[a]
        w[i] = s[i] + limit[i] if w[i] > s[i] else s[i] - limit[i]
    explained = 0.0
    for a in range(kept):
        explained += x[a] * w[working_set[a]]
    return explained


@subroutine
def _move_row(row: Array, j: int, w: Array, precisions: Array, relaxation: float) -> float:
    """Move row j of W to w and beyond, and return the squared distance to w."""
    moved = 0.0
    for i in range(len(row)):
        step = w[i] - row[i]
        moved += step * step * precisions[i]
        row[i] += relaxation * step
    row[j] = w[j]
    return moved


@subroutine
def _write_columns(W: Array, first: int, stop: int) -> None:
    for i in range(len(W)):
        _catch_up(W, i, first, stop)


@inlined
def _catch_up(W: Array, i: int, first: int, stop: int) -> None:
    """Copy into row i what the rows `first` to `stop`, where they are newer, say about variable i."""
    for j in range(np.uint64(i + 1 if first <= i < stop else first), np.uint64(stop)):
        W[np.uint64(i), j] = W[j, np.uint64(i)]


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
    capacity, low, threshold = max(_FEWEST_ADMITTED, n), 0.0, 0.0
    for _ in range(20):
        count = 0
        for a in range(n_violators):
            count += scores[a] > threshold
        if count > 2 * capacity:
            low = threshold
        elif count < capacity and threshold > 0:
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
