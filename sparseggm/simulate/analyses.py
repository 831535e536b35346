"""How clearly a truth shows its graph, as measured by Emmert-Streib, Tripathi and Dehmer (2019)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.linalg.band import Array
from sparseggm.simulate.truth import GroundTruth


def consistency_score(truth: GroundTruth) -> float:
    """The least |partial correlation| on an edge minus the greatest off one.

    Parameters
    ----------
    truth : GroundTruth
        With at least one edge.

    Returns
    -------
    float
        If it is positive, a threshold recovers the graph exactly from the covariance.

    References
    ----------
    Emmert-Streib, Tripathi and Dehmer (2019). Constrained covariance matrices with a biologically realistic
    structure. Frontiers in Applied Mathematics and Statistics 5, 17.

    Examples
    --------
    >>> from sparseggm.simulate import ground_truth, named_graph
    >>> truth = ground_truth(named_graph("chain", 5), r=0.6, random_state=0)
    >>> consistency_score(truth) > 0
    True
    """
    return edge_distances(truth)["partial_correlation_extreme"]


def edge_distances(truth: GroundTruth) -> dict[str, float]:
    """How far the edges stand above the other pairs, in |Θ| and in |partial correlation|.

    Both come from inverting the covariance, as a user of the truth would, so that non-edges are measured too.

    Parameters
    ----------
    truth : GroundTruth
        With at least one edge.

    Returns
    -------
    dict
        "precision_extreme" and "partial_correlation_extreme" are the least on an edge minus the greatest off one.
        "precision_median" and "partial_correlation_median" are the differences of the medians.

    References
    ----------
    Emmert-Streib, Tripathi and Dehmer (2019). Constrained covariance matrices with a biologically realistic
    structure. Frontiers in Applied Mathematics and Statistics 5, 17.

    Examples
    --------
    >>> from sparseggm.simulate import ground_truth, named_graph
    >>> truth = ground_truth(named_graph("chain", 5), r=0.6, random_state=0)
    >>> round(edge_distances(truth)["partial_correlation_median"], 2)
    0.44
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
    """The median |partial correlation| on the edges.

    Parameters
    ----------
    truth : GroundTruth
        With at least one edge.

    Returns
    -------
    float

    References
    ----------
    Emmert-Streib, Tripathi and Dehmer (2019). Constrained covariance matrices with a biologically realistic
    structure. Frontiers in Applied Mathematics and Statistics 5, 17.

    Examples
    --------
    >>> from sparseggm.simulate import ground_truth, named_graph
    >>> truth = ground_truth(named_graph("chain", 5), r=0.6, random_state=0)
    >>> round(edge_strength(truth), 2)
    0.44
    """
    return float(np.median(np.abs(truth.partial_correlation[_edge_mask(truth)])))


def edge_range(truth: GroundTruth) -> float:
    """The greatest minus the least |Θ| on the edges.

    Parameters
    ----------
    truth : GroundTruth
        With at least one edge.

    Returns
    -------
    float

    References
    ----------
    Emmert-Streib, Tripathi and Dehmer (2019). Constrained covariance matrices with a biologically realistic
    structure. Frontiers in Applied Mathematics and Statistics 5, 17.

    Examples
    --------
    >>> from sparseggm.simulate import ground_truth, named_graph
    >>> truth = ground_truth(named_graph("chain", 5), r=0.6, random_state=0)
    >>> round(edge_range(truth), 2)
    19.14
    """
    return float(np.ptp(np.abs(truth.precision[_edge_mask(truth)])))


def strength_by_degree_sum(truths: GroundTruth | Iterable[GroundTruth]) -> pd.DataFrame:
    """The mean strength of the edges, by the sum of their ends' degrees.

    Parameters
    ----------
    truths : GroundTruth or iterable of GroundTruth
        The edges of several are pooled.

    Returns
    -------
    DataFrame
        Indexed by `degree_sum`, with the mean absolute `precision` and `partial_correlation`, and `n_edges`.

    References
    ----------
    Emmert-Streib, Tripathi and Dehmer (2019). Constrained covariance matrices with a biologically realistic
    structure. Frontiers in Applied Mathematics and Statistics 5, 17.

    Examples
    --------
    >>> from sparseggm.simulate import ground_truth, named_graph
    >>> truth = ground_truth(named_graph("chain", 5), r=0.6, random_state=0)
    >>> strength_by_degree_sum(truth)["n_edges"].to_dict()
    {3: 2, 4: 2}
    """
    truths = [truths] if isinstance(truths, GroundTruth) else truths
    return _by_degree_sum(
        (truth, {"precision": truth.precision, "partial_correlation": truth.partial_correlation}) for truth in truths
    )


def recovery_by_degree_sum(truths: GroundTruth | Iterable[GroundTruth], estimates: Any) -> pd.DataFrame:
    """The share of true edges that were found, by the sum of their ends' degrees.

    Parameters
    ----------
    truths : GroundTruth or iterable of GroundTruth
        The edges of several are pooled.
    estimates : array-like, estimator or iterable of them
        A precision matrix or a fitted estimator for each truth.

    Returns
    -------
    DataFrame
        Indexed by `degree_sum`, with `recovery` and `n_edges`.

    Examples
    --------
    >>> from sparseggm.simulate import ground_truth, named_graph
    >>> truth = ground_truth(named_graph("chain", 5), r=0.6, random_state=0)
    >>> recovery_by_degree_sum(truth, truth.precision)["recovery"].to_dict()
    {3: 1.0, 4: 1.0}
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
