"""Split a fit into the networks that exist in it, so that no picture mixes lags, times or groups."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from sparseggm.data.times import time_text
from sparseggm.estimators.network import Network
from sparseggm.estimators.words import count

FALSE_DISCOVERY_RATE = 0.05
NOUNS = {"partial_correlation": "partial correlation", "effect": "effect", "difference": "difference"}

Kind = Literal["undirected", "effects", "slices"]
Part = Literal["within", "across", "between", "differences"]


@dataclass(frozen=True, eq=False)
class View:
    """One network.

    Attributes
    ----------
    edges
        Strongest first. Across times the source is the earlier, and may be the target too.
    kind
        "effects" are arrows. "slices" are partial correlations between an earlier time and a later one.
    strength
        The signed column of `edges` to draw: "partial_correlation", "effect" or "difference".
    when
        The time or group; two for differences; none if the network holds at all of them.
    """

    title: str
    edges: pd.DataFrame
    kind: Kind
    strength: str
    part: Part
    lag: int = 0
    when: tuple[Hashable, ...] = ()

    @property
    def values(self) -> pd.Series:
        return self.edges[self.strength].astype(float)


def views(model: Any) -> list[View]:
    """For each lag the network of each time or group, then that of the replicates' levels, then the differences."""
    network = model.network_
    found = list(_networks(network))
    changing = {view.lag for view in found if view.when}
    if (between := getattr(model, "between_", None)) is not None:
        found.append(View("Between replicates", between.edges(), "undirected", "partial_correlation", "between"))
    if changing:
        found += [view for view in _differences(network) if view.lag in changing]
    return [
        replace(view, edges=view.edges.sort_values(view.strength, key=lambda x: -x.abs(), kind="stable"))
        for view in found
    ]


def doubts(edges: pd.DataFrame) -> dict[str, pd.Series]:
    """Each reason that this table can give to doubt an edge, in words, and the rows to which it applies."""
    reasons = {}
    if "q_value" in edges:
        reasons[f"q > {FALSE_DISCOVERY_RATE}"] = edges["q_value"] > FALSE_DISCOVERY_RATE
    elif "lower" in edges:
        # A bootstrap's interval also reaches zero when the edge is often left out.
        reasons["interval reaches 0"] = (edges["lower"] <= 0) & (edges["upper"] >= 0)
    if "replicated" in edges:
        reasons["not replicated"] = edges["replicated"].eq(False).fillna(False).astype(bool)
    return reasons


def unsure(edges: pd.DataFrame) -> pd.Series:
    """Whether there is a reason to doubt each edge. Without tests or intervals there is none."""
    return pd.DataFrame(doubts(edges), edges.index).any(axis=1)


def _networks(network: Network) -> Iterator[View]:
    if network.block_name is None:
        yield View("Partial correlations", network.pair_edges(), "undirected", "partial_correlation", "within")
        return
    axis, labels = network.block_name, network.block_labels
    is_steady = axis == "time" and network.declared.is_stationary
    edges = network.pair_edges() if is_steady else network.edges(expand=True)
    for lag in range(network.band.order + 1):
        rows = edges[edges["lag"] == lag] if "lag" in edges else edges
        strength = "effect" if lag and network.has_effects else "partial_correlation"
        whole = View(_lag_words(network, lag), rows, _kind(network, lag), strength, "across" if lag else "within", lag)
        tables = [] if is_steady else [rows[rows[axis] == label] for label in labels[: len(labels) - lag]]
        if is_steady or (axis == "time" and all(_is_same(tables[0], table) for table in tables)):
            yield replace(whole, edges=rows.drop_duplicates(["source", "target"]))
            continue
        for k, table in enumerate(tables):
            first, last = time_text(labels[k]), time_text(labels[k + lag])
            title = f"Group: {first}" if axis == "group" else f"From time {first} to {last}" if lag else f"Time {first}"
            yield replace(whole, title=title, edges=table, when=(labels[k],))


def _differences(network: Network) -> Iterator[View]:
    axis, order = network.block_name, {label: k for k, label in enumerate(network.block_labels)}
    changes = network.changes()
    changes = changes.assign(difference=changes["after"] - changes["before"])
    keys = [changes.get("lag", np.zeros(len(changes), dtype=int))]
    keys += [changes[f"{end}_{axis}"].map(order) for end in ("from", "to")]
    for (lag, *places), rows in changes.groupby(keys):
        when = tuple(network.block_labels[place] for place in places)
        before, after = map(time_text, when)
        title = f"Change from time {before} to {after}" if axis == "time" else f"Difference: {after} − {before}"
        title += f", at lag {lag}" * bool(lag)
        yield View(title, rows, _kind(network, lag), "difference", "differences", int(lag), when)


def _is_same(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    one, other = (table.set_index(["source", "target"])["partial_correlation"].to_dict() for table in (first, second))
    return one.keys() == other.keys() and np.allclose(list(one.values()), [other[pair] for pair in one])


def _kind(network: Network, lag: int) -> Kind:
    return "undirected" if lag == 0 else "effects" if network.has_effects else "slices"


def _lag_words(network: Network, lag: int) -> str:
    if lag == 0:
        return "Within a time"
    return f"{'Effects' if network.has_effects else 'Across times,'} {count(lag, 'step')} later"
