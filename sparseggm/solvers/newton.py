"""Proximal Newton on the parameters β, for tied and banded patterns (Hsieh, Sustik, Dhillon and Ravikumar 2014).

Each step minimises the penalty plus a quadratic model of the loss, and then backtracks until Θ is
positive definite and the objective has fallen. Every operation on Θ costs time linear in the number of
times. The method needs no feasible dual point, so it also takes over where coordinate descent fails.
"""

from dataclasses import replace

import numpy as np

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.likelihood import Evaluation
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.linalg.factor import Factor
from sparseggm.runtime.memory import require_memory
from sparseggm.solvers.quadratic import QuadraticModel, WorkingSet

MAX_STEPS = 100
_MAX_EXPLICIT_STEPS = 70
_SHORT_STEP = 0.05
_RIDGE_FADE = 0.5
# Θ_ii · S_ii is 1 / (1 - R²). Past this, a variable may be an exact function of the others.
_SUSPECT_INFLATION = 1e6
_SUFFICIENT_DECREASE = 1e-3
# A long step must stay positive definite this many times as far: near the boundary the next one is hard.
_MARGIN = 1.5


def accepts(problem: Problem) -> bool:
    return isinstance(problem.likelihood, JointLikelihood) and problem.is_lasso


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution:
    band = problem.band
    require_memory(24 * band.n_times * band.width**2, f"A model of {band.size:,} variables")
    solution = _descend(problem, start, tol, patient=False)
    if solution.gap <= tol:
        return solution
    # Long steps can jam against the boundary of the positive definite cone. A ridge on S that fades by
    # degrees leads to the optimum through its interior.
    n_steps, guide, ridge = solution.n_iter, None, 1.0
    variances = problem.likelihood.variances
    while ridge > 1e-9 and (
        guide is None or ridge * (guide.diagonal.reshape(-1, len(variances)) * variances).max() > 0.1
    ):
        ridge *= _RIDGE_FADE
        loading = np.zeros(band.shape)
        band.diagonal(loading)[:] = ridge * variances
        guide = _descend(replace(problem, likelihood=problem.likelihood.tilted(loading)), guide, 0.3, patient=True)
        n_steps += guide.n_iter
    final = _descend(problem, guide, tol, patient=True)
    return replace(min(final, solution, key=lambda each: each.gap), n_iter=n_steps + final.n_iter)


def _descend(problem: Problem, start: Solution | None, tol: float, patient: bool) -> Solution:
    parameters, factor = _starting_point(problem, start)
    decrease, n_short = np.inf, 0
    working_set = WorkingSet(capacity=3 * max(int(np.count_nonzero(parameters)), 50))
    for n_steps in range(MAX_STEPS):
        # The next decrease is about the square of the last, so an earlier certificate would be wasted.
        if decrease < 30 * np.sqrt(tol) and (solution := _certify(problem, parameters, factor)).gap <= tol:
            return replace(solution, n_iter=n_steps)
        working_set.explicit = n_steps < _MAX_EXPLICIT_STEPS
        model = QuadraticModel(problem, parameters, factor)
        target = model.minimise(accuracy=min(max(decrease, tol), 1.0), working_set=working_set)
        decrease = -model.slope_towards(target)
        moved = _line_search(problem, parameters, factor, target, decrease)
        if moved is None:
            break
        parameters, factor, length = moved
        if _seems_unbounded(problem, parameters, factor):
            problem.refuse_if_degenerate()
        n_short = n_short + 1 if length < _SHORT_STEP else 0
        if n_short == (30 if patient else 7):
            break
    return replace(_certify(problem, parameters, factor), n_iter=n_steps + 1)


def _certify(problem: Problem, parameters: Array, factor: Factor) -> Solution:
    loss = float(problem.statistics @ parameters) - factor.log_det
    return problem.certify(parameters, Evaluation(loss, factor.covariance - problem.likelihood.covariance))


def _linear_part(problem: Problem, parameters: Array) -> float:
    """tr(SΘ) plus the penalty. It equals dim at the optimum."""
    return float(problem.statistics @ parameters + problem.slopes[1] @ np.abs(parameters))


def _starting_point(problem: Problem, start: Solution | None) -> tuple[Array, Factor]:
    """`start` on this pattern, with its edges shrunk until it is positive definite."""
    pattern = problem.pattern
    parameters = problem.diagonal_guess() if start is None else pattern.parameters(start.cells, start.values)
    while (factor := _factorise(problem, parameters)) is None:
        parameters = np.where(pattern.on_diagonal, parameters, 0.8 * parameters)
    return parameters, factor


def _factorise(problem: Problem, parameters: Array) -> Factor | None:
    try:
        return Factor(problem.band, problem.pattern.scatter(parameters))
    except np.linalg.LinAlgError:
        return None


def _line_search(
    problem: Problem, parameters: Array, factor: Factor, target: Array, decrease: float
) -> tuple[Array, Factor, float] | None:
    """The first acceptable point on the way back from `target`, or None if there is no way down."""
    objective = _linear_part(problem, parameters) - factor.log_det
    rounding = 1e-15 * float(np.abs(problem.statistics) @ np.abs(parameters))
    length, trial = 1.0, target
    while decrease > 0 and length > 1e-12:
        beyond = parameters + _MARGIN * (trial - parameters)
        is_interior = length * decrease < 0.5 or _factorise(problem, beyond) is not None
        if is_interior and (moved := _factorise(problem, trial)) is not None:
            change = _linear_part(problem, trial) - moved.log_det - objective
            if change <= rounding - _SUFFICIENT_DECREASE * length * decrease:
                return trial, moved, length
        length *= 0.7
        trial = parameters + length * (target - parameters)
    return None


def _seems_unbounded(problem: Problem, parameters: Array, factor: Factor) -> bool:
    """Whether the objective falls for ever along the ray through Θ, or Θ has exploded with no bound in sight."""
    inflation = (parameters * problem.statistics / problem.pattern.counts)[problem.pattern.on_diagonal]
    exploded = inflation.max() > _SUSPECT_INFLATION and np.isinf(_certify(problem, parameters, factor).gap)
    return exploded or _linear_part(problem, parameters) <= 0
