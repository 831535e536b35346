"""The budget form, Σ w_ij |Θ_ij| ≤ t, as a search for the penalty that spends exactly t.

A dual point for the penalty alpha also bounds the budget form, once alpha · t is taken off its value.
"""

from dataclasses import replace

import numpy as np

from sparseggm.core.problem import NoOptimumError, Problem
from sparseggm.core.solution import Solution
from sparseggm.solvers import conic
from sparseggm.solvers.table import alpha_max, conic_backend, solve_problem

_MAX_FITS = 60


def solve_within_budget(
    problem: Problem, budget: float, solver: str = "auto", tol: float = 1e-5, start: Solution | None = None
) -> Solution:
    """The best matrix within the budget. `start` may be the solution for a smaller one."""
    if backend := conic_backend(problem, solver):
        for penalised in conic.attempts(problem, backend, budget):
            if (best := _spend(problem, replace(penalised, solver="conic"), budget, tol)).converged:
                break
        return best

    ceiling = alpha_max(problem)
    # (alpha, norm) on either side of the budget. The norm falls as alpha grows.
    over, under = (0.0, np.inf), (ceiling, 0.0)
    alpha = 1.001 * ceiling if budget == 0 else 0.7 * (start.alpha if start else ceiling)
    results: list[Solution] = []
    untried_zero, last_side = True, None
    for n_fits in range(_MAX_FITS):
        try:
            start = solve_problem(problem.at(alpha), solver, tol / (4 + n_fits**2), start)
        except NoOptimumError:
            if alpha >= ceiling:
                raise
            norm = np.inf
        else:
            norm = start.norm
            results.append(_spend(problem, start, budget, tol))
            if results[-1].converged:
                break
        # The Illinois rule: an end of the bracket that stays put twice counts for half.
        side = norm > budget
        stale = 0.5 if side == last_side else 1.0
        if side:
            over, under = (alpha, norm), (under[0], budget + stale * (under[1] - budget))
        else:
            over, under = (over[0], budget + stale * (over[1] - budget)), (alpha, norm)
        last_side, alpha = side, _next_alpha(over, under, budget)
        if untried_zero and over[0] == 0 and alpha < 0.01 * ceiling:
            untried_zero, alpha = False, 0.0  # The budget may not bind at all.
    return replace(min(results, key=lambda result: result.gap), n_iter=sum(each.n_iter for each in results))


def _next_alpha(over: tuple[float, float], under: tuple[float, float], budget: float) -> float:
    if np.isinf(over[1]):
        return (over[0] + under[0]) / 2
    alpha = over[0] + (under[0] - over[0]) * (over[1] - budget) / (over[1] - under[1])
    return min(alpha, under[0] / 2) if over[0] == 0 else alpha


def _spend(problem: Problem, penalised: Solution, budget: float, tol: float) -> Solution:
    """Rescale a penalised solution's edges to meet the budget, and judge it in the budget form."""
    bound = penalised.objective - penalised.gap - penalised.alpha * budget
    best = replace(penalised, objective=penalised.objective - penalised.alpha * penalised.norm)
    if penalised.norm > budget:
        best = replace(best, objective=np.inf)
    if penalised.norm > budget or (penalised.norm > 0 and problem.constraints is None):
        weights = problem.pattern.weights_of(penalised.cells)
        values = np.where(weights > 0, (1 - 1e-13) * budget / penalised.norm, 1.0) * penalised.values
        kept = values != 0
        classes = None if best.classes is None else best.classes[kept]
        rescaled = replace(best, cells=best.cells[kept], values=values[kept], classes=classes)
        rescaled = problem.at(0.0).solution(rescaled, problem.likelihood.value(rescaled), bound)
        if rescaled.objective < best.objective:
            best = replace(rescaled, alpha=best.alpha, n_iter=best.n_iter, solver=best.solver)
    gap = abs(best.objective - bound)
    return replace(best, gap=gap, converged=bool(gap <= tol), warm_start=None)
