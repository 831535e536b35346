"""Solve through CVXPY.

A conic solver returns neither exact zeros nor a proof. So the support is read from the gradient, the
result goes through the same certificate as every other, and the solver's accuracy is raised until it holds.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparseggm.core.problem import NoOptimumError, Problem
from sparseggm.core.solution import Solution
from sparseggm.core.var import VarLikelihood
from sparseggm.solvers.formulation import Formulation


def accepts(problem: Problem) -> bool:
    return not isinstance(problem.likelihood, VarLikelihood)


def backends() -> list[str]:
    """The installed CVXPY solvers that can handle a log-determinant."""
    import cvxpy as cp

    return [name for name in cp.installed_solvers() if name in ("SCS", "CLARABEL", "MOSEK", "COPT")]


def solve(problem: Problem, start: Solution | None, tol: float, backend: str = "SCS") -> Solution:
    solutions = []
    for solution in attempts(problem, backend):
        solutions.append(solution)
        if solution.gap <= tol:
            break
    return min(reversed(solutions), key=lambda solution: solution.gap)


def refine(program: Any, backend: str) -> Iterator[float]:
    """Solve a CVXPY program ever more accurately, yielding each accuracy at which it has a value."""
    import cvxpy as cp

    if backend not in backends():
        raise ValueError(f"Unknown conic solver {backend!r}. Choose from {', '.join(backends())}.")
    solved = False
    for accuracy in {"SCS": [1e-5, 1e-7, 1e-9, 1e-11], "CLARABEL": [1e-8, 1e-11]}.get(backend, [1e-8]):
        names = {"SCS": ["eps_abs", "eps_rel"], "CLARABEL": ["tol_gap_abs", "tol_gap_rel", "tol_feas"]}
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Solution may be inaccurate")  # The certificate decides.
                program.solve(backend, warm_start=True, **dict.fromkeys(names.get(backend, []), accuracy))
        except cp.SolverError:
            break
        if program.status.startswith("infeasible"):
            raise ValueError("The constraints are infeasible: no positive definite matrix meets them all.")
        if program.status.startswith("unbounded"):
            raise NoOptimumError("No optimum exists: the objective is unbounded below.")
        solved = True
        yield accuracy
        if program.status != cp.OPTIMAL:
            break  # It ran out of iterations, and would again.
    if not solved:
        raise ValueError(f"{backend} failed on this problem. Try another solver.")


def attempts(problem: Problem, backend: str, budget: float | None = None) -> Iterator[Solution]:
    """Ever more accurate solutions. With a budget, each is for the alpha that the budget's multiplier gives."""
    formulation = Formulation(problem, budget)
    try:
        for accuracy in refine(formulation.program, backend):
            solution = formulation.read(accuracy)
            if np.isinf(solution.gap) and problem.constraints is None and budget is None:
                problem.refuse_if_degenerate()
            yield solution
    except NoOptimumError:
        problem.refuse_if_degenerate()  # It names the cause.
        raise
