"""Cholesky factorisations of whole matrices."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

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
