"""Random Markov chains with a given structure and given graphs."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np

from sparseggm.core.autoregression import Autoregression
from sparseggm.linalg.band import Array, Band, Toeplitz
from sparseggm.linalg.factor import Factor
from sparseggm.runtime.seeds import generator
from sparseggm.runtime.threads import threads_for
from sparseggm.simulate.graphs import adjacency_of
from sparseggm.simulate.truth import DynamicTruth, StationaryTruth
from sparseggm.structures import Dynamic, Structure
from sparseggm.structures.dynamic import uses_conditional

# The edges are scaled on this many times, and then checked on all.
_TIMES_FOR_SCALING = 100


def dynamic_truth(
    structure: Structure,
    within: Any = None,
    across: Any = None,
    strength: float = 0.8,
    random_state: Any = None,
    *,
    likelihood: str = "auto",
) -> DynamicTruth:
    """A random precision matrix that obeys a `Dynamic` structure, at a cost linear in the number of times.

    Parameters
    ----------
    structure : Structure
        A `Dynamic`, alone or combined with others.
    within : networkx.Graph, array-like, mapping or None, default=None
        The graph within each time; its nodes name the variables. None allows every edge that the structure
        does. A mapping {first time: graph} gives a network that changes at those times and keeps the values
        of the edges that stay; it needs a "free" network.
    across : networkx.Graph, array-like, mapping, list or None, default=None
        The graph from each time to the next, directed or not, or such a mapping; a list gives one for each
        lag from 1. A variable's edge to its own future is set by the structure alone, and is positive.
    strength : float, default=0.8
        From 0 to below 1: one minus the least eigenvalue of Θ scaled to a unit diagonal.
    random_state : int, Generator or None, default=None
        The seed.
    likelihood : {"auto", "conditional", "joint"}, default="auto"
        As in `DynamicGGM`. "conditional" draws a stretch of a stationary process, and "joint" takes the ties
        literally at the ends. "auto": conditional when every effect is the same at all times.

    Returns
    -------
    DynamicTruth
        A `StationaryTruth` if it is conditional.

    References
    ----------
    Wit and Abbruzzo (2015). Factorial graphical models for dynamic networks. Network Science 3, 37-57.

    Examples
    --------
    >>> from sparseggm.structures import Dynamic
    >>> truth = dynamic_truth(Dynamic(3, 4), nx.path_graph("abc"), nx.DiGraph([("a", "c")]), random_state=0)
    >>> truth.sample(2, random_state=0).columns.tolist()
    ['replicate', 'time', 'a', 'b', 'c']
    """
    if not isinstance(structure, Structure) or structure.band is None:
        raise ValueError(f"structure must be a {Dynamic.__name__}, alone or combined with others.")
    if not 0 <= strength < 1:
        raise ValueError(f"strength must lie in [0, 1), not be {strength!r}.")
    chains = [part for part in structure.parts if isinstance(part, Dynamic)]
    is_conditional = uses_conditional(likelihood, any(chain.is_stationary for chain in chains))
    band, rng = structure.band, generator(random_state)
    graphs = [within, *(across if isinstance(across, list) else band.order * [across])]
    if len(graphs) != band.order + 1:
        raise ValueError(f"across needs a graph for each of the {band.order} lags after 0.")
    names = _names(within, band.n_variables)
    pattern = structure.compile(band.size, names)

    values = rng.uniform(0.5, 1, band.shape) * rng.choice([-1, 1], band.shape)
    allowed = np.ones(band.shape, dtype=bool)
    for lag, graph in enumerate(graphs):
        if graph is not None:
            band.blocks(allowed, lag)[:] = schedule(graph, names, band.n_times - lag, directed=lag > 0)
        own = np.einsum("tii->ti", band.blocks(values, lag))
        own[:] = -np.abs(own) if lag else rng.uniform(0.8, 1.2, own.shape)
    if any(isinstance(graph, Mapping) for graph in graphs):
        values[:] = values[0]
    kept = pattern.gather(allowed.astype(float))
    if ((kept > 0) & (kept < pattern.counts)).any():
        raise ValueError(
            "The structure ties an edge of the graphs to a pair that has none. Use the 'free' or 'stationary' effect."
        )
    strips = pattern.scatter(np.where(kept > 0, values.ravel()[pattern.representatives], 0.0))
    with threads_for(band.width):
        if not is_conditional:
            return DynamicTruth(band, _with_strength(band, strips, strength), names)
        strip = Toeplitz(band.n_variables, 1, band.order)
        chain = _with_strength(strip.over(_TIMES_FOR_SCALING), strip.repeat(strips[:1], _TIMES_FOR_SCALING), strength)[
            :1
        ]
        try:
            return StationaryTruth.of(Autoregression.of_chain(strip, chain[0]), band, names, chain)
        except np.linalg.LinAlgError:
            raise ValueError(f"The strength {strength} is too near 1 for a stationary process.") from None


def _names(within: Any, p: int) -> list[Hashable]:
    graph = next(iter(within.values()), None) if isinstance(within, Mapping) else within
    names: list[Hashable] = list(range(p)) if graph is None else adjacency_of(graph)[1]
    if len(names) != p:
        raise ValueError(f"The structure has {p} variables, but the graph within a time has {len(names)} nodes.")
    return list(range(p)) if set(names) == set(range(p)) else names


def schedule(graph: Any, names: Sequence[Hashable], n_times: int, directed: bool) -> Array:
    """The allowed cells at each time."""
    changes = graph if isinstance(graph, Mapping) else {0: graph}
    if 0 not in changes or not set(changes) <= set(range(n_times)):
        raise ValueError(f"A changing network needs a graph for time 0, and its times must lie below {n_times}.")
    places = {name: place for place, name in enumerate(names)}
    allowed = np.zeros((n_times, len(names), len(names)), dtype=bool)
    for first in sorted(changes):
        allowed[first:] = np.eye(len(names), dtype=bool)
        if isinstance(changes[first], nx.Graph) and len(changes[first]) == 0:
            continue
        adjacency, nodes = adjacency_of(changes[first], directed)
        if isinstance(changes[first], nx.Graph) and (unknown := [node for node in nodes if node not in places]):
            raise ValueError(f"Unknown variable {unknown[0]!r}: the graph within a time names the variables.")
        order = np.array([places.get(node, k) for k, node in enumerate(nodes)])
        rows, columns = np.nonzero(adjacency)
        allowed[first:, order[rows], order[columns]] = True
    return allowed


def _with_strength(band: Band, strips: Array, strength: float) -> Array:
    """Scale the edges to `strength` times the factor at which Θ would become singular."""
    diagonal = np.zeros(band.shape)
    band.diagonal(diagonal)[:] = band.diagonal(strips)
    edges = strips - diagonal

    def is_definite(factor: float, n_times: int) -> bool:
        shorter, trial = (Band(band.n_variables, n_times, band.order), diagonal[:n_times] + factor * edges[:n_times])
        try:
            Factor(shorter, trial * (shorter.outer(np.ones(shorter.size)) > 0))
        except np.linalg.LinAlgError:
            return False
        return True

    # No entry is under 0.5, so a factor of 2.4 makes any 2 × 2 block with an edge singular.
    low, high = 0.0, 2.5
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if is_definite(middle, min(band.n_times, _TIMES_FOR_SCALING)) else (low, middle)
    while not is_definite(low * np.sqrt(strength), band.n_times):
        low *= 0.97
    return diagonal + strength * low * edges
