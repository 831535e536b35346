"""Decide how many steps lie between a series' rows, so that a missed step is a gap and never a lag."""

from dataclasses import replace

import numpy as np

from sparseggm.data.observations import Layout, Observations
from sparseggm.data.times import clock_of
from sparseggm.linalg.band import Array

# A longer gap ends its series: next to nothing is learned across it, and each absent row costs work.
_LONGEST_BRIDGED = 4
# With so many intervals, one that stands out from the usual is a gap even if the times are not exact.
_MANY_INTERVALS = 20


def with_step(data: Observations) -> Observations:
    """These data, with the `step` of their layout found from their times."""
    clock = clock_of(data.layout)
    skips = np.diff(data.time)[data.follows[1:]] > 1
    # Series with their own time stamps may interleave, and one's times are then no gaps in another.
    is_shared = not skips.any() or (skips.mean() < 0.5 and np.median(data.counts[data.time]) > 1)
    intervals = np.diff(clock[_common_times(data)]) if is_shared else np.diff(clock[data.time])[data.follows[1:]]
    step = _regular_step(intervals)
    return replace(data, layout=replace(data.layout, step=np.inf if step is None and not is_shared else step))


def _common_times(data: Observations) -> Array:
    """Where there are several series, a time that only one has may be a slip, and should not set the others' steps."""
    return data.counts >= (2 if np.median(data.counts[data.time]) > 3 else 1)


def _regular_step(intervals: Array) -> float | None:
    if len(intervals) == 0:
        return None
    step = float(np.median(intervals[intervals < 1.5 * np.quantile(intervals, 0.25, method="lower")]))
    multiples = np.maximum(np.round(intervals / step), 1)
    usual = np.mean(multiples == 1)
    is_exact = (np.abs(intervals / step - multiples) < 0.12 * multiples).all()
    # An experiment's intervals often grow by design, as in 0, 2, 4, 8, 24 hours.
    by_design = (np.diff(intervals) >= 0).all()
    if (is_exact and usual > 0.5 and multiples.mean() <= 2) or (
        len(intervals) >= _MANY_INTERVALS and usual > (0.8 if by_design else 0.3)
    ):
        return step
    return None


def on_steps(data: Observations, fitted: Layout, order: int) -> Observations:
    """These data with an empty row at each missed step, by the steps of the `fitted` layout."""
    clock, known = clock_of(data.layout, fitted), clock_of(fitted)
    if order == 0 or not data.layout.is_labelled:
        return data
    if fitted.step is not None:
        positions = clock / fitted.step
    elif data.layout is fitted:
        common = _common_times(data)
        positions = np.cumsum(common) + 0.25 * ~common
    else:
        positions = np.interp(clock, known, np.arange(len(known)))
    missed = np.maximum(np.round(np.diff(positions[data.time], prepend=0)).astype(int) - 1, 0) * data.follows
    follows = data.follows & (missed <= max(_LONGEST_BRIDGED, order))
    return insert_rows(replace(data, follows=follows), np.append((missed * follows)[1:], 0))


def insert_rows(data: Observations, counts: Array) -> Observations:
    """With so many empty rows after each row, in its series."""
    if not counts.any():
        return data
    rows = np.repeat(np.arange(len(data)), counts + 1)
    absent = np.diff(rows, prepend=-1) == 0
    return replace(data.padded(rows, absent), follows=data.follows[rows] | absent)
