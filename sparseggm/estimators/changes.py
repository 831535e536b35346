"""The edges that differ between the times or groups of one fit."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sparseggm.data.edges import as_array, strongest_first
from sparseggm.linalg.band import Array

if TYPE_CHECKING:
    from sparseggm.estimators.network import Network


def changes_between(network: "Network", earlier: Array, later: Array) -> pd.DataFrame:
    """A row for each edge whose precision differs between the blocks of one of these pairs."""
    solution, band, name = network.solution, network.band, network.block_name
    names, labels = as_array(network.layout.variables), as_array(network.block_labels)
    strips, correlations = solution.pattern.strips(solution.cells, solution.values), np.zeros(band.shape)
    band.assign(correlations, solution.pattern.entries(solution.cells)[0], solution.partial_correlations(expand=True))
    exists = band.outer(np.ones(band.size))[later] > 0
    pairs, rows, columns = np.nonzero(np.triu(strips[earlier] != strips[later], 1) & exists)
    before, after = correlations[earlier[pairs], rows, columns], correlations[later[pairs], rows, columns]
    table = {"source": names[rows], "target": names[columns % len(names)], "lag": columns // len(names)}
    table |= {f"from_{name}": labels[earlier[pairs]], f"to_{name}": labels[later[pairs]]}
    kinds = np.select([before == 0, after == 0, before * after < 0], ["gained", "lost", "reversed"], "changed")
    return strongest_first(table | {"before": before, "after": after, "change": kinds}, after - before)
