"""Solutions along a falling penalty, each started from the one before."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from sparseggm.core.problem import NoOptimumError, Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.runtime.progress import progress
from sparseggm.runtime.threads import threads_for
from sparseggm.solvers import alpha_max, solve_problem, solve_within_budget, warn_if_uncertified


@dataclass(frozen=True)
class Path(Sequence[Solution]):
    """A sequence of solutions, as `solve_path` returns it. Index it, slice it or loop over it.

    Attributes
    ----------
    solutions : tuple of Solution
        One for each value that has an optimum.
    alphas : ndarray
        Each solution's penalty.
    budgets : ndarray
        The budget that each solution spends, Σ w_ij |Θ_ij|.
    failures : dict of float to str
        The reason for each alpha or budget that has no solution.
    names : tuple or None
        The variables, if the covariance named them.

    Examples
    --------
    >>> from sparseggm import solve_path
    >>> path = solve_path([[1.0, 0.5], [0.5, 1.0]], alphas=[0.6, 0.1])
    >>> len(path), path[-1].n_edges, path.failures
    (2, 1, {})
    """

    solutions: tuple[Solution, ...]
    failures: dict[float, str] = field(default_factory=dict)
    names: tuple[Hashable, ...] | None = None

    @property
    def alphas(self) -> Array:
        return np.array([solution.alpha for solution in self])

    @property
    def budgets(self) -> Array:
        """The budget that each solution spends."""
        return np.array([solution.norm for solution in self])

    @overload
    def __getitem__(self, index: int) -> Solution: ...
    @overload
    def __getitem__(self, index: slice) -> "Path": ...
    def __getitem__(self, index: Any) -> Any:
        return Path(self.solutions[index], names=self.names) if isinstance(index, slice) else self.solutions[index]

    def __len__(self) -> int:
        return len(self.solutions)

    def __iter__(self) -> Iterator[Solution]:
        return iter(self.solutions)


def top_of_grid(problem: Problem) -> float:
    """The largest useful alpha, raised by a hair so that rounding cannot let an edge in."""
    return alpha_max(problem) * (1 + (1e-6 if problem.pattern.has_exempt_edges else 1e-12))


def entry_above(grid: Sequence[float], near: float) -> int:
    """Where to enter a falling grid, to begin two values above `near`."""
    return sum(alpha > near for alpha in grid[2:])


def falling_alphas(top: float, depth: float, step: float, power: int = 1) -> Iterator[float]:
    """The automatic grid, down to (depth ** power) · top. A search takes values until it stops."""
    count = 1 + int(np.log(depth) / np.log(step)) if top > 0 else 1
    return (top * step ** (power * k) for k in range(count))


def alpha_grid(problem: Problem, n_alphas: int, least_ratio: float) -> list[float]:
    top = top_of_grid(problem)
    return list(top * np.geomspace(1, least_ratio, n_alphas)) if top > 0 else [0.0]


def trace_path(problem: Problem, values: list[float], as_budgets: bool, solver: str, tol: float) -> Path:
    """Solve at each alpha or budget, sparsest first, and return the solutions in the order given."""
    found: dict[float, Solution] = {}
    failures: dict[float, str] = {}
    last = None
    with threads_for(problem.band.width):
        for value in progress(sorted(set(values), reverse=not as_budgets), "path", total=len(set(values))):
            try:
                if as_budgets:
                    last = solve_within_budget(problem, value, solver, tol, last)
                else:
                    last = solve_problem(problem.at(value), solver, tol, last)
            except NoOptimumError as error:
                failures[value] = str(error)
            else:
                warn_if_uncertified(last, tol)
                found[value] = last.stored()
    if failures:
        first = next(iter(failures.values()))
        if not found:
            raise NoOptimumError(first)
        warnings.warn(f"{len(failures)} of the path's values are left out. {first}", stacklevel=3)
    return Path(tuple(found[value] for value in values if value in found), failures)
