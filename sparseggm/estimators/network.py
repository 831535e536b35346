"""A fitted network in the data's own names and units."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.core.pattern import Pattern
from sparseggm.core.solution import Solution
from sparseggm.data.centring import Centring
from sparseggm.data.sample import Layout
from sparseggm.linalg.band import Array, Band
from sparseggm.linalg.factor import Factor
from sparseggm.selection.uncertainty import Uncertainty

EVERY_TIME = "all"


@dataclass(frozen=True, eq=False)
class Network:
    """All that a fit leaves behind. It holds no data.

    Attributes
    ----------
    solution
        On the scale on which the edges were penalised.
    declared, penalised
        The pattern as the user gave it, and with the weights that chose the edges.
    axis
        What the blocks of the matrix are: "time", "group", or None for a static model.
    facts
        Plain numbers and words about the data and the fit, for the summary.
    """

    solution: Solution
    centring: Centring
    layout: Layout
    declared: Pattern
    penalised: Pattern
    axis: str | None
    facts: dict[str, Any]
    path: list[dict[str, Any]] = field(default_factory=list)
    uncertainty: Uncertainty | None = None

    @property
    def band(self) -> Band:
        return self.solution.pattern.band

    @cached_property
    def scale(self) -> Array:
        """The unit of each row of the matrix."""
        return np.broadcast_to(self.centring.scale, self.band.shape[:2]).ravel()

    @cached_property
    def in_data_units(self) -> Solution:
        """The solution's matrices in the data's units. Its other fields keep the penalised scale."""
        solution, (rows, columns) = self.solution, self.band.positions(self.solution.cells)
        low_rank, scale = solution.low_rank, self.scale.reshape(self.band.shape[:2])
        if low_rank is not None:
            low_rank = low_rank / (scale[:, :, None] * scale[:, None])[: len(low_rank)]
        return replace(solution, values=solution.values / (self.scale[rows] * self.scale[columns]), low_rank=low_rank)

    @cached_property
    def partial_correlation(self) -> Array:
        """Given the hidden variables too, if the model has any."""
        matrix, roots = self.solution.sparse_precision().toarray(), np.sqrt(self.solution.diagonal)
        matrix /= np.outer(roots, -roots)
        np.fill_diagonal(matrix, 1.0)
        return np.add(matrix, 0.0, out=matrix)  # no negative zeros

    def spanning(self, times: tuple[Hashable, ...]) -> "Network":
        """This network for a series at other times. Only a stationary one can change its length."""
        n_times, band, solution = len(times), self.band, self.solution
        if n_times == band.n_times:
            return self
        if not solution.pattern.is_stationary or self.centring.by_time or n_times <= band.order:
            raise ValueError(
                f"The model was fitted to {band.n_times} times, and these data have {n_times}. Another length needs a "
                "stationary model that was not centred within each time, and more times than its order."
            )
        longer = Band(band.n_variables, n_times, band.order)
        fitted, strips = solution.strips(), np.zeros(longer.shape)
        for lag in range(band.order + 1):
            longer.blocks(strips, lag)[:] = band.blocks(fitted, lag)[0]
        try:
            log_det = Factor(longer, strips).log_det
        except np.linalg.LinAlgError:
            raise ValueError(f"The fitted chain is not stable enough to extend to {n_times} times.") from None
        cells = np.flatnonzero(np.triu(strips))
        solution = replace(
            solution, pattern=Pattern(longer), cells=cells, values=strips.ravel()[cells], log_det=log_det
        )
        return replace(
            self, solution=replace(solution, low_rank=None, classes=None), layout=replace(self.layout, times=times)
        )

    def edges(self, expand: bool = False) -> pd.DataFrame:
        """A row for each non-zero parameter off the diagonal; with `expand`, for each cell that it covers."""
        solution, p = self.solution, self.band.n_variables
        cells, owners = (
            solution.pattern.entries(solution.cells) if expand else (solution.cells, np.arange(len(solution.cells)))
        )
        rows, columns = self.band.positions(cells)
        rows, columns, owners = (part[rows != columns] for part in (rows, columns, owners))
        names = _labels(self.layout.variables)
        table = {
            "source": names[rows % len(names)],
            "target": names[columns % len(names)],
            "partial_correlation": -solution.values[owners]
            / np.sqrt(solution.diagonal[rows] * solution.diagonal[columns]),
            "precision": self.in_data_units.values[owners],
        }
        if self.axis == "time":
            table["lag"] = columns // p - rows // p
        if self.axis is not None:
            table[self.axis] = _labels(self.layout.times)[rows // p]
        if solution.pattern.ties is not None and not expand:
            table |= self._describe_ties(owners, table.get("lag"), table.get("time"))
        if (sure := self.uncertainty) is not None:
            table |= {"lower": sure.lower[owners], "upper": sure.upper[owners]}
            table |= {} if sure.frequency is None else {"frequency": sure.frequency[owners]}
        edges = pd.DataFrame(table).infer_objects()
        return edges.iloc[np.argsort(-np.abs(table["partial_correlation"]), kind="stable")].reset_index(drop=True)

    def _describe_ties(self, owners: Array, lags: Array | None, times: Array | None) -> dict[str, Array]:
        """Mark the edges that hold at every time, and count the pairs of variables where one value serves several."""
        pattern = self.solution.pattern
        numbers = pattern.labels.ravel()[self.solution.cells[owners]]
        n_times = pattern.n_times_seen[numbers] if self.axis else 1
        columns = {}
        if lags is not None and times is not None:
            everywhere = (n_times == self.band.n_times - lags) & ((n_times > 1) | pattern.is_stationary)
            columns["time"] = np.where(everywhere, EVERY_TIME, times)
        n_pairs = np.ceil(pattern.counts[numbers] / (2 * n_times)).astype(int)
        return columns | ({"tied_pairs": n_pairs} if (n_pairs > 1).any() else {})

    def changes(self) -> pd.DataFrame:
        """A row for each edge whose precision differs between consecutive times, or between two groups."""
        band, names, labels = self.band, _labels(self.layout.variables), _labels(self.layout.times)
        strips = self.solution.pattern.strips(self.solution.cells, self.solution.values)
        units = band.outer(np.sqrt(self.solution.diagonal))
        correlations = 0.0 - strips / np.where(units > 0, units, 1.0)
        if self.axis == "time":
            earlier, later = np.arange(band.n_times - 1), np.arange(1, band.n_times)
        else:
            earlier, later = np.triu_indices(band.n_times, 1)
        pairs, rows, columns = np.nonzero(np.triu(strips[earlier] != strips[later], 1) & (units[later] > 0))
        before, after = correlations[earlier[pairs], rows, columns], correlations[later[pairs], rows, columns]
        table = {"source": names[rows], "target": names[columns % band.n_variables]}
        table |= {"lag": columns // band.n_variables} if self.axis == "time" else {}
        table |= {f"from_{self.axis}": labels[earlier[pairs]], f"to_{self.axis}": labels[later[pairs]]}
        kinds = np.select([before == 0, after == 0, before * after < 0], ["gained", "lost", "reversed"], "changed")
        changes = pd.DataFrame(table | {"before": before, "after": after, "change": kinds}).infer_objects()
        return changes.iloc[np.argsort(-np.abs(after - before), kind="stable")].reset_index(drop=True)

    def pair_edges(self) -> pd.DataFrame:
        """`edges`, with a row for each pair of variables where a tie joins several."""
        edges = self.edges()
        if "tied_pairs" not in edges:
            return edges
        edges = self.edges(expand=True)
        if self.solution.pattern.is_stationary and self.axis == "time":
            return edges.drop_duplicates(["source", "target", "lag"], ignore_index=True).assign(time=EVERY_TIME)
        return edges

    def to_networkx(self) -> Any:
        import networkx as nx

        graph = {None: nx.Graph, "time": nx.MultiDiGraph, "group": nx.MultiGraph}[self.axis]()
        graph.add_nodes_from(self.layout.variables)
        for edge in self.pair_edges().to_dict("records"):
            graph.add_edge(edge.pop("source"), edge.pop("target"), weight=abs(edge["partial_correlation"]), **edge)
        return graph


def _labels(labels: tuple[Hashable, ...]) -> Array:
    return np.fromiter(labels, dtype=object, count=len(labels))
