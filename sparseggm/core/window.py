"""A dual point of the conditional likelihood, and the derivatives there.

W = C + Toeplitz(Z) is a covariance of one window. Its regression of the present on the past is an autoregression
(A, K), and with P the inverse of its past block, the primal matrix that it implies is X = GᵀKG + μP. Every method
takes strips, or a stack of them.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import lapack

from sparseggm.core.autoregression import Autoregression
from sparseggm.core.information import hessian_workspace, write_hessian
from sparseggm.core.pattern import Entries, Pattern, untied_representatives
from sparseggm.core.tangent import Tangent
from sparseggm.linalg.band import Array, Band, Toeplitz

_MAX_CG_STEPS = 300


class DualPoint:
    """Raises `LinAlgError` unless W is positive definite."""

    def __init__(self, band: Toeplitz, moments: Array, barrier: float, dual: Array) -> None:
        self.band, self.barrier, self.dual = band, barrier, dual
        self.W, self.q = moments + band.unfold(dual[0]), band.width - band.n_variables
        self._lower, failed = lapack.dpotrf(self.W, lower=True)
        if failed:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        logs, q = 2 * np.log(self._lower.diagonal()), self.q
        self.value = float(logs[q:].sum() + band.n_variables + barrier * (logs[:q].sum() + q * (1 - np.log(barrier))))

    @cached_property
    def _roots(self) -> tuple[Array, Array]:
        """The inverse Cholesky factors of the past's covariance and of the innovations'."""
        past, present = self._lower[: self.q, : self.q], self._lower[self.q :, self.q :]
        return lapack.dtrtri(past, lower=True)[0], lapack.dtrtri(present, lower=True)[0]

    @cached_property
    def process(self) -> Autoregression:
        past, present = self._roots
        return Autoregression(self._lower[self.q :, : self.q] @ past, present.T @ present)

    @cached_property
    def _past_precision(self) -> Array:
        return self._roots[0].T @ self._roots[0]

    @cached_property
    def primal(self) -> Array:
        """X. Its block diagonal sums are the gradient of `value` in Z."""
        A, K = self.process.slopes, self.process.precision
        return self._outer(K, -K @ A, self.barrier * self._past_precision, 0.0)

    def _outer(self, present: Array, across: Array, past: Array, linked: Array | float) -> Array:
        """The symmetric matrix GᵀMG + GᵀN + NᵀG + past, from M = `present`, N = `linked` and `across` = N - MA."""
        q, matrix = self.q, np.empty((*present.shape[:-2], *self.W.shape))
        half = self.process.slopes.T @ (across + linked)
        matrix[..., :q, :q] = past - (half + half.mT) / 2
        matrix[..., q:, :q], matrix[..., :q, q:], matrix[..., q:, q:] = across, across.mT, present
        return matrix

    def fall(self, change: Array) -> Array:
        """How X falls as Z grows by `change`, to first order."""
        A, K, P, q = self.process.slopes, self.process.precision, self._past_precision, self.q
        T = self.band.unfold(change)
        rows = K @ (T[..., q:, :] - A @ T[..., :q, :])
        present, linked = (rows[..., q:] - rows[..., :q] @ A.T) @ K, rows[..., :q] @ P
        present = (present + present.mT) / 2
        return self._outer(present, linked - present @ A, self.barrier * (P @ T[..., :q, :q] @ P), linked)

    def curvature(self, change: Array) -> Array:
        """Minus the Hessian of `value`, applied to a change in Z."""
        return self.band.fold(self.fall(change))

    def hessian(self) -> Array:
        """`curvature` as a matrix, over the distinct cells of the strip."""
        table, past = _window_table(self.band), np.zeros(self.W.shape)
        past[: self.q, : self.q] = self._past_precision
        chosen, workspace = np.arange(len(table.starts) - 1), hessian_workspace(len(past), table)
        whole, part = np.empty((2, len(chosen), len(chosen)))
        write_hessian(self.process.window_precision + past, table, chosen, whole, workspace)
        write_hessian(past, table, chosen, part, workspace)
        return whole - (1 - self.barrier) * part

    @cached_property
    def tangent(self) -> Tangent:
        """Its information nearly inverts `curvature`. W's own autoregression would serve only if it were stable."""
        try:
            process = Autoregression.of_chain(self.band, self.band.fold(self.primal), accuracy=1e-3)
        except np.linalg.LinAlgError:  # Rounding, where W is nearly singular.
            process = Autoregression(0 * self.process.slopes, self.process.precision)
        return Tangent(process, self.W[: self.q, : self.q], accuracy=0.1 * self.band.n_variables**0.5)

    def conjugate_gradients(
        self,
        step: Array,
        residual: Array,
        project: Callable[[Array], Array],
        gain: Callable[[], float],
        ridge: Array | float = 0.0,
        floor: float = 0.0,
        budget: int = _MAX_CG_STEPS,
    ) -> int:
        """Move Z's `step` within the range of `project`, until what that leaves of the `residual` is negligible.

        That is beside the square of the `gain` so far, which is Newton's own error, or else below `floor`.
        `residual` falls by the curvature of each move, with any `ridge`. Both change in place. Returns the steps taken.
        """
        direction, last = np.zeros(step.shape), np.inf
        for n_steps in range(budget):
            projected = project(residual)
            preconditioned = projected / ridge if np.ndim(ridge) else project(self.tangent.information(projected))
            norm, gained = self.band.inner(projected, preconditioned), gain()
            if norm <= max(0.01 * gained * min(gained, 1.0), floor):
                return n_steps
            direction = preconditioned + norm / last * direction
            curved = self.curvature(direction) + ridge * direction
            if not (curvature := self.band.inner(direction, curved)) > 0:
                break
            step += norm / curvature * direction
            residual -= norm / curvature * curved
            last = norm
        return budget


@lru_cache(maxsize=4)
def _window_table(band: Toeplitz) -> Entries:
    """Each distinct cell of the strip, with all the entries of a window that repeat it."""
    return Pattern(Band(band.width), ties=band.unfold(untied_representatives(band)[0])[None].astype(int)).table
