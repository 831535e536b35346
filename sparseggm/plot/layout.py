"""One place for each variable, which all of a fit's panels and its report share."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import networkx as nx
import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial import KDTree

from sparseggm.estimators.centrality import communities, n_networks, weighted_edges
from sparseggm.estimators.network import Network
from sparseggm.linalg.band import Array

# A larger component is laid out community by community, which is clearer and far quicker.
_MOST_AT_ONCE = 90
# How much longer an edge between communities is, and how far a node is drawn to its community's middle.
_BRIDGE_STRETCH, _PARTING = 1.7, 0.22
# Among fewer variables, communities say little.
FEWEST_WITH_COMMUNITIES = 12


@dataclass(frozen=True)
class Arrangement:
    """Both list every variable, by community and with close variables side by side.

    Attributes
    ----------
    positions
        (x, y), with y upwards. No two are much nearer than 1. Variables with no edge come in the last rows.
    communities
        Numbered from 1, the largest first. 0 is a variable with no edge to another.
    """

    positions: dict[Hashable, Array]
    communities: dict[Hashable, int]


_ARRANGED: WeakKeyDictionary[Network, Arrangement] = WeakKeyDictionary()


def arrange(model: Any) -> Arrangement:
    """From the edges of all lags, times and groups together. The same fit always gives the same places."""
    network = model.network_
    if network not in _ARRANGED:
        names, (rows, columns, weights) = network.layout.variables, weighted_edges(network)
        p = len(names)
        links = coo_array((np.abs(weights) * (rows % p != columns % p), (rows % p, columns % p)), (p, p)).tocsr()
        links = links + links.T
        labels = communities(network) if n_networks(network) == 1 else _louvain(links) * (links.sum(axis=0) > 0)
        points = _placed(links, labels)
        centres = np.array([points[labels == label].mean() for label in np.unique(labels)])
        angles = np.angle(points - centres[np.unique(labels, return_inverse=True)[1]])
        # The members of a small community keep the table's order, as the items of a scale should.
        order = np.lexsort((angles * (np.bincount(labels)[labels] > 12) * (labels > 0), labels, labels == 0))
        _ARRANGED[network] = Arrangement(
            {names[k]: np.array([points[k].real, points[k].imag]) for k in order},
            {names[k]: int(labels[k]) for k in order},
        )
    return _ARRANGED[network]


def _louvain(links: csr_array) -> Array:
    parts = nx.community.louvain_communities(nx.from_scipy_sparse_array(links), seed=0)
    labels = np.zeros(links.shape[0], dtype=int)
    for number, part in enumerate(sorted(parts, key=len, reverse=True), 1):
        labels[list(part)] = number
    return labels


def _members(labels: Array) -> list[Array]:
    """The nodes with each label, the largest set first."""
    order = np.argsort(labels, kind="stable")
    return sorted(np.split(order, np.flatnonzero(np.diff(labels[order])) + 1), key=len, reverse=True)


def _placed(links: csr_array, labels: Array) -> Array:
    """Points in the complex plane: each component alone, and then all of them in centred rows."""
    parts = _members(connected_components(links, directed=False)[1])
    shapes = [_component(links, labels, nodes) for nodes in parts]
    shapes = [shape - shape.real.min() - 1j * shape.imag.max() for shape in shapes]
    boxes = np.array([[shape.real.max(), -shape.imag.min()] for shape in shapes]) + 1.3
    width, used = max(np.sqrt(1.3 * boxes.prod(axis=1).sum()), boxes[:, 0].max()), 0.0
    rows: list[list[int]] = [[]]
    for k, box in enumerate(boxes):
        if used + box[0] > width + 1e-9:
            rows, used = [*rows, []], 0.0
        rows[-1].append(k)
        used += box[0]
    points, y = np.zeros(len(labels), dtype=complex), 0.0
    for row in rows:
        x, height = -boxes[row, 0].sum() / 2, boxes[row, 1].max()
        for k in row:
            points[parts[k]] = shapes[k] + x - 1j * (y + (height - boxes[k, 1]) / 2)
            x += boxes[k, 0]
        y += height
    return points


def _component(links: csr_array, labels: Array, nodes: Array) -> Array:
    n = len(nodes)
    if n <= 3:
        return 1.3 * np.array([0, 1, np.exp(1j * np.pi / 3)])[:n]
    links, labels = links[nodes][:, nodes], labels[nodes]
    if n <= _MOST_AT_ONCE:
        lengths = links.tocoo()
        stretch = np.where(labels[lengths.row] == labels[lengths.col], 1.0, _BRIDGE_STRETCH)
        lengths.data = stretch * np.minimum(lengths.data.max() / lengths.data, 10.0) ** 0.35
        return _evened(_widest_across(_embedded(lengths, np.full(n, 0.5))), labels, 0.8 if links.nnz > 2 * n else 0.5)
    if len(parts := _members(labels)) == 1:
        parts = _members(_louvain(links))
    if not 1 < len(parts) <= 2 * _MOST_AT_ONCE:  # Such as a star. The strongest go in the middle.
        ranks = np.argsort(np.argsort(-links.sum(axis=0), kind="stable"))
        return 0.7 * _sunflower(ranks)
    return _widest_across(_islands(links, parts))


def _islands(links: csr_array, parts: list[Array]) -> Array:
    """Each community is a disc. The discs are laid out as nodes are, and each is turned to face its neighbours."""
    points, island = np.zeros(links.shape[0], dtype=complex), np.zeros(links.shape[0], dtype=int)
    for k, nodes in enumerate(parts):
        shape = _placed(links[nodes][:, nodes], np.zeros(len(nodes), dtype=int))
        points[nodes], island[nodes] = shape - shape.mean(), k
    radii, edges = np.array([np.abs(points[nodes]).max() + 0.9 for nodes in parts]), links.tocoo()
    across = edges.data * (island[edges.row] != island[edges.col])
    bridges = coo_array((across, (island[edges.row], island[edges.col]))).tocsr()
    bridges.eliminate_zeros()
    lengths = bridges.tocoo()
    lengths.data = (radii[lengths.row] + radii[lengths.col]) * (lengths.data.max() / lengths.data) ** 0.2
    centres = _embedded(lengths, radii)
    turns = np.zeros(len(parts), dtype=complex)
    pulls = centres[island[edges.col]] - centres[island[edges.row]]
    np.add.at(turns, island[edges.row], across * pulls * points[edges.row].conj())
    return centres[island] + points * np.exp(1j * np.angle(turns))[island]


def _embedded(lengths: coo_array, radii: Array) -> Array:
    """Kamada and Kawai's (1989) layout, started from classical scaling, for discs that must not overlap."""
    n = len(radii)
    # The power bends long chains, which would otherwise run off the page.
    distances = shortest_path(lengths.toarray(), directed=False) ** 0.8
    distances /= distances.max()
    squares = distances**2 - (distances**2).mean(axis=0)
    values, vectors = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    start = vectors[:, :-3:-1] * np.sqrt(np.maximum(values[:-3:-1], 0) / 2)
    start *= np.sign(start[np.abs(start).argmax(axis=0), [0, 1]] + 1e-12)  # An eigenvector's sign is arbitrary.
    start += np.random.default_rng(0).normal(0, 0.02, (n, 2))
    table = {node: dict(enumerate(row)) for node, row in enumerate(distances.tolist())}
    points = np.array(list(nx.kamada_kawai_layout(nx.empty_graph(n), table, dict(enumerate(start))).values())) @ [1, 1j]
    # As large as a loose packing of the discs, or as the gaps between them need if that is less.
    gaps = np.abs(points[:, None] - points) / (radii[:, None] + radii) + np.diag(np.full(n, np.inf))
    packed = np.sqrt((radii**2).sum() / (np.abs(points) ** 2).mean())
    return _separated(points * min(1 / np.median(gaps.min(axis=1)), 1.25 * packed), radii)


