"""Shrink a static model by as much as held-out rows ask.

No real network is exactly sparse, and edges that were chosen for their size are overestimated. So the correlations S
become (S + ridge · I) / (1 + ridge), and all variances are then multiplied by one `widening`, which has a closed form.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

import numpy as np

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import NoOptimumError, Problem
from sparseggm.core.solution import Solution
from sparseggm.data.design import Moments
from sparseggm.linalg.band import Array
from sparseggm.selection.parts import Replicates
from sparseggm.selection.pilots import adaptive_weights, by_noise
from sparseggm.selection.search import Selection
from sparseggm.selection.task import Fit, Task
from sparseggm.solvers.table import SolverError, solve_problem

_FOLDS, _FEWEST_ROWS = 5, 8
# So many held-out values settle two numbers, and a large table needs no second fold.
_ENOUGH_VALUES = 40_000
_RIDGES = (0.0, 0.01, 0.03, 0.07, 0.15, 0.3, 0.6, 1.2, 2.5, 5.0)
_ALPHAS = (0.0, *(0.7 ** np.arange(16)[::-1]))


@dataclass
class _Fold:
    """A problem on the training rows, and the other rows on its scale."""

    problem: Problem
    held_out: Array
    last: Solution | None = None


def can_shrink(task: Task) -> bool:
    is_static = task.problem.band.n_times == 1 and not task.problem.pattern.is_stationary
    return is_static and task.problem.is_lasso and task.data is not None and len(task.data) >= _FEWEST_ROWS


def shrink(selection: Selection) -> Selection:
    """The values of a refitted graph. Each fold chooses its own graph, at the penalties that the whole search found."""
    fit, task = selection.fit, selection.fit.task
    n_folds = int(np.ceil(_FOLDS * _ENOUGH_VALUES / task.observations("Shrinking").values.size))
    folds = list(islice(_folds(fit), n_folds))
    try:
        for fold in folds:
            pilot = _solve(task, by_noise(fold.problem, task.moments.noise).at(selection.pilot_alpha))
            weighted = replace(fold.problem, pattern=adaptive_weights(fold.problem.pattern, pilot, task.moments.noise))
            fold.last = _solve(task, weighted.at(selection.alpha))
            fold.problem = replace(fold.problem, pattern=fold.problem.pattern.restricted_to(fold.last.cells))
    except (NoOptimumError, SolverError):
        return selection
    score = cache(lambda k: _held_out(task, folds, fit.problem.alpha, _RIDGES[k]))
    (k,) = _descend(score, (2,), (len(_RIDGES),))
    return _final(selection, fit.problem, _RIDGES[k], score(k)[1]) if np.isfinite(score(k)[0]) else selection


def elastic(task: Task) -> Selection:
    """A lasso on the shrunken correlations, with both penalties chosen to predict (after Kovács and others 2021)."""
    if not can_shrink(task):
        raise ValueError(f"shrinkage='elastic' needs {_FEWEST_ROWS} or more rows of one time, and no second penalty.")
    unit, p = float(np.median(task.problem.likelihood.variances)), task.problem.band.size
    start = int(np.searchsorted(_ALPHAS[:-1], np.sqrt(np.log(p) / task.n)))
    fit = task.fit(task.problem.at(unit * _ALPHAS[start]), tol=task.rough_tol)
    folds, rows = list(_folds(fit)), []

    @cache
    def score(j: int, k: int) -> tuple[float, float]:
        loss, widening = _held_out(task, folds, unit * _ALPHAS[j], _RIDGES[k])
        rows.append({"alpha": unit * _ALPHAS[j], "ridge": _RIDGES[k], "cv": loss / 2})
        return loss, widening

    j, k = _descend(score, (start, 3), (len(_ALPHAS), len(_RIDGES)))
    selection = Selection(fit, unit * _ALPHAS[j], task.problem.pattern, rows=rows)
    return _final(selection, task.problem.at(selection.alpha), _RIDGES[k], score(j, k)[1])


def _folds(fit: Fit) -> Iterator[_Fold]:
    """A fold's moments are the whole table's, moved by what its own rows change, so gaps need no second EM."""
    task, centring, S = fit.task, fit.moments.centring, fit.moments.likelihood.covariance[0]
    data = task.observations("Shrinking")
    rows = task.design.completed(data, centring, fit.solution)
    # What is predicted is the data themselves, and not their normal scores.
    seen = rows if task.raw is None else np.where(np.isnan(data.values), rows, centring.residuals(task.raw))
    rest, spread = S - rows.T @ rows / fit.moments.n, np.sqrt(len(rows) / fit.moments.n)
    for training, held_out in Replicates(task, data).splits(_FOLDS):
        mean = rows[training].mean(axis=0)
        part = (rows[training] - mean) * spread
        moments = part.T @ part / len(part) + rest
        # A variable that is flat in this fold keeps a little of its variance.
        np.fill_diagonal(moments, np.maximum(moments.diagonal(), 0.1 * S.diagonal()))
        scale = task.design.standard_deviations(moments.diagonal()[None]) / task.design.standard_deviations(
            S.diagonal()[None]
        )
        likelihood = JointLikelihood(task.problem.band, (moments / np.outer(scale, scale))[None])
        if task.raw is not None:  # The scores owe their spread to the held-out rows too.
            mean, ratios = (
                seen[training].mean(axis=0),
                seen[training].std(axis=0) / np.maximum(part.std(axis=0), 1e-300),
            )
            scale = scale * np.maximum(ratios * spread, 0.1)
        yield _Fold(replace(task.problem, likelihood=likelihood), (seen[held_out] - mean) * spread / scale)


def _solve(task: Task, problem: Problem, start: Solution | None = None) -> Solution:
    return solve_problem(problem, "auto", 10 * task.rough_tol, start).stored()


def _with_ridge(problem: Problem, ridge: float) -> Problem:
    S = problem.likelihood.covariance / (1 + ridge)
    problem.band.diagonal(S)[:] = problem.likelihood.variances
    return replace(problem, likelihood=JointLikelihood(problem.band, S))


def _held_out(task: Task, folds: list[_Fold], alpha: float, ridge: float) -> tuple[float, float]:
    """The mean loss of the held-out rows at their best widening, and that widening."""
    p, n, trace, log_det = task.problem.band.size, sum(len(fold.held_out) for fold in folds), 0.0, 0.0
    for fold in folds:
        try:
            fold.last = solution = _solve(task, _with_ridge(fold.problem, ridge).at(alpha), fold.last)
        except (NoOptimumError, SolverError):
            return np.inf, 1.0
        if not solution.converged:
            return np.inf, 1.0
        trace += np.vdot(fold.held_out.T, solution.sparse_precision() @ fold.held_out.T) / n
        log_det += solution.log_det * len(fold.held_out) / n
    widening = max(trace / p, 1.0)
    # The whole table errs less than the folds, which lacked a part of it.
    return trace / widening + p * np.log(widening) - log_det, 1 + (widening - 1) * (1 - 1 / _FOLDS)


def _descend(
    score: Callable[..., tuple[float, float]], point: tuple[int, ...], shape: tuple[int, ...]
) -> tuple[int, ...]:
    """A point of a grid whose score no neighbour beats. Where there is no score yet, it moves to larger penalties."""
    steps = [sign * axis for axis in np.eye(len(shape), dtype=int) for sign in (1, -1)]
    steps += [np.array([-1, 1]), np.array([1, -1])] * (len(shape) == 2)
    while True:
        near = [
            tuple((point + step).tolist()) for step in steps if ((point + step >= 0) & (point + step < shape)).all()
        ]
        here = score(*point)[0]
        candidates = (each for each in near if score(*each)[0] < here or (np.isinf(here) and sum(each) > sum(point)))
        if (better := next(candidates, None)) is None:
            return point
        point = better


def _final(selection: Selection, problem: Problem, ridge: float, widening: float) -> Selection:
    fit, centring = selection.fit, selection.fit.moments.centring
    problem = _with_ridge(replace(problem, likelihood=fit.moments.likelihood), ridge)
    solution = solve_problem(problem, fit.task.solver, fit.task.tol, fit.solution).stored()
    moments = Moments(problem.likelihood, fit.moments.n, replace(centring, scale=centring.scale * np.sqrt(widening)))
    shrunk = replace(fit, problem=problem, solution=solution, moments=moments, loss=solution.loss)
    return replace(selection, fit=shrunk, unshrunk=fit, ridge=ridge, widening=widening)
