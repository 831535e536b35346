"""A stationary model with no lagged edges is one static problem, in the covariance averaged over time."""

from dataclasses import replace

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.pattern import Pattern, untied_representatives
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Band
from sparseggm.solvers import coordinate


def accepts(problem: Problem) -> bool:
    band, ties = problem.band, problem.pattern.ties
    if not isinstance(problem.likelihood, JointLikelihood) or not problem.is_lasso or ties is None or band.order > 0:
        return False
    return bool((ties == untied_representatives(Band(band.n_variables))).all())


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    n_times = problem.band.n_times
    pattern = Pattern(Band(problem.band.n_variables), problem.pattern.cell_weights.mean(axis=0, keepdims=True))
    likelihood = JointLikelihood(pattern.band, problem.likelihood.covariance.mean(axis=0, keepdims=True))
    static = replace(problem, likelihood=likelihood, pattern=pattern)
    if (solution := coordinate.solve(static, start, tol / n_times)) is None:
        return None
    # The representatives are the cells of the first time, so the solution carries over as it is.
    totals = {name: n_times * getattr(solution, name) for name in ("objective", "gap", "loss", "norm")}
    return replace(solution, pattern=problem.pattern, **totals)
