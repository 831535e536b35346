"""Turn tables and arrays into samples, and say exactly what is wrong with those that cannot be."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.data.sample import Layout, Sample
from sparseggm.data.times import parse_times
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory


@dataclass(frozen=True)
class Roles:
    """The columns of a table that are not variables."""

    time: Hashable | None = None
    replicate: Hashable | None = None
    batch: Hashable | None = None
    covariates: Sequence[Hashable] = ()

    @classmethod
    def of(cls, time: Any = None, replicate: Any = None, batch: Any = None, covariates: Any = None) -> "Roles":
        """From an estimator's parameters, where one covariate need not be in a list."""
        return cls(
            time,
            replicate,
            batch,
            () if covariates is None else (covariates,) if isinstance(covariates, str) else tuple(covariates),
        )

    @property
    def columns(self) -> list[Hashable]:
        return [name for name in (self.time, self.replicate, self.batch, *self.covariates) if name is not None]


def numbers(table: pd.DataFrame) -> Array:
    """The table as doubles, with NaN for missing values."""
    if table.columns.has_duplicates:
        raise ValueError(f"The column name {table.columns[table.columns.duplicated()][0]!r} appears twice.")
    for name in [name for name, dtype in table.dtypes.items() if dtype.kind not in "biuf"]:
        column = table[name]
        faulty = column.notna()
        if column.dtype.kind == "O":
            faulty &= pd.to_numeric(column.astype(object), errors="coerce").isna()
        if faulty.any():
            row = faulty.to_numpy().argmax()
            raise ValueError(
                f"Column {name!r} is not numeric: row {table.index[row]} holds {column.iloc[row]!r}. "
                "Correct that, or drop the column."
            )
    values = table.to_numpy(dtype=float, na_value=np.nan)
    refuse_infinities(values, list(table.columns), table.index)
    return values


def refuse_infinities(values: Array, names: Sequence[Hashable], rows: Any = None) -> None:
    if np.isinf(values).any():
        *place, column = np.argwhere(np.isinf(values))[0].tolist()
        where = (
            f"row {place[0] if rows is None else rows[place[0]]}"
            if len(place) == 1
            else "replicate {}, time {}".format(*place)
        )
        raise ValueError(f"Column {names[column]!r} has an infinite value (inf) in {where}.")


