"""Values that would be fitted as measurements and may be none: codes for missing values, and rows of totals."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

_CODES = (-99, -999, -9999, -99999)
# Not SD, SE, N or Max, which are also places and people. Their values give them away.
_SUMMARY = re.compile(
    r"((grand|column|overall) )?(totals?|sum|means?|average|avg|median|variance|st(andar)?d\.? ?dev(iation)?)"
    r"\.?:?( ?[(±].*)?",
    re.IGNORECASE,
)
_LAST_ROWS, _SOME_COLUMNS = 8, 12


def refuse_codes(table: pd.DataFrame, not_missing: Sequence[float]) -> None:
    """A value such as -999, far below the rest of its column, may be a code or a measurement."""
    least = table.min(numeric_only=True)
    for name, code in least[least.isin(_CODES) & ~least.isin(not_missing)].items():
        others = table[name][table[name] > code]
        if others.min() - code > 3 * (others.max() - others.min()) and others.min() > code / 2:
            raise ValueError(
                f"Column {name!r} has the value {code:g}, far from the rest. Say with the missing option that it "
                "marks a gap, or with not_missing that it was measured."
            )


def refuse_summaries(table: pd.DataFrame, place: str = "Line") -> None:
    """One of the last rows may be named like a summary, or hold a summary of the rows above it."""
    some = table.iloc[:, :_SOME_COLUMNS]
    for position in range(max(len(table) - _LAST_ROWS, 0), len(table)):
        label, row = table.index[position], some.iloc[position].dropna()
        for word in (label, *row.iloc[:1]):
            is_summary = isinstance(word, str) and _SUMMARY.fullmatch(word)
            # "Average" may be a category, which occurs all the way down.
            if is_summary and (
                word is label or "aver" not in word.lower() or not (some[row.index[0]].iloc[:position] == word).any()
            ):
                raise ValueError(f"{place} {label} is named {word!r}, so it may be a summary. Remove it.")
    numeric = [k for k, dtype in enumerate(some.dtypes) if dtype.kind in "iuf"]
    if found := _summary_row(some.iloc[:, numeric].to_numpy(dtype=float).T):
        raise ValueError(f"{place} {table.index[found[0]]} holds the {found[1]} of the samples before it. Remove it.")


def _summary_row(columns: np.ndarray) -> tuple[int, str] | None:
    first = max(columns.shape[1] - _LAST_ROWS, 4)
    if first >= columns.shape[1]:
        return None
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # empty columns
        # Running sums, so that the long part of the table is passed over once.
        shifted = columns - (origin := np.nan_to_num(columns[:, :1]))
        filled = np.isfinite(shifted)
        shifted[~filled] = 0.0
        count, total, squares = (
            np.column_stack([part[:, :first].sum(axis=1), part[:, first:-1]]).cumsum(axis=1)
            for part in (filled, shifted, shifted**2)
        )
        mean, deviation = origin + total / count, np.sqrt((squares - total**2 / count) / (count - 1))
        last = columns[:, first:]
        varies = np.isfinite(last) & (deviation > 0)
        # Small whole numbers match by chance.
        telling = (last % 1 != 0) | (np.abs(last) > 10)
        for name, value, tolerance, least in [
            ("totals", mean * count, 0.1 * deviation + 1e-5 * np.abs(mean * count), 2),
            ("means", mean, 0.02 * deviation, 3),
            ("standard deviations", deviation, 0.02 * deviation, 3),
        ]:
            hits = varies & (np.abs(last - value) <= np.minimum(tolerance, 0.01 * np.abs(value)))
            found = (hits & telling).any(axis=0) & (hits.sum(axis=0) >= np.maximum(least, 0.75 * varies.sum(axis=0)))
            if found.any():
                return first + int(found.argmax()), name
    return None
