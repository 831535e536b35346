"""The covariance that equals W on a graph, and whose inverse is zero off it.

A variable whose neighbours are all linked is their regression in W, whatever the rest of the graph. Such
variables are peeled off first, which is the closed form on a chordal graph; IPF or HTF completes what remains.
"""

from typing import Any

import numpy as np

from sparseggm.core.validation import check_covariance
from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import kernel
from sparseggm.runtime.threads import threads_for
from sparseggm.simulate import htf, ipf
from sparseggm.simulate.graphs import adjacency_of

_ALGORITHMS = {"ipf": ipf.complete, "htf": htf.complete}


def complete(W: Any, graph: Any, method: str = "htf", tol: float = 1e-9) -> Array:
    """The positive definite matrix that equals W on the diagonal and the edges, with an inverse that is zero elsewhere.

    It is also the maximum-likelihood fit of the graph to W.

    Parameters
    ----------
    W : DataFrame or array-like of shape (p, p)
        Symmetric. Its rows follow the graph's order of nodes, unless it is a DataFrame with the nodes' names.
    graph : networkx.Graph, array-like or sparse matrix
        Undirected.
    method : {"htf", "ipf"}, default="htf"
        Regress each variable on its neighbours, or fit each clique in turn. They reach the same matrix.
    tol : float, default=1e-9
        Bounds a sweep's change on the correlation scale.

    Returns
    -------
    ndarray of shape (p, p)

    Raises
    ------
    ValueError
        If W has no positive definite completion on the graph.

    References
    ----------
    Hastie, Tibshirani and Friedman (2009). The Elements of Statistical Learning, second edition. Springer. Chapter 17.

    Speed and Kiiveri (1986). Gaussian Markov distributions over finite graphs. Annals of Statistics 14, 138-150.

    Examples
    --------
    >>> complete([[1, 0.5, 0], [0.5, 1, 0.5], [0, 0.5, 1]], [[0, 1, 0], [1, 0, 1], [0, 1, 0]])[0]
    array([1.  , 0.5 , 0.25])
    """
    if method not in _ALGORITHMS:
        raise ValueError(f"Unknown method {method!r}. A completion is by 'ipf' or 'htf'.")
    (W, labels), (adjacency, names) = check_covariance(W), adjacency_of(graph)
    if len(W) != len(names):
        raise ValueError(f"W has {len(W)} variables, but the graph has {len(names)} nodes.")
    if labels is not None and set(labels) == set(names):
        order = [names.index(label) for label in labels]
        adjacency = adjacency[np.ix_(order, order)]
    with threads_for(len(W)):
        core, layers = _peel(W, adjacency)
        covariance = _complete_core(W, adjacency, core, method, tol)[0]
        if layers:
            covariance, inner = np.zeros(W.shape), covariance
            covariance[np.ix_(core, core)] = inner
        for leaves, neighbours, slopes, _ in reversed(layers):
            covariance[leaves] = slopes @ covariance[neighbours]
            covariance[np.ix_(leaves, leaves)] = W[np.ix_(leaves, leaves)]
            covariance[:, leaves] = covariance[leaves].T
    return covariance


def completed_precision(W: Array, adjacency: Array, method: str) -> Array:
    """The inverse of the completion, exactly zero off the graph."""
    core, layers = _peel(W, adjacency)
    rows, columns, values = _complete_core(W, adjacency, core, method, 1e-10)[1]
    precision = np.zeros(W.shape)
    precision[core[rows], core[columns]] = precision[core[columns], core[rows]] = values
    for leaves, neighbours, slopes, root in layers:
        clique = np.concatenate([leaves, neighbours])
        whitened = np.linalg.solve(root, np.hstack([np.eye(len(leaves)), -slopes]))
        precision[np.ix_(clique, clique)] += whitened.T @ whitened
    return precision


def _complete_core(
    W: Array, adjacency: Array, core: Array, method: str, tol: float
) -> tuple[Array, tuple[Array, Array, Array]]:
    if len(core) == 0:
        return np.empty((0, 0)), (core, core, np.empty(0))
    if len(core) < len(W):
        W, adjacency = (matrix.take(core, axis=0).take(core, axis=1) for matrix in (W, adjacency))
    if (result := _ALGORITHMS[method](W, adjacency, tol)) is None:
        raise ValueError("W has no positive definite completion on this graph, or one too near singular to find.")
    return result


def _peel(W: Array, adjacency: Array) -> tuple[Array, list[tuple[Array, Array, Array, Array]]]:
    """The variables that remain; and each layer's leaves, neighbours, slopes and root of its residual covariance."""
    depths = _peeling_depths(adjacency)
    # A few leaves cost the iteration less than copying the rest out would.
    if np.count_nonzero(depths < len(W)) < 0.2 * len(W):
        return np.arange(len(W)), []
    layers = []
    for depth in np.unique(depths[depths < len(W)]):
        leaves = np.flatnonzero(depths == depth)
        neighbours = np.flatnonzero(adjacency[leaves[0]] & (depths > depth))
        clique, k = np.concatenate([neighbours, leaves]), len(neighbours)
        try:
            root = np.linalg.cholesky(W[np.ix_(clique, clique)])
        except np.linalg.LinAlgError:
            raise ValueError(
                f"W has no completion: it is not positive definite on the clique {sorted(clique.tolist())}."
            ) from None
        layers.append((leaves, neighbours, np.linalg.solve(root[:k, :k].T, root[k:, :k].T).T, root[k:, k:]))
    return np.flatnonzero(depths == len(W)), layers


@kernel
def _peeling_depths(adjacency: Array) -> Array:
    """The step at which each variable is peeled off, with those that have the same neighbours; p for never."""
    p = len(adjacency)
    depths, degrees, near = np.empty(p, np.int64), np.empty(p, np.int64), np.empty(p, np.int64)
    stale = np.empty(p, np.bool_)
    for j in range(p):
        row, degree = adjacency[j], 0
        for i in range(p):
            degree += row[i]
        depths[j], degrees[j], stale[j] = p, degree, True
    depth, depth_before = 0, -1
    while depth > depth_before:
        depth_before = depth
        for j in range(p - 1, -1, -1):
            if depths[j] < p or not stale[j]:
                continue
            stale[j], row, n, linked = False, adjacency[j], 0, True
            for i in range(p):
                if row[i] and depths[i] == p:
                    for a in range(n):
                        linked &= adjacency[i, near[a]]
                    near[n], n = i, n + 1
                    if not linked:
                        break
            if not linked:
                continue
            depths[j], n_leaves = depth, 1
            for a in range(n):
                if degrees[near[a]] == n:
                    depths[near[a]], n_leaves = depth, n_leaves + 1
            for a in range(n):
                degrees[near[a]] -= n_leaves
                stale[near[a]] = True
            depth += 1
    return depths
