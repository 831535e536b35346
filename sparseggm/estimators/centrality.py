"""Which variables matter in a fitted network (Opsahl, Agneessens and Skvoretz 2010)."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.core.var import as_strips
from sparseggm.data.edges import as_array
from sparseggm.data.tables import no_column
from sparseggm.estimators.chain import ChainNetwork
from sparseggm.estimators.network import Network
from sparseggm.estimators.stationary import StationaryNetwork
from sparseggm.linalg.band import Array

# Shortest paths cost a component's variables times its edges. This much takes a second or two.
_MOST_PATH_WORK = 500_000
_MOST_INVERTED = 2000


def centrality(network: Network, groups: Any = None, paths: bool | None = None) -> pd.DataFrame:
    """A row for each variable of each of the fit's networks, as `FittedModel.centrality` describes it."""
    table = node_columns(network) | measures(network, memberships(groups, network.layout.variables), paths)
    table |= {"predictability": predictability(network), "community": communities(network)}
    return pd.DataFrame(table).infer_objects()


def n_networks(network: Network) -> int:
    """One for each group, or for each time unless all times are alike. Nodes are counted network by network."""
    is_alike = isinstance(network, ChainNetwork) and network.declared.is_stationary
    return network.band.n_times if network.block_name and not is_alike else 1


def node_columns(network: Network) -> dict[str, Array]:
    """Each node's variable, and its group or time if there are several networks."""
    names, count = as_array(network.layout.variables), n_networks(network)
    blocks = {str(network.block_name): np.repeat(as_array(network.block_labels), len(names))} if count > 1 else {}
    return {"variable": np.tile(names, count)} | blocks


def weighted_edges(network: Network) -> tuple[Array, Array, Array]:
    """Each edge's row and column in the matrix, and its partial correlation or, if it is one, its effect."""
    solution, p = network.solution, len(network.layout.variables)
    (rows, columns, _), weights = solution.entries(), solution.partial_correlations(expand=True)
    if network.has_effects:
        assert isinstance(network, StationaryNetwork)
        assert network.centring.deviations is not None
        effects = as_strips(np.zeros((p, p)), network.process.rescaled(1 / network.centring.deviations).slopes)
        weights = np.where(columns < p, weights, effects[0, rows, columns])
    kept = (rows != columns) & (rows < n_networks(network) * p)
    return rows[kept], columns[kept], weights[kept]


def measures(network: Network, labels: Array | None = None, paths: bool | None = None) -> dict[str, Array]:
    """The centralities of every node. `labels` are the variables' `memberships`."""
    p, (rows, columns, weights) = len(network.layout.variables), weighted_edges(network)
    size, within = n_networks(network) * p, rows // p == columns // p
    ends = np.stack([rows[within], columns[within]])

    def total(values: Array) -> Array:
        return np.bincount(ends.ravel(), np.tile(values, 2), size).astype(float)

    sizes = np.abs(weights[within])
    table = {"degree": np.bincount(ends.ravel(), minlength=size), "strength": total(sizes)}
    table |= {"expected_influence": total(weights[within])} | _along_paths(size, ends, 1 / sizes, p, paths)
    if network.block_name == "time" and network.band.order:
        across = np.abs(weights) * (~within & (rows % p != columns % p))
        for name, nodes in [("in_strength", columns % size), ("out_strength", rows)]:
            table[name] = np.bincount(nodes, across, size).astype(float)
    if labels is not None:  # Jones, Ma and McNally (2021).
        first, second = labels[ends % p]
        bridges = total(sizes * ((first != second) & (first >= 0) & (second >= 0)))
        table["bridge_strength"] = np.where(np.resize(labels, size) >= 0, bridges, np.nan)
    return table


def _graph(size: int, ends: Array, weights: Array) -> Any:
    import networkx as nx

    graph = nx.empty_graph(size)
    graph.add_weighted_edges_from(zip(*ends.tolist(), weights.tolist(), strict=True))
    return graph


