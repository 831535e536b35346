"""How sure each edge is: by refitting to resampled data, or from the information matrix."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from sparseggm.core.information import inverse_root
from sparseggm.core.problem import NoOptimumError
from sparseggm.data.sample import Sample
from sparseggm.linalg.band import Array
from sparseggm.runtime.seeds import generator
from sparseggm.runtime.workers import progress, run_each
from sparseggm.selection.plan import Plan
from sparseggm.selection.resampling import sample_of, splits_replicates
from sparseggm.selection.search import Choice, fit_once
from sparseggm.selection.task import Task


@dataclass(frozen=True)
class Uncertainty:
    """For each value of a solution: its partial correlation's interval and any bootstrap frequency."""

    method: str
    level: float
    lower: Array
    upper: Array
    frequency: Array | None = None


def bootstrap(task: Task, plan: Plan, choice: Choice, n_resamples: int, level: float) -> Uncertainty:
    """Repeat every stage, at the chosen alpha, on resampled replicates or blocks of time."""
    by_replicate = splits_replicates(task, "The bootstrap")
    job = partial(_estimate_again, task, plan, choice.alpha, choice.fit.solution.cells, by_replicate)
    results = run_each(job, generator(plan.random_state).spawn(n_resamples), plan.n_jobs, task.is_large)
    draws = np.array([draw for draw in progress(results, "bootstrap", plan.verbose, n_resamples) if draw is not None])
    if len(draws) < n_resamples / 2:
        raise NoOptimumError(f"Only {len(draws)} of {n_resamples} resamples could be fitted. Use a larger alpha.")
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    method = f"{len(draws)} bootstrap resamples of {'replicates' if by_replicate else 'blocks of time'}"
    return Uncertainty(method, level, lower, upper, (draws != 0).mean(axis=0))


def _estimate_again(
    task: Task, plan: Plan, alpha: float, cells: Array, by_replicate: bool, rng: np.random.Generator
) -> Array | None:
    sample = sample_of(task, "The bootstrap")
    try:
        resampled = (
            _resample_replicates(sample, rng)
            if by_replicate
            else _resample_blocks(sample, task.problem.band.order, rng)
        )
        solution = fit_once(task.on(resampled), plan, alpha).fit.solution
    except NoOptimumError:
        return None
    places = np.minimum(np.searchsorted(solution.cells, cells), len(solution.cells) - 1)
    return (
        np.where(solution.cells[places] == cells, solution.partial_correlations()[places], 0.0)
        if solution.converged
        else None
    )


def _resample_replicates(sample: Sample, rng: np.random.Generator) -> Sample:
    """Draw within each batch; and within each group, where groups stand in the place of times."""
    present = np.ones((len(sample), 1), dtype=bool) if sample.present is None else sample.present
    rows = np.tile(np.arange(len(sample))[:, None], present.shape[1])
    for batch in np.unique(sample.batches):
        for group, seen in enumerate(present.T):
            members = np.flatnonzero(seen & (sample.batches == batch))
            rows[members, group] = rng.choice(members, len(members))
    return _take(sample, (rows, np.arange(sample.values.shape[1])))


def _resample_blocks(sample: Sample, order: int, rng: np.random.Generator) -> Sample:
    """Moving blocks. Each join breaks `order` transitions, so blocks grow with the root of the length."""
    n_times = sample.values.shape[1]
    length = min(int(np.ceil(np.sqrt(n_times * (order + 1)))), n_times // 2)
    starts = rng.integers(n_times - length + 1, size=-(-n_times // length))
    return _take(sample, (slice(None), (starts[:, None] + np.arange(length)).ravel()[:n_times]))


def _take(sample: Sample, index: tuple) -> Sample:
    return replace(
        sample, values=sample.values[index], covariates=None if sample.covariates is None else sample.covariates[index]
    )


def wald(task: Task, choice: Choice, level: float) -> Uncertainty:
    """Intervals for a maximum-likelihood fit on a graph that is taken as given, on Fisher's z scale."""
    solution = choice.fit.solution
    if solution.alpha * solution.norm > 0 or task.problem.second is not None or task.problem.constraints is not None:
        raise ValueError(
            "Wald intervals need an unpenalised fit: use alpha=0 with a Support, or refit=True, or the bootstrap."
        )
    if task.needs_em or task.recipe.margins != "gaussian":
        raise ValueError("Wald intervals would be too narrow with missing values or ranks. Use the bootstrap.")
    root = inverse_root(solution)
    if root is None:
        raise ValueError("The information matrix is singular, so there are no Wald intervals.")
    correlations, own = solution.partial_correlations(), np.arange(len(root))
    first, second = (solution.diagonal_places[end] for end in solution.pattern.band.positions(solution.cells))
    # The gradient of each partial correlation in its own parameter and in those of its two ends.
    slopes = np.concatenate(
        [correlations / solution.values, *(-correlations / (2 * solution.values[end]) for end in (first, second))]
    )
    gradients = sparse.csr_array((slopes, (np.tile(own, 3), np.concatenate([own, first, second]))))
    errors = np.linalg.norm(gradients @ root.T, axis=1) * np.sqrt(2 / task.moments.n)
    correlations = np.where(own == first, 0.0, correlations)
    margin = ndtri((1 + level) / 2) * errors / (1 - correlations**2)
    return Uncertainty(
        "Wald's method", level, np.tanh(np.arctanh(correlations) - margin), np.tanh(np.arctanh(correlations) + margin)
    )
