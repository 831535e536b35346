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
    present
        Shape (replicates, times): False where there is no observation to model, because cross-validation
        holds that time out, or because groups, which stand in the place of times, differ in size.
    """

    values: Array
    layout: Layout
    batches: Array
    covariates: Array | None = None
    present: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def missing(self) -> Array:
        """True where an observation is present but lacks this value."""
        return self.hide(np.isnan(self.values), False)

    @cached_property
    def n_missing(self) -> int:
        return int(np.count_nonzero(self.missing))

    @cached_property
    def counts(self) -> Array:
        """How many replicates are present at each time."""
        return np.full(self.values.shape[1], len(self)) if self.present is None else self.present.sum(axis=0)

    @cached_property
    def size(self) -> float:
        """The number of replicates that are present, averaged over times."""
        return float(self.counts.mean())

    def hide(self, values: Array, filler: float = 0.0) -> Array:
        """`values` with `filler` wherever nothing is present."""
        return values if self.present is None else np.where(self.present[:, :, None], values, filler)

    def cut_into(self, n_times: int) -> "Sample":
        """A static sample whose columns are time-major, seen as that many times."""
        if n_times == self.values.shape[1]:
            return self
        if self.covariates is not None:
            raise ValueError("For covariates with a Dynamic structure, use DynamicGGM.")
        return replace(self, values=self.values.reshape(len(self), n_times, -1))

    def replicates(self, chosen: Array) -> "Sample":
        covariates, present = (None if part is None else part[chosen] for part in (self.covariates, self.present))
        return Sample(self.values[chosen], self.layout, self.batches[chosen], covariates, present)

    def times(self, chosen: Array) -> "Sample":
        present = np.zeros(self.values.shape[:2], dtype=bool)
        present[:, chosen] = True
        return replace(self, present=present)
