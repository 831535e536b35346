"""Kim's generator, in O(p³).

By its definition, each column of a Gaussian matrix Z loses its projection on the earlier columns that are
not its neighbours, and Θ = ZᵀZ. In the coordinates of Z = QR the new columns form a triangular U. What is
orthogonal to the non-neighbours' columns of U is spanned by the neighbours' rows of V = U⁻¹, which are few.
"""

import numpy as np

from sparseggm.linalg.band import Array

EXTRA_ROWS = 100
_BLOCK = 64


def random_root(p: int, rng: np.random.Generator) -> Array:
    """The R of a standard normal matrix with p + 100 rows, drawn directly (Bartlett)."""
    root = np.triu(rng.standard_normal((p, p)), 1)
    np.fill_diagonal(root, np.sqrt(rng.chisquare(p + EXTRA_ROWS - np.arange(p))))
    return root


def precision(root: Array, adjacency: Array) -> Array:
    p = len(root)
    U, V = np.array(root, order="F"), np.zeros((p, p))
    for first in range(0, p, _BLOCK):
        block = slice(first, stop := min(first + _BLOCK, p))
        # Within a block only the rows of V that it will use are kept up; one product then does the rest.
        rows = np.union1d(np.flatnonzero(adjacency[block, :first].any(axis=0)), np.arange(first, stop))
        needed = V[rows, :stop]
        for t in range(first, stop):
            neighbours, column = adjacency[t, :t], U[:t, t]
            if 2 * np.count_nonzero(neighbours) <= t:
                column[:] = _projection(column, needed[np.searchsorted(rows, np.flatnonzero(neighbours)), :t].T)
            else:
                column -= _projection(column, U[:t, :t][:, ~neighbours])
            needed[:, t] = needed[:, :t] @ column / -U[t, t]
            needed[t - stop, t] = 1 / U[t, t]
        V[block, block] = needed[first - stop :, block]
        V[:first, block] = -(V[:first, :first] @ U[:first, block]) @ V[block, block]
    product = U.T @ U
    # Off the graph there is only rounding noise.
    return np.where(adjacency | np.eye(p, dtype=bool), product, 0.0)


def _projection(vector: Array, basis: Array) -> Array:
    return basis @ np.linalg.solve(basis.T @ basis, vector @ basis)
