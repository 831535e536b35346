"""What a column of written times means. A reading must fit every label, and rival readings must not matter."""

import calendar
import re
from collections.abc import Hashable, Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sparseggm.linalg.band import Array

DAY = 86_400.0
# Months and years differ a little in length, and are still even steps.
EVEN = 1.11
# So many times are not evenly spaced by chance under a wrong reading.
_ENOUGH_TIMES = 6
_UNITS = {
    name: seconds
    for names, seconds in {
        "ms": 0.001,
        "s sec second": 1.0,
        "min minute": 60.0,
        "h hr hour": 3600.0,
        "d day": DAY,
        "w wk week": 7 * DAY,
        "mo month": 365.25 * DAY / 12,
        "y yr year": 365.25 * DAY,
    }.items()
    for name in names.split()
}
# The orders of a date's fields, as directives of strptime.
_ORDERS = "dmY mdY Ymd dmy mdy ymd mY Ym dbY bdY Ybd dby bdy ybd bY Yb by yb bd db"
_FIELD = re.compile(r"\d+|[^\W\d_]+")
_MONTH = re.compile("|".join([*calendar.month_name[1:], r"sept\b"]), re.IGNORECASE)
_ORNAMENT = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? (?=.*\d\D+\d)|(?<=\d)(st|nd|rd|th)\b", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"\d{4}(-\d|[/.]\d\d?[/.]\d|\d{4}T)")
# Dates that pass for numbers, and one label that shows each.
_NUMERIC_DATES = {
    "%Y%m%d": r"(19|20)\d{6}",
    "%Y%m": r"(19|20)\d{4}",
    "%m.%Y": r"\d\d?\.(19|20)\d\d",
    "%Y.%m": r"(19|20)\d\d\.(0[1-9]|1[12])",
}
_QUARTER = re.compile(r"(?=.*(\d{4}))(?=.*Q([1-4]))(?:\d{4}\W*Q\d|Q\d\W*\d{4})", re.IGNORECASE)
_CLOCK = (
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<minus>-)?(?P<hours>\d+(?=:|(?:\.\d\d)?\s*[ap]\.?m))"
    r"(?:[:.](?P<minutes>[0-5]\d(?:\.\d+)?))?(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?(?:\s*(?:utc|gmt|z))?"
)
_DATE_AND_CLOCK = re.compile(rf"(?:(?P<date>.*?[^\s,])[\s,T]+)??{_CLOCK}", re.IGNORECASE)
# One number with words on either side: "2h", "Day -7", "T3", "1.5 min".
_COUNTED = re.compile(r"([^\W\d_]*)([\s_]*|\s+-\s+|-(?=-))([-+]?)(\d*[.,]?\d+)[\s_]*([^\W\d_]*)\.?")
_MINUS = str.maketrans("−–", "--")


class AmbiguousTimesError(ValueError):
    """The labels are times, but which times cannot be told."""


class Reading(NamedTuple):
    """`values` are in seconds, except for the kinds "number", "count" and "period".

    `format` reads more labels in the same way. It is not `is_certain` if another gives the same order and spacing.
    """

    values: Array
    kind: str
    format: str | None = None
    is_certain: bool = True


def read_times(labels: Sequence[Any], name: Hashable = None, time_format: str | None = None) -> Reading:
    """Each of these distinct labels as a number. `name` is that of their column."""
    index, where = pd.Index(list(labels)), "the index" if name is None else f"column {name!r}"
    if isinstance(index, pd.PeriodIndex):
        return Reading(index.asi8.astype(float), "period")
    if isinstance(index, pd.DatetimeIndex):
        return Reading(_seconds(index), "date")
    if isinstance(index, pd.TimedeltaIndex):
        return Reading(index.total_seconds().to_numpy(), "duration")
    if time_format is None and (reading := _numeric_dates(labels)):
        return reading
    if time_format is None and index.dtype.kind in "biuf":
        return Reading(index.to_numpy(dtype=float), "number")
    texts = [_text(label, time_format) for label in labels]
    readings = _clocks(texts, time_format) or _dates(texts, time_format)
    if time_format is None:
        readings = readings or _quarters(texts) or _counts(texts, where)
    if not readings:
        raise _unreadable(texts, where, time_format)
    reading = _the_one(readings, texts, where)
    lacks_year = time_format is None and reading.kind == "date" and not has_year(reading.format or "%Y")
    if lacks_year and reading.is_certain and as_timestamps(reading.values).month.nunique() > 1:
        raise AmbiguousTimesError(f"The dates in {where}, such as {texts[0]!r}, have no year. Add it.")
    return reading


