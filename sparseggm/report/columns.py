"""The columns of the report's tables: their order, their headings, and what each means."""

from typing import Any, NamedTuple

import pandas as pd

from sparseggm.data.times import time_text
from sparseggm.estimators.chain import EVERY_TIME
from sparseggm.estimators.network import Network


class Column(NamedTuple):
    """Its `kind` says how it is shown and sorted: a "size" is sorted by its absolute value, and a "label" is text."""

    kind: str
    help: str
    name: str = ""


# In the tables' order: what identifies a row, its strength, the evidence for that, and last the precision.
COLUMNS = {
    "variable": Column("variable", "Click it to see its edges."),
    "source": Column("variable", "One end of the edge. Across times it is the earlier; else the order means nothing."),
    "target": Column("variable", "The other end."),
    "lag": Column("count", "How many steps after the source the target comes. 0 is within one time."),
    "time": Column("label", "The time of the source, or “all” if it is the same at all times."),
    "group": Column("label", "The group of samples whose network this is."),
    "from_time": Column("label", "The earlier of the two times that are compared.", "from"),
    "to_time": Column("label", "The later of the two.", "to"),
    "from_group": Column("label", "The first of the two groups that are compared.", "from"),
    "to_group": Column("label", "The second of the two.", "to"),
    "difference": Column("size", "After minus before."),
    "before": Column("size", "The partial correlation at the earlier time, or in the first group."),
    "after": Column("size", "The partial correlation at the later time, or in the second group."),
    "change": Column(
        "label",
        "Whether the edge was gained, lost, reversed in sign or changed in size. “Rescaled” is an edge whose own "
        "parameter stayed the same, and whose partial correlation moved because its ends' variances did.",
    ),
    "partial_correlation": Column(
        "size",
        "The edge's strength, from −1 to 1: the correlation that is left between its ends when all the other variables "
        "are held fixed. Sorting and the strength filter use its size, whatever its sign.",
    ),
    "lower": Column(
        "number",
        "The lower end of the partial correlation's {level} interval, which need not be centred on the fitted value.",
    ),
    "upper": Column("number", "Its upper end. If the interval reaches zero, the data do not rule out a missing edge."),
    "q_value": Column(
        "number", "The share of false edges to expect, if you accept all with this q-value or a smaller one.", "q-value"
    ),
    "p_value": Column(
        "number",
        "How often a pair with no edge would look as strong by chance. It does not allow for the many pairs tested.",
        "p-value",
    ),
    "replicated": Column(
        "label", "Whether the edge holds without the batch that supports it most, and no batch has the opposite sign."
    ),
    "frequency": Column("number", "The share of the bootstrap's resamples in which the edge was chosen again."),
    "effect": Column(
        "size",
        "Across times: how many standard deviations higher the target is predicted when the source was one higher, "
        "given the rest of the past. Arrows, where there are any, are drawn and filtered by it.",
    ),
    "precision": Column(
        "size",
        "The entry of the inverse covariance matrix. It depends on the variables' units, and its sign is the opposite "
        "of the partial correlation's.",
    ),
    "degree": Column("count", "The number of the variable's edges, not counting any across times."),
    "strength": Column("size", "The sum of the sizes of those edges."),
    "expected_influence": Column("size", "Their sum with their signs, in which negative edges cancel positive ones."),
    "in_strength": Column("size", "The sum of the sizes of its edges from other variables at earlier times."),
    "out_strength": Column("size", "The sum of the sizes of its edges to other variables at later times."),
    "bridge_strength": Column("size", "The part of its strength that leads to other groups of variables."),
    "predictability": Column("size", "The share of its variance that its neighbours explain, under the model."),
    "community": Column(
        "label", "A closely joined set of variables. 1 is the largest, and 0 means no edge to another."
    ),
}


def tabulate(table: pd.DataFrame, network: Network) -> tuple[list[dict[str, Any]], list[list[Any]]]:
    """The table's columns that say anything, and its rows, with labels as text and with None for an empty cell."""
    if "time" in table and table["time"].eq(EVERY_TIME).all():
        table = table.drop(columns="time")
    columns: list[dict[str, Any]] = []
    cells, evidence = [], network.tests or network.uncertainty
    level = f"{evidence.level:.0%}" if evidence else ""
    for key, (kind, meaning, name) in COLUMNS.items():
        if key not in table or (len(table) and table[key].isna().all()) or (key == "lag" and not network.band.order):
            continue
        name = f"{key} {level}" if key in ("lower", "upper") else name or key.replace("_", " ")
        columns.append({"key": key, "kind": kind, "name": name, "help": meaning.format(level=level)})
        if key.endswith(("time", "group")):
            columns[-1]["levels"] = [EVERY_TIME, *map(time_text, network.block_labels)]
        values = table[key].astype(object).where(table[key].notna(), None).tolist()
        cells.append(list(map(time_text, values)) if kind == "variable" or "levels" in columns[-1] else values)
    return columns, list(map(list, zip(*cells, strict=True)))
