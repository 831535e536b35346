"""Read a time course: a tidy table with a row for each replicate and time, or an array."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from sparseggm.data.observations import Layout, Observations
from sparseggm.data.tables import Roles, code_labels, numbers, refuse_infinities, split_columns
from sparseggm.data.time_formats import DAY, AmbiguousTimesError, Reading, has_year, read_times
from sparseggm.data.times import are_falling_years, are_times, clock_of, parse_times, split_time_columns, time_text
from sparseggm.linalg.band import Array

_TIME_NAMES = ("time", "date", "year", "month", "week", "day", "hour")


def read_array(X: Any, known: Layout | None, reader: str) -> Observations:
    """From the shape (replicates, times, variables), or (times, variables)."""
    values = check_array(X, dtype=np.float64, ensure_all_finite=False, allow_nd=True, estimator=reader)
    if values.ndim not in (2, 3) or values.size == 0:
        raise ValueError(
            f"An array must have the shape (replicates, times, variables) or (times, variables), not {values.shape}."
        )
    n_times, p = values.shape[-2:]
    if known is None and values.size == p:
        raise ValueError("The data have 1 sample: too few.")
    refuse_infinities(values, range(p))
    if known is not None and p != len(known.variables):
        raise ValueError(f"X has {p} features, but {reader} is expecting {len(known.variables)} features as input.")
    if known is not None and known.covariates:
        raise ValueError("The fit has covariates, so it needs a DataFrame.")
    replicate, time = np.divmod(np.arange(values.size // p), n_times)
    # Where the fit had several batches, an array belongs to none of them.
    batch = np.full(len(time), 0 if known is None or len(known.batches) == 1 else len(known.batches))
    layout = Layout(tuple(range(p)), tuple(range(n_times)))
    roles = {"replicate": replicate, "time": time, "follows": time > 0, "batch": batch}
    return Observations.of(values.reshape(-1, p), layout, elapsed=np.outer(time, [1.0, 0.0]), **roles)


def read_panel(
    table: pd.DataFrame, roles: Roles, known: Layout | None = None, time_format: str | None = None
) -> Observations:
    """From a tidy table in any order. A replicate is known by its batch and its own label."""
    table = with_roles_as_columns(table, roles)
    variables, covariates = split_columns(table, roles, known)
    n_outer = (
        split_time_columns(table, roles.time) if known is None else len(roles.time) - max(len(known.time_columns), 1)
    )
    segments = [*roles.time[: max(n_outer, 0)], *([] if roles.segment is None else [roles.segment])]
    inner = roles.time[max(n_outer, 0) :]
    # The format is that of the segments if it fits them, as it does a diary's dates.
    segment_format = None if known is None else known.segment_format
    if (
        time_format
        and len(segments) == 1
        and (segment_format == time_format or _has_format(table[segments[0]], time_format))
    ):
        time_format, segment_format = None, time_format
    segment, along, segment_format = _segments(table, segments, segment_format)
    replicate = _numbered(table, roles.series)
    series = np.unique(replicate * (segment.max() + 1) + segment, return_inverse=True)[1]
    time, layout = _times(table, inner, series, time_format, known)
    layout = replace(layout, segment_format=segment_format)
    if (repeated := pd.Index(series * len(layout.times) + time).duplicated()).any():
        row, keys = repeated.argmax(), roles.series + segments
        where = ", ".join(
            [*(f"{key} {table[key].iloc[row]}" for key in keys), f"time {time_text(layout.times[time[row]])}"]
        )
        hint = "the replicate column" if roles.replicate is None else "the batch column, if replicate labels restart"
        hint = (
            f" Name {hint}, or the segment within which times restart."
            if None in (roles.replicate, roles.batch)
            else ""
        )
        raise ValueError(f"Row {table.index[row]} repeats {where}.{hint}")

    batch, batches = code_labels(table, roles.batch, None if known is None else known.batches)
    layout = replace(layout, variables=tuple(variables.columns), batches=batches, covariates=tuple(covariates.columns))
    elapsed = np.column_stack([clock_of(layout, known)[time], along])
    order = np.lexsort([time, series])
    return Observations.of(
        numbers(variables)[order],
        layout,
        replicate=replicate[order],
        time=time[order],
        follows=np.diff(series[order], prepend=-1) == 0,
        batch=batch[order],
        source=order,
        covariates=numbers(covariates)[order] if roles.covariates else None,
        elapsed=elapsed[order],
    )


def _numbered(table: pd.DataFrame, keys: list[Hashable]) -> Array:
    return table.groupby(keys, observed=True).ngroup().to_numpy() if keys else np.zeros(len(table), dtype=int)


def _times(
    table: pd.DataFrame, columns: Sequence[Hashable], series: Array, time_format: str | None, known: Layout | None
) -> tuple[Array, Layout]:
    """Each row's position in time, and a layout of just the times."""
    if len(columns) > 1:
        if time_format is not None:
            raise ValueError(f"time_format reads one column, but the times are numbers in {list(columns)}.")
        time = _numbered(table, list(columns))
        labels = table[list(columns)].iloc[np.unique(time, return_index=True)[1]].itertuples(index=False, name=None)
        return time, Layout((), tuple(labels), is_labelled=True, time_columns=tuple(columns))
    is_numbered = table.index.dtype.kind in "iuf"
    # Row numbers of new data, such as 200101, are not dates unless those of the fit were.
    may_be_times = known is None or known.is_labelled or not is_numbered
    if columns or (time_format and not is_numbered) or (may_be_times and are_times(table.index)):
        column = table[columns[0]] if columns else table.index.to_series().rename(None)
        time_format = time_format or (known.time_format if known else None)
        time, times, reading = parse_times(column, time_format)
        _refuse_wrapping(column, reading.values[time], series, reading)
        found = reading.format if reading.is_certain else None
        return time, Layout((), times, is_labelled=True, time_format=time_format or found)
    is_named = str(table.index.name).lower() in _TIME_NAMES and is_numbered
    if are_falling_years(table.index) or (is_named and table.index[0] > table.index[-1]):
        raise ValueError(
            f"The rows are labelled from {table.index[0]} down to {table.index[-1]}, so they may be newest first. "
            "Sort them oldest first, or name those labels as the time."
        )
    if time_format is not None and known is None:
        raise ValueError("time_format needs times to read: name their column as the time.")
    time = pd.Series(series).groupby(series).cumcount().to_numpy()
    return time, Layout((), tuple(range(time.max() + 1)))


