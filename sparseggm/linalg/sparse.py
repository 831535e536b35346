"""Log-determinants that cost less because the precision matrix is sparse."""

import numpy as np
from scipy import sparse

from sparseggm.linalg.band import Array
from sparseggm.linalg.blocks import Blocks
from sparseggm.linalg.dense import dense_log_det
from sparseggm.runtime.jit import kernel, subroutine

# Eliminating a variable sparsely pays while it has fewer neighbours than this share of those that remain.
_DENSEST_ELIMINATED = 1 / 14
_SMALLEST_SPARSE, _SMALLEST_SPLIT = 100, 2000


def symmetric_matrix(side: int, rows: Array, columns: Array, values: Array) -> sparse.csr_array:
    """The symmetric matrix with these entries in one triangle."""
    off = rows != columns
    places = np.concatenate([rows, columns[off]]), np.concatenate([columns, rows[off]])
    return sparse.csr_array((np.concatenate([values, values[off]]), places), shape=(side, side))


def sparse_log_det(side: int, rows: Array, columns: Array, values: Array) -> float:
    """As `dense_log_det`, for the symmetric matrix with these entries in one triangle.

    Variables with few neighbours are eliminated first, which leaves a small dense core.
    """
    if side < _SMALLEST_SPARSE or len(values) > _DENSEST_ELIMINATED / 2 * side**2:
        dense = np.zeros((side, side))
        dense[rows, columns] = dense[columns, rows] = values
        return dense_log_det(dense, overwrite=True)
    capacity, n_left = 8 * len(values), -1
    while n_left < 0:
        capacity *= 4
        starts, indices, entries = _by_rows(side, rows, columns, values, capacity)
        spans = np.array([starts[:-1], starts[1:], starts[1:], starts[:-1]])
        log_det, n_left = _eliminate(spans, indices, entries)
    if n_left == 0:
        return log_det
    core = np.zeros((n_left, n_left))
    _write_core(spans, indices, entries, core)
    return log_det + dense_log_det(core, overwrite=True)


def log_det_by_blocks(blocks: Blocks, rows: Array, columns: Array, values: Array) -> float:
    """`sparse_log_det` of a matrix within these blocks. Large ones go alone, or they would share one dense core."""
    p, is_large = len(blocks.order), blocks.sides >= _SMALLEST_SPARSE
    if p < _SMALLEST_SPLIT or len(blocks.bounds) == 2:
        return sparse_log_det(p, rows, columns, values)
    parts, places = np.where(is_large, blocks.firsts, -1), np.where(is_large, blocks.places - blocks.firsts, 0)
    places[~is_large] = np.arange(p - is_large.sum())
    (labels, sides), order = np.unique(parts, return_counts=True), np.argsort(parts[rows], kind="stable")
    entries = np.split(order, np.searchsorted(parts[rows[order]], labels[1:]))
    pairs = zip(sides.tolist(), entries, strict=True)
    return sum(sparse_log_det(side, places[rows[at]], places[columns[at]], values[at]) for side, at in pairs)


def _by_rows(side: int, rows: Array, columns: Array, values: Array, capacity: int) -> tuple[Array, Array, Array]:
    """The CSR arrays, of length `capacity`, of the symmetric matrix with these entries in one triangle."""
    starts, indices, entries = np.zeros(side + 2, np.int64), np.empty(capacity, np.int64), np.empty(capacity)
    _sort_by_rows(rows, columns, values, starts, indices, entries)
    return starts[:-1], indices, entries


@kernel
def _sort_by_rows(rows: Array, columns: Array, values: Array, starts: Array, indices: Array, entries: Array) -> None:
    for k in range(len(rows)):
        starts[rows[k] + 2] += 1
        starts[columns[k] + 2] += rows[k] != columns[k]
    for j in range(2, len(starts)):
        starts[j] += starts[j - 1]
    for k in range(len(rows)):
        i, j = rows[k], columns[k]
        for _ in range(1 + (i != j)):
            indices[starts[i + 1]], entries[starts[i + 1]] = j, values[k]
            starts[i + 1] += 1
            i, j = j, i


@kernel
def _eliminate(spans: Array, indices: Array, entries: Array) -> tuple[float, int]:
    """Eliminate the sparse variables, lowest degrees first, and leave their Schur complement in the other rows.

    Row j lies from `first[j]` to `stop[j]`, and may grow to `limit[j]`. Returns the log-determinant of the
    eliminated part and how many rows are left, or -1 rows if the arrays are too short.
    """
    first, stop, limit, places = spans[0], spans[1], spans[2], spans[3]
    used, remaining, most, log_det = stop[-1], len(first), 1, 0.0
    while most <= 3 + _DENSEST_ELIMINATED * remaining and remaining > 0:
        for j in range(len(first)):
            if not 0 < stop[j] - first[j] <= most:
                continue
            pivot = 0.0
            for k in range(first[j], stop[j]):
                if indices[k] == j:
                    pivot = entries[k]
                    break
            if not pivot > 0:
                return -np.inf, 0
            log_det, remaining = log_det + np.log(pivot), remaining - 1
            for k in range(first[j], stop[j]):
                i, factor = indices[k], entries[k] / pivot
                if i == j:
                    continue
                length = stop[i] - first[i]
                needed = length + stop[j] - first[j]
                if needed > limit[i] - first[i]:  # Move row i to where it can grow.
                    if used + 2 * needed > len(indices):
                        return 0.0, -1
                    for m in range(length):
                        indices[used + m], entries[used + m] = indices[first[i] + m], entries[first[i] + m]
                    first[i], stop[i], limit[i], used = used, used + length, used + 2 * needed, used + 2 * needed
                stop[i] = _subtract_row(indices, entries, places, first[i], stop[i], first[j], stop[j], factor, j)
            stop[j] = first[j]
        most += 1 + most // 4
    return log_det, remaining


