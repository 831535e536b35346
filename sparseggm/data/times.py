"""Put times in order by their value, however they are written."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.data.observations import Layout
from sparseggm.linalg.band import Array

_HOURS = {
    **dict.fromkeys(["ms"], 1 / 3.6e6),
    **dict.fromkeys(["s", "sec", "second"], 1 / 3600),
    **dict.fromkeys(["min", "minute"], 1 / 60),
    **dict.fromkeys(["h", "hr", "hour"], 1.0),
    **dict.fromkeys(["d", "day"], 24.0),
    **dict.fromkeys(["w", "wk", "week"], 24.0 * 7),
    **dict.fromkeys(["mo", "month"], 24 * 365.25 / 12),
    **dict.fromkeys(["y", "yr", "year"], 24 * 365.25),
}
# How many of each unit make the next larger one, by the name of its column.
_CYCLES = {"quarter": 4, "month": 12, "week": 52, "hour": 24, "minute": 60, "second": 60}
# One number with words on either side: "2h", "day 10", "T3", "-1.5 min".
_COUNTED = re.compile(r"(?:([^\W\d_]+)[\s_-]*)?(-?\d*[.,]?\d+)\s*([^\W\d_]*)\.?")
_QUARTER = re.compile(r"\d{4}\s*-?\s*Q[1-4]", re.IGNORECASE)
_CLOCK = re.compile(r"\d+:\d\d(:\d\d(\.\d+)?)?")
_NUMERIC_DATE = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-]\d{2,4}\b.*")


def parse_times(column: pd.Series) -> tuple[Array, tuple[Hashable, ...]]:
    """Each row's position in time, and one label for each distinct time, in order."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        column = column.cat.remove_unused_categories()
        return column.cat.codes.to_numpy().astype(int), tuple(column.cat.categories.tolist())
    codes, distinct = pd.factorize(column)
    labels = distinct.tolist()
    values = time_values(labels, column.name)
    _, first, positions = np.unique(values, return_index=True, return_inverse=True)
    return positions[codes], tuple(labels[i] for i in first)


def time_values(labels: Sequence[Any], name: Hashable = None) -> Array:
    """Each label as a number, in any one unit."""
    index = pd.Index(list(labels))
    if isinstance(index, pd.PeriodIndex | pd.DatetimeIndex | pd.TimedeltaIndex):
        return index.asi8.astype(float)
    if index.dtype.kind in "biuf":
        return index.to_numpy(dtype=float)
    texts = [str(label).strip() for label in labels]
    if all(_QUARTER.fullmatch(text) for text in texts):
        return np.array([4.0 * int(text[:4]) + int(text[-1]) for text in texts])
    if all(_CLOCK.fullmatch(text) for text in texts):
        return np.array([sum(float(part) / 60**k for k, part in enumerate(text.split(":"))) for text in texts])
    for reader in (_counted, _dates):
        if (values := reader(texts, name)) is not None:
            return values
    raise ValueError(
        f"The times in column {name!r}, such as {', '.join(map(repr, texts[:3]))}, have no clear order. Write them as "
        "numbers, dates or durations like '2h', or make the column an ordered categorical."
    )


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


def label_values(labels: Sequence[Any], columns: Sequence[Hashable] = ()) -> Array:
    """`time_values`, also for labels that are tuples from several `columns`; NaN where they have none."""
    if columns:
        parts = np.array(labels, dtype=float)
        return parts @ np.append(_cycles(parts, columns)[::-1].cumprod()[::-1], 1)
    try:
        return time_values(labels)
    except ValueError:
        return np.full(len(labels), np.nan)


def clock_of(layout: Layout, fitted: Layout | None = None) -> Array:
    """Each time as a number, on a scale on which the first two of the `fitted` layout are 0 and 1."""
    known, own = (fitted or layout).times, () if fitted in (None, layout) else layout.times
    if not layout.is_labelled:
        return np.arange(len(layout.times), dtype=float)
    values = label_values(known + own, layout.time_columns)
    if not (np.isfinite(values).all() and (np.diff(values[: len(known)]) > 0).all()):
        # Labels that have only an order: those that the fit lacks come after its own.
        values = pd.factorize(np.fromiter(known + own, dtype=object))[0].astype(float)
    return (values[-len(layout.times) :] - values[0]) / (values[1] - values[0] if len(known) > 1 else 1.0)


