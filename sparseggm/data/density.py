"""The Gaussian density of some rows under a fit, and what it says about their missing values and levels.

That is the E step of EM (Städler and Bühlmann 2012), and the basis of imputation, forecasts and held-out loss.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from sparseggm.core.autoregression import Autoregression
from sparseggm.core.solution import Solution
from sparseggm.data.centring import Centring, Levels
from sparseggm.data.margins import LogRatios
from sparseggm.data.observations import Observations, ranges, sums_by
from sparseggm.data.places import Places
from sparseggm.linalg.band import Array
from sparseggm.linalg.dense import dense_log_det
from sparseggm.linalg.envelope import Envelope
from sparseggm.runtime.jit import kernel
from sparseggm.runtime.memory import require_memory
from sparseggm.runtime.progress import interruptible


@dataclass(frozen=True)
class Posterior:
    """What the observed residuals say about the rest.

    Attributes
    ----------
    residuals, variances
        With conditional means in the gaps, and the variances that are left.
    deviations, covariance
        The same less each replicate's level, and their conditional covariances, summed over the rows of each strip.
    cost
        What the unknowns add to the deviance: the log-determinant of their precision, and the levels' own deviance.
    levels, level_covariance
        Each replicate's level, and the sum of their conditional covariances.
    """

    residuals: Array
    variances: Array
    deviations: Array
    covariance: Array
    cost: float = 0.0
    levels: Array = field(default_factory=lambda: np.empty(0))
    level_covariance: Array | float = 0.0


@dataclass(frozen=True)
class Density:
    """The banded precision of all the rows at once: row r has the strip `strips[index[r]]`, within its series.

    With `levels`, each replicate also has a random intercept.
    """

    data: Observations
    strips: Array
    index: Array
    log_det: float
    levels: Levels | None = None

    @classmethod
    def of(cls, solution: Solution, centring: Centring, data: Observations) -> "Density":
        if solution.autoregression is not None:
            return cls.stationary(solution.autoregression, data, levels=centring.levels)
        counts = data.counts if solution.band.order == 0 else np.full(solution.band.n_times, data.counts.mean())
        return cls(data, solution.strips(), data.block, float(counts @ solution.log_dets))

    @classmethod
    def stationary(
        cls, process: Autoregression, data: Observations, initial: Array | None = None, levels: Levels | None = None
    ) -> "Density":
        """Each series starts with the covariance `initial`, or by default in the process's steady state."""
        places = Places(len(process.precision), process.order)
        strips, log_dets = places.strips(process, process.stationary_covariance if initial is None else initial)
        index = places.of(data)
        return cls(data, strips, index, float(log_dets[index].sum()), levels)

    def deviance(self, posterior: Posterior, products: Array | None = None) -> float:
        """Of the observed residuals, without the constant. `products` is the `gram` of the deviations, if at hand."""
        if products is None:
            products = gram(posterior.deviations, self.data, self.index, self.strips.shape)
        terms = self.strips * products
        return float(terms.sum() + terms[:, :, self.strips.shape[1] :].sum() + posterior.cost - self.log_det)

    def posterior(self, residuals: Array) -> Posterior:
        """Condition on the residuals that are not NaN."""
        unseen, variances = np.isnan(residuals), np.zeros(residuals.shape)
        filled = np.where(unseen, 0.0, residuals)
        posterior = Posterior(filled, variances, filled, np.zeros(self.strips.shape))
        gaps = _Gaps(self, *np.nonzero(unseen)) if unseen.any() else None
        if gaps is not None:
            products, data = np.zeros((len(gaps.rows), 1)), self.data
            _multiply_at(self.strips, self.index, data.before, data.after, filled, gaps.rows, gaps.columns, products)
            filled[gaps.rows, gaps.columns] = -gaps.factor.solve(products)[:, 0]
            gaps.add(gaps.factor.inverse(), posterior)
            posterior = replace(posterior, cost=gaps.factor.log_det)
        return posterior if self.levels is None else self._with_levels(posterior, gaps, self.levels.covariance)

    def _with_levels(self, given: Posterior, gaps: "_Gaps | None", prior: Array) -> Posterior:
        """From the posterior at levels of zero. The gaps move with their replicate's level by some `slopes`."""
        data, (n_strips, p, width), count = self.data, self.strips.shape, self.data.n_replicates
        require_memory(4 * count * p * p, f"The levels of {count:,} replicates")
        totals, cells = self._row_sums(), data.replicate * n_strips + self.index
        sizes = np.bincount(cells, minlength=count * n_strips).reshape(count, n_strips).astype(float)
        # Replicates of one shape and without gaps share one posterior covariance.
        keys = sizes @ np.pi ** np.linspace(0, 1, n_strips)
        if gaps is not None:
            keys[data.replicate[gaps.rows]] = -1 - data.replicate[gaps.rows]
        _, first, kinds, n_alike = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        prior_precision = np.linalg.inv(prior)
        precisions = prior_precision + np.tensordot(sizes[first], totals, 1)
        if gaps is not None:
            links = totals[self.index[gaps.rows], gaps.columns]
            slopes, owners = gaps.factor.solve(links), data.replicate[gaps.rows]
            # A row for each gap, with its slopes in the columns of its own replicate.
            spread = sparse.bsr_array(
                (slopes[:, None], owners, np.arange(len(owners) + 1)), (len(owners), count * p)
            ).tocsr()
            precisions -= (spread.T @ links).reshape(count, p, p)[first]
        shared = np.linalg.inv(precisions)
        covariances = shared[kinds]
        pulls = sums_by(cells, given.residuals, count * n_strips).reshape(count, -1) @ totals.reshape(-1, p)
        levels = (covariances @ pulls[:, :, None])[:, :, 0]
        given.covariance[:] += np.tile(np.tensordot(sizes[first].T * n_alike, shared, 1), width // p)
        if gaps is not None:
            given.residuals[gaps.rows, gaps.columns] += spread @ levels.ravel()
            gaps.add_levels(slopes, spread @ covariances.reshape(-1, p), given)
        cost = np.vdot(levels @ prior_precision, levels) + count * dense_log_det(prior)
        return replace(
            given,
            deviations=given.residuals - levels[data.replicate],
            cost=given.cost + float(cost + np.linalg.slogdet(precisions)[1] @ n_alike),
            levels=levels,
            level_covariance=np.tensordot(n_alike, shared, 1),
        )

    def _row_sums(self) -> Array:
        """For a row with each strip, the sum of its blocks of Θ at all times, earlier ones too."""
        n_strips, p, width = self.strips.shape
        blocks = self.strips.reshape(n_strips, p, width // p, p)
        totals = blocks.sum(axis=2)
        for strip, row in zip(*np.unique(self.index, return_index=True), strict=True):
            for lag in range(1, min(self.data.before[row] + 1, width // p)):
                totals[strip] += blocks[self.index[row - lag], :, lag].T
        return totals


class _Gaps:
    """The missing cells, and the factor of their precision. Each meets the later ones within its strip's reach."""

    def __init__(self, density: Density, rows: Array, columns: Array) -> None:
        self.density, self.rows, self.columns = density, rows, columns
        _, p, width = density.strips.shape
        last_rows = rows + np.minimum(density.data.after[rows], width // p - 1)
        sizes = np.searchsorted(rows, last_rows, side="right") - np.arange(len(rows))
        require_memory(6 * sizes.sum(), f"Filling {len(rows):,} gaps")
        self.starts = np.append(0, sizes.cumsum())
        self.first, self.second = np.repeat(np.arange(len(rows)), sizes), ranges(np.arange(len(rows)), sizes)
        self.cells = ((density.index[rows] * p + columns) * width - rows * p)[self.first]
        self.cells += (rows * p + columns)[self.second]
        self.factor = Envelope(self.starts, density.strips.ravel()[self.cells])

    def add(self, covariances: Array, posterior: Posterior) -> None:
        """Add a covariance for each pair of gaps that meet."""
        p, shape = posterior.covariance.shape[1], posterior.covariance.shape
        upper = np.bincount(self.cells, covariances, posterior.covariance.size).reshape(shape)
        posterior.variances[self.rows, self.columns] += covariances[self.starts[:-1]]
        posterior.covariance[:] += upper
        posterior.covariance[:, :, :p] += np.triu(upper[:, :, :p], 1).mT

    def add_levels(self, slopes: Array, with_level: Array, posterior: Posterior) -> None:
        """Add what follows from each gap's covariance `with_level`, which its deviation has with the opposite sign."""
        (n_strips, p, width), index, before = posterior.covariance.shape, self.density.index, self.density.data.before
        pairs = zip(slopes.T.copy(), with_level.T.copy(), strict=True)
        self.add(sum(slope[self.first] * covariance[self.second] for slope, covariance in pairs), posterior)  # type: ignore[arg-type]
        for lag in range(width // p):
            reached = before[self.rows] >= lag
            earlier = index[self.rows[reached] - lag] * p + self.columns[reached]
            sums = sums_by(earlier, with_level[reached], n_strips * p).reshape(n_strips, p, p)
            posterior.covariance[:, :, lag * p : (lag + 1) * p] -= sums.mT
            if lag == 0:
                posterior.covariance[:] -= np.tile(sums, width // p)


def gram(rows: Array, data: Observations, index: Array, shape: tuple[int, ...]) -> Array:
    """Strips of Σ x_r [x_r, x_{r+1}, ...]ᵀ, summed over the rows r with each index, and within their series."""
    n_strips, p, width = shape
    if shape == (1, p, p):
        return interruptible(p, np.matmul, rows.T, rows)[None]
    order, lags, sizes = np.argsort(index, kind="stable"), np.arange(width // p), np.bincount(index, minlength=n_strips)
    windows = rows[np.minimum(order[:, None] + lags, len(rows) - 1)]
    windows[data.after[order, None] < lags] = 0.0
    if sizes.min() == sizes.max():
        windows = windows.reshape(n_strips, -1, width)
        return windows[:, :, :p].mT @ windows
    return np.array([part[:, :p].T @ part for part in np.split(windows.reshape(-1, width), sizes.cumsum()[:-1])])


def deviance(solution: Solution, centring: Centring, data: Observations, given: int = 0) -> float:
    """Twice the negative log-likelihood of the observed values, in the data's units.

    The first `given` times of each series are conditioned on.
    """
    residuals = centring.residuals(data)
    constants = np.log(2 * np.pi * centring.units(data) ** 2) * ~np.isnan(residuals)
    if isinstance(centring.transform, LogRatios):  # Each row's shift is unknown, and is integrated out.
        shift, weighted = 1 / centring.scale[0], residuals @ solution.precision
        certainty = shift @ solution.precision @ shift
        quadratic = np.vdot(weighted, residuals) - np.sum((weighted @ shift) ** 2) / certainty
        return float(constants.sum() + quadratic + len(data) * (np.log(certainty / (2 * np.pi)) - solution.log_det))
    is_static = solution.autoregression is None and solution.band.n_times == 1
    if is_static and solution.low_rank is None and not data.n_missing:  # A large model is cheaper kept sparse.
        quadratic = np.vdot(residuals.T, solution.sparse_precision() @ residuals.T)
        return float(constants.sum() + quadratic - len(data) * solution.log_det)
    density = Density.of(solution, centring, data)
    total = density.deviance(density.posterior(residuals)) + constants[data.before >= given].sum()
    if given and solution.autoregression is not None:  # Its first times are a stationary series too.
        rows = np.flatnonzero(data.before < given)
        density = Density.of(solution, centring, data.take(rows))
        total -= density.deviance(density.posterior(residuals[rows]))
    elif given:
        total -= density.deviance(density.posterior(np.where(data.before[:, None] < given, residuals, np.nan)))
    return float(total)


def squared_distances(solution: Solution, centring: Centring, data: Observations) -> Array:
    """Each replicate's squared Mahalanobis distance. That of its observed values is the least over all the unknowns."""
    density = Density.of(solution, centring, data)
    posterior = density.posterior(centring.residuals(data))
    x = np.ascontiguousarray(posterior.deviations)
    (rows, columns), products = np.divmod(np.arange(x.size), x.shape[1]), np.zeros((x.size, 1))
    _multiply_at(density.strips, density.index, data.before, data.after, x, rows, columns, products)
    distances = np.bincount(data.replicate[rows], x.ravel() * products[:, 0])
    if density.levels is not None:
        distances += (posterior.levels * np.linalg.solve(density.levels.covariance, posterior.levels.T).T).sum(axis=1)
    return distances


@kernel
def _multiply_at(
    strips: Array, index: Array, before: Array, after: Array, x: Array, rows: Array, columns: Array, out: Array
) -> None:
    """Θx at these cells of x."""
    p = x.shape[1]
    for a in range(len(rows)):
        r, i, total = rows[a], columns[a], 0.0
        for lag in range(strips.shape[2] // p):
            if lag <= after[r]:
                own, later = strips[index[r], i, lag * p :], x[r + lag]
                for j in range(p):
                    total += own[j] * later[j]
            for j in range(p if 0 < lag <= before[r] else 0):
                total += strips[index[r - lag], j, lag * p + i] * x[r - lag, j]
        out[a, 0] = total
