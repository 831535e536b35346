"""The choices that say how a model is tuned, and the interface of the criterion among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from sparseggm.selection.pilots import Pilot, lasso_pilot
from sparseggm.selection.stopping import EarlyStopping, StoppingRule
from sparseggm.selection.task import Fit, Task

# The values of some fits, which are given by falling alpha.
Scorer = Callable[[dict[float, Fit]], list[float]]


class UndefinedCriterionError(ValueError):
    """The criterion has no meaning for these data."""


class Criterion:
    """How good a fit is; smaller is better. A subclass defines `value`, and an instance is a `criterion` argument.

    A criterion that refits the model to parts of the data replaces `scorer` instead.

    Attributes
    ----------
    name : str
        Its column in `path_`. By default it is the class's name in lower case.
    per_replicate : bool
        Whether the value is a negative log-likelihood for one replicate, in the data's units. If not, which is the
        default, it is a deviance on the penalised scale.
    measures_fit : bool
        Whether values of different models, or at different strengths of a second penalty, can be compared. True by
        default.

    Methods
    -------
    value

    Examples
    --------
    >>> import numpy as np
    >>> from sparseggm import SparseGGM
    >>> class HannanQuinn(Criterion):
    ...     def value(self, fit):
    ...         return fit.deviance + 2 * fit.df * np.log(np.log(fit.n))
    >>> X = np.random.default_rng(0).standard_normal((200, 4)).cumsum(axis=1)
    >>> SparseGGM(criterion=HannanQuinn()).fit(X).path_.columns.tolist()
    ['alpha', 'n_edges', 'df', 'hannanquinn']
    """

    per_replicate: ClassVar[bool] = False
    measures_fit: ClassVar[bool] = True
    # Whether its value starts from the fit's own loss, and not from held-out data.
    is_in_sample: ClassVar[bool] = True
    # How many alphas `scorer` takes at a time.
    chunk: ClassVar[int] = 1

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def __str__(self) -> str:
        return self.name.upper()

    def value(self, fit: Fit) -> float:
        """The criterion at one alpha of a search.

        Parameters
        ----------
        fit : Fit
            It has `n`, `df`, `n_edges`, `log_likelihood` (without its constant), `deviance` (-2 times that),
            `precision` and `solution`, all on the penalised scale.

        Returns
        -------
        float
        """
        raise NotImplementedError(f"{type(self).__name__} must define value(fit).")

    def check(self, task: Task) -> None:
        """Raise where the criterion has no meaning."""
        pattern = task.problem.pattern
        seen_once = pattern.ties is None or (pattern.n_times_seen == 1).any()
        if pattern.band.n_times > 1 and task.moments.n <= 1 and seen_once:
            raise UndefinedCriterionError(
                "With so few replicates, a parameter that belongs to one time is seen only once, so no criterion can "
                "judge it. Use stationary or constant effects, or give alpha."
            )

    def scorer(self, task: Task, tuning: "Tuning") -> Scorer:
        self.check(task)
        return lambda fits: [self.value(fit) for fit in fits.values()]

    def deviance_per_unit(self, task: Task) -> float:
        return 2 * task.n if self.per_replicate else 1.0

    def stopping_rule(self, task: Task) -> StoppingRule:
        """How it picks from a path: by default the least value."""
        return EarlyStopping(scale=self.deviance_per_unit(task))


@dataclass(frozen=True)
class Tuning:
    """The estimators' tuning parameters, with every "auto" decided. An `alpha` that is no number is searched."""

    criterion: Criterion
    alpha: float | Sequence[float] | None = None
    budget: float | None = None
    adaptive: bool = False
    refit: bool = False
    shrinkage: str = "lasso"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    pilot: Callable[[Task], Pilot] = lasso_pilot
    # Whether the refit is then shrunk.
    shrink: bool = False
