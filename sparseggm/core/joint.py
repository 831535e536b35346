"""The Gaussian likelihood of all the variables at all the times at once.

    loss(Θ) = -logdet Θ + tr(SΘ)

For any positive definite W = S + Z, the least value of loss(Θ) + tr(ZΘ) is logdet W + dim (Banerjee, El Ghaoui
and d'Aspremont 2008). Beyond the band W is free, and the best choice is its completion (Dempster 1972).
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sparseggm.core.box import Box, shift_into
from sparseggm.core.information import hessian
from sparseggm.core.likelihood import Evaluation, Likelihood
from sparseggm.core.precision import Precision
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array, Band
from sparseggm.linalg.dense import dense_log_det
from sparseggm.linalg.sparse import log_det_by_blocks, log_det_product_bound


@dataclass(frozen=True, eq=False)
class JointLikelihood(Likelihood):
    """Independent blocks may have `group_weights`: their sizes over the mean size.

    Each block's logdet then counts by its weight, as its part of `covariance` already does.
    """

    band: Band
    covariance: Array
    group_weights: Array | None = None

    @property
    def weights(self) -> Array:
        return np.ones(self.band.n_times) if self.group_weights is None else self.group_weights

    def evaluate(self, matrix: Precision) -> Evaluation | None:
        try:
            factor = matrix.factor()
        except np.linalg.LinAlgError:
            return None
        loss = matrix.trace_with(self.covariance) - float(self.weights @ factor.log_dets)
        return Evaluation(loss, self.weights[:, None, None] * factor.covariance - self.covariance)

    def value(self, matrix: Precision) -> Evaluation:
        return Evaluation(matrix.trace_with(self.covariance) - float(self.weights @ matrix.log_dets))

    def dual_bound(self, dual: Array) -> float:
        W = self.covariance + dual
        if self.group_weights is None:
            return self.band.completion_log_det(W) + self.band.size
        pairs = zip(self.group_weights, W, strict=True)
        return sum(weight * dense_log_det(block / weight) for weight, block in pairs) + self.band.size

    def loss_and_bound(
        self, box: Box, rows: Array, columns: Array, values: Array, W: Array
    ) -> tuple[Evaluation, float]:
        """For a large sparse Θ without ties, and a packed W that is shifted into the box in place."""
        blocks, size = box.blocks, self.band.size
        trace = shift_into(box, W, rows, columns, values)
        log_det = log_det_by_blocks(blocks, rows, columns, values)
        side = blocks.size / size
        multiplying = 2e4 + len(values) * side / 3  # rough nanoseconds
        factorising = 8e3 * len(blocks.bounds) + blocks.size * (2 + side / 100)
        if multiplying < factorising and log_det > -np.inf:
            return Evaluation(trace - log_det), log_det_product_bound(rows, columns, values, blocks, W) - log_det + size
        return Evaluation(trace - log_det), sum(map(dense_log_det, blocks.squares(W))) + size

    def gradient_without_edges(self) -> Array:
        return self.covariance

    def largest_covariance(self, signed: bool) -> float:
        """Off the diagonal, and in size unless `signed`."""
        p = self.band.n_variables
        blocks = (block.ravel()[1:].reshape(p - 1, p + 1)[:, :p] for block in self.covariance)
        return float(max(max(each.max(initial=0.0), 0.0 if signed else -each.min(initial=0.0)) for each in blocks))

    def information(self, matrix: Precision) -> Array:
        H = hessian(matrix.pattern, matrix.factor(), matrix.cells)
        if self.group_weights is not None:  # The blocks are independent, so scaling the rows keeps H symmetric.
            H *= self.group_weights[self.band.positions(matrix.cells)[0] // self.band.n_variables, None]
        return H

    def score(self, solution: Solution, moments: Array, weight: float) -> Array:
        return solution.gather(moments.reshape(self.band.shape) - weight * solution.band_of_covariance)

    @property
    def moments(self) -> Array:  # type: ignore[override]
        return self.covariance

    def with_moments(self, moments: Array) -> Self:
        return replace(self, covariance=moments)

    def expression(self, scaled: Any, units: Array) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        trace = cp.sum(cp.multiply(self.band.to_dense(self.covariance) / units, scaled))
        if self.group_weights is None:
            return trace - cp.log_det(scaled), []
        blocks = np.split(np.arange(self.band.size), self.band.n_times)
        return trace - self.group_weights @ cp.hstack([cp.log_det(scaled[np.ix_(at, at)]) for at in blocks]), []

    def tilted(self, strips: Array) -> Self:
        return self.with_moments(self.covariance + strips)

    def cliques(self) -> Array:
        return self.band.cliques(self.covariance)
