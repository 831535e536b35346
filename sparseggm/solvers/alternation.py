"""Hidden variables in a static model, by alternating two exact steps.

Write the covariance as (Θ - L)⁻¹ = Θ⁻¹ + C, where the hidden variables explain C. Given C, the sparse Θ is
the ordinary penalised fit to S - C. Given Θ = RᵀR, the eigenvalues m > 1 of R(S - strength · I)Rᵀ give C and
L in closed form. This usually needs under ten rounds; where it does not, ADMM takes over.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import NoOptimumError, Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.anderson import Anderson
from sparseggm.linalg.band import Array
from sparseggm.penalties import LowRank
from sparseggm.solvers import coordinate, newton

MAX_ROUNDS = 30
_MEMORY = 6


def accepts(problem: Problem) -> bool:
    is_static = isinstance(problem.likelihood, JointLikelihood) and problem.band.n_times == 1
    return is_static and isinstance(problem.coupling, LowRank) and problem.constraints is None


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    assert problem.coupling is not None
    pattern, S = problem.pattern, problem.likelihood.covariance[0]
    lasso = coordinate if pattern.ties is None else newton
    shifted, units = (S - problem.coupling.weight * np.eye(len(S)), np.sqrt(np.outer(S.diagonal(), S.diagonal())))
    anderson, best, fit, change = Anderson(_MEMORY), None, None, 1.0
    try:
        guess = (
            pattern.scatter(problem.diagonal_guess())
            if start is None
            else start.pattern.strips(start.cells, start.values)
        )
        explained = _hidden_part(guess[0], shifted)[0]
        for n_rounds in range(1, MAX_ROUNDS + 1):
            if (explained.diagonal() >= S.diagonal()).any():
                break
            remainder = replace(problem, likelihood=problem.likelihood.tilted(-explained[None]), coupling=None)
            fit = lasso.solve(remainder, fit, max(0.1 * tol, 0.01 * change))
            if fit is None:
                break
            wanted, loadings = _hidden_part(fit.precision, shifted)
            error = fit.precision @ (wanted - explained)
            if (change := float(np.vdot(error, error.T))) <= tol:
                solution = problem.certify_coupled(fit.parameters(), (loadings @ loadings.T)[None])
                best = replace(solution, n_iter=n_rounds)
                if best.gap <= tol:
                    break
            explained = anderson.next((explained / units).ravel(), ((wanted - explained) / units).ravel()).reshape(
                S.shape
            )
            explained = (explained + explained.T) * units / 2
    except (NoOptimumError, np.linalg.LinAlgError):
        pass  # A round went astray, which says nothing about the problem itself.
    return best


def _hidden_part(precision: Array, shifted: Array) -> tuple[Array, Array]:
    """C, and the loadings U of L = UUᵀ."""
    root = cholesky(precision, check_finite=False)
    eigenvalues, vectors = eigh(root @ shifted @ root.T, subset_by_value=(1, np.inf), check_finite=False)
    factors = solve_triangular(root, vectors, check_finite=False) * np.sqrt(eigenvalues - 1)
    return factors @ factors.T, root.T @ vectors * np.sqrt(1 - 1 / eigenvalues)
