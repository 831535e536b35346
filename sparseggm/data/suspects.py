"""Columns that look like times or identifiers, and tables that are not samples. Either gives a network of nonsense."""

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

# Beside the columns' own spread, the totals of rounded percentages vary this little.
_ROUNDED_TOTAL = 0.05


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


def misfit(values: Array) -> str | None:
    """Why these rows are no samples of freely varying quantities, and what to do; None if they may be."""
    n, p = values.shape
    if n == p >= 3 and values[0, 1] == values[1, 0] and np.allclose(values, values.T) and (values.diagonal() > 0).all():
        return (
            "The table is square and symmetric, like a covariance or correlation matrix. Give that with its sample "
            "size to fit_covariance, or on the command line to --covariance."
        )
    if n > p >= 3:
        with np.errstate(all="ignore"):
            totals, spread = values[:1000].sum(axis=1), np.sqrt(values[:1000].var(axis=0).sum())
            if totals.std() < _ROUNDED_TOTAL * spread:
                remedy = "Use margins='clr' for parts of a whole." if values.min() >= 0 else "Undo the rows' centring."
                total = round(totals.mean(), 2) + 0
                return f"Every row has the constant sum {total:.4g}, which joins every pair. {remedy}"
    return None


class SuspectColumnWarning(UserWarning):
    """A column that looks like a time or an identifier is being fitted as a variable."""
