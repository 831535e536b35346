"""The edges that differ between the times or groups of one fit."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sparseggm.data.edges import as_array
from sparseggm.linalg.band import Array

if TYPE_CHECKING:
    from sparseggm.estimators.network import Network

# Nearly every edge is rescaled a little, since variances differ by chance.
_LEAST_RESCALING = 0.01


def changes_between(network: "Network", earlier: Array, later: Array) -> pd.DataFrame:
    """A row for each edge that differs between the blocks of one of these pairs: in time order, then largest first.

    An edge is "rescaled" if its own parameter is the same in both, and its ends' precisions moved its partial
    correlation.
    """
    solution, band, name = network.solution, network.band, network.block_name
    names, labels = as_array(network.layout.variables), as_array(network.block_labels)
    strips, correlations = solution.pattern.strips(solution.cells, solution.values), np.zeros(band.shape)
    band.assign(correlations, solution.pattern.entries(solution.cells)[0], solution.partial_correlations(expand=True))
    exists = band.outer(np.ones(band.size))[later] > 0
    differs = strips[earlier] != strips[later]
    has_moved = np.abs(correlations[earlier] - correlations[later]) >= _LEAST_RESCALING
    pairs, rows, columns = found = np.nonzero(np.triu(differs | has_moved, 1) & exists)
    before, after = correlations[earlier[pairs], rows, columns], correlations[later[pairs], rows, columns]
    table = {"source": names[rows], "target": names[columns % len(names)], "lag": columns // len(names)}
    table |= {f"from_{name}": labels[earlier[pairs]], f"to_{name}": labels[later[pairs]]}
    kinds = {"gained": before == 0, "lost": after == 0, "reversed": before * after < 0, "changed": differs[found]}
    table |= {"before": before, "after": after, "change": np.select(list(kinds.values()), list(kinds), "rescaled")}
    order = np.lexsort((-np.abs(after - before), pairs * (name == "time")))
    return pd.DataFrame(table).infer_objects().iloc[order].reset_index(drop=True)
