"""How sure each edge is: by refitting to resampled data, or from the information matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from sparseggm.core.information import inverse_root
from sparseggm.core.problem import NoOptimumError
from sparseggm.linalg.band import Array
from sparseggm.runtime.progress import progress
from sparseggm.runtime.seeds import generator
from sparseggm.runtime.threads import threads_for
from sparseggm.runtime.workers import run_each
from sparseggm.selection.bias import bias_of_correlations
from sparseggm.selection.parts import Replicates, Windows, resampled_units
from sparseggm.selection.refitting import Refitter, correlations_at
from sparseggm.selection.samples import LEVEL_COST
from sparseggm.selection.search import Selection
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


@dataclass(frozen=True)
class Resampler:
    """Repeats an estimate on parts of its data. Each part has its own seed, so workers change no result."""

    units: Replicates | Windows
    refit: Refitter
    # The whole fit's parameters, and the bias of each one's partial correlation.
    cells: Array
    bias: Array

    @classmethod
    def of(cls, selection: Selection, tuning: Tuning, rng: np.random.Generator) -> "Resampler":
        units, cells = resampled_units(selection.fit.task), selection.fit.solution.cells
        with threads_for(units.task.problem.band.width):
            refit = Refitter.of(selection, tuning)
            bias = bias_of_correlations(selection.fit, rng) if isinstance(units, Windows) else np.zeros(len(cells))
        return cls(units, refit, cells, bias)

    def bootstrap(self, measure: Callable[[Fit], Any], count: int, rng: np.random.Generator) -> list[Any]:
        """The `measure` of each resample that could be fitted."""
        draws = [draw for draw in self._run("bootstrap", measure, count * [None], rng) if draw is not None]
        if len(draws) < count / 2:
            raise NoOptimumError(f"Only {len(draws)} of {count} resamples could be fitted. Use a larger alpha.")
        return draws

    def subsamples(self, measure: Callable[[Fit], Any], shares: Sequence[float], rng: np.random.Generator) -> list[Any]:
        """The `measure` of a subsample of each share; None if it could not be fitted."""
        return self._run("dropping cases", measure, shares, rng)

    def tail(self, level: float) -> float:
        """The share of draws beyond each end of an interval: fewer where the units are few (Hesterberg 2015)."""
        n = max(len(self.units), 2)
        return float(ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, (1 - level) / 2)))

    def describe(self, count: int) -> str:
        return f"{count} bootstrap resamples of {self.units.name}"

    def _run(self, label: str, measure: Callable[[Fit], Any], shares: Sequence[Any], rng: Any) -> list[Any]:
        tuning, parts = self.refit.tuning, zip(shares, rng.spawn(len(shares)), strict=True)
        results = run_each(partial(self._one, measure), parts, tuning.n_jobs, self.units.task.is_large)
        return list(progress(results, label, tuning.verbose, len(shares)))

    def _one(self, measure: Callable[[Fit], Any], part: tuple[float | None, np.random.Generator]) -> Any:
        share, rng = part
        try:
            task = self.units.task.on(self.units.resample(rng) if share is None else self.units.subsample(share, rng))
        except (ValueError, IndexError):
            if share is None:
                raise
            return None  # Too few rows are left.
        fit = self.refit(task, share or 1.0)
        return None if fit is None else measure(fit)


def percentiles(draws: Array, tail: float) -> Array:
    """The lower and upper ends for each column. A further draw falls beyond each with the probability `tail`."""
    return np.quantile(draws, [tail, 1 - tail], axis=0, method="weibull")


def corrected(cells: Array, bias: Array, fit: Fit) -> Array:
    """A resample's partial correlations at these parameters, less their bias where they are not zero."""
    values = correlations_at(cells, fit.solution)
    return values - bias * (values != 0)


def bootstrap(selection: Selection, tuning: Tuning, n_resamples: int, level: float) -> Uncertainty:
    """Percentile intervals (Efron 1979), from repeating every stage at the chosen penalties."""
    rng = generator(tuning.random_state)
    resampler = Resampler.of(selection, tuning, rng)
    draws = np.array(resampler.bootstrap(partial(corrected, resampler.cells, resampler.bias), n_resamples, rng))
    lower, upper = percentiles(draws, resampler.tail(level))
    return Uncertainty(resampler.describe(len(draws)), level, lower, upper, (draws != 0).mean(axis=0))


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
    return 0.0 if task.moments.centring.levels is None else LEVEL_COST * task.observations("Wald").n_replicates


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
