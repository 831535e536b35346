"""Operations on whole matrices."""

import ctypes
from typing import Any, TypeAlias

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray
from scipy.linalg import lapack

from sparseggm.runtime.jit import kernel
from sparseggm.runtime.progress import SMALLEST_SLOW_SIDE, interruptible

Array: TypeAlias = NDArray[Any]

_RANK_TOLERANCE = 1e-10


def dense_log_det(matrix: Array, overwrite: bool = False) -> float:
    """The log-determinant of a symmetric matrix; -inf unless it is positive definite."""
    if len(matrix) < SMALLEST_SLOW_SIDE:
        lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=overwrite)
    else:
        lower = np.array(matrix.T, dtype=float, order="F", copy=None if overwrite else True)
        failed = in_place("dpotrf", b"L", lower)
    return -np.inf if failed else 2 * float(np.log(lower.diagonal()).sum())


def in_place(routine: str, options: bytes, matrix: Array) -> int:
    """Run a LAPACK routine on one Fortran-ordered matrix, and return its status.

    SciPy's own wrappers keep the interpreter's lock, which would stop Ctrl-C and the progress line for minutes.
    """
    side, status = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    data = matrix.ctypes.data_as(ctypes.c_void_p)  # It keeps the matrix alive.
    arguments = *(bytes([letter]) for letter in options), side, data, side, ctypes.byref(status)
    address = get_cython_function_address("scipy.linalg.cython_lapack", routine)
    interruptible(len(matrix), ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))(address), *arguments)
    return status.value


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
