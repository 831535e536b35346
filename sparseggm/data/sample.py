"""Observations, and the layout that says what each number is."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparseggm.linalg.band import Array


@dataclass(frozen=True, eq=False)
class Layout:
    """The labels of the variables, of the times (or groups) and of the batches."""

    variables: tuple[Hashable, ...]
    times: tuple[Hashable, ...] = (0,)
    batches: tuple[Hashable, ...] = (None,)
    covariates: tuple[Hashable, ...] = ()


@dataclass(frozen=True, eq=False)
class Sample:
    """Replicates of a multivariate series; static data have one time.

    Attributes
    ----------
    values
        Shape (replicates, times, variables), with NaN for a missing value.
    batches
        Each replicate's position in `layout.batches`; past its end for a batch that it does not list.
    covariates
        Shape (replicates, times, covariates).
    times_in_use
        Cross-validation on one series hides the other times.
    """

    values: Array
    layout: Layout
    batches: Array
    covariates: Array | None = None
    times_in_use: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def n_missing(self) -> int:
        return int(np.isnan(self.values).sum())

    @property
    def used(self) -> Array | slice:
        """An index for the times in use."""
        return slice(None) if self.times_in_use is None else self.times_in_use

    @property
    def share_of_times(self) -> float:
        return 1.0 if self.times_in_use is None else len(self.times_in_use) / self.values.shape[1]

    def replicates(self, chosen: Array) -> "Sample":
        covariates = None if self.covariates is None else self.covariates[chosen]
        return replace(self, values=self.values[chosen], batches=self.batches[chosen], covariates=covariates)

    def times(self, chosen: Array) -> "Sample":
        return replace(self, times_in_use=chosen)
