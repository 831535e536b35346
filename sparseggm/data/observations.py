"""Rows of data, each with its roles."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sparseggm.linalg.band import Array

# The values in a batch of columns. A narrower one would waste most of each line of the cache.
_BATCH, _FEWEST_COLUMNS = 2**21, 8


@dataclass(frozen=True, eq=False)
class Layout:
    """The labels that the codes of some observations stand for."""

    variables: tuple[Hashable, ...]
    times: tuple[Hashable, ...] = (0,)
    groups: tuple[Hashable, ...] = ()
    batches: tuple[Hashable, ...] = (None,)
    covariates: tuple[Hashable, ...] = ()
    # Whether a column named the times, so that they can be matched with those of other data.
    is_labelled: bool = False
    # The columns that make up each label, if there are several.
    time_columns: tuple[Hashable, ...] = ()
    # One lag, on the clock of `clock_of`. None makes a step of each of `times`, and infinity one of each row.
    step: float | None = None
    # How the fit read its written times and segments, so that new data are read in the same way.
    time_format: str | None = None
    segment_format: str | None = None

    @property
    def blocks(self) -> tuple[Hashable, ...]:
        """The labels of the diagonal blocks of Θ."""
        return self.groups or self.times


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations:
    """Rows, in order of replicate and then of time. In static data each row is a replicate of its own.

    Every attribute but `layout` has one entry for each row.

    Attributes
    ----------
    values, covariates
        NaN marks a missing value.
    replicate
        The independent unit that the row belongs to, counted from 0.
    follows
        Whether the row is one step after the row above. A *series* is a run of such rows.
    time, group, batch
        Positions in `layout`. A batch that it does not list lies past its end.
    elapsed
        Two columns along which a trend may run: the time on the fit's clock, and the segment's number or date.
    cluster
        Rows that cross-validation must keep together.
    source
        The row's position in the user's data; -1 for one that stands in for an absent row.
    """

    values: Array
    layout: Layout
    replicate: Array
    follows: Array
    time: Array
    group: Array
    batch: Array
    source: Array
    covariates: Array | None = None
    elapsed: Array | None = None
    cluster: Array | None = None

    @classmethod
    def of(cls, values: Array, layout: Layout, **roles: Any) -> "Observations":
        """Independent rows of one time, group and batch, unless `roles` say otherwise."""
        rows, zeros = np.arange(len(values)), np.zeros(len(values), dtype=int)
        defaults = {
            "replicate": rows,
            "source": rows,
            "follows": zeros > 0,
            "time": zeros,
            "group": zeros,
            "batch": zeros,
        }
        return cls(values=values, layout=layout, **defaults | roles)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def n_missing(self) -> int:
        return int(np.count_nonzero(np.isnan(self.values)))

    @property
    def n_replicates(self) -> int:
        return int(self.replicate[-1]) + 1

    @cached_property
    def first_rows(self) -> Array:
        """Where each replicate begins, and then the end."""
        return np.searchsorted(self.replicate, np.arange(self.n_replicates + 1))

    @cached_property
    def block(self) -> Array:
        return self.group if self.layout.groups else self.time

    @cached_property
    def counts(self) -> Array:
        """How many rows each block has."""
        return np.bincount(self.block, minlength=len(self.layout.blocks))

    @cached_property
    def strata(self) -> Array:
        """A label for each replicate, alike within a batch and group."""
        return (self.batch * len(self.layout.blocks) + self.group)[self.first_rows[:-1]]

    @cached_property
    def before(self) -> Array:
        """How many rows of its series lie before each row."""
        rows = np.arange(len(self))
        return rows - np.maximum.accumulate(np.where(self.follows, 0, rows))

    @cached_property
    def after(self) -> Array:
        series = np.cumsum(~self.follows) - 1
        return np.bincount(series)[series] - 1 - self.before

    def previous(self, values: Array) -> Array:
        """For each row, the `values` one step earlier; NaN at the start of a series."""
        return np.where(self.follows[:, None], np.roll(values, 1, axis=0), np.nan)

    def take(self, rows: Array) -> "Observations":
        """These rows. A series breaks wherever they are not neighbours."""
        roles = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "layout"}
        roles = {name: None if role is None else role[rows] for name, role in roles.items()}
        roles["follows"] &= np.diff(rows, prepend=-2) == 1
        roles["replicate"] = np.cumsum(np.diff(roles["replicate"], prepend=-1) != 0) - 1
        return replace(self, **roles)

    def replicates(self, chosen: Array) -> "Observations":
        """These replicates. One that is chosen twice becomes two."""
        sizes = np.diff(self.first_rows)[chosen]
        return replace(self.take(ranges(self.first_rows[chosen], sizes)), replicate=np.repeat(range(len(sizes)), sizes))

    def last_series(self) -> "Observations":
        """Of each replicate."""
        return self.take(np.flatnonzero(np.arange(len(self)) + self.after + 1 == self.first_rows[self.replicate + 1]))

    def cut_into(self, n_times: int) -> "Observations":
        """Static rows whose columns are time-major, as series of that many times."""
        if n_times == 1:
            return self
        if self.covariates is not None:
            raise ValueError("For covariates with a Dynamic structure, use DynamicGGM.")
        time = np.tile(np.arange(n_times), len(self))
        return replace(
            self.take(np.repeat(np.arange(len(self)), n_times)),
            values=self.values.reshape(len(time), -1),
            layout=replace(self.layout, times=tuple(range(n_times))),
            time=time,
            follows=time > 0,
        )

    def at_every_time(self, times: tuple[Hashable, ...], positions: Array | None = None) -> "Observations":
        """Each series as a replicate over all `times`, which has this layout's times at `positions`."""
        if np.count_nonzero(~self.follows) > self.n_replicates:
            return replace(self, replicate=np.cumsum(~self.follows) - 1).at_every_time(times, positions)
        time = self.time if positions is None else positions[self.time]
        rows = np.full(self.n_replicates * len(times), -1)
        rows[self.replicate * len(times) + time] = np.arange(len(self))
        time = np.tile(np.arange(len(times)), self.n_replicates)
        padded = self.padded(np.where(rows < 0, np.repeat(self.first_rows[:-1], len(times)), rows), rows < 0)
        return replace(padded, layout=replace(self.layout, times=times), time=time, follows=time > 0)

    def padded(self, rows: Array, absent: Array) -> "Observations":
        """These rows, of which the `absent` ones lend their roles to a row with no values."""
        padded = self.take(rows)
        padded.values[absent], padded.source[absent] = np.nan, -1
        if padded.covariates is not None:
            padded.covariates[absent] = np.nan
        return padded


