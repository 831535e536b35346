"""The one result type, whichever solver made it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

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
        The non-zero parameters: each one's leading cell in `pattern`, and its value.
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
    # The strips of W, kept only to start the next fit, which may overwrite them.
    dual: Array | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def df(self) -> int:
        """The number of distinct non-zero parameters, the diagonal's too."""
        return len(self.values)

    @cached_property
    def n_edges(self) -> int:
        """The number of distinct non-zero parameters off the diagonal."""
        return int(np.not_equal(*self.pattern.band.positions(self.cells)).sum())

    @cached_property
    def precision(self) -> Array:
        return self.pattern.band.to_dense(self.strips())

    @cached_property
    def covariance(self) -> Array:
        """The inverse of `precision`."""
        return self.pattern.band.completion(self.factor().covariance)

    def sparse_precision(self) -> sparse.csr_array:
        """`precision` without its zeros, for models too large to hold densely."""
        cells, owners = self.pattern.entries(self.cells)
        band = self.pattern.band
        return symmetric_matrix(band.size, *band.positions(cells), self.values[owners])

    def strips(self) -> Array:
        return self.pattern.strips(self.cells, self.values)

    def factor(self) -> Factor:
        return Factor(self.pattern.band, self.strips())

    def trace_with(self, covariance: Array) -> float:
        """tr(SΘ), for the strips of any covariance S."""
        return self.pattern.trace(self.cells, self.values, covariance)

    def stored(self) -> "Solution":
        """This solution without the dual matrix, which is as large as the covariance."""
        return self if self.dual is None else replace(self, dual=None)
