"""Structures given as a whole matrix or graph.

The matrix has the side of the precision matrix. In a dynamic model `Support` and `Weights` may instead
have one row for each variable, and then hold at every time and lag. A DataFrame is matched by its names.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from sparseggm.linalg.band import Array
from sparseggm.structures.base import Structure
from sparseggm.structures.builder import PatternBuilder


@dataclass(eq=False)
class Support(Structure):
    """Zero outside a graph. The edges that it allows are still penalised.

    Parameters
    ----------
    graph : networkx.Graph, array-like or sparse matrix
        A graph or a DataFrame is matched by its names, and directions are ignored. In a time course, a graph of the
        variables holds at every time and lag.

    References
    ----------
    Dempster (1972). Covariance selection. Biometrics 28, 157-175.

    Examples
    --------
    >>> import networkx as nx
    >>> from sparseggm import solve
    >>> S = [[1.0, 0.5, 0.4], [0.5, 1.0, 0.3], [0.4, 0.3, 1.0]]
    >>> solve(S, 0.0, Support(nx.path_graph(3))).precision[0] != 0
    array([ True,  True, False])
    """

    graph: Any

    def declare(self, builder: PatternBuilder) -> None:
        is_graph = hasattr(self.graph, "edges")
        adjacency = self._adjacency(builder) if is_graph else _square(self.graph, "adjacency matrix", builder) != 0
        allowed = adjacency | adjacency.T | np.eye(len(adjacency), dtype=bool)
        builder.weights[_strips(allowed, builder) < 1] = np.inf

    def _adjacency(self, builder: PatternBuilder) -> Array:
        band, addresses = builder.addresses.band, builder.addresses
        over_variables = all(
            int(node) < band.n_variables if isinstance(node, Integral) else addresses.names_variables
            for node in self.graph
        )
        side = band.n_variables if over_variables else band.size
        places = {node: addresses.position(node, side) for node in self.graph}
        adjacency = np.zeros((side, side), dtype=bool)
        for first, second in self.graph.edges():
            adjacency[places[first], places[second]] = True
        return adjacency


@dataclass(eq=False)
class Weights(Structure):
    """A penalty weight for each cell. Where several are combined, their weights multiply.

    Parameters
    ----------
    matrix : DataFrame, array-like or sparse matrix
        Symmetric and non-negative: 0 is unpenalised, and infinity is a known zero. The diagonal is ignored. In a time
        course, a matrix of the variables holds at every time and lag.

    Examples
    --------
    >>> from sparseggm import solve
    >>> solve([[1.0, 0.5], [0.5, 1.0]], 0.1, Weights([[0, 3], [3, 0]])).covariance.round(3)
    array([[1. , 0.2],
           [0.2, 1. ]])
    """

    matrix: Any

    def declare(self, builder: PatternBuilder) -> None:
        weights = _square(self.matrix, "weight matrix", builder).astype(float)
        # The diagonal is never penalised, so whatever stands there says nothing.
        np.fill_diagonal(weights, 1.0)
        _reject(~(weights >= 0), "Weights must be non-negative numbers, unlike", builder)
        _reject(~np.isclose(weights, weights.T, rtol=1e-6, atol=0), "The weights are not symmetric at", builder)
        strips = _strips((weights + weights.T) / 2, builder)
        finite = np.isfinite(builder.weights) & np.isfinite(strips)
        builder.weights[finite] *= strips[finite]
        builder.weights[~finite] = np.inf


@dataclass(eq=False)
class Labels(Structure):
    """Zeros and ties as one matrix of labels.

    Parameters
    ----------
    matrix : DataFrame, array-like or sparse matrix
        Symmetric, of integers, and with the side of the precision matrix. 0 is a known zero, and cells with equal
        labels are tied.

    References
    ----------
    Højsgaard and Lauritzen (2008). Graphical Gaussian models with edge and vertex symmetries. Journal of the Royal
    Statistical Society B 70, 1005-1027.

    Examples
    --------
    >>> from sparseggm import solve
    >>> S = [[1.0, 0.5, 0.4], [0.5, 1.0, 0.3], [0.4, 0.3, 1.0]]
    >>> solve(S, 0.1, Labels([[1, 2, 0], [2, 1, 2], [0, 2, 1]])).df
    2
    """

    matrix: Any

    def declare(self, builder: PatternBuilder) -> None:
        labels = _square(self.matrix, "label matrix", builder)
        if len(labels) != builder.addresses.band.size:
            raise ValueError(f"The label matrix must have side {builder.addresses.band.size}, not {len(labels)}.")
        _reject(labels != np.round(labels), "Labels must be integers, unlike", builder)
        _reject(labels != labels.T, "The labels are not symmetric at", builder)
        builder.weights[builder.band.from_dense(labels == 0) > 0] = np.inf
        rows, columns = np.nonzero(np.triu(labels))
        builder.tie(rows, columns, labels[rows, columns])


def _square(matrix: Any, noun: str, builder: PatternBuilder) -> Array:
    """A dense array of a fitting side, in the order of the data's variables."""
    values = matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)
    sides = sorted({builder.band.n_variables, builder.addresses.band.size})
    if values.ndim != 2 or values.shape[0] != values.shape[1] or len(values) not in sides:
        wanted = " or ".join(map(str, sides))
        raise ValueError(f"The {noun} must be square with side {wanted}, but its shape is {values.shape}.")
    if values.dtype.kind not in "biuf":
        raise ValueError(f"The {noun} must hold numbers.")
    if not (hasattr(matrix, "columns") and builder.addresses.names):
        return values
    rows = matrix.index if set(matrix.index) == set(matrix.columns) else matrix.columns
    orders = [
        np.argsort([builder.addresses.position(name, len(values)) for name in axis]) for axis in (rows, matrix.columns)
    ]
    return values[np.ix_(*orders)]


def _strips(matrix: Array, builder: PatternBuilder) -> Array:
    band = builder.band
    if len(matrix) == builder.addresses.band.size:
        return band.from_dense(matrix)
    return np.broadcast_to(np.tile(matrix, band.order + 1), band.shape)


def _reject(faulty: Array, message: str, builder: PatternBuilder) -> None:
    if faulty.any():
        raise ValueError(f"{message} {builder.addresses.describe(*np.nonzero(np.triu(faulty | faulty.T)))}.")


def with_weights(structure: Structure | None, weights: Any) -> Structure:
    """Join the `structure` and `weights` arguments of the public functions."""
    if structure is None:
        structure = Structure()
    elif not isinstance(structure, Structure):
        raise ValueError(f"structure must come from sparseggm.structures, not be a {type(structure).__name__}.")
    return structure if weights is None else structure & Weights(weights)
