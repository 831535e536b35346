"""Solve for a covariance matrix as it stands: no centring, no scaling, no choice of penalty."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.core.validation import check_covariance, check_number, check_numbers
from sparseggm.linalg.band import Array
from sparseggm.penalties import Penalty
from sparseggm.runtime.progress import Stage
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
    S : DataFrame or array-like of shape (p, p)
        A symmetric matrix, used as it stands. A DataFrame lends its names to `structure` and `weights`.
    alpha : float or None, default=None
        The penalty; 0.1 if neither it nor `budget` is given.
    structure : Structure or None, default=None
        Known zeros, known edges, ties or a Markov band, from `sparseggm.structures`.
    weights : array-like of shape (p, p) or None, default=None
        The symmetric matrix w. 0 leaves a cell unpenalised, and infinity makes it zero. None is all ones.
    solver : str, default="auto"
        "auto" tries the solvers that take the problem until one is certified. Or name one: "coordinate", "newton",
        "splitting" or any other of `sparseggm.solvers.SOLVERS`. "conic" is CVXPY with SCS, and another CVXPY solver
        goes by its own name.
    tol : float, default=1e-5
        The bound on the duality gap of the returned matrix.
    budget : float or None, default=None
        Replaces the penalty by the constraint Σ_{i≠j} w_ij |Θ_ij| ≤ budget.
    penalty : Penalty or None, default=None
        A second penalty from `sparseggm.penalties`, whose strength is a number. Times are taken as evenly spaced.
    non_negative : bool, default=False
        Keep every partial correlation at or above zero.
    constraints : callable or None, default=None
        A function from the CVXPY expression Θ to a list of convex constraints. It implies CVXPY.

    Returns
    -------
    Solution

    Raises
    ------
    NoOptimumError
        If the objective falls without limit, as it can for a singular or indefinite S.

    Warns
    -----
    ConvergenceWarning
        If the gap stays above `tol`.

    References
    ----------
    Friedman, Hastie and Tibshirani (2008). Sparse inverse covariance estimation with the graphical lasso.
    Biostatistics 9, 432-441.

    Banerjee, El Ghaoui and d'Aspremont (2008). Model selection through sparse maximum likelihood estimation for
    multivariate Gaussian or binary data. Journal of Machine Learning Research 9, 485-516.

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
    problem = _pose(*check_covariance(S), structure, weights, penalty, non_negative, constraints)
    with Stage("solving"):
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
    """`solve` for many alphas or budgets, sparsest first, each started from the last.

    Parameters
    ----------
    S : DataFrame or array-like of shape (p, p)
        As in `solve`.
    alphas : sequence of float or None, default=None
        The penalties. Without them or `budgets`, the automatic grid.
    structure : Structure or None, default=None
        As in `solve`.
    weights : array-like of shape (p, p) or None, default=None
        As in `solve`.
    solver : str, default="auto"
        As in `solve`.
    tol : float, default=1e-5
        The bound on each solution's duality gap.
    budgets : sequence of float or None, default=None
        In place of `alphas`: bounds on Σ_{i≠j} w_ij |Θ_ij|.
    n_alphas : int, default=30
        The length of the automatic grid, which is evenly spaced in its logarithm.
    least_ratio : float, default=0.05
        The automatic grid falls from the least alpha that leaves no penalised edge to this share of it.
    penalty : Penalty or None, default=None
        As in `solve`.
    non_negative : bool, default=False
        As in `solve`.
    constraints : callable or None, default=None
        As in `solve`.

    Returns
    -------
    Path
        In the order of the values given. A value with no optimum is left out with a warning, and listed in `failures`.

    Raises
    ------
    NoOptimumError
        If no value has an optimum.

    References
    ----------
    Friedman, Hastie and Tibshirani (2008). Sparse inverse covariance estimation with the graphical lasso.
    Biostatistics 9, 432-441.

    Examples
    --------
    >>> path = solve_path([[1.0, 0.5], [0.5, 1.0]], n_alphas=3, least_ratio=0.25)
    >>> path.alphas.round(3).tolist(), [solution.n_edges for solution in path]
    ([0.5, 0.25, 0.125], [0, 1, 1])
    """
    tol = check_number(tol, "tol", positive=True)
    if alphas is not None and budgets is not None:
        raise ValueError("Give alphas or budgets, not both.")
    covariance, names = check_covariance(S)
    problem = _pose(covariance, names, structure, weights, penalty, non_negative, constraints)
    if budgets is not None:
        values = check_numbers(budgets, "budgets")
    elif alphas is not None:
        values = check_numbers(alphas, "alphas")
    else:
        count = int(check_number(n_alphas, "n_alphas", positive=True))
        values = alpha_grid(problem, count, check_number(least_ratio, "least_ratio", positive=True))
    path = trace_path(problem, values, budgets is not None, solver, tol)
    return replace(path, names=None if names is None else tuple(names))


def _pose(
    covariance: Array,
    names: Sequence[Hashable] | None,
    structure: Structure | None,
    weights: Any,
    penalty: Penalty | None,
    non_negative: bool,
    constraints: Any,
) -> Problem:
    pattern = with_weights(structure, weights).compile(len(covariance), names)
    band = pattern.band
    if penalty is not None:
        check_number(penalty.strength, "The penalty's strength")
        penalty = replace(penalty, band=band, time_steps=np.ones(band.n_times - 1))
    return Problem(JointLikelihood(band, band.from_dense(covariance)), pattern, 0.0, non_negative, constraints, penalty)
