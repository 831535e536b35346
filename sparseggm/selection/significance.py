"""Test every edge that a model could have, and fit the graph of those that pass."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit
from scipy.stats import false_discovery_control

from sparseggm.core.pattern import Pattern
from sparseggm.core.problem import NoOptimumError
from sparseggm.core.var import VarLikelihood
from sparseggm.data.windows import WindowDesign
from sparseggm.linalg.band import Array
from sparseggm.penalties import LowRank
from sparseggm.selection.errors import estimate, pool, residual_correlations, typical_noise
from sparseggm.selection.estimates import Estimates, Regressions
from sparseggm.selection.ranking import intensity, null_df
from sparseggm.selection.samples import LEVEL_COST, Sample, samples_of
from sparseggm.selection.search import Selection, tune
from sparseggm.selection.task import Fit, Task
from sparseggm.selection.tuning import Tuning
from sparseggm.solvers.table import SolverError

# What each pair is conditioned on, as the table names it and as the summary says it.
METHODS = {"full": "all the other variables", "neighbours": "the neighbours of its two ends"}
# With so many samples for each variable, conditioning on them all costs little power.
PLENTY = 10
# With so many, EM can fit every edge.
_ENOUGH_FOR_EM = 4
_FEW_SAMPLES, _FEWEST_SAMPLES, _FEWEST_DF = 30, 4, 5
_TOLERATED_SPREAD = 1.05
# A persistent series must forget its past this many times over for Student's t to hold.
_PERSISTENT, _FEWEST_RETURNS = 0.8, 20
_REFIT_ALPHAS = (0.0, 1e-3, 1e-2, 1e-1)


class UntestableError(ValueError):
    """The tests would not hold their level on these data."""


@dataclass(frozen=True)
class EdgeTests:
    """For each value of a solution, its test among `n_tests`. These fields are part of the saved format.

    Attributes
    ----------
    method
        A key of `METHODS`.
    widening
        The factor on all errors, where the mass of the pairs spread more widely than chance.
    fdr
        The false discovery rate that chose the edges, if one did.
    """

    method: str
    level: float
    n_tests: int
    widening: float
    fdr: float | None
    lower: Array
    upper: Array
    p_value: Array
    q_value: Array

    def columns(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("lower", "upper", "p_value", "q_value")}


@dataclass(frozen=True, eq=False)
class AllTests:
    """For each parameter of the `pattern` off the diagonal, known by its cell."""

    pattern: Pattern
    cells: Array
    estimates: Estimates
    blocks: list[Regressions]
    method: str
    widening: float = 1.0

    @cached_property
    def p_value(self) -> Array:
        value, error, df = self.estimates
        return 2 * stdtr(df, -np.abs(value / error))

    @cached_property
    def q_value(self) -> Array:
        return q_values(self.p_value)

    def at(self, cells: Array, level: float, fdr: float | None = None) -> EdgeTests:
        """The tests of these cells; NaN on the diagonal. A shrunken estimate has no interval."""
        places = np.where(np.isin(cells, self.cells), np.searchsorted(self.cells, cells), -1)
        value, error, df, p, q = (
            np.append(each, np.nan)[places] for each in (*self.estimates, self.p_value, self.q_value)
        )
        distinct, which = np.unique(np.floor(df), return_inverse=True)
        margin = np.arcsinh(error * stdtrit(distinct, (1 + level) / 2)[which])
        margin = np.nan if self.method == "shrinkage" else margin
        lower, upper = np.tanh(np.arcsinh(value) - margin), np.tanh(np.arcsinh(value) + margin)
        return EdgeTests(self.method, level, len(self.cells), self.widening, fdr, lower, upper, p, q)


def q_values(p_values: Array) -> Array:
    """The least false discovery rate at which each test passes (Benjamini and Hochberg 1995)."""
    q, made = p_values.copy(), ~np.isnan(p_values)
    q[made] = false_discovery_control(p_values[made])
    return q


def _check_testable(task: Task) -> None:
    coupling, design, data = task.problem.coupling, task.design, task.data
    if isinstance(coupling, LowRank):
        raise UntestableError("No test of edges allows for hidden variables. Leave out the low-rank penalty.")
    if not isinstance(design, WindowDesign) or data is None:
        return
    if design.nuisance.levels and LEVEL_COST * data.n_replicates > task.moments.n / 2:
        raise UntestableError(
            f"Tests of edges do not hold their level on series with levels of their own and {2 * LEVEL_COST} or fewer "
            "steps. Use intervals='bootstrap', or sparseggm.stability."
        )
    if design.band.order and design.center in ("replicate", "both") and task.n < 10 * data.n_replicates**2:
        raise UntestableError(
            f"center={design.center!r} biases series this short by more than a test can bear. Use center='level'."
        )


def _check_forgetful(task: Task, block: Regressions) -> None:
    """Near a unit root a t statistic has another distribution (Sims, Stock and Watson 1990)."""
    persistence, p = block.persistence, task.problem.band.n_variables
    is_slow = (block.sample.n * (1 - persistence) < _FEWEST_RETURNS) & (persistence > _PERSISTENT)
    if is_slow.sum() > max(1, p / 10):
        names = range(p) if task.data is None else task.data.layout.variables
        raise UntestableError(
            f"Tests of edges do not hold their level on series that wander like a random walk, as {is_slow.sum()} of "
            f"these do ({names[persistence.argmax()]!r} most of all). Fit their differences or growth rates."
        )


def all_tests(task: Task, default: Tuning, may_rank: bool = False) -> AllTests:
    """Only gaps and levels need a fit. It has the `default` tuning, since a user's penalty could bias the tests."""
    _check_testable(task)
    is_clustered = getattr(task.design, "clusters", None) is not None
    pattern = Pattern(task.problem.band) if is_clustered else task.problem.pattern
    fit = _filling_fit(task, default) if task.needs_em else None
    has_effects = isinstance(task.problem.likelihood, VarLikelihood)
    blocks = [Regressions(sample, pattern, has_effects) for sample in samples_of(task, fit)]
    n, side = min(block.sample.n for block in blocks), len(blocks[0].sample.covariance)
    if n < _FEWEST_SAMPLES:
        remedy = " With stationary effects, use likelihood='conditional'." * (side > pattern.band.width)
        raise UntestableError(f"The data are worth n = {n:.3g}, which is too little to test edges.{remedy}")
    representatives = pattern.representatives[~pattern.on_diagonal]
    cells, owners = pattern.entries(representatives)

    def tests(method: str, blocks: list[Regressions], found: Estimates, widening: float = 1.0) -> AllTests:
        found = found._replace(error=found.error * widening)
        if len(cells) > len(representatives):
            found = pool(pattern, cells, owners, found, residual_correlations(blocks, cells, found))
        return AllTests(pattern, representatives, found, blocks, method, widening)

    # Log-ratios are singular, and correlations that were found pair by pair are nearly so long before n falls to p.
    least = np.inf if task.design.margins == "clr" else side * (PLENTY if task.design.uses_ranks else 1.5)
    can_invert = n >= max(least, side + _FEWEST_DF)
    if n < _FEW_SAMPLES and not can_invert:
        if not may_rank:
            raise UntestableError(
                f"Data that are worth {n:.3g} samples cannot tell direct edges from indirect ones at any given error "
                f"rate: that takes {_FEW_SAMPLES}. To rank the pairs instead, use edge_tests or --pairs FILE."
            )
        return tests("shrinkage", *_by_shrinkage(blocks, cells))
    if blocks[0].order:
        _check_forgetful(task, blocks[0])
    if not can_invert or _FEW_SAMPLES <= n < PLENTY * side:
        local = [block.on_neighbours(block.sample.n, typical_noise(task)) for block in blocks]
        found = estimate(task, fit, local, cells)
        if (widening := _excess_spread(found)) == 1 or not can_invert:
            return tests("neighbours", local, found, widening)
    return tests("full", blocks, estimate(task, fit, blocks, cells))


