"""Stein's equation X - F X Fᵀ = Q for a stable F, by the doubling of Smith (1968)."""

import numpy as np

from sparseggm.linalg.band import Array

_MAX_DOUBLINGS = 40


class Stein:
    """X = Σ_k Fᵏ Q Fᵏᵀ, until the squared norm of Fᵏ is under `accuracy`. A stack of matrices Q is solved at once."""

    def __init__(self, F: Array, accuracy: float) -> None:
        self.powers: list[Array] = []
        while accuracy < np.vdot(F, F) < 1e30 and len(self.powers) < _MAX_DOUBLINGS:
            self.powers.append(F)
            F = F @ F

    def solve(self, Q: Array) -> Array:
        for F in self.powers:
            Q = Q + F @ Q @ F.T
        return Q

    def solve_transposed(self, Q: Array) -> Array:
        """The adjoint of `solve`, which has Fᵀ in place of F."""
        for F in self.powers:
            Q = Q + F.T @ Q @ F
        return Q
