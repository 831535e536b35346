"""Factorise a block-banded precision matrix, at a cost linear in the number of times.

Eliminating the times in order writes Θ = Σ_t R_tᵀ D_t R_t with R_t = [I, B_t]: given the next k times z,
the variables at time t have mean -B_t z and precision D_t. The band of Θ⁻¹ follows by a recursion
backwards in time, and its derivative by differentiating both recursions.
"""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
from scipy.linalg import lapack

from sparseggm.linalg.band import Array, Band
from sparseggm.linalg.dense import add_multiple
from sparseggm.runtime.jit import kernel

Recursion = Callable[[Array, Array, Array], None]

_CACHED_CELLS = 20_000


class Factor:
    """The factorisation of a positive definite Θ. Raises `LinAlgError` for any other matrix."""

    def __init__(self, band: Band, strips: Array) -> None:
        p, q = band.n_variables, band.width - band.n_variables
        self.band = band
        self._pivots = np.empty((band.n_times, p, p))  # D
        self._roots = np.empty((band.n_times, p, p))  # L⁻¹, where D = L Lᵀ
        whitened = np.empty((band.n_times, p, q))  # Lᵀ B
        front = np.zeros((band.width, band.width))
        for t, strip in enumerate(strips):
            front[:p] += strip
            self._pivots[t] = front[:p, :p]
            lower, failed = lapack.dpotrf(front[:p, :p], lower=True)
            if failed:
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            self._roots[t] = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
            half = np.matmul(self._roots[t], front[:p, p:], out=whitened[t])
            carried = front[p:, p:] - half.T @ half
            front[:] = 0
            front[:q, :q] = carried
        self._regressions = self._roots.mT @ whitened  # B
        self.log_dets = -2 * np.log(self._roots.diagonal(axis1=1, axis2=2)).sum(axis=1)  # of each D
        self.log_det = float(self.log_dets.sum())

    @cached_property
    def _variances(self) -> Array:
        return self._roots.mT @ self._roots

    @cached_property
    def covariance(self) -> Array:
        """The band of Σ = Θ⁻¹."""
        if self.band.order == 0:
            return self._variances
        return self._inherit(self._variances.copy(), np.zeros(self._regressions.shape))

    @cached_property
    def _future(self) -> Array:
        """The covariance of times t + 1 ... t + k, for each t."""
        return self.band.futures(self.covariance, padding=1.0)

    def hessian_product(self, direction: Array) -> Array:
        """The band of Σ Δ Σ: the Hessian of -logdet, applied to the banded direction Δ."""
        V, p = self._variances, self.band.n_variables
        if self.band.order == 0:
            return V @ direction @ V
        dD, D_dB = direction[:, :, :p].copy(), direction[:, :, p:].copy()
        self._run(_carry_forward, dD, D_dB)
        return self._inherit(V @ dD @ V, V @ D_dB @ self._future)

    def _inherit(self, within: Array, across: Array) -> Array:
        self._run(_carry_backward, within, across)
        return np.concatenate([within, across], axis=2)

    def _run(self, recursion: Recursion, within: Array, across: Array) -> None:
        # A short chain is not worth a compiler's pause.
        (_compiled(recursion) if self.band.n_times > 24 else recursion)(self._regressions, within, across)

    @cached_property
    def _future_precision(self) -> Array:
        return np.linalg.inv(self._future)

    def inverse_hessian_product(self, change: Array) -> Array:
        """The banded Δ for which the band of Σ Δ Σ is `change`."""
        band, p = self.band, self.band.n_variables
        if band.order == 0:
            return self._pivots @ change @ self._pivots
        futures, strips = band.futures(change, padding=0.0), np.zeros((band.n_times + band.order, p, band.width))
        # The times are independent here, and a long series taken whole would fill memory with temporaries.
        step = 1 + _CACHED_CELLS // (p * band.width)
        for first in range(0, band.n_times, step):
            times = slice(first, first + step)
            D, B, across = self._pivots[times], self._regressions[times], change[times, :, p:]
            own = B @ futures[times] + across
            dD = D @ _symmetric(change[times, :, :p] + (own + across) @ B.mT) @ D
            D_dB = D @ own @ self._future_precision[times]
            dE = dD @ B + D_dB
            later, here = _symmetric(B.mT @ (D_dB + dE)), strips[first : first + len(D)]
            here[:, :, :p] += dD
            here[:, :, p:] += dE
            for lag in range(1, band.order + 1):
                start = (lag - 1) * p
                strips[first + lag : first + lag + len(D), :, : B.shape[2] - start] += later[
                    :, start : start + p, start:
                ]
        return strips[: band.n_times]

    def sample(self, noise: Array) -> Array:
        """Turn standard normal `noise` of shape (n, times, variables) into draws from N(0, Θ⁻¹)."""
        n, n_times, p = noise.shape
        result = np.zeros((n, n_times + self.band.order, p))
        for t in reversed(range(n_times)):
            future = result[:, t + 1 : t + 1 + self.band.order].reshape(n, self.band.order * p)
            result[:, t] = noise[:, t] @ self._roots[t] - future @ self._regressions[t].T
        return result[:, :n_times]


def _symmetric(blocks: Array) -> Array:
    total = blocks + blocks.mT
    total *= 0.5
    return total


def _carry_forward(regressions: Array, within: Array, across: Array) -> None:
    """Differentiate the elimination: turn the blocks of a change in Θ into dD and D·dB, in place."""
    n_times, p, q = regressions.shape
    for t in range(n_times):
        B, own = regressions[t], across[t]
        moved = within[t] @ B
        add_multiple(own, -0.5, moved)
        half = B.T @ own
        add_multiple(own, -0.5, moved)
        for lag in range(min(q // p, n_times - 1 - t)):
            first, stop = lag * p, (lag + 1) * p
            add_multiple(within[t + 1 + lag], -1.0, half[first:stop, first:stop])
            add_multiple(within[t + 1 + lag], -1.0, half[first:stop, first:stop].T)
            add_multiple(across[t + 1 + lag, :, : q - stop], -1.0, half[stop:, first:stop].T)
            add_multiple(across[t + 1 + lag, :, : q - stop], -1.0, half[first:stop, stop:])


def _carry_backward(regressions: Array, within: Array, across: Array) -> None:
    """Add in place what each time inherits from the later ones, which turns D⁻¹ and 0 into the band of Σ."""
    n_times, p, q = regressions.shape
    future = np.zeros((q, q))
    for t in range(n_times - 1, -1, -1):
        B, square, own = regressions[t], within[t], across[t]
        inherited = B @ future
        add_multiple(own, -0.5, inherited)
        half = own @ B.T
        add_multiple(own, -0.5, inherited)
        add_multiple(square, -1.0, half)
        add_multiple(square, -1.0, half.T)
        further, future = future, square if q == p else np.zeros((q, q))
        if q > p:
            add_multiple(future[:p, :p], 1.0, square)
            add_multiple(future[:p, p:], 1.0, own[:, : q - p])
            add_multiple(future[p:, :p], 1.0, own[:, : q - p].T)
            add_multiple(future[p:, p:], 1.0, further[: q - p, : q - p])


_compiled = cache(kernel)
