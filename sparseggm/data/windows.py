"""The moments of a stationary process: those of its windows, each a time with the `order` before it."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from sparseggm.core.autoregression import Autoregression
from sparseggm.core.conditional import ConditionalLikelihood, WindowLikelihood
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.likelihood import Likelihood
from sparseggm.core.solution import Solution
from sparseggm.data import nuisance
from sparseggm.data.centring import Centring, Levels
from sparseggm.data.clusters import bounded_clusters
from sparseggm.data.density import Density, gram
from sparseggm.data.design import Design, Moments
from sparseggm.data.nuisance import Nuisance
from sparseggm.data.observations import Observations, means_by
from sparseggm.data.places import Places
from sparseggm.data.steps import on_steps
from sparseggm.linalg.band import Array, Toeplitz
from sparseggm.linalg.dense import dense_log_det
from sparseggm.runtime.memory import require_memory

# With this many variables for each window, a chain's fit is so near singular that its cost grows far beyond their cube.
_WIDE, _MOST_UNCLUSTERED = 4, 80
LARGEST_CLUSTER = 40


@dataclass(frozen=True, eq=False)
class LatentMoments(Moments):
    """With gaps or levels, EM also needs the covariance of a series' first `order` times.

    It is left free, as in the random-intercept cross-lagged panel model (Hamaker, Kuiper and Grasman 2015), so that
    the M step is the conditional fit. It and the levels' covariance each have a weak prior, for few replicates.
    """

    initial: Array
    priors: tuple[Array, Array]

    def parts(self) -> list[Array]:
        levels = self.centring.levels
        return [self.likelihood.moments, self.initial, *([] if levels is None else [levels.covariance])]

    def with_parts(self, parts: list[Array]) -> Self:
        levels = self.centring.levels and replace(self.centring.levels, covariance=parts[2])
        likelihood = self.likelihood.with_moments(parts[0])
        return replace(self, likelihood=likelihood, initial=parts[1], centring=replace(self.centring, levels=levels))


@dataclass(frozen=True, eq=False)
class WindowDesign(Design):
    """Series of any lengths, in which every window counts alike. `center` may be "auto" until it is `decided`."""

    nuisance: Nuisance = field(default_factory=Nuisance)
    likelihood_type: type[WindowLikelihood] = ConditionalLikelihood
    # Whether a very wide table may be cut into `clusters` of variables, and each variable's label if it is.
    may_cluster: bool = False
    clusters: Array | None = None

    common_scale = True

    @property
    def places(self) -> Places:
        return Places(self.band.n_variables, self.n_given)

    def arrange(self, data: Observations) -> Observations:
        data = on_steps(data, data.layout, self.n_given)
        if self.size(data) == 0:
            longest = data.before.max() + 1
            raise ValueError(
                f"Order {self.n_given} needs {self.n_given + 1} consecutive times, but no series has more than "
                f"{longest}. Check the time, replicate and segment columns."
            )
        return data

    def decided(self, data: Observations) -> Self:
        design, p = self.with_nuisance(data), self.band.n_variables
        if not (self.may_cluster and self.band.order and p > max(_MOST_UNCLUSTERED, _WIDE * self.size(data))):
            return design
        C = design.moments(data).likelihood.moments
        correlations = np.abs(C) / np.sqrt(np.outer(C.diagonal(), C.diagonal()))
        clusters = bounded_clusters(correlations.reshape(-1, p, len(C) // p, p).max(axis=(0, 2)), LARGEST_CLUSTER)
        together = np.tile(clusters[:, None] == clusters, self.band.order + 1)
        pattern = replace(self.pattern, weights=np.where(together, self.pattern.cell_weights, np.inf))
        return replace(design, pattern=pattern, clusters=clusters)

    def with_nuisance(self, data: Observations) -> Self:
        """This design, with what `center` leaves to the data found from them."""
        if self.center in ("level", "trend"):
            trends = (self.center == "trend", False)
            return replace(self, center="variable", nuisance=Nuisance(trends, levels=self.center == "level"))
        if self.center != "auto":
            return self
        center, found = nuisance.find(data, self.band.order, partial(self._unscaled, data))
        return replace(self, center=center, nuisance=found)

    def _unscaled(self, data: Observations, center: str, found: Nuisance) -> Array:
        values = replace(self, center=center, nuisance=found).learn_centring(data).residuals(data)
        return values / np.maximum(np.fmax.reduce(np.abs(values), axis=0), 1e-300)

    def locate(self, data: Observations, row: int) -> str:
        relation = "at" if data.source[row] >= 0 else "just after"
        return f"replicate {data.replicate[row]} {relation} time {data.layout.times[data.time[row]]}"

    def needs_em(self, data: Observations) -> bool:
        return data.n_missing > 0 or self.nuisance.levels

    def size(self, data: Observations) -> float:
        return float(np.count_nonzero(data.before >= self.n_given))

    def divisor(self, data: Observations) -> float:
        """The windows that hold something, less what the means and covariates use up."""
        shares = 1 / self._inflation(data) * ~np.isnan(data.values).all(axis=1)
        return float(shares[data.before >= self.n_given].sum() - len(data.layout.covariates))

    def n_values(self, data: Observations | None, n: float) -> float:
        return n * self.band.size * (1.0 if data is None else 1 - np.isnan(data.values[data.source >= 0]).mean())

    def _inflation(self, data: Observations) -> Array:
        """The factor by which centring on so few others has shrunk each row's variance."""
        sizes = nuisance.cells_of(data)[1] if self.center in ("time", "both") else np.zeros(len(data))
        return np.where(sizes > 1, sizes / np.maximum(sizes - 1, 1), 1.0)

    def learn_centring(self, data: Observations) -> Centring:
        centring = Centring.learn(data, self.center, self.margins, self.nuisance.trends, borrow=True)
        if centring.trend is not None and self.center == "variable" and self.nuisance.ridges is None:
            centring = nuisance.with_efficient_trend(centring, data)
        elif centring.trend is not None:
            centring = replace(centring, trend=replace(centring.trend, ridges=self.nuisance.ridges))
        if not self.nuisance.noisy_times or data.counts.max() < nuisance.FEWEST_SHARING:
            return centring
        return replace(centring, noise=nuisance.noise_of_times(data, centring.residuals(data)))

    def _residuals(self, data: Observations, centring: Centring) -> Array:
        return centring.residuals(data) * np.sqrt(self._inflation(data))[:, None]

    def moments(self, data: Observations, whole: Moments | None = None) -> Moments:
        require_memory(
            4 * self.band.width**2 + 3 * len(data) * self.band.width, f"A model of {self.band.size:,} variables"
        )
        centring, n = self.learn_centring(data), self.divisor(data)
        if n <= 0:
            raise ValueError(f"{len(data)} rows are too few: the lags, means and covariates use them all up.")
        residuals = self._residuals(data, centring)
        with np.errstate(over="ignore", invalid="ignore"):
            variances = np.nansum(residuals**2, axis=0)[None] / np.maximum(np.isfinite(residuals).sum(axis=0), 1)
        variances, flat = self._checked(variances, centring, data, whole)
        centring = replace(centring, scale=self._scale(variances), deviations=np.sqrt(variances[0]))
        residuals /= centring.scale
        variances = variances[0] / centring.scale[0] ** 2
        if self.needs_em(data):
            return self._first_guess(data, residuals, variances, centring, n)
        C = self.places.windows(gram(residuals, data, self.places.of(data), self.places.shape)) / self.size(data)
        C[np.diag_indices_from(C)] += np.tile(variances * flat[0], self.n_given + 1)
        return Moments(self._of_windows(C, data), n, centring)

    def _of_windows(self, C: Array, data: Observations | float) -> Likelihood:
        """For these data, or so many windows. Without lags, either likelihood is that of independent rows."""
        assert isinstance(self.band, Toeplitz)
        C = np.ascontiguousarray(C[-self.band.width :, -self.band.width :])
        count = self.size(data) if isinstance(data, Observations) else data
        if self.clusters is not None:
            labels = np.tile(self.clusters, self.band.order + 1)
            return ConditionalLikelihood(self.band, C * (labels[:, None] == labels), count, self.clusters)
        return self.likelihood_type(self.band, C, count) if self.band.order else JointLikelihood(self.band, C[None])

    def from_covariance(self, covariance: Array, n: float) -> Moments:
        p, width = self.band.n_variables, self.band.width
        starts = range(0, len(covariance) - width + 1, p)
        C = sum(covariance[start : start + width, start : start + width] for start in starts) / len(starts)
        variances = covariance.diagonal().reshape(-1, p).mean(axis=0, keepdims=True)
        centring = Centring("none", np.zeros((1, 1, p)), self._scale(variances), deviations=np.sqrt(variances[0]))
        units = np.tile(centring.scale[0], self.band.order + 1)
        return Moments(self._of_windows(C / np.outer(units, units), n * len(starts)), n * len(starts), centring)

    def _first_guess(
        self, data: Observations, residuals: Array, variances: Array, centring: Centring, n: float
    ) -> LatentMoments:
        """The moments expected of unrelated series, each with its own first-order persistence."""
        p, order, levels, spread = self.band.n_variables, self.n_given, None, np.zeros(self.band.n_variables)
        within = residuals
        if self.nuisance.levels:
            means = means_by(data.replicate, residuals, data.n_replicates)
            share = len(data) / (len(data) + data.n_replicates)
            spread = np.clip(share**2 * np.nan_to_num(means**2).mean(axis=0), 0.02 * variances, 0.98 * variances)
            within, levels = residuals - share * means[data.replicate], Levels(np.diag(spread), data.n_replicates)
        persistence, variances = 0.99 * nuisance.autocorrelation(data, within) * (order > 0), variances - spread
        slopes = np.hstack([np.zeros((p, p * order)), np.diag(persistence)])[:, p:]
        process = Autoregression(slopes, np.diag(1 / (variances * (1 - persistence**2))))
        initial, likelihood = process.stationary_covariance, self._of_windows(np.eye(self.band.width), data)
        start = LatentMoments(likelihood, n, replace(centring, levels=levels), initial, (initial, np.diag(spread)))
        guess = self._expect(data, start, process)[0]
        # Each series starts where any of its times might be.
        past = np.kron(np.eye(order), guess.likelihood.cliques()[0, -p:, -p:])
        if order == self.band.order:
            past = guess.likelihood.cliques()[0, : p * order, : p * order]
        return replace(guess, priors=(0.9 * past + 0.1 * initial, np.diag(spread)))

    def expected(self, data: Observations, moments: Moments, solution: Solution) -> tuple[Moments, float]:
        assert isinstance(moments, LatentMoments)
        assert solution.autoregression is not None
        return self._expect(data, moments, solution.autoregression.of_order(self.n_given))

    def _expect(
        self, data: Observations, moments: LatentMoments, process: Autoregression
    ) -> tuple[LatentMoments, float]:
        centring, places, size = moments.centring, self.places, self.size(data)
        density = Density.stationary(process, data, moments.initial, centring.levels)
        posterior = density.posterior(self._residuals(data, centring))
        products = gram(posterior.deviations, data, density.index, places.shape)
        total = density.deviance(posterior, products)
        products += posterior.covariance
        n_series = int(np.sum((data.before == 0) & (data.after >= self.n_given - 1)))
        initial, cost = _shrunk(places.starts(products), n_series, moments.priors[0], moments.initial)
        total += cost
        if centring.levels is not None:
            seen = posterior.levels.T @ posterior.levels
            sums, count = seen + posterior.level_covariance, data.n_replicates
            covariance, cost = _shrunk(sums, count, moments.priors[1], centring.levels.covariance)
            # A level that is hardly seen says little about the others.
            reliability = np.mean(seen.diagonal() / sums.diagonal())
            centring, total = replace(centring, levels=Levels(covariance, count * reliability**2)), total + cost
        likelihood = self._of_windows(places.windows(products) / size, data)
        return replace(moments, likelihood=likelihood, centring=centring, initial=initial), total / size

    def scores(self, data: Observations, moments: Moments, solution: Solution) -> Array:
        assert solution.autoregression is not None
        density = Density.stationary(solution.autoregression, data, levels=moments.centring.levels)
        rows = density.posterior(self._residuals(data, moments.centring)).deviations
        ends = np.flatnonzero(data.before >= self.n_given)
        windows = rows[ends[:, None] + np.arange(-self.band.order, 1)].reshape(len(ends), -1)
        weight, parts = data.n_replicates / len(ends), np.split(windows, np.searchsorted(ends, data.first_rows[1:-1]))
        return np.array(
            [moments.likelihood.score(solution, weight * part.T @ part, weight * len(part)) for part in parts]
        )

    @property
    def n_given(self) -> int:
        return max(self.given, self.band.order)


def _shrunk(sums: Array, count: int, prior: Array, current: Array) -> tuple[Array, float]:
    """The mode of a covariance under a weak inverse Wishart prior, and the prior's deviance at its `current` value."""
    if prior.size == 0:
        return prior, 0.0
    weight = 1 + len(prior) / 4
    cost = np.trace(np.linalg.solve(current, prior)) + dense_log_det(current) - dense_log_det(prior) - len(prior)
    return (sums + weight * prior) / (count + weight), float(weight * cost)
