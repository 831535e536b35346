"""What the data say: their centring, their number, and the covariance cells that a pattern needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sparseggm.core.pattern import Pattern
from sparseggm.data.centring import Centring
from sparseggm.data.margins import rank_correlation
from sparseggm.data.sample import Sample
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory

# S is divided by n, unless the means use up this share of the replicates.
_COSTLY_MEANS = 0.2


@dataclass(frozen=True, eq=False)
class Moments:
    """The strips of S on the penalised scale, the n by which it was divided, and the centring behind it."""

    covariance: Array
    n: float
    centring: Centring


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to get moments from a sample. Every fold and subsample applies it afresh.

    In a `dynamic` recipe each variable has one scale for all times, and means cost degrees of freedom. In
    a `grouped` one, groups of any size stand in the place of times.
    """

    pattern: Pattern
    center: str = "time"
    standardize: bool = True
    margins: str = "gaussian"
    dynamic: bool = False
    grouped: bool = False

    @property
    def uses_ranks(self) -> bool:
        return self.margins in ("spearman", "kendall")

    def moments(self, sample: Sample, whole: Moments | None = None) -> Moments:
        """Learn the moments. For part of a sample, `whole` lends its scale to variables that are flat there."""
        band = self.pattern.band
        require_memory(2 * band.n_cells, f"The covariance of {band.size:,} variables")
        centring = Centring.learn(sample, self.center, transform=self.margins != "gaussian")
        residuals, n = centring.residuals(sample), self.divisor(sample)
        if n <= 0:
            raise ValueError(f"{len(sample)} samples are too few: the means and covariates use them all up.")
        with np.errstate(over="ignore"):
            variances = self._mean_squares(residuals, sample) * sample.counts[:, None] / n
        flat = self._flat(variances, centring)
        if whole is None:
            self._refuse(flat, variances, sample)
        else:
            lent = self.pattern.band.diagonal(whole.covariance) * whole.centring.scale**2
            variances = np.where(flat, lent, variances)

        centring = replace(centring, scale=self._scale(variances))
        residuals /= centring.scale
        if self.uses_ranks:
            centring = replace(centring, scale=self.standard_deviations(variances))
            ranks = rank_correlation(residuals.reshape(len(sample), -1), self.margins)
            return Moments(band.from_dense(ranks), n, centring)
        if sample.n_missing:
            np.nan_to_num(residuals, copy=False)
        covariance = self.covariance(residuals, n)
        if sample.n_missing or flat.any():
            band.diagonal(covariance)[:] = variances / centring.scale**2
        return Moments(covariance, n, centring)

    def from_covariance(self, covariance: Array, n: float) -> Moments:
        band = self.pattern.band
        strips = band.from_dense(covariance)
        scale = self._scale(band.diagonal(strips))
        units = band.outer(np.broadcast_to(scale, band.shape[:2]))
        centring = Centring("none", np.zeros((1, 1, band.n_variables)), scale)
        return Moments(strips / np.where(units > 0, units, 1.0), n, centring)

    def covariance(self, residuals: Array, n: float) -> Array:
        """The strips of the residuals' second moment, with the divisor n."""
        strips = self.pattern.band.gram(residuals.reshape(len(residuals), -1))
        strips /= n
        return strips

    def divisor(self, sample: Sample) -> float:
        """The n of S and of the likelihood."""
        n = len(sample)
        n_means = len(np.unique(sample.batches)) * (self.center in ("time", "both"))
        spent = n_means if self.dynamic and not self.grouped and n_means >= _COSTLY_MEANS * n else 0
        return (n - spent) * sample.size / n - len(sample.layout.covariates) / sample.values.shape[1]

    def _mean_squares(self, residuals: Array, sample: Sample) -> Array:
        if not sample.n_missing:
            return np.einsum("ntp,ntp->tp", residuals, residuals) / np.maximum(sample.counts, 1)[:, None]
        residuals = sample.hide(residuals, np.nan)
        counts, sums = np.isfinite(residuals).sum(axis=0), np.nansum(residuals**2, axis=0)
        overall = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        return np.where(counts > 0, sums / np.maximum(counts, 1), overall * self.pattern.is_stationary)

    def _flat(self, variances: Array, centring: Centring) -> Array:
        """Where a parameter of the diagonal has no variance at all to go on."""
        pattern, band = self.pattern, self.pattern.band
        if pattern.ties is not None:
            classes = band.diagonal(pattern.ties)
            own = variances.sum(axis=0) > 0
            variances = np.bincount(classes.ravel(), variances.ravel())[classes] * own
        rounding = 1e-15 * np.nan_to_num(np.fmax.reduce(np.abs(centring.location), axis=0))
        return np.sqrt(variances) <= rounding * (centring.slopes is not None or self.center == "both")

    def _refuse(self, flat: Array, variances: Array, sample: Sample) -> None:
        # A static table that its structure cuts into times has a name for each time and variable.
        layout, names = sample.layout, sample.layout.variables
        if not np.isfinite(variances).all():
            name = names[np.flatnonzero(~np.isfinite(variances))[0] % len(names)]
            raise ValueError(f"Column {name!r} is too large to square: rescale it.")
        if not flat.any():
            return
        time, variable = np.argwhere(flat)[0]
        name = names[np.flatnonzero(flat)[0] % len(names)]
        always = flat[:, variable].all() or not self.dynamic
        seen = sample.values[:, slice(None) if always and self.dynamic else time, variable]
        if np.isnan(seen).all():
            fault = "is never observed"
        elif np.nanmin(seen) == np.nanmax(seen):
            fault = "is constant"
        else:
            fault = "is constant once it is centred"
        when = "" if always else f" {'in group' if self.grouped else 'at time'} {layout.times[time]}"
        remedy = "Remove it" if always or self.grouped else "Remove it, or make the diagonal of lag 0 stationary"
        raise ValueError(f"Column {name!r} {fault}{when}, so it has no variance to model. {remedy}.")

    def _scale(self, variances: Array) -> Array:
        return self.standard_deviations(variances) if self.standardize else np.ones((1, variances.shape[1]))

    def standard_deviations(self, variances: Array) -> Array:
        """The root of each variable's variance, pooled where variables or times must share a scale."""
        groups = self._scale_groups
        pooled = np.bincount(groups, variances.ravel()) / np.bincount(groups)
        return np.sqrt(pooled[groups]).reshape(variances.shape)[: 1 if self.dynamic else None]

    @cached_property
    def _scale_groups(self) -> Array:
        """Rows of Θ that must share a scale, so that ties are the same in the data's units."""
        band, ties = self.pattern.band, self.pattern.ties
        groups = np.arange(band.size) % (band.n_variables if self.dynamic else band.size)
        if ties is None:
            return groups
        cells, owners = self.pattern.entries(self.pattern.leaders)
        ends = groups[np.concatenate(band.positions(cells))]
        leaders_ends = np.concatenate([groups[end][owners] for end in band.positions(self.pattern.leaders)])
        differ = ends != leaders_ends
        if not differ.any():
            return groups
        links = coo_array((np.ones(differ.sum()), (ends[differ], leaders_ends[differ])), shape=2 * (groups.max() + 1,))
        return connected_components(links, directed=False)[1][groups]
