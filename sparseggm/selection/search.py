"""Walk down the path, judge each estimate, and keep the best."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from threading import Event
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from sparseggm.core.couplings import Trace
from sparseggm.core.pattern import Pattern
from sparseggm.core.problem import NoOptimumError
from sparseggm.core.solution import Solution
from sparseggm.runtime.workers import on_last, progress
from sparseggm.selection.criteria import CLOSED_FORM, UndefinedCriterionError, ebic
from sparseggm.selection.path import top_of_grid
from sparseggm.selection.plan import RESAMPLED, Plan
from sparseggm.selection.resampling import STARS_THRESHOLD, CrossValidation, Stars, sample_of
from sparseggm.selection.stages import ADAPTIVE_POWER, UnfitSupportError, Walker, falling_alphas, pilots
from sparseggm.selection.stopping import Trail
from sparseggm.selection.task import Fit, Task

_STEP = 0.85
# Workers take this many alphas at a time, since handing out jobs takes as long as a small fit.
_RESAMPLED_CHUNK = 4
# The adaptive path of a smaller model is too quick to be worth a thread.
_FEWEST_OVERLAPPED_CELLS, _FEWEST_OVERLAPPED_EDGES = 160_000, 200


@dataclass(frozen=True)
class Choice:
    """The estimate, the penalty and weights that chose its edges, and a row for each alpha that was tried."""

    fit: Fit
    alpha: float
    pattern: Pattern
    refitted: bool = False
    rows: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The criterion's value, and the second penalty's strength.
    value: float = np.nan
    strength: float | None = None


def fit_once(task: Task, plan: Plan, alpha: float | None, budget: float | None = None) -> Choice:
    """The estimate at a given alpha or budget."""
    walker = Walker(task, plan)
    fit = task.fit(walker.problem, budget=budget) if alpha is None else walker.penalised(alpha, task.tol)
    choice = Choice(fit.stored(), fit.solution.alpha, fit.solution.pattern)
    if not plan.refit:
        return choice
    try:
        return replace(choice, fit=walker.refit(fit, task.tol).stored(), refitted=True)
    except UnfitSupportError as error:
        note = f"{error} The penalised fit is kept."
        warnings.warn(note, stacklevel=4)
        return replace(choice, notes=[note])


def search(task: Task, plan: Plan, alphas: list[float] | None = None) -> Choice:
    """The best estimate among `alphas`, or along the automatic grid until the choice is settled."""
    judge = judge_for(task, plan)
    has_threads = task.is_large and effective_n_jobs(plan.n_jobs) > 1
    if has_threads and plan.criterion in RESAMPLED:
        # Judging nothing fits the parts' own pilots, which need not wait for that of the whole sample.
        with ThreadPoolExecutor(1) as thread:
            walker = thread.submit(Walker, task, plan)
            judge({})
        return _walk(walker.result(), judge, alphas)
    # A user's criterion, like a progress bar, must see only the fits that count.
    may_overlap = plan.adaptive and plan.criterion in CLOSED_FORM and not plan.verbose
    if has_threads and may_overlap and task.problem.band.n_cells >= _FEWEST_OVERLAPPED_CELLS:
        return _search_overlapped(task, plan, judge, alphas)
    return _walk(Walker(task, plan), judge, alphas)


def _search_overlapped(task: Task, plan: Plan, judge: "Judge", alphas: list[float] | None) -> Choice:
    """The pilot's last and dearest fits only confirm that an earlier one was the best, so do not wait for them."""

    def walk_from(pilot: Solution, overtaken: Event | None = None) -> Choice:
        return _walk(Walker(task, plan, pilot), judge, alphas, overtaken)

    candidates = pilots(task)
    for pilot in candidates:
        if pilot.n_edges >= _FEWEST_OVERLAPPED_EDGES:
            return on_last(chain([pilot], candidates), walk_from)
    return walk_from(pilot)


