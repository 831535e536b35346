"""A graphical VAR, by alternating its two convex problems (Rothman, Levina and Zhu 2010).

Given the coefficients A, the precision K is the graphical lasso of the residuals. Given K, A is a lasso, which is
solved exactly on a working set, some equations at a time.
"""

from dataclasses import replace

import numpy as np

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import NoOptimumError, Problem
from sparseggm.core.solution import Solution
from sparseggm.core.var import VarLikelihood, as_strips, contemporaneous, process_of
from sparseggm.linalg.band import Array
from sparseggm.linalg.lasso import SPARE_ROWS, solve_lasso
from sparseggm.solvers import coordinate, newton

MAX_ROUNDS = 300
_BLOCK = 400
_FEWEST_ADMITTED = 100
# A residual variance this far below the variable's own means that the past reproduces it.
_COLLAPSED = 1e-11


def accepts(problem: Problem) -> bool:
    return isinstance(problem.likelihood, VarLikelihood)


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    likelihood, pattern, p = problem.likelihood, problem.pattern, problem.band.n_variables
    assert isinstance(likelihood, VarLikelihood)
    parameters = problem.diagonal_guess() if start is None else pattern.parameters(start.cells, start.values)
    lagged = problem.band.positions(pattern.representatives)[1] >= p
    within, network, best, last = contemporaneous(pattern), start and start.warm_start, None, np.inf
    K = np.diag(1 / likelihood.own_innovations()) if start is None else process_of(start.strips()).precision
    # With the same free regressors in every equation, each is its own least squares (Zellner 1962).
    is_saturated = lagged.sum() == p * p * problem.band.order > 0 and not problem.slopes[1][lagged].any()
    for n_rounds in range(1, MAX_ROUNDS + 1):
        if is_saturated:
            slopes = np.linalg.lstsq(likelihood.past, likelihood.root[:, -p:])[0].T
            parameters[lagged] = as_strips(K, -slopes).ravel()[pattern.representatives[lagged]]
            E = likelihood.residuals(slopes)
        else:
            E = _fit_effects(problem, likelihood, parameters, lagged, K)
        S = E.T @ E
        if (S.diagonal() < _COLLAPSED * likelihood.variances).any():
            raise NoOptimumError(
                f"No optimum exists at alpha = {problem.alpha:g}: the past reproduces a variable exactly, as it can "
                "with too few times. Use a larger alpha, or leave it out to have it chosen."
            )
        static = Problem(JointLikelihood(within.band, S[None]), within, problem.alpha)
        fitted = coordinate.solve(static, network, 0.2 * tol) if coordinate.accepts(static) else None
        if fitted is None or fitted.gap > tol:
            if fitted is None and within.ties is None and p > coordinate.LARGEST_RESCUED:
                return best
            fitted = newton.solve(static, network, 0.2 * tol)
        network, K = fitted, fitted.precision
        parameters[~lagged] = network.parameters()
        objective = network.objective + problem.slopes[1][lagged] @ np.abs(parameters[lagged])
        if last - objective <= tol or n_rounds == MAX_ROUNDS or not lagged.any():
            solution = replace(problem.certify(parameters), n_iter=n_rounds, warm_start=network)
            best = solution if best is None or solution.gap <= best.gap else best
            if best.gap <= tol or network.gap > tol:
                break
        last = objective
    return best


def _fit_effects(problem: Problem, likelihood: VarLikelihood, parameters: Array, lagged: Array, K: Array) -> Array:
    """Improve the `lagged` parameters in place, and return the residuals."""
    pattern, (above, below), past = problem.pattern, problem.slopes, likelihood.past
    E = likelihood.residuals(process_of(pattern.scatter(parameters)).slopes)
    descent = pattern.gather(as_strips(0 * K, -(E @ K).T @ past))
    support = lagged & ((parameters != 0) | (below == 0))
    kkt_violation = np.where(lagged & ~support, np.abs(descent) - below, 0.0)
    violators = np.flatnonzero(kkt_violation > 0)
    violators = violators[np.argsort(-kkt_violation[violators])[: max(support.sum(), _FEWEST_ADMITTED)]]
    working_set = np.union1d(np.flatnonzero(support), violators)
    equations = likelihood.regressors(pattern.representatives[working_set])[0]
    for block in np.array_split(working_set[np.argsort(equations, kind="stable")], 1 + len(working_set) // _BLOCK):
        if len(block) == 0:
            continue
        cells, owners = pattern.entries(pattern.representatives[block])
        (rows, columns), x, n = likelihood.regressors(cells), parameters[block], len(block)
        descent = np.bincount(owners, -2 * np.einsum("rc,rc->c", E @ K[:, rows], past[:, columns]))
        H = likelihood.effect_hessian(K, pattern, pattern.representatives[block])
        H.flat[:: n + 1] *= 1 + 1e-14  # keeps H positive definite after rounding
        solve_lasso(
            H, descent, above[block], below[block], x, 1e-18, np.empty((n + SPARE_ROWS, n)), np.empty(n, np.int64)
        )
        np.add.at(E.T, rows, (past[:, columns] * (x - parameters[block])[owners]).T)
        parameters[block] = x
    return E