def _along_paths(size: int, ends: Array, lengths: Array, p: int, paths: bool | None) -> dict[str, Array]:
    """Closeness is 1 over the sum of distances, scaled down by the share out of reach (Wasserman and Faust 1994)."""
    import networkx as nx

    skipped = {name: np.full(size, np.nan) for name in ("closeness", "betweenness")}
    if paths is not None and not paths:
        return skipped
    graph = _graph(size, ends, lengths)
    parts = [sorted(nodes) for nodes in nx.connected_components(graph) if len(nodes) > 1]
    work = sum(len(nodes) * len(graph[node]) / 2 for nodes in parts for node in nodes)
    if paths is None and work > _MOST_PATH_WORK:
        return skipped
    closeness, betweenness = np.zeros((2, size))
    for nodes in parts:
        part = graph.subgraph(nodes).copy()
        near = nx.closeness_centrality(part, distance="weight")
        between = nx.betweenness_centrality(part, normalized=False, weight="weight")
        closeness[list(near)] = np.array(list(near.values())) * (len(nodes) - 1) / (p - 1) ** 2
        betweenness[list(between)] = list(between.values())
    return {"closeness": closeness, "betweenness": betweenness}


def predictability(network: Network) -> Array:
    """The share of each node's variance that its neighbours explain, under the model (Haslbeck and Waldorp 2018)."""
    solution, p = network.solution, len(network.layout.variables)
    if not solution.converged:  # The matrix may have no inverse.
        return np.full(n_networks(network) * p, np.nan)
    diagonal = solution.diagonal.reshape(solution.band.shape[:2])
    if solution.low_rank is not None:  # Hidden variables predict nothing.
        diagonal = diagonal - solution.low_rank.diagonal(axis1=1, axis2=2)
    shares = np.clip(1 - 1 / (diagonal * _variances(network)), 0.0, 1.0).round(12).reshape(-1, p)
    return shares.ravel() if n_networks(network) > 1 else shares[len(shares) // 2]


def _variances(network: Network) -> Array | float:
    solution, band = network.solution, network.band
    if isinstance(network, StationaryNetwork):
        process = network.process
        covariance = process.stationary_covariance if band.order else process.noise
        return covariance.diagonal()[: band.n_variables] / network.scale**2
    is_plain = band.n_times == 1 and solution.pattern.ties is None and network.facts.standardize
    if is_plain and band.size > _MOST_INVERTED:
        return 1.0  # A free diagonal gives back the data's variances, so a large matrix need not be inverted.
    return band.diagonal(solution.band_of_covariance)


def communities(network: Network) -> Array:
    """Each node's community by Louvain's method (Blondel and others 2008): 1 is the largest, and 0 is no edge at all.

    A lagged edge joins its two variables at the earlier time.
    """
    import networkx as nx
    from scipy.sparse import coo_array

    p, (rows, columns, weights) = len(network.layout.variables), weighted_edges(network)
    labels = np.zeros((n_networks(network), p), dtype=int)
    for block, found in enumerate(labels):
        kept = (rows // p == block) & (rows % p != columns % p)
        matrix = coo_array((np.abs(weights[kept]), (rows[kept] % p, columns[kept] % p)), (p, p)).tocsr()
        matrix = matrix + matrix.T
        # The method depends on the order of the nodes, which must not be that of the table's columns.
        order = np.argsort(-matrix.sum(axis=0), kind="stable")[: np.count_nonzero(matrix.sum(axis=0))]
        if len(order):
            graph = nx.from_scipy_sparse_array(matrix[order][:, order].sorted_indices())
            parts = sorted(nx.community.louvain_communities(graph, seed=0), key=lambda part: (-len(part), min(part)))
            for number, part in enumerate(parts, 1):
                found[order[list(part)]] = number
    return labels.ravel()


def named_groups(groups: Any, variables: Sequence[Hashable]) -> dict[Hashable, list[Hashable]]:
    """Each group's variables, from that mapping or from one of variable to group. A variable may be in none."""
    if not isinstance(groups, Mapping | pd.Series):
        raise ValueError(f"groups must map each group to its variables, or each variable to its group, not {groups!r}.")
    known = set(variables)
    found: dict[Hashable, Hashable] = {}
    for key, value in groups.items():
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        if not is_list and pd.isna(value):
            continue
        # {"name": "variable"} is a group of one.
        members, group = (
            (value, key) if is_list else ([value], key) if key not in known and value in known else ([key], value)
        )
        for name in members:
            if name not in known:
                raise no_column(name, variables)
            if found.setdefault(name, group) != group:
                raise ValueError(f"Variable {name!r} is in two groups, {found[name]!r} and {group!r}.")
    return {group: [name for name in found if found[name] == group] for group in dict.fromkeys(found.values())}


def memberships(groups: Any, variables: Sequence[Hashable]) -> Array | None:
    """Each variable's position among the `named_groups`, or -1 if it is in none."""
    if groups is None:
        return None
    numbers = {name: k for k, members in enumerate(named_groups(groups, variables).values()) for name in members}
    return np.array([numbers.get(name, -1) for name in variables])
