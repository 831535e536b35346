"""Variables that are Gaussian only after an unknown increasing transform, or as logarithms of ratios."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, softmax

from sparseggm.linalg.band import Array

MARGINS = ("gaussian", "nonparanormal", "spearman", "kendall", "polychoric", "clr")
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


@dataclass(frozen=True)
class LogRatios:
    """The centred log-ratios of Aitchison (1982). A zero becomes its `floors`: half its column's least proportion."""

    floors: Array

    @classmethod
    def learn(cls, values: Array) -> "LogRatios":
        proportions = _closed(values)
        return cls(np.where(proportions > 0, proportions, 1.0).min(axis=0) / 2)

    def forward(self, values: Array) -> Array:
        logs = np.log(np.where(values > 0, _closed(values), self.floors))
        return logs - logs.mean(axis=1, keepdims=True)

    def backward(self, ratios: Array) -> Array:
        return softmax(ratios, axis=-1)


def _closed(values: Array) -> Array:
    if values.shape[1] < 4 or not ((values >= 0).all() and values.any(axis=1).all()):
        raise ValueError("margins='clr' needs four or more parts, none negative or missing, and no row of zeros.")
    return values / values.sum(axis=1, keepdims=True)


def learn_transform(margins: str, values: Array) -> NormalScores | LogRatios | None:
    return None if margins == "gaussian" else (LogRatios if margins == "clr" else NormalScores).learn(values)