def _refuse_wrapping(column: pd.Series, values: Array, series: Array, reading: Reading) -> None:
    """Rows that run forward round the clock, or round the year, would be sorted with their end first."""
    if reading.kind == "clock" and 0 <= values.min() <= values.max() < DAY:
        period, boundary, cure = DAY, "midnight", "Add the date, or go on counting, as in 25:00."
    elif reading.kind == "date" and not has_year(reading.format or "%Y"):
        is_daily = np.ptp(values) < DAY
        period, boundary, cure = (
            (DAY, "midnight", "Add the date.") if is_daily else (366 * DAY, "New Year", "Add the year.")
        )
    else:
        return
    order = np.argsort(series, kind="stable")
    steps = np.diff(values[order]) * (np.diff(series[order]) == 0)
    if (steps < 0).any() and (steps % period < period / 2).all():
        before, after = column.iloc[order[steps.argmin() :][:2]]
        raise ValueError(f"The times seem to pass {boundary}, from {before} to {after}. {cure}")


def _has_format(column: pd.Series, time_format: str) -> bool:
    try:
        return read_times(column.iloc[:1].tolist(), column.name, time_format).format == time_format
    except ValueError:
        return False


def _segments(table: pd.DataFrame, keys: list[Hashable], time_format: str | None) -> tuple[Array, Array, str | None]:
    """Each row's segment, in order of time; its number or day, along which a trend can run; and the labels' format.

    Labels that are only names go in their own order, and have no trend.
    """
    if len(keys) == 1:
        try:
            segment, _, reading = parse_times(table[keys[0]], time_format)
            values = reading.values / (1.0 if reading.kind in ("number", "count", "period") else DAY)
            # "1.1" and "1.10" are two segments.
            if np.isfinite(values).all() and len(values) == table[keys[0]].nunique():
                return segment, values[segment], reading.format
        except ValueError as error:
            # Draws from a model have the segment 0, however those of its fit were written.
            if isinstance(error, AmbiguousTimesError) or (time_format and (table[keys[0]] != 0).any()):
                raise
    return _numbered(table, keys), np.zeros(len(table)), None


def with_roles_as_columns(table: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    indexed = [name for name in table.index.names if name is not None and name in roles.columns and name not in table]
    return table.reset_index(indexed) if indexed else table


def tidy(
    cube: Array,
    labels: pd.DataFrame,
    time: Sequence[Hashable],
    times: Sequence[Hashable],
    variables: Sequence[Hashable],
) -> pd.DataFrame:
    """A row for each replicate and time: the replicate's `labels`, the `time` columns, and the variables.

    `times` has a label for each time, or for each row.
    """
    keys = labels.iloc[np.repeat(np.arange(len(cube)), cube.shape[1])].reset_index(drop=True)
    times = len(keys) // len(times) * list(times)
    for position, name in enumerate(time):
        keys[name] = times if len(time) == 1 else [label[position] for label in times]  # type: ignore[index]
    return pd.concat([keys, pd.DataFrame(cube.reshape(-1, cube.shape[2]), columns=list(variables))], axis=1)
