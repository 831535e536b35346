"""ADMM, for problems with a second penalty (Boyd, Parikh, Chu, Peleato and Eckstein 2011).

It alternates the proximal map of the likelihood with that of the two penalties
together. Anderson's method extrapolates the whole state. Everything is on the correlation scale.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from sparseggm.core.conditional import ConditionalLikelihood
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import Problem
from sparseggm.core.proximal import SoftThreshold
from sparseggm.core.solution import Solution
from sparseggm.linalg.anderson import Anderson
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory
from sparseggm.runtime.progress import interruptible
from sparseggm.solvers import smoothing

MAX_STEPS = 3000
_RHO = 0.6
_RELAXATION = 1.7
_MEMORY = 8
_LARGEST_START = 1e3
_STEPS_BETWEEN_BALANCING = 5
_STEPS_BETWEEN_CHECKS = 100
_CRAWLS = "ADMM crawls here"


def accepts(problem: Problem) -> bool:
    return problem.coupling is not None and problem.constraints is None


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    """Where Newton's method applies, it takes over once it would have been cheaper, and keeps the path from there."""
    if (patience := smoothing.steps_worth(problem)) < MAX_STEPS:
        if start is None or start.warm_start != _CRAWLS:
            start = _iterate(problem, start, tol, int(patience) + 1)
            if start is not None and start.gap <= tol:
                return start
        if start is not None and (solution := smoothing.solve(problem, start, tol)) and solution.gap <= tol:
            return replace(solution, warm_start=_CRAWLS)
    return _iterate(problem, start, tol, MAX_STEPS)


def _iterate(problem: Problem, start: Solution | None, tol: float, most: int) -> Solution | None:
    splitting = _Splitting(problem, start)
    state, penalties, anderson = splitting.state, splitting.penalties, Anderson(_MEMORY)
    best, threshold, reach = None, tol / 2, 0.0
    for n_steps in range(1, most + 1):
        step = splitting.step(state, reach)
        residual = splitting.likelihood.rho * float(step @ step)
        reach = min(1.0, 10 * np.sqrt(residual))
        if residual <= threshold or n_steps % _STEPS_BETWEEN_CHECKS == 0 or n_steps == most:
            solution = problem.certify_coupled(penalties.parameters, penalties.z, penalties.multiplier)
            best = solution if best is None or solution.gap <= best.gap else best
            if solution.gap <= tol:
                break
            if np.isinf(solution.gap) and n_steps >= _STEPS_BETWEEN_CHECKS:
                problem.refuse_if_degenerate()
            threshold, reach = residual * min(max(tol / solution.gap, 1e-2), 0.3), 0.0
        if n_steps % _STEPS_BETWEEN_BALANCING == 0 and splitting.balance(state):
            anderson.reset()
            reach = 0.0
        else:
            state = anderson.next(state, step)
    return None if best is None else replace(best, n_iter=n_steps)


class _Smooth(ABC):
    """The proximal map of the loss, on whichever `blocks` of the matrix it is simplest."""

    rho = _RHO
    spectrum: Array

    def balanced_rho(self) -> float:
        """The typical curvature of -logdet at the last result."""
        spectrum = self.spectrum
        return _RHO / float(np.exp(np.log(spectrum).mean()) * np.sqrt(spectrum.min() * spectrum.max()))

    def blocks(self, strips: Array) -> Array:
        return strips

    def strips(self, blocks: Array) -> Array:
        return blocks

    @abstractmethod
    def prox(self, point: Array, reach: float) -> Array: ...

    @abstractmethod
    def source_of(self, start: Solution) -> Array:
        """Balance rho for `start`, and return the point that the map sends to it."""


class _Conditional(_Smooth):
    """Newton's method on the dual, from where the last step left it."""

    def __init__(self, likelihood: ConditionalLikelihood, units: Array) -> None:
        require_memory(60 * likelihood.band.width**2, f"A second penalty on {likelihood.band.size:,} variables")
        self.likelihood, self.units, self.point = likelihood, units, likelihood.point_near(None)

    @property
    def spectrum(self) -> Array:  # type: ignore[override]
        return np.linalg.eigvalsh(self.point.process.precision * self.likelihood.band.blocks(self.units, 0))

    def prox(self, point: Array, reach: float) -> Array:
        ridge = 1 / (self.rho * self.units**2)
        self.point = self.likelihood.maximise(point / self.units, self.point.dual, ridge) or self.point
        return point + self.point.dual / (self.rho * self.units)

    def source_of(self, start: Solution) -> Array:
        self.point = self.likelihood.point_near(start.dual)
        self.rho = self.balanced_rho()
        return start.strips() * self.units - self.point.dual / (self.rho * self.units)


