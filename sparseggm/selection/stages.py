"""The stages of one estimate: adaptive weights, the penalised fit, and the refit on its support."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from sparseggm.core.couplings import Norms
from sparseggm.core.problem import NoOptimumError, Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.runtime.workers import one_ahead
from sparseggm.selection.path import top_of_grid
from sparseggm.selection.plan import Plan
from sparseggm.selection.stopping import Trail
from sparseggm.selection.task import Fit, Task
from sparseggm.solvers import coordinate
from sparseggm.solvers.table import SolverError

# The pilot fit may keep false edges but should lose no true one, so its edges cost less than BIC's.
PILOT_PRICE = 3.0
# These constants were chosen by simulation: see benchmarks/defaults.py.
ADAPTIVE_POWER = 2
_PILOT_STEP = 0.8
# A fit that only leads to another needs its deviance no more exactly than this.
_ROUGH_DEVIANCE = 0.05
# Where coordinate descent cannot refit a larger model, the support is near singular and Newton's method slow.
_LARGEST_RESCUED = 150
_COLLINEAR_ALPHA = 1e-3
_MAX_REWEIGHTINGS = 30
SCAD_A, MCP_GAMMA = 3.7, 3.0


class UnfitSupportError(NoOptimumError):
    """The data cannot fit this many edges without a penalty."""


def falling_alphas(top: float, depth: float, step: float, power: int = 1) -> Iterator[float]:
    """The automatic grid, down to (depth ** power) · top. A search takes values until it is settled."""
    count = 1 + int(np.log(depth) / np.log(step)) if top > 0 else 1
    return (top * step ** (power * k) for k in range(count))


def rough_tolerance(task: Task) -> float:
    return max(task.tol, _ROUGH_DEVIANCE / task.moments.n)


def pilots(task: Task) -> Iterator[Solution]:
    """Walk down the plain path, and yield each fit that is the best so far. The last one is the pilot."""
    trail, fit = Trail(), None
    # Well below the sampling noise of a correlation, a smaller alpha finds no more edges.
    depth = min(0.05, 0.3 / np.sqrt(task.n_values / task.problem.band.n_variables))
    for alpha in falling_alphas(top_of_grid(task.problem), depth, _PILOT_STEP):
        try:
            fit = task.fit(task.problem.at(alpha), fit, rough_tolerance(task))
        except NoOptimumError:
            if fit is None:
                raise
            return
        if trail.add(fit, fit.n * fit.loss + PILOT_PRICE * fit.df):
            yield fit.solution.stored()
        if trail.is_settled(patience=2) or fit.df > task.n_values:
            return


def with_adaptive_weights(task: Task, pilot: Solution | None = None) -> Problem:
    """The task's problem with weights 1 / partial correlation² from a pilot fit, whose zeros stay zero."""
    pilot = pilot or list(pilots(task))[-1]
    factors = np.abs(pilot.partial_correlations()) ** -ADAPTIVE_POWER
    return replace(task.problem, pattern=task.problem.pattern.reweighted(pilot.cells, factors))


