"""Put times in order by their value, however they are written."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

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


def spacings(labels: Sequence[Any]) -> Array:
    """The gaps between consecutive times, relative to their median; all 1 where they have no values."""
    try:
        gaps = np.diff(time_values(labels))
    except ValueError:
        gaps = np.ones(len(labels) - 1)
    if len(gaps) == 0 or gaps.min() <= 0:
        return np.ones(len(gaps))
    # Months and years differ a little in length, and are still even steps.
    return np.ones(len(gaps)) if gaps.max() < 1.11 * gaps.min() and not _are_numbers(labels) else gaps / np.median(gaps)


def following_times(labels: Sequence[Any], steps: int) -> list[Hashable]:
    """Labels for the times after these; "+1", "+2" and so on where they cannot be continued."""
    index = pd.Index(list(labels))
    if isinstance(index, pd.DatetimeIndex) and len(index) > 2 and (frequency := index.inferred_freq):
        return list(pd.date_range(index[-1], periods=steps + 1, freq=frequency)[1:])
    has_steps = index.dtype.kind in "iufmM" or isinstance(index, pd.PeriodIndex)
    if has_steps and (len(index) > 1 or index.dtype.kind not in "mM"):
        gap = labels[-1] - labels[-2] if len(index) > 1 else 1
        return [labels[-1] + k * gap for k in range(1, steps + 1)]
    return [f"+{k}" for k in range(1, steps + 1)]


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
