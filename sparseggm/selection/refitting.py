"""Repeat a chosen estimate on similar data: at the penalties that were found, and from the fits that they gave."""

from dataclasses import dataclass, field, fields, replace

import numpy as np

from sparseggm.core.precision import Precision
from sparseggm.core.problem import NoOptimumError, Problem
from sparseggm.linalg.band import Array
from sparseggm.selection.fitter import PathFitter, UnfitSupportError
from sparseggm.selection.pilots import ADAPTIVE_POWER
from sparseggm.selection.search import Selection
from sparseggm.selection.task import Fit, Task
from sparseggm.selection.tuning import Tuning
from sparseggm.solvers.table import SolverError, solve_problem

# With gaps or levels: a full fit's steps of EM for the whole data, and then from there for a part.
_WHOLE_STEPS, _PART_STEPS = 10, 2
_RIDGE = 0.5


@dataclass(frozen=True)
class Refitter:
    """Every stage is made afresh, the pilot too, so any edge may come or go. Only the searches are left out.

    `starts` are the whole data's fits of those stages that have nothing of their own to start from.
    """

    tuning: Tuning
    alpha: float
    pilot_alpha: float | None
    is_searched: bool
    starts: list[Fit] = field(default_factory=list)

    @classmethod
    def of(cls, selection: Selection, tuning: Tuning) -> "Refitter":
        if tuning.shrinkage == "elastic":
            raise ValueError("shrinkage='elastic' is for prediction, and has no intervals.")
        task, pilot_alpha = selection.fit.task, selection.pilot_alpha
        if tuning.adaptive and not selection.rows:
            pilot_alpha = tuning.pilot(task).alpha
        is_searched = len({row["alpha"] for row in selection.rows}) > 1 or (tuning.alpha is None and not tuning.budget)
        alpha = _typical_alpha(selection, tuning) if is_searched and tuning.refit else selection.alpha
        cold = cls(tuning, alpha, None if np.isnan(pilot_alpha) else pilot_alpha, is_searched)
        whole = cold._warmed(task, 1.0)
        PathFitter(whole, tuning).penalised(alpha, whole.tol)
        return replace(cold, starts=whole.made)

    def __call__(self, task: Task, share: float = 1.0) -> Fit | None:
        """The estimate for data of this `share` of the size; None if there is none."""
        task = self._warmed(task, share)
        alpha = self.alpha / share ** (_power(self.tuning) / 2 * self.is_searched)
        try:
            fitter = PathFitter(task, self.tuning)
            fit = fitter.penalised(alpha, task.tol)
            fit = fitter.refit(fit, task.tol) if self.tuning.refit else fit
        except UnfitSupportError:
            pass  # As at any given alpha, the penalised fit is kept.
        except (NoOptimumError, SolverError):
            return None
        return fit if fit.solution.converged else None

    def _warmed(self, task: Task, share: float) -> "_WarmTask":
        own = {each.name: getattr(task, each.name) for each in fields(Task)}
        own |= {"tol": task.rough_tol, "pilot_alpha": self.pilot_alpha and self.pilot_alpha / np.sqrt(share)}
        return _WarmTask(**own, starts=self.starts)


@dataclass(frozen=True, eq=False)
class _WarmTask(Task):
    """Each fit that would start cold takes the next of `starts`, and is then noted in `made`."""

    starts: list[Fit] = field(default_factory=list)
    made: list[Fit] = field(default_factory=list)

    def fit(
        self, problem: Problem, start: Fit | None = None, tol: float | None = None, budget: float | None = None
    ) -> Fit:
        if start is not None:
            return super().fit(problem, start, tol, budget)
        start = carried(self.starts[len(self.made)], self) if len(self.made) < len(self.starts) else None
        fit = super().fit(problem, start, tol, budget)
        self.made.append(replace(fit.stored(), task=None))  # type: ignore[arg-type]
        return fit


@dataclass(frozen=True)
class FullFitter:
    """Estimates every pair that the structure allows, with no lasso, whose choices jump from one sample to the next.

    A ridge on the correlations bounds the noise where rows are few. It falls faster than that noise as they grow.
    """

    ridge: float
    start: Fit

    @classmethod
    def of(cls, whole: Fit, smallest: Task) -> "FullFitter":
        """For parts of the data of the `whole` fit, down to the size of the `smallest`."""
        ridge = cls.ridge_for(smallest)
        return cls(ridge, replace(cls(ridge, whole)(whole.task, _WHOLE_STEPS), task=None))  # type: ignore[arg-type]

    @staticmethod
    def ridge_for(task: Task) -> float:
        return min(_RIDGE * (task.problem.band.width / _n_rows(task)) ** 2, 1.0)

    def __call__(self, task: Task, n_steps: int = _PART_STEPS) -> Fit:
        fit, ridge = carried(self.start, task), np.zeros(task.problem.band.shape)
        task.problem.band.diagonal(ridge)[:] = self.ridge * task.problem.band.diagonal(
            fit.moments.likelihood.covariance
        )
        for step in range(n_steps if task.needs_em else 1):
            moments = (
                task.design.expected(task.data, fit.moments, fit.solution)[0] if step and task.data else fit.moments
            )
            problem = Problem(moments.likelihood.tilted(ridge), task.problem.pattern)
            solution = solve_problem(problem, "auto", task.rough_tol / 10, fit.solution).stored()
            fit = Fit(task, problem, solution, moments, solution.loss)
        return fit


def values_at(cells: Array, known: Array, values: Array) -> Array:
    """The `values` of the `known` parameters, and zero for other cells."""
    places = np.minimum(np.searchsorted(known, cells), len(known) - 1)
    return np.where(known[places] == cells, values[places], 0.0)


def correlations_at(cells: Array, matrix: Precision) -> Array:
    return values_at(cells, matrix.cells, matrix.partial_correlations())


def carried(fit: Fit, task: Task) -> Fit:
    """A fit of other data as a start for this task, with the moments that it expects of the task's own data."""
    if task.data is None or not task.needs_em:
        return replace(fit, moments=task.moments)
    moments = replace(task.moments.with_parts(fit.moments.parts()), likelihood=task.moments.likelihood)
    return replace(fit, moments=task.design.expected(task.data, moments, fit.solution)[0])


def least_chosen(task: Task) -> float:
    """About the smallest partial correlation that pays the price of an edge in EBIC."""
    n = _n_rows(task)
    return float(np.sqrt(-np.expm1(-np.log(n * task.problem.band.width) / n)))


def _n_rows(task: Task) -> float:
    """How many rows bear on one parameter."""
    return max(task.n * (task.problem.band.n_times if task.problem.pattern.is_stationary else 1), 2.0)


def _power(tuning: Tuning) -> int:
    """An edge enters when this power of its partial correlation reaches alpha."""
    return 1 + ADAPTIVE_POWER * tuning.adaptive


def _typical_alpha(selection: Selection, tuning: Tuning) -> float:
    """Of the alphas that give the chosen graph, the nearest to that at which edges just pay their price.

    A search keeps the largest, at which the weakest edge would drop out of many resamples, however sure it is.
    """
    rows = [row for row in selection.rows if row.get("strength", selection.strength) == selection.strength]
    df = next(row["df"] for row in rows if row["alpha"] == selection.alpha)
    below = [row for row in rows if row["alpha"] <= selection.alpha]
    same = [row["alpha"] for row in below if row.get("df") == df]
    least, most = min(same) * (len(same) < len(below)), selection.alpha if selection.fit.n_edges else np.inf
    return float(np.clip(least_chosen(selection.fit.task) ** _power(tuning), least, most))
