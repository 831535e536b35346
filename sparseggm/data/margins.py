"""Variables that are Gaussian only after an unknown increasing transform."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from sparseggm.linalg.band import Array

MARGINS = ("gaussian", "nonparanormal", "spearman", "kendall")
_MOST_KNOTS = 1000


@dataclass(frozen=True)
class NormalScores:
    """The nonparanormal transform: each value goes to the normal quantile of its rank.

    It is kept as knots, one row for each variable, so that new values can be mapped both ways.
    """

    knots: Array
    scores: Array

    @classmethod
    def learn(cls, values: Array) -> "NormalScores":
        columns = values.reshape(-1, values.shape[-1]).T
        shape = len(columns), min(columns.shape[1], _MOST_KNOTS)
        knots, scores = np.zeros(shape), np.zeros(shape)
        for j, column in enumerate(columns):
            levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            if len(levels):
                quantiles = ndtri((counts.cumsum() - (counts - 1) / 2) / (counts.sum() + 1))
                kept = np.linspace(0, len(levels) - 1, shape[1]).round().astype(int)
                knots[j], scores[j] = levels[kept], quantiles[kept]
        return cls(knots, scores)

    def forward(self, values: Array) -> Array:
        return _interpolate(values, self.knots, self.scores)

    def backward(self, scores: Array) -> Array:
        return _interpolate(scores, self.scores, self.knots)


def _interpolate(values: Array, sources: Array, targets: Array) -> Array:
    return np.stack([np.interp(values[..., j], sources[j], targets[j]) for j in range(len(sources))], axis=-1)


def rank_correlation(rows: Array, method: str) -> Array:
    """The latent Gaussian correlation that Spearman's ρ or Kendall's τ implies, pair by observed pair."""
    if method == "spearman":
        import pandas as pd

        correlation = 2 * np.sin(np.pi / 6 * pd.DataFrame(rows).corr("spearman").to_numpy())
    else:
        concordance, untied = np.zeros((2, rows.shape[1], rows.shape[1]))
        for i in range(len(rows) - 1):
            signs = np.sign(rows[i + 1 :] - rows[i])
            observed, signs = np.isfinite(signs), np.nan_to_num(signs)
            concordance += signs.T @ signs
            untied += np.abs(signs).sum(axis=0)[:, None] if observed.all() else np.abs(signs).T @ observed
        correlation = np.sin(np.pi / 2 * concordance / np.sqrt(np.maximum(untied * untied.T, 1)))
    # A pair that is never seen together gives no evidence of a link.
    correlation = np.nan_to_num(correlation)
    np.fill_diagonal(correlation, 1.0)
    return correlation