def _filling_fit(task: Task, default: Tuning) -> Fit:
    """It must be flexible enough not to pass its own errors on: with plenty of samples, it has every edge."""
    task = replace(task, problem=replace(task.problem, coupling=None, non_negative=False, constraints=None))
    band = task.problem.band
    if task.n >= _ENOUGH_FOR_EM * max(band.width, band.size * (band.order > 0)) and task.design.margins != "clr":
        return _unpenalised(task, task.problem.pattern)
    return tune(task, default).fit


def _excess_spread(found: Estimates) -> float:
    """How much more widely than chance most statistics spread, if clearly so (Devlin and Roeder 1999).

    In a sparse network most pairs are null. An excess shows that neighbours were missed.
    """
    statistics = np.abs(found.value / found.error)[np.isfinite(found.df)]
    if not len(statistics):
        return 1.0
    spread = float(np.median(statistics) / stdtrit(np.nanmedian(found.df), 0.75))
    # The median's own standard error is 1.17 over the root of their number.
    return spread if spread > _TOLERATED_SPREAD + 1.645 * 1.17 / np.sqrt(len(statistics)) else 1.0


def _by_shrinkage(blocks: list[Regressions], cells: Array) -> tuple[list[Regressions], Estimates]:
    """Each group and lag has a null of its own."""
    band, out, shrunken = blocks[0].pattern.band, np.empty((3, len(cells))), []
    rows, columns = band.positions(cells)
    lags, huge = columns // band.n_variables - rows // band.n_variables, 1e15  # Shrinkage costs no degrees of freedom.
    for block in blocks:
        C, weight, offset = block.sample.covariance, intensity(block.sample), block.sample.offset
        sample = Sample((1 - weight) * C + weight * np.diag(C.diagonal()), huge, offset=offset)
        shrunken.append(replace(block, sample=sample, is_shrunken=True))
        for lag in range(band.order + 1):
            at = (rows >= offset) & (rows < offset + len(C)) & (lags == lag)
            value, error, _ = shrunken[-1].estimates(cells[at])
            df = null_df(value / (error := error * np.sqrt(huge)))
            out[:, at] = value, error / np.sqrt(df), np.full(len(value), df)
    return shrunken, Estimates(*out)


def discoveries(task: Task, tests: AllTests, fdr: float) -> Selection:
    """The maximum-likelihood fit of the edges that pass, and of any that are known."""
    if tests.pattern is not task.problem.pattern:
        raise UntestableError(
            "A chain this wide is fitted in clusters, so it cannot hold every edge that passes. Use GraphicalVAR, or "
            "list the pairs with edge_tests."
        )
    pattern = task.problem.pattern.restricted_to(tests.cells[tests.q_value <= fdr])
    fit = _unpenalised(replace(task, problem=replace(task.problem, coupling=None)), pattern)
    return Selection(fit, fit.solution.alpha, pattern)


def _unpenalised(task: Task, pattern: Pattern) -> Fit:
    """Or with as small a penalty as gives a certified fit."""
    problem, unit = replace(task.problem, pattern=pattern), float(task.problem.likelihood.variances.min())
    for alpha in _REFIT_ALPHAS[:-1]:
        try:
            if (fit := task.fit(problem.at(alpha * unit))).solution.converged:
                return fit.stored()
        except (NoOptimumError, SolverError):
            continue
    return task.fit(problem.at(_REFIT_ALPHAS[-1] * unit)).stored()
