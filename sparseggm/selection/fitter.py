"""The stages of one estimate: adaptive weights, the penalised fit, and the refit on its support."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from sparseggm.core.problem import NoOptimumError, Problem
from sparseggm.linalg.band import Array
from sparseggm.runtime.progress import Stage
from sparseggm.selection.pilots import Pilot
from sparseggm.selection.task import Fit, Task
from sparseggm.selection.tuning import Tuning
from sparseggm.solvers import coordinate
from sparseggm.solvers.table import SolverError

SHRINKAGES = ("lasso", "scad", "mcp")
_COLLINEAR_ALPHA = 1e-3
_MAX_REWEIGHTINGS = 30
# In standard errors.
_NEGLIGIBLE_SHRINKAGE = 0.01
SCAD_A, MCP_GAMMA = 3.7, 3.0


class UnfitSupportError(NoOptimumError):
    """The data cannot fit this many edges without a penalty."""


class PathFitter:
    """Makes the estimate at one alpha after another, each started from the last."""

    def __init__(self, task: Task, tuning: Tuning) -> None:
        self.task, self.tuning = task, tuning
        with Stage("pilot"):
            pilot = tuning.pilot(task) if tuning.adaptive else Pilot(task.problem.pattern)
        self.pilot, self._penalised = pilot._replace(start=None), pilot.start
        self.problem = replace(task.problem, pattern=self.pilot.pattern) if tuning.adaptive else task.problem
        self._refitted: Fit | None = None
        self._floor = 0.0

    def estimates(self, alphas: Iterable[float], rough: bool) -> Iterator[tuple[float, Fit | NoOptimumError]]:
        """Each alpha with its estimate, or with the error that stands in its place.

        If `rough`, a refit is only as accurate as a criterion needs.
        """
        tol = self.task.rough_tol if rough and self.tuning.refit else self.task.tol
        for alpha in alphas:
            try:
                fit = self.penalised(alpha, tol).stored()
                yield alpha, self.refit(fit, tol).stored() if self.tuning.refit else fit
            except NoOptimumError as error:
                yield alpha, error

    def is_exhausted(self, alpha: float, fit: Fit) -> bool:
        """Whether every smaller alpha would give this same estimate."""
        pattern = self.problem.pattern
        if self.problem.coupling is None:
            return len(fit.solution.cells) == pattern.n_parameters and (self.tuning.refit or not fit.n_edges)
        # A second penalty may hold some edges at zero for good.
        weights = pattern.cell_weights
        return self.tuning.refit and alpha * weights[weights < np.inf].max() * np.sqrt(fit.n) < _NEGLIGIBLE_SHRINKAGE

    def penalised(self, alpha: float, tol: float) -> Fit:
        fit = self._penalised = self.task.fit(self.problem.at(alpha), self._penalised, tol)
        if self.tuning.shrinkage == "lasso" or alpha == 0:
            return fit
        # Local linear approximation (Zou and Li 2008).
        fit = fit.stored()
        for _ in range(_MAX_REWEIGHTINGS):
            last, cells = fit, fit.solution.cells
            slopes = _concave_slopes(self.tuning.shrinkage, np.abs(fit.solution.partial_correlations()) / alpha)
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
        untied = self.problem.pattern.ties is None and self.problem.coupling is None
        if fit.n_edges and (fit.df > task.n_values / 2 or (untied and _has_core(*band.positions(cells), fit.n / 2))):
            raise UnfitSupportError(f"These {fit.n_edges:,} edges are too many for so few samples without a penalty.")
        if task.solver == "auto" and band.size > coordinate.LARGEST_RESCUED and coordinate.accepts(self.problem):
            task = replace(task, solver="coordinate")
        problem = replace(task.problem, pattern=task.problem.pattern.restricted_to(cells))
        if problem.coupling is not None and problem.coupling.selects_edges:
            problem = replace(problem, coupling=problem.coupling.at(0.0))
        start = last or (self._penalised if problem.pattern.is_one_block and self._penalised else fit.stored())
        self._refitted = _certified(task, problem.at(self._floor), start, tol)
        if self._refitted is None and not self._floor:
            # Where samples are plenty, the cause is variables that copy each other. Only their edges need a penalty.
            most_neighbours = np.bincount(np.concatenate(band.positions(cells))).max() - 2
            if task.n_values / band.n_variables > 4 * most_neighbours:
                self._floor = _COLLINEAR_ALPHA * float(problem.likelihood.variances.min())
                self._refitted = _certified(task, problem.at(self._floor), None, tol)
        if self._refitted is None:
            raise UnfitSupportError(f"Without a penalty, no certified fit was found for these {fit.n_edges:,} edges.")
        return self._refitted


def _certified(task: Task, problem: Problem, start: Fit | None, tol: float) -> Fit | None:
    try:
        fit = task.fit(problem, start, tol)
    except (NoOptimumError, SolverError):
        return None
    return fit if fit.solution.converged else None


def _has_core(rows: Array, columns: Array, degree: float) -> bool:
    """Whether some variables each have `degree` or more neighbours among themselves.

    Without such a core for degree n - 1 the maximum-likelihood fit exists (Gross and Sullivant 2018).
    Near that limit it is wild.
    """
    ends = np.stack([rows, columns])[:, rows != columns]
    while ends.size:
        kept = (np.bincount(ends.ravel())[ends] >= degree).all(axis=0)
        if kept.all():
            return True
        ends = ends[:, kept]
    return False


def _concave_slopes(shrinkage: str, sizes: Array) -> Array:
    """The slope of SCAD (Fan and Li 2001) or MCP (Zhang 2010) over the lasso's, for sizes in units of alpha."""
    if shrinkage == "scad":
        return np.clip((SCAD_A - sizes) / (SCAD_A - 1), 0.0, 1.0)
    return np.maximum(1 - sizes / MCP_GAMMA, 0.0)