class _Joint(_Smooth):
    """The map acts on each block's eigenvalues.

    An eigendecomposition costs as much as twenty matrix products. So near the last one, the map is replaced
    by its derivative there, which takes four.
    """

    _vectors: Array
    _slopes: Array
    _value: Array

    def __init__(self, likelihood: JointLikelihood, units: Array) -> None:
        self.band = band = likelihood.band
        require_memory(
            60 * (band.size**2 if band.order else band.n_cells), f"A second penalty on {band.size:,} variables"
        )
        self.units, self.weights = units, likelihood.weights[: 1 if band.order else None, None]
        self.S = self.blocks(likelihood.covariance / np.where(units > 0, units, 1.0))
        self._centre: Array | None = None

    def blocks(self, strips: Array) -> Array:
        """Independent times are separate blocks. Lagged edges make the whole matrix one."""
        return self.band.to_dense(strips)[None] if self.band.order else strips

    def strips(self, blocks: Array) -> Array:
        return self.band.from_dense(blocks[0]) if self.band.order else blocks

    def source_of(self, start: Solution) -> Array:
        point = self.blocks(start.strips() * self.units)
        self.spectrum = np.linalg.eigvalsh(point)
        self.rho = self.balanced_rho()
        return point + (self.S - self.weights[:, :, None] * np.linalg.inv(point)) / self.rho

    def prox(self, point: Array, reach: float) -> Array:
        """The derivative serves up to the squared distance `reach`, and errs by about its square."""
        shifted = point - self.S / self.rho
        if self._centre is not None:
            move = shifted - self._centre
            if self.rho * np.vdot(move, move) <= reach:
                Q = self._vectors
                return self._value + Q @ (self._slopes * (Q.mT @ move @ Q)) @ Q.mT
        eigenvalues, self._vectors = interruptible(shifted.shape[-1], np.linalg.eigh, shifted)
        roots = np.sqrt(eigenvalues**2 + 4 * self.weights / self.rho)
        self.spectrum = (eigenvalues + roots) / 2
        self._slopes = (self.spectrum[:, :, None] + self.spectrum[:, None]) / (roots[:, :, None] + roots[:, None])
        half = self._vectors * np.sqrt(self.spectrum)[:, None]
        self._centre, self._value = shifted, half @ half.mT
        return self._value


class _Splitting:
    """The state is one vector: a point among the likelihood's blocks, and then the penalties' memory."""

    def __init__(self, problem: Problem, start: Solution | None) -> None:
        assert problem.coupling is not None
        lasso = SoftThreshold(problem.pattern, problem.slopes, np.sqrt(problem.likelihood.variances))
        kind: Any = _Conditional if isinstance(problem.likelihood, ConditionalLikelihood) else _Joint
        self.likelihood: _Smooth = kind(problem.likelihood, lasso.units)
        self.penalties = problem.coupling.proximal_step(lasso)
        if start is None or np.isinf(start.objective):
            # A block with next to no variance would start far beyond where the second penalty holds it.
            guess = np.minimum(problem.pattern.scatter(problem.diagonal_guess()) * lasso.units, _LARGEST_START)
            start, point = None, self.likelihood.blocks(guess)
        else:
            point = self.likelihood.source_of(start)
        self.shape = point.shape
        self.state = np.concatenate([point.ravel(), self.penalties.recall(start, self.likelihood.rho)])

    def _parts(self, state: Array) -> tuple[Array, Array]:
        return state[: math.prod(self.shape)].reshape(self.shape), state[math.prod(self.shape) :]

    def step(self, state: Array, reach: float) -> Array:
        (point, memory), likelihood = self._parts(state), self.likelihood
        self.smooth = likelihood.prox(point, reach)
        strips, following = self.penalties(likelihood.strips(2 * self.smooth - point), memory, likelihood.rho)
        return np.concatenate([_RELAXATION * (likelihood.blocks(strips) - self.smooth).ravel(), following - memory])

    def balance(self, state: Array) -> bool:
        """If rho is far from balanced, change it and the state to match."""
        factor = self.likelihood.balanced_rho() / self.likelihood.rho
        if 0.6 < factor < 1.7:
            return False
        point, memory = self._parts(state)
        point[:] = self.smooth + (point - self.smooth) / factor
        memory[:] = self.penalties.rescaled(memory, factor)
        self.likelihood.rho *= factor
        return True
