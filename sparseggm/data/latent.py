"""The correlations of the Gaussian variables behind ranks and ordered levels, pair by observed pair."""

import numpy as np
import pandas as pd

from sparseggm.data.polychoric import level_scores, ordinal_columns, polychoric
from sparseggm.linalg.band import Array
from sparseggm.linalg.dense import nearest_semidefinite

PAIRWISE_MARGINS = ("spearman", "kendall", "polychoric")


def latent_correlation(scores: Array, method: str, others: Array | None = None) -> tuple[Array, Array]:
    """From normal scores, given any `others`; and each pair's variance over that of a complete Gaussian pair.

    Ties weaken a rank correlation, so an ordinal column is polychoric or polyserial by every `method`.
    """
    (n, p), is_ordinal = scores.shape, ordinal_columns(scores)
    ordinal, reliability = np.flatnonzero(is_ordinal), np.ones(p + (0 if others is None else others.shape[1]))
    values = scores.copy() if others is None else np.hstack([scores, others])
    if len(ordinal):
        values[:, ordinal], reliability[ordinal] = level_scores(scores[:, ordinal])
    reliabilities = np.maximum(np.outer(reliability, reliability), 1e-6)
    # A pair that is never seen together gives no evidence of a link.
    matrix = np.clip(np.nan_to_num(_pearson(values)) / np.sqrt(reliabilities), -1, 1)
    if len(ordinal) > 1:
        matrix[np.ix_(ordinal, ordinal)] = polychoric(scores[:, ordinal], matrix[np.ix_(ordinal, ordinal)])
    if method != "polychoric" and len(ranked := np.flatnonzero(~is_ordinal)) > 1:
        matrix[np.ix_(ranked, ranked)] = np.nan_to_num(_from_ranks(scores[:, ranked], method))
    np.fill_diagonal(matrix, 1.0)
    if others is not None:
        matrix = matrix[:p, :p] - matrix[:p, p:] @ np.linalg.pinv(matrix[p:, p:], hermitian=True) @ matrix[p:, :p]
    if len(ordinal) or others is not None:
        matrix = nearest_semidefinite(matrix)
        matrix /= np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    seen = np.isfinite(scores).astype(float)
    return matrix, n / np.maximum(seen.T @ seen, 1) / reliabilities[:p, :p]


def _pearson(values: Array) -> Array:
    seen, filled = np.isfinite(values).astype(float), np.nan_to_num(values)
    counts, sums = seen.T @ seen, filled.T @ seen
    with np.errstate(divide="ignore", invalid="ignore"):
        spreads = (filled**2).T @ seen - sums**2 / counts
        return np.where(counts > 2, (filled.T @ filled - sums * sums.T / counts) / np.sqrt(spreads * spreads.T), np.nan)


def _from_ranks(rows: Array, method: str) -> Array:
    """What Spearman's ρ or Kendall's τ implies (Liu, Han, Yuan, Lafferty and Wasserman 2012)."""
    if method == "spearman":
        return 2 * np.sin(np.pi / 6 * pd.DataFrame(rows).corr("spearman").to_numpy())
    concordance, untied = np.zeros((2, rows.shape[1], rows.shape[1]))
    for i in range(len(rows) - 1):
        signs = np.sign(rows[i + 1 :] - rows[i])
        observed, signs = np.isfinite(signs), np.nan_to_num(signs)
        concordance += signs.T @ signs
        untied += np.abs(signs).sum(axis=0)[:, None] if observed.all() else np.abs(signs).T @ observed
    return np.sin(np.pi / 2 * concordance / np.sqrt(np.maximum(untied * untied.T, 1)))
