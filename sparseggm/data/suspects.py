"""Columns that look like times or identifiers, which would make a network of nonsense."""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from sparseggm.linalg.band import Array

_NAMES = re.compile(
    r"(time|time_?point|t|hours?|day|week|month|quarter|year|date|timestamp|period|wave|visit|rep|replicate|batch|experiment"
    r"|run|subject|patient|participant|sample|index|row|id)"
    r"([ _.(\[]+(id|no|nr|number|s|min|h|hr|hours?|d|days?)[.)\]]?)?"
    r"|.*[ _.]id|(subject|patient|participant|sample)id|unnamed: \d+",
    re.IGNORECASE,
)


def suspect_columns(names: Sequence[Hashable], rows: Array) -> list[Hashable]:
    """Those that count the rows, and those that are named like labels and have values like them."""
    if len(rows) < 3:
        return []
    suspects = []
    may_count = (np.abs(rows[1] - rows[0]) == 1) & (len(rows) >= 8)
    for name, column, counting in zip(names, rows.T, may_count, strict=True):
        named = isinstance(name, str) and _NAMES.fullmatch(name.strip())
        if counting or named:
            steps, levels = np.diff(column), np.unique(column)
            like_labels = (
                (levels % 1 == 0).all() or 2 * len(levels) <= len(column) or (len(rows) >= 8 and (steps >= 0).all())
            )
            if (counting and (steps == steps[0]).all()) or (named and like_labels):
                suspects.append(name)
    return suspects


class SuspectColumnWarning(UserWarning):
    """A column that looks like a time or an identifier is being fitted as a variable."""