def _evened(points: Array, labels: Array, share: float) -> Array:
    """Open the crowded middle and draw in the stragglers, by Lloyd's (1982) steps. Then part the communities."""
    n = len(points)
    disc, ranks = _sunflower(np.arange(30 * n)) / np.sqrt(30), np.argsort(np.argsort(np.abs(points), kind="stable"))
    even = np.sqrt(ranks + 0.5) * np.exp(
        1j * np.angle(points.real / points.real.std() + 1j * points.imag / points.imag.std())
    )
    if labels.any():  # A page has corners to use, and a community's disc has none.
        disc, even = (
            each / (np.cos(np.angle(each)) ** 4 + np.sin(np.angle(each)) ** 4) ** 0.2 for each in (disc, even)
        )
    for _ in range(6):
        nearest = np.abs(disc[:, None] - even).argmin(axis=1)
        sums = np.bincount(nearest, disc.real, n) + 1j * np.bincount(nearest, disc.imag, n)
        even = (sums + even) / (np.bincount(nearest, minlength=n) + 1)
    points = share * even + (1 - share) * points * np.abs(even).mean() / np.abs(points).mean()
    same = (labels[:, None] == labels) | (n < FEWEST_WITH_COMMUNITIES)
    points = 0.72 * points + _PARTING * (same @ points) / same.sum(axis=1)
    return _separated(points, np.full(n, 0.55))


def _sunflower(ranks: Array) -> Array:
    """Points that fill a disc evenly, with an area of π each."""
    return np.sqrt(ranks + 0.5) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * ranks)


def _separated(points: Array, radii: Array) -> Array:
    points = points.copy()
    for _ in range(200):
        tree = KDTree(np.column_stack([points.real, points.imag]))
        first, second = tree.query_pairs(2 * radii.max(), output_type="ndarray").T
        offsets = points[first] - points[second]
        overlaps = np.maximum(1 - np.abs(offsets) / (radii[first] + radii[second]), 0)
        if overlaps.max(initial=0) < 0.03:
            break
        pushes = 0.55 * overlaps * (radii[first] + radii[second]) * np.exp(1j * np.angle(offsets))
        np.add.at(points, first, pushes)
        np.add.at(points, second, -pushes)
    return points


def _widest_across(points: Array) -> Array:
    points = points - points.mean()
    return points * np.exp(-0.5j * np.angle((points**2).sum()))
