"""How sure each edge is: by refitting to resampled data, or from the information matrix."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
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
    if task.needs_em or task.design.margins != "gaussian":
        raise ValueError("Wald intervals would be too narrow with missing values or ranks. Use the bootstrap.")


def wald(fit: Fit, level: float) -> Uncertainty:
    """Intervals for a maximum-likelihood fit on a graph that is taken as given, on Fisher's z scale."""
    solution = fit.solution
    if solution.alpha * solution.norm > 0:
        raise ValueError(_NEEDS_MAXIMUM)
    root = inverse_root(fit.moments.likelihood.information(solution), solution)
    if root is None:
        raise ValueError("The information matrix is singular, so there are no Wald intervals.")
    correlations, own = solution.partial_correlations(), np.arange(len(root))
    first, second = (solution.diagonal_places[end] for end in solution.pattern.band.positions(solution.cells))
    # The gradient of each partial correlation in its own parameter and in those of its two ends.
    slopes = np.concatenate(
        [correlations / solution.values, *(-correlations / (2 * solution.values[end]) for end in (first, second))]
    )
    gradients = sparse.csr_array((slopes, (np.tile(own, 3), np.concatenate([own, first, second]))))
    errors = np.linalg.norm(gradients @ root.T, axis=1) * np.sqrt(2 / fit.n)
    correlations = np.where(own == first, 0.0, correlations)
    margin = ndtri((1 + level) / 2) * errors / (1 - correlations**2)
    return Uncertainty(
        "Wald's method", level, np.tanh(np.arctanh(correlations) - margin), np.tanh(np.arctanh(correlations) + margin)
    )
