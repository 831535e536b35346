"""Read delimited text: find its delimiter and its decimal mark, and leave the rest to pandas."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from sparseggm.io.cells import MISSING, ambiguous, decimal_marks, interpret, is_number, label_positions
from sparseggm.io.header import PREVIEW_LINES, Rows, read_header
from sparseggm.io.source import MAX_COLUMNS, require_columns

# In order of preference: a comma may also be a decimal mark, and a space part of a name.
_DELIMITERS = "\t;|, "
_PREVIEW_CELLS = 2_000
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def split(lines: list[str], is_value: Callable[[str], bool] = is_number) -> tuple[str, Rows]:
    """The delimiter and the rows. Of the marks that split most lines, the one that leaves values whole is taken."""
    if max(map(len, lines), default=0) > MAX_COLUMNS:
        require_columns(max(line.count(mark) for line in lines for mark in _DELIMITERS[:-1]) + 1)
    splits = {mark: _split(lines, mark) for mark in _DELIMITERS if any(mark in line for line in lines)}
    shares = {mark: _share_of_usual_width(rows) * (0.5 if mark == " " else 1) for mark, rows in splits.items()}
    best = max(shares.values(), default=0)
    marks = [mark for mark in shares if shares[mark] >= 0.75 * best] if best > 0.3 else [","]
    if len(marks) > 1 and marks[0] != "\t":
        marks.sort(key=lambda mark: -_length_of_values(splits[mark], is_value))
    if not (rows := splits.get(marks[0]) or _split(lines, marks[0])):
        raise ValueError("The file is empty.")
    return marks[0], rows


def first_lines(text: str, n_lines: int | None = PREVIEW_LINES) -> list[str]:
    return [match[0] for match in islice(_LINE.finditer(text), n_lines)]


def _split(lines: list[str], delimiter: str) -> Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        return [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]
    except csv.Error:  # an enormous field: this is not the delimiter
        return []


def _length_of_values(rows: Rows, is_value: Callable[[str], bool]) -> int:
    last = [cells for _, cells in rows[-10:]]
    width = Counter(map(len, last)).most_common(1)[0][0]
    return sum(len(cell) for cells in last if len(cells) == width for cell in cells[:_PREVIEW_CELLS] if is_value(cell))


def _share_of_usual_width(rows: Rows) -> float:
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return widths.total() / len(rows) * (0.8 + 0.2 * max(widths.values()) / widths.total()) if widths else 0.0


def parse(
    text: str,
    labels: Sequence[Hashable],
    decimal: str | None,
    missing: frozenset[str],
    header: bool | None,
    first_is_label: bool = False,
    path: Path | None = None,
) -> pd.DataFrame:
    """The table, indexed by line number. With a `path`, `text` is only its first lines, and the rest is ASCII."""
    lines = first_lines(text)
    delimiter, rows = split(lines)
    header_line, names = read_header(rows, header)
    textual = label_positions(names, labels, first_is_label)
    body = (enumerate(cells) for line, cells in rows if line > header_line)
    seen = islice(((names[k], cell) for cells in body for k, cell in cells if k not in textual), _PREVIEW_CELLS)
    decimal = decimal or _decimal_mark(list(seen), delimiter)

    def body_text() -> str:
        rest = "" if path is None else path.read_bytes().split(b"\n", PREVIEW_LINES)[-1].decode("ascii")
        return text[sum(map(len, lines[:header_line])) :] + rest

    # pandas reads a path in parallel.
    as_it_stands = path is not None and header_line == 1 and text[len(lines[0]) :].isascii()
    content = path if path is not None and as_it_stands else io.BytesIO(body_text().encode())
    table = _read(content, header_line, len(names), delimiter, decimal, textual, missing)
    table.columns = names
    interpret(table, textual, decimal, missing)
    last = max(k for k, name in enumerate(names) if isinstance(name, str))
    if table.iloc[:, last].isna().any():
        _refuse_short_rows(body_text(), header_line, last + 1, delimiter)
    return table


def _decimal_mark(cells: list[tuple[Hashable, str]], delimiter: str) -> str | None:
    """None leaves it to each column."""
    marks = decimal_marks(cell for _, cell in cells)
    if (
        not marks
        and delimiter == ";"
        and (doubtful := [(name, cell) for name, cell in cells if _THOUSANDS.fullmatch(cell)])
    ):
        raise ambiguous(*doubtful[0])
    return marks.pop() if len(marks) == 1 else None


def _read(
    rows: Path | io.BytesIO,
    lines_before: int,
    width: int,
    delimiter: str,
    decimal: str | None,
    textual: set[int],
    missing: frozenset[str],
) -> pd.DataFrame:
    # A column with a rarer spelling arrives as text, and goes through `as_numbers`.
    spellings, skipped = ["", "NA", "NaN", *(missing - MISSING)], lines_before if isinstance(rows, Path) else 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Columns with text are read again, cell by cell.
            table = pd.read_csv(
                rows,
                skiprows=skipped,
                compression=None,
                encoding_errors="replace",  # only in a header that is skipped
                sep=delimiter,
                # pandas cannot use the comma for both. Given a mark that never occurs, it leaves those cells as text.
                decimal="," if decimal == "," != delimiter else "." if decimal != "," else "\x01",
                names=range(width),
                index_col=False,
                dtype=dict.fromkeys(textual, str),
                na_values={k: [] if k in textual else spellings for k in range(width)} if textual else spellings,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except pd.errors.ParserError as error:
        reason = re.sub(
            r"(line|row) (\d+)",
            lambda match: f"line {int(match[2]) + lines_before - skipped}",
            str(error).split("C error: ")[-1].strip(),
        )
        raise ValueError(f"The rows do not fit the header: {reason}.") from None
    table.index += lines_before + 1
    # pandas leaves each column in a block of its own, which makes all later work on a wide table slow.
    return table.copy() if width > len(table) else table


def _refuse_short_rows(text: str, lines_before: int, width: int, delimiter: str) -> None:
    """A row that stops early was cut off or has lost a cell, and which cell cannot be known."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if len(row) < width and any(is_number(cell.strip()) for cell in row):
            raise ValueError(f"Line {reader.line_num + lines_before} has {len(row)} cells, but the header has {width}.")
