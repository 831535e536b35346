"""Read a scientist's table, as it was saved, into a clean DataFrame."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.data.times import are_falling_years, are_times
from sparseggm.io import cells, delimited, geo, typed
from sparseggm.io.header import PREVIEW_LINES, read_header
from sparseggm.io.samples import FEATURE_COUNTS, by_sample, transposed
from sparseggm.io.source import Source, head_of_plain_file, read_bytes, read_text
from sparseggm.io.suspects import refuse_codes, refuse_summaries

_ROW_NUMBERS = re.compile(r"x|x\.\d|\.\.\.1|v1|#|no\.?|index|level_0|row|rownames?|row\.names", re.IGNORECASE)


def read_table(
    source: Source,
    *,
    labels: Sequence[Hashable] = (),
    covariates: Sequence[Hashable] = (),
    samples: Source | None = None,
    transpose: bool = False,
    sheet: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    missing: Sequence[str | float] | str | float = (),
    not_missing: Sequence[float] | float = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table as it was saved, with or without gzip, whatever its name says.

    It takes delimited text, workbooks, Parquet, SPSS, Stata, featureCounts output, and GEO's series matrices and SOFT
    files. Titles, empty rows and columns, row numbers and stray spaces are left out.

    Parameters
    ----------
    source : str, path or file
        "-" is standard input.
    labels : sequence of str, default=()
        Columns of times, replicates or other names, in any letter case. "01" and "1" stay apart in them, and `missing`
        does not apply. They are also the columns to take from a sample sheet, or from a GEO file's descriptions.
    covariates : sequence of str, default=()
        More columns to take from there, which hold values.
    samples : str, path, file or None, default=None
        A sample sheet, for a `source` with variables in rows. Without `labels` or `covariates`, all of it is joined on.
    transpose : bool, default=False
        Variables are in rows, and there is no sample sheet. GEO and featureCounts files need not say so.
    sheet : str or None, default=None
        The workbook's sheet, if several are filled.
    header : bool or None, default=None
        Whether the first row holds names. It is needed only if that row is all numbers.
    decimal : {".", ","} or None, default=None
        The decimal mark of numbers that are stored as text, if they do not show it.
    missing : str, float or sequence of them, default=()
        More words or numbers that mark a missing value, such as -999.
    not_missing : float or sequence of float, default=()
        Numbers such as -999 that look like those codes, and were measured.
    encoding : str or None, default=None
        None is UTF-16 after its byte-order mark, else UTF-8, else Windows-1252.

    Returns
    -------
    DataFrame
        A row for each sample, and in `attrs["notes"]` what was left out. The index holds each row's line in the file,
        its time if an unnamed first column gives one, or its name if the variables were in rows.

    Raises
    ------
    ValueError
        If the file is damaged or has two readings. The message names the place, and the option that settles it.

    Examples
    --------
    >>> import io
    >>> read_table(io.StringIO("Harvest 2020\\n;rain;yield\\n1;0,5;2,25\\n2;n/a;3\\n"))
       rain  yield
    3   0.5   2.25
    4   NaN   3.00
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    labels, given = _listed(labels), [str(word).strip().lower() for word in _listed(missing)]
    words = cells.MISSING | {word for word in given if not cells.is_number(word)}
    codes = [float(word.replace(",", ".").replace("−", "-")) for word in given if cells.is_number(word)]
    wanted, in_rows = labels + _listed(covariates), transpose or samples is not None
    notes: list[str] = []

    table, described = _load(source, labels, words, in_rows, notes, sheet, header, decimal, encoding)
    in_rows = in_rows or described is not None or list(table.columns[:6]) == FEATURE_COUNTS
    table = _without_margins(table, notes)
    if described is None:
        refuse_summaries(table)
    if samples is not None:
        described = _without_margins(_load(samples, labels, words, True, [])[0], [])
    if described is not None:
        described = by_sample(described, table.columns[1:], wanted if wanted or samples is None else None)
    table = transposed(table, described, notes) if in_rows else _without_row_names(table, notes)
    if unnamed := [name for name in (table.index if in_rows else table.columns) if isinstance(name, tuple)]:
        raise ValueError(f"Column {unnamed[0][1] + 1} has values but no name.")
    if in_rows:
        refuse_summaries(table, "Sample")
    if described is not None:
        if clash := set(described.columns) & set(table.columns):
            raise ValueError(f"{clash.pop()!r} names both a variable and a column of the sample sheet.")
        table = pd.concat([described.loc[table.index], table], axis=1)
    if codes:
        # Stata and Parquet may hold -99.9 in single precision.
        is_code = table.isin([*codes, *np.array(codes, np.float32).tolist()]).to_numpy(copy=True)
        is_code[:, list(cells.label_positions(table.columns, labels))] = False
        table = table.mask(is_code)
    if codes or in_rows:
        table = _without_margins(table, notes)
    refuse_codes(table, [float(number) for number in _listed(not_missing)])
    table.attrs["notes"] = notes
    return table


def _listed(values: Any) -> list[Any]:
    return [values] if np.isscalar(values) else list(values)


def _load(
    source: Source,
    labels: Sequence[Hashable],
    missing: frozenset[str],
    first_is_label: bool,
    notes: list[str],
    sheet: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The file's table, and the sample sheet if it holds one."""

    def interpreted(table: pd.DataFrame, with_first: bool) -> pd.DataFrame:
        return cells.interpret(table, cells.label_positions(table.columns, labels, with_first), decimal, missing)

    header = True if first_is_label and header is None else header
    path, data = head_of_plain_file(source, PREVIEW_LINES) or (None, read_bytes(source))
    if (table := typed.read_typed(data)) is not None:
        return interpreted(table, first_is_label), None
    if data.startswith(typed.WORKBOOK):
        grid = typed.read_sheet(data, sheet)
        grid = grid[(grid != "").any(axis=1)]
        line, names = read_header(typed.rows_of(grid.head(PREVIEW_LINES)) or [(0, ["-"])], header)
        table = grid.mask(grid == "").loc[line + 1 :].set_axis(names, axis=1).infer_objects()
        return interpreted(typed.with_durations(table), first_is_label), None
    if geo.OPENING.match(data):
        table, described = geo.read_geo(read_text(data if path is None else read_bytes(path), encoding)[0])
        notes.append(f"The file describes its samples by: {', '.join(described.columns)}.")
        return cells.interpret(table, (), ".", missing).reset_index(), interpreted(described, True)
    text, encoding = read_text(data, encoding)
    del data
    if encoding == "cp1252":
        notes.append("The file is not UTF-8, and was read as Windows-1252.")
    return delimited.parse(text, labels, decimal, missing, header, first_is_label, path), None


