"""Shrink a static model by as much as held-out rows ask.

No real network is exactly sparse, and edges that were chosen for their size are overestimated. So the correlations S
become (S + ridge · I) / (1 + ridge), and all variances are then multiplied by one `widening`, which has a closed form.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import Problem
from sparseggm.data.design import Moments
from sparseggm.data.observations import by_columns
from sparseggm.linalg.band import Array
from sparseggm.runtime.progress import Stage, interruptible
from sparseggm.selection.neighbourhoods import MOST_STEPS, regressions
from sparseggm.selection.parts import Replicates
from sparseggm.selection.search import Selection
from sparseggm.selection.task import Fit
from sparseggm.solvers.table import solve_problem

_FOLDS = 5
# So many held-out values settle two numbers, and a large table needs no second fold, nor all its variables.
_ENOUGH_VALUES, _MOST_RESPONSES = 40_000, 400
_RIDGES = np.append(0.0, np.geomspace(0.005, 5, 25))


class Fold(NamedTuple):
    """The training rows' second moments, and the other rows on their scale."""

    covariance: Array
    held_out: Array


def shrink(selection: Selection) -> Selection:
    """The values of a refitted graph."""
    with Stage("shrinking"):
        return shrunk(selection, selection.fit.problem, *_best_ridge(selection.fit))


