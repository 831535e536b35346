"""Hastie, Tibshirani and Friedman's completion: regress each variable on its neighbours, and rewrite its column.

That is the solvers' block coordinate descent on a fixed graph. Near its limit it is Gauss-Seidel on Θ, applied
to both sides of the error, so successive over-relaxation turns thousands of sweeps into dozens.
"""

import numpy as np

from sparseggm.core.box import Box
from sparseggm.linalg.band import Array
from sparseggm.linalg.blocks import one_block
from sparseggm.linalg.sparse import sparse_log_det
from sparseggm.solvers.columns import Progress, Status, Workspace, descend
from sparseggm.solvers.regressions import Regressions

MAX_SWEEPS = 5000
_FIXED_GRAPH = np.empty(0)


def complete(W: Array, adjacency: Array, tol: float) -> tuple[Array, tuple[Array, Array, Array]] | None:
    """The completion, and the rows, columns and values of its inverse; None if there is none."""
    rows, neighbours = np.divmod(np.flatnonzero(adjacency), len(W))
    # Off the graph W may hold anything, so the last resort starts from its diagonal.
    for careful, start in [(False, W), (True, W), (True, None)]:
        covariance = np.diag(W.diagonal()) if start is None else start.copy()
        if (fitted := _iterate(W, covariance, rows, neighbours, tol, careful)) is None:
            continue
        coefficients, variances = fitted
        upper, own = rows < neighbours, np.arange(len(W))
        ends = np.concatenate([rows[upper], own]), np.concatenate([neighbours[upper], own])
        values = np.concatenate([-(coefficients / variances[rows])[upper], 1 / variances])
        if sparse_log_det(len(W), *ends, values) > -np.inf:
            covariance[rows, neighbours] = covariance[neighbours, rows] = W[rows, neighbours]
            return covariance, (*ends, values)
    return None


def _iterate(
    W: Array, covariance: Array, rows: Array, neighbours: Array, tol: float, careful: bool
) -> tuple[Array, Array] | None:
    box = Box(one_block(len(W)), W.ravel(), _FIXED_GRAPH, 1.0)
    regressions = Regressions.on_graph(W.diagonal().copy(), rows, neighbours)
    workspace = Workspace.for_neighbours(len(W), int(regressions.counts.max()))
    relaxation, changes, least = 1.0, [], (np.inf, 0)
    for n_sweeps in range(MAX_SWEEPS):
        progress = Progress.expecting(box.blocks, 0.0, relaxation)
        if descend(box, covariance.ravel(), regressions, progress, 0.0, 1, careful, workspace) != Status.DONE:
            return None
        change = progress.change[0]
        changes.append(change)
        rate = change / changes[-2] if len(changes) > 1 else 1.0
        least = min(least, (change, n_sweeps))
        at_rounding = change < 1e-12 and n_sweeps > least[1] + 30
        if change * min(rate, 1.0) <= tol**2 or at_rounding:
            return regressions.coefficients, regressions.variances
        if len(changes) == 4 and not careful:
            relaxation, changes = (_better_relaxation(relaxation, (changes[3] / changes[1]) ** (1 / 8)), changes[-1:])
    return None


def _better_relaxation(relaxation: float, rate: float) -> float:
    """Young's optimal factor, from the rate per sweep and side that this one gave."""
    if not relaxation - 1 < rate < 1:
        return relaxation
    jacobi = (rate + relaxation - 1) ** 2 / (rate * relaxation**2)
    return min(2 / (1 + np.sqrt(1 - jacobi)), relaxation + 0.6 * (2 - relaxation), 1.97)