def _without_margins(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    # One full row shows that no column is empty, and one full column that no row is.
    if table.empty or table.iloc[0].isna().any() or table.iloc[:, -1].isna().any():
        filled = table.notna().to_numpy()
        has_values = filled.any(axis=0)
        if empty := [str(name) for name in table.columns[~has_values] if not isinstance(name, tuple)]:
            rest = f" and {len(empty) - 10:,} more" * (len(empty) > 10)
            notes.append(f"Columns with no values were left out: {', '.join(empty[:10])}{rest}.")
        table = table.loc[filled.any(axis=1), has_values]
    if table.empty:
        raise ValueError("The table has no values.")
    return table


def _without_row_names(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Times there become the index, which puts a time course in order."""
    while table.shape[1] > 1:
        name, column = table.columns[0], table.iloc[:, 0]
        unnamed = isinstance(name, tuple) or str(name).startswith("Unnamed: ")
        counts = (
            _ROW_NUMBERS.fullmatch(str(name))
            and column.dtype.kind in "if"
            and len(column) > 2
            and column.is_unique
            and (column % 1 == 0).all()
            and np.ptp(column) == len(column) - 1
        )
        if not unnamed and not counts:
            break
        table = table.iloc[:, 1:]
        if are_times(column) or are_falling_years(column):
            notes.append("The first column holds the rows' times.")
            table = table.set_axis(pd.Index(column).rename(None))
        else:
            notes.append("The first column holds row numbers or names, and was left out.")
    return table
