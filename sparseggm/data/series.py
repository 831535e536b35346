"""Read a time course: a tidy table with a row for each replicate and time, or an array."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from sparseggm.data.observations import Layout, Observations
from sparseggm.data.tables import Roles, code_labels, numbers, refuse_infinities, split_columns
from sparseggm.data.times import parse_times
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
    return Observations.of(values.reshape(-1, p), layout, replicate=replicate, time=time, follows=time > 0, batch=batch)


def read_panel(table: pd.DataFrame, roles: Roles, known: Layout | None = None) -> Observations:
    """From a tidy table in any order. A replicate is known by its batch and its own label."""
    table = with_roles_as_columns(table, roles)
    variables, covariates = split_columns(table, roles, known)
    keys = roles.series
    replicate = table.groupby(keys, observed=True).ngroup().to_numpy() if keys else np.zeros(len(table), dtype=int)
    if roles.time is not None:
        time, times = parse_times(table[roles.time])
    elif isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        time, times = parse_times(table.index.to_series())
    else:
        time = pd.Series(replicate).groupby(replicate).cumcount().to_numpy()
        times = tuple(range(time.max() + 1))

    def describe(row: int, at: int) -> str:
        return ", ".join([*(f"{key} {table[key].iloc[row]}" for key in keys), f"time {times[at]}"])

    if (repeated := pd.Index(replicate * len(times) + time).duplicated()).any():
        row = repeated.argmax()
        hint = "the replicate column" if roles.replicate is None else "the batch column, if replicate labels restart"
        hint = f" Name {hint}." if None in (roles.replicate, roles.batch) else ""
        raise ValueError(f"Row {table.index[row]} repeats {describe(row, time[row])}.{hint}")
    if known is None:
        _refuse_stray_rows(replicate, time, table.index, describe)

    batch, batches = code_labels(table, roles.batch, None if known is None else known.batches)
    order = np.lexsort([time, replicate])
    return Observations.of(
        numbers(variables)[order],
        Layout(
            tuple(variables.columns),
            times,
            batches=batches,
            covariates=tuple(covariates.columns),
            is_labelled=roles.time is not None,
        ),
        replicate=replicate[order],
        time=time[order],
        follows=np.diff(replicate[order], prepend=-1) == 0,
        batch=batch[order],
        source=order,
        covariates=numbers(covariates)[order] if roles.covariates else None,
    )


def with_roles_as_columns(table: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    indexed = [name for name in table.index.names if name is not None and name in roles.columns and name not in table]
    return table.reset_index(indexed) if indexed else table


def _refuse_stray_rows(replicates: Array, times: Array, rows: pd.Index, describe: Callable[[int, int], str]) -> None:
    """Absent rows are missing values, unless they point to a slip in a label or to the wrong columns."""
    per_replicate, per_time = np.bincount(replicates), np.bincount(times)
    if 2 * len(rows) < len(per_replicate) * len(per_time):
        sparsest = replicates == per_replicate.argmin()
        absent = np.setdiff1d(np.arange(len(per_time)), times[sparsest])[0]
        raise ValueError(
            f"Most rows are absent, such as {describe(sparsest.argmax(), absent)}. "
            "The replicates must share their times: check the time and replicate columns."
        )
    # A slip makes a replicate or a time of one row, and leaves a hole where that row belongs.
    lone_replicate = (per_replicate[replicates] == 1) & (per_time[times] < len(per_replicate)) & (len(per_time) > 3)
    lone_time = (per_time[times] == 1) & (per_replicate[replicates] < len(per_time)) & (len(per_replicate) > 3)
    if (stray := lone_replicate | lone_time).any():
        row = int(stray.argmax())
        raise ValueError(
            f"Row {rows[row]} ({describe(row, times[row])}) is the only one of its "
            f"{'replicate' if lone_replicate[row] else 'time'}, and another row is absent, so a label may be mistyped. "
            "Correct it, or add the absent rows with empty values."
        )


def tidy(
    cube: Array, labels: pd.DataFrame, time: Hashable, times: Sequence[Hashable], variables: Sequence[Hashable]
) -> pd.DataFrame:
    """A row for each replicate and time: the replicate's `labels`, the time, and the variables."""
    keys = labels.iloc[np.repeat(np.arange(len(cube)), len(times))].reset_index(drop=True)
    keys[time] = len(cube) * list(times)
    return pd.concat([keys, pd.DataFrame(cube.reshape(-1, cube.shape[2]), columns=list(variables))], axis=1)
