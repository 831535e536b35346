"""The correlations of Gaussian variables that were seen only as ordered levels, by the two steps of Olsson (1979)."""

import numpy as np
from scipy.special import ndtr, ndtri

from sparseggm.linalg.band import Array

# A column with no more distinct values than this is ordinal.
MOST_LEVELS = 10
_FAR = 8.0
_LARGEST = 0.999
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_PAIRS_AT_ONCE = 4096


def ordinal_columns(values: Array) -> Array:
    ordered = np.sort(values, axis=0)
    n_levels = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    return (n_levels <= MOST_LEVELS) & (2 * n_levels <= np.isfinite(values).sum(axis=0))


def level_scores(values: Array) -> tuple[Array, Array]:
    """Each value as the latent mean of its level, and each column's reliability: the variance of those means.

    A correlation with these scores, over the root of that, is the polyserial one (Olsson, Drasgow and Dorans 1982).
    """
    levels = _indicators(values)
    shares, cuts = _margins(levels)
    means = -np.diff(np.exp(-(cuts**2) / 2), axis=1) / np.sqrt(2 * np.pi) / np.maximum(shares, 1e-300)
    scores = np.where(np.isnan(values), np.nan, np.einsum("npk,pk->np", levels, means))
    return scores, (shares * means**2).sum(axis=1)


def polychoric(values: Array, start: Array) -> Array:
    """For columns of ordered levels, each pair from the rows that have both. `start` is a rough answer."""
    levels = _indicators(values)
    (n, p, k), (shares, cuts) = levels.shape, _margins(levels)
    flat, matrix = levels.reshape(n, -1).astype(float), np.eye(p)
    counts, is_binary = (flat.T @ flat).reshape(p, k, p, k), np.count_nonzero(shares, axis=1) == 2
    pairs = np.transpose(np.triu_indices(p, 1))
    for i, j in (some.T for some in np.array_split(pairs, 1 + len(pairs) // _PAIRS_AT_ONCE)):
        tables = counts[i, :, j]
        # An empty cell of a 2 × 2 table would put the estimate at ±1.
        both = (is_binary[i] & is_binary[j] & tables.any(axis=(1, 2)))[:, None, None]
        tables[:, :2, :2] += 0.5 * (both & (tables[:, :2, :2] == 0))
        matrix[i, j] = matrix[j, i] = _maximise(tables, cuts[i, :, None], cuts[j, None], start[i, j])
    return matrix


def _indicators(values: Array) -> Array:
    """Shape (rows, columns, levels)."""
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in values.T])
    codes[np.isnan(values)] = -1
    return codes[:, :, None] == np.arange(codes.max() + 1)


def _margins(levels: Array) -> tuple[Array, Array]:
    """Each level's share of its column, and the thresholds below and above it."""
    counts = levels.sum(axis=0)
    below = np.pad(counts.cumsum(axis=1), [(0, 0), (1, 0)]) / counts.sum(axis=1, keepdims=True)
    return np.diff(below, axis=1), np.clip(ndtri(below), -_FAR, _FAR)


def _maximise(tables: Array, h: Array, k: Array, start: Array) -> Array:
    """Fisher scoring in θ = asin ρ, in which the normal distribution function is a smooth integral (Drezner 1978)."""

    def slope(angles: Array) -> Array:
        angles = angles[:, None, None]
        return np.exp((h * k * np.sin(angles) - (h * h + k * k) / 2) / np.cos(angles) ** 2) / (2 * np.pi)

    def cells(corners: Array) -> Array:
        return np.diff(np.diff(corners, axis=1), axis=2)

    angles, n, limit = np.arcsin(np.clip(start, -0.9, 0.9)), tables.sum(axis=(1, 2)), np.arcsin(_LARGEST)
    found, going = angles.copy(), np.arange(len(angles))
    for n_steps in range(60):
        integral = sum(
            weight / 2 * slope(angles * (1 + node) / 2) for node, weight in zip(_NODES, _WEIGHTS, strict=True)
        )
        chances = np.maximum(cells(ndtr(h) * ndtr(k) + angles[:, None, None] * integral), 1e-12)
        changes = cells(slope(angles))
        score, information = (tables * changes / chances).sum(axis=(1, 2)), n * (changes**2 / chances).sum(axis=(1, 2))
        # Where the table is far from normal, scoring overshoots, so its steps are held ever shorter.
        step = np.clip(score / np.maximum(information, 1e-9), -0.3 * 0.8**n_steps, 0.3 * 0.8**n_steps)
        found[going] = angles = np.clip(angles + step, -limit, limit)
        if not (moves := np.abs(step) > 1e-6).any():
            break
        going, angles, tables, h, k, n = (each[moves] for each in (going, angles, tables, h, k, n))
    return np.sin(found)
