"""Find the rows and cells that stand far apart from all the rest, as codes and failed samples do.

A long tail is no fault, and has no such gap in it: `skew` deals with that.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from sparseggm.data.centring import Centring
from sparseggm.data.observations import Observations, by_columns
from sparseggm.linalg.band import Array

# More than this share of a column is part of its distribution.
_MOST_WILD = 0.1
_FEWEST_VALUES = 10
# How many times as far out as the next one a wild value lies, and how many standard deviations at least.
_CELL_GAP, _CELL_DISTANCE = 2.5, 7.0
_ROW_GAP, _ROW_DISTANCE = 2.0, 4.0
_GAP_IN_LONG_TAILS = 25.0
# As a kurtosis.
_LONG_TAILS = 4.5
# So few cells of a column can stand at its median without harm, which spares the fit EM.
_MOST_FILLED = 0.01
# Likewise for so few cells of a whole time course, between their neighbours.
_MOST_INTERPOLATED = 0.002
# A median of fewer values than this would follow a wild one.
_FEWEST_FOR_MEDIAN = 6
_NOTED_VALUES, _NOTED_COLUMNS = 10_000, 4


@dataclass(frozen=True, eq=False)
class Outliers:
    """Masks of the bad rows, and of the wild cells in the others. `typical` can stand in for each cell."""

    rows: Array
    cells: Array
    typical: Array

    def listed(self, data: Observations, labels: pd.Index) -> list[tuple[Hashable, Hashable | None]]:
        """Each one's row, by the user's `labels`, and its column; None for a whole row."""
        rows, columns = np.nonzero(self.cells)
        cells = zip(labels[data.source[rows]], [data.layout.variables[j] for j in columns], strict=True)
        return [*((label, None) for label in labels[data.source[self.rows]]), *cells]

    def without(self, data: Observations, keep_rows: bool) -> Observations:
        """A bad row is dropped, unless it must keep its place as a row of gaps."""
        is_filled = self.cells.mean(axis=0) <= _MOST_FILLED
        if data.follows.any():
            is_filled = self.cells.mean() <= _MOST_INTERPOLATED
        values = data.values.copy()
        values[self.cells] = np.nan
        np.copyto(values, self.typical, where=self.cells & is_filled)
        values[self.rows] = np.nan
        data = replace(data, values=values)
        return data if keep_rows or data.follows.any() else data.take(np.flatnonzero(~self.rows))


def likeliest_columns(data: Observations) -> Observations:
    """Of a large table, the columns with the furthest values. They serve for a note, at little cost to a plain fit."""
    values, count = data.values, max(_NOTED_VALUES // len(data), _NOTED_COLUMNS)
    if count >= values.shape[1]:
        return data
    with np.errstate(all="ignore"):
        some = np.sort(values[:: max(len(values) // 50, 1)], axis=0)
        spreads = some[len(some) // 2] - some[len(some) // 8]
        ranges = (np.fmax.reduce(values) - np.fmin.reduce(values)) / np.where(spreads > 0, spreads, 1.0)
    chosen = np.sort(np.argsort(-np.nan_to_num(ranges))[:count])
    layout = replace(data.layout, variables=tuple(data.layout.variables[j] for j in chosen))
    return replace(data, values=values[:, chosen], layout=layout)


def find_outliers(data: Observations) -> Outliers | None:
    if len(data) < _FEWEST_VALUES:
        return None
    with np.errstate(all="ignore"):
        if not data.follows.any() and not by_columns(partial(_has_long_tails, data.values.size), data.values).any():
            return None
        deviations = _deviations(data)
        rows, cells = np.zeros(len(data), dtype=bool), np.zeros(deviations.shape, dtype=bool)
        for distances in [deviations, *([_spikes(data, deviations)] if data.follows.any() else [])]:
            sizes = by_columns(partial(_in_own_units, data.group), distances)
            if sizes.shape[1] > 1:
                rows |= _beyond_gap(by_columns(_size_of_rows, sizes.T)[:, None], _ROW_GAP, _ROW_DISTANCE)[:, 0]
            sizes[rows] = np.nan
            cells |= _wild_cells(sizes)
    cells[rows] = False
    if not (rows.any() or cells.any()):
        return None
    typical = np.subtract(data.values, deviations, out=sizes)  # Reusing that array spares a copy of the table.
    if data.follows.any():
        typical += _between(data, np.where(cells | rows[:, None], np.nan, deviations))
    return Outliers(rows, cells, typical)


def _size_of_rows(sizes: Array) -> Array:
    """For a column of `sizes` for each row: the one that a quarter of its cells reach."""
    rank = -max(len(sizes) // 4, 2)
    return np.partition(np.nan_to_num(sizes), rank, axis=0)[rank]


def _between(data: Observations, deviations: Array) -> Array:
    """The mean of each value's neighbours in time; 0 if it has none."""
    following = np.where(data.after[:, None] > 0, np.roll(deviations, -1, axis=0), np.nan)
    sides = np.stack([data.previous(deviations), following])
    return np.nansum(sides, axis=0) / np.maximum(np.isfinite(sides).sum(axis=0), 1)


