"""Random vector autoregressions with given graphs."""

from typing import Any

import numpy as np

from sparseggm.core.autoregression import Autoregression
from sparseggm.runtime.seeds import generator
from sparseggm.simulate.chains import dynamic_truth, schedule
from sparseggm.simulate.graphs import adjacency_of
from sparseggm.simulate.truth import VarTruth
from sparseggm.structures import Dynamic, Lag


def var_truth(
    within: Any,
    across: Any = None,
    n_times: int = 100,
    persistence: float = 0.7,
    strength: float = 0.8,
    random_state: Any = None,
) -> VarTruth:
    """A stationary vector autoregression with sparse coefficients and a sparse innovation precision.

    Each variable follows its own last value, by a coefficient from 0.5 to 1. Each edge of `across` gets a random sign
    and a size from 0.3 to 0.6. All the coefficients are then scaled to the given `persistence`.

    Parameters
    ----------
    within : networkx.Graph or array-like of shape (p, p)
        The graph of the innovations. Its nodes name the variables.
    across : networkx.DiGraph, array-like of shape (p, p), list of them, or None, default=None
        The effects of one variable on another, from the source's row to the target's column. A list has a graph for
        each lag from 1. None gives only each variable's own lag.
    n_times : int, default=100
        The length of a replicate.
    persistence : float, default=0.7
        The spectral radius, above 0 and below 1: the share of the slowest disturbance that outlasts a step.
    strength : float, default=0.8
        Of the innovations' edges, as in `dynamic_truth`.
    random_state : int, Generator or None, default=None
        The seed.

    Returns
    -------
    VarTruth

    References
    ----------
    Lütkepohl (2005). New Introduction to Multiple Time Series Analysis. Springer. Chapter 2.

    Examples
    --------
    >>> import networkx as nx
    >>> truth = var_truth(nx.path_graph("abc"), nx.DiGraph([("a", "c")]), random_state=0)
    >>> truth.coefficients[0] != 0
    array([[ True, False, False],
           [False,  True, False],
           [ True, False,  True]])
    """
    if not 0 < persistence < 1:
        raise ValueError(f"persistence must lie between 0 and 1, not be {persistence!r}.")
    p, rng = len(adjacency_of(within)[1]), generator(random_state)
    noise = dynamic_truth(Dynamic(p, 1, [Lag("free", "free")]), within, strength=strength, random_state=rng)
    graphs = across if isinstance(across, list) else [np.zeros((p, p)) if across is None else across]
    allowed = np.array([schedule(graph, noise.names, 1, directed=True)[0].T for graph in graphs]) & ~np.eye(
        p, dtype=bool
    )
    coefficients = allowed * rng.uniform(0.3, 0.6, allowed.shape) * rng.choice([-1, 1], allowed.shape)
    coefficients[0] += np.diag(rng.uniform(0.5, 1, p))
    radius = np.abs(
        np.linalg.eigvals(Autoregression(np.hstack(list(coefficients[::-1])), noise.precision).companion)
    ).max()
    coefficients *= (persistence / radius) ** np.arange(1, len(graphs) + 1)[:, None, None]
    process = Autoregression(np.hstack(list(coefficients[::-1])) + 0.0, noise.precision)
    return VarTruth.of(process, Dynamic(p, n_times, order=len(graphs)).band, noise.names)