def has_year(time_format: str) -> bool:
    return re.search("%[YyGcx]", time_format) is not None


def write_times(values: Array, like: Any, reading: Reading) -> list[Hashable] | None:
    """Labels for these `values`, spelled `like` the last label of `reading`. None if there is no such spelling."""
    text = _text(like, reading.format)
    if reading.kind == "period":
        return [f"{int(value) // 4}Q{int(value) % 4 + 1}" for value in values]
    if reading.kind == "clock":
        has_seconds = text.count(":") > 1 or reading.format == "%M:%S" or (values % 60).any()
        return [_clock_text(value, bool(has_seconds)) for value in values]
    if reading.kind == "date":
        return _date_labels(as_timestamps(values), like, reading)
    if (match := _COUNTED.fullmatch(text)) is None:
        return None
    unit = _unit(match[5] or match[1]) if reading.kind == "duration" else 1.0
    start = match.start(3 if reading.values[-1] < 0 else 4)
    counts = values / unit
    if not np.allclose(counts, counts.round(4), rtol=0, atol=1e-8):
        return None
    return [f"{text[:start]}{count:.10g}{text[match.end(4) :]}" for count in counts]


def as_timestamps(seconds: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(seconds * 1e3).astype(np.int64).astype("datetime64[ms]"))


def _date_labels(dates: pd.DatetimeIndex, like: Any, reading: Reading) -> list[Hashable] | None:
    if not reading.is_certain:
        return None
    if not isinstance(like, str | Real):
        return list(dates.date)
    whole_days, with_seconds = (dates == dates.normalize()).all(), dates.second.any() or dates.microsecond.any()
    spelling = reading.format or ("%Y-%m" if len(str(like)) == len("2020-01") else "%Y-%m-%d")
    if not whole_days and not re.search("%[HIXc]", spelling):
        spelling += (
            " %H:%M" + ":%S" * bool(with_seconds or reading.format is None) + ".%f" * bool(dates.microsecond.any())
        )
    if reading.format is None and (zone := pd.Timestamp(str(like)).tz):
        return [str(date) for date in dates.tz_localize("UTC").tz_convert(zone)]
    return [type(like)(text) for text in dates.tz_localize("UTC").strftime(spelling)]  # type: ignore[call-arg, misc]


def _clock_text(value: float, has_seconds: bool) -> str:
    minutes, seconds = divmod(round(abs(value), 6), 60)
    ending = f":{seconds:09.6f}".rstrip("0").rstrip(".") * has_seconds
    return f"{'-' * bool(value < 0)}{int(minutes // 60):02}:{int(minutes % 60):02}{ending}"


def _text(label: Any, time_format: str | None) -> str:
    """A date that has become a number, as 01.2020 becomes 1.202, gets its zeros back."""
    if isinstance(label, Real) and time_format:
        model = pd.Timestamp("2020-11-11 11:11:11").strftime(time_format)
        if float(text := f"{label:0{len(model)}.{len(model.partition('.')[2])}f}") == label:
            return text
    return " ".join(str(label).translate(_MINUS).split())


def _seconds(dates: pd.DatetimeIndex) -> Array:
    return ((dates if dates.tz is None else dates.tz_convert(None)) - np.datetime64(0, "s")).total_seconds().to_numpy()


