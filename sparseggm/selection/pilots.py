"""The first, generous fit of the adaptive lasso (Zou 2006). Each pilot gives a reweighted pattern, whose zeros stay."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betainccinv

from sparseggm.core.conditional import WindowLikelihood
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.pattern import Pattern
from sparseggm.core.problem import NoOptimumError, Problem
from sparseggm.core.solution import Solution
from sparseggm.core.var import VarLikelihood, as_strips, contemporaneous, process_of
from sparseggm.data.design import Design, Moments
from sparseggm.linalg.band import Array
from sparseggm.linalg.stepwise import ForwardSelection
from sparseggm.runtime.memory import require_memory
from sparseggm.selection.neighbourhoods import candidates
from sparseggm.selection.path import entry_above, falling_alphas, top_of_grid
from sparseggm.selection.stopping import CLEAR_LEAD, EarlyStopping
from sparseggm.selection.task import Fit, Task

# The pilot fit may keep false edges but should lose no true one, so its edges cost less than BIC's.
PILOT_PRICE = 3.0
# These constants were chosen by simulation: see benchmarks/defaults.py.
ADAPTIVE_POWER = 2
_PILOT_STEP, _CHAIN_PILOT_STEP = 0.8, 0.7
# A variable's own past is the likeliest of edges, so it enters as if its partial correlation were this much larger.
_OWN_LAG_BONUS = 1.5
# Of the effects that a stepwise pilot keeps, this share may be false.
_PILOT_FALSE_DISCOVERIES = 0.2
_ROUNDS = 2
# In standard errors. A fainter edge of the pilot is almost surely false, and would only lengthen the path.
_FAINT = 0.6
# Edges enter at about this multiple of the forecast alpha, since the others are still shrunk.
_EARLY_ENTRY = 3.0


class Pilot(NamedTuple):
    """The adaptive path's pattern, the pilot's own fit, and the alpha above which that path need not be tried."""

    pattern: Pattern
    alpha: float = np.nan
    deviance: float = np.inf
    df: float = 0.0
    first_alpha: float = np.inf
    start: Fit | None = None

    @classmethod
    def of(cls, pattern: Pattern, fit: Fit) -> "Pilot":
        return cls(pattern, fit.solution.alpha, fit.deviance, fit.df + fit.surcharge)

    def beats(self, fit: Fit) -> bool:
        """Whether it does so at EBIC's usual price, which shows that a better graph is still to come."""
        price = np.log(fit.n) + np.log(fit.problem.band.width)
        return bool(fit.deviance - self.deviance > price * max(self.df - fit.df, 1))


def _by_noise(problem: Problem, noise: Array | None) -> Problem:
    """With weights in proportion to the correlations' standard errors, so that the noisiest do not enter first."""
    if noise is None:
        return problem
    return replace(problem, pattern=replace(problem.pattern, weights=problem.pattern.cell_weights * np.sqrt(noise)))


def _adaptive_weights(task: Task, pilot: Solution, faint: float) -> Pattern:
    """Weights 1 / partial correlation², each times the noise of its cell. Edges under `faint` errors become zeros."""
    sizes, noise = np.abs(pilot.partial_correlations()), task.moments.noise
    kept = sizes > faint / np.sqrt(max(task.n_values / pilot.band.n_variables, 100))
    factors = sizes**-ADAPTIVE_POWER * (1.0 if noise is None else noise.ravel()[pilot.cells])
    return task.problem.pattern.reweighted(pilot.cells[kept], factors[kept])


def lasso_pilot(task: Task) -> Pilot:
    if task.problem.pattern.is_one_block and task.problem.is_lasso:
        with suppress(NoOptimumError):  # An indefinite S may need a larger alpha.
            return _screened_pilot(task)
    pilot = _best_lasso(task, _by_noise(task.problem, task.moments.noise))
    faint = 0.0 if task.problem.is_lasso else _FAINT / 3  # A second penalty shrinks true edges too.
    return Pilot.of(_adaptive_weights(task, pilot.solution, faint), pilot)


def _screened_pilot(task: Task) -> Pilot:
    """One lasso among each variable's likeliest neighbours, at a penalty just above the noise.

    As in the scaled lasso (Sun and Zhang 2012), a variable's penalty follows its residual's size.
    """
    pattern, band, noise, fit = task.problem.pattern, task.problem.band, task.moments.noise, None
    require_memory(4 * band.n_cells, f"A search over {band.size:,} variables")
    for _ in range(_ROUNDS if task.needs_em else 1):  # The first moments of a table with gaps are only a guess.
        S = (task.moments if fit is None else fit.moments).likelihood.covariance[0]
        cells, alpha, variances = candidates(S, pattern, noise, task.n)
        units, (rows, columns) = np.sqrt(variances), band.positions(cells)
        factors = units[rows] * units[columns] * (1.0 if noise is None else np.sqrt(noise.ravel()[cells]))
        problem = replace(task.problem, pattern=pattern.reweighted(cells, factors), alpha=task.pilot_alpha or alpha)
        fit = task.fit(problem, fit, task.rough_tol)
    assert fit is not None
    weighted = _adaptive_weights(task, fit.solution, _FAINT)
    return Pilot.of(weighted, fit)._replace(first_alpha=_first_alpha(fit, weighted, variances), start=fit)


