"""The one result type, whichever solver made it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sparseggm.core.couplings import rank_of
from sparseggm.core.pattern import Pattern
from sparseggm.linalg.band import Array
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.sparse import symmetric_matrix


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """A precision matrix with its certificate. Dense matrices are built when first asked for.

    Attributes
    ----------
    objective
        The value of the problem at `precision`. In the budget form it has no penalty term.
    gap
        A proven bound on how far `objective` lies above the optimum.
    converged
        Whether `gap` is within the tolerance that was asked for.
    alpha
        The penalty. In the budget form, the penalty that gives the same matrix.
    norm
        Σ w_ij |Θ_ij|, which the budget bounds.
    loss, log_det
        -logdet Θ + tr(SΘ), and logdet Θ.
    cells, values
        The non-zero parameters: each one's leading cell in `pattern`, in increasing order, and its value.
    low_rank
        With hidden variables, the blocks of L. Then `values` are the sparse part, and `precision` is it
        minus L.
    multiplier, classes
        With a fused or group penalty: its multiplier, and a label for each value, alike where they are fused.
    """

    pattern: Pattern = field(repr=False)
    cells: Array = field(repr=False)
    values: Array = field(repr=False)
    alpha: float
    objective: float
    gap: float
    loss: float = field(repr=False)
    log_det: float = field(repr=False)
    norm: float = field(repr=False)
    converged: bool = False
    n_iter: int = 0
    solver: str = ""
    low_rank: Array | None = field(default=None, repr=False)
    multiplier: Array | None = field(default=None, repr=False)
    classes: Array | None = field(default=None, repr=False)
    # What a solver keeps to start its next fit, which may overwrite it.
    warm_start: Any = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def df(self) -> int:
        """The number of distinct non-zero parameters, the diagonal's too."""
        count = int(self.distinct.max()) + 1
        if self.low_rank is None:
            return count
        ranks = rank_of(self.low_rank)
        return count + int((ranks * self.pattern.band.n_variables - ranks * (ranks - 1) // 2).sum())

    @cached_property
    def distinct(self) -> Array:
        """For each value, its number among the distinct parameters."""
        return np.arange(len(self.cells)) if self.classes is None else np.unique(self.classes, return_inverse=True)[1]

    @cached_property
    def n_edges(self) -> int:
        """The number of distinct non-zero parameters off the diagonal."""
        is_edge = np.not_equal(*self.pattern.band.positions(self.cells))
        return int(is_edge.sum()) if self.classes is None else len(np.unique(self.classes[is_edge]))

    @cached_property
    def precision(self) -> Array:
        return self.pattern.band.to_dense(self.strips())

    @cached_property
    def covariance(self) -> Array:
        """The inverse of `precision`."""
        return self.pattern.band.completion(self.factor().covariance)

    def partial_correlations(self) -> Array:
        """Of each non-zero parameter, at its leading cell; -1 for those on the diagonal."""
        band = self.pattern.band
        rows, columns = band.positions(self.cells)
        return -self.values / np.sqrt(self.diagonal[rows] * self.diagonal[columns])

    @cached_property
    def diagonal_places(self) -> Array:
        """Where in `values` each diagonal entry stands."""
        band, ties = self.pattern.band, self.pattern.ties
        cells = band.cells(np.arange(band.size), np.arange(band.size))
        return np.searchsorted(self.cells, cells if ties is None else ties.ravel()[cells])

    @property
    def diagonal(self) -> Array:
        return self.values[self.diagonal_places]

    def sparse_precision(self) -> sparse.csr_array:
        """`precision` as a sparse matrix, for large models. With hidden variables, its sparse part."""
        cells, owners = self.pattern.entries(self.cells)
        band = self.pattern.band
        return symmetric_matrix(band.size, *band.positions(cells), self.values[owners])

    def strips(self) -> Array:
        return self.pattern.strips(self.cells, self.values, self.low_rank)

    def factor(self) -> Factor:
        return Factor(self.pattern.band, self.strips())

    def trace_with(self, covariance: Array) -> float:
        """tr(SΘ), for the strips of any covariance S."""
        return self.pattern.trace(self.cells, self.values, covariance, self.low_rank)

    def stored(self) -> "Solution":
        """This solution without its warm start, which may be larger than the covariance."""
        return self if self.warm_start is None else self.updated(warm_start=None)

    def updated(self, **notes: Any) -> "Solution":
        """A quick `replace` for fields that leave the matrix as it is."""
        copy = object.__new__(Solution)
        copy.__dict__.update(self.__dict__, **notes)
        return copy