def _walk(walker: Walker, judge: "Judge", alphas: list[float] | None, overtaken: Event | None = None) -> Choice:
    """With an `overtaken` event the stages overlap, and the walk is abandoned once it is set."""
    task, plan = walker.task, walker.plan
    if alphas is None:
        top = top_of_grid(walker.problem) or top_of_grid(task.problem)
        # With fewer values than parameters the likelihood grows without limit as alpha falls.
        depth = 1e-4 if task.n_values > 2 * task.problem.pattern.n_parameters else 1e-2
        grid = falling_alphas(top, depth, _STEP, power=1 + ADAPTIVE_POWER * plan.adaptive)
    else:
        grid = iter(sorted(set(alphas), reverse=True))
    # Criteria for one replicate are put in units of deviance.
    scale = 2 * task.moments.n if plan.criterion in ("cv", "klcv") else 1.0
    chunk = _RESAMPLED_CHUNK if plan.criterion in RESAMPLED else 1

    trail, rows, notes = Trail(), [], []
    best: tuple[float, Fit, float] | None = None
    unstable = False
    estimates = walker.estimates(grid, rough=alphas is None, overlapped=plan.refit and overtaken is not None)
    with closing(estimates):
        for alpha, fit, value in progress(_judged(estimates, judge, chunk), "alphas", plan.verbose):
            if overtaken is not None and overtaken.is_set():
                raise CancelledError
            if isinstance(fit, NoOptimumError):
                rows.append({"alpha": alpha, plan.criterion_name: np.inf})
                notes.append(f"The search could not use alpha = {alpha:.3g}. {fit}")
                if alphas is None:
                    break
                continue
            rows.append({"alpha": alpha, "n_edges": fit.n_edges, "df": fit.df, plan.criterion_name: value})
            if plan.criterion == "stars":
                unstable |= value > STARS_THRESHOLD
                is_best, settled = best is None or not unstable, unstable
            else:
                is_best, settled = trail.add(fit, scale * value), trail.is_settled()
            if is_best:
                best = alpha, fit, value
            is_full = (
                task.problem.second is None
                and len(fit.solution.cells) == walker.problem.pattern.n_parameters
                and (plan.refit or not fit.n_edges)
            )
            if alphas is None and (settled or is_full):
                break
        else:
            if best is not None and len(rows) > 1 and best[0] == rows[-1]["alpha"]:
                notes.append("The best alpha is the smallest that was tried.")
    if best is None:
        raise NoOptimumError(notes[0])

    alpha, fit, value = best
    if fit.solution.gap > task.tol:
        fit = task.fit(fit.problem, fit).stored()
    pattern = walker.problem.pattern if plan.refit else fit.solution.pattern
    return Choice(fit, alpha, pattern, plan.refit, rows, notes, value)


def _judged(estimates: Iterator[tuple[float, Any]], judge: "Judge", chunk: int) -> Iterator[tuple[float, Any, float]]:
    """Each alpha with its fit, or the error that stands in its place, and its value."""
    while outcomes := dict(islice(estimates, chunk)):
        fits = {alpha: fit for alpha, fit in outcomes.items() if isinstance(fit, Fit)}
        values = dict(zip(fits, judge(fits), strict=True))
        yield from ((alpha, outcome, values.get(alpha, np.inf)) for alpha, outcome in outcomes.items())


Judge = Callable[[dict[float, Fit]], list[float]]


def judge_for(task: Task, plan: Plan) -> Judge:
    """The plan's criterion, as a function of fits by falling alpha. Raises where it has no meaning."""
    if plan.criterion in RESAMPLED:
        resampled = (CrossValidation if plan.criterion == "cv" else Stars)(task, plan)
        return lambda fits: resampled(list(fits))
    if not callable(plan.criterion):
        _require_meaning(task, plan.criterion)

    def value(fit: Fit) -> float:
        if not callable(plan.criterion):
            return ebic(task, fit, plan.gamma) if plan.criterion == "ebic" else CLOSED_FORM[plan.criterion](task, fit)
        if np.isnan(result := float(plan.criterion(fit))):
            raise ValueError("The criterion returned NaN.")
        return result

    return lambda fits: [value(fit) for fit in fits.values()]


def value_of(task: Task, plan: Plan, choice: Choice) -> float:
    """The plan's criterion for an estimate that may have been chosen by another."""
    return judge_for(task, plan)({choice.alpha: choice.fit})[0]


def _require_meaning(task: Task, criterion: str) -> None:
    pattern = task.problem.pattern
    if criterion in ("icomp", "klcv") and isinstance(task.problem.second, Trace):
        raise UndefinedCriterionError(f"{criterion.upper()} has no form for hidden variables. Use 'ebic' or 'cv'.")
    if criterion == "klcv":
        if task.recipe.grouped:
            raise UndefinedCriterionError("KLCV has no form for several groups. Use 'cv' or 'ebic'.")
        sample = sample_of(task, "KLCV")
        if len(sample) - len(np.unique(sample.batches)) * task.moments.centring.by_time < 3:
            raise UndefinedCriterionError(
                "KLCV leaves out one replicate at a time, and there are too few. Use 'cv' or 'ebic'."
            )
    seen_once = pattern.ties is None or (pattern.n_times_seen == 1).any()
    if task.recipe.dynamic and task.moments.n <= 1 and seen_once:
        raise UndefinedCriterionError(
            "With so few replicates, a parameter that belongs to one time is seen only once, so no criterion can "
            "judge it. Use stationary or constant effects, or give alpha."
        )