def _best_ridge(fit: Fit) -> tuple[float, float]:
    """With its widening.

    Regressions stand in for each fold's fit (Besag 1975): a variable chooses as many neighbours there as it has here.
    """
    task, band, data = fit.task, fit.problem.band, fit.task.observations("Shrinking")
    responses = np.unique(np.linspace(0, band.size - 1, _MOST_RESPONSES).astype(int))
    degrees = np.bincount(np.concatenate(band.positions(fit.solution.cells)))[responses] - 2
    least = [np.zeros(min(degree, MOST_STEPS, len(data) // 3)) for degree in degrees]
    sums, n = np.zeros((2, len(_RIDGES))), 0
    for fold in islice(folds_of(fit), int(np.ceil(_FOLDS * _ENOUGH_VALUES / data.values.size))):
        steps = regressions(fold.covariance, task.problem.pattern, task.moments.noise, responses, least)
        neighbourhoods = [np.append(j, each.chosen) for j, each in zip(responses, steps, strict=True)]
        for size in set(map(len, neighbourhoods)):
            sums += _traces(fold, np.array([each for each in neighbourhoods if len(each) == size]))
        n += len(fold.held_out) * len(responses)
    # With t = ridge / (1 + ridge), the slope of logdet Θ in t is the sum of Θ_ij S_ij off the diagonal.
    traces, slopes = sums / n
    log_dets = np.append(0.0, np.cumsum(np.diff(_RIDGES / (1 + _RIDGES)) * (slopes[1:] + slopes[:-1]) / 2))
    losses = [held_out_loss(trace, log_det, 1) for trace, log_det in zip(traces, log_dets, strict=True)]
    best = int(np.argmin([loss for loss, _ in losses]))
    return float(_RIDGES[best]), losses[best][1]


def _traces(fold: Fold, neighbourhoods: Array) -> Array:
    """Summed over the held-out rows and for each ridge: these variables' part of tr(SΘ), and of the slope of logdet Θ.

    A row of `neighbourhoods` is a variable and then its neighbours, on which its regression gives its row of Θ.
    """
    (S, held_out), deviations = fold, np.sqrt(fold.covariance.diagonal())[neighbourhoods]
    G = S[neighbourhoods[:, :, None], neighbourhoods[:, None]] / deviations[:, :, None] / deviations[:, None]
    eigenvalues, axes = np.linalg.eigh(G[:, 1:, 1:])
    along = axes.mT @ G[:, 1:, :1]
    coefficients = axes @ (along / (np.maximum(eigenvalues, 1e-9)[:, :, None] + _RIDGES))
    explained = (G[:, :1, 1:] @ coefficients)[:, 0]
    precisions = 1 / np.maximum(1 - explained / (1 + _RIDGES), 1e-9)
    products = (held_out[:, neighbourhoods[:, 0]].T @ held_out)[np.arange(len(G))[:, None], neighbourhoods]
    products /= deviations * deviations[:, :1]
    unexplained = products[:, :1] - (products[:, None, 1:] @ coefficients)[:, 0]
    return (np.array([unexplained, -explained * len(held_out)]) * precisions).sum(axis=1)


def held_out_loss(trace: float, log_det: float, p: int) -> tuple[float, float]:
    """The loss at the best widening, from the held-out tr(SΘ); and that widening."""
    widening = max(trace / p, 1.0)
    # The whole table errs less than the folds, which lacked a part of it.
    return trace / widening + p * np.log(widening) - log_det, 1 + (widening - 1) * (1 - 1 / _FOLDS)


def folds_of(fit: Fit) -> Iterator[Fold]:
    """A fold's moments are the whole table's, moved by what its own rows change, so gaps need no second EM."""
    task, centring, S, n = fit.task, fit.moments.centring, fit.moments.likelihood.covariance[0], fit.moments.n
    data, deviations = task.observations("Shrinking"), task.design.standard_deviations
    splits = Replicates(task, data).splits(_FOLDS)  # First, since it takes a copy of the table for a moment.
    seen = rows = task.design.completed(data, centring, fit.solution)
    if task.raw is not None:  # What is predicted is the data themselves, and not their normal scores.
        np.copyto(seen := centring.residuals(task.raw), rows, where=np.isnan(data.values))
    products = rows.T @ rows / n if task.needs_em or task.design.uses_ranks else S
    total, spread = rows.sum(axis=0), np.sqrt(len(rows) / n)
    for training, held_out in splits:
        growth, mean = len(rows) / len(training), (total - rows[held_out].sum(axis=0)) / len(training)
        removed = np.vstack([rows[held_out], mean * np.sqrt(len(training))]) * np.sqrt(growth / n)
        moments = interruptible(len(S), np.matmul, removed.T, removed)
        for k, row in enumerate(moments):  # In place, since a wide table has no room for temporaries.
            row[:] = S[k] + (growth - 1) * products[k] - row
        # A variable that is flat in this fold keeps a little of its variance.
        variances = np.maximum(moments.diagonal(), 0.1 * S.diagonal())
        np.fill_diagonal(moments, variances)
        scale = (deviations(variances[None]) / deviations(S.diagonal()[None]))[0]
        moments /= scale
        moments /= scale[:, None]
        if task.raw is not None:  # The scores owe their spread to the held-out rows too.
            (mean, own), (_, scored) = (by_columns(partial(_mean_and_spread, training), each) for each in (seen, rows))
            scale = scale * np.maximum(own / np.maximum(scored, 1e-300), 0.1)
        yield Fold(moments, (seen[held_out] - mean) * spread / scale)


def _mean_and_spread(chosen: Array, rows: Array) -> Array:
    rows = rows[chosen]
    return np.array([rows.mean(axis=0), rows.std(axis=0)])


def with_ridge(problem: Problem, ridge: float) -> Problem:
    S = problem.likelihood.covariance / (1 + ridge)
    problem.band.diagonal(S)[:] = problem.likelihood.variances
    return replace(problem, likelihood=JointLikelihood(problem.band, S))


def shrunk(selection: Selection, problem: Problem, ridge: float, widening: float) -> Selection:
    fit, centring = selection.fit, selection.fit.moments.centring
    problem = with_ridge(replace(problem, likelihood=fit.moments.likelihood), ridge)
    solution = solve_problem(problem, fit.task.solver, fit.task.tol, fit.solution).stored()
    moments = Moments(problem.likelihood, fit.moments.n, replace(centring, scale=centring.scale * np.sqrt(widening)))
    fitted = replace(fit, problem=problem, solution=solution, moments=moments, loss=solution.loss)
    return replace(selection, fit=fitted, unshrunk=fit, ridge=ridge, widening=widening)
