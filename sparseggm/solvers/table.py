"""Choose a solver, and pass the problem down the table until one is certified."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.runtime.threads import threads_for
from sparseggm.solvers import (
    alternation,
    clusters,
    conic,
    coordinate,
    dense,
    dual_newton,
    inverse,
    newton,
    pooled,
    splitting,
    var,
)


class Solver(Protocol):
    """Any object or module with these two functions. `solve` may give up, by returning None."""

    def accepts(self, problem: Problem) -> bool: ...

    def solve(self, problem: Problem, start: Solution | None, tol: float) -> Solution | None: ...


SOLVERS: dict[str, Solver] = {
    "inverse": inverse,
    "coordinate": coordinate,
    "dense": dense,
    "pooled": pooled,
    "newton": newton,
    "clusters": clusters,
    "dual_newton": dual_newton,
    "var": var,
    "alternation": alternation,
    "splitting": splitting,
    "conic": conic,
}


class SolverError(ValueError):
    """A solver that was asked for by name could not produce any matrix."""


def solve_problem(problem: Problem, solver: str = "auto", tol: float = 1e-5, start: Solution | None = None) -> Solution:
    """The best solution that the chosen solvers reach. It keeps its warm start."""
    best = None
    with threads_for(problem.band.width):
        for name in _candidates(problem, solver):
            if name in SOLVERS:
                solution = SOLVERS[name].solve(problem, start, tol)
            else:
                solution = conic.solve(problem, start, tol, backend=name)
            if solution is None:
                continue
            if best is None or solution.gap <= best.gap:
                best = replace(solution, solver=name, converged=bool(solution.gap <= tol))
            if best.converged:
                break
            start = solution if np.isfinite(solution.objective) else start
    if best is None:
        problem.refuse_if_degenerate()
        raise SolverError(f"The solver {solver!r} failed on this problem. Try solver='auto'.")
    return best


def check_solver(solver: object) -> str:
    if not isinstance(solver, str) or (solver not in ("auto", *SOLVERS) and solver.upper() not in conic.backends()):
        names = ", ".join(["auto", *SOLVERS, *conic.backends()])
        raise ValueError(f"Unknown solver {solver!r}. Choose from {names}.")
    return solver


def _candidates(problem: Problem, solver: str) -> Iterator[str]:
    if solver == "auto":
        is_native = False
        for name, each in SOLVERS.items():
            # CVXPY is far too slow to be a silent last resort.
            if each is not conic and each.accepts(problem):
                is_native = True
                yield name
        if not is_native:
            yield "conic"
    elif solver not in SOLVERS:
        yield check_solver(solver).upper()
    elif SOLVERS[solver].accepts(problem):
        yield solver
    else:
        raise ValueError(f"The solver {solver!r} does not take this kind of problem. Try solver='auto'.")


def conic_backend(problem: Problem, solver: str) -> str | None:
    """The CVXPY solver that `solver` comes to for this problem; None if it is a native one."""
    name = next(_candidates(problem, solver))
    return "SCS" if name == "conic" else None if name in SOLVERS else name


def alpha_max(problem: Problem) -> float:
    """The least alpha at which every penalised parameter is zero, leaving second penalties and constraints aside."""
    pattern, likelihood = problem.pattern, problem.likelihood
    is_plain = pattern.ties is None and pattern.weights is None and not pattern.band.order
    if is_plain and isinstance(likelihood, JointLikelihood):
        return likelihood.largest_covariance(problem.non_negative)
    gradient = None if problem.pattern.has_exempt_edges else problem.likelihood.gradient_without_edges()
    if gradient is None:
        null = replace(problem.unpenalised_part(), constraints=None, coupling=None)
        solution = solve_problem(null, tol=1e-11 * problem.band.size)
        evaluation = solution if solution.dual is not None else likelihood.evaluate(solution)
        assert evaluation is not None
        assert evaluation.dual is not None
        gradient = -evaluation.dual
    return problem.alpha_max(gradient)


def warn_if_uncertified(solution: Solution, tol: float) -> None:
    if not solution.converged:
        warn_uncertified(
            f"at alpha = {solution.alpha:g} the duality gap is {solution.gap:.2g}, above tol = {tol:g}",
            "A larger alpha or tol, or removing nearly collinear variables, would help.",
        )


def warn_uncertified(shortfall: str, remedy: str) -> None:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and rarely needed

    warnings.warn(f"The fit is not certified: {shortfall}. {remedy}", ConvergenceWarning, stacklevel=4)
