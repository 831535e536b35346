"""The table of criteria."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

from sparseggm.selection.information import AIC, BIC, EBIC, ICOMP, KLCV, FromFunction
from sparseggm.selection.resampling import CV, StARS
from sparseggm.selection.tuning import Criterion

CRITERIA: dict[str, type[Criterion]] = {kind().name: kind for kind in (AIC, BIC, EBIC, ICOMP, KLCV, CV, StARS)}


def make_criterion(criterion: str | Criterion | Callable[..., float], **options: Any) -> Criterion:
    """From an estimator's parameter. A criterion that is named takes those of `options` that are its fields."""
    if isinstance(criterion, Criterion):
        return criterion
    if callable(criterion):
        return FromFunction(criterion)
    if not isinstance(criterion, str) or criterion not in CRITERIA:
        raise ValueError(f"Unknown criterion {criterion!r}. Choose from {', '.join(CRITERIA)}, or give a function.")
    kind: Any = CRITERIA[criterion]
    return kind(**{field.name: options[field.name] for field in (fields(kind) if is_dataclass(kind) else ())})
