"""Check numbers and covariance matrices where they enter the package."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import kernel

# Asymmetry, relative to the variances: rounding in double precision is ignored, and in single averaged out.
_NEGLIGIBLE_ASYMMETRY = 1e-14
_TOLERATED_ASYMMETRY = 1e-5
# Reading a column is fast while its rows stay in the cache.
_TILE = 64


def check_number(value: Any, name: str, positive: bool = False) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= float(value) < np.inf
        or (positive and not value)
    ):
        raise ValueError(f"{name} must be a {'positive' if positive else 'non-negative'} finite number, not {value!r}.")
    return float(value)


def check_numbers(values: Any, name: str) -> list[float]:
    if np.ndim(values) != 1 or len(values) == 0:
        raise ValueError(f"{name} must be a non-negative number or a non-empty sequence of them, not {values!r}.")
    return [check_number(value, name) for value in values]


def check_covariance(covariance: Any) -> tuple[Array, Sequence[Hashable] | None]:
    """A covariance as a symmetric array of doubles, which may share the caller's memory, and its names."""
    columns = getattr(covariance, "column_names", getattr(covariance, "columns", None))  # Arrow's, or a DataFrame's
    names = None if columns is None else list(columns)
    S = np.ma.filled(covariance * 1.0, np.nan) if isinstance(covariance, np.ma.MaskedArray) else np.asarray(covariance)
    if S.ndim != 2 or S.shape[0] != S.shape[1] or S.size == 0:
        raise ValueError(f"The covariance must be a square matrix, but its shape is {S.shape}.")
    if S.dtype.kind not in "iuf":
        raise ValueError(f"The covariance must hold real numbers, not {S.dtype}.")
    # One layout and type means one compiled version of each kernel.
    S = np.array(S.T if S.flags.f_contiguous else S, np.float64, order="C", copy=None if S.flags.writeable else True)
    label = names or range(len(S))

    variances, asymmetry = S.diagonal(), _asymmetry(S, np.empty(len(S)))
    if not asymmetry <= _TOLERATED_ASYMMETRY:
        if not np.isfinite(S).all():
            i, j = np.argwhere(~np.isfinite(S))[0]
            kind = "a missing value (NaN)" if np.isnan(S[i, j]) else "an infinite value"
            raise ValueError(f"The covariance has {kind} at ({label[i]}, {label[j]}).")
        if variances.min() <= 0:
            i = variances.argmin()
            raise ValueError(f"Variable {label[i]} has variance {variances[i]:g}; a constant variable must be removed.")
        i, j = np.unravel_index((np.abs(S - S.T) / np.sqrt(np.outer(variances, variances))).argmax(), S.shape)
        raise ValueError(
            f"The covariance is not symmetric: at ({label[i]}, {label[j]}) it has {S[i, j]:g} and {S[j, i]:g}."
        )
    return (S if asymmetry <= _NEGLIGIBLE_ASYMMETRY else (S + S.T) / 2), names


@kernel
def _asymmetry(S: Array, scales: Array) -> float:
    """The greatest norm of S - Sᵀ over a stretch of one row, on the correlation scale.

    It is NaN unless S is finite with a positive diagonal. `scales` is workspace.
    """
    p, greatest, total = len(S), 0.0, 0.0
    for i in range(p):
        scales[i] = 1 / np.sqrt(S[i, i])
    for top in range(0, p, _TILE):
        for left in range(0, top + 1, _TILE):
            for i in range(np.uint64(top), np.uint64(min(top + _TILE, p))):
                squares = 0.0
                for j in range(np.uint64(left), np.uint64(min(left + _TILE, p))):
                    squares += ((S[i, j] - S[j, i]) * scales[i] * scales[j]) ** 2
                greatest, total = max(greatest, np.sqrt(squares)), total + squares
    return greatest if total < np.inf else np.nan
