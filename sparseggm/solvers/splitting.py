"""ADMM, for problems with a second penalty.

It alternates the proximal map of the likelihood, which acts on eigenvalues, with that of the two penalties
together. The latter has no closed form, so each step takes a few passes over it, from where the last left
off. Anderson's method extrapolates the whole state. Everything is on the correlation scale.
"""

from dataclasses import replace

import numpy as np

from sparseggm.core.couplings import Norms, Trace
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.anderson import Anderson
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory

MAX_STEPS = 3000
_RHO = 0.6
_RELAXATION = 1.7
_MEMORY = 8
_PASSES = 4
_STEPS_BETWEEN_BALANCING = 5
_STEPS_BETWEEN_CHECKS = 100


def accepts(problem: Problem) -> bool:
    return problem.second is not None and problem.constraints is None


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    splitting = _Splitting(problem, start)
    state, anderson = splitting.state, Anderson(_MEMORY)
    best, threshold, reach = None, 3 * tol, 0.0
    for n_steps in range(1, MAX_STEPS + 1):
        step = splitting.step(state, reach)
        residual = splitting.likelihood.rho * float(step @ step)
        reach = min(1.0, 10 * np.sqrt(residual))
        if residual <= threshold or n_steps % _STEPS_BETWEEN_CHECKS == 0:
            solution = splitting.penalties.certify()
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


class _Likelihood:
    """The proximal map of -share · logdet X + tr(SX), block by block.

    An eigendecomposition costs as much as twenty matrix products. So near the last one, the map is replaced
    by its derivative there, which takes four.
    """

    spectrum: Array
    _vectors: Array
    _slopes: Array
    _value: Array

    def __init__(self, S: Array, shares: Array | float) -> None:
        self.S, self.shares, self.rho = S, shares, _RHO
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
        roots = np.sqrt(eigenvalues**2 + 4 * self.shares / self.rho)
        self.spectrum = (eigenvalues + roots) / 2
        self._slopes = (self.spectrum[:, :, None] + self.spectrum[:, None]) / (roots[:, :, None] + roots[:, None])
        half = self._vectors * np.sqrt(self.spectrum)[:, None]
        self._centre, self._value = shifted, half @ half.mT
        return self._value


class _Penalties:
    """The nearest Θ(β) - L to a target, under both penalties. `memory` carries the passes from step to step."""

    def __init__(self, problem: Problem, deviations: Array) -> None:
        self.problem, self.pattern = problem, problem.pattern
        self.deviations = deviations
        self.units = problem.band.outer(np.tile(deviations, problem.band.n_times))
        self.squares = self.pattern.gather(self.units**2)

    def _shrink(self, pull: Array, rho: float) -> Array:
        above, below = self.problem.slopes
        self.parameters = (pull - np.minimum(np.maximum(pull, -below / rho), above / rho)) / self.squares
        return self.parameters


class _WithNorms(_Penalties):
    """The memory is the multiplier of the norms, and a pass is a step of projected gradient ascent on it."""

    def __init__(self, problem: Problem, deviations: Array, second: Norms) -> None:
        super().__init__(problem, deviations)
        self.second, self.D = second, second.matrix(self.pattern)
        self.DT = self.D.T.tocsr()
        # Gershgorin's bound on each group's curvature.
        curvatures = abs(self.D) @ (abs(self.DT) @ np.ones(self.D.shape[0]) / self.squares)
        self.curvatures = np.full(len(second.weights), np.finfo(float).eps * curvatures.max(initial=1e-100))
        np.maximum.at(self.curvatures, second.groups, curvatures)
        self.lengths = np.sqrt(self.curvatures)[second.groups]
        self.size = len(second.groups)
        # Where no two rows share a parameter, one pass is as good as many.
        self.n_passes = _PASSES if np.diff(self.DT.indptr).max() > 1 else 1

    def recall(self, start: Solution | None, rho: float) -> Array:
        return (
            np.zeros(self.size) if start is None or start.multiplier is None else start.multiplier * self.lengths / rho
        )

    def rescale(self, memory: Array, factor: float) -> None:
        memory /= factor

    def prox(self, target: Array, memory: Array, rho: float) -> tuple[Array, Array]:
        pull, steps = self.pattern.gather(target * self.units), np.sqrt(self.curvatures) / rho
        for _ in range(self.n_passes):
            point = memory + self.D @ self._shrink(pull - self.DT @ (memory / self.lengths), rho) / self.lengths
            self.z = self.second.prox(point, steps)
            memory = point - self.z
        self.multiplier = rho * memory / self.lengths
        return self.pattern.scatter(self._shrink(pull - self.DT @ (memory / self.lengths), rho)) * self.units, memory

    def certify(self) -> Solution:
        return self.problem.certify_coupled(self.parameters, self.z, self.multiplier)


