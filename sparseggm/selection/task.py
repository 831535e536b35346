"""One model on one set of data, ready to be fitted at any penalty."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.data.centring import Centring
from sparseggm.data.missing import complete, expected_moments
from sparseggm.data.moments import Moments, Recipe
from sparseggm.data.sample import Sample
from sparseggm.linalg.band import Array
from sparseggm.solvers import solve_problem, solve_within_budget

MAX_EM_STEPS = 500


@dataclass(frozen=True, eq=False)
class Fit:
    """A solution with the moments that it was fitted to. A criterion is a function of this.

    `loss` is -logdet Θ + tr(SΘ), or with missing values its counterpart in the observed likelihood.
    """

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
        return self.moments.n

    @property
    def log_likelihood(self) -> float:
        """On the penalised scale, and without the constant."""
        return -self.n / 2 * self.loss

    @property
    def df(self) -> int:
        return self.solution.df

    @property
    def n_edges(self) -> int:
        return self.solution.n_edges

    @property
    def precision(self) -> Array:
        """On the penalised scale."""
        return self.solution.precision


@dataclass(frozen=True, eq=False)
class Task:
    """`problem` holds the structure as the user gave it. `sample` is None if only a covariance is known."""

    problem: Problem
    moments: Moments
    recipe: Recipe
    sample: Sample | None = None
    solver: str = "auto"
    tol: float = 1e-5

    @property
    def needs_em(self) -> bool:
        return self.sample is not None and self.sample.n_missing > 0 and not self.recipe.uses_ranks

    @property
    def n_values(self) -> float:
        """How many numbers the data hold, once they are centred."""
        return self.moments.n * self.problem.band.size - (self.sample.n_missing if self.sample else 0)

    @property
    def is_large(self) -> bool:
        """Whether a fit spends its time in compiled code, where threads can run side by side."""
        return self.problem.band.n_cells >= 50_000 and self.problem.band.n_variables >= 64

    def on(self, part: Sample) -> "Task":
        """The same model on part of the sample, centred and scaled afresh."""
        moments = self.recipe.moments(part, whole=self.moments)
        shares = None if self.problem.shares is None else part.counts / part.size
        return replace(
            self,
            problem=replace(self.problem, covariance=moments.covariance, shares=shares),
            moments=moments,
            sample=part,
        )

    def fit(
        self, problem: Problem, start: Fit | None = None, tol: float | None = None, budget: float | None = None
    ) -> Fit:
        """Solve `problem`, a variant of this task's own."""
        options: dict[str, Any] = {"solver": self.solver, "tol": tol or self.tol}
        if budget is not None:
            options["budget"] = budget
        solve: Any = solve_problem if budget is None else solve_within_budget
        solution: Any = None if start is None else start.solution
        if not self.needs_em:
            solution = solve(problem, start=solution, **options)
            return Fit(problem, solution, self.moments, solution.loss)

        assert self.sample is not None
        moments, last = self.moments if start is None else start.moments, np.inf
        for n_steps in range(1, MAX_EM_STEPS + 1):
            solution = solve(replace(problem, covariance=moments.covariance), start=solution, **options)
            expected, offset = expected_moments(self.recipe, self.sample, moments, solution.strips())
            loss = solution.trace_with(expected.covariance) - solution.log_det + offset
            objective = loss + solution.objective - solution.loss
            if last - objective <= 0.1 * options["tol"]:
                return Fit(problem, solution, moments, loss, n_steps)
            moments, last = expected, objective
        return Fit(problem, replace(solution, converged=False), moments, loss, n_steps)


def held_out_loss(solution: Solution, centring: Centring, sample: Sample) -> float:
    """Twice the negative log-likelihood of `sample`, for each replicate, in the units of its data."""
    band, residuals = solution.pattern.band, centring.residuals(sample)
    constants = np.broadcast_to(np.log(2 * np.pi * centring.scale**2), band.shape[:2])
    total = (sample.counts @ constants).sum() - (np.isnan(residuals) * constants).sum()
    if band.order == 0 and band.n_times > 1:  # Groups count by their sizes here, not in the fit.
        total -= sample.counts @ solution.factor().log_dets
    else:
        total -= sample.size * solution.log_det
    if band.n_times == 1 and solution.low_rank is None and not sample.n_missing:
        total += np.vdot(residuals[:, 0].T, solution.sparse_precision() @ residuals[:, 0].T)
    else:
        precision = solution.strips()
        completion = complete(band, precision, residuals)
        total += completion.log_det + np.vdot(completion.residuals, band.multiply(precision, completion.residuals))
    return float(total / sample.size)
