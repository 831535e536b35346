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
    """Zero outside a NetworkX graph, or an adjacency matrix that is dense or sparse."""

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
    """A symmetric matrix of penalty weights: 0 is unpenalised, and infinity is a known zero."""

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
    """A symmetric matrix of integers: 0 is a known zero, and cells with equal labels are tied."""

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
