"""A lasso on the shrunken correlations, with both penalties chosen to predict (after Kovács and others 2021)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import NoOptimumError
from sparseggm.core.solution import Solution
from sparseggm.selection.search import Selection
from sparseggm.selection.shrinking import Fold, folds_of, held_out_loss, shrunk, with_ridge
from sparseggm.selection.task import FEWEST_FOR_SHRINKING, Task
from sparseggm.solvers.table import SolverError, solve_problem

_RIDGES = (0.0, 0.01, 0.03, 0.07, 0.15, 0.3, 0.6, 1.2, 2.5, 5.0)
_ALPHAS = (0.0, *(0.7 ** np.arange(16)[::-1]))


def elastic(task: Task) -> Selection:
    if not task.can_shrink:
        raise ValueError(
            f"shrinkage='elastic' needs {FEWEST_FOR_SHRINKING} or more rows of one time, no ties and no second penalty."
        )
    unit, p = float(np.median(task.problem.likelihood.variances)), task.problem.band.size
    start = int(np.searchsorted(_ALPHAS[:-1], np.sqrt(np.log(p) / task.n)))
    fit = task.fit(task.problem.at(unit * _ALPHAS[start]), tol=task.rough_tol)
    folds, rows = list(folds_of(fit)), []
    starts: list[Solution | None] = [None] * len(folds)

    @cache
    def score(j: int, k: int) -> tuple[float, float]:
        loss, widening = _held_out(task, folds, starts, unit * _ALPHAS[j], _RIDGES[k])
        rows.append({"alpha": unit * _ALPHAS[j], "ridge": _RIDGES[k], "cv": loss / 2})
        return loss, widening

    j, k = _descend(score, (start, 3), (len(_ALPHAS), len(_RIDGES)))
    selection = Selection(fit, unit * _ALPHAS[j], task.problem.pattern, rows=rows)
    return shrunk(selection, task.problem.at(selection.alpha), _RIDGES[k], score(j, k)[1])


def _held_out(
    task: Task, folds: list[Fold], starts: list[Solution | None], alpha: float, ridge: float
) -> tuple[float, float]:
    """`held_out_loss` of the folds' fits, which replace their `starts`."""
    n, trace, log_det = sum(len(fold.held_out) for fold in folds), 0.0, 0.0
    for k, (S, held_out) in enumerate(folds):
        problem = replace(task.problem, likelihood=JointLikelihood(task.problem.band, S[None]), alpha=alpha)
        try:
            starts[k] = solution = solve_problem(
                with_ridge(problem, ridge), "auto", 10 * task.rough_tol, starts[k]
            ).stored()
        except (NoOptimumError, SolverError):
            return np.inf, 1.0
        if not solution.converged:
            return np.inf, 1.0
        starts[k] = solution
        trace += np.vdot(held_out.T, solution.sparse_precision() @ held_out.T) / n
        log_det += solution.log_det * len(held_out) / n
    return held_out_loss(trace, log_det, task.problem.band.size)


def _descend(
    score: Callable[..., tuple[float, float]], point: tuple[int, ...], shape: tuple[int, ...]
) -> tuple[int, ...]:
    """A point of a grid whose score no neighbour beats. Where there is no score yet, it moves to larger penalties."""
    steps = [sign * axis for axis in np.eye(len(shape), dtype=int) for sign in (1, -1)]
    steps += [np.array([-1, 1]), np.array([1, -1])]
    while True:
        near = [
            tuple((point + step).tolist()) for step in steps if ((point + step >= 0) & (point + step < shape)).all()
        ]
        here = score(*point)[0]
        candidates = (each for each in near if score(*each)[0] < here or (np.isinf(here) and sum(each) > sum(point)))
        if (better := next(candidates, None)) is None:
            return point
        point = better