def _wild_cells(sizes: Array) -> Array:
    """Where the rest of a column or of the table has long tails, as counts and returns do, wide gaps are usual."""
    kurtosis = by_columns(_kurtosis_of_rest, sizes)
    is_long = (kurtosis > 2 * _LONG_TAILS) | (np.median(kurtosis) > _LONG_TAILS)
    return _beyond_gap(sizes, np.where(is_long, _GAP_IN_LONG_TAILS, _CELL_GAP), _CELL_DISTANCE)


def _kurtosis_of_rest(sizes: Array) -> Array:
    squares = np.nan_to_num(np.where(_beyond_gap(sizes, _CELL_GAP, _CELL_DISTANCE), 0.0, sizes)) ** 2
    return np.nan_to_num(np.isfinite(sizes).sum(axis=0) * (squares**2).sum(axis=0) / squares.sum(axis=0) ** 2)


def _has_long_tails(n_values: int, values: Array) -> Array:
    """A quick test, which all the columns of a clean table fail: the search for gaps costs as much as a plain fit."""
    squares = values - values.mean(axis=0)
    squares *= squares
    variances, n = squares.mean(axis=0), len(values)
    is_near = squares.max(axis=0) <= (np.sqrt(2 * np.log(n_values)) + 0.3) ** 2 * variances
    is_light = np.einsum("ij,ij->j", squares, squares) <= n * min(3 + 40 / np.sqrt(n), 7) * variances**2
    return ~(is_near & is_light)


def _deviations(data: Observations) -> Array:
    """From the medians of each batch and group; and of each time and replicate, where they have enough rows."""
    values = data.values if data.covariates is None else Centring.learn(data, "variable").residuals(data)
    strata = data.batch * len(data.layout.blocks) + data.group
    keys = [(strata, 1)]
    if data.follows.any():
        keys += [(strata * len(data.layout.times) + data.time, _FEWEST_FOR_MEDIAN), (data.replicate, _FEWEST_VALUES)]
    return by_columns(partial(_from_medians, keys), values)


def _from_medians(keys: list[tuple[Array, int]], values: Array) -> Array:
    table = pd.DataFrame(values)
    for labels, fewest in keys:
        groups = table.groupby(labels)
        table = table - groups.transform("median").where(groups.transform("count") >= fewest, 0.0)
    return table.to_numpy()


def _spikes(data: Observations, deviations: Array) -> Array:
    """How far each value lies from the nearer of its neighbours in time. A series that wanders hides no spike."""
    steps = np.abs(deviations - data.previous(deviations))
    return 0.7 * np.minimum(steps, np.roll(steps, -1, axis=0))


def _in_own_units(groups: Array, distances: Array) -> Array:
    """In standard deviations, as a high quantile of each group gives them; or as its usual step, if that is 0."""
    sizes = np.abs(distances)
    units = pd.DataFrame(sizes).groupby(groups).quantile(1 - 1.5 * _MOST_WILD).to_numpy() / 1.44
    if not (units > 0).all():
        steps = pd.DataFrame(np.where(sizes > 0, sizes, np.nan)).groupby(groups).median().to_numpy()
        units = np.where(units > 0, units, steps)
    return sizes / units[groups]


def _beyond_gap(sizes: Array, ratio: Array | float, least: float) -> Array:
    """In each column, the largest few values, if they are over `least` and `ratio` times the next."""
    wild, ratios = np.zeros(sizes.shape, dtype=bool), np.broadcast_to(ratio, sizes.shape[1])
    for j in np.flatnonzero((sizes > least).any(axis=0)):
        seen = sizes[np.isfinite(sizes[:, j]), j]
        top = np.sort(seen)[-int(_MOST_WILD * len(seen)) - 1 :]
        if (beyond := (top[1:] > ratios[j] * top[:-1]) & (top[1:] > least)).any():
            wild[:, j] = sizes[:, j] >= top[1:][beyond.argmax()]
    return wild
