"""Turn tables into observations, and say exactly what is wrong with those that cannot be."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sparseggm.data.covariates import code_covariates
from sparseggm.data.observations import Layout, Observations
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory

# Of a table, at the peak of a fit.
_COPIES = 3


@dataclass(frozen=True)
class Roles:
    """The columns of a table that are not variables."""

    time: Sequence[Hashable] = ()
    segment: Hashable | None = None
    replicate: Hashable | None = None
    batch: Hashable | None = None
    group: Hashable | None = None
    covariates: Sequence[Hashable] = ()

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Roles":
        """From an estimator's parameters, where one time or covariate need not be in a list."""
        roles = {name: parameters[name] for name in cls.__dataclass_fields__ if parameters.get(name) is not None}
        lists = {name: roles.get(name, ()) for name in ("time", "covariates")}
        return cls(**roles | {name: (each,) if np.ndim(each) == 0 else tuple(each) for name, each in lists.items()})

    @property
    def series(self) -> list[Hashable]:
        """The columns that tell replicates apart."""
        return [name for name in (self.batch, self.replicate) if name is not None]

    @property
    def columns(self) -> list[Hashable]:
        return [
            name
            for name in (*self.time, self.segment, self.replicate, self.batch, self.group, *self.covariates)
            if name is not None
        ]


def no_column(name: Hashable, columns: Iterable[Hashable]) -> ValueError:
    columns = list(columns)
    similar = get_close_matches(str(name), map(str, columns), n=1)
    listed = ", ".join(map(repr, columns[:8])) + ", ..." * (len(columns) > 8)
    hint = f"Did you mean {similar[0]!r}?" if similar else f"It has {listed}."
    return ValueError(f"The table has no column {name!r}. {hint}")


def is_anndata(X: Any) -> bool:
    return hasattr(type(X), "obs") and hasattr(type(X), "var_names")


def as_pandas_or_array(X: Any, roles: Sequence[Hashable] = ()) -> Any:
    """Arrow, Polars and AnnData tables as a DataFrame, and a sparse or masked array as a plain one, with NaN for gaps.

    An AnnData takes the columns that have `roles` from its `obs`.
    """
    if is_anndata(X):
        if X.X is None:
            raise ValueError("The AnnData has nothing in X. Put one of its layers there, or pass X.to_df(layer).")
        table = pd.DataFrame(as_pandas_or_array(X.X[:]), X.obs_names, X.var_names, copy=False)
        named = [name for name in dict.fromkeys(roles) if name in X.obs]
        return pd.concat([X.obs[named], table], axis=1) if named else table
    if sparse.issparse(X):
        remedy = "SparseGGM keeps it sparse with robust=False or a given alpha, and no batch or covariates."
        require_memory(_COPIES * np.prod(X.shape, dtype=float), f"Centring a table of {X.shape[0]:,} rows", remedy)
        return X.astype(float).toarray(order="C")
    if hasattr(X, "to_pandas") and hasattr(X, "columns"):
        return X.to_pandas()
    if hasattr(type(X), "collect"):
        raise ValueError(f"A {type(X).__name__} holds no data yet. Call its collect method first.")
    if isinstance(X, np.ma.MaskedArray) or (isinstance(X, list | tuple) and any(map(np.ma.isMaskedArray, X))):
        X = np.ma.array(X)
        if X.dtype.names:
            return pd.DataFrame({name: as_pandas_or_array(X[name]) for name in X.dtype.names})
        return X.astype(float if X.dtype.kind in "biuf" else object).filled(np.nan) if np.ma.is_masked(X) else X.data
    if isinstance(X, np.ndarray) and X.dtype.kind == "O":  # Nullable columns leave pandas' NA in an array.
        return np.where(pd.isna(X), np.nan, X)
    return X


def refuse_other_variables(names: Sequence[Hashable], known: Sequence[Hashable]) -> None:
    differing = set(names) ^ set(known)
    lacking, extra = ([name for name in side if name in differing] for side in (known, names))
    if faults := [f"{words} {found[:8]}" for words, found in [("lacks", lacking), ("also has", extra)] if found]:
        raise ValueError(f"The variables differ from those of the fit: the table {' and '.join(faults)}.")


def is_matched_by_position(names: Sequence[Hashable], known: Sequence[Hashable]) -> bool:
    """Whether one side only counts its columns, as an array does, and the other shares none of those names."""
    counted = list(range(len(known)))
    return counted in (list(names), list(known)) and len(names) == len(known) and not set(names) & set(known)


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
    if any(dtype.kind == "O" for dtype in table.dtypes):  # pandas cannot cast its own NA among objects.
        table = pd.DataFrame(np.where(table.isna(), np.nan, table.to_numpy(dtype=object)), table.index, table.columns)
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
            raise no_column(name, table.columns)
    if len(set(roles.columns)) < len(roles.columns):
        raise ValueError(f"One column cannot have two roles, as in {roles.columns}.")
    if (gaps := table[roles.columns].isna().to_numpy()).any():
        row, column = np.argwhere(gaps)[0]
        raise ValueError(f"Column {roles.columns[column]!r} is missing a value in row {table.index[row]}.")
    variables, covariates = table.drop(columns=roles.columns), table[list(roles.covariates)]
    if variables.empty:
        raise ValueError("The table has no rows." if len(table) == 0 else "The table has no variables.")
    if known is None:
        return variables, code_covariates(covariates, None)
    refuse_other_variables(list(variables.columns), known.variables)
    return variables[list(known.variables)], code_covariates(covariates, known.covariates)


def read_rows(table: pd.DataFrame, roles: Roles, known: Layout | None = None) -> Observations:
    """Independent rows, in batches or groups."""
    by_name = roles.columns or (known is not None and not is_matched_by_position(list(table.columns), known.variables))
    variables, covariates = split_columns(table, roles, known) if by_name else (table, table.iloc[:, :0])
    batch, batches = code_labels(table, roles.batch, None if known is None else known.batches)
    group, groups = code_labels(table, roles.group, None if known is None else known.groups)
    if group.max(initial=0) >= len(groups):
        raise ValueError(f"The fit has no group {table[roles.group].iloc[group.argmax()]!r}.")
    groups = () if roles.group is None else groups
    layout = Layout(tuple(variables.columns), groups=groups, batches=batches, covariates=tuple(covariates.columns))
    design = numbers(covariates) if roles.covariates else None
    return Observations.of(numbers(variables), layout, batch=batch, group=group, covariates=design)


def code_labels(
    table: pd.DataFrame, column: Hashable | None, known: tuple[Hashable, ...] | None
) -> tuple[Array, tuple[Hashable, ...]]:
    """Each row's label as a number, and the labels in order. Those that `known` lacks are numbered after it."""
    if column is None:
        return np.zeros(len(table), dtype=int), (None,)
    found = table[column].drop_duplicates().sort_values().tolist()
    listed = tuple(found) if known is None else known
    return pd.Index(list(dict.fromkeys([*listed, *found]))).get_indexer(table[column]), listed
