"""Choose a solver, and pass the problem down the table until one is certified."""

import warnings
from dataclasses import replace

import numpy as np

from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.runtime.threads import threads_for
from sparseggm.solvers import alternation, conic, coordinate, inverse, newton, pooled, splitting

SOLVERS = {
    "inverse": inverse,
    "coordinate": coordinate,
    "pooled": pooled,
    "newton": newton,
    "alternation": alternation,
    "splitting": splitting,
    "conic": conic,
}


class SolverError(ValueError):
    """A solver that was asked for by name could not produce any matrix."""


def solve_problem(problem: Problem, solver: str = "auto", tol: float = 1e-5, start: Solution | None = None) -> Solution:
    """The best solution that the chosen solvers reach. It keeps its dual, so that it can be a `start`."""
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


def _candidates(problem: Problem, solver: str) -> list[str]:
    if solver == "auto":
        # CVXPY is far too slow to be a silent last resort.
        return [name for name, each in SOLVERS.items() if each is not conic and each.accepts(problem)] or ["conic"]
    if solver not in SOLVERS:
        if str(solver).upper() not in conic.backends():
            names = ", ".join(["auto", *SOLVERS, *conic.backends()])
            raise ValueError(f"Unknown solver {solver!r}. Choose from {names}.")
        return [solver.upper()]
    if not SOLVERS[solver].accepts(problem):
        raise ValueError(f"The solver {solver!r} does not take this kind of problem. Try solver='auto'.")
    return [solver]


def conic_backend(problem: Problem, solver: str) -> str | None:
    """The CVXPY solver that `solver` comes to for this problem; None if it is a native one."""
    name = _candidates(problem, solver)[0]
    return "SCS" if name == "conic" else None if name in SOLVERS else name


def largest_alpha(problem: Problem) -> float:
    """The least alpha at which every penalised parameter is zero, leaving second penalties and constraints aside."""
    if not problem.pattern.has_exempt_edges:
        return problem.least_alpha_that_keeps(None)
    null = solve_problem(
        replace(problem.unpenalised_part(), constraints=None, second=None, shares=None), tol=1e-11 * problem.band.size
    )
    return problem.least_alpha_that_keeps(null)


def warn_if_uncertified(solution: Solution, tol: float) -> None:
    if not solution.converged:
        warn_uncertified(
            f"at alpha = {solution.alpha:g} the duality gap is {solution.gap:.2g}, above tol = {tol:g}",
            "A larger alpha or tol, removing nearly collinear variables, or differencing trends would help.",
        )


def warn_uncertified(shortfall: str, remedy: str) -> None:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and rarely needed

    warnings.warn(f"The fit is not certified: {shortfall}. {remedy}", ConvergenceWarning, stacklevel=4)