@subroutine
def _subtract_row(
    indices: Array,
    entries: Array,
    places: Array,
    first: int,
    stop: int,
    other: int,
    other_stop: int,
    factor: float,
    dropped: int,
) -> int:
    """Take a multiple of another sparse row from this one, remove the column `dropped`, and return the new end."""
    for k in range(first, stop):
        places[indices[k]] = k
    for k in range(other, other_stop):
        place = places[indices[k]]
        if not (first <= place < stop and indices[place] == indices[k]):
            place, stop = stop, stop + 1
            indices[place], entries[place] = indices[k], 0.0
        entries[place] -= factor * entries[k]
    indices[places[dropped]], entries[places[dropped]] = indices[stop - 1], entries[stop - 1]
    return stop - 1


@kernel
def _write_core(spans: Array, indices: Array, entries: Array, core: Array) -> None:
    first, stop, places, count = spans[0], spans[1], spans[3], 0
    for j in range(len(first)):
        places[j], count = count, count + (stop[j] > first[j])
    for j in range(len(first)):
        for k in range(first[j], stop[j]):
            core[places[j], places[indices[k]]] = entries[k]


def log_det_product_bound(rows: Array, columns: Array, values: Array, blocks: Blocks, W: Array) -> float:
    """A lower bound on logdet(ΘW) for the positive definite Θ with these entries, tight where W is near Θ⁻¹.

    The eigenvalues e of ΘW - I are real, and Σe² ≤ ρ², the squared Frobenius norm of any similar matrix.
    If ρ < 1 then W is positive definite and log(1 + e) ≥ e - e² / (2(1 - ρ)). Θ must lie within W's blocks.
    """
    p, local = len(blocks.order), blocks.places - blocks.firsts
    starts, indices, entries = _by_rows(p, rows, columns, values, 2 * len(values))
    trace, square = _distance_from_inverse(starts, local[indices[: starts[-1]]], entries, blocks, W, np.empty((2, p)))
    return trace - square / (2 * (1 - square**0.5)) if square < 1 else -np.inf


@subroutine
def combine_rows(W: Array, rows: Array, coefficients: Array, n: int, out: Array) -> None:
    """out = Σ_{k < n} coefficients[k] · W[rows[k]], four rows to a pass."""
    for i in range(W.shape[1] if n == 0 else 0):
        out[i] = 0.0
    for k in range(0, n, 4):
        # The last pass repeats a row with no weight, which costs less than a pass for each.
        w0, w1 = W[rows[k]], W[rows[min(k + 1, n - 1)]]
        w2, w3 = W[rows[min(k + 2, n - 1)]], W[rows[min(k + 3, n - 1)]]
        c0, c1 = coefficients[k], coefficients[k + 1] if k + 1 < n else 0.0
        c2, c3 = coefficients[k + 2] if k + 2 < n else 0.0, coefficients[k + 3] if k + 3 < n else 0.0
        for i in range(W.shape[1]):
            out[i] = (out[i] if k else 0.0) + c0 * w0[i] + c1 * w1[i] + c2 * w2[i] + c3 * w3[i]


@kernel
def _distance_from_inverse(
    starts: Array, columns: Array, entries: Array, blocks: Blocks, packed: Array, workspace: Array
) -> tuple[float, float]:
    """The trace of ΘW - I, and its squared Frobenius norm on the correlation scale. `columns` are within blocks."""
    row, inverse_variances = workspace[0], workspace[1]
    trace = square = 0.0
    for b in range(len(blocks.bounds) - 1):
        variables = blocks.order[blocks.bounds[b] : blocks.bounds[b + 1]]
        p, start = len(variables), blocks.rows[variables[0]]
        W = packed[start : start + p * p].reshape((p, p))
        for j in range(p):
            inverse_variances[j] = 1 / W[j, j]
        for j in range(p):
            first, stop = starts[variables[j]], starts[variables[j] + 1]
            combine_rows(W, columns[first:], entries[first:], stop - first, row)
            row[j] -= 1
            trace += row[j]
            total = 0.0
            for i in range(p):
                total += row[i] * row[i] * inverse_variances[i]
            square += total * W[j, j]
    return trace, square
