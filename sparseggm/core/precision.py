"""A sparse precision matrix, kept as its non-zero parameters."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from sparseggm.core.pattern import Pattern
from sparseggm.linalg.band import Array, Band
from sparseggm.linalg.dense import range_basis
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.sparse import sparse_log_det, symmetric_matrix


@dataclass(frozen=True, eq=False, kw_only=True)
class Precision:
    """Θ(β) - L. Dense matrices are built when first asked for.

    Attributes
    ----------
    cells, values
        The non-zero parameters: each one's representative cell in `pattern`, in increasing order, and its value.
    low_rank
        With hidden variables, the blocks of L: one for each time, or one for all.
    classes
        With a fused penalty, a label for each value, alike where they are fused.
    """

    pattern: Pattern = field(repr=False)
    cells: Array = field(repr=False)
    values: Array = field(repr=False)
    low_rank: Array | None = field(default=None, repr=False)
    classes: Array | None = field(default=None, repr=False)

    @classmethod
    def from_strips(cls, band: Band, strips: Array) -> Self:
        cells = np.flatnonzero(np.triu(strips))
        return cls(pattern=Pattern(band), cells=cells, values=strips.ravel()[cells])

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def band(self) -> Band:
        return self.pattern.band

    @cached_property
    def ranks(self) -> Array:
        """The rank of each block of L."""
        return np.array([] if self.low_rank is None else [range_basis(block).shape[1] for block in self.low_rank], int)

    @cached_property
    def df(self) -> int:
        """The number of distinct non-zero parameters, the diagonal's too."""
        hidden = sum(rank * self.band.n_variables - rank * (rank - 1) // 2 for rank in self.ranks.tolist())
        return int(self.distinct.max()) + 1 + hidden

    @cached_property
    def distinct(self) -> Array:
        """For each value, its number among the distinct parameters."""
        return np.arange(len(self.cells)) if self.classes is None else np.unique(self.classes, return_inverse=True)[1]

    @cached_property
    def n_edges(self) -> int:
        """The number of distinct non-zero parameters off the diagonal."""
        is_edge = np.not_equal(*self.band.positions(self.cells))
        return int(is_edge.sum()) if self.classes is None else len(np.unique(self.classes[is_edge]))

    @cached_property
    def precision(self) -> Array:
        return self.band.to_dense(self.strips())

    @cached_property
    def covariance(self) -> Array:
        """The inverse of `precision`."""
        return self.band.completion(self.factor().covariance)

    @cached_property
    def band_of_covariance(self) -> Array:
        return self.factor().covariance

    def gather(self, strips: Array) -> Array:
        """⟨T_k, M⟩ for each distinct non-zero parameter."""
        cells, owners = self.pattern.entries(self.cells)
        n_entries = 1.0 + np.not_equal(*self.band.positions(cells))
        return np.bincount(self.distinct[owners], n_entries * strips.ravel()[cells])

    @cached_property
    def log_dets(self) -> Array:
        """Each time's share of logdet Θ; -inf unless Θ is positive definite."""
        if self.band.n_times == 1 and self.low_rank is None:
            return np.array([sparse_log_det(self.band.size, *self.entries())])
        try:
            return self.factor().log_dets
        except np.linalg.LinAlgError:
            return np.full(self.band.n_times, -np.inf)

    @property
    def log_det(self) -> float:
        return float(self.log_dets.sum())

    @cached_property
    def diagonal_places(self) -> Array:
        """Where in `values` each diagonal entry stands."""
        band, ties = self.band, self.pattern.ties
        cells = band.cells(np.arange(band.size), np.arange(band.size))
        return np.searchsorted(self.cells, cells if ties is None else ties.ravel()[cells])

    @property
    def diagonal(self) -> Array:
        return self.values[self.diagonal_places]

    def partial_correlations(self, expand: bool = False) -> Array:
        """Of each non-zero parameter, or with `expand` of each of `entries`; -1 on the diagonal."""
        rows, columns, values = self.entries() if expand else (*self.band.positions(self.cells), self.values)
        roots = np.sqrt(self.diagonal)
        return -values / (roots[rows] * roots[columns % len(roots)])

    def correlation_gradients(self) -> sparse.csr_array:
        """Of each of `partial_correlations`, in its own parameter and in those of its two ends."""
        correlations, own = self.partial_correlations(), np.arange(len(self.cells))
        ends = [self.diagonal_places[end % self.band.size] for end in self.band.positions(self.cells)]
        slopes = [correlations / self.values, *(-correlations / (2 * self.values[end]) for end in ends)]
        return sparse.csr_array((np.concatenate(slopes), (np.tile(own, 3), np.concatenate([own, *ends]))))

    def partial_correlation_matrix(self) -> sparse.csr_array:
        """The partial correlations off the diagonal, given any hidden variables too."""
        rows, columns, _ = self.entries()
        edges = rows != columns
        return symmetric_matrix(self.band.size, rows[edges], columns[edges], self.partial_correlations(True)[edges])

    def entries(self) -> tuple[Array, Array, Array]:
        """The rows, columns and values of the upper triangle of Θ(β)."""
        cells, owners = self.pattern.entries(self.cells)
        return *self.band.positions(cells), self.values[owners]

    def sparse_precision(self) -> sparse.csr_array:
        """`precision` as a sparse matrix, for large models. With hidden variables, its sparse part."""
        return symmetric_matrix(self.band.size, *self.entries())

    def parameters(self) -> Array:
        """The whole vector β."""
        return self.pattern.parameters(self.cells, self.values)

    def strips(self) -> Array:
        return self.pattern.strips(self.cells, self.values, self.low_rank)

    def factor(self) -> Factor:
        return Factor(self.band, self.strips())

    def trace_with(self, strips: Array) -> float:
        """tr(MΘ), for the strips of any symmetric M."""
        hidden = 0.0 if self.low_rank is None else (self.band.blocks(strips, 0) * self.low_rank).sum()
        if self.pattern.ties is not None:
            return float(self.pattern.gather(strips) @ self.parameters() - hidden)
        n_entries = 1.0 + np.not_equal(*self.band.positions(self.cells))
        return float((n_entries * self.values) @ strips.ravel()[self.cells] - hidden)
