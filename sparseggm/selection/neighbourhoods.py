"""Each variable's likeliest neighbours, by forward selection (Wang 2009). It costs far less than one fit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincc, betainccinv

from sparseggm.core.pattern import Pattern
from sparseggm.linalg.band import Array
from sparseggm.linalg.stepwise import ForwardSelection, Steps
from sparseggm.runtime.progress import progress

# The cost of a regression grows with the square of its steps.
MOST_STEPS = 48
# Besides those that it chose, a variable names twice as many runners-up, and this many more.
_RUNNERS_UP = 10
_LEAST_VARIANCE = 1e-4
_FALSE_DISCOVERIES, _FEW = 0.65, 10


class Candidates(NamedTuple):
    """The pairs that either end named, and the `threshold` from which partial correlations stand out from noise.

    `variances` are what is left of each variable, given its neighbours above that threshold.
    """

    cells: Array
    threshold: float
    variances: Array


def candidates(S: Array, pattern: Pattern, noise: Array | None, n: float) -> Candidates:
    """A step must pay what EBIC asks of an edge, and a runner-up gain one unit of deviance."""
    p, df = len(S), np.maximum(n - 2 - np.arange(min(MOST_STEPS, int(n / 4)) + 1), 1)
    # The universal threshold, or less where rows outnumber variables and false edges cost a pilot little.
    floor = max(np.log(p * min(p / n, 1)), 1) / n
    least = -np.expm1(-np.log(n * p) / (df[:-1] + 1))
    named, rivals, shares, lengths = [], [], np.zeros((p, len(least))), np.zeros(p, int)
    for j, steps in enumerate(progress(regressions(S, pattern, noise, range(p), [least] * p), "screening", total=p)):
        others, n_steps = np.flatnonzero(steps.scores > 1 / n), len(steps.chosen)
        scores, most = steps.scores[others], 2 * n_steps + _RUNNERS_UP
        if len(others) > most and n_steps < MOST_STEPS:
            others = others[np.argpartition(scores, -most)[-most:]]
        named.append(np.concatenate([steps.chosen, others]))
        rivals.append(scores[scores > floor])
        lengths[j], shares[j, :n_steps] = n_steps, 1 - steps.variances[1:] / steps.variances[:-1]
    # A step that chance took tested all the pairs once more.
    n_tests = (pattern.n_parameters - p) * (1 + np.minimum(p * betaincc(0.5, df[:-1] / 2, least), 1).cumprod().sum())
    squares = _at_first_step(shares, df[:-1] / df[0])
    left_out = _at_first_step(np.concatenate(rivals), np.repeat(df[lengths] / df[0], list(map(len, rivals))))
    level = _significant(np.concatenate([squares[squares > floor], left_out]), n_tests, df[0])
    variances = S.diagonal() * np.maximum((1 - shares * (squares > level)).prod(axis=1), _LEAST_VARIANCE)
    cells = pattern.band.cells(np.repeat(np.arange(p), list(map(len, named))), np.concatenate(named))
    return Candidates(np.unique(cells[: len(cells) * (level < 1)]), np.sqrt(max(level, floor)), variances)


def _at_first_step(squares: Array, df_left: Array | float) -> Array:
    """Squared correlations that would be as surprising with all the degrees of freedom as these are with a share."""
    return 1 - np.maximum(1 - squares, 0.0) ** df_left


def _significant(squares: Array, n_tests: float, df: float) -> float:
    """The squared correlation at which the test of Benjamini and Hochberg (1995) stops; 1 if it finds nothing.

    Each pair is met from both ends. The first few discoveries are held to a lower rate, so that noise gives none.
    """
    squares, counts = np.sort(squares)[::-1], np.arange(1, len(squares) + 1) / 2
    allowed = np.minimum(_FALSE_DISCOVERIES * counts / (counts + _FEW) * counts / max(n_tests, 1), 1.0)
    # A sample of the tests finds the place well enough.
    tried = np.unique(np.geomspace(1, max(len(squares), 1), 100).round().astype(int))[: len(squares)] - 1
    levels = betainccinv(0.5, df / 2, allowed[tried])
    return float(levels[squares[tried] >= levels].min(initial=1.0))


def regressions(
    S: Array, pattern: Pattern, noise: Array | None, responses: Sequence[int] | Array, least: Sequence[Array]
) -> Iterator[Steps]:
    """Of each response on the variables that the pattern allows it, with its `least` score for each step."""
    selection = ForwardSelection(S, max(map(len, least)))
    for j, scores in zip(responses, least, strict=True):
        costs = np.ones(len(S)) if pattern.weights is None else _costs(pattern.cell_weights[0, j])
        if noise is not None:
            costs *= noise[0, j]
        costs[j] = np.inf
        yield selection.run(S[j], S[j, j], costs, scores)


def _costs(weights: Array) -> Array:
    return np.where(np.isinf(weights), np.inf, weights > 0)
