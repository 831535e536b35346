"""A common scale for several groups, whatever the units of each."""

import numpy as np

from sparseggm.linalg.band import Array

_MOST_NEIGHBOURS = 30


def unexplained_shares(groups: list[Array]) -> Array:
    """For each group's centred rows, the share of each variable's variance that the others leave: 1 / Θ_ii.

    Each variable is regressed on the same few others in every group, so that the errors are alike.
    """
    sizes, p = np.array([len(rows) for rows in groups]), groups[0].shape[1]
    k = min(p - 1, _MOST_NEIGHBOURS, sizes.min() // 4)
    if k == 0:
        return np.ones((len(groups), p))
    scaled = [rows / np.maximum(np.linalg.norm(rows, axis=0), 1e-300) for rows in groups]
    correlations = np.array([rows.T @ rows for rows in scaled])
    inverses = np.linalg.inv(correlations + p / sizes[:, None, None] * np.eye(p))
    diagonals = inverses.diagonal(axis1=1, axis2=2)
    evidence = np.tensordot(sizes, inverses**2 / diagonals[:, :, None] / diagonals[:, None], 1)
    np.fill_diagonal(evidence, np.inf)
    chosen = np.argsort(-evidence, axis=1, kind="stable")[:, : k + 1]
    local = correlations[:, chosen[:, :, None], chosen[:, None]] + 1e-3 * np.eye(k + 1)
    return ((sizes - 1) / (sizes - 1 - k))[:, None] / np.linalg.inv(local)[:, :, 0, 0]
