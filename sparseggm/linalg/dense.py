"""Operations on whole matrices."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from sparseggm.runtime.jit import kernel

Array: TypeAlias = NDArray[Any]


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


@kernel
def add_multiple(total: Array, factor: float, matrix: Array) -> None:
    """total += factor · matrix, with no temporary. Numba also compiles this far sooner than it does `+=`."""
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            total[i, j] += factor * matrix[i, j]
