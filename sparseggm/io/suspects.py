"""Values that would be fitted as measurements and may be none: codes for missing values, and rows of totals."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sparseggm.linalg.band import Array

_CODES = (-99, -999, -9999, -99999)
# Not SD, SE, N or Max, which are also places and people. Their values give them away.
_SUMMARY = re.compile(
    r"((grand|column|overall) )?(totals?|sum|means?|average|avg|median|variance|st(andar)?d\.? ?dev(iation)?)"
    r"\.?:?( ?[(±].*)?",
    re.IGNORECASE,
)
# A corner of the table tells, and costs next to nothing however large the table is.
_LAST_ROWS, _SOME_COLUMNS, _FEWEST_SAMPLES = 8, 12, 4


def refuse_codes(table: pd.DataFrame, not_missing: Sequence[float]) -> None:
    """A value such as -999, far below the rest of its column, may be a code or a measurement."""
    least = table.min(numeric_only=True)
    for name, code in least[least.isin(_CODES) & ~least.isin(not_missing)].items():
        others = table[name][table[name] > code]
        if others.min() - code > 3 * (others.max() - others.min()) and others.min() > code / 2:
            raise ValueError(
                f"Column {name!r} has the value {code:g}, far from the rest. Say with the missing option that it "
                "marks a gap, or with not_missing (--not-missing) that it was measured."
            )


def refuse_summaries(table: pd.DataFrame, place: str = "Line") -> None:
    """One of the last rows may be named like a summary, or hold a summary of the rows above it."""
    some, first = table.iloc[:, :_SOME_COLUMNS], max(len(table) - _LAST_ROWS, 0)
    for position, (label, row) in enumerate(some.iloc[first:].iterrows(), first):
        for word in (label, *row.dropna().iloc[:1]):
            if not (isinstance(word, str) and _SUMMARY.fullmatch(word)):
                continue
            # "Average" may be a category, which also occurs further up.
            if word.lower() != "average" or not (some.iloc[:position] == word).any(axis=None):
                raise ValueError(f"{place} {label} is named {word!r}, so it may be a summary. Remove it.")

    first = max(first, _FEWEST_SAMPLES)
    columns = [column.to_numpy(float) for _, column in some.items() if column.dtype.kind in "iuf"]
    if first >= len(table) or not columns:
        return
    last = np.array([column[first:] for column in columns])
    with np.errstate(all="ignore"):
        count, total, squares = np.stack([_running_sums(column, first) for column in columns], axis=1)
        deviation = np.sqrt((squares - total**2 / count) / (count - 1))
        varies = np.isfinite(last) & (deviation > 0)
        # Small whole numbers match by chance.
        telling = (last % 1 != 0) | (np.abs(last) > 10)
        for name, value, rounding, least in [
            ("totals", total, 0.1 * deviation + 1e-5 * np.abs(total), 2),
            ("means", total / count, 0.02 * deviation, 3),
            ("standard deviations", deviation, 0.02 * deviation, 3),
        ]:
            hits = varies & (np.abs(last - value) <= np.minimum(rounding, 0.01 * np.abs(value)))
            found = (hits & telling).any(axis=0) & (hits.sum(axis=0) >= np.maximum(least, 0.75 * varies.sum(axis=0)))
            if found.any():
                label = table.index[first + found.argmax()]
                raise ValueError(f"{place} {label} holds the {name} of the samples before it. Remove it.")


def _running_sums(column: Array, first: int) -> Array:
    """The count, sum and sum of squares of the values above each row from `first` on."""
    head, tail = column[:first], column[first:-1]
    if np.isnan(total := head.sum()):
        total = (head := head[~np.isnan(head)]).sum()
    steps = np.nan_to_num([~np.isnan(tail), tail, tail**2])
    return np.column_stack([np.array([len(head), total, head @ head]), steps]).cumsum(axis=1)
