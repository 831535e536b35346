"""The design effect of rows that are not independent: how many of them are worth one that is.

A correlation's variance grows by the squared correlation of each row with each other one (Bartlett 1935).
"""

from itertools import takewhile

import numpy as np

from sparseggm.data.observations import Observations, sums_by, zero_filled
from sparseggm.linalg.band import Array

# Below this, an autocorrelation changes the variance by under a twentieth.
_NEGLIGIBLE = 0.15
_FEWEST_ROWS = 20
_LEADING_COMPONENTS, _SORTING_DEGREE = 5, 4
# The median of so many columns is as good as that of all.
_MOST_COLUMNS = 300


def design_effects(data: Observations, residuals: Array) -> tuple[float, float]:
    """Of the order in which the rows were taken; and of the user's clusters, or else of copied rows."""
    n, p = residuals.shape
    if n < _FEWEST_ROWS:
        return 1.0, 1.0
    values = zero_filled(residuals[:, :: -(-p // _MOST_COLUMNS)])
    clustered = _of_clusters(values, _copies(data.values) if data.cluster is None else data.cluster)
    least = max(_NEGLIGIBLE, 2 / np.sqrt(n))
    if _autocorrelation(values, 1) < least or _autocorrelation(values := _unsorted(values), 1) < least:
        return 1.0, clustered
    correlations = np.array(list(takewhile(lambda r: r > 0, (_autocorrelation(values, k) for k in range(1, n // 4)))))
    # `_unsorted` took a share of the long-run variance, and so lowered every autocorrelation.
    corrected = correlations
    for _ in range(3):
        taken = min(1.5 * (_SORTING_DEGREE + 1) * float(1 + 2 * corrected.sum()) / n, 0.5)
        corrected = correlations + taken * (1 - correlations)
    return float(1 + 2 * corrected @ corrected), clustered


def _unsorted(values: Array) -> Array:
    """Without what sorting independent rows would leave: a slow curve, along the few leading components."""
    n = len(values)
    values = values / np.maximum(np.linalg.norm(values, axis=0), 1e-300)
    curves = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, n), _SORTING_DEGREE))[0]
    left, sizes, right = np.linalg.svd(values, full_matrices=False)
    values = left * np.minimum(sizes, sizes[min(_LEADING_COMPONENTS, int(np.sum(sizes > 1e-6)) - 1)]) @ right
    return values - curves @ (curves.T @ values)


def _autocorrelation(values: Array, lag: int) -> float:
    products, squares = np.einsum("ij,ij->j", values[lag:], values[:-lag]), np.einsum("ij,ij->j", values, values)
    return float(np.quantile(products / np.maximum(squares, 1e-300), 0.5, method="lower"))


def _copies(values: Array) -> Array:
    """A label for each row, alike for exact copies. Where no column tells the rest apart, copies may be chance."""
    some = np.nan_to_num(values[:, :8])
    if len(np.unique(some[:, 0])) == len(some):
        return np.arange(len(values))
    _, first, labels = np.unique(some, axis=0, return_index=True, return_inverse=True)
    is_chance = (
        some.shape[1] < 3
        or len(first) < _FEWEST_ROWS
        or not any(len(np.unique(column)) == len(first) for column in some[first].T)
    )
    return np.arange(len(values)) if is_chance else labels


def _of_clusters(values: Array, clusters: Array) -> float:
    sizes, squares = np.bincount(clusters), np.einsum("ij,ij->j", values, values)
    if (n_others := sizes @ (sizes - 1) / len(values)) == 0:
        return 1.0
    shared = (sums_by(clusters, values, len(sizes)) ** 2).sum(axis=0) / np.maximum(squares, 1e-300) - 1
    return float(1 + n_others * max(np.median(shared) / n_others, 0.0) ** 2)
