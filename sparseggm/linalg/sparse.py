"""Log-determinants that cost less because the precision matrix is sparse."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import kernel

# A dense factorisation is quicker below this side, or above this share of non-zeros.
_SMALLEST_SPARSE_SIDE = 450
_DENSEST_SPARSE_SHARE = 0.03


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

    Variables with few neighbours are eliminated first, many at a time, which leaves a small dense core.
    """
    if _is_best_dense(side, 2 * len(values)):
        dense = np.zeros((side, side))
        dense[rows, columns] = dense[columns, rows] = values
        return dense_log_det(dense, overwrite=True)
    matrix, log_det = symmetric_matrix(side, rows, columns, values), 0.0
    while (pivots := matrix.diagonal()).min(initial=1.0) > 0:
        side = len(pivots)
        if _is_best_dense(side, matrix.nnz):
            return log_det + dense_log_det(matrix.toarray(), overwrite=True)
        leaves = _unconnected_leaves(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64))
        log_det += np.log(pivots[leaves]).sum()
        rest = matrix[~leaves]
        links = rest[:, leaves]
        links.data /= np.sqrt(pivots[leaves])[links.indices]
        matrix = rest[:, ~leaves] - links @ links.T
    return -np.inf


def _is_best_dense(side: int, n_entries: int) -> bool:
    return side < _SMALLEST_SPARSE_SIDE or n_entries > _DENSEST_SPARSE_SHARE * side**2


@kernel
def _unconnected_leaves(indptr: Array, indices: Array) -> Array:
    """Choose variables of at most average degree, the lowest first, no two of them neighbours."""
    p = len(indptr) - 1
    chosen, blocked = np.empty(p, np.bool_), np.empty(p, np.bool_)
    for j in range(p):
        chosen[j] = blocked[j] = False
    for quarter in range(1, 5):
        for j in range(p):
            if not blocked[j] and 4 * p * (indptr[j + 1] - indptr[j]) <= quarter * len(indices):
                chosen[j] = True
                for k in range(indptr[j], indptr[j + 1]):
                    blocked[indices[k]] = True
    return chosen


def log_det_product_bound(precision: sparse.csr_array, W: Array) -> float:
    """A lower bound on logdet(ΘW) for a positive definite Θ, tight where W is near Θ⁻¹.

    The eigenvalues e of ΘW - I are real, and Σe² ≤ ρ², the squared Frobenius norm of any similar matrix.
    If ρ < 1 then W is positive definite and log(1 + e) ≥ e - e² / (2(1 - ρ)).
    """
    indices = precision.indices.astype(np.int64)
    trace, square = _distance_from_inverse(precision.indptr.astype(np.int64), indices, precision.data, W)
    return trace - square / (2 * (1 - np.sqrt(square))) if square < 1 else -np.inf


@kernel
def combine_rows(W: Array, rows: Array, coefficients: Array, out: Array) -> None:
    """out = Σ_k coefficients[k] · W[rows[k]], four rows to a pass."""
    n = len(rows)
    for i in range(len(out)):
        out[i] = 0.0
    for k in range(0, n - 3, 4):
        w0, w1, w2, w3 = W[rows[k]], W[rows[k + 1]], W[rows[k + 2]], W[rows[k + 3]]
        c0, c1, c2, c3 = coefficients[k], coefficients[k + 1], coefficients[k + 2], coefficients[k + 3]
        for i in range(len(out)):
            out[i] += c0 * w0[i] + c1 * w1[i] + c2 * w2[i] + c3 * w3[i]
    for k in range(n - n % 4, n):
        w0, c0 = W[rows[k]], coefficients[k]
        for i in range(len(out)):
            out[i] += c0 * w0[i]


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
