"""Known truths to test estimators on: graphs, three generators, dynamic chains, and their analyses."""

from sparseggm.simulate.analyses import (
    consistency_score,
    edge_distances,
    edge_range,
    edge_strength,
    recovery_by_degree_sum,
    strength_by_degree_sum,
)
from sparseggm.simulate.chains import dynamic_truth
from sparseggm.simulate.completion import complete
from sparseggm.simulate.generators import METHODS, ground_truth
from sparseggm.simulate.graphs import GRAPHS, named_graph
from sparseggm.simulate.truth import DynamicTruth, GroundTruth, StationaryTruth, VarTruth
from sparseggm.simulate.var import var_truth

__all__ = [
    "GRAPHS",
    "METHODS",
    "DynamicTruth",
    "GroundTruth",
    "StationaryTruth",
    "VarTruth",
    "complete",
    "consistency_score",
    "dynamic_truth",
    "edge_distances",
    "edge_range",
    "edge_strength",
    "ground_truth",
    "named_graph",
    "recovery_by_degree_sum",
    "strength_by_degree_sum",
    "var_truth",
]