class Walker:
    """Makes a plan's estimate at one alpha after another, each started from the last."""

    def __init__(self, task: Task, plan: Plan, pilot: Solution | None = None) -> None:
        self.task, self.plan = task, plan
        self.problem = with_adaptive_weights(task, pilot) if plan.adaptive else task.problem
        self._penalised: Fit | None = None
        self._refitted: Fit | None = None
        self._floor = 0.0

    def estimates(
        self, alphas: Iterable[float], rough: bool, overlapped: bool = False
    ) -> Generator[tuple[float, Fit | NoOptimumError], None, None]:
        """Each alpha with its estimate, or with the error that stands in its place.

        If `rough`, a refit is only as accurate as a criterion needs. If `overlapped`, a second thread makes the next
        penalised fit while this one is refitted and used.
        """
        tol = rough_tolerance(self.task) if rough and self.plan.refit else self.task.tol
        fits = ((alpha, _or_error(self.penalised, alpha, tol)) for alpha in alphas)
        with closing(one_ahead(fits) if overlapped else fits) as penalised:
            for alpha, fit in penalised:
                yield alpha, _or_error(self.refit, fit, tol) if self.plan.refit and isinstance(fit, Fit) else fit

    def penalised(self, alpha: float, tol: float) -> Fit:
        fit = self._penalised = self.task.fit(self.problem.at(alpha), self._penalised, tol)
        if self.plan.shrinkage == "lasso" or alpha == 0:
            return fit
        # A concave penalty is its tangent at the last fit, again and again.
        fit = fit.stored()
        for _ in range(_MAX_REWEIGHTINGS):
            last, cells = fit, fit.solution.cells
            slopes = _concave_slopes(self.plan.shrinkage, np.abs(fit.solution.partial_correlations()) / alpha)
            pattern = self.problem.pattern.reweighted(cells, slopes, others=1.0)
            fit = self.task.fit(replace(self.problem, pattern=pattern, alpha=alpha), fit, tol)
            if np.array_equal(cells, fit.solution.cells) and np.allclose(
                last.solution.values, fit.solution.values, rtol=1e-3
            ):
                break
        return fit

    def refit(self, fit: Fit, tol: float) -> Fit:
        """Maximum likelihood on the support of `fit`."""
        cells, last = fit.solution.cells, self._refitted
        if last is not None and np.array_equal(last.solution.cells, cells) and last.solution.gap <= tol:
            return last
        task, band = self.task, self.problem.band
        untied = self.problem.pattern.ties is None and self.problem.second is None
        if fit.n_edges and (fit.df > task.n_values / 2 or (untied and _has_core(*band.positions(cells), fit.n / 2))):
            raise UnfitSupportError(f"These {fit.n_edges:,} edges are too many for so few samples without a penalty.")
        if task.solver == "auto" and band.size > _LARGEST_RESCUED and coordinate.accepts(self.problem):
            task = replace(task, solver="coordinate")
        problem = replace(task.problem, pattern=task.problem.pattern.reweighted(cells, np.ones(len(cells))))
        if isinstance(problem.second, Norms) and problem.second.selects_edges:
            problem = replace(problem, second=replace(problem.second, strength=0.0))
        self._refitted = _certified(task, problem.at(self._floor), last or fit.stored(), tol)
        if self._refitted is None and not self._floor:
            # Where samples are plenty, the cause is variables that copy each other. Only their edges need a penalty.
            most_neighbours = np.bincount(np.concatenate(band.positions(cells))).max() - 2
            if task.n_values / band.n_variables > 4 * most_neighbours:
                self._floor = _COLLINEAR_ALPHA * float(band.diagonal(problem.covariance).mean(axis=0).min())
                self._refitted = _certified(task, problem.at(self._floor), None, tol)
        if self._refitted is None:
            raise UnfitSupportError(f"Without a penalty, no certified fit was found for these {fit.n_edges:,} edges.")
        return self._refitted


def _or_error(stage: Callable[..., Fit], *arguments: Any) -> Fit | NoOptimumError:
    try:
        return stage(*arguments).stored()
    except NoOptimumError as error:
        return error


def _certified(task: Task, problem: Problem, start: Fit | None, tol: float) -> Fit | None:
    try:
        fit = task.fit(problem, start, tol)
    except (NoOptimumError, SolverError):
        return None
    return fit if fit.solution.converged else None


def _has_core(rows: Array, columns: Array, degree: float) -> bool:
    """Whether some variables each have `degree` or more neighbours among themselves.

    Without such a core for degree n - 1 the maximum-likelihood fit exists. Near that limit it is wild.
    """
    ends = np.stack([rows, columns])[:, rows != columns]
    while ends.size:
        kept = (np.bincount(ends.ravel())[ends] >= degree).all(axis=0)
        if kept.all():
            return True
        ends = ends[:, kept]
    return False


def _concave_slopes(shrinkage: str, sizes: Array) -> Array:
    """The penalty's slope relative to the lasso's, for partial correlations in units of alpha."""
    if shrinkage == "scad":
        return np.clip((SCAD_A - sizes) / (SCAD_A - 1), 0.0, 1.0)
    return np.maximum(1 - sizes / MCP_GAMMA, 0.0)
