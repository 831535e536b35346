"""Covariates as columns of numbers: a quantity as it is, and a category as an indicator for each level but one."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sparseggm.runtime.memory import require_memory

_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
# Indicators take out all that a slope would, so a few numerals are safely read as levels.
_MOST_NUMERALS = 10


@dataclass(frozen=True)
class Indicator:
    """The name of the column that marks one level. A model of format 1 does not know its `baseline`."""

    column: Hashable
    level: str
    baseline: str | None

    def __str__(self) -> str:
        return f"{self.column}={self.level}"


def code_covariates(table: pd.DataFrame, known: Sequence[Hashable] | None) -> pd.DataFrame:
    """The quantities, and then the indicators; or the `known` columns of a fit."""
    if known is None:
        categories = [name for name in table.columns if _is_categorical(table[name])]
        known = [name for name in table.columns if name not in categories]
        known += [each for name in categories for each in _indicators(table[name])]
    require_memory(5 * len(table) * len(known), f"Regressing on {len(known):,} covariates and levels")
    parts, indicators = [], [each for each in known if isinstance(each, Indicator)]
    for name in dict.fromkeys(each.column for each in indicators):
        parts.append(_marked(table[name], [each for each in indicators if each.column == name]))
    return pd.concat([table[[name for name in known if not isinstance(name, Indicator)]], *parts], axis=1)


def _is_categorical(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind in "biufcmM" or pd.api.types.infer_dtype(column) in _NUMERIC_OBJECTS:
        return False
    numerals = pd.to_numeric(column.drop_duplicates().astype(object), errors="coerce")
    if numerals.count() > _MOST_NUMERALS and (numerals % 1 == 0).all():
        raise ValueError(
            f"The covariate {column.name!r} holds whole numbers as text, which may be amounts or labels. "
            "Convert it with pd.to_numeric, or with astype('category')."
        )
    # Text among mostly numbers is a slip, which the reading of numbers will point to.
    return bool(numerals.count() <= max(_MOST_NUMERALS, len(numerals) / 2))


def _indicators(column: pd.Series) -> list[Indicator]:
    baseline, *levels = dict.fromkeys(pd.Series(pd.factorize(column, sort=True)[1]).astype(str))
    if not levels:
        raise ValueError(f"The covariate {column.name!r} has only the level {baseline!r}. Leave it out.")
    if len(levels) + 1 == len(column):
        raise ValueError(f"The covariate {column.name!r} has a level for each row, which would leave nothing to model.")
    return [Indicator(column.name, level, baseline) for level in levels]


def _marked(column: pd.Series, indicators: list[Indicator]) -> pd.DataFrame:
    """Levels are matched as text, which any label can be saved as."""
    codes, found = pd.factorize(column)
    labels, levels = pd.Series(found).astype(str), pd.Index([each.level for each in indicators])
    others, baseline = labels[~labels.isin(levels)].tolist(), indicators[0].baseline
    if baseline is None and len(others) > 1:
        raise ValueError(f"The fit has only one of the levels {others[:8]} of the covariate {column.name!r}.")
    if baseline is not None and (unseen := [label for label in others if label != baseline]):
        raise ValueError(
            f"The fit has no level {unseen[0]!r} of the covariate {column.name!r}, so its effect is unknown. "
            f"It has {', '.join(map(repr, [baseline, *levels[:7]]))}{', ...' * (len(levels) > 7)}."
        )
    marks = levels.get_indexer(labels)[codes, None] == np.arange(len(levels))
    return pd.DataFrame(marks, column.index, indicators)