def ranges(starts: Array, sizes: Array) -> Array:
    """`arange(start, start + size)` for each pair, end to end."""
    return np.arange(sizes.sum()) + np.repeat(starts - sizes.cumsum() + sizes, sizes)


def sums_by(labels: Array, values: Array, count: int) -> Array:
    """The sum of the rows with each label."""
    if count == 1:
        return values.sum(axis=0, keepdims=True)
    return sparse.csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (count, len(labels))) @ values


def means_by(labels: Array, values: Array, count: int) -> Array:
    """As `sums_by`, skipping NaN; NaN where nothing is seen. A second pass makes the mean of a constant exact."""
    counts, means = np.bincount(labels, minlength=count)[:, None], sums_by(labels, values, count)
    unseen = np.isnan(values) if np.isnan(means).any() else None
    if unseen is not None:
        counts, means = counts - sums_by(labels, unseen, count), sums_by(labels, zero_filled(values), count)
    means = means / np.maximum(counts, 1)
    residuals = values - by_row(means, labels)
    if unseen is not None:
        residuals[unseen] = 0.0
    return np.where(counts > 0, means + sums_by(labels, residuals, count) / np.maximum(counts, 1), np.nan)


def column_batches(values: Array) -> list[slice]:
    """A few columns at a time, for steps that would otherwise take several copies of a large table."""
    step = max(_BATCH // max(len(values), 1), _FEWEST_COLUMNS)
    return [slice(first, first + step) for first in range(0, values.shape[1], step)]


def by_columns(function: Callable[[Array], Array], values: Array) -> Array:
    """`function(values)`, where that treats each column by itself."""
    if len(batches := column_batches(values)) <= 1:
        return function(values)
    first = function(values[:, batches[0]])
    result = np.empty((*first.shape[:-1], values.shape[1]), first.dtype)
    result[..., batches[0]] = first
    for some in batches[1:]:
        result[..., some] = function(values[:, some])
    return result


def zero_filled(values: Array) -> Array:
    """With 0 for NaN; the array itself if it has none."""
    return np.where(unseen, 0.0, values) if (unseen := np.isnan(values)).any() else values


def by_row(table: Array, labels: Array) -> Array:
    """The table's entry for each row; or its only one, which broadcasts."""
    return table if len(table) == 1 else table[labels]
