"""A likelihood of so many variables that it keeps the data, and forms their covariance only where it must."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from sparseggm.core.joint import JointLikelihood
from sparseggm.linalg.band import Array, Band
from sparseggm.runtime.memory import require_memory
from sparseggm.runtime.progress import interruptible, progress

# From here the covariance takes over a gigabyte.
FEWEST_FACTORED = 12_000
_PANEL_ROWS = 512


class FactoredLikelihood(JointLikelihood):
    """S = RRᵀ, where `root` is R and has a row for each variable."""

    root: Array

    def __init__(self, band: Band, root: Array) -> None:
        vars(self).update(band=band, root=np.ascontiguousarray(root), group_weights=None)

    @cached_property
    def covariance(self) -> Array:  # type: ignore[override]
        require_memory(2 * self.band.n_cells, f"The covariance of {self.band.size:,} variables")
        return self.block(slice(None))[None]

    @property
    def is_implicit(self) -> bool:
        return "covariance" not in vars(self)

    @cached_property
    def variances(self) -> Array:  # type: ignore[override]
        return np.einsum("ij,ij->i", self.root, self.root)

    def block(self, variables: Any) -> Array:
        rows = self.root[variables]
        return interruptible(len(rows), np.matmul, rows, rows.T)

    def panels(self, dtype: type) -> Iterator[tuple[int, Array]]:
        """S above its diagonal, over its largest variance: some rows at a time, from their first one's column on."""
        root, firsts = (self.root / np.sqrt(self.variances.max())).astype(dtype), range(0, len(self.root), _PANEL_ROWS)
        for first in progress(firsts, "blocks of the covariance", total=len(firsts)):
            panel = interruptible(len(root), np.matmul, root[first : first + _PANEL_ROWS], root[first:].T)
            panel[np.tril_indices(len(panel))] = 0.0
            yield first, panel

    def largest_covariance(self, signed: bool) -> float:
        if not self.is_implicit:
            return super().largest_covariance(signed)
        largest = max(max(panel.max(), 0.0 if signed else -panel.min()) for _, panel in self.panels(np.float64))
        return float(largest * self.variances.max())

    def with_moments(self, moments: Array) -> Any:
        return JointLikelihood(self.band, moments)
