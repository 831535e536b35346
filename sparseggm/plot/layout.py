"""Choose the edges to draw, and place their nodes."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse.csgraph import shortest_path

from sparseggm.linalg.band import Array

MOST_NODES = 1000
# Beyond this many variables, those with no edge to another are counted and not drawn.
_MOST_WITH_LONERS = 80


@dataclass(frozen=True)
class Drawing:
    """`edges` has a row for each pair and lag. `positions` are in units of about one edge's length."""

    edges: pd.DataFrame
    positions: dict[Hashable, Array]
    remarks: list[str]
    # Whether a lagged edge is an effect, which alone is drawn as an arrow.
    has_effects: bool


def drawing(model: Any, when: Hashable | None, max_edges: int) -> Drawing:
    """The strongest edges, at the time or in the group `when`; without it, each where it is strongest."""
    network, remarks = model.network_, []
    variables, axis = network.layout.variables, network.block_name
    everything = network.pair_edges()
    edges = everything
    if when is not None:
        if axis is None or when not in network.block_labels:
            raise ValueError(f"The model has no time or group {when!r}.")
        edges = network.edges(expand=True)
        edges = edges[edges[axis] == when]
    elif axis is not None and not network.declared.is_stationary:
        remarks.append(f"each edge {'at the time' if axis == 'time' else 'in the group'} where it is strongest")

    def strongest(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(lag=table.get("lag", 0)).drop_duplicates(["source", "target", "lag"])

    edges, everything = strongest(edges), strongest(everything).head(max_edges)
    # Positions come from all times, so that pictures of different times can be compared.
    graph = nx.empty_graph(variables if len(variables) <= _MOST_WITH_LONERS else 0)
    between = everything[everything["source"] != everything["target"]]
    for rank, (source, target) in enumerate(zip(between["source"], between["target"], strict=True)):
        if not graph.has_edge(source, target) and (len(graph) < MOST_NODES or (source in graph and target in graph)):
            graph.add_edge(source, target, rank=rank)
    if len(graph) > _MOST_WITH_LONERS:
        # Weak edges would pull a large graph into a ball, so its strong ones decide the places.
        backbone = nx.minimum_spanning_tree(graph, "rank")
        backbone.add_edges_from(edge[:2] for edge in graph.edges(data="rank") if edge[2] < 2 * len(graph))
        graph = backbone
    shown = edges[edges["source"].isin(list(graph)) & edges["target"].isin(list(graph))].head(max_edges)
    if len(shown) < len(edges):
        remarks.append(f"{len(shown):,} of {len(edges):,} edges")
    if len(graph) < len(variables):
        remarks.append(f"{len(graph):,} of {len(variables):,} variables")
    return Drawing(shown, _packed(graph), remarks, network.has_effects)


def _packed(graph: nx.Graph) -> dict[Hashable, Array]:
    """Lay out each component alone, and set them in rows, largest first."""
    order = {node: place for place, node in enumerate(graph)}
    components = sorted(
        (sorted(nodes, key=order.__getitem__) for nodes in nx.connected_components(graph)), key=len, reverse=True
    )
    layouts = [_stress_layout(nx.to_scipy_sparse_array(graph, nodes)) for nodes in components]
    boxes = [np.ptp(points, axis=0) + 0.9 for points in layouts]
    width = max([np.sqrt(1.2 * sum(box.prod() for box in boxes)), *(box[0] for box in boxes)])
    positions: dict[Hashable, Array] = {}
    x = y = height = 0.0
    for nodes, points, box in zip(components, layouts, boxes, strict=True):
        if x + box[0] > width + 1e-9:
            x, y, height = 0.0, y + height, 0.0
        positions.update(zip(nodes, (points - points.min(axis=0) + [x, y]) * [1, -1], strict=True))
        x, height = x + box[0], max(height, box[1])
    return positions


def _stress_layout(adjacency: Any) -> Array:
    """Distances on the page that follow those in the graph, with no two nodes on top of each other."""
    n = adjacency.shape[0]
    if n <= 2:
        return np.column_stack([np.arange(n, dtype=float), np.zeros(n)])
    # An edge between busy nodes is drawn longer, which opens up the crowded middle.
    lengths = adjacency.tocoo().astype(float)
    degrees = np.bincount(lengths.row, minlength=n)
    lengths.data = (degrees[lengths.row] * degrees[lengths.col] / 2) ** 0.25
    distances = shortest_path(lengths.toarray(), "D", directed=False)
    squares = distances**2 - (distances**2).mean(axis=0)
    values, vectors = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    start = vectors[:, :-3:-1] * np.sqrt(np.maximum(values[:-3:-1], 0) / 2) + np.random.default_rng(0).normal(
        0, 0.05, (n, 2)
    )
    points = start @ [1, 1j]
    weights = (distances + np.eye(n)) ** -2 * (1 - np.eye(n))
    for step in range(130 if n < 500 else 70):
        offsets = points[:, None] - points
        apart = np.abs(offsets) + 1e-9
        if step < (100 if n < 500 else 50):
            points = points + 0.8 * (weights * offsets * (distances / apart - 1)).sum(axis=1) / weights.sum(axis=1)
        else:
            points = points + 0.4 * (offsets / apart * np.maximum(0.75 - apart, 0)).sum(axis=1)
    return np.column_stack([points.real, points.imag])
