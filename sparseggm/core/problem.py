"""The optimisation problem, and the one certificate that every solver must obtain.

    minimise  -logdet Θ + tr(SΘ) + alpha · Σ w_ij |Θ_ij|    over positive definite Θ in a pattern

Any positive definite W with |⟨T_k, W - S⟩| ≤ alpha · c_k for each parameter k, whose weights sum to c_k,
gives the lower bound logdet W + dim. The gap is the objective of the returned matrix minus that bound.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from sparseggm.core.box import Box, shift_into
from sparseggm.core.couplings import Norms, Trace
from sparseggm.core.pattern import Pattern
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array, Band
from sparseggm.linalg.dense import dense_log_det
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.lasso import nearest_slopes
from sparseggm.linalg.sparse import log_det_product_bound, sparse_log_det


class NoOptimumError(ValueError):
    """The objective falls without limit, so there is no matrix to return."""


@dataclass(frozen=True, eq=False)
class Problem:
    """A covariance (as strips), a pattern and a penalty.

    With `non_negative`, every partial correlation must be at least zero: Θ_ij ≤ 0 off the diagonal.
    `constraints` maps a CVXPY expression for Θ to a list of further constraints. `second` is a second
    penalty. With it, independent blocks may have unequal `shares` of the samples, whose mean is 1; each block's
    logdet is then weighted by its share, as its part of `covariance` already is.
    """

    covariance: Array
    pattern: Pattern
    alpha: float = 0.0
    non_negative: bool = False
    constraints: Callable[[Any], list[Any]] | None = None
    second: Norms | Trace | None = None
    shares: Array | None = None

    @property
    def band(self) -> Band:
        return self.pattern.band

    @property
    def is_lasso(self) -> bool:
        """Whether there is no second penalty and no extra constraint."""
        return self.constraints is None and self.second is None

    def at(self, alpha: float) -> "Problem":
        return Problem(
            self.covariance, self.pattern, float(alpha), self.non_negative, self.constraints, self.second, self.shares
        )

    @cached_property
    def statistics(self) -> Array:
        """⟨T_k, S⟩ for each parameter: all that the objective needs from the data."""
        return self.pattern.gather(self.covariance)

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        """The penalty's slope above and below zero, for each parameter."""
        below = self.alpha * self.pattern.parameter_weights
        return np.where(self.pattern.on_diagonal, 0.0, np.inf) if self.non_negative else below, below

    def dense_dual(self) -> tuple[Array, Array, float]:
        """Without ties: S, how far each entry of W may lie from it, and whether that holds above S too.

        The limits are one row if all rows are alike.
        """
        band, weights, two_sided = self.band, self.pattern.weights, float(not self.non_negative)
        S = band.to_dense(self.covariance)
        if weights is None and band.n_times == 1:
            return S, np.full((1, band.size), self.alpha), two_sided
        weights = self.pattern.cell_weights
        limits = self.alpha * weights if self.alpha > 0 else np.where(np.isinf(weights), np.inf, 0.0)
        return S, band.to_dense(limits, outside=np.inf), two_sided

    def diagonal_guess(self) -> Array:
        """The best parameters with no edges."""
        pattern = self.pattern
        return np.divide(pattern.counts, self.statistics, out=np.zeros(len(pattern.counts)), where=pattern.on_diagonal)

    def linear_part(self, parameters: Array) -> float:
        """tr(SΘ) plus the penalty. It equals dim at the optimum."""
        return float(self.statistics @ parameters + self.slopes[1] @ np.abs(parameters))

    def subgradient(self, parameters: Array, wanted: Array) -> Array:
        """The penalty's subgradient at `parameters` that lies nearest to `wanted`."""
        slopes = np.empty(len(parameters))
        nearest_slopes(parameters, wanted, *self.slopes, slopes)
        return slopes

    def certify(self, parameters: Array, inverse: Array, log_det: float) -> Solution:
        """Judge Θ(β), given its log-determinant and its inverse: as strips, or as one strip that holds it whole."""
        pattern = self.pattern if len(inverse) == self.band.n_times else self.pattern.whole
        dual_log_det = pattern.band.completion_log_det(self._dual_point(pattern, parameters, inverse, self.statistics))
        kept, trace = parameters.nonzero()[0], float(self.statistics @ parameters)
        return self._solution(self.pattern.leaders[kept], parameters[kept], log_det, trace, dual_log_det)

    def _dual_point(self, pattern: Pattern, parameters: Array, guess: Array, statistics: Array) -> Array:
        """Shift each parameter's cells of `guess` equally, until it meets the dual's constraint."""
        excess = pattern.gather(guess) - statistics
        return guess + pattern.scatter((self.subgradient(parameters, excess) - excess) / pattern.counts)

    def certify_coupled(self, parameters: Array, z: Array, multiplier: Array | None = None) -> Solution:
        """`certify` with a second penalty, whose argument is z and whose subgradient there is `multiplier`."""
        pattern, second, statistics = self.pattern, self.second, self.statistics
        low_rank, classes = z if isinstance(second, Trace) else None, None
        if isinstance(second, Norms):
            assert multiplier is not None
            parameters, multiplier = (second.settle(pattern, parameters, z), multiplier - second.prox(multiplier, 1.0))
            statistics = statistics + second.matrix(pattern).T @ multiplier
            classes = second.classes(pattern, second.D @ pattern.scatter(parameters).ravel() == 0)[:-1][parameters != 0]
        cells, values = pattern.leaders[parameters != 0], parameters[parameters != 0]
        shares = np.ones(self.band.n_times) if self.shares is None else self.shares
        try:
            factor = Factor(self.band, pattern.strips(cells, values, low_rank))
        except np.linalg.LinAlgError:
            return self._solution(cells, values, -np.inf, 0.0, -np.inf)
        W = self._dual_point(pattern, parameters, factor.covariance * shares[:, None, None], statistics)
        if isinstance(second, Trace):
            into_box = partial(self._dual_point, pattern, parameters, statistics=np.zeros_like(statistics))
            W = self.covariance + second.dual_point(pattern, z, W - self.covariance, into_box)
        if self.shares is None:
            dual_log_det = self.band.completion_log_det(W)
        else:
            dual_log_det = sum(share * dense_log_det(block / share) for share, block in zip(shares, W, strict=True))
        trace = pattern.trace(cells, values, self.covariance, low_rank)
        extra = self.second_value(cells, values, low_rank)
        solution = self._solution(cells, values, float(shares @ factor.log_dets), trace, dual_log_det, extra)
        return replace(solution, low_rank=low_rank, multiplier=multiplier, classes=classes)

    def second_value(self, cells: Array, values: Array, low_rank: Array | None) -> float:
        if isinstance(self.second, Norms):
            return self.second.value(self.pattern, self.pattern.parameters(cells, values))
        return 0.0 if self.second is None or low_rank is None else self.second.value(self.pattern, low_rank)

    def log_det(self, cells: Array, values: Array, low_rank: Array | None = None) -> float:
        """logdet Θ, weighted by any shares; -inf unless Θ is positive definite."""
        if self.band.n_times == 1 and low_rank is None:
            entries, owners = self.pattern.entries(cells)
            return sparse_log_det(self.band.size, *self.band.positions(entries), values[owners])
        try:
            factor = Factor(self.band, self.pattern.strips(cells, values, low_rank))
        except np.linalg.LinAlgError:
            return -np.inf
        return factor.log_det if self.shares is None else float(self.shares @ factor.log_dets)

    def certify_untied(self, box: Box, rows: Array, columns: Array, values: Array, W: Array) -> Solution:
        """`certify` without a table of parameters, for large sparse solutions. Shifts the packed `W` in place."""
        blocks = box.blocks
        trace = shift_into(box, W, rows, columns, values)
        log_det = sparse_log_det(self.band.size, rows, columns, values)
        side = blocks.size / self.band.size
        multiplying = 2e4 + len(values) * side / 3  # rough nanoseconds
        factorising = 8e3 * len(blocks.bounds) + blocks.size * (2 + side / 100)
        if multiplying < factorising and log_det > -np.inf:
            dual_log_det = log_det_product_bound(rows, columns, values, blocks, W) - log_det
        else:
            dual_log_det = sum(map(dense_log_det, blocks.squares(W)))
        return self._solution(self.band.cells(rows, columns), values, log_det, trace, dual_log_det)

    def _solution(
        self, cells: Array, values: Array, log_det: float, trace: float, dual_log_det: float, extra: float = 0.0
    ) -> Solution:
        norm = float(self.pattern.weights_of(cells) @ np.abs(values))
        objective = trace - log_det + self.alpha * norm + extra
        gap = objective - dual_log_det - self.band.size
        return Solution(
            pattern=self.pattern,
            cells=cells,
            values=values,
            alpha=self.alpha,
            objective=objective,
            # Rounding can push a gap below zero, and then its size is the precision that was reached.
            gap=abs(gap) if np.isfinite(gap) else np.inf,
            loss=trace - log_det,
            log_det=log_det,
            norm=norm,
        )

    def refuse_if_degenerate(self) -> None:
        """Called on signs that the objective is unbounded: raise, unless S proves that it is not."""
        cliques = self.band.cliques(self.covariance)
        scale = np.sqrt(np.maximum(cliques.diagonal(axis1=1, axis2=2), np.finfo(float).tiny))
        least = np.linalg.eigvalsh(cliques / scale[:, :, None] / scale[:, None, :]).min()
        if least < -1e-6:
            cause = f"indefinite (an eigenvalue of its correlations is {least:.3g})"
            remedy = "Raise alpha, or replace the covariance by the nearest positive semidefinite one."
        elif least < 1e-14 * self.band.width and (self.alpha == 0 or self.pattern.has_exempt_edges):
            cause = "singular (too few samples, or collinear variables)"
            remedy = "Use a positive alpha, fewer unpenalised edges, more ties or more samples."
        else:
            return
        raise NoOptimumError(f"No optimum exists at alpha = {self.alpha:g}: the covariance is {cause}. {remedy}")

    def unpenalised_part(self) -> "Problem":
        """The problem with every penalised parameter held at zero."""
        return replace(self, pattern=self.pattern.reweighted(np.empty(0, dtype=np.int64), np.empty(0)), alpha=0.0)

    def least_alpha_that_keeps(self, null: Solution | None) -> float:
        """The alpha above which the solution stays `null`, the optimum of `unpenalised_part`.

        None stands for a diagonal solution.
        """
        pull = self.covariance if null is None else self.covariance - null.factor().covariance
        if self.pattern.ties is None and self.pattern.weights is None and self.band.order == 0:
            return max(_largest_off_diagonal(block, self.non_negative) for block in pull)
        weights = self.pattern.cell_weights
        if self.pattern.ties is not None:
            pull, weights = self.pattern.gather(pull), self.pattern.parameter_weights
        penalised = (weights > 0) & (weights < np.inf)
        ratios = pull[penalised] / weights[penalised]
        return float((ratios if self.non_negative else np.abs(ratios)).max(initial=0.0))


def _largest_off_diagonal(matrix: Array, signed: bool) -> float:
    p = len(matrix)
    off_diagonal = matrix.ravel()[1:].reshape(p - 1, p + 1)[:, :p]
    return float(max(off_diagonal.max(initial=0.0), 0.0 if signed else -off_diagonal.min(initial=0.0)))
