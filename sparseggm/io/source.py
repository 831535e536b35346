"""A file's bytes, unpacked within limits, and its text."""

import gzip
import io
import sys
import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from sparseggm.runtime.memory import TooLargeError, require_memory

Source: TypeAlias = str | PathLike[str] | IO[Any]

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 100_000
# Reading holds the bytes, their text and the table at once.
_MEMORY_PER_BYTE = 6
_CHUNK = 2**26
LARGE_BYTES = 2**22


def require_size(n_bytes: int, what: str) -> None:
    if n_bytes > MAX_BYTES:
        raise TooLargeError(f"{what} is over the limit of {MAX_BYTES / 2**30:g} GiB.")
    require_memory(_MEMORY_PER_BYTE * n_bytes / 8, what)


def require_columns(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise TooLargeError(f"The table has {n_columns:,} columns, over the limit of {MAX_COLUMNS:,}.")


def read_bytes(source: Source) -> bytes:
    """The content of a path, an open file, or standard input ("-"), without any gzip layer."""
    if not isinstance(source, str | PathLike):
        data = _read_limited(source, "The input")
    elif str(source) == "-":
        data = _read_limited(sys.stdin.buffer, "The input")
    else:
        path = Path(source).expanduser()
        require_size(path.stat().st_size, "The file")
        with path.open("rb") as file:
            data = _read_limited(file, "The file")
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        return _read_limited(gzip.GzipFile(fileobj=io.BytesIO(data)), "The decompressed file")
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"The gzip file is damaged: {error}.") from None


def _read_limited(file: Any, what: str) -> bytes:
    chunks, total = [], 0
    while chunk := file.read(_CHUNK):
        chunks.append(chunk.encode() if isinstance(chunk, str) else chunk)
        require_size(total := total + len(chunk), what)
    return b"".join(chunks)


def head_of_plain_file(source: Source, n_lines: int) -> tuple[Path, bytes] | None:
    """The path and first lines of a large file that goes on in plain ASCII, which pandas reads best itself."""
    if not isinstance(source, str | PathLike) or not (path := Path(source).expanduser()).is_file():
        return None
    require_size(size := path.stat().st_size, "The file")
    if size < LARGE_BYTES:
        return None
    with path.open("rb") as file:
        head = b"".join(file.readline(LARGE_BYTES) for _ in range(n_lines))
    if len(head) == size or head.count(b"\n") < n_lines:
        return None
    rest = np.memmap(path, np.int8, "r", offset=len(head))
    return (path, head) if rest.min() > 0 else None


def read_parquet(data: bytes) -> pd.DataFrame:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        about = file.metadata
        require_columns(about.num_columns)
        unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        require_size(max(8 * about.num_rows * about.num_columns, unpacked), "The decompressed table")
        table = file.read(use_pandas_metadata=True).to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged: {error}") from None
    return table.reset_index(
        [name for name in table.index.names if name is not None] or None, drop=not any(table.index.names)
    )


def read_text(data: bytes, encoding: str | None = None, sheet: str | None = None) -> tuple[str, str]:
    """The text of a delimited file, or of a workbook's sheet as CSV; and its encoding, or "workbook"."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _sheet_as_csv(data, sheet), "workbook"
    if encoding is None:
        decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
        text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    else:
        try:
            text = data.decode(encoding)
        except (LookupError, UnicodeDecodeError) as error:
            raise ValueError(f"The file cannot be read as {encoding}: {error}.") from None
    if "\0" in text:
        raise ValueError(
            "The file is not CSV, TSV, Excel or Parquet. If it is UTF-16 text, give its encoding, such as utf-16-le."
        )
    return text.lstrip("\ufeff"), encoding


def _sheet_as_csv(data: bytes, sheet: str | None) -> str:
    from python_calamine import CalamineError

    try:
        if data.startswith(b"PK"):
            require_size(
                sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()),
                "The decompressed workbook",
            )
        sheets = pd.read_excel(io.BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="calamine")
    except (zipfile.BadZipFile, CalamineError) as error:
        raise ValueError(f"The file is not a readable workbook: {error}.") from None
    filled = [name for name, cells in sheets.items() if not cells.empty]
    chosen = filled if sheet is None else [name for name in sheets if name.casefold() == sheet.casefold()]
    if len(chosen) != 1:
        raise ValueError(
            f"Choose a sheet of the workbook: {', '.join(map(repr, filled))}." if filled else "The workbook is empty."
        )
    return sheets[chosen[0]].to_csv(index=False, header=False, lineterminator="\n")
