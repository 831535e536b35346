"""Log-determinants that cost less because the precision matrix is sparse."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import kernel

# Eliminating a variable sparsely pays while it has fewer neighbours than this share of those that remain.
_DENSEST_ELIMINATED = 1 / 14


def dense_log_det(matrix: Array, overwrite: bool = False) -> float:
    """The log-determinant of a symmetric matrix; -inf unless it is positive definite."""
    lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=overwrite)
    return -np.inf if failed else float(2 * np.log(lower.diagonal()).sum())


def dense_inverse(matrix: Array) -> Array | None:
    """The inverse of a symmetric matrix; None unless it is positive definite."""
    lower, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        return None
    half = lapack.dpotri(lower, lower=True, overwrite_c=True)[0].T
    inverse = half + half.T
    np.fill_diagonal(inverse, half.diagonal())
    return inverse


def symmetric_matrix(side: int, rows: Array, columns: Array, values: Array) -> sparse.csr_array:
    """The symmetric matrix with these entries in one triangle."""
    off = rows != columns
    places = np.concatenate([rows, columns[off]]), np.concatenate([columns, rows[off]])
    return sparse.csr_array((np.concatenate([values, values[off]]), places), shape=(side, side))


def sparse_log_det(side: int, rows: Array, columns: Array, values: Array) -> float:
    """As `dense_log_det`, for the symmetric matrix with these entries in one triangle.

    Variables with few neighbours are eliminated first, which leaves a small dense core.
    """
    if len(values) > _DENSEST_ELIMINATED / 2 * side**2:
        dense = np.zeros((side, side))
        dense[rows, columns] = dense[columns, rows] = values
        return dense_log_det(dense, overwrite=True)
    log_det, core = _eliminate(*by_rows(side, rows, columns, values))
    return log_det + dense_log_det(core, overwrite=True) if core.size else log_det


@kernel
def by_rows(side: int, rows: Array, columns: Array, values: Array) -> tuple[Array, Array, Array]:
    """The CSR arrays of the symmetric matrix with these entries in one triangle."""
    starts = np.zeros(side + 2, np.int64)
    for k in range(len(rows)):
        starts[rows[k] + 2] += 1
        starts[columns[k] + 2] += rows[k] != columns[k]
    for j in range(side):
        starts[j + 2] += starts[j + 1]
    indices, entries = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    for k in range(len(rows)):
        i, j = rows[k], columns[k]
        for _ in range(1 + (i != j)):
            indices[starts[i + 1]], entries[starts[i + 1]] = j, values[k]
            starts[i + 1] += 1
            i, j = j, i
    return starts[:-1], indices, entries


@kernel
def grown(array: Array, length: int) -> Array:
    longer = np.empty(length, array.dtype)
    for k in range(len(array)):
        longer[k] = array[k]
    return longer


@kernel
def _eliminate(starts: Array, indices: Array, entries: Array) -> tuple[float, Array]:
    """The log-determinant of the sparse variables, lowest degrees first, and their dense Schur complement."""
    p, used = len(starts) - 1, len(indices)
    first, stop, places = starts[:-1].copy(), starts[1:].copy(), np.zeros(p, np.int64)
    limit, remaining, most, log_det = stop.copy(), p, 1, 0.0
    while most <= 3 + _DENSEST_ELIMINATED * remaining and remaining > 0:
        for j in range(p):
            if not 0 < stop[j] - first[j] <= most:
                continue
            pivot = 0.0
            for k in range(first[j], stop[j]):
                pivot += entries[k] * (indices[k] == j)
            if not pivot > 0:
                return -np.inf, np.empty((0, 0))
            log_det, remaining = log_det + np.log(pivot), remaining - 1
            for k in range(first[j], stop[j]):
                i, factor = indices[k], entries[k] / pivot
                if i == j:
                    continue
                length = stop[i] - first[i]
                room = length + stop[j] - first[j]
                if room > limit[i] - first[i]:  # Move row i to where it can grow.
                    if used + 2 * room > len(indices):
                        indices, entries = (grown(indices, 2 * (used + room)), grown(entries, 2 * (used + room)))
                    for m in range(length):
                        indices[used + m], entries[used + m] = indices[first[i] + m], entries[first[i] + m]
                    first[i], stop[i], limit[i], used = used, used + length, used + 2 * room, used + 2 * room
                stop[i] = _subtract_row(indices, entries, places, first[i], stop[i], first[j], stop[j], factor, j)
            stop[j] = first[j]
        most += 1 + most // 4
    core, count = np.zeros((remaining, remaining)), 0
    for j in range(p):
        places[j], count = count, count + (stop[j] > first[j])
    for j in range(p):
        for k in range(first[j], stop[j]):
            core[places[j], places[indices[k]]] = entries[k]
    return log_det, core


@kernel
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


def log_det_product_bound(rows: Array, columns: Array, values: Array, W: Array) -> float:
    """A lower bound on logdet(ΘW) for the positive definite Θ with these entries, tight where W is near Θ⁻¹.

    The eigenvalues e of ΘW - I are real, and Σe² ≤ ρ², the squared Frobenius norm of any similar matrix.
    If ρ < 1 then W is positive definite and log(1 + e) ≥ e - e² / (2(1 - ρ)).
    """
    trace, square = _distance_from_inverse(*by_rows(len(W), rows, columns, values), W)
    return trace - square / (2 * (1 - np.sqrt(square))) if square < 1 else -np.inf


@kernel
def combine_rows(W: Array, rows: Array, coefficients: Array, out: Array) -> None:
    """out = Σ_k coefficients[k] · W[rows[k]], four rows to a pass."""
    n = len(rows)
    for i in range(len(out) if n == 0 else 0):
        out[i] = 0.0
    for k in range(0, n, 4):
        # The last pass repeats a row with no weight, which costs less than a pass for each.
        w0, w1, w2, w3 = (
            W[rows[k]],
            W[rows[min(k + 1, n - 1)]],
            W[rows[min(k + 2, n - 1)]],
            W[rows[min(k + 3, n - 1)]],
        )
        c0, c1 = coefficients[k], coefficients[k + 1] if k + 1 < n else 0.0
        c2, c3 = coefficients[k + 2] if k + 2 < n else 0.0, coefficients[k + 3] if k + 3 < n else 0.0
        if k == 0:
            for i in range(len(out)):
                out[i] = c0 * w0[i] + c1 * w1[i] + c2 * w2[i] + c3 * w3[i]
        else:
            for i in range(len(out)):
                out[i] += c0 * w0[i] + c1 * w1[i] + c2 * w2[i] + c3 * w3[i]


@kernel
def _distance_from_inverse(indptr: Array, indices: Array, values: Array, W: Array) -> tuple[float, float]:
    """The trace of ΘW - I, and its squared Frobenius norm on the correlation scale."""
    p = len(W)
    row, inverse_variances = np.empty(p), np.empty(p)
    for j in range(p):
        inverse_variances[j] = 1 / W[j, j]
    trace = square = 0.0
    for j in range(p):
        combine_rows(W, indices[indptr[j] : indptr[j + 1]], values[indptr[j] : indptr[j + 1]], row)
        row[j] -= 1
        trace += row[j]
        total = 0.0
        for i in range(p):
            total += row[i] * row[i] * inverse_variances[i]
        square += total * W[j, j]
    return trace, square
