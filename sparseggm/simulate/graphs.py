"""Graphs by name, and graphs from the user."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory
from sparseggm.runtime.seeds import generator

GRAPHS = ("barabasi_albert", "erdos_renyi", "watts_strogatz", "chain", "grid", "hub", "cluster", "empty")


def named_graph(
    name: str,
    n_nodes: int,
    mean_degree: float = 2,
    random_state: Any = None,
    *,
    rewiring: float = 0.1,
    group_size: int = 10,
) -> nx.Graph:
    """A graph on the nodes 0 to `n_nodes` - 1.

    Parameters
    ----------
    name : {"barabasi_albert", "erdos_renyi", "watts_strogatz", "cluster", "chain", "grid", "hub", "empty"}
        The first four are random, "cluster" within groups. "hub" is a star in each group.
    n_nodes : int
        The number of variables.
    mean_degree : float, default=2
        Of a random graph. It must be at least 2 for "barabasi_albert", and even for "watts_strogatz".
    random_state : int, Generator or None, default=None
        The seed.
    rewiring : float, default=0.1
        The probability with which "watts_strogatz" moves an edge.
    group_size : int, default=10
        For "hub" and "cluster".

    Returns
    -------
    networkx.Graph

    References
    ----------
    Barabási and Albert (1999). Emergence of scaling in random networks. Science 286, 509-512.

    Erdős and Rényi (1959). On random graphs I. Publicationes Mathematicae Debrecen 6, 290-297.

    Watts and Strogatz (1998). Collective dynamics of 'small-world' networks. Nature 393, 440-442.

    Examples
    --------
    >>> named_graph("erdos_renyi", 50, mean_degree=3, random_state=0).number_of_edges()
    75
    """
    if name not in GRAPHS:
        raise ValueError(f"Unknown graph {name!r}. Choose from {', '.join(GRAPHS)}.")
    if not isinstance(n_nodes, Integral) or n_nodes < 1 or group_size < 1:
        raise ValueError(f"A graph needs a positive whole number of nodes, not {n_nodes!r}.")
    n_nodes, seed = int(n_nodes), int(generator(random_state).integers(2**31))
    sizes = [min(group_size, n_nodes - first) for first in range(0, n_nodes, group_size)]
    if name == "empty":
        return nx.empty_graph(n_nodes)
    if name == "chain":
        return nx.path_graph(n_nodes)
    if name == "hub":
        return nx.disjoint_union_all([nx.star_graph(size - 1) for size in sizes])
    if name == "grid":
        side = int(np.ceil(np.sqrt(n_nodes)))
        grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side), ordering="sorted")
        grid.remove_nodes_from(range(n_nodes, side * side))
        return grid

    least, most = 2 * (name == "barabasi_albert"), (sizes[0] if name == "cluster" else n_nodes) - 1
    if not least <= mean_degree <= most or (name == "watts_strogatz" and mean_degree % 2):
        kind = "an even number" if name == "watts_strogatz" else "a number"
        raise ValueError(
            f"The mean degree of this {name} graph must be {kind} from {least} to {most}, not {mean_degree}."
        )
    if name == "watts_strogatz":
        return nx.watts_strogatz_graph(n_nodes, int(mean_degree), rewiring, seed=seed)
    if name == "barabasi_albert":
        fewer, share_of_more = divmod(mean_degree / 2, 1)
        if share_of_more == 0:
            return nx.barabasi_albert_graph(n_nodes, int(fewer), seed=seed)
        return nx.dual_barabasi_albert_graph(n_nodes, int(fewer) + 1, int(fewer), share_of_more, seed=seed)
    sizes = sizes if name == "cluster" else [n_nodes]
    return nx.disjoint_union_all(
        [nx.gnm_random_graph(size, round(size * mean_degree / 2), seed=seed + k) for k, size in enumerate(sizes)]
    )


def adjacency_of(graph: Any, directed: bool = False) -> tuple[Array, list[Hashable]]:
    """A NetworkX graph or an adjacency matrix as booleans, with its nodes. Loops count only if `directed`."""
    if isinstance(graph, nx.Graph):
        if graph.is_directed() and not directed:
            raise ValueError("The graph is directed, and a Gaussian graphical model is not. Use graph.to_undirected().")
        nodes = list(graph)
        require_memory(5 * len(nodes) ** 2, f"A truth with {len(nodes):,} variables")
        places = {node: place for place, node in enumerate(nodes)}
        adjacency = np.zeros((len(nodes), len(nodes)), dtype=bool)
        rows = np.repeat(np.arange(len(nodes)), [len(neighbours) for _, neighbours in graph.adjacency()])
        adjacency[rows, [places[other] for _, neighbours in graph.adjacency() for other in neighbours]] = True
    else:
        matrix = graph if sparse.issparse(graph) else np.asarray(graph)
        if (
            matrix.ndim != 2
            or matrix.shape[0] != matrix.shape[1]
            or matrix.dtype.kind not in "biuf"
            or np.isnan(matrix.sum())
        ):
            raise ValueError("The graph must be a NetworkX graph, or a square adjacency matrix of numbers.")
        require_memory(5 * matrix.shape[0] ** 2, f"A truth with {matrix.shape[0]:,} variables")
        adjacency = np.ascontiguousarray((matrix != 0).toarray() if sparse.issparse(matrix) else matrix != 0)
        nodes = list(getattr(graph, "columns", range(len(adjacency))))
        if not directed and not np.array_equal(adjacency, adjacency.T):
            i, j = np.argwhere(adjacency & ~adjacency.T)[0]
            raise ValueError(
                f"The adjacency matrix is not symmetric, so the graph is directed: it has ({i}, "
                f"{j}) but not ({j}, {i})."
            )
    if not nodes:
        raise ValueError("The graph has no nodes.")
    if not directed:
        np.fill_diagonal(adjacency, False)
    return adjacency, nodes
