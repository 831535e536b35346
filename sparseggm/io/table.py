"""Read a scientist's table, as it was saved, into a clean DataFrame."""

import re
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from sparseggm.data.tables import no_column
from sparseggm.io import cells, delimited
from sparseggm.io.source import Source, head_of_plain_file, read_bytes, read_parquet, read_text

_ROW_NUMBERS = re.compile(r"x|x\.\d|\.\.\.1|v1|#|no\.?|index|level_0|row|rownames?|row\.names", re.IGNORECASE)
_TOTALS = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


def read_table(
    source: Source,
    *,
    labels: Sequence[Hashable] = (),
    samples: Source | None = None,
    transpose: bool = False,
    sheet: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    missing: Sequence[str] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, Excel or Parquet, with or without gzip, whatever its name says.

    Titles, empty rows and columns, row numbers and stray spaces are left out, and `attrs["notes"]` tells what
    was. Where the file is ambiguous, the error names the place. The index holds each row's line in the file.

    Parameters
    ----------
    source
        A path, an open file, or "-" for standard input.
    labels
        Columns of times, replicates or other names, in any letter case. "01" and "1" stay apart in them.
    samples
        A sample sheet, for a `source` with variables in rows and samples in columns. The sheet's `labels`,
        or without them all its columns, are joined on.
    transpose
        Variables are in rows, and there is no sample sheet.
    sheet, header, decimal, encoding
        Needed only to settle an ambiguity: the workbook's sheet, whether there is a header, "." or ",", and
        an encoding other than UTF-8, UTF-16 or Windows-1252.
    missing
        More spellings of a missing value, such as "-999".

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
    path, data = head_of_plain_file(source, delimited.PREVIEW_LINES) or (None, read_bytes(source))
    notes, in_rows = [], transpose or samples is not None
    if data.startswith(b"PAR1"):
        table = read_parquet(data).rename(columns=lambda name: str(name).strip())
    else:
        text, encoding = read_text(data, encoding, sheet)
        del data
        if encoding in ("cp1252", "windows-1252"):
            notes.append("The file is not UTF-8, and was read as Windows-1252.")
        spellings = cells.MISSING | {str(word).strip().lower() for word in missing}
        table = delimited.parse(
            text, labels, decimal, spellings, True if in_rows and header is None else header, in_rows, path
        )
    table = _without_margins(table, notes)
    table = _transposed(table, samples, labels, notes) if in_rows else _without_row_names(table, notes)
    if unnamed := [name for name in table.columns if isinstance(name, tuple)]:
        raise ValueError(f"Column {unnamed[0][1] + 1} has values but no name.")
    if not missing:
        cells.refuse_codes_for_missing(table)
    table.attrs["notes"] = notes
    return table


def find_column(columns: Iterable[Hashable], name: Hashable) -> Hashable:
    """The column that `name` means, whatever its letter case."""
    columns = list(columns)
    matches = (
        [name]
        if name in columns
        else [each for each in columns if str(each).casefold() == str(name).strip().casefold()]
    )
    if len(matches) > 1:
        raise ValueError(f"{name!r} could be any of the columns {matches}.")
    if not matches:
        raise no_column(name, columns)
    return matches[0]


def _without_margins(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop empty rows and columns, and refuse a last row that looks like a total."""
    # One full row shows that no column is empty, and one full column that no row is.
    if table.empty or table.iloc[0].isna().any() or table.iloc[:, -1].isna().any():
        filled = table.notna().to_numpy()
        has_values = filled.any(axis=0)
        if empty := [name for name in table.columns[~has_values] if not isinstance(name, tuple)]:
            notes.append(f"Columns with no values were left out: {', '.join(map(str, empty))}.")
        table = table.loc[filled.any(axis=1), has_values]
    if table.empty:
        raise ValueError("The table has no values.")
    last = table.iloc[-1].dropna().iloc[0]
    if isinstance(last, str) and _TOTALS.fullmatch(last):
        raise ValueError(
            f"Line {table.index[-1]} starts with {last!r}, so it may be a summary and not a sample. Remove it."
        )
    return table


def _without_row_names(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    while table.shape[1] > 1:
        name, column = table.columns[0], table.iloc[:, 0]
        unnamed = isinstance(name, tuple) or str(name).startswith("Unnamed: ")
        counts = (
            column.dtype.kind in "if"
            and len(column) > 2
            and column.is_unique
            and (column % 1 == 0).all()
            and np.ptp(column) == len(column) - 1
        )
        if not unnamed and not (counts and _ROW_NUMBERS.fullmatch(str(name))):
            break
        notes.append("The first column holds row numbers or names, and was left out.")
        table = table.iloc[:, 1:]
    return table


def _transposed(
    table: pd.DataFrame, samples: Source | None, labels: Sequence[Hashable], notes: list[str]
) -> pd.DataFrame:
    """Samples in rows, from a table whose first column names the variables."""
    if (
        isinstance(table.columns[0], tuple)
        and table.iloc[:, 0].dtype.kind in "if"
        and table.iloc[:, 1].dtype.kind == "O"
    ):
        table = table.iloc[:, 1:]  # row numbers
    names, values = table.iloc[:, 0], table.iloc[:, 1:]
    if (faulty := names.isna() | names.duplicated()).any():
        raise ValueError(
            f"The variable on line {faulty.idxmax()} has no name, or that of an earlier one: {names[faulty].iloc[0]!r}."
        )
    sheet, identifiers = (None, None) if samples is None else _sample_sheet(samples, values.columns, labels)
    remarks = [
        name
        for name in values.select_dtypes(exclude="number")
        if not values[name].astype(str).map(cells.is_number).any()
    ]
    if remarks := [name for name in remarks if identifiers is None or name not in identifiers]:
        notes.append(f"Columns of text beside the samples were left out: {', '.join(map(str, remarks))}.")
    result = values.drop(columns=remarks).set_axis(names.astype(str).tolist()).T.infer_objects()
    if sheet is None or identifiers is None:
        return result
    for absent, place in [
        (result.index.difference(identifiers), "sample sheet"),
        (identifiers.difference(result.index), "table"),
    ]:
        if len(absent):
            raise ValueError(f"The sample {absent[0]!r} is not in the {place}.")
    if clash := set(sheet.columns) & set(result.columns):
        raise ValueError(f"{clash.pop()!r} names both a variable and a column of the sample sheet.")
    return pd.concat([sheet.set_axis(identifiers).loc[result.index], result], axis=1)


def _sample_sheet(source: Source, sample_names: pd.Index, labels: Sequence[Hashable]) -> tuple[pd.DataFrame, pd.Index]:
    """The sheet's wanted columns, and the names in whichever column matches the table's samples best."""
    data = read_bytes(source)
    if data.startswith(b"PAR1"):
        sheet = read_parquet(data)
    else:
        sheet = _without_margins(delimited.parse(read_text(data)[0], labels, None, cells.MISSING, True, True), [])

    def spelled(column: pd.Series) -> pd.Index:
        # A name such as 007 has become a number in the sheet, and is still text in the header.
        by_value = {float(name): name for name in sample_names if str(name).isdigit()}
        return pd.Index([by_value.get(value, str(value)) for value in column])

    key = max(sheet.columns, key=lambda name: sample_names.isin(spelled(sheet[name])).sum())
    identifiers = spelled(sheet[key])
    if not sample_names.isin(identifiers).any():
        raise ValueError(f"No column of the sample sheet names the table's samples, such as {sample_names[0]!r}.")
    if identifiers.has_duplicates:
        raise ValueError(f"The sample sheet lists {identifiers[identifiers.duplicated()][0]!r} twice.")
    wanted = [find_column(sheet.columns, label) for label in labels] or [
        name for name in sheet if name != key and not isinstance(name, tuple)
    ]
    return sheet[wanted], identifiers
