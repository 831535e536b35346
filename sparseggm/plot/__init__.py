"""Pictures of networks, evidence, forecasts, structures, paths and studies. Each takes an `ax` and returns it."""

from sparseggm.plot.curves import criterion, path, study
from sparseggm.plot.evidence import centrality, intervals, stability
from sparseggm.plot.forecasts import forecast
from sparseggm.plot.graphs import network, positions
from sparseggm.plot.heatmaps import heatmap
from sparseggm.plot.structures import structure

__all__ = [
    "centrality",
    "criterion",
    "forecast",
    "heatmap",
    "intervals",
    "network",
    "path",
    "positions",
    "stability",
    "structure",
    "study",
]