def _first_alpha(pilot: Fit, weighted: Pattern, variances: Array) -> float:
    """Where EBIC should come within `CLEAR_LEAD` of its least value, if the edges enter one by one."""
    solution, band = pilot.solution, pilot.problem.band
    weights = weighted.weights_of(solution.cells)
    kept = (weights > 0) & (weights < np.inf)
    cells, values, weights = solution.cells[kept], solution.values[kept], weights[kept]
    if len(cells) == 0:
        return np.inf
    rows, columns = band.positions(cells)
    spreads = (variances * pilot.moments.likelihood.variances) ** 0.5
    curvatures = spreads[rows] * spreads[columns]
    # Without an edge, the loss has the slope of the pilot's penalty and that which the edge took away.
    slopes = solution.alpha * solution.pattern.weights_of(cells) / 2 + curvatures * np.abs(values)
    alphas = 2 * slopes / weights
    order = np.argsort(-alphas)
    leads = np.cumsum((pilot.n * slopes**2 / curvatures - np.log(pilot.n * band.size))[order])
    if leads.max() <= CLEAR_LEAD:
        return np.inf
    return _EARLY_ENTRY * float(alphas[order][np.argmax(leads >= leads.max() - CLEAR_LEAD)])


def chain_pilot(task: Task) -> Pilot:
    """A lasso on the scale of the innovations, with own lags unpenalised: a persistent series dwarfs both otherwise."""
    likelihood, pattern = task.problem.likelihood, task.problem.pattern
    if not isinstance(likelihood, WindowLikelihood):
        return lasso_pilot(task)
    units = likelihood.band.outer(np.sqrt(likelihood.own_innovations())) * ~_own_cells(pattern)
    weights = np.where(np.isinf(pattern.cell_weights), np.inf, np.nan_to_num(pattern.cell_weights, posinf=0) * units)
    problem = replace(task.problem, pattern=replace(pattern, weights=weights))
    # Slow swings put the top of the path far above any edge's own size, and its first stretch is all shrinkage.
    top = 2 * np.sqrt(np.log(problem.band.width) / task.moments.n)
    pilot = _best_lasso(task, problem, falling_alphas(top, 1e-6, _CHAIN_PILOT_STEP))
    return _by_evidence(pattern, pilot, pilot.solution.partial_correlations())


def stepwise_pilot(task: Task) -> Pilot:
    """For a VAR, whose lasso runs away where the past can reproduce a variable.

    Each equation's effects are chosen by forward selection, given the other equations' residuals. The network of
    the residuals gets the lasso pilot.
    """
    pattern, p = task.problem.pattern, task.problem.band.n_variables
    if not isinstance(task.problem.likelihood, VarLikelihood):
        return lasso_pilot(task)
    weights = np.where(np.isinf(pattern.cell_weights), np.inf, 1.0 * (pattern.cell_weights > 0))
    allowed, within = process_of(np.isfinite(weights)).slopes != 0, contemporaneous(pattern)
    forced = allowed & (process_of(1.0 * (_own_cells(pattern) | (weights == 0))).slopes != 0)

    def fit_on(effects: Array, network: Array, alpha: float, start: Fit | None) -> Fit:
        kept = pattern.scatter(pattern.gather(as_strips(np.zeros((p, p)), 1.0 * effects))) > 0
        restricted = np.where(kept, 0.0, as_strips(network, np.full(effects.shape, np.inf)))
        return task.fit(
            replace(task.problem, pattern=replace(pattern, weights=restricted), alpha=alpha), start, task.rough_tol
        )

    fit = fit_on(forced, np.where(within.cell_weights[0] > 0, np.inf, 0.0), 0.0, None)
    for _ in range(_ROUNDS):
        likelihood = fit.moments.likelihood
        assert isinstance(likelihood, VarLikelihood)
        E = likelihood.residuals(process_of(fit.solution.strips()).slopes)
        S = E.T @ E
        scaled = replace(within, weights=within.cell_weights * np.sqrt(np.outer(S.diagonal(), S.diagonal())))
        moments = Moments(JointLikelihood(within.band, S[None]), fit.n, fit.moments.centring)
        static = Task(
            Problem(moments.likelihood, scaled), moments, Design(scaled), tol=task.tol, pilot_alpha=task.pilot_alpha
        )
        network = _best_lasso(static, static.problem).solution
        K = network.precision
        responses = likelihood.root[:, -p:] + E @ K / K.diagonal() - E
        effects = _forward_selection(likelihood.past, responses, allowed, forced, fit.n)
        fit = fit_on(effects, scaled.cell_weights[0], network.alpha, fit.stored())

    pilot, process = fit.solution, process_of(fit.solution.strips())
    evidence = np.zeros(effects.shape)
    for j, row in enumerate(process.slopes):
        chosen = np.flatnonzero(row)
        variances = np.linalg.pinv(likelihood.moments[np.ix_(chosen, chosen)], hermitian=True).diagonal()
        evidence[j, chosen] = row[chosen] / np.sqrt(row[chosen] ** 2 + variances / process.precision[j, j])
    is_lagged = pattern.band.positions(pilot.cells)[1] >= p
    correlations = np.where(is_lagged, as_strips(0 * K, evidence).ravel()[pilot.cells], pilot.partial_correlations())
    return _by_evidence(pattern, fit, correlations)


