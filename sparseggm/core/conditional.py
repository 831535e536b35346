"""The likelihood of each time given those before it, for a stationary chain (after Songsiri and Vandenberghe 2010).

The parameters are the blocks Θ = (Θ_0, ..., Θ_k) of the precision of an endless chain. With C the second moment of
the N windows of k + 1 times, and K the last diagonal block of a matrix X of that side,

    loss(Θ) = min  -(1 - μ) logdet K - μ logdet X + tr(CX)    over X ≻ 0 whose block diagonals sum to Θ

At μ = 0 that is the loss of an autoregression. μ = 1/N keeps X inside its cone, at the weight of one window. For any
positive definite W = C + Toeplitz(Z), the least value of loss(Θ) + ⟨Z, Θ⟩ is

    logdet W - (1 - μ) logdet W_past + p + μkp(1 - log μ)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from sparseggm.core.autoregression import Autoregression
from sparseggm.core.likelihood import Evaluation, Likelihood
from sparseggm.core.precision import Precision
from sparseggm.core.solution import Solution
from sparseggm.core.tangent import Tangent
from sparseggm.core.window import DualPoint
from sparseggm.linalg.band import Array, Toeplitz
from sparseggm.runtime.memory import require_memory

_MAX_STEPS = 60
# Rounding hides a gain this small.
_ROUNDING = 1e-8
# A long step must keep W positive definite this many times as far: near the boundary the next one is hard.
_MARGIN = 1.3
# The most numbers in one stack of matrices.
_BATCH = 2**21


@dataclass(frozen=True, eq=False)
class WindowLikelihood(Likelihood):
    """Any likelihood that needs only `moments`, which is C, and the number of windows."""

    band: Toeplitz
    moments: Array
    n_windows: float

    @cached_property
    def covariance(self) -> Array:  # type: ignore[override]
        return self.band.from_dense(self.moments)

    def cliques(self) -> Array:
        return self.moments[None]

    def gradient_without_edges(self) -> None:
        return None

    def tilted(self, strips: Array) -> Self:
        return replace(self, moments=self.moments + self.band.unfold(strips[0]))

    def with_moments(self, moments: Array) -> Self:
        return replace(self, moments=moments)

    def own_innovations(self) -> Array:
        """The variance of each variable given its own past."""
        p, n_times = self.band.n_variables, self.band.order + 1
        own = np.einsum("aibi->iab", self.moments.reshape(n_times, p, n_times, p))
        ridge = 1e-10 * self.variances[:, None, None] * np.eye(n_times)
        return 1 / np.linalg.inv(own + ridge)[:, -1, -1]


@dataclass(frozen=True, eq=False)
class ConditionalLikelihood(WindowLikelihood):
    """With `clusters`, a label for each variable, the moments and the pattern are zero between different labels."""

    clusters: Array | None = None

    starts_from_dual = True

    @property
    def barrier(self) -> float:
        """μ."""
        return 1 / max(self.n_windows, 2)

    def point(self, dual: Array) -> DualPoint | None:
        try:
            return DualPoint(self.band, self.moments, self.barrier, dual)
        except np.linalg.LinAlgError:
            return None

    def point_near(self, dual: Array | None) -> DualPoint:
        """The point at `dual`, or at as small a ridge on it as keeps W well inside its cone."""
        if dual is not None and (point := self.point(dual)):
            return point
        ridge = np.zeros(self.band.shape)
        self.band.diagonal(ridge)[:] = self.own_innovations() * (1.0 if dual is None else 0.01)
        start = 0.0 if dual is None else dual
        while self.point(start + ridge / 2) is None:
            ridge *= 4
        return DualPoint(self.band, self.moments, self.barrier, start + ridge)

    def advance(self, point: DualPoint, step: Array, gain: float, cost: Callable[[Array], float]) -> DualPoint | None:
        """Backtrack along a Newton step for `value` less `cost`, whose slope is `gain`. None if there is no way up."""
        length, start = 1.0, point.value - cost(point.dual)
        while length > 1e-10:
            trial = point.dual + length * step
            is_interior = length * gain < 0.05 * self.barrier or self.point(point.dual + _MARGIN * length * step)
            moved = self.point(trial) if is_interior else None
            if moved and (gain < _ROUNDING or moved.value - cost(trial) >= start + 0.1 * length * gain):
                return moved
            length *= 0.7
        return None

    def maximise(self, strips: Array, start: Array | None, ridge: Array | float = 0.0) -> DualPoint | None:
        """The point whose X sums to `strips` + ridge · Z; None if there is none."""
        point: DualPoint | None = self.point_near(start)
        for _ in range(_MAX_STEPS):
            assert point is not None
            gradient = self.band.fold(point.primal)[None] - strips - ridge * point.dual
            step, residual = np.zeros(self.band.shape), gradient.copy()
            point.conjugate_gradients(
                step, residual, lambda part: part, partial(self.band.inner, step, gradient), ridge
            )
            gain = self.band.inner(step, gradient)
            point = self.advance(point, step, gain, lambda Z: self.band.inner(strips + ridge * Z / 2, Z))
            if point is None or gain < 1e-7 * self.barrier**0.5:
                return point
        return None

    def evaluate(self, matrix: Precision) -> Evaluation | None:
        strips = matrix.strips()
        point = self.maximise(strips, getattr(matrix, "dual", None))
        return None if point is None else self.evaluate_near(point, point.primal, strips, point.dual)

    def evaluate_near(self, point: DualPoint, X: Array, strips: Array, dual: Array) -> Evaluation | None:
        """The loss at an X whose sums are first made exactly `strips`. It is a true upper bound, however rough X is."""
        X, p = X + point.tangent.lift(strips[0] - self.band.fold(X)), self.band.n_variables
        # With the present first, Cholesky's factor holds both determinants.
        lower, failed = lapack.dpotrf(np.roll(X, p, axis=(0, 1)), lower=True)
        if failed:
            return None
        logs = 2 * np.log(lower.diagonal())
        loss = float(np.vdot(self.moments, X) - logs[:p].sum() - self.barrier * logs[p:].sum())
        return Evaluation(loss, dual)

    def dual_bound(self, dual: Array) -> float:
        return point.value if (point := self.point(dual)) else -np.inf

    def _tangent(self, matrix: Precision) -> Tangent:
        q = self.band.width - self.band.n_variables
        process = getattr(matrix, "autoregression", None) or Autoregression.of_chain(self.band, matrix.strips()[0])
        return Tangent(process, self.moments[:q, :q], accuracy=1e-14)

    def information(self, matrix: Precision) -> Array:
        pattern, tangent, count = matrix.pattern, self._tangent(matrix), len(matrix.cells)
        require_memory(2 * count**2, f"The information matrix of {count:,} parameters")
        numbers, rows = pattern.labels.ravel()[matrix.cells], []
        for some in np.array_split(numbers, 1 + count * self.moments.size // _BATCH):
            products = tangent.information((pattern.labels == some[:, None, None]).astype(float))
            rows += [pattern.gather(product[None])[numbers] for product in products]
        return (np.array(rows) + np.transpose(rows)) / 2

    def score(self, solution: Solution, moments: Array, weight: float) -> Array:
        tangent, p = self._tangent(solution), self.band.n_variables
        moments = moments.copy()
        moments[-p:, -p:] -= weight * tangent.noise
        return solution.gather(tangent.lower(moments))

    def expression(self, scaled: Any, units: Array) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        p, width, mu = self.band.n_variables, self.band.width, self.barrier
        X = cp.Variable((width, width), symmetric=True)
        loss = cp.sum(cp.multiply(self.moments / self.band.unfold(units), X))
        sums = [
            sum(X[start : start + p, start + lag : start + lag + p] for start in range(0, width - lag, p))
            for lag in range(0, width, p)
        ]
        upper = np.nonzero(np.triu(np.ones((p, width))))
        return loss - (1 - mu) * cp.log_det(X[-p:, -p:]) - mu * cp.log_det(X), [cp.hstack(sums)[upper] == scaled[upper]]
