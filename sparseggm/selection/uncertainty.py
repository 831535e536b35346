"""How sure each edge is: by refitting to resampled data, or from the information matrix."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from sparseggm.core.information import inverse_root
from sparseggm.core.problem import NoOptimumError
from sparseggm.linalg.band import Array
from sparseggm.runtime.seeds import generator
from sparseggm.runtime.workers import progress, run_each
from sparseggm.selection.parts import Units, units_of
from sparseggm.selection.search import Selection, fit_once
from sparseggm.selection.task import Fit, Task
from sparseggm.selection.tuning import Tuning

_NEEDS_MAXIMUM = "Wald intervals need an unpenalised fit: use alpha=0 with a Support, or refit=True, or the bootstrap."
# The information that an unknown level takes from its series, in transitions: more than 1, as the series persists.
_LEVEL_COST = 3


@dataclass(frozen=True)
class Uncertainty:
    """For each value of a solution: its partial correlation's interval and any bootstrap frequency."""

    method: str
    level: float
    lower: Array
    upper: Array
    frequency: Array | None = None


def bootstrap(selection: Selection, tuning: Tuning, n_resamples: int, level: float) -> Uncertainty:
    """Percentile intervals (Efron 1979), from repeating every stage at the chosen alpha."""
    task = selection.fit.task
    if tuning.shrinkage == "elastic":
        raise ValueError("shrinkage='elastic' is for prediction, and has no intervals.")
    units = units_of(task, "The bootstrap")
    job = partial(
        _estimate_again, units, replace(tuning, alpha=selection.alpha, budget=None), selection.fit.solution.cells
    )
    results = run_each(job, generator(tuning.random_state).spawn(n_resamples), tuning.n_jobs, task.is_large)
    draws = np.array([draw for draw in progress(results, "bootstrap", tuning.verbose, n_resamples) if draw is not None])
    if len(draws) < n_resamples / 2:
        raise NoOptimumError(f"Only {len(draws)} of {n_resamples} resamples could be fitted. Use a larger alpha.")
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return Uncertainty(
        f"{len(draws)} bootstrap resamples of {units.name}", level, lower, upper, (draws != 0).mean(axis=0)
    )


def _estimate_again(units: Units, tuning: Tuning, cells: Array, rng: np.random.Generator) -> Array | None:
    try:
        solution = fit_once(units.task.on(units.resample(rng)), tuning).fit.solution
    except NoOptimumError:
        return None
    places = np.minimum(np.searchsorted(solution.cells, cells), len(solution.cells) - 1)
    draw = np.where(solution.cells[places] == cells, solution.partial_correlations()[places], 0.0)
    return draw if solution.converged else None


def check_wald(task: Task) -> None:
    if not task.problem.is_lasso:
        raise ValueError(_NEEDS_MAXIMUM)
    if (task.data is not None and task.data.n_missing > task.screening.n_blanked) or task.design.margins != "gaussian":
        raise ValueError("Wald intervals would be too narrow with missing values or ranks. Use the bootstrap.")
    if _spent_on_levels(task) > task.moments.n / 2:
        raise ValueError(
            "Wald intervals would be too narrow for short series with their own levels. Use the bootstrap."
        )


def _spent_on_levels(task: Task) -> float:
    return 0.0 if task.moments.centring.levels is None else _LEVEL_COST * task.observations("Wald").n_replicates


def wald(fit: Fit, level: float) -> Uncertainty:
    """Intervals for a maximum-likelihood fit on a graph that is taken as given, on Fisher's z scale."""
    solution = fit.solution
    if solution.alpha * solution.norm > 0:
        raise ValueError(_NEEDS_MAXIMUM)
    root = inverse_root(fit.moments.likelihood.information(solution), solution)
    if root is None:
        raise ValueError("The information matrix is singular, so there are no Wald intervals.")
    correlations, (rows, columns) = solution.partial_correlations(), solution.band.positions(solution.cells)
    n = fit.n - _spent_on_levels(fit.task)
    errors = np.linalg.norm(solution.correlation_gradients() @ root.T, axis=1) * np.sqrt(2 / n)
    correlations = np.where(rows == columns, 0.0, correlations)
    margin = ndtri((1 + level) / 2) * errors / (1 - correlations**2)
    return Uncertainty(
        "Wald's method", level, np.tanh(np.arctanh(correlations) - margin), np.tanh(np.arctanh(correlations) + margin)
    )