def _best_lasso(task: Task, problem: Problem, alphas: Iterable[float] | None = None) -> Fit:
    """The best fit along the plain path, by a generous criterion."""
    if task.pilot_alpha is not None:
        return task.fit(problem.at(task.pilot_alpha), None, task.rough_tol).stored()
    # Well below the sampling noise of a correlation, a smaller alpha finds no more edges.
    floor = 0.3 / np.sqrt(task.n_values / problem.band.n_variables)
    stopping, fit, last = EarlyStopping(patience=2), None, np.inf
    grid = list(alphas or falling_alphas(top_of_grid(problem), min(0.05, floor), _PILOT_STEP))
    for alpha in grid[entry_above(grid, task.pilot_top) :]:
        try:
            fit = task.fit(problem.at(alpha), fit, task.rough_tol)
        except NoOptimumError:
            if fit is None:
                raise
            break
        if stopping.add(fit.df, value := fit.deviance + PILOT_PRICE * (fit.df + fit.surcharge)):
            best = fit.stored()
        has_levelled = alphas is not None and alpha < floor and value > last - PILOT_PRICE
        if stopping.should_stop() or has_levelled or fit.df > task.n_values:
            break
        last = value
    return best


def _own_cells(pattern: Pattern) -> Array:
    """A variable with itself, at any lag."""
    return np.tile(np.eye(pattern.band.n_variables, dtype=bool), pattern.band.order + 1)[None]


def _by_evidence(pattern: Pattern, fit: Fit, correlations: Array) -> Pilot:
    """Weights by which parameters enter in the order of their partial correlations, whatever their units."""
    pilot = fit.solution
    correlations = np.abs(correlations) * np.where(_own_cells(pattern).ravel()[pilot.cells], _OWN_LAG_BONUS, 1.0)
    factors = np.maximum(correlations, 1e-12) ** (1 - ADAPTIVE_POWER) / np.abs(pilot.values)
    return Pilot.of(pattern.reweighted(pilot.cells, factors), fit)


def _forward_selection(X: Array, Y: Array, allowed: Array, forced: Array, n: float) -> Array:
    """For each column of Y, the columns of X that it takes: the `forced`, and then one at a time by their t tests.

    The procedure of Benjamini and Hochberg (1995) says where each equation stops.
    """
    df = np.maximum(n - 2 - np.arange(min(max(int(n / 4), forced.sum(axis=1).max()), X.shape[1])), 1)
    least, selection = betainccinv(0.5, df / 2, _PILOT_FALSE_DISCOVERIES), ForwardSelection(X.T @ X, len(df))
    costs, p_values = np.where(allowed, ~forced, np.inf), np.full(allowed.shape, np.inf)
    for j, (products, variance) in enumerate(zip(Y.T @ X, np.einsum("rj,rj->j", Y, Y), strict=True)):
        chosen, variances, _ = selection.run(products, variance, costs[j], least)
        tests = betainc(df[: len(chosen)] / 2, 0.5, variances[1:] / variances[:-1])
        p_values[j, chosen] = np.maximum.accumulate(np.where(forced[j, chosen], 0.0, tests))
    ordered = np.sort(p_values[np.isfinite(p_values) & ~forced])
    passed = ordered <= _PILOT_FALSE_DISCOVERIES * np.arange(1, len(ordered) + 1) / max((allowed & ~forced).sum(), 1)
    return forced | (p_values <= ordered[passed].max(initial=-1.0))