def spacings(labels: Sequence[Any], columns: Sequence[Hashable] = ()) -> Array:
    """The intervals between consecutive times, relative to their median; all 1 where they have no values."""
    steps = np.diff(label_values(labels, columns))
    if len(steps) == 0 or not (steps > 0).all():
        return np.ones(len(steps))
    # Months and years differ a little in length, and are still even steps.
    is_even = steps.max() < 1.11 * steps.min() and not _are_numbers(labels)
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
        values = label_values(list(parts), fitted.time_columns)
        ahead = parts[-1] + np.outer(counts, np.eye(len(least))[-1] * (values[at + 1] - values[at])) - least
        for column in range(len(cycles), 0, -1):
            carried, ahead[:, column] = np.divmod(ahead[:, column], cycles[column - 1])
            ahead[:, column - 1] += carried
        return list(map(tuple, (ahead + least).astype(parts.dtype).tolist()))
    if isinstance(last, str):
        return _following_texts([str(time) for time in times[max(at, 0) : at + 2]], last, counts)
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


def _following_texts(pair: list[str], last: str, counts: range) -> list[Hashable]:
    """After `last`, at the interval between a `pair` of labels."""
    texts = [*pair, last]
    if all(_QUARTER.fullmatch(text) for text in texts) and len(pair) == 2:
        first, second, end = time_values(texts).astype(int) - 1
        return [f"{(end + k * (second - first)) // 4}Q{(end + k * (second - first)) % 4 + 1}" for k in counts]
    parts = [re.fullmatch(r"(\D*)(\d+)(\D*)", text) for text in texts]
    if len(pair) == 2 and len({part and (part[1], part[3]) for part in parts} - {None}) == 1 and all(parts):
        first, second, end = (int(part[2]) for part in parts if part)
        return [re.sub(r"\d+", str(end + k * (second - first)), last) for k in counts]
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce")
    if len(pair) < 2 or dates.isna().any():
        return [f"+{k}" for k in counts]
    return [time_text(date) for date in following_times(Layout((), tuple(dates[:2])), dates[2], len(counts))]


def time_text(label: Hashable) -> str:
    return " · ".join(map(str, label)) if isinstance(label, tuple) else str(label).removesuffix(" 00:00:00")


def _are_numbers(labels: Sequence[Any]) -> bool:
    return pd.Index(list(labels)).dtype.kind in "iuf"


def _counted(texts: list[str], name: Hashable) -> Array | None:
    matches = [_COUNTED.fullmatch(text.lower()) for text in texts]
    if not all(matches):
        return None
    counts = np.array([float(match[2].replace(",", ".")) for match in matches if match])
    units = [(match[1] or "") + match[3] for match in matches if match]
    if len({unit for unit, count in zip(units, counts, strict=True) if count or unit}) <= 1:
        return counts
    hours = [_HOURS.get(unit, _HOURS.get(unit.removesuffix("s"), np.nan)) for unit in units]
    values = np.where((counts == 0) & (np.array(units) == ""), 0.0, counts * hours)
    return None if np.isnan(values).any() else values


def _dates(texts: list[str], name: Hashable) -> Array | None:
    if not all(re.search(r"\d", text) for text in texts):
        return None
    numeric = [match for text in texts if (match := _NUMERIC_DATE.fullmatch(text))]
    day_first = any(int(match[1]) > 12 for match in numeric)
    month_first = any(int(match[2]) > 12 for match in numeric)
    if day_first and month_first:
        raise ValueError(f"Column {name!r} mixes day-first and month-first dates. Write them as year-month-day.")

    def read(day_first: bool) -> Array | None:
        dates = pd.to_datetime(texts, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
        return None if dates.isna().any() or dates.year.min() < 1000 else dates.asi8.astype(float)

    values = read(day_first)
    if values is not None and numeric and not day_first and not month_first:
        other = read(day_first=True)
        if other is not None and not np.array_equal(np.argsort(values), np.argsort(other)):
            raise ValueError(
                f"The dates in column {name!r}, such as {numeric[0][0]!r}, sort differently with the day first and "
                "with the month first. Write them as year-month-day."
            )
    return values
