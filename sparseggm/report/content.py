"""The variables, networks and tables that the report's script reads, as plain lists and dictionaries."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.data.times import time_text
from sparseggm.estimators.centrality import centrality
from sparseggm.estimators.chain import EVERY_TIME
from sparseggm.estimators.network import Network
from sparseggm.plot.layout import arrange
from sparseggm.plot.scene import Options, Scene
from sparseggm.plot.style import NEGATIVE, POSITIVE, UNGROUPED, fill
from sparseggm.plot.text import shortened
from sparseggm.plot.views import View, doubts, unsure, views
from sparseggm.report.columns import tabulate

MOST_LISTED = 20_000


def content(model: Any, title: str, groups: Any) -> dict[str, Any]:
    network, found, places = model.network_, views(model), arrange(model).positions
    numbers = {name: k for k, name in enumerate(places)}
    changes = "change" if network.block_name == "time" else "difference"
    parts = [
        ("Edges", "edge", ("within", "across")),
        (f"{changes.capitalize()}s", changes, ("differences",)),
        ("Between replicates", "between-replicate edge", ("between",)),
    ]
    variables, legend = _variables(model, groups)
    nodes = centrality(network, groups, paths=False).sort_values("strength", ascending=False, kind="stable")
    columns, rows = tabulate(nodes.head(MOST_LISTED).sort_index(), network)
    return {
        "title": title,
        "axis": network.block_name,
        "blocks": list(map(time_text, network.block_labels)),
        "colours": {"positive": POSITIVE, "negative": NEGATIVE},
        "variables": variables,
        "legend": legend,
        "nodes": {"columns": columns, "rows": rows, "total": len(nodes)},
        "parts": [
            {"name": name, "noun": noun} | _part(network, members, numbers)
            for name, noun, kinds in parts
            if (members := [view for view in found if view.part in kinds])
        ],
    }


def _variables(model: Any, groups: Any) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """With the places, short names and colours of `plot.network`; and the legend of those colours."""
    places, sets = arrange(model).positions, Scene(model, Options(groups=groups)).groups
    labels = [f"community {name}" if groups is None else time_text(name) for name in sets]
    looks = {
        name: {"colour": fill(k), "group": labels[k]} for k, members in enumerate(sets.values()) for name in members
    }
    variables = [
        {"name": time_text(name), "short": short, "x": round(float(x), 3), "y": round(-float(y), 3)}
        | looks.get(name, {"colour": UNGROUPED})
        for (name, (x, y)), short in zip(places.items(), _shortened(places, 60), strict=True)
    ]
    if groups is None:
        return variables, [{"name": "communities", "colours": list(map(fill, range(min(len(sets), 3))))}] * bool(sets)
    legend = [{"name": name, "colours": [fill(k)]} for k, name in enumerate(_shortened(sets, 40))]
    return variables, legend + [{"name": "in no group", "colours": [UNGROUPED]}] * (len(looks) < len(places))


def _shortened(names: Iterable[Any], longest: int) -> list[str]:
    """Without matplotlib's escapes."""
    return [text.replace(r"\$", "$").strip() for text in shortened(names, longest)]


def _part(network: Network, members: list[View], numbers: dict[Any, int]) -> dict[str, Any]:
    """Views that share one table. An edge is its two ends' numbers, its value, whether it is unsure, and its cells."""
    whole = pd.concat(map(_rows, members), keys=range(len(members))).infer_objects()
    table = whole.iloc[np.sort(np.argsort(-whole["value"].abs().to_numpy(), kind="stable")[:MOST_LISTED])]
    columns, rows = tabulate(table, network)
    edges: list[list[Any]] = [[] for _ in members]
    marks = table["source"], table["target"], table["value"], unsure(table)
    for (k, _), source, target, value, is_unsure, cells in zip(table.index, *marks, rows, strict=True):
        edges[k].append([numbers[source], numbers[target], value, bool(is_unsure), *cells])
    blocks = {label: k for k, label in enumerate(network.block_labels)}
    return {
        "total": len(whole),
        "held": len(table),
        "unsure": int(unsure(whole).sum()),
        "greatest": float(table["value"].abs().max()) if len(table) else 1.0,
        "signs": ["rose", "fell"] if members[0].part == "differences" else ["positive", "negative"],
        "doubts": list(doubts(table)),
        "columns": columns,
        "views": [
            {"title": view.title, "kind": view.kind, "lag": view.lag, "when": [blocks[at] for at in view.when]}
            | {"edges": held}
            for view, held in zip(members, edges, strict=True)
        ],
    }


def _rows(view: View) -> pd.DataFrame:
    rows = view.edges.assign(value=view.values)
    return rows.assign(time=EVERY_TIME) if "time" in rows and not view.when else rows
