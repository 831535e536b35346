"""A short series looks less persistent than it is. Simulating the fitted process shows by how much (Kilian 1998)."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from sparseggm.core.autoregression import Autoregression
from sparseggm.core.problem import NoOptimumError
from sparseggm.data.observations import Observations
from sparseggm.linalg.band import Array
from sparseggm.selection.refitting import carried, correlations_at
from sparseggm.selection.task import Fit
from sparseggm.solvers.table import SolverError

_SIMULATIONS = 30
# The bias falls with 1 / n, and with so many transitions it is lost in the noise.
_ENOUGH_TRANSITIONS = 2000


def bias_of_correlations(fit: Fit, rng: np.random.Generator) -> Array:
    """For each value of a stationary fit, were its edges known: the mean error of its partial correlation."""
    task, solution, draws = fit.task, fit.solution, []
    if not task.problem.band.order or task.moments.n > _ENOUGH_TRANSITIONS or fit.moments.centring.levels is not None:
        return np.zeros(len(solution.cells))
    assert solution.autoregression is not None
    data, process = task.observations("The bootstrap"), solution.autoregression.rescaled(fit.moments.centring.scale[0])
    pattern = task.problem.pattern.restricted_to(solution.cells)
    for _ in range(_SIMULATIONS):
        part = task.on(replace(data, values=np.where(np.isnan(data.values), np.nan, _simulated(process, data, rng))))
        with suppress(NoOptimumError, SolverError):
            again = part.fit(replace(part.problem, pattern=pattern), carried(fit, part), task.rough_tol)
            draws.append(correlations_at(solution.cells, again.solution))
    if len(draws) < _SIMULATIONS / 2:
        return np.zeros(len(solution.cells))
    return np.mean(draws, axis=0) - solution.partial_correlations()


def _simulated(process: Autoregression, data: Observations, rng: np.random.Generator) -> Array:
    """Stationary series as long as those of the data."""
    p, starts = len(process.precision), np.flatnonzero(~data.follows)
    values = rng.standard_normal(data.values.shape) @ np.linalg.cholesky(process.noise).T
    past = rng.standard_normal((len(starts), p * process.order)) @ np.linalg.cholesky(process.stationary_covariance).T
    for step in range(data.before.max() + 1):
        going = data.after[starts] >= step
        rows = starts[going] + step
        values[rows] += past[going] @ process.slopes.T
        past[going] = np.hstack([past[going, p:], values[rows]])
    return values
