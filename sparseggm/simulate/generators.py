"""A random covariance for a given graph, after Emmert-Streib, Tripathi and Dehmer (2019)."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import wishart

from sparseggm.linalg.band import Band
from sparseggm.runtime.seeds import generator
from sparseggm.runtime.threads import threads_for
from sparseggm.simulate import kim
from sparseggm.simulate.completion import completed_precision
from sparseggm.simulate.graphs import adjacency_of
from sparseggm.simulate.truth import GroundTruth

METHODS = ("kim", "ipf", "htf")


def ground_truth(
    graph: Any, method: str = "htf", r: float = 0.0, random_state: Any = None, *, standardize: bool = False
) -> GroundTruth:
    """A random Gaussian whose precision matrix is zero exactly off a graph.

    Parameters
    ----------
    graph : networkx.Graph, array-like or sparse matrix
        Undirected. Its nodes name the variables, in its own order.
    method : {"htf", "ipf", "kim"}, default="htf"
        "kim" makes random columns orthogonal where there is no edge. "ipf" and "htf" are two algorithms for one result:
        the completion of a Wishart draw with p degrees of freedom.
    r : float, default=0.0
        For "ipf" and "htf", the correlation in that draw's scale matrix, from 0 to below 1. More gives stronger edges.
    random_state : int, Generator or None, default=None
        The seed.
    standardize : bool, default=False
        Return the truth on the correlation scale.

    Returns
    -------
    GroundTruth

    References
    ----------
    Emmert-Streib, Tripathi and Dehmer (2019). Constrained covariance matrices with a biologically realistic
    structure. Frontiers in Applied Mathematics and Statistics 5, 17.

    Kim and van de Wiel (2008). Effects of dependence in high-dimensional multiple testing problems. BMC Bioinformatics
    9, 114.

    Examples
    --------
    >>> import networkx as nx
    >>> truth = ground_truth(nx.cycle_graph("abcd"), r=0.3, random_state=0)
    >>> truth.precision[0].astype(bool)
    array([ True,  True, False,  True])
    """
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
    if not isinstance(r, Real) or not 0 <= r < 1:
        raise ValueError(f"r must lie in [0, 1), not be {r!r}.")
    if method == "kim" and r:
        raise ValueError("Kim's method has no r. Use method='htf' or 'ipf' for stronger edges.")
    (adjacency, names), rng = adjacency_of(graph), generator(random_state)
    p = len(names)
    with threads_for(p):
        if method == "kim":
            precision = kim.precision(kim.random_root(p, rng), adjacency)
        else:
            # A draw with the scale AAᵀ is A W Aᵀ for a standard draw W, and here A = I + c·11ᵀ, up to a factor.
            W = np.atleast_2d(wishart.rvs(p, np.ones(p), random_state=rng)) * ((1 - r) / p)
            c, sums = (np.sqrt(1 + p * r / (1 - r)) - 1) / p, W.sum(axis=0)
            shift = c * sums + c * c * sums.sum() / 2
            W += shift
            W += shift[:, None]
            precision = completed_precision(W, adjacency, method)
        truth = GroundTruth(Band(p), precision[None], names)
        return truth.standardized() if standardize else truth
