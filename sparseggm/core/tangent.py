"""How an autoregression (A, K) moves with the strips Θ of its chain's precision, and so their Fisher information.

Θ is the block diagonal sums of X = GᵀKG. A change in X is one of A and K alone if it vanishes where Gx = 0, and finding
the one with given sums takes a Stein equation. Every method takes strips or matrices, or a stack of them.
"""

import numpy as np

from sparseggm.core.autoregression import Autoregression
from sparseggm.linalg.band import Array
from sparseggm.linalg.stein import Stein


class Tangent:
    """At a stable `process`, whose regressors have the second moment `past`. `accuracy` is Stein's."""

    def __init__(self, process: Autoregression, past: Array, accuracy: float) -> None:
        self.slopes, self.noise, self.past = process.slopes, process.noise, past
        self.stein = Stein(process.companion, accuracy)

    def lift(self, change: Array) -> Array:
        """The change in X for a change in the strips. Its sums are exact however rough Stein's solution is."""
        A, (p, q) = self.slopes, self.slopes.shape
        matrix = np.zeros((*change.shape[:-2], p + q, p + q))
        for start in range(0, q + p, p):
            matrix[..., q - start : q - start + p, q:] = change[..., start : start + p]
        matrix[..., q:, :q] = matrix[..., :q, q:].mT
        half = (matrix[..., :q, q:] + A.T @ matrix[..., q:, q:] / 2) @ A
        moved = self.stein.solve_transposed(half + half.mT)
        matrix[..., :q, :q] -= moved
        matrix[..., p:, p:] += moved
        return matrix

    def lower(self, matrix: Array) -> Array:
        """The adjoint of `lift`: a gradient in X as one in the strips."""
        A, (p, q) = self.slopes, self.slopes.shape
        across = self.stein.solve(matrix[..., p:, p:] - matrix[..., :q, :q]) @ A.T
        present = matrix[..., q:, q:] + A @ across
        across += matrix[..., :q, q:]
        lagged = [across[..., start : start + p, :] for start in range(q - p, -1, -p)]
        return np.concatenate([(present + present.mT) / 2, *lagged], axis=-1)

    def information(self, change: Array) -> Array:
        """The Hessian of the expected loss, applied to a change in the strips."""
        A, q, matrix = self.slopes, len(self.past), self.lift(change)
        present = matrix[..., q:, q:]
        across = self.noise @ (matrix[..., q:, :q] + present @ A) @ self.past
        half = across @ A.T
        matrix[..., q:, q:] = self.noise @ present @ self.noise + half + half.mT
        matrix[..., :q, :q], matrix[..., q:, :q], matrix[..., :q, q:] = 0.0, across, across.mT
        return self.lower(matrix)
