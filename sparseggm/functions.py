"""Solve for a covariance matrix as it stands: no centring, no scaling, no choice of penalty."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.core.validation import check_covariance, check_number, check_numbers
from sparseggm.penalties import Penalty
from sparseggm.selection.path import Path, alpha_grid, trace_path
from sparseggm.solvers import solve_problem, solve_within_budget, warn_if_uncertified
from sparseggm.structures import Structure
from sparseggm.structures.matrices import with_weights


def solve(
    S: ArrayLike,
    alpha: float | None = None,
    structure: Structure | None = None,
    weights: ArrayLike | None = None,
    solver: str = "auto",
    tol: float = 1e-5,
    *,
    budget: float | None = None,
    penalty: Penalty | None = None,
    non_negative: bool = False,
    constraints: Callable[[Any], list[Any]] | None = None,
) -> Solution:
    """Minimise -logdet Θ + tr(SΘ) + alpha · Σ_{i≠j} w_ij |Θ_ij| over positive definite Θ in a structure.

    Parameters
    ----------
    S
        A symmetric matrix. A DataFrame lends its names to `structure` and `weights`.
    alpha
        The penalty; 0.1 if neither it nor `budget` is given.
    structure
        Known zeros, known edges, ties or a Markov band, from `sparseggm.structures`.
    weights
        The symmetric matrix w. 0 leaves a cell unpenalised, and infinity makes it zero.
    solver
        `"auto"`, `"coordinate"`, `"dense"`, `"newton"`, `"conic"` (CVXPY with SCS), or another CVXPY solver's name.
    tol
        The bound on the duality gap of the returned matrix.
    budget
        Replaces the penalty by the constraint Σ_{i≠j} w_ij |Θ_ij| ≤ budget.
    penalty
        A second penalty from `sparseggm.penalties`, with its strength. Times are taken as evenly spaced.
    non_negative
        Keep every partial correlation at or above zero.
    constraints
        A function from the CVXPY expression Θ to a list of convex constraints. It implies CVXPY.

    Examples
    --------
    >>> solution = solve([[1.0, 0.5], [0.5, 1.0]], alpha=0.1)
    >>> solution.covariance.round(3)
    array([[1. , 0.4],
           [0.4, 1. ]])
    >>> solution.converged
    True
    """
    tol = check_number(tol, "tol", positive=True)
    if alpha is not None and budget is not None:
        raise ValueError("Give alpha or budget, not both.")
    problem = _pose(S, structure, weights, penalty, non_negative, constraints)
    if budget is None:
        solution = solve_problem(problem.at(check_number(0.1 if alpha is None else alpha, "alpha")), solver, tol)
    else:
        solution = solve_within_budget(problem, check_number(budget, "budget"), solver, tol)
    warn_if_uncertified(solution, tol)
    return solution.stored()


def solve_path(
    S: ArrayLike,
    alphas: Sequence[float] | None = None,
    structure: Structure | None = None,
    weights: ArrayLike | None = None,
    solver: str = "auto",
    tol: float = 1e-5,
    *,
    budgets: Sequence[float] | None = None,
    n_alphas: int = 30,
    least_ratio: float = 0.05,
    penalty: Penalty | None = None,
    non_negative: bool = False,
    constraints: Callable[[Any], list[Any]] | None = None,
) -> Path:
    """`solve` for many alphas or budgets, each started from the last.

    The automatic grid has `n_alphas` values, evenly spaced in their logarithm, from the least alpha that
    leaves no penalised edge down to `least_ratio` times that. A value with no optimum is left out with a
    warning, and listed in the path's `failures`.

    >>> path = solve_path([[1.0, 0.5], [0.5, 1.0]], n_alphas=3, least_ratio=0.25)
    >>> path.alphas.round(3).tolist(), [solution.n_edges for solution in path]
    ([0.5, 0.25, 0.125], [0, 1, 1])
    """
    tol = check_number(tol, "tol", positive=True)
    if alphas is not None and budgets is not None:
        raise ValueError("Give alphas or budgets, not both.")
    problem = _pose(S, structure, weights, penalty, non_negative, constraints)
    if budgets is not None:
        values = check_numbers(budgets, "budgets")
    elif alphas is not None:
        values = check_numbers(alphas, "alphas")
    else:
        count = int(check_number(n_alphas, "n_alphas", positive=True))
        values = alpha_grid(problem, count, check_number(least_ratio, "least_ratio", positive=True))
    return trace_path(problem, values, budgets is not None, solver, tol)


def _pose(
    S: ArrayLike,
    structure: Structure | None,
    weights: Any,
    penalty: Penalty | None,
    non_negative: bool,
    constraints: Any,
) -> Problem:
    covariance, names = check_covariance(S)
    pattern = with_weights(structure, weights).compile(len(covariance), names)
    band = pattern.band
    if penalty is not None:
        check_number(penalty.strength, "The penalty's strength")
        penalty = replace(penalty, band=band, time_steps=np.ones(band.n_times - 1))
    return Problem(JointLikelihood(band, band.from_dense(covariance)), pattern, 0.0, non_negative, constraints, penalty)
