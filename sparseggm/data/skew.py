"""Give the skewed and long-tailed columns their normal scores, on which a few rows cannot decide an edge."""

import numpy as np

from sparseggm.data.margins import NormalScores
from sparseggm.data.nuisance import autocorrelation
from sparseggm.data.observations import Observations, column_batches, zero_filled
from sparseggm.linalg.band import Array

# The statistic of Jarque and Bera (1980) passes this in about one normal column of 300.
_CLEARLY_SKEWED = 18.0
# The values of so persistent a series say where it has been, and not how its noise is distributed.
_WANDERING = 0.9
_RARE_KURTOSIS = 4.0


def give_normal_scores(data: Observations, residuals: Array) -> list[int]:
    """Put scores of the same spread in place of the columns that need them, and list those columns.

    A time course is judged by its innovations, since a series that wanders looks skewed when they are normal.
    """
    found = []
    for some in column_batches(residuals):
        values = residuals[:, some]
        before = _departure(data, values)
        columns = np.flatnonzero(before > _CLEARLY_SKEWED)
        columns = columns[autocorrelation(data, values[:, columns]) < _WANDERING]
        if len(columns):
            scores = NormalScores.learn(values[:, columns]).forward(values[:, columns])
            scores *= np.nanstd(values[:, columns], axis=0) / np.nanstd(scores, axis=0)
            helps = _departure(data, scores) < before[columns] / 2
            values[:, columns[helps]] = scores[:, helps]
            found += (some.start + columns[helps]).tolist()
    return found


def mostly_one_value(values: Array) -> Array:
    """Whether two fifths of each column are equal, judging by up to about a thousand rows."""
    some = np.sort(values[:: max(len(values) // 1000, 1)], axis=0)
    run = int(0.4 * len(some))
    return (some[run:] == some[: len(some) - run]).any(axis=0)


def noise_of_rare_values(residuals: Array, S: Array, is_tied: Array) -> Array | None:
    """For each pair, its correlation's variance over that of normal columns; None if no tied column has a long tail.

    No transform spreads such a column out, and two coincidences of rare values would pass for an edge. The
    `residuals`, whose covariance is S, are overwritten.
    """
    squares = zero_filled(np.square(residuals, out=residuals))
    squares /= np.maximum(squares.mean(axis=0), 1e-300)
    is_rare = is_tied & (np.einsum("ij,ij->j", squares, squares) > _RARE_KURTOSIS * len(squares))
    if not is_rare.any():
        return None
    ratios = squares.T @ squares / len(squares) / (1 + 2 * S**2 / np.outer(S.diagonal(), S.diagonal()))
    return np.where(is_rare[:, None] | is_rare, np.maximum(ratios, 1.0), 1.0)


def _departure(data: Observations, residuals: Array) -> Array:
    """Jarque and Bera's statistic, but light tails do no harm and do not count."""
    if data.follows.any():
        residuals = (residuals - autocorrelation(data, residuals) * data.previous(residuals))[data.follows]
    n, values = np.maximum(np.isfinite(residuals).sum(axis=0), 1), zero_filled(residuals)
    squares = values * values
    variances = np.maximum(squares.sum(axis=0) / n, 1e-100)
    skewness = np.einsum("ij,ij->j", squares, values) / n / variances**1.5
    kurtosis = np.einsum("ij,ij->j", squares, squares) / n / variances**2
    return n * (skewness**2 / 6 + np.maximum(kurtosis - 3, 0) ** 2 / 24)
