"""Read a time course: a tidy table with a row for each replicate and time, or an array."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from sparseggm.data.observations import Layout, Observations
from sparseggm.data.tables import Roles, code_labels, numbers, refuse_infinities, split_columns
from sparseggm.data.times import clock_of, parse_times, split_time_columns, time_text
from sparseggm.linalg.band import Array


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


def read_panel(table: pd.DataFrame, roles: Roles, known: Layout | None = None) -> Observations:
    """From a tidy table in any order. A replicate is known by its batch and its own label."""
    table = with_roles_as_columns(table, roles)
    variables, covariates = split_columns(table, roles, known)
    n_outer = (
        split_time_columns(table, roles.time) if known is None else len(roles.time) - max(len(known.time_columns), 1)
    )
    segments = [*roles.time[: max(n_outer, 0)], *([] if roles.segment is None else [roles.segment])]
    replicate, series = _numbered(table, roles.series), _numbered(table, roles.series + segments)
    time, layout = _times(table, roles.time[max(n_outer, 0) :], series)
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
    elapsed = np.column_stack([clock_of(layout, known)[time], _segment_values(table, segments)])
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


def _times(table: pd.DataFrame, columns: Sequence[Hashable], series: Array) -> tuple[Array, Layout]:
    """Each row's position in time, and a layout of just the times."""
    if len(columns) > 1:
        time = _numbered(table, list(columns))
        labels = table[list(columns)].iloc[np.unique(time, return_index=True)[1]].itertuples(index=False, name=None)
        return time, Layout((), tuple(labels), is_labelled=True, time_columns=tuple(columns))
    if columns or isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        time, times = parse_times(table[columns[0]] if columns else table.index.to_series())
        return time, Layout((), times, is_labelled=True)
    time = pd.Series(series).groupby(series).cumcount().to_numpy()
    return time, Layout((), tuple(range(time.max() + 1)))


def _segment_values(table: pd.DataFrame, segments: list[Hashable]) -> Array:
    """The number or date of each row's segment, along which a trend can run; 0 if it has neither."""
    column = table[segments[0]] if len(segments) == 1 else pd.Series(np.zeros(len(table)))
    if column.dtype.kind not in "iuf":
        dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
        column = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return column.to_numpy(dtype=float) if column.notna().all() else np.zeros(len(table))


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