def _strptime(texts: Sequence[str], time_format: str) -> pd.DatetimeIndex:
    if time_format != "ISO8601" and not has_year(time_format):  # A leap year has every day.
        texts, time_format = [f"{text} 2000" for text in texts], f"{time_format} %Y"
    try:
        return pd.to_datetime(list(texts), format=time_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise ValueError(f"time_format is not a format of strptime: {error}.") from None


def _numeric_dates(labels: Sequence[Any]) -> Reading | None:
    for time_format, pattern in _NUMERIC_DATES.items():
        if any(re.fullmatch(pattern, str(label).removesuffix(".0")) for label in labels[:50]):
            dates = _strptime([_text(label, time_format) for label in labels], time_format)
            if ((dates.year >= 1900) & (dates.year < 2100)).all():
                return Reading(_seconds(dates), "date", time_format)
    return None


def _quarters(texts: list[str]) -> list[Reading]:
    matches = [match for text in texts if (match := _QUARTER.fullmatch(text))]
    values = [4.0 * int(match[1]) + int(match[2]) - 1 for match in matches]
    return [Reading(np.array(values), "period")] if len(values) == len(texts) else []


def _clock(match: re.Match[str]) -> float:
    hours = float(match["hours"])
    if match["half"]:
        hours = hours % 12 + 12 * (match["half"].lower() == "p") if hours <= 12 else np.nan
    seconds = 3600 * hours + 60 * float(match["minutes"] or 0) + float(match["seconds"] or 0)
    return DAY * int(match["days"] or 0) + (-seconds if match["minus"] else seconds)


def _clocks(texts: list[str], time_format: str | None) -> list[Reading]:
    """Beside 1:05:00, the label 45:00 may be in hours or in minutes."""
    if time_format not in (None, "%H:%M", "%M:%S", "%H:%M:%S") or _YEAR_FIRST.match(texts[0]):
        return []
    matches = [match for text in texts if (match := _DATE_AND_CLOCK.fullmatch(text)) and not match["date"]]
    values = np.array([_clock(match) for match in matches])
    if len(matches) < len(texts) or np.isnan(values).any():
        return []
    is_short = np.array([not (match["seconds"] or match["half"] or match["days"]) for match in matches])
    in_hours = Reading(values, "clock", "%H:%M")
    in_minutes = Reading(np.where(is_short, values / 60, values), "clock", "%M:%S")
    if time_format is not None:
        return [in_minutes if time_format == "%M:%S" else in_hours]
    may_be_minutes = is_short.any() and not is_short.all() and not any(match["half"] for match in matches)
    return [in_hours, in_minutes] if may_be_minutes and in_minutes.values[is_short].max() < 3600 else [in_hours]


def _dates(texts: list[str], time_format: str | None) -> list[Reading]:
    """ISO 8601 has one meaning, so it may stand beside the column's own format."""
    iso = _seconds(_strptime([text if _YEAR_FIRST.match(text) else "" for text in texts], "ISO8601"))
    if time_format is None and np.isfinite(iso).all():
        return [Reading(iso, "date")]
    if time_format is not None:
        iso = np.full(len(texts), np.nan) if re.match(r"%Y.%d", time_format) else iso
        if whole := list(_readings(texts, np.zeros(len(texts)), time_format, iso)):
            return whole
    matches = [_DATE_AND_CLOCK.fullmatch(text) for text in texts]
    clocks = np.array([_clock(match) if match else 0.0 for match in matches])
    days = [(match["date"] or "") if match else text for match, text in zip(matches, texts, strict=True)]
    if "%B" not in (time_format or ""):
        days = [_MONTH.sub(lambda month: month[0][:3], _ORNAMENT.sub("", day)) for day in days]
    formats = [time_format] if time_format else _formats_like(days[np.isnan(iso).argmax()])
    return [reading for each in formats for reading in _readings(days, clocks, each, iso)]


def _formats_like(day: str) -> Iterator[str]:
    """Each order of the fields that reads this one date, between its own separators."""
    first, *separators = _FIELD.split(day.replace("%", "%%"))
    for order in _ORDERS.split():
        if len(order) == len(separators):
            candidate = first + "".join(f"%{field}{after}" for field, after in zip(order, separators, strict=True))
            # Those were tried with a range of years, outside which they are numbers.
            if candidate not in _NUMERIC_DATES and _strptime([day], candidate).notna().all():
                yield candidate


def _readings(days: list[str], clocks: Array, time_format: str, iso: Array) -> Iterator[Reading]:
    dates = _strptime(days, time_format)
    if not np.isfinite(np.where(dates.isna(), iso, clocks)).all():
        return
    for seconds in _centuries(dates) if "%y" in time_format and dates.notna().any() else [_seconds(dates)]:
        yield Reading(np.where(dates.isna(), iso, seconds + clocks), "date", time_format)


def _centuries(dates: pd.DatetimeIndex) -> Iterator[Array]:
    """Years of two digits lie on a circle, and the series ends where the widest gap begins: between 1950 and 2049."""
    years = np.unique(dates.dropna().year % 100)
    gaps = np.diff(years, append=years[0] + 100)
    for end in years[np.argsort(-gaps)[: min(np.count_nonzero(2 * gaps > gaps.max()), 2)]]:
        last = 1950 + (end - 50) % 100
        shifts, seconds = last - (last - dates.year) % 100 - dates.year, np.full(len(dates), np.nan)
        for shift in shifts.dropna().unique():
            seconds[shifts == shift] = _seconds(dates[shifts == shift] + pd.DateOffset(years=int(shift)))
        yield seconds


def _unit(word: str) -> float:
    return _UNITS.get(word.lower(), _UNITS.get(word.lower().removesuffix("s"), np.nan))


def _counts(texts: list[str], where: str) -> list[Reading]:
    matches = [match for text in texts if (match := _COUNTED.fullmatch(text.lower())) and match[5] not in ("am", "pm")]
    if len(matches) < len(texts):
        return []
    if doubtful := [match[0] for match in matches if re.fullmatch(r"[1-9]\d{0,2},\d{3}", match[4])]:
        raise AmbiguousTimesError(f"In {where}, {doubtful[0]!r} could have a decimal mark or a thousands separator.")
    sizes = np.array([float(match[4].replace(",", ".")) for match in matches])
    counts = np.where([match[3] == "-" for match in matches], -sizes, sizes)
    # "T-1, T-2" has hyphens, and "T-1, T0, T1" a minus sign. Neither will do if only the other puts the rows in order.
    joined = [bool(match[1] and not match[2] and match[3] == "-") for match in matches]
    counts, other = (sizes, counts) if all(joined) else (counts, np.where(joined, sizes, counts))
    if (np.diff(other) > 0).all() and not (np.diff(counts) > 0).all():
        raise AmbiguousTimesError(
            f"In {where}, {texts[joined.index(True)]!r} could have a hyphen or a minus sign. Write numbers."
        )
    has_one_prefix = len({match[1] for match in matches}) == 1
    # "S3" is a session or a sample, and not three seconds.
    prefixes = ["session" if match[1] == "s" else match[1] for match in matches]
    words = [
        match[5] or prefix if has_one_prefix else prefix + match[5]
        for prefix, match in zip(prefixes, matches, strict=True)
    ]
    seconds = np.where(counts == 0, 0.0, counts * [_unit(word) for word in words])
    is_timed = np.isfinite([_unit(word) for word in words if word] or [np.nan]).all()
    if np.isfinite(seconds).all() and is_timed:
        return [Reading(seconds, "duration")]
    is_uniform = len({word for word, count in zip(words, counts, strict=True) if count or word}) <= 1
    return [Reading(counts, "count")] if is_uniform else []


def _the_one(readings: list[Reading], texts: list[str], where: str) -> Reading:
    """Rivals are harmless if they give the same order and spacing. Otherwise only even steps decide between them."""
    if len(readings) == 1:
        return readings[0]
    steps = [np.diff(np.unique(reading.values)) for reading in readings]
    even = [
        reading
        for reading, step in zip(readings, steps, strict=True)
        if len(step) + 1 >= _ENOUGH_TIMES and step.max() < EVEN * step.min()
    ]
    first, *rivals = sorted(even or readings, key=lambda reading: np.ptp(reading.values))
    if (rival := next((each for each in rivals if not _agree(first.values, each.values)), None)) is None:
        return first._replace(is_certain=not rivals)
    example = texts[np.argmax(first.values != rival.values)]
    if first.format == rival.format:
        raise AmbiguousTimesError(
            f"The century of {example!r} in {where} cannot be told. Write years with four digits."
        )
    ways = " or with the ".join(f"{_first_field(each.format)} first ({each.format})" for each in (first, rival))
    raise AmbiguousTimesError(
        f"The times in {where}, such as {example!r}, can be read with the {ways}. "
        "Say which with time_format (--time-format)."
    )


def _first_field(time_format: str | None) -> str:
    names = {"d": "day", "m": "month", "b": "month", "y": "year", "Y": "year", "H": "hours", "M": "minutes"}
    return names[str(time_format).partition("%")[2][0]]


def _agree(first: Array, second: Array) -> bool:
    order = np.argsort(first)
    one, other = np.diff(first[order]), np.diff(second[order])
    ratios = other[one > 0] / one[one > 0]
    return bool((np.sign(one) == np.sign(other)).all() and (ratios.size == 0 or ratios.max() < EVEN**2 * ratios.min()))


def _unreadable(texts: list[str], where: str, time_format: str | None) -> ValueError:
    if time_format is not None:
        misfit = next(
            (text for text in texts if not _clocks([text], time_format) + _dates([text], time_format)), texts[0]
        )
        return ValueError(f"The time {misfit!r} in {where} does not have the time_format {time_format!r}.")
    shapes = {re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", text)): text for text in reversed(texts)}
    examples = list(dict.fromkeys([texts[0], *shapes.values(), *texts[:3]]))[:3]
    # Dates whose first label reads, and whose others do not all follow it.
    for each in _formats_like(texts[0]):
        if len(shapes) == 1 and (misfits := _strptime(texts, each).isna()).any():
            examples[1:] = [*dict.fromkeys([texts[misfits.argmax()], *examples[1:]])][:2]
    return ValueError(
        f"The times in {where}, such as {', '.join(map(repr, examples))}, have no clear order: no one format reads "
        "them all. Write them alike, as numbers, dates or durations like '2h', give their time_format, or make the "
        "column an ordered categorical."
    )
