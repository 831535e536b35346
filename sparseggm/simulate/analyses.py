"""How clearly a truth shows its graph, as measured by Emmert-Streib, Tripathi and Dehmer (2019)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.linalg.band import Array
from sparseggm.simulate.truth import GroundTruth


def consistency_score(truth: GroundTruth) -> float:
    """The least |partial correlation| on an edge minus the greatest off one. Positive means the graph is exact."""
    return edge_distances(truth)["partial_correlation_extreme"]


def edge_distances(truth: GroundTruth) -> dict[str, float]:
    """Edges against non-edges, as minimum - maximum and as median - median, for |Θ| and |partial correlation|.

    Both come from inverting the covariance, as a user of the truth would, so that non-edges are measured too.
    """
    precision = np.abs(np.linalg.inv(truth.covariance))
    roots, is_edge = np.sqrt(precision.diagonal()), _edge_mask(truth)
    is_other = np.triu(~is_edge, 1)
    distances = {}
    for name, matrix in [("precision", precision), ("partial_correlation", precision / np.outer(roots, roots))]:
        edges, others = matrix[is_edge], matrix[is_other] if is_other.any() else np.zeros(1)
        distances[f"{name}_extreme"] = float(edges.min() - others.max())
        distances[f"{name}_median"] = float(np.median(edges) - np.median(others))
    return distances


def edge_strength(truth: GroundTruth) -> float:
    """The median |partial correlation| on the edges."""
    return float(np.median(np.abs(truth.partial_correlation[_edge_mask(truth)])))


def edge_range(truth: GroundTruth) -> float:
    """The greatest minus the least |Θ| on the edges."""
    return float(np.ptp(np.abs(truth.precision[_edge_mask(truth)])))


def strength_by_degree_sum(truths: GroundTruth | Iterable[GroundTruth]) -> pd.DataFrame:
    """The mean |Θ| and |partial correlation| of the edges, by the sum of their ends' degrees."""
    truths = [truths] if isinstance(truths, GroundTruth) else truths
    return _by_degree_sum(
        (truth, {"precision": truth.precision, "partial_correlation": truth.partial_correlation}) for truth in truths
    )


def recovery_by_degree_sum(truths: GroundTruth | Iterable[GroundTruth], estimates: Any) -> pd.DataFrame:
    """The share of true edges that were found, by the sum of their ends' degrees.

    `estimates` is a precision matrix or a fitted estimator, or one of those for each of several truths.
    """
    pairs = [(truths, estimates)] if isinstance(truths, GroundTruth) else zip(truths, estimates, strict=True)
    return _by_degree_sum(
        (truth, {"recovery": np.asarray(getattr(fit, "precision_", fit)) != 0}) for truth, fit in pairs
    )


def _by_degree_sum(cases: Iterable[tuple[GroundTruth, dict[str, Array]]]) -> pd.DataFrame:
    tables = []
    for truth, matrices in cases:
        rows, columns = np.nonzero(_edge_mask(truth))
        degrees = np.count_nonzero(truth.precision, axis=0) - 1
        measures = {name: np.abs(matrix[rows, columns].astype(float)) for name, matrix in matrices.items()}
        tables.append(pd.DataFrame({"degree_sum": degrees[rows] + degrees[columns], **measures}))
    groups = pd.concat(tables).groupby("degree_sum")
    return groups.mean().assign(n_edges=groups.size())


def _edge_mask(truth: GroundTruth) -> Array:
    if not (mask := np.triu(truth.precision != 0, 1)).any():
        raise ValueError("The truth has no edges to analyse.")
    return mask
