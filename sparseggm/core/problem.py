"""The optimisation problem, and the one certificate that every solver must obtain.

    minimise  loss(Θ) + alpha · Σ w_ij |Θ_ij|    over Θ in a pattern

Any Z with |⟨T_k, Z⟩| ≤ alpha · c_k for each parameter k, whose weights sum to c_k, has ⟨Z, Θ⟩ below the penalty. So
the likelihood's `dual_bound` at Z lies below the optimum. The gap is the objective of the returned matrix minus that.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from sparseggm.core.likelihood import Evaluation, Likelihood
from sparseggm.core.pattern import Listed, Pattern
from sparseggm.core.penalty import Penalty
from sparseggm.core.precision import Precision
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array, Band
from sparseggm.linalg.lasso import nearest_slopes


class NoOptimumError(ValueError):
    """The objective falls without limit, so there is no matrix to return.

    Examples
    --------
    >>> from sparseggm import solve
    >>> solve([[1.0, 1.0], [1.0, 1.0]], alpha=0)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    sparseggm.core.problem.NoOptimumError: No optimum exists at alpha = 0: the covariance is singular ...
    """


@dataclass(frozen=True, eq=False)
class Problem:
    """A likelihood, a pattern and the penalties.

    With `non_negative`, every partial correlation must be at least zero: Θ_ij ≤ 0 off the diagonal.
    `constraints` maps a CVXPY expression for Θ to a list of further constraints. `coupling` is a second penalty.
    """

    likelihood: Likelihood
    pattern: Pattern
    alpha: float = 0.0
    non_negative: bool = False
    constraints: Callable[[Any], list[Any]] | None = None
    coupling: Penalty | None = None

    @property
    def band(self) -> Band:
        return self.pattern.band

    @property
    def is_lasso(self) -> bool:
        """Whether there is no second penalty and no extra constraint."""
        return self.constraints is None and self.coupling is None

    def at(self, alpha: float) -> "Problem":
        return replace(self, alpha=float(alpha))

    def unpenalised_part(self) -> "Problem":
        """The problem with every penalised parameter held at zero."""
        return replace(self, pattern=self.pattern.restricted_to(np.empty(0, dtype=np.int64)), alpha=0.0)

    @cached_property
    def statistics(self) -> Array:
        """⟨T_k, S⟩ for each parameter."""
        return self.pattern.gather(self.likelihood.covariance)

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        """The penalty's slope above and below zero, for each parameter."""
        below = self.alpha * self.pattern.parameter_weights
        return np.where(self.pattern.on_diagonal, 0.0, np.inf) if self.non_negative else below, below

    def diagonal_guess(self) -> Array:
        """The parameters of independent variables."""
        pattern = self.pattern
        return np.divide(pattern.counts, self.statistics, out=np.zeros(len(pattern.counts)), where=pattern.on_diagonal)

    def subgradient(self, parameters: Array, wanted: Array) -> Array:
        """The penalty's subgradient at `parameters` that lies nearest to `wanted`."""
        slopes = np.empty(len(parameters))
        nearest_slopes(parameters, wanted, *self.slopes, slopes)
        return slopes

    def feasible(self, parameters: Array, dual: Array, tilt: Array | float = 0.0) -> Array:
        """Shift each parameter's cells of `dual` equally, until their sum less `tilt` is a subgradient."""
        sums = self.pattern.gather(dual) - tilt
        return dual + self.pattern.scatter((self.subgradient(parameters, sums) - sums) / self.pattern.counts)

    def matrix(self, parameters: Array, **parts: Any) -> Precision:
        kept = parameters.nonzero()[0]
        return Precision(
            pattern=self.pattern, cells=self.pattern.representatives[kept], values=parameters[kept], **parts
        )

    def certify(self, parameters: Array, evaluation: Evaluation | None = None) -> Solution:
        """Θ(β) with its gap. A solver that has already evaluated the likelihood there passes that on."""
        matrix = self.matrix(parameters)
        if (evaluation := evaluation or self.likelihood.evaluate(matrix)) is None:
            return self.solution(matrix, Evaluation(np.inf), -np.inf)
        bound = self.likelihood.lower_bound(matrix, evaluation.dual, partial(self.feasible, parameters))
        return self.solution(matrix, evaluation, bound)

    def certify_coupled(self, parameters: Array, z: Array, multiplier: Array | None = None) -> Solution:
        """`certify` with a second penalty, whose argument is z and whose subgradient there is `multiplier`."""
        assert self.coupling is not None
        terms = self.coupling.settle(self.pattern, parameters, z, multiplier)
        matrix = self.matrix(terms.parameters, low_rank=terms.low_rank, classes=terms.classes)
        if (evaluation := self.likelihood.evaluate(matrix)) is None:
            return self.solution(matrix, Evaluation(np.inf), -np.inf)
        feasible = partial(self.feasible, terms.parameters, tilt=terms.tilt)
        bound = self.likelihood.dual_bound(self.coupling.dual_point(matrix, evaluation.dual, feasible))
        return replace(self.solution(matrix, evaluation, bound - terms.conjugate), multiplier=terms.multiplier)

    def solution(self, matrix: Precision, evaluation: Evaluation, bound: float) -> Solution:
        """The matrix with its objective, and its gap to a lower `bound` on the optimum."""
        norm = float(self.pattern.weights_of(matrix.cells) @ np.abs(matrix.values))
        objective = evaluation.loss + self.alpha * norm + (0.0 if self.coupling is None else self.coupling.cost(matrix))
        return self.likelihood.solution_type(
            pattern=self.pattern,
            cells=matrix.cells,
            values=matrix.values,
            low_rank=matrix.low_rank,
            classes=matrix.classes,
            alpha=self.alpha,
            objective=objective,
            # Rounding can push a gap below zero, and then its size is the precision that was reached.
            gap=abs(objective - bound) if np.isfinite(objective - bound) else np.inf,
            loss=evaluation.loss,
            dual=evaluation.dual if self.likelihood.starts_from_dual else None,
            norm=norm,
        )

    def refuse_if_degenerate(self) -> None:
        """Called on signs that the objective is unbounded: raise, unless the data prove that it is not."""
        cliques = self.likelihood.cliques()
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

    def alpha_max(self, gradient: Array) -> float:
        """The least alpha that holds every penalised parameter at zero, where the loss has this gradient."""
        if isinstance(listed := self.pattern.weights, Listed):
            gradient, weights = gradient.ravel()[listed.cells], listed.weights
        elif self.pattern.ties is not None:
            gradient, weights = self.pattern.gather(gradient), self.pattern.parameter_weights
        else:
            weights = self.pattern.cell_weights
        penalised = (weights > 0) & (weights < np.inf)
        ratios = gradient[penalised] / weights[penalised]
        return float((ratios if self.non_negative else np.abs(ratios)).max(initial=0.0))
