"""Newton's method on the dual of the conditional likelihood.

At a unit root Θ is a singular parametrisation and W is not, so the iterate is the dual point Z. Each step maximises
a quadratic model of the dual within the penalty's limits on Z, whose multipliers are the next Θ.

A small or ill-conditioned model gets an explicit Hessian, and is then a lasso in Θ. A large one guesses a *face*: the
non-zero parameters and their signs, which put their part of Z on its limit. Conjugate gradients move the rest of Z
until the other parameters vanish. Then parameters of the wrong sign leave the face, and those whose Z breaks its
limit join it (Hintermüller, Ito and Kunisch 2002).
"""

import sys
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sparseggm.core.conditional import ConditionalLikelihood
from sparseggm.core.pattern import Pattern
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.core.window import DualPoint
from sparseggm.linalg.band import Array
from sparseggm.linalg.lasso import SPARE_ROWS, solve_lasso
from sparseggm.runtime.memory import require_memory

MAX_STEPS = 100
_MAX_FACES = 12
_MAX_CG_STEPS = 600
_FEWEST_ADMITTED = 30
# Conjugate gradients are not worth trying where an explicit Hessian costs less than this many of their steps.
_USUAL_CG_STEPS = 30
_MOST_EXPLICIT = 6000


class _Step(NamedTuple):
    """A move of Z, the parameters that the model gives there, and the move's squared length in its metric."""

    move: Array
    parameters: Array
    gain: float


def accepts(problem: Problem) -> bool:
    return isinstance(problem.likelihood, ConditionalLikelihood) and problem.is_lasso


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    likelihood, pattern = problem.likelihood, problem.pattern
    assert isinstance(likelihood, ConditionalLikelihood)
    band = likelihood.band
    require_memory(30 * band.width**2, f"A model of {band.n_variables:,} variables")
    point = likelihood.point_near(None if start is None else start.dual)
    parameters = np.zeros(len(pattern.counts)) if start is None else pattern.parameters(start.cells, start.values)
    cells, best = Pattern(band), None
    # Rough microseconds for an explicit step, over those for one of conjugate gradients.
    budget = int((cells.n_parameters**3 / 3e4 + cells.n_parameters**2 / 100) / (200 + band.width**3 / 2e3))
    budget = budget if cells.n_parameters <= _MOST_EXPLICIT else sys.maxsize
    for n_steps in range(1, MAX_STEPS + 1):
        found = _FaceModel(problem, point, parameters, tol, budget).solve() if budget > _USUAL_CG_STEPS else None
        if found is None:
            budget = 0
            if (found := _explicit_step(problem, point, parameters, cells)) is None:
                break
        step, parameters, gain = found
        strips = pattern.scatter(parameters)
        if gain * gain < 10 * tol * likelihood.barrier**0.5 or n_steps == MAX_STEPS:
            evaluation = likelihood.evaluate_near(point, point.primal - point.fall(step[0]), strips, point.dual + step)
            if evaluation is not None:
                solution = replace(problem.certify(parameters, evaluation), n_iter=n_steps)
                best = solution if best is None or solution.gap <= best.gap else best
                if best.gap <= tol:
                    break
        if (moved := likelihood.advance(point, step, gain, partial(band.inner, strips))) is None:
            break
        point = moved
    if best is None or best.gap > tol:
        problem.refuse_if_degenerate()
    return best


def _explicit_step(problem: Problem, point: DualPoint, parameters: Array, cells: Pattern) -> _Step | None:
    """With b the sums of Θ over each of `cells`, minimise ½‖b - b₀‖² in the inverse Hessian - ⟨Z, Θ⟩ + the penalty."""
    pattern, n, H = problem.pattern, len(parameters), point.hessian()
    H.flat[:: len(H) + 1] *= 1 + 1e-13  # keeps H positive definite after rounding
    lower, failed = lapack.dpotrf(H.T, lower=True, overwrite_a=True)
    if failed:
        return None
    sums = np.zeros((len(H), n + 1), order="F")
    sums[np.arange(len(H)), pattern.labels.ravel()[cells.representatives]] = cells.counts
    sums[:, n] = cells.gather(pattern.scatter(parameters) - point.band.fold(point.primal))
    whitened = lapack.dtrtrs(lower, sums, lower=True, overwrite_b=True)[0]
    design, offset, moved = whitened[:, :n], whitened[:, n], parameters.copy()
    G, descent = np.ascontiguousarray(design.T @ design), pattern.gather(point.dual) - offset @ design
    G.flat[:: n + 1] *= 1 + 1e-14
    solve_lasso(G, descent, *problem.slopes, moved, 1e-16, np.empty((n + SPARE_ROWS, n)), np.empty(n, np.int64))
    offset = offset + design @ (moved - parameters)
    return _Step(-cells.scatter(lapack.dtrtrs(lower, offset, lower=True, trans=1)[0]), moved, float(offset @ offset))


class _FaceModel:
    """The quadratic model of the dual around a point. `predicted` is the Θ that it gives after `step`."""

    def __init__(self, problem: Problem, point: DualPoint, parameters: Array, tol: float, budget: int) -> None:
        self.problem, self.pattern, self.point, self.tol, self.budget = problem, problem.pattern, point, tol, budget
        self.kinked = problem.slopes[0] > 0
        self.signs = np.sign(parameters) * self.kinked
        self.start = point.band.fold(point.primal)[None]
        self.step, self.predicted = np.zeros(self.start.shape), self.start.copy()

    def gain(self) -> float:
        """The step's squared length, in the metric of the Hessian."""
        return self.point.band.inner(self.step, self.start - self.predicted)

    def solve(self) -> _Step | None:
        """None if it takes more steps of conjugate gradients than its budget."""
        above, below = self.problem.slopes
        for _ in range(_MAX_FACES):
            parameters = self._solve_face()
            if self.budget <= 0:
                return None
            dual = self.pattern.gather(self.point.dual + self.step)
            excess = np.maximum(dual - above, -dual - below) * self.kinked * (self.signs == 0)
            leaving, entering = parameters * self.signs < 0, np.flatnonzero(excess > 1e-9 * below)
            if not leaving.any() and not len(entering):
                break
            capacity = max(np.count_nonzero(self.signs) // 2, _FEWEST_ADMITTED)
            entering = entering[np.argsort(-excess[entering] / np.maximum(below[entering], 1e-300))[:capacity]]
            self.signs[leaving], self.signs[entering] = 0.0, np.sign(dual[entering])
        return _Step(
            self.step, np.where(parameters * self.signs > 0, parameters, parameters * ~self.kinked), self.gain()
        )

    def _solve_face(self) -> Array:
        pattern, point = self.pattern, self.point
        shares = ((self.signs != 0) | ~self.kinked) / pattern.counts
        shortfall = self.signs * self.problem.slopes[1] - pattern.gather(point.dual + self.step)
        move = pattern.scatter(shares * shortfall)
        self.step += move
        self.predicted -= point.curvature(move)

        def project(strips: Array) -> Array:
            return strips - pattern.scatter(shares * pattern.gather(strips))

        floor, budget = 1e-3 * self.tol, min(self.budget, _MAX_CG_STEPS)
        self.budget -= point.conjugate_gradients(self.step, self.predicted, project, self.gain, 0.0, floor, budget)
        return shares * pattern.gather(self.predicted)
