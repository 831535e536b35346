"""Second penalties, which act on more than one parameter at a time.

Each is a function g(z) of a vector z, and gives its value, its proximal step and its CVXPY expression.
The step also yields the multiplier that the certificate needs, since a - prox(a) is a subgradient.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, lapack
from scipy.sparse.csgraph import connected_components

from sparseggm.core.pattern import Pattern
from sparseggm.linalg.band import Array

_RANK_TOLERANCE = 1e-10
_PROJECTIONS = 8


@dataclass(frozen=True, eq=False)
class Norms:
    """strength · Σ_g weight_g · ‖z_g‖, where z = Dθ picks cells of Θ or takes their differences.

    `groups` gives each row of D its g. Groups of one row make an L1 penalty.
    """

    D: sparse.csr_array
    groups: Array
    weights: Array
    strength: float
    # Whether its purpose is to choose edges, like the L1 penalty, so that a refit drops it too.
    selects_edges: bool = False

    def matrix(self, pattern: Pattern) -> sparse.csr_array:
        """D as a map from the parameters."""
        labels, n = pattern.labels.ravel(), len(pattern.leaders)
        matrix = sparse.csr_array(
            (self.D.data.copy(), labels[self.D.indices], self.D.indptr.copy()), (len(self.groups), n + 1)
        )
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix[:, :n]

    def _lengths(self, z: Array) -> Array:
        return np.abs(z) if len(self.weights) == len(z) else np.sqrt(np.bincount(self.groups, z * z))

    def value(self, pattern: Pattern, parameters: Array) -> float:
        return self.strength * float(self.weights @ self._lengths(self.D @ pattern.scatter(parameters).ravel()))

    def prox(self, z: Array, steps: Array | float) -> Array:
        """`steps` has one entry for each group."""
        lengths = np.maximum(self._lengths(z), np.finfo(float).tiny)
        return z * (np.maximum(lengths - steps * self.strength * self.weights, 0.0) / lengths)[self.groups]

    def expression(self, z: Any) -> Any:
        import cvxpy as cp

        if len(self.weights) == len(self.groups):
            return self.strength * self.weights @ cp.abs(z)
        sizes, order = np.bincount(self.groups), np.argsort(self.groups, kind="stable")
        total = 0
        for size in np.unique(sizes):
            rows = order[sizes[self.groups[order]] == size]
            lengths = cp.norm(cp.reshape(z[rows], (len(rows) // size, size), order="C"), 2, axis=1)
            total += self.strength * self.weights[sizes == size] @ lengths
        return total

    def classes(self, pattern: Pattern, vanishing: Array) -> Array:
        """Label alike the parameters that the `vanishing` rows make equal. The last label is that of zero."""
        n = len(pattern.leaders)
        rows = np.flatnonzero(vanishing)
        first, last = self.D.indptr[rows], self.D.indptr[rows + 1] - 1
        labels = pattern.labels.ravel()
        ends = labels[self.D.indices[first]], np.where(last > first, labels[self.D.indices[last]], n)
        return connected_components(sparse.coo_array((np.ones(len(rows)), ends), shape=(n + 1, n + 1)), directed=False)[
            1
        ]

    def settle(self, pattern: Pattern, parameters: Array, z: Array) -> Array:
        """Make exactly equal, or exactly zero, the parameters that z says are so."""
        classes, padded = self.classes(pattern, z == 0), np.append(parameters, 0.0)
        means = np.bincount(classes, padded) / np.bincount(classes)
        means[classes[padded == 0]] = 0.0
        return means[classes[:-1]]


@dataclass(frozen=True)
class Trace:
    """strength · tr L, for a positive semidefinite L that is subtracted from Θ within each time.

    z holds the blocks of L: one for each time, or one for all times if the pattern is stationary.
    """

    strength: float

    @staticmethod
    def shape(pattern: Pattern) -> tuple[int, int, int]:
        p = pattern.band.n_variables
        return 1 if pattern.is_stationary else pattern.band.n_times, p, p

    def value(self, pattern: Pattern, low_rank: Array) -> float:
        return self.strength * float(np.einsum("tii->", low_rank)) * pattern.band.n_times / len(low_rank)

    def prox(self, blocks: Array, steps: Array) -> Array:
        """`steps` has one entry for each variable, which is how scaling L by a diagonal matrix acts."""
        result = np.empty_like(blocks)
        for block, out in zip(blocks - self.strength * np.diag(steps), result, strict=True):
            eigenvalues, vectors = eigh(block, subset_by_value=(0, np.inf), check_finite=False)
            loadings = vectors * np.sqrt(eigenvalues)
            out[:] = loadings @ loadings.T
        return result

    def dual_point(self, pattern: Pattern, low_rank: Array, excess: Array, into_box: Callable[[Array], Array]) -> Array:
        """Move the strips of W - S, within their box, until W - S + strength · I ⪰ 0.

        Shrinking them alone would cost the gap as much as their error. First making the matrix vanish on the
        range of L, as it does at the optimum, leaves only the square of that.
        """

        def slack(strips: Array) -> Array:
            blocks = pattern.band.blocks(strips, 0)
            return (blocks.mean(axis=0, keepdims=True) if pattern.is_stationary else blocks) + self.strength * np.eye(
                blocks.shape[1]
            )

        bases = [_range_of(block) for block in low_rank]
        for _ in range(_PROJECTIONS):
            pattern.band.blocks(excess, 0)[:] -= [
                U @ (U.T @ block @ U) @ U.T for U, block in zip(bases, slack(excess), strict=True)
            ]
            excess = into_box(excess)
        deficit = max(-np.linalg.eigvalsh(slack(excess)).min(), 0.0)
        return excess * (self.strength / (self.strength + deficit) if deficit else 1.0)


def rank_of(low_rank: Array) -> Array:
    """The rank of each block."""
    return np.array([_range_of(block).shape[1] for block in low_rank])


def _range_of(matrix: Array) -> Array:
    """An orthonormal basis for the range of a positive semidefinite matrix, by pivoted Cholesky."""
    lower, pivots, rank, _ = lapack.dpstrf(matrix, tol=_RANK_TOLERANCE * matrix.diagonal().max(), lower=True)
    return np.linalg.qr(np.tril(lower[:, :rank])[np.argsort(pivots)])[0]
