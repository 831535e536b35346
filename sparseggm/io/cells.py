"""What the text of a cell means: a number, in either convention for the decimal mark, or a missing value."""

import re
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

_MISSING = (
    "na n/a n.a. nan -nan <na> null none nil missing nd n.d. - -- --- – — . .. "
    "? #n/a #na #div/0! #value! #num! #null! #ref!"
)
MISSING = frozenset(["", *_MISSING.split()])
_CODES_FOR_MISSING = (-99, -999, -9999, -99999)


def _number(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’\u00a0\u202f]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+−]?\d+)?|[-+−]?(?i:inf|infinity)")


_NUMBERS = {".": _number(".", ","), ",": _number(",", ".")}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values())


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks without which some of the cells would not be numbers."""
    marks = set()
    for cell in cells:
        readings = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
        if len(readings) == 1:
            marks.add(readings[0])
    return marks


def ambiguous(name: Hashable, cell: str) -> ValueError:
    return ValueError(
        f"In column {name!r}, {cell!r} could have a decimal mark or a thousands separator. Give the decimal mark."
    )


def as_numbers(column: pd.Series, decimal: str | None, missing: frozenset[str]) -> pd.Series:
    """A column of text as numbers; or, if it holds anything else, as text without stray spaces."""
    codes, distinct = pd.factorize(column)
    cells = [str(cell).strip() for cell in distinct]
    filled = [cell for cell in cells if cell.lower() not in missing]
    values: list = [np.nan if cell.lower() in missing else cell for cell in cells]
    if all(map(is_number, filled)):
        marks = {decimal} if decimal else decimal_marks(filled)
        if len(marks) != 1 and (doubtful := [cell for cell in filled if "," in cell]):
            raise ambiguous(column.name, doubtful[0])
        mark = marks.pop() if marks else "."
        if misfits := [cell for cell in filled if not _NUMBERS[mark].fullmatch(cell)]:
            raise ValueError(
                f"In column {column.name!r}, {misfits[0]!r} does not have the decimal mark {mark!r} like the rest."
            )
        plain = str.maketrans({**dict.fromkeys(".,'’ \u00a0\u202f"), mark: ".", "−": "-"})
        values = [float(value.translate(plain)) if isinstance(value, str) else value for value in values]
    return pd.Series([*values, np.nan]).iloc[codes].set_axis(column.index).rename(column.name)


def as_labels(column: pd.Series, decimal: str | None) -> pd.Series:
    """A column of times or names: as numbers only if that keeps all of them apart."""
    text = column.str.split().str.join(" ").replace("", np.nan)
    distinct = text.dropna().drop_duplicates()
    if (alike := distinct[distinct.str.casefold().duplicated(keep=False)]).size:
        raise ValueError(
            f"Column {column.name!r} has labels that differ only in letter case: {sorted(alike, key=str.casefold)[:2]}."
        )
    numbers = as_numbers(text, decimal, MISSING)
    if numbers.dtype.kind != "f" or numbers.nunique() != len(distinct):
        return text
    return numbers.astype(int) if (numbers % 1 == 0).all() and numbers.abs().max() < 2**53 else numbers


def refuse_codes_for_missing(table: pd.DataFrame) -> None:
    """A value such as -999, far below the rest of its column, may be a code or a measurement."""
    least = table.min(numeric_only=True)
    for name, code in least[least.isin(_CODES_FOR_MISSING)].items():
        others = table[name][table[name] > code]
        if others.min() - code > 3 * (others.max() - others.min()) and others.min() > code / 2:
            raise ValueError(
                f"Column {name!r} has the value {code:g}, far from the rest. If it marks a missing value, "
                "say so with the missing option."
            )