def split_columns(table: pd.DataFrame, roles: Roles, known: Layout | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The variables, and the covariates with categories as indicators; as in `known`, if given."""
    for name in roles.columns:
        if name not in table.columns:
            shown = ", ".join(map(repr, table.columns[:8])) + ", ..." * (table.shape[1] > 8)
            raise ValueError(f"The table has no column {name!r}. It has {shown}.")
    if len(set(roles.columns)) < len(roles.columns):
        raise ValueError(f"One column cannot have two roles, as in {roles.columns}.")
    if (gaps := table[roles.columns].isna().to_numpy()).any():
        row, column = np.argwhere(gaps)[0]
        raise ValueError(f"Column {roles.columns[column]!r} is missing a value in row {table.index[row]}.")
    variables, covariates = table.drop(columns=roles.columns), table[list(roles.covariates)]
    if roles.covariates:
        covariates = pd.get_dummies(covariates, prefix_sep="=", drop_first=known is None)
    if variables.empty:
        raise ValueError("The table has no rows." if len(table) == 0 else "The table has no variables.")
    if known is None:
        return variables, covariates
    if differing := set(variables.columns) ^ set(known.variables):
        raise ValueError(f"The variables differ from those of the fit: {sorted(map(str, differing))[:8]}.")
    return variables[list(known.variables)], covariates.reindex(columns=list(known.covariates), fill_value=0)


@dataclass(frozen=True)
class Panel:
    """A tidy table as a sample, with each row's replicate and time, and each replicate's labels."""

    sample: Sample
    replicate_of_row: Array
    time_of_row: Array
    labels: pd.DataFrame

    def aligned_to(self, times: Sequence[Hashable]) -> "Panel":
        """This panel at the times of a fit, with missing values at those that it lacks."""
        sample = self.sample
        places = pd.Index(list(times)).get_indexer(list(sample.layout.times))
        if (places < 0).any():
            raise ValueError(f"The fit has no time {sample.layout.times[places.argmin()]}.")

        def spread(cube: Array, filler: float) -> Array:
            wider = np.full((len(cube), len(times), cube.shape[2]), filler)
            wider[:, places] = cube
            return wider

        covariates = None if sample.covariates is None else spread(sample.covariates, 0.0)
        sample = Sample(
            spread(sample.values, np.nan), replace(sample.layout, times=tuple(times)), sample.batches, covariates
        )
        return replace(self, sample=sample, time_of_row=places[self.time_of_row])


def tidy(
    cube: Array, labels: pd.DataFrame, time: Hashable, times: Sequence[Hashable], variables: Sequence[Hashable]
) -> pd.DataFrame:
    """A row for each replicate and time: the replicate's `labels`, the time, and the variables."""
    keys = labels.iloc[np.repeat(np.arange(len(cube)), len(times))].reset_index(drop=True)
    keys[time] = len(cube) * list(times)
    return pd.concat([keys, pd.DataFrame(cube.reshape(-1, cube.shape[2]), columns=list(variables))], axis=1)


def read_panel(table: pd.DataFrame, roles: Roles, known: Layout | None = None) -> Panel:
    """Arrange a row for each replicate and time. A replicate is known by its batch and its own label."""
    if indexed := [
        name for name in table.index.names if name is not None and name in roles.columns and name not in table
    ]:
        table = table.reset_index(indexed)
    variables, covariates = split_columns(table, roles, known)
    keys = [name for name in (roles.batch, roles.replicate) if name is not None]
    replicates = table.groupby(keys, observed=True).ngroup().to_numpy() if keys else np.zeros(len(table), dtype=int)
    labels = table[keys].iloc[np.unique(replicates, return_index=True)[1]].reset_index(drop=True)
    if roles.time is not None:
        times, time_labels = parse_times(table[roles.time])
    elif isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        times, time_labels = parse_times(table.index.to_series())
    else:
        times = pd.Series(replicates).groupby(replicates).cumcount().to_numpy()
        time_labels = tuple(range(times.max() + 1))

    def describe(replicate: int, time: int) -> str:
        return ", ".join([*(f"{key} {labels.at[replicate, key]}" for key in keys), f"time {time_labels[time]}"])

    shape = len(labels), len(time_labels)
    if (repeated := pd.Index(replicates * shape[1] + times).duplicated()).any():
        row = repeated.argmax()
        hint = "the replicate column" if roles.replicate is None else "the batch column, if replicate labels restart"
        hint = f" Name {hint}." if None in (roles.replicate, roles.batch) else ""
        raise ValueError(f"Row {table.index[row]} repeats {describe(replicates[row], times[row])}.{hint}")
    if known is None and len(table) < shape[0] * shape[1]:
        _refuse_stray_rows(replicates, times, table.index, describe)
    if roles.covariates and len(table) < shape[0] * shape[1]:
        raise ValueError(
            "With covariates, every replicate needs a row for every time, even if its variables are empty."
        )

    def arrange(part: pd.DataFrame) -> Array:
        require_memory(3 * shape[0] * shape[1] * part.shape[1], "The table")
        cube = np.full((*shape, part.shape[1]), np.nan)
        cube[replicates, times] = numbers(part)
        return cube

    batches, batch_labels = code_batches(None if roles.batch is None else labels[roles.batch], len(labels), known)
    layout = Layout(tuple(variables.columns), time_labels, batch_labels, tuple(covariates.columns))
    sample = Sample(arrange(variables), layout, batches, arrange(covariates) if roles.covariates else None)
    return Panel(sample, replicates, times, labels)


def _refuse_stray_rows(replicates: Array, times: Array, rows: pd.Index, describe: Callable[[int, int], str]) -> None:
    """Absent rows are missing values, unless they point to a slip in a label or to the wrong columns."""
    per_replicate, per_time = np.bincount(replicates), np.bincount(times)
    if 2 * len(rows) < len(per_replicate) * len(per_time):
        sparsest = int(per_replicate.argmin())
        absent = np.setdiff1d(np.arange(len(per_time)), times[replicates == sparsest])[0]
        raise ValueError(
            f"Most rows are absent, such as {describe(sparsest, absent)}. "
            "The replicates must share their times: check the time and replicate columns."
        )
    # A slip makes a replicate or a time of one row, and leaves a hole where that row belongs.
    lone_replicate = (per_replicate[replicates] == 1) & (per_time[times] < len(per_replicate)) & (len(per_time) > 3)
    lone_time = (per_time[times] == 1) & (per_replicate[replicates] < len(per_time)) & (len(per_replicate) > 3)
    if (stray := lone_replicate | lone_time).any():
        row = stray.argmax()
        raise ValueError(
            f"Row {rows[row]} ({describe(replicates[row], times[row])}) is the only one of its "
            f"{'replicate' if lone_replicate[row] else 'time'}, and another row is absent, so a label may be mistyped. "
            "Correct it, or add the absent rows with empty values."
        )


def code_batches(labels: pd.Series | None, n: int, known: Layout | None) -> tuple[Array, tuple[Hashable, ...]]:
    """Each replicate's batch as a number, and the batches' labels. Those that `known` lacks come last."""
    if labels is None:
        return np.zeros(n, dtype=int), (None,)
    found = labels.drop_duplicates().sort_values().tolist()
    listed = tuple(found) if known is None else known.batches
    return pd.Index([*listed, *(label for label in found if label not in listed)]).get_indexer(labels), listed
