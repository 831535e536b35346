"""The choices that say how a model is tuned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sparseggm.selection.criteria import CLOSED_FORM
from sparseggm.selection.task import Fit

RESAMPLED = ("cv", "stars")
CRITERIA = (*CLOSED_FORM, *RESAMPLED)
SHRINKAGES = ("lasso", "scad", "mcp")


@dataclass(frozen=True)
class Plan:
    """The estimators' tuning parameters, with every "auto" decided."""

    criterion: str | Callable[[Fit], float] = "ebic"
    gamma: float = 0.5
    adaptive: bool = False
    refit: bool = False
    shrinkage: str = "lasso"
    cv: Any = 5
    groups: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def __post_init__(self) -> None:
        if not callable(self.criterion) and self.criterion not in CRITERIA:
            raise ValueError(
                f"Unknown criterion {self.criterion!r}. Choose from {', '.join(CRITERIA)}, or give a function."
            )
        if self.shrinkage not in SHRINKAGES:
            raise ValueError(f"Unknown shrinkage {self.shrinkage!r}. Choose from {', '.join(SHRINKAGES)}.")

    @property
    def criterion_name(self) -> str:
        if isinstance(self.criterion, str):
            return self.criterion
        name = getattr(self.criterion, "__name__", "")
        return name if name.isidentifier() and name not in ("alpha", "n_edges", "df") else "criterion"
