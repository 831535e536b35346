"""Files whose cells have types: workbooks, Parquet, SPSS and Stata. No number in them passes through text."""

import datetime
import io
import re
import struct
import zipfile

import numpy as np
import pandas as pd

from sparseggm.data.times import time_text
from sparseggm.io.header import Rows
from sparseggm.io.source import require_columns, require_size

WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Up to Stata 12 a file opens with its version, its byte order and a 1.
_STATA = re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01")
# A spreadsheet shows a duration of a day or more as a date, counted from this one.
_DAY_ZERO = datetime.datetime(1899, 12, 31)


def read_typed(data: bytes) -> pd.DataFrame | None:
    """The table of a Parquet, SPSS or Stata file; None for any other. A named index becomes a column."""
    reader = _parquet if data.startswith(b"PAR1") else _spss if data.startswith((b"$FL2", b"$FL3")) else _stata
    if reader is _stata and not _STATA.match(data):
        return None
    table = reader(data)
    if named := [name for name in table.index.names if name is not None and name not in table]:
        table = table.reset_index(named)
    table = table.rename(columns=lambda name: str(name).strip())
    if table.index.name is None and not isinstance(table.index, pd.RangeIndex | pd.MultiIndex):
        table = table.copy()
        table.insert(0, ("", 0), table.index)
    return table.reset_index(drop=True)


def _require_shape(n_rows: int, n_columns: int, n_bytes: int = 0) -> None:
    require_columns(n_columns)
    require_size(max(8 * n_rows * n_columns, n_bytes), "The decompressed table")


def _parquet(data: bytes) -> pd.DataFrame:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        about = file.metadata
        unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        _require_shape(about.num_rows, about.num_columns, unpacked)
        return file.read(use_pandas_metadata=True).to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged: {error}") from None


def _spss(data: bytes) -> pd.DataFrame:
    """Declared missing values become NaN, and labelled values stay numbers."""
    try:
        import pyreadstat
    except ImportError:
        raise ValueError("Reading an SPSS file needs the extra sparseggm[spss]: pip install pyreadstat.") from None
    try:
        about = pyreadstat.read_sav(io.BytesIO(data), metadataonly=True)[1]
        _require_shape(about.number_rows or 0, about.number_columns or 0)
        return pyreadstat.read_sav(io.BytesIO(data), dates_as_pandas_datetime=True)[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(f"The SPSS file is damaged: {error}.") from None


def _stata(data: bytes) -> pd.DataFrame:
    try:
        return pd.read_stata(io.BytesIO(data), convert_categoricals=False)
    except (ValueError, struct.error, LookupError, OverflowError) as error:
        raise ValueError(f"The Stata file is damaged: {error}.") from None


def read_sheet(data: bytes, sheet: str | None = None) -> pd.DataFrame:
    """The cells of a workbook's sheet, indexed by row number."""
    from python_calamine import CalamineError

    try:
        if data.startswith(b"PK"):
            parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
            require_size(sum(part.file_size for part in parts), "The decompressed workbook")
        sheets = pd.read_excel(io.BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="calamine")
    except (zipfile.BadZipFile, CalamineError) as error:
        raise ValueError(f"The file is not a readable workbook: {error}.") from None
    filled = [name for name, cells in sheets.items() if not cells.empty]
    chosen = filled if sheet is None else [name for name in filled if name.casefold() == sheet.casefold()]
    if len(chosen) != 1:
        raise ValueError(
            f"Choose a sheet of the workbook: {', '.join(map(repr, filled))}." if filled else "The workbook is empty."
        )
    return sheets[chosen[0]].rename(index=lambda row: row + 1)


def rows_of(cells: pd.DataFrame) -> Rows:
    rows = [(line, [time_text(cell).strip() for cell in row]) for line, *row in cells.itertuples(name=None)]
    return [(line, row) for line, row in rows if any(row)]


def with_durations(table: pd.DataFrame) -> pd.DataFrame:
    """A column that runs past 24 hours arrives as clock times before that, and as dates or durations after."""

    def duration(cell: object) -> object:
        if isinstance(cell, datetime.time):
            return pd.Timedelta(cell.isoformat())
        return cell - _DAY_ZERO if isinstance(cell, datetime.datetime) and cell.year == 1900 else cell

    for k in np.flatnonzero(table.dtypes == np.dtype(object)):
        kinds = set(map(type, table.iloc[:, k].dropna()))
        if datetime.time in kinds and len(kinds) > 1:
            table.isetitem(k, table.iloc[:, k].map(duration))
    return table
