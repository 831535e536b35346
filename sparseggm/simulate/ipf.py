"""Iterative proportional fitting: set each clique's marginal to W's, keeping the rest's conditional distribution.

One such step costs O(p²). Here cliques are fitted in batches, on the small covariance of their own variables, and
one matrix product passes a batch's effect on to the variables still to come. Each sweep starts from the exact
inverse of Θ, so the changes within it need only single precision. Anderson's method extrapolates between sweeps.
"""

from dataclasses import dataclass
from itertools import islice

import networkx as nx
import numpy as np

from sparseggm.linalg.anderson import Anderson
from sparseggm.linalg.band import Array
from sparseggm.linalg.dense import add_multiple, dense_inverse
from sparseggm.runtime.jit import kernel

MAX_SWEEPS = 2000
_BATCH_VARIABLES = 64
_WELL_CONDITIONED = 30
_MEMORY = 15


@dataclass(frozen=True)
class _Batch:
    """Cliques, end to end in `members`, as positions in the sorted `variables`."""

    variables: Array
    starts: Array
    members: Array
    target: Array


def complete(W: Array, adjacency: Array, tol: float) -> tuple[Array, tuple[Array, Array, Array]] | None:
    """The completion, and the rows, columns and values of its inverse; None if there is none."""
    # Variables with few neighbours go first, and are soonest done with.
    order, deviations = np.argsort(adjacency.sum(axis=0), kind="stable"), np.sqrt(W.diagonal())
    rows, columns = np.nonzero(np.triu(adjacency | np.eye(len(W), dtype=bool)))
    places, units = np.argsort(order), deviations[rows] * deviations[columns]
    ends = np.sort([places[rows], places[columns]], axis=0)
    if (result := _iterate(len(W), ends[0], ends[1], W[rows, columns] / units, tol)) is None:
        return None
    covariance = result[0].take(places, axis=0).take(places, axis=1)
    covariance *= np.outer(deviations, deviations)
    return covariance, (rows, columns, result[1] / units)


def _iterate(p: int, rows: Array, columns: Array, wanted: Array, tol: float) -> tuple[Array, Array] | None:
    """Σ, and Θ at the given cells of the upper triangle, where Σ has the `wanted` correlations."""
    precision = np.zeros((p, p))
    precision[rows, columns] = precision[columns, rows] = wanted
    batches, anderson = _batches(precision, cliques(p, rows, columns)), Anderson(_MEMORY)
    values = (rows == columns).astype(float)
    for n_sweeps in range(MAX_SWEEPS):
        precision[rows, columns] = precision[columns, rows] = values
        if (covariance := dense_inverse(precision) if n_sweeps else np.eye(p)) is None:
            if not anderson.can_retreat:
                return None
            values = anderson.retreat()
            continue
        if np.abs(covariance[rows, columns] - wanted).max() <= tol:
            return covariance, values
        # With tr(WΘ) ≤ 0 the likelihood grows for ever along Θ.
        if (values * wanted) @ (1 + (rows != columns)) <= 0:
            return None
        fall = np.zeros((p, p), dtype=np.float32 if values.max() < _WELL_CONDITIONED else float)
        if not all(_fit_batch(batch, covariance, fall, precision) for batch in batches):
            return None
        values = anderson.next(values, precision[rows, columns] - values)
    return None


def cliques(p: int, rows: Array, columns: Array) -> list[list[int]]:
    """The maximal cliques, by their first variable; the edges and lone variables where cliques are too many."""
    graph = nx.empty_graph(p)
    graph.add_edges_from(np.column_stack([rows, columns])[rows != columns].tolist())
    most = len(graph) + 2 * graph.number_of_edges()
    found = list(islice(nx.find_cliques(graph), most + 1))
    return sorted(
        map(sorted, found if len(found) <= most else [*graph.edges, *([node] for node in nx.isolates(graph))])
    )


def _batches(W: Array, ordered: list[list[int]]) -> list[_Batch]:
    groups: list[tuple[set[int], list[list[int]]]] = [(set(), [])]
    for clique in ordered:
        if len(groups[-1][0]) >= _BATCH_VARIABLES:
            groups.append((set(), []))
        groups[-1][0].update(clique)
        groups[-1][1].append(clique)
    batches = []
    for involved, group in groups:
        variables, starts = np.array(sorted(involved)), np.cumsum([0, *map(len, group)])
        batches.append(
            _Batch(
                variables, starts, np.searchsorted(variables, np.concatenate(group)), W[np.ix_(variables, variables)]
            )
        )
    return batches


def _fit_batch(batch: _Batch, start: Array, fall: Array, precision: Array) -> bool:
    """Update Θ, and the `fall` of Σ from the sweep's `start`. False if a clique of W is not positive definite."""
    first = batch.variables[0]
    links = start[batch.variables, first:] - fall[batch.variables, first:]
    marginal = links[:, batch.variables - first]
    marginal, change = (marginal + marginal.T) / 2, np.zeros(marginal.shape)
    if not _fit_cliques(batch.target, marginal.copy(), change, batch.starts, batch.members):
        return False
    precision[np.ix_(batch.variables, batch.variables)] += change
    links, gain = links.astype(fall.dtype), np.linalg.solve(np.eye(len(change)) + change @ marginal, change)
    fall[first:, first:] += links.T @ (gain.astype(fall.dtype) @ links)
    return True


@kernel
def _fit_cliques(W: Array, covariance: Array, change: Array, starts: Array, members: Array) -> bool:
    """For each clique C, add W_CC⁻¹ - Σ_CC⁻¹ to `change`, and Σ_·C Σ_CC⁻¹ (W_CC - Σ_CC) Σ_CC⁻¹ Σ_C· to Σ."""
    n = len(W)
    for c in range(len(starts) - 1):
        clique = members[starts[c] : starts[c + 1]]
        k = len(clique)
        wanted, current = _inverse_block(W, clique), _inverse_block(covariance, clique)
        slopes, pushes = np.zeros((k, n)), np.zeros((k, n))
        for a in range(k):
            for b in range(k):
                if np.isnan(wanted[a, b]):
                    return False
                change[clique[a], clique[b]] += wanted[a, b] - current[a, b]
                add_multiple(slopes[a : a + 1], current[a, b], covariance[clique[b] :])
        for a in range(k):
            for b in range(k):
                add_multiple(pushes[a : a + 1], W[clique[a], clique[b]] - covariance[clique[a], clique[b]], slopes[b:])
        for i in range(n):
            for a in range(k):
                add_multiple(covariance[i : i + 1], slopes[a, i], pushes[a:])
    return True


@kernel
def _inverse_block(matrix: Array, index: Array) -> Array:
    """The inverse of a principal block, by Gauss-Jordan; NaN unless the block is positive definite."""
    k = len(index)
    block = np.empty((k, k))
    for a in range(k):
        for b in range(k):
            block[a, b] = matrix[index[a], index[b]]
    for a in range(k):
        pivot = 1 / block[a, a] if block[a, a] > 0 else np.nan
        block[a, a] = 1.0
        for b in range(k):
            block[a, b] *= pivot
        for b in range(k):
            if b != a:
                factor, block[b, a] = -block[b, a], 0.0
                add_multiple(block[b : b + 1], factor, block[a:])
    return block
