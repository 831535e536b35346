"""Put times in order by their value, measure their steps, and continue them."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.data.observations import Layout
from sparseggm.data.time_formats import EVEN, AmbiguousTimesError, Reading, as_timestamps, read_times, write_times
from sparseggm.linalg.band import Array

# How many of each unit make the next larger one, by the name of its column.
_CYCLES = {"quarter": 4, "month": 12, "week": 52, "hour": 24, "minute": 60, "second": 60}


def parse_times(column: pd.Series, time_format: str | None = None) -> tuple[Array, tuple[Hashable, ...], Reading]:
    """Each row's position in time, one label for each distinct time in order, and the reading of those."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered and time_format is None:
        column = column.cat.remove_unused_categories()
        labels = tuple(column.cat.categories.tolist())
        return column.cat.codes.to_numpy().astype(int), labels, _reading(Layout((), labels))
    codes, distinct = pd.factorize(column)
    if (codes < 0).any():
        raise ValueError(f"The time of row {codes.argmin()}, counted from 0, is missing.")
    found = distinct.tolist()
    reading = read_times(found, column.name, time_format)
    if reading.kind == "date" and reading.format and time_format is None:
        _refuse_half_converted(found, column.name)
    values, first, positions = np.unique(reading.values, return_index=True, return_inverse=True)
    return positions[codes], tuple(found[i] for i in first), reading._replace(values=values)


def _refuse_half_converted(labels: list[Any], name: Hashable) -> None:
    texts = [label for label in labels if isinstance(label, str)]
    if texts and any(hasattr(label, "year") for label in labels):
        raise AmbiguousTimesError(
            f"Column {name!r} mixes dates with text such as {texts[0]!r}, as when a spreadsheet has swapped day and "
            "month wherever it could. Check the dates. If they are right, give the text's time_format."
        )


