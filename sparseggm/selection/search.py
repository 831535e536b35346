"""Everything from a task to its estimate: a given penalty or a search, over one penalty or two."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sparseggm.core.pattern import Pattern
from sparseggm.core.penalty import Penalty
from sparseggm.core.problem import NoOptimumError
from sparseggm.runtime.progress import progress
from sparseggm.runtime.threads import threads_for
from sparseggm.selection.fitter import PathFitter, UnfitSupportError
from sparseggm.selection.path import entry_above, falling_alphas, top_of_grid
from sparseggm.selection.pilots import ADAPTIVE_POWER
from sparseggm.selection.stopping import CLEAR_LEAD
from sparseggm.selection.task import Fit, Task
from sparseggm.selection.tuning import Scorer, Tuning, UndefinedCriterionError

_STEP = 0.85
_MOST_DOUBLINGS, _PATIENCE = 6, 3


@dataclass(frozen=True)
class Selection:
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
    pilot_alpha: float = np.nan
    # If `fit` was shrunk for the sake of new data: the fit before that, and how far.
    unshrunk: Fit | None = None
    ridge: float = 0.0
    widening: float = 1.0


class _Trial(NamedTuple):
    alpha: float
    fit: Fit
    value: float


def tune(task: Task, tuning: Tuning) -> Selection:
    coupling = task.problem.coupling
    with threads_for(task.problem.band.width):
        if coupling is not None and (coupling.strength is None or np.ndim(coupling.strength)):
            return _search_strengths(task, tuning, coupling)
        is_given = tuning.budget is not None or (tuning.alpha is not None and np.ndim(tuning.alpha) == 0)
        selection = fit_once(task, tuning) if is_given else search(task, tuning)
        return replace(selection, strength=None if coupling is None else coupling.weight)


def fit_once(task: Task, tuning: Tuning) -> Selection:
    """The estimate at the given alpha or budget."""
    fitter = PathFitter(task, tuning)
    if tuning.budget is None:
        fit = fitter.penalised(float(np.asarray(tuning.alpha)), task.tol)
    else:
        fit = task.fit(fitter.problem, budget=tuning.budget)
    selection = Selection(fit.stored(), fit.solution.alpha, fit.solution.pattern)
    if not tuning.refit:
        return selection
    try:
        return replace(selection, fit=fitter.refit(fit, task.tol).stored(), refitted=True)
    except UnfitSupportError as error:
        note = f"{error} The penalised fit is kept."
        warnings.warn(note, stacklevel=5)
        return replace(selection, notes=[note])


def search(task: Task, tuning: Tuning, near: float = np.inf) -> Selection:
    """The best estimate among the given alphas, or along the automatic grid until the criterion stops it.

    The grid is entered a little above `near`, the best alpha of a similar search, or where the pilot expects it.
    """
    criterion, is_automatic = tuning.criterion, tuning.alpha is None
    scorer, stopping = criterion.scorer(task, tuning), criterion.stopping_rule(task)
    fitter = PathFitter(task, tuning)
    grid = _automatic_grid(fitter) if is_automatic else np.unique(np.asarray(tuning.alpha, float))[::-1].tolist()
    first = max(sum(alpha >= fitter.pilot.first_alpha for alpha in grid[1:]), entry_above(grid, near))
    first *= is_automatic and criterion.measures_fit
    rows: list[dict[str, Any]] = []
    notes: list[str] = []

    def trials(alphas: list[float]) -> Iterator[_Trial]:
        scored = _scored(fitter.estimates(alphas, rough=is_automatic), scorer, criterion.chunk)
        for alpha, fit, value in progress(scored, "alphas", tuning.verbose):
            if isinstance(fit, Fit):
                rows.append({"alpha": alpha, "n_edges": fit.n_edges, "df": fit.df, criterion.name: value})
                yield _Trial(alpha, fit, value)
                continue
            rows.append({"alpha": alpha, criterion.name: np.inf})
            notes.append(f"The search could not use alpha = {alpha:.3g}. {fit}")
            if is_automatic and alpha <= grid[first]:
                return

    def rise(trial: _Trial) -> float:
        return -np.inf if best is None else (trial.value - best.value) * criterion.deviance_per_unit(task)

    best: _Trial | None = None
    for trial in trials(grid[first:]):
        best = trial if stopping.add(trial.fit.df, trial.value) else best
        has_passed = stopping.should_stop() or (first > 0 and rise(trial) > CLEAR_LEAD)
        # Among persistent series, edges may help only together, and the criterion rises before it falls.
        is_early = criterion.measures_fit and fitter.pilot.beats(trial.fit)
        if is_automatic and ((has_passed and not is_early) or fitter.is_exhausted(trial.alpha, trial.fit)):
            break
    else:
        if best is not None and len(rows) > 1 and best.alpha == rows[-1]["alpha"]:
            notes.append("The best alpha is the smallest that was tried.")
    if best is None or best.alpha == grid[first]:  # The grid may have been entered too low.
        worse: set[int] = set()
        for trial in trials(grid[:first][::-1]):
            best, worse = (best, worse | {trial.fit.df}) if rise(trial) > 0 else (trial, set())
            if rise(trial) > CLEAR_LEAD or len(worse) == _PATIENCE:
                break
    if best is None:
        raise NoOptimumError(notes[0])

    alpha, fit, value = best
    if fit.solution.gap > task.tol and not (tuning.shrink and task.can_shrink):
        fit = task.fit(fit.problem, fit).stored()
    pattern = fitter.problem.pattern if tuning.refit else fit.solution.pattern
    rows.sort(key=lambda row: -row["alpha"])
    return Selection(fit, alpha, pattern, tuning.refit, rows, notes, value, pilot_alpha=fitter.pilot.alpha)


def _automatic_grid(fitter: PathFitter) -> list[float]:
    task = fitter.task
    # With fewer values than parameters the likelihood grows without limit as alpha falls.
    depth = 1e-4 if task.n_values > 2 * task.problem.pattern.n_parameters else 1e-2
    top = top_of_grid(fitter.problem) or top_of_grid(task.problem)
    return list(falling_alphas(top, depth, _STEP, power=1 + ADAPTIVE_POWER * fitter.tuning.adaptive))


def _scored(estimates: Iterator[tuple[float, Any]], scorer: Scorer, chunk: int) -> Iterator[tuple[float, Any, float]]:
    """Each alpha with its fit, or the error that stands in its place, and its value."""
    while outcomes := dict(islice(estimates, chunk)):
        fits = {alpha: fit for alpha, fit in outcomes.items() if isinstance(fit, Fit)}
        values = dict(zip(fits, scorer(fits), strict=True))
        if np.isnan(list(values.values())).any():
            raise ValueError("The criterion returned NaN.")
        yield from ((alpha, outcome, values.get(alpha, np.inf)) for alpha, outcome in outcomes.items())


def _search_strengths(task: Task, tuning: Tuning, coupling: Penalty) -> Selection:
    if not tuning.criterion.measures_fit or tuning.budget is not None:
        raise UndefinedCriterionError("With StARS or a budget, the second penalty needs a given strength.")
    selections: dict[float, Selection] = {}

    def value_at(strength: float) -> float:
        own, near = task.with_strength(strength), np.inf
        if selections and coupling.strength is None:  # It is twice or half the best strength so far.
            known = min(selections.values(), key=lambda selection: selection.value)
            own, near = replace(own, pilot_top=known.pilot_alpha), known.alpha
        selections[strength] = search(own, tuning, near)
        return selections[strength].value

    if coupling.strength is not None:
        for strength in np.asarray(coupling.strength, float).tolist():
            value_at(strength)
    else:
        # Climb from a typical strength by factors of two, each way for as long as that helps.
        typical = coupling.typical_strength(task.n)
        if not task.design.standardize:
            typical *= float(np.median(task.problem.band.diagonal(task.problem.likelihood.covariance)))
        least = value_at(typical)
        for factor in (2.0, 0.5):
            for doublings in range(1, _MOST_DOUBLINGS + 1):
                if (value := value_at(typical * factor**doublings)) > least - 1e-3 / task.n:
                    break
                least = value
    best = min(selections, key=lambda strength: selections[strength].value)
    rows = [{"strength": each, **row} for each in sorted(selections, reverse=True) for row in selections[each].rows]
    return replace(selections[best], rows=rows, strength=best)
