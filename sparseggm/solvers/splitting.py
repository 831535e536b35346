"""ADMM, for problems with a second penalty (Boyd, Parikh, Chu, Peleato and Eckstein 2011).

It alternates the proximal map of the likelihood, which acts on eigenvalues, with that of the two penalties
together. Anderson's method extrapolates the whole state. Everything is on the correlation scale.
"""

from dataclasses import replace

import numpy as np

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import Problem
from sparseggm.core.proximal import SoftThreshold
from sparseggm.core.solution import Solution
from sparseggm.linalg.anderson import Anderson
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory

MAX_STEPS = 3000
_RHO = 0.6
_RELAXATION = 1.7
_MEMORY = 8
_STEPS_BETWEEN_BALANCING = 5
_STEPS_BETWEEN_CHECKS = 100


def accepts(problem: Problem) -> bool:
    return (
        isinstance(problem.likelihood, JointLikelihood) and problem.coupling is not None and problem.constraints is None
    )


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    splitting = _Splitting(problem, start)
    state, penalties, anderson = splitting.state, splitting.penalties, Anderson(_MEMORY)
    best, threshold, reach = None, 3 * tol, 0.0
    for n_steps in range(1, MAX_STEPS + 1):
        step = splitting.step(state, reach)
        residual = splitting.likelihood.rho * float(step @ step)
        reach = min(1.0, 10 * np.sqrt(residual))
        if residual <= threshold or n_steps % _STEPS_BETWEEN_CHECKS == 0:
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


class _LogDet:
    """The proximal map of -weight · logdet X + tr(SX), block by block.

    An eigendecomposition costs as much as twenty matrix products. So near the last one, the map is replaced
    by its derivative there, which takes four.
    """

    spectrum: Array
    _vectors: Array
    _slopes: Array
    _value: Array

    def __init__(self, S: Array, weights: Array | float) -> None:
        self.S, self.weights, self.rho = S, weights, _RHO
        self._centre: Array | None = None

    def balanced_rho(self) -> float:
        """The typical curvature of -logdet at the last result."""
        spectrum = self.spectrum
        return _RHO / float(np.exp(np.log(spectrum).mean()) * np.sqrt(spectrum.min() * spectrum.max()))

    def prox(self, point: Array, reach: float) -> Array:
        """The derivative serves up to the squared distance `reach`, and errs by about its square."""
        shifted = point - self.S / self.rho
        if self._centre is not None:
            move = shifted - self._centre
            if self.rho * np.vdot(move, move) <= reach:
                Q = self._vectors
                return self._value + Q @ (self._slopes * (Q.mT @ move @ Q)) @ Q.mT
        eigenvalues, self._vectors = np.linalg.eigh(shifted)
        roots = np.sqrt(eigenvalues**2 + 4 * self.weights / self.rho)
        self.spectrum = (eigenvalues + roots) / 2
        self._slopes = (self.spectrum[:, :, None] + self.spectrum[:, None]) / (roots[:, :, None] + roots[:, None])
        half = self._vectors * np.sqrt(self.spectrum)[:, None]
        self._centre, self._value = shifted, half @ half.mT
        return self._value


class _Splitting:
    """The state is one vector: a point among the likelihood's blocks, and then the penalties' memory."""

    def __init__(self, problem: Problem, start: Solution | None) -> None:
        self.band = band = problem.band
        n_numbers = band.n_cells if band.order == 0 else band.size**2
        require_memory(60 * n_numbers, f"A second penalty on {band.size:,} variables")
        assert isinstance(problem.likelihood, JointLikelihood)
        assert problem.coupling is not None
        lasso = SoftThreshold(problem.pattern, problem.slopes, np.sqrt(problem.likelihood.variances))
        self.penalties, units = problem.coupling.proximal_step(lasso), lasso.units
        weights = problem.likelihood.weights[: None if band.order == 0 else 1, None]
        S = self._blocks(problem.likelihood.covariance / np.where(units > 0, units, 1.0))
        self.likelihood = likelihood = _LogDet(S, weights)

        if start is None or np.isinf(start.objective):
            start, point = None, self._blocks(problem.pattern.scatter(problem.diagonal_guess()) * units)
        else:
            # The point that the likelihood's map sends to the start.
            point = self._blocks(start.strips() * units)
            likelihood.spectrum = np.linalg.eigvalsh(point)
            likelihood.rho = likelihood.balanced_rho()
            point += (likelihood.S - weights[:, :, None] * np.linalg.inv(point)) / likelihood.rho
        self.state = np.concatenate([point.ravel(), self.penalties.recall(start, likelihood.rho)])

    def _blocks(self, strips: Array) -> Array:
        """Independent times are separate blocks. Lagged edges make the whole matrix one."""
        return strips if self.band.order == 0 else self.band.to_dense(strips)[None]

    def _parts(self, state: Array) -> tuple[Array, Array]:
        S = self.likelihood.S
        return state[: S.size].reshape(S.shape), state[S.size :]

    def step(self, state: Array, reach: float) -> Array:
        point, memory = self._parts(state)
        self.smooth = self.likelihood.prox(point, reach)
        target = 2 * self.smooth - point
        strips, following = self.penalties(
            target if self.band.order == 0 else self.band.from_dense(target[0]), memory, self.likelihood.rho
        )
        return np.concatenate([_RELAXATION * (self._blocks(strips) - self.smooth).ravel(), following - memory])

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
