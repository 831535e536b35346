"""Choose a solver, and pass the problem down the table until one is certified."""

import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.runtime.threads import threads_for
from sparseggm.solvers import alternation, conic, coordinate, dense, inverse, newton, pooled, splitting

SOLVERS = {
    "inverse": inverse,
    "coordinate": coordinate,
    "dense": dense,
    "pooled": pooled,
    "newton": newton,
    "alternation": alternation,
    "splitting": splitting,
    "conic": conic,
}
# BLAS starts no threads for a model this small, and limiting them would take a third of its time.
_NEVER_THREADED = 32


class SolverError(ValueError):
    """A solver that was asked for by name could not produce any matrix."""


def solve_problem(problem: Problem, solver: str = "auto", tol: float = 1e-5, start: Solution | None = None) -> Solution:
    """The best solution that the chosen solvers reach. It keeps its warm start."""
    best = None
    with threads_for(problem.band.width) if problem.band.size > _NEVER_THREADED else nullcontext():
        for name in _candidates(problem, solver):
            if name in SOLVERS:
                solution = SOLVERS[name].solve(problem, start, tol)
            else:
                solution = conic.solve(problem, start, tol, backend=name)
            if solution is None:
                continue
            if best is None or solution.gap <= best.gap:
                best = solution.updated(solver=name, converged=bool(solution.gap <= tol))
            if best.converged:
                break
            start = solution if np.isfinite(solution.objective) else start
    if best is None:
        problem.refuse_if_degenerate()
        raise SolverError(f"The solver {solver!r} failed on this problem. Try solver='auto'.")
    return best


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
        if str(solver).upper() not in conic.backends():
            names = ", ".join(["auto", *SOLVERS, *conic.backends()])
            raise ValueError(f"Unknown solver {solver!r}. Choose from {names}.")
        yield solver.upper()
    elif SOLVERS[solver].accepts(problem):
        yield solver
    else:
        raise ValueError(f"The solver {solver!r} does not take this kind of problem. Try solver='auto'.")


def conic_backend(problem: Problem, solver: str) -> str | None:
    """The CVXPY solver that `solver` comes to for this problem; None if it is a native one."""
    name = next(_candidates(problem, solver))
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
