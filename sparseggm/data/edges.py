"""A precision matrix as a table of named edges."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from sparseggm.core.precision import Precision
from sparseggm.linalg.band import Array


def edge_columns(
    matrix: Precision, names: Sequence[Hashable], expand: bool = False
) -> tuple[dict[str, Array], Array, Array, Array]:
    """The columns that every table of edges has; and each edge's row, column and place in `matrix.values`.

    There is an edge for each non-zero parameter off the diagonal, or with `expand` for each cell that it covers.
    """
    cells, owners = matrix.pattern.entries(matrix.cells) if expand else (matrix.cells, np.arange(len(matrix.cells)))
    (rows, columns), labels = matrix.band.positions(cells), as_array(names)
    correlations = matrix.partial_correlations(expand)
    rows, columns, owners, correlations = (part[rows != columns] for part in (rows, columns, owners, correlations))
    table = {"source": labels[rows % len(labels)], "target": labels[columns % len(labels)]}
    table |= {"partial_correlation": correlations, "precision": matrix.values[owners]}
    return table, rows, columns, owners


def strongest_first(columns: dict[str, Array], strengths: Array) -> pd.DataFrame:
    order = np.argsort(-np.abs(strengths), kind="stable")
    return pd.DataFrame(columns).infer_objects().iloc[order].reset_index(drop=True)


def as_array(labels: Sequence[Hashable]) -> Array:
    """Labels of any type, tuples too, as a vector."""
    return np.fromiter(labels, dtype=object, count=len(labels))