def are_times(labels: pd.Index | pd.Series) -> bool:
    """Whether these names of rows are times, and not just numbers, or names such as "s1" and "D12"."""
    found = [] if isinstance(labels, pd.MultiIndex) else pd.Index(labels)[:1000].dropna().unique().tolist()
    # Dates with a slip among them are still dates, and the slip must be reported.
    kinds = [_kind(found), *(_kind([label]) for label in found[:: max(len(found) // 4, 1)])] if found else ["count"]
    is_time = [kind not in ("number", "count", None) for kind in kinds]
    return is_time[0] or (kinds[0] is None and 2 * sum(is_time) >= len(kinds))


def _kind(labels: list[Any]) -> str | None:
    if re.fullmatch(r"[^\W\d_][\W_]?\d+", str(labels[0])):
        return "count"
    try:
        return read_times(labels).kind
    except ValueError as error:
        return "date" if isinstance(error, AmbiguousTimesError) else None


def are_falling_years(labels: pd.Index | pd.Series) -> bool:
    is_falling = labels.dtype.kind in "iuf" and labels.is_monotonic_decreasing
    return bool(is_falling and 1800 <= labels.min() < labels.max() <= 2100)


def split_time_columns(table: pd.DataFrame, columns: Sequence[Hashable]) -> int:
    """How many of these columns, the coarsest first, only tell segments apart.

    The rest run on into each other, as quarters do into the next year. Beeps do not run on into the next day.
    """
    first = len(columns) - 1
    while first > 0 and all(table[name].dtype.kind in "iuf" for name in columns[first - 1 : first + 1]):
        if _cycle_of(columns[first]) is None and not table[columns[first - 1]].between(1000, 3000).all():
            break
        if table[columns[first]].max() > (_cycle_of(columns[first]) or 53) + 1:
            break
        first -= 1
    return max(first, 0)


def _cycle_of(column: Hashable) -> int | None:
    return _CYCLES.get(str(column).strip().lower().removesuffix("s"))


def _cycles(parts: Array, columns: Sequence[Hashable]) -> Array:
    """For each column of labels after the first, how far it runs before the one before it moves on."""
    spans = np.ptp(parts[:, 1:], axis=0) + 1
    return np.maximum(spans, [_cycle_of(name) or 0 for name in columns[1:]])


def _reading(layout: Layout) -> Reading:
    """Also for labels that are tuples from several columns. The values are NaN where the labels have only an order."""
    if layout.time_columns:
        parts = np.array(layout.times, dtype=float)
        return Reading(parts @ np.append(_cycles(parts, layout.time_columns)[::-1].cumprod()[::-1], 1), "period")
    try:
        return read_times(layout.times, time_format=layout.time_format)
    except ValueError:
        return Reading(np.full(len(layout.times), np.nan), "number")


def clock_of(layout: Layout, fitted: Layout | None = None) -> Array:
    """Each time as a number, on a scale on which the first two of the `fitted` layout are 0 and 1."""
    known, own = (fitted or layout).times, () if fitted in (None, layout) else layout.times
    if not layout.is_labelled:
        return np.arange(len(layout.times), dtype=float)
    values = _reading(replace(layout, times=known + own)).values
    if not (np.isfinite(values).all() and (np.diff(values[: len(known)]) > 0).all()):
        # Labels that have only an order: those that the fit lacks come after its own.
        values = pd.factorize(np.fromiter(known + own, dtype=object))[0].astype(float)
    return (values[-len(layout.times) :] - values[0]) / (values[1] - values[0] if len(known) > 1 else 1.0)


def spacings(layout: Layout) -> Array:
    """The intervals between consecutive times, relative to their median; all 1 where they have no values."""
    reading = _reading(layout)
    steps = np.diff(reading.values)
    if len(steps) == 0 or not (steps > 0).all():
        return np.ones(len(steps))
    is_even = steps.max() < EVEN * steps.min() and reading.kind != "number"
    return np.ones(len(steps)) if is_even else steps / np.median(steps)


def following_times(fitted: Layout, last: Any, steps: int) -> list[Hashable]:
    """Labels for the times after `last`, at the layout's regular step or else its last interval.

    Where they cannot be continued they are "+1", "+2" and so on.
    """
    times, counts, intervals = fitted.times, range(1, steps + 1), np.diff(clock_of(fitted))
    regular = fitted.step is not None and np.isfinite(fitted.step) and len(times) > 1
    at = int(np.abs(intervals - fitted.step).argmin()) if regular else len(times) - 2
    if fitted.time_columns:
        parts = np.array([*times, last])
        cycles, least = _cycles(parts, fitted.time_columns), parts.min(axis=0)
        values = _reading(replace(fitted, times=(*times, last))).values
        ahead = parts[-1] + np.outer(counts, np.eye(len(least))[-1] * (values[at + 1] - values[at])) - least
        for column in range(len(cycles), 0, -1):
            carried, ahead[:, column] = np.divmod(ahead[:, column], cycles[column - 1])
            ahead[:, column - 1] += carried
        return list(map(tuple, (ahead + least).astype(parts.dtype).tolist()))
    if not isinstance(last, pd.Timestamp | pd.Timedelta | pd.Period) and at >= 0:
        reading = _reading(replace(fitted, times=(*times, last)))
        if reading.kind != "number":
            return _following_texts(fitted, last, steps, reading) or [f"+{k}" for k in counts]
    if isinstance(last, pd.Timestamp) and at >= 0:
        months = 12 * (times[at + 1].year - times[at].year) + times[at + 1].month - times[at].month  # type: ignore[attr-defined]
        if months and all(time.is_month_end for time in (last, *times[-3:])):  # type: ignore[union-attr]
            return [last + pd.offsets.MonthEnd(k * months) for k in counts]
        if months and len({time.day for time in (last, *times[-3:])}) == 1:  # type: ignore[union-attr]
            return [last + pd.DateOffset(months=k * months) for k in counts]
    try:
        return [last + k * (times[at + 1] - times[at] if at >= 0 else 1) for k in counts]  # type: ignore[operator]
    except TypeError:
        return [f"+{k}" for k in counts]


def _following_texts(fitted: Layout, last: Any, steps: int, reading: Reading) -> list[Hashable] | None:
    """Continue the labels' values, and spell those like `last`."""
    if not (np.diff(reading.values[:-1]) > 0).all():
        return None
    *times, end = as_timestamps(reading.values) if reading.kind == "date" else pd.to_timedelta(reading.values, unit="s")
    ahead = following_times(replace(fitted, times=tuple(times), time_format=None), end, steps)
    return write_times(read_times(ahead).values, last, reading)


def time_text(label: Hashable) -> str:
    return " · ".join(map(str, label)) if isinstance(label, tuple) else str(label).removesuffix(" 00:00:00")
