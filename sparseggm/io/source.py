"""A file's bytes, unpacked within limits, and its text."""

import codecs
import gzip
import io
import sys
import zlib
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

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


def read_text(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text, and its encoding."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for name in [encoding] if encoding else ["utf-16"] if is_utf16 else ["utf-8", "cp1252"]:
        with suppress(LookupError, UnicodeError):
            if "\0" not in (text := data.decode(name)):
                return text.lstrip("\ufeff"), name
    raise ValueError(
        f"The file is not a workbook, Parquet, SPSS or Stata, and cannot be read as {encoding or 'UTF-8'} text. "
        "If it is text, give its encoding, such as utf-16-le or cp1250."
    )
