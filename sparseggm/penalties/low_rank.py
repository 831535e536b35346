"""Hidden variables. Here z is no function of Θ but a variable of its own: the blocks of L."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh

from sparseggm.core.pattern import Pattern
from sparseggm.core.penalty import ConicForm, Penalty, Terms
from sparseggm.core.precision import Precision
from sparseggm.core.proximal import ProximalStep, SoftThreshold
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.linalg.dense import nearest_semidefinite, range_basis

_PROJECTIONS = 8


@dataclass(frozen=True)
class LowRank(Penalty):
    """Hidden variables: the precision is a sparse matrix minus a low-rank L ⪰ 0, whose trace is penalised.

    In a time course L acts within each time, and is the same at all times if the model is stationary.

    Parameters
    ----------
    strength : float, sequence of float or None, default=None
        A number is used as it is. The estimators search a sequence, and tune None together with alpha.

    References
    ----------
    Chandrasekaran, Parrilo and Willsky (2012). Latent variable graphical model selection via convex optimization.
    Annals of Statistics 40, 1935-1967.

    Examples
    --------
    >>> from sparseggm import solve
    >>> solution = solve(0.5 + 0.5 * np.eye(6), alpha=0.1, penalty=LowRank(0.1))
    >>> solution.n_edges, solution.ranks.tolist()
    (0, [1])
    """

    has_information = False

    @property
    def name(self) -> str:
        return "low-rank"

    def typical_strength(self, n: float) -> float:
        return float(np.sqrt(self.band.n_variables / n))

    def value(self, z: Array) -> float:
        return float(np.einsum("tii->", z)) * self.band.n_times / len(z)

    def prox(self, z: Array, steps: Array) -> Array:
        """`steps` has one entry for each variable, which is how scaling L by a diagonal matrix acts."""
        result = np.empty_like(z)
        for block, out in zip(z - np.diag(steps), result, strict=True):
            eigenvalues, vectors = eigh(block, subset_by_value=(0, np.inf), check_finite=False)
            loadings = vectors * np.sqrt(eigenvalues)
            out[:] = loadings @ loadings.T
        return result

    def cost(self, matrix: Precision) -> float:
        return 0.0 if matrix.low_rank is None else self.weight * self.value(matrix.low_rank)

    def settle(self, pattern: Pattern, parameters: Array, z: Array, multiplier: Array | None) -> Terms:
        return Terms(parameters, low_rank=z)

    def dual_point(self, matrix: Precision, dual: Array, feasible: Callable[[Array], Array]) -> Array:
        """Move Z, within its box, until Z + strength · I ⪰ 0.

        Shrinking it alone would cost the gap as much as its error. First making that matrix vanish on the
        range of L, as it does at the optimum, leaves only the square of that.
        """
        assert matrix.low_rank is not None

        def slack(strips: Array) -> Array:
            return _within_times(matrix.pattern, strips) + self.weight * np.eye(self.band.n_variables)

        bases, dual = [range_basis(block) for block in matrix.low_rank], feasible(dual)
        for _ in range(_PROJECTIONS):
            pairs = zip(bases, slack(dual), strict=True)
            self.band.blocks(dual, 0)[:] -= [U @ (U.T @ block @ U) @ U.T for U, block in pairs]
            dual = feasible(dual)
        deficit = max(-np.linalg.eigvalsh(slack(dual)).min(), 0.0)
        return dual * (self.weight / (self.weight + deficit) if deficit else 1.0)

    def proximal_step(self, lasso: SoftThreshold) -> ProximalStep:
        return _Alternating(lasso, self)

    def conic_form(self, pattern: Pattern, parameters: Any) -> ConicForm:
        import cvxpy as cp

        n_times, p, _ = self.band.shape
        blocks = [cp.Variable((p, p), symmetric=True) for _ in range(1 if pattern.is_stationary else n_times)]
        cones = [block >> 0 for block in blocks]
        marks = np.arange(n_times) % len(blocks) == np.arange(len(blocks))[:, None]
        hidden = sum(cp.kron(np.diag(mark), block) for mark, block in zip(marks, blocks, strict=True))

        def read() -> tuple[Array, None]:
            pairs = zip(blocks, cones, strict=True)
            return np.array([nearest_semidefinite(L.value - cone.dual_value) for L, cone in pairs]), None

        # One strip that serves all times is wider than it is high.
        width = self.band.width if n_times == 1 else self.band.size
        return ConicForm(self.weight * cp.trace(hidden), cones, read, hidden @ np.eye(self.band.size, width))


def _within_times(pattern: Pattern, strips: Array) -> Array:
    """The diagonal blocks, or their mean where one L serves all times."""
    blocks = pattern.band.blocks(strips, 0)
    return blocks.mean(axis=0, keepdims=True) if pattern.is_stationary else blocks


class _Alternating(ProximalStep):
    """The memory is L on the correlation scale, and a pass fits β and then L."""

    def __init__(self, lasso: SoftThreshold, penalty: LowRank) -> None:
        self.lasso, self.penalty = lasso, penalty
        self.units = _within_times(lasso.pattern, lasso.units)

    def recall(self, start: Solution | None, rho: float) -> Array:
        return ((0.0 if start is None or start.low_rank is None else start.low_rank) * self.units).ravel()

    def rescaled(self, memory: Array, factor: float) -> Array:
        return memory

    def __call__(self, target: Array, memory: Array, rho: float) -> tuple[Array, Array]:
        lasso, band, raised = self.lasso, self.penalty.band, target.copy()
        band.blocks(raised, 0)[:] += memory.reshape(self.units.shape)
        self.parameters = lasso(lasso.correlate(raised), rho)
        strips = lasso.pattern.scatter(self.parameters) * lasso.units
        steps = self.penalty.weight / (rho * lasso.deviations**2)
        low_rank = self.penalty.prox(_within_times(lasso.pattern, strips - target), steps)
        band.blocks(strips, 0)[:] -= low_rank
        self.z = low_rank / self.units
        return strips, low_rank.ravel()
