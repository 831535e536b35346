"""Find the header among the first rows of a text or a sheet, and name the columns."""

from collections import Counter
from collections.abc import Hashable
from typing import TypeAlias

import pandas as pd

from sparseggm.io.cells import MISSING, is_number
from sparseggm.io.source import require_columns

# Each filled row's line number and cells.
Rows: TypeAlias = list[tuple[int, list[str]]]
PREVIEW_LINES = 100


def read_header(rows: Rows, header: bool | None) -> tuple[int, pd.Index]:
    """The line before the values, and the columns. One without a name is named ("", its position)."""
    position = _find_header(rows)
    line, names = rows[position]
    body = [cells for _, cells in rows[position + 1 :]]
    if header is False:
        line, body, names = line - 1, [names, *body], [f"x{k + 1}" for k in range(len(names))]
    if not body:
        raise ValueError("The file has a header but no rows.")
    if all(len(cells) == len(names) + 1 and names[-1] for cells in body) and any(cells[-1] for cells in body):
        names = ["", *names]  # R leaves out the heading of its row names.
    if header is None and not _has_row_names(names, body):
        _require_names(names, line)
    names = names + [""] * (max(map(len, body)) - len(names))
    require_columns(len(names))
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise ValueError(f"The column name {repeated[0]!r} appears twice in the header.")
    columns: list[Hashable] = [name or ("", k) for k, name in enumerate(names)]
    return line, pd.Index(columns, tupleize_cols=False)


def _find_header(rows: Rows) -> int:
    """The position of the first row that fills the table's width, past any titles."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    width = max(filled[len(filled) // 2 :])
    first_full = next(position for position, count in enumerate(filled) if count >= width)
    if not any(map(is_number, rows[first_full][1])) and not rows[first_full][1][0].startswith("# "):
        return first_full
    # The header may have a gap above row names, or numbers for names.
    for position, (_, cells) in enumerate(rows):
        following = rows[position + 1][1] if position + 1 < len(filled) else ["0"]
        is_title = cells[0].startswith(("# ", "sep=")) or (
            filled[position] < width and not any(map(is_number, following))
        )
        if filled[position] >= max(width - 1, width / 2 + 0.1) - (width > 8) * width / 4 and not is_title:
            return position
    return 0


def _has_row_names(names: list[str], body: list[list[str]]) -> bool:
    """Whether an empty corner stands above names or a count of the rows, which makes its row the header."""
    corner = next(k for k, name in enumerate(names) if name) - 1
    below = [cells[corner] if len(cells) > corner else "" for cells in body]
    is_text = not any(is_number(cell) or cell.lower() in MISSING for cell in below[:3])
    return corner >= 0 and (is_text or (len(below) > 2 and _counts_up(below)))


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(first + k) for k in range(len(cells))] for first in (0, 1))


def _require_names(names: list[str], line: int) -> None:
    filled = [name for name in names if name]
    numbers = [name for name in filled if is_number(name)]
    is_data = len(numbers) == len(filled) or (
        2 * len(numbers) > len(filled) and not all(name.isdigit() for name in numbers)
    )
    if is_data and not _counts_up(filled):
        raise ValueError(
            f"Line {line} holds numbers, which could be data or the columns' names. Say whether the file has a header."
        )
