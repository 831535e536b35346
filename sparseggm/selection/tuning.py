"""Everything from a task to its estimate: a given penalty or a search, over one penalty or two."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparseggm.core.validation import check_number, check_numbers
from sparseggm.linalg.band import Array
from sparseggm.penalties import Penalty
from sparseggm.runtime.threads import threads_for
from sparseggm.selection.criteria import UndefinedCriterionError
from sparseggm.selection.plan import Plan
from sparseggm.selection.search import Choice, fit_once, search
from sparseggm.selection.task import Task

_MOST_DOUBLINGS = 6


@dataclass(frozen=True)
class Request:
    """The penalties that the user asked for. None and sequences are to be searched."""

    alpha: float | Sequence[float] | None = None
    budget: float | None = None
    penalty: Penalty | None = None
    # Between consecutive times; None for groups, which have no order.
    gaps: Array | None = None


def tune(task: Task, plan: Plan, request: Request) -> Choice:
    with threads_for(task.problem.band.width):
        if request.penalty is None:
            return _tune_alpha(task, plan, request)
        return _tune_both(task, plan, request, request.penalty)


def with_strength(task: Task, request: Request, strength: float | None) -> Task:
    if request.penalty is None or strength is None:
        return task
    second = request.penalty.compile(task.problem.band, strength, request.gaps)
    return replace(task, problem=replace(task.problem, second=second))


def _tune_alpha(task: Task, plan: Plan, request: Request) -> Choice:
    alpha = request.alpha
    if request.budget is not None:
        if alpha is not None or plan.shrinkage != "lasso":
            raise ValueError("A budget takes the place of alpha, and goes with the lasso only.")
        return fit_once(task, plan, None, check_number(request.budget, "budget"))
    if alpha is None or np.ndim(alpha):
        return search(task, plan, None if alpha is None else check_numbers(alpha, "alpha"))
    return fit_once(task, plan, check_number(alpha, "alpha"))


def _tune_both(task: Task, plan: Plan, request: Request, penalty: Penalty) -> Choice:
    if isinstance(penalty.strength, int | float | np.number):
        strength = check_number(penalty.strength, "The penalty's strength")
        return replace(_tune_alpha(with_strength(task, request, strength), plan, request), strength=strength)
    if plan.criterion == "stars" or request.budget is not None:
        raise UndefinedCriterionError("With StARS or a budget, the second penalty needs a given strength.")
    alphas = None if request.alpha is None else check_numbers(np.atleast_1d(request.alpha).tolist(), "alpha")
    choices: dict[float, Choice] = {}

    def value_at(strength: float) -> float:
        choices[strength] = search(with_strength(task, request, strength), plan, alphas)
        return choices[strength].value

    if penalty.strength is not None:
        for strength in check_numbers(penalty.strength, "The penalty's strength"):
            value_at(strength)
    else:
        # Climb from a typical strength by factors of two, each way for as long as that helps.
        typical = penalty.typical_strength(task.problem.band, task.moments.n)
        if not task.recipe.standardize:
            typical *= float(np.median(task.problem.band.diagonal(task.problem.covariance)))
        least = value_at(typical)
        for factor in (2.0, 0.5):
            for doublings in range(1, _MOST_DOUBLINGS + 1):
                if (value := value_at(typical * factor**doublings)) > least - 1e-3 / task.moments.n:
                    break
                least = value
    best = min(choices, key=lambda strength: choices[strength].value)
    rows = [
        {"strength": strength, **row} for strength in sorted(choices, reverse=True) for row in choices[strength].rows
    ]
    return replace(choices[best], rows=rows, strength=best)
