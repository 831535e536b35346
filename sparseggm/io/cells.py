"""What a cell means: a number, in either convention for the decimal mark, a label, or a missing value."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable
from numbers import Number

import numpy as np
import pandas as pd

_MISSING = (
    "na n/a n.a. nan -nan <na> null none nil missing nd n.d. - -- --- – — . .. "
    "? #n/a #na #div/0! #value! #num! #null! #ref!"
)
MISSING = frozenset(["", *_MISSING.split()])
# Months, which as numbers would lose their zeros: 01.2020, and 2019.10 after 2019.9.
_MONTH_FIRST, _OCTOBER = r"\d\d?\.(?:19|20)\d\d", r"(?:19|20)\d\d\.10"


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


def label_positions(columns: Iterable[Hashable], labels: Iterable[Hashable], with_first: bool = False) -> set[int]:
    wanted = {str(label).strip().casefold() for label in labels}
    return {k for k, name in enumerate(columns) if str(name).casefold() in wanted or (k == 0 and with_first)}


def interpret(
    table: pd.DataFrame, labels: Collection[int], decimal: str | None, missing: frozenset[str]
) -> pd.DataFrame:
    """Read the columns that are still text or objects, in place. Nullable numbers become plain ones."""
    for k, dtype in enumerate(table.dtypes):
        if dtype.kind in "biuf" and not isinstance(dtype, np.dtype):
            column = table.iloc[:, k]
            table.isetitem(
                k, column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy(dtype.numpy_dtype)
            )
        elif dtype.kind == "O" and not isinstance(dtype, pd.CategoricalDtype | pd.PeriodDtype):
            column = table.iloc[:, k]
            if not all(isinstance(cell, Hashable) for cell in column.dropna().iloc[:1]):
                continue  # Parquet's lists
            table.isetitem(k, _as_labels(column, decimal) if k in labels else as_numbers(column, decimal, missing))
    return table


def as_numbers(column: pd.Series, decimal: str | None, missing: frozenset[str]) -> pd.Series:
    """A column as numbers; or, if it holds anything else, with its text free of stray spaces."""
    codes, distinct = pd.factorize(column)
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in distinct]
    values = [np.nan if isinstance(cell, str) and cell.lower() in missing else cell for cell in cells]
    texts = [value for value in values if isinstance(value, str)]
    if all(is_number(value) if isinstance(value, str) else isinstance(value, Number) for value in values):
        marks = {decimal} if decimal else decimal_marks(texts)
        if len(marks) != 1 and (doubtful := [cell for cell in texts if "," in cell]):
            raise ambiguous(column.name, doubtful[0])
        mark = marks.pop() if marks else "."
        if misfits := [cell for cell in texts if not _NUMBERS[mark].fullmatch(cell)]:
            raise ValueError(
                f"In column {column.name!r}, {misfits[0]!r} does not have the decimal mark {mark!r} like the rest."
            )
        plain = str.maketrans({**dict.fromkeys(".,'’ \u00a0\u202f"), mark: ".", "−": "-"})
        values = [float(value.translate(plain) if isinstance(value, str) else value) for value in values]
    return pd.Series([*values, np.nan]).iloc[codes].set_axis(column.index).rename(column.name)


def _as_labels(column: pd.Series, decimal: str | None) -> pd.Series:
    """A column of times or names: as numbers only if that keeps all of them apart."""
    codes, cells = pd.factorize(column)
    tidied = [_tidy(str(cell)) or np.nan if isinstance(cell, str | Number) else cell for cell in cells]
    labels = pd.Series([*tidied, np.nan], name=column.name)
    texts = pd.Series([label for label in dict.fromkeys(tidied) if isinstance(label, str)], dtype=object)
    filled = texts[~texts.str.lower().isin(MISSING)]
    plain = filled.str.normalize("NFKC").str.casefold().str.rstrip(".")
    if (repeats := plain[plain.duplicated()]).size:
        raise ValueError(
            f"Column {column.name!r} has labels that differ only in letter case, width or a full stop: "
            f"{filled[plain == repeats.iloc[0]].tolist()}."
        )
    fits = _NUMBERS[decimal].fullmatch if decimal else is_number
    are_months = filled.str.fullmatch(_MONTH_FIRST).all() or filled.str.fullmatch(_OCTOBER).any()
    if all(map(fits, filled)) and not are_months:
        numbers = as_numbers(labels, decimal, MISSING)
        if numbers.dtype.kind == "f" and numbers.nunique() == len(filled):
            labels = numbers
    result = labels.iloc[codes].set_axis(column.index)
    is_whole = result.dtype.kind == "f" and (result % 1 == 0).all() and result.abs().max() < 2**53
    return result.astype(int) if is_whole else result


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))
