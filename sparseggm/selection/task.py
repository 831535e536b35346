"""One model on one set of data, ready to be fitted at any penalty."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.data.design import Design, Moments
from sparseggm.data.observations import Observations
from sparseggm.data.screening import Screening
from sparseggm.linalg.anderson import Anderson
from sparseggm.linalg.band import Array
from sparseggm.runtime.progress import progress
from sparseggm.solvers import solve_problem, solve_within_budget

MAX_EM_STEPS = 500
FEWEST_FOR_SHRINKING = 8
_EM_MEMORY = 6
_ROUGH_DEVIANCE = 0.05
# A large model has no cheap certificate for a wider gap.
_ROUGHEST_TOL = 0.2


@dataclass(frozen=True, eq=False)
class Task:
    """`problem` holds the structure as the user gave it. `data` is None if only a covariance is known."""

    problem: Problem
    moments: Moments
    design: Design
    data: Observations | None = None
    solver: str = "auto"
    tol: float = 1e-5
    screening: Screening = field(default_factory=Screening)
    # The data before any column was given normal scores.
    raw: Observations | None = None
    # A pilot takes this alpha, which similar data have chosen, and does not search.
    pilot_alpha: float | None = None
    # Or it begins its search a little above this one, which a similar model has chosen.
    pilot_top: float = np.inf

    @property
    def n(self) -> float:
        """The number of independent samples that the data are worth."""
        return self.moments.n / self.screening.design_effect

    @property
    def needs_em(self) -> bool:
        return self.data is not None and self.design.needs_em(self.data)

    @property
    def n_values(self) -> float:
        return self.design.n_values(self.data, self.moments.n) / self.screening.design_effect

    @property
    def rough_tol(self) -> float:
        """For a fit that only leads to another. The more variables, the further apart a path's fits lie."""
        deviance = max(_ROUGH_DEVIANCE, (self.problem.band.n_variables / 100) ** 1.5)
        return max(self.tol, min(deviance / self.n, _ROUGHEST_TOL))

    @property
    def is_large(self) -> bool:
        """Whether a fit spends its time in compiled code, where threads can run side by side."""
        return self.problem.band.n_cells >= 50_000 and self.problem.band.n_variables >= 64

    @property
    def can_shrink(self) -> bool:
        """Whether held-out rows can say how far to shrink the values."""
        is_plain = self.problem.pattern.is_one_block and self.problem.is_lasso
        return is_plain and self.data is not None and len(self.data) >= FEWEST_FOR_SHRINKING

    def observations(self, purpose: str) -> Observations:
        if self.data is None:
            raise ValueError(f"{purpose} needs the data themselves, not only their covariance.")
        return self.data

    def on(self, part: Observations) -> "Task":
        """The same model on part of the data, centred and scaled afresh."""
        moments = self.design.moments(part, whole=self.moments)
        return replace(
            self, problem=replace(self.problem, likelihood=moments.likelihood), moments=moments, data=part, raw=None
        )

    def with_strength(self, strength: float | None) -> "Task":
        """The same model, with its second penalty at this strength."""
        if self.problem.coupling is None or strength is None:
            return self
        return replace(self, problem=replace(self.problem, coupling=self.problem.coupling.at(strength)))

    def fit(
        self, problem: Problem, start: "Fit | None" = None, tol: float | None = None, budget: float | None = None
    ) -> "Fit":
        """Solve `problem`, a variant of this task's own."""
        solve: Any = solve_problem if budget is None else partial(solve_within_budget, budget=budget)
        solution: Any = None if start is None else start.solution
        tol = tol or self.tol
        solve = partial(solve, solver=self.solver, tol=tol)
        if self.data is None or not self.needs_em:
            solution = solve(problem, start=solution)
            return Fit(self, problem, solution, self.moments, solution.loss)

        moments, last, anderson = self.moments if start is None else start.moments, np.inf, Anderson(_EM_MEMORY)
        for n_steps in progress(range(1, MAX_EM_STEPS + 1), "EM step"):
            solution = solve(replace(problem, likelihood=moments.likelihood), start=solution)
            expected, loss = self.design.expected(self.data, moments, solution)
            objective = loss + solution.objective - solution.loss
            if abs(last - objective) <= max(0.1 * self.tol, 0.5 * tol * (tol > self.tol)):
                return Fit(self, problem, solution, moments, loss, n_steps)
            moments, last = _extrapolated(anderson, self.moments, moments, expected), objective
        return Fit(self, problem, replace(solution, converged=False), moments, loss, n_steps)


def _units(matrix: Array) -> Array:
    roots = np.sqrt(matrix.diagonal(axis1=-2, axis2=-1))
    return roots[..., :, None] * roots[..., None, :]


def _extrapolated(anderson: Anderson, first: Moments, moments: Moments, expected: Moments) -> Moments:
    """A step beyond EM's own (Henderson and Varadhan 2019), unless that halves a matrix in some direction."""
    parts = expected.parts()
    if not parts:
        return expected
    units = np.concatenate([_units(part).ravel() for part in first.parts()])
    point, target = (np.concatenate([part.ravel() for part in each.parts()]) / units for each in (moments, expected))
    flat = np.split(anderson.next(point, target - point) * units, np.cumsum([part.size for part in parts])[:-1])
    moved = [values.reshape(part.shape) for values, part in zip(flat, parts, strict=True)]
    try:
        for new, old in zip(moved, parts, strict=True):
            np.linalg.cholesky(new - old / 2 + 1e-9 * old * np.eye(old.shape[-1]))
    except np.linalg.LinAlgError:
        anderson.reset()
        return expected
    return expected.with_parts(moved)


@dataclass(frozen=True, eq=False)
class Fit:
    """A solution with the moments that it was fitted to. A criterion is a function of this.

    `loss` is the likelihood's, or with missing values its counterpart for the observed ones.
    """

    task: Task
    problem: Problem
    solution: Solution
    moments: Moments
    loss: float
    n_em_steps: int = 0

    def stored(self) -> "Fit":
        """Without the warm start, which the next fit may overwrite."""
        return replace(self, solution=self.solution.stored())

    @property
    def n(self) -> float:
        return self.task.n

    @property
    def deviance(self) -> float:
        """-2 times `log_likelihood`."""
        return self.n * self.loss

    @property
    def log_likelihood(self) -> float:
        """On the penalised scale, and without the constant."""
        return -self.deviance / 2

    @property
    def df(self) -> int:
        return self.solution.df

    @property
    def n_edges(self) -> int:
        return self.solution.n_edges

    @property
    def surcharge(self) -> float:
        """How many more parameters its edges cost than they are, where their correlations are unusually noisy."""
        noise, (rows, columns) = self.task.moments.noise, self.solution.band.positions(self.solution.cells)
        return 0.0 if noise is None else float((noise.ravel()[self.solution.cells[rows != columns]] - 1).sum())

    @property
    def precision(self) -> Array:
        """On the penalised scale."""
        return self.solution.precision
