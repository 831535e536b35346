"""Pictures of networks, structures, paths and studies. Each function takes an `ax` and returns it."""

from sparseggm.plot.curves import criterion, path, study
from sparseggm.plot.graphs import network, positions
from sparseggm.plot.matrices import heatmap, structure

__all__ = ["criterion", "heatmap", "network", "path", "positions", "structure", "study"]
