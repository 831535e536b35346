"""Operations on whole matrices."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from sparseggm.runtime.jit import kernel

Array: TypeAlias = NDArray[Any]

_RANK_TOLERANCE = 1e-10


def dense_log_det(matrix: Array, overwrite: bool = False) -> float:
    """The log-determinant of a symmetric matrix; -inf unless it is positive definite."""
    lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=overwrite)
    return -np.inf if failed else 2 * float(np.log(lower.diagonal()).sum())


def dense_inverse(matrix: Array) -> Array | None:
    """The inverse of a symmetric matrix; None unless it is positive definite."""
    lower, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        return None
    half = lapack.dpotri(lower, lower=True, overwrite_c=True)[0].T
    inverse = half + half.T
    np.fill_diagonal(inverse, half.diagonal())
    return inverse


def nearest_semidefinite(matrix: Array) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return (eigenvectors * np.maximum(eigenvalues, 0.0)) @ eigenvectors.T


def range_basis(matrix: Array) -> Array:
    """An orthonormal basis for the range of a positive semidefinite matrix, by pivoted Cholesky."""
    lower, pivots, rank, _ = lapack.dpstrf(matrix, tol=_RANK_TOLERANCE * matrix.diagonal().max(), lower=True)
    return np.linalg.qr(np.tril(lower[:, :rank])[np.argsort(pivots)])[0]


@kernel
def add_multiple(total: Array, factor: float, matrix: Array) -> None:
    """total += factor · matrix, with no temporary. Numba also compiles this far sooner than it does `+=`."""
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            total[i, j] += factor * matrix[i, j]
