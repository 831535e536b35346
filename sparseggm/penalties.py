"""Second penalties, which join the L1 penalty as the `penalty` argument.

A `strength` of None is tuned by the estimators, together with alpha. A sequence is searched.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np
from scipy import sparse

from sparseggm.core.couplings import Norms, Trace
from sparseggm.linalg.band import Array, Band

__all__ = ["Fused", "Group", "LowRank", "Penalty"]


@dataclass(frozen=True)
class Penalty:
    strength: float | Sequence[float] | None = None
    name: ClassVar[str]

    def compile(self, band: Band, strength: float, gaps: Array | None) -> Norms | Trace:
        """`gaps` are the relative gaps between consecutive times; None if the blocks are unordered groups."""
        raise NotImplementedError

    def typical_strength(self, band: Band, n: float) -> float:
        """The strength that would just hold back sampling noise: where a search begins."""
        raise NotImplementedError


@dataclass(frozen=True)
class Fused(Penalty):
    """Penalises change between consecutive times, divided by the gap between them, or between all groups.

    Parameters
    ----------
    change
        `"edges"`: a few edges change, Σ|Θ_ij(t+1) - Θ_ij(t)|. `"network"`: the whole network shifts at a
        few times, the Frobenius norm of Θ(t+1) - Θ(t).
    diagonal
        Whether the variables' own precisions are fused too.
    """

    change: str = "edges"
    diagonal: bool = True
    name = "fused"

    def __post_init__(self) -> None:
        if self.change not in ("edges", "network"):
            raise ValueError(f"change must be 'edges' or 'network', not {self.change!r}.")

    def compile(self, band: Band, strength: float, gaps: Array | None) -> Norms:
        offsets, lags, n_entries = _places(band, self.diagonal)
        if gaps is None:
            earlier, later = np.array(list(combinations(range(band.n_times), 2))).T
            gaps = np.ones(len(earlier))
        else:
            earlier, later = np.arange(band.n_times - 1), np.arange(1, band.n_times)
        pairs, places = np.nonzero(later[:, None] + lags < band.n_times)
        cells = np.column_stack([earlier[pairs], later[pairs]]) * band.n_variables * band.width + offsets[places, None]
        if self.change == "edges":
            signs, groups, weights = (np.ones(len(cells)), np.arange(len(cells)), n_entries[places] / gaps[pairs])
        else:
            signs, groups, weights = np.sqrt(n_entries[places]), pairs, 1 / gaps
        return Norms(_rows(band, cells, signs[:, None] * [-1, 1]), groups, weights, strength)

    def typical_strength(self, band: Band, n: float) -> float:
        return float((band.width if self.change == "network" else 1) / np.sqrt(n))


@dataclass(frozen=True)
class Group(Penalty):
    """Penalises the Euclidean norm of each edge across the groups or times, which then share their edges."""

    name = "group"

    def compile(self, band: Band, strength: float, gaps: Array | None) -> Norms:
        offsets, lags, n_entries = _places(band, diagonal=False)
        times, places = np.nonzero(np.arange(band.n_times)[:, None] + lags < band.n_times)
        cells = (times * band.n_variables * band.width + offsets[places])[:, None]
        return Norms(_rows(band, cells, np.ones(cells.shape)), places, n_entries, strength, selects_edges=True)

    def typical_strength(self, band: Band, n: float) -> float:
        return float(np.sqrt(band.n_times / n))


@dataclass(frozen=True)
class LowRank(Penalty):
    """Hidden variables: the precision is a sparse matrix minus a low-rank L, whose trace is penalised."""

    name = "low-rank"

    def compile(self, band: Band, strength: float, gaps: Array | None) -> Trace:
        return Trace(strength)

    def typical_strength(self, band: Band, n: float) -> float:
        return float(np.sqrt(band.n_variables / n))


def _places(band: Band, diagonal: bool) -> tuple[Array, Array, Array]:
    """The distinct cells of one strip: their offsets, their lags, and how many entries of Θ each is."""
    if band.n_times < 2 or band.n_variables + band.order + diagonal < 2:
        raise ValueError("A fused or group penalty needs edges at two or more times, or in two or more groups.")
    rows, columns = np.nonzero(np.triu(np.ones(band.shape[1:]), 0 if diagonal else 1))
    return rows * band.width + columns, columns // band.n_variables, 1.0 + (rows != columns)


def _rows(band: Band, cells: Array, values: Array) -> sparse.csr_array:
    starts = np.arange(len(cells) + 1) * cells.shape[1]
    return sparse.csr_array((values.ravel(), cells.ravel(), starts), shape=(len(cells), band.n_cells))