class _WithTrace(_Penalties):
    """The memory is L, and a pass fits β and then L."""

    def __init__(self, problem: Problem, deviations: Array, second: Trace) -> None:
        super().__init__(problem, deviations)
        self.second, self.shape = second, Trace.shape(self.pattern)

    def recall(self, start: Solution | None, rho: float) -> Array:
        known = 0.0 if start is None or start.low_rank is None else start.low_rank
        return (np.zeros(self.shape) + known * np.outer(self.deviations, self.deviations)).ravel()

    def rescale(self, memory: Array, factor: float) -> None:
        pass

    def prox(self, target: Array, memory: Array, rho: float) -> tuple[Array, Array]:
        band, raised = self.problem.band, target.copy()
        band.blocks(raised, 0)[:] += memory.reshape(self.shape)
        strips = self.pattern.scatter(self._shrink(self.pattern.gather(raised * self.units), rho)) * self.units
        surplus = band.blocks(strips - target, 0)
        surplus = surplus if len(surplus) == self.shape[0] else surplus.mean(axis=0, keepdims=True)
        self.low_rank = self.second.prox(surplus, 1 / (rho * self.deviations**2))
        band.blocks(strips, 0)[:] -= self.low_rank
        return strips, self.low_rank.ravel()

    def certify(self) -> Solution:
        return self.problem.certify_coupled(self.parameters, self.low_rank / np.outer(self.deviations, self.deviations))


class _Splitting:
    """The state is one vector: a point among the likelihood's blocks, and then the penalties' memory."""

    def __init__(self, problem: Problem, start: Solution | None) -> None:
        self.band = band = problem.band
        n_numbers = band.n_cells if band.order == 0 else band.size**2
        require_memory(60 * n_numbers, f"A second penalty on {band.size:,} variables")
        deviations, second = np.sqrt(band.diagonal(problem.covariance).mean(axis=0)), problem.second
        assert second is not None
        self.penalties = (
            _WithNorms(problem, deviations, second)
            if isinstance(second, Norms)
            else _WithTrace(problem, deviations, second)
        )
        units = self.penalties.units
        shares = np.ones((1, 1)) if problem.shares is None else problem.shares[:, None]
        self.likelihood = likelihood = _Likelihood(
            self._blocks(problem.covariance / np.where(units > 0, units, 1.0)), shares
        )

        if start is None or np.isinf(start.objective):
            start, point = None, self._blocks(problem.pattern.scatter(problem.diagonal_guess()) * units)
        else:
            # The point that the likelihood's map sends to the start.
            point = self._blocks(start.strips() * units)
            likelihood.spectrum = np.linalg.eigvalsh(point)
            likelihood.rho = likelihood.balanced_rho()
            point += (likelihood.S - shares[:, :, None] * np.linalg.inv(point)) / likelihood.rho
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
        strips, following = self.penalties.prox(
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
        self.penalties.rescale(memory, factor)
        self.likelihood.rho *= factor
        return True
