"""A fitted network in the data's own names and units: of independent rows, or of several groups of them."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from sparseggm.core.pattern import Pattern
from sparseggm.core.precision import Precision
from sparseggm.core.solution import Solution
from sparseggm.data.centring import Centring
from sparseggm.data.density import Density
from sparseggm.data.edges import as_array, edge_columns, strongest_first
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.times import time_text
from sparseggm.estimators.changes import changes_between
from sparseggm.estimators.facts import Facts
from sparseggm.estimators.verdicts import describe_replication, describe_tests
from sparseggm.estimators.words import count
from sparseggm.linalg.band import Array, Band
from sparseggm.runtime.memory import require_memory
from sparseggm.selection.replication import Replication
from sparseggm.selection.significance import EdgeTests
from sparseggm.selection.uncertainty import Uncertainty


def labels_of_blocks(layout: Layout) -> list[Hashable]:
    return [time_text(label) if layout.time_columns else label for label in layout.blocks]


@dataclass(frozen=True, eq=False)
class Network:
    """All that a fit leaves behind. It holds no data.

    Attributes
    ----------
    solution
        On the scale on which the edges were penalised.
    declared, penalised
        The pattern as the user gave it, and with the weights that chose the edges.
    """

    solution: Solution
    centring: Centring
    layout: Layout
    declared: Pattern
    penalised: Pattern
    facts: Facts
    path: list[dict[str, Any]] = field(default_factory=list)
    uncertainty: Uncertainty | None = None
    tests: EdgeTests | None = None
    replication: Replication | None = None

    # What a diagonal block of the matrix stands for, what one independent unit is called, and NetworkX's class.
    block_name: ClassVar[str | None] = None
    unit_name: ClassVar[str] = "sample"
    graph_type: ClassVar[str] = "Graph"
    # Whether a lagged edge is an effect, and not a partial correlation.
    has_effects: ClassVar[bool] = False

    @property
    def band(self) -> Band:
        return self.solution.band

    @property
    def span(self) -> Band:
        """The shape of the matrices."""
        return self.band

    @property
    def block_labels(self) -> list[Hashable]:
        return labels_of_blocks(self.layout)

    @cached_property
    def scale(self) -> Array:
        """The unit of each row of the matrix."""
        return np.broadcast_to(self.centring.scale, self.band.shape[:2]).ravel()

    @cached_property
    def location(self) -> Array:
        """The means of an average batch, for each row of the matrix."""
        return np.broadcast_to(self._mean_of_batches(), self.band.shape[:2]).flatten()

    def _mean_of_batches(self) -> Array:
        means, sizes = self.centring.location, np.array(self.facts.sizes, dtype=int)
        return means[0] if len(means) == 1 else np.nanmean(np.repeat(means, sizes, axis=0), axis=0)

    @cached_property
    def in_data_units(self) -> Solution:
        """The solution's matrices in the data's units. Its other fields keep the penalised scale."""
        solution, (rows, columns) = self.solution, self.band.positions(self.solution.cells)
        low_rank, scale = solution.low_rank, self.scale.reshape(self.band.shape[:2])
        if low_rank is not None:
            low_rank = low_rank / (scale[:, :, None] * scale[:, None])[: len(low_rank)]
        return replace(solution, values=solution.values / (self.scale[rows] * self.scale[columns]), low_rank=low_rank)

    @cached_property
    def precision(self) -> Array:
        return self.in_data_units.precision

    @cached_property
    def covariance(self) -> Array:
        return self.in_data_units.covariance

    @cached_property
    def sparse_part(self) -> Precision:
        return self.in_data_units

    @property
    def weights(self) -> Array:
        return self.band.to_dense(self.penalised.cell_weights, outside=np.inf).copy()

    def strengths(self, n_blocks: int) -> Any:
        """The edges' partial correlations among the first blocks, as a sparse matrix."""
        side = n_blocks * self.band.n_variables
        return self.solution.partial_correlation_matrix()[:side, :side]

    @cached_property
    def partial_correlation(self) -> Array:
        """Given the hidden variables too, if the model has any."""
        matrix = self.sparse_part.partial_correlation_matrix().toarray()
        np.fill_diagonal(matrix, 1.0)
        return matrix

    def matched(self, data: Observations) -> tuple["Network", Observations]:
        """This network and new data, each in the form that fits the other."""
        return self, data.cut_into(self.band.n_times)

    def fill(self, data: Observations, sides: list[float]) -> list[Array]:
        """For each number of standard errors in `sides`, the rows at that distance from their conditional means."""
        posterior = Density.of(self.solution, self.centring, data).posterior(self.centring.residuals(data))
        errors = np.sqrt(posterior.variances)
        return [self.centring.restore(posterior.residuals + side * errors, data) for side in sides]

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """Shape (n, blocks, variables): draws for an average batch, at covariates of zero."""
        shape = self.band.shape[:2]
        draws = self.solution.factor().sample(rng.standard_normal((n, *shape)))
        return self.centring.untransformed(draws * self.centring.scale + self.location.reshape(shape))

    def edges(self, expand: bool = False) -> pd.DataFrame:
        """A row for each non-zero parameter off the diagonal; with `expand`, for each cell that it covers."""
        return self._edges(expand)

    def edges_by_batch(self) -> pd.DataFrame:
        if self.replication is None:
            raise ValueError("There is nothing to compare: that needs edges, and batches worth two sets of 20 samples.")
        return self._edges(by_batch=True).drop(columns="precision")

    def _edges(self, expand: bool = False, by_batch: bool = False) -> pd.DataFrame:
        table, rows, columns, owners = edge_columns(self.in_data_units, self.layout.variables, expand)
        table |= self.places(self.declared, self.layout, rows, columns, self._effects(rows, columns), expand)
        if (sure := self.uncertainty) is not None:
            table |= {"lower": sure.lower[owners], "upper": sure.upper[owners]}
            table |= {} if sure.frequency is None else {"frequency": sure.frequency[owners]}
        if self.tests is not None:
            table |= {name: column[owners] for name, column in self.tests.columns().items()}
        if (batches := self.replication) is not None:
            table["replicated"] = batches.replicated[owners]
            if by_batch:
                table["replication_p"] = batches.replication_p[owners]
                table["heterogeneity_p"] = batches.heterogeneity_p[owners]
                names = ["+".join(str(self.layout.batches[batch]) for batch in part) for part in batches.parts]
                table |= {f"in {name}": row[owners] for name, row in zip(names, batches.estimates, strict=True)}
        return strongest_first(table, table["partial_correlation"])

    def _effects(self, sources: Array, targets: Array) -> Array | None:
        return None

    @classmethod
    def places(
        cls, pattern: Pattern, layout: Layout, rows: Array, columns: Array, effects: Array | None, expand: bool = False
    ) -> dict[str, Array]:
        """The columns that say where some parameters lie, or with `expand` some cells; and any `effects`."""
        n_blocks = n_pairs = np.ones(len(rows), dtype=int)
        if is_tied := pattern.ties is not None and not expand:
            numbers = pattern.labels.ravel()[pattern.band.cells(rows, columns)]
            n_blocks = pattern.n_times_seen[numbers] if cls.block_name else n_blocks
            n_pairs = np.ceil(pattern.counts[numbers] / (2 * n_blocks)).astype(int)
        table = cls._place_edges(pattern, layout, rows, columns, n_blocks if is_tied else None)
        table |= {} if effects is None else {"effect": effects}
        return table | ({"tied_pairs": n_pairs} if (n_pairs > 1).any() else {})

    @staticmethod
    def _place_edges(
        pattern: Pattern, layout: Layout, sources: Array, targets: Array, n_blocks: Array | None
    ) -> dict[str, Array]:
        """From the edges' rows and columns, and the blocks that each stands for if they are tied."""
        return {}

    def pair_edges(self) -> pd.DataFrame:
        """`edges`, with a row for each pair of variables where a tie joins several."""
        edges = self.edges()
        return self.edges(expand=True) if "tied_pairs" in edges else edges

    def to_networkx(self) -> Any:
        import networkx as nx

        graph = getattr(nx, self.graph_type)()
        graph.add_nodes_from(self.layout.variables)
        for edge in self.pair_edges().to_dict("records"):
            graph.add_edge(edge.pop("source"), edge.pop("target"), weight=abs(edge["partial_correlation"]), **edge)
        return graph

    def changes(self) -> pd.DataFrame:
        raise ValueError("A static model has one network, and so no changes.")

    def describe_data(self) -> list[tuple[str, str]]:
        layout, sizes = self.layout, self.facts.sizes
        text = f"{self._describe_shape()} from {count(sum(sizes), self.unit_name)}"
        if len(layout.batches) > 1:
            shown = ", ".join(f"{name} ({size})" for name, size in zip(layout.batches[:6], sizes, strict=False))
            text += f" in {count(len(sizes), 'batch')}: {shown}" + ", ..." * (len(sizes) > 6)
        return [("Data", text + ", given as a covariance" * self.facts.from_covariance)]

    def _describe_shape(self) -> str:
        return count(len(self.layout.variables), "variable")

    def describe_centring(self) -> str:
        return "centred not at all" if self.centring.center == "none" else "centred on each variable's mean"

    def describe_n(self) -> list[str]:
        return [f"that leaves n = {self.facts.n:.4g}"] * (self.facts.n != sum(self.facts.sizes))

    def describe_edges(self) -> str:
        return count(np.not_equal(*self.band.positions(self.solution.cells)).sum(), "edge")

    def describe_evidence(self) -> list[tuple[str, str]]:
        """What the tests of the edges found, and how far the batches agree."""
        is_edge, rows = np.not_equal(*self.band.positions(self.solution.cells)), []
        if self.tests is not None:
            rows.append(("Tests", describe_tests(self.tests, is_edge)))
        if self.replication is not None:
            rows.append(("Replication", describe_replication(self.replication, is_edge)))
        return rows


class GroupNetwork(Network):
    """A block for each group."""

    block_name: ClassVar[str | None] = "group"
    graph_type = "MultiGraph"

    def matched(self, data: Observations) -> tuple[Network, Observations]:
        return self, data

    @staticmethod
    def _place_edges(
        pattern: Pattern, layout: Layout, sources: Array, targets: Array, n_blocks: Array | None
    ) -> dict[str, Array]:
        return {"group": as_array(layout.groups)[sources // pattern.band.n_variables]}

    def changes(self) -> pd.DataFrame:
        require_memory(2 * self.band.size**2, f"Comparing every pair of {self.band.n_times:,} groups")
        return changes_between(self, *np.triu_indices(self.band.n_times, 1)).drop(columns="lag")

    def describe_data(self) -> list[tuple[str, str]]:
        groups = [f"{name} ({size})" for name, size in zip(self.layout.groups, self.facts.sizes, strict=True)]
        return [("Data", f"{self._describe_shape()} in {count(len(groups), 'group')}: {', '.join(groups)}")]

    def describe_centring(self) -> str:
        return "centred within each group"

    def describe_n(self) -> list[str]:
        return []
