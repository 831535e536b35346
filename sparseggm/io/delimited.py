"""Find the table in delimited text: its delimiter, its header and its decimal mark."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from sparseggm.io.cells import MISSING, ambiguous, as_labels, as_numbers, decimal_marks, is_number
from sparseggm.io.source import MAX_COLUMNS, require_columns

# In order of preference: a comma may also be a decimal mark, and a space part of a name.
_DELIMITERS = "\t;|, "
PREVIEW_LINES, _PREVIEW_CELLS = 100, 2_000
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class Preview:
    """The first rows of a text, split at its delimiter. `rows` holds each filled row's line number and cells."""

    def __init__(self, text: str, n_lines: int | None = PREVIEW_LINES) -> None:
        self.lines = [match[0] for match in islice(_LINE.finditer(text), n_lines)]
        if max(map(len, self.lines), default=0) > MAX_COLUMNS:
            require_columns(max(line.count(mark) for line in self.lines for mark in _DELIMITERS[:-1]) + 1)
        splits = {mark: self._split(mark) for mark in _DELIMITERS if any(mark in line for line in self.lines)}
        shares = {mark: _share_of_usual_width(rows) * (0.5 if mark == " " else 1) for mark, rows in splits.items()}
        best = max(shares.values(), default=0)
        self.delimiter = next(mark for mark in shares if shares[mark] >= 0.75 * best) if best > 0.3 else ","
        self.rows = splits.get(self.delimiter) or self._split(self.delimiter)
        if not self.rows:
            raise ValueError("The file is empty.")

    def _split(self, delimiter: str) -> list[tuple[int, list[str]]]:
        reader, rows = csv.reader(self.lines, delimiter=delimiter, skipinitialspace=True), []
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    rows.append((reader.line_num, cells))
        except csv.Error:  # an enormous field: this is not the delimiter
            return []
        return rows

    def find_header(self) -> int:
        """The position of the first row that fills the table's width, past any titles."""
        filled = [sum(map(bool, cells)) for _, cells in self.rows]
        width = max(filled[len(filled) // 2 :])
        first_full = next(position for position, count in enumerate(filled) if count >= width)
        if not any(map(is_number, self.rows[first_full][1])) and not self.rows[first_full][1][0].startswith("# "):
            return first_full
        # The header may have a gap above row names, or numbers for names.
        for position, (_, cells) in enumerate(self.rows):
            following = self.rows[position + 1][1] if position + 1 < len(filled) else ["0"]
            is_title = cells[0].startswith(("# ", "sep=")) or (
                filled[position] < width and not any(map(is_number, following))
            )
            if filled[position] >= max(width - 1, width / 2 + 0.1) - (width > 8) * width / 4 and not is_title:
                return position
        return 0


def _share_of_usual_width(rows: list[tuple[int, list[str]]]) -> float:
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
    """The table, indexed by line number. A column without a name is named ("", its position).

    With a `path`, `text` is only that file's first lines, and the rest of it is ASCII.
    """
    preview = Preview(text)
    position = preview.find_header()
    header_line, names = preview.rows[position]
    body = [cells for _, cells in preview.rows[position + 1 :]]
    if header is False:
        header_line, body, names = header_line - 1, [names, *body], [f"x{k + 1}" for k in range(len(names))]
    elif header is None:
        _require_names(names, header_line)
    if not body:
        raise ValueError("The file has a header but no rows.")
    width = max(map(len, body))
    if all(len(cells) == len(names) + 1 and names[-1] for cells in body) and any(cells[-1] for cells in body):
        names = ["", *names]  # R leaves out the heading of its row names.
    names += [""] * (width - len(names))
    require_columns(len(names))
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise ValueError(f"The column name {repeated[0]!r} appears twice in the header.")

    wanted = {str(label).strip().casefold() for label in labels}
    textual = {k for k, name in enumerate(names) if name.casefold() in wanted or (k == 0 and first_is_label)}
    seen = [(names[k], cell) for cells in body for k, cell in enumerate(cells) if k not in textual][:_PREVIEW_CELLS]
    decimal = decimal or _decimal_mark(seen, preview.delimiter)

    def body_text() -> str:
        start = sum(map(len, preview.lines[:header_line]))
        return text[start:] if path is None else text[start:] + _after_head(path)

    # pandas reads a path in parallel.
    as_it_stands = path is not None and header_line == 1 and text[len(preview.lines[0]) :].isascii()
    rows = path if path is not None and as_it_stands else io.BytesIO(body_text().encode())
    table = _read(rows, header_line, len(names), preview.delimiter, decimal, textual, missing)
    table.columns = pd.Index([name or ("", k) for k, name in enumerate(names)], tupleize_cols=False)
    for k, (name, dtype) in enumerate(table.dtypes.items()):
        if k in textual:
            table.isetitem(k, as_labels(table.iloc[:, k], decimal))
        elif dtype.kind == "O":
            table.isetitem(k, as_numbers(table.iloc[:, k].rename(name), decimal, missing))
    last = max(k for k, name in enumerate(names) if name)
    if table.iloc[:, last].isna().any():
        _refuse_short_rows(body_text(), header_line, last + 1, preview.delimiter)
    return table


def _after_head(path: Path) -> str:
    return path.read_bytes().split(b"\n", PREVIEW_LINES)[-1].decode("ascii")


def _require_names(names: list[str], line: int) -> None:
    filled = [name for name in names if name]
    numbers = [name for name in filled if is_number(name)]
    counts_up = any(filled == [str(first + k) for k in range(len(filled))] for first in (0, 1))
    is_data = len(numbers) == len(filled) or (
        2 * len(numbers) > len(filled) and not all(name.isdigit() for name in numbers)
    )
    if is_data and not counts_up:
        raise ValueError(
            f"Line {line} holds numbers, which could be data or the columns' names. Say whether the file has a header."
        )


def _decimal_mark(cells: list[tuple[str, str]], delimiter: str) -> str | None:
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
