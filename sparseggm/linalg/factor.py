"""Factorise a block-banded precision matrix, at a cost linear in the number of times.

Eliminating the times in order writes Θ = Σ_t R_tᵀ D_t R_t with R_t = [I, B_t]: given the next k times z,
the variables at time t have mean -B_t z and precision D_t. The band of Θ⁻¹ follows by a recursion
backwards in time, and its derivative by differentiating both recursions.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from sparseggm.linalg.band import Array, Band
from sparseggm.runtime.jit import allocating_kernel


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
    def _transitions(self) -> Array:
        """The companion matrices, which map times t + 1 ... t + k to the mean of times t ... t + k - 1."""
        n_times, p, q = self._regressions.shape
        transitions = np.zeros((n_times, q, q))
        transitions[:, :p] = -self._regressions
        transitions[:, p:, : q - p] = np.eye(q - p)
        return transitions

    @cached_property
    def _future(self) -> Array:
        """The covariance of times t + 1 ... t + k, for each t."""
        p = self.band.n_variables
        shocks = np.zeros_like(self._transitions)
        shocks[:, :p, :p] = self._variances
        return _propagate(self._transitions[::-1], shocks[::-1], np.eye(shocks.shape[1]))[::-1]

    @cached_property
    def covariance(self) -> Array:
        """The band of Σ = Θ⁻¹."""
        if self.band.order == 0:
            return self._variances
        across = -self._regressions @ self._future
        return np.concatenate([_symmetric(self._variances - across @ self._regressions.mT), across], axis=2)

    def hessian_product(self, direction: Array) -> Array:
        """The band of Σ Δ Σ: the Hessian of -logdet, applied to the banded direction Δ."""
        V = self._variances
        if self.band.order == 0:
            return V @ direction @ V
        B, A, p = self._regressions, self._transitions, self.band.n_variables
        q = B.shape[2]
        carried = _propagate(A.mT, 2 * _symmetric(B.mT @ (direction[:, :, :p] @ B / 2 - direction[:, :, p:])))
        front = direction.copy()
        front[:, :, :q] += carried[:, :p]
        dD = front[:, :, :p]
        dB = V @ (front[:, :, p:] - dD @ B)
        # The strips of Σ Δ Σ if the future stood still, and then the future's own share.
        across = dB @ self._future
        within = V @ dD @ V - 2 * _symmetric(across @ B.mT)
        shocks = np.zeros_like(A)
        shocks[:, :p, :p] = within
        shocks[:, :p, p:] = across[:, :, : q - p]
        shocks[:, p:, :p] = across[:, :, : q - p].mT
        inherited = B @ _propagate(A[::-1], shocks[::-1])[::-1]
        return np.concatenate([within + inherited @ B.mT, across - inherited], axis=2)

    @cached_property
    def _future_precision(self) -> Array:
        return np.linalg.inv(self._future)

    def inverse_hessian_product(self, change: Array) -> Array:
        """The banded Δ for which the band of Σ Δ Σ is `change`."""
        D = self._pivots
        if self.band.order == 0:
            return D @ change @ D
        B, p = self._regressions, self.band.n_variables
        cliques = self.band.cliques(change, padding=0.0)
        residual = D @ (change + B @ cliques[:, p:])
        dD = (residual[:, :, :p] + residual[:, :, p:] @ B.mT) @ D
        D_dB, dD_B = residual[:, :, p:] @ self._future_precision, dD @ B
        strips = np.concatenate([dD, D_dB + dD_B], axis=2)
        later = 2 * _symmetric(B.mT @ (D_dB + dD_B / 2))
        for lag in range(1, self.band.order + 1):
            start = (lag - 1) * p
            strips[lag:, :, : B.shape[2] - start] += later[:-lag, start : start + p, start:]
        return strips

    def solve(self, vectors: Array) -> Array:
        """Θ⁻¹ times each of `vectors`, which have the shape (n, times, variables)."""
        n, n_times, p = vectors.shape
        reduced = np.concatenate([vectors, np.zeros((n, self.band.order, p))], axis=1)
        for t in range(n_times):
            reduced[:, t + 1 : t + 1 + self.band.order] -= (reduced[:, t] @ self._regressions[t]).reshape(
                n, self.band.order, p
            )
        return self._back_substitute(reduced[:, :n_times], self._variances)

    def sample(self, noise: Array) -> Array:
        """Turn standard normal `noise` of shape (n, times, variables) into draws from N(0, Θ⁻¹)."""
        return self._back_substitute(noise, self._roots)

    def _back_substitute(self, vectors: Array, gains: Array) -> Array:
        n, n_times, p = vectors.shape
        result = np.zeros((n, n_times + self.band.order, p))
        for t in reversed(range(n_times)):
            future = result[:, t + 1 : t + 1 + self.band.order].reshape(n, self.band.order * p)
            result[:, t] = vectors[:, t] @ gains[t] - future @ self._regressions[t].T
        return result[:, :n_times]


def _symmetric(blocks: Array) -> Array:
    return (blocks + blocks.mT) / 2


def _propagate(transitions: Array, shocks: Array, start: Array | float = 0.0) -> Array:
    """X_0 = `start`, X_{t+1} = A_t X_t A_tᵀ + C_t."""
    states = np.empty(shocks.shape)
    states[0], states[1:] = start, shocks[:-1]
    # A short chain is not worth a compiler's pause.
    (_compiled_recursion if len(states) > 24 else _recursion)(np.ascontiguousarray(transitions), states)
    return states


def _recursion(transitions: Array, states: Array) -> None:
    for t in range(len(states) - 1):
        following = states[t + 1]
        following += transitions[t] @ states[t] @ transitions[t].T


_compiled_recursion = allocating_kernel(_recursion)
