"""What is taken out of the data before their covariance is computed, and how to put it back."""

from dataclasses import dataclass, replace

import numpy as np

from sparseggm.data.margins import LogRatios, NormalScores, learn_transform
from sparseggm.data.observations import Observations, by_row, means_by, sums_by
from sparseggm.linalg.band import Array

CENTRES = {
    "time": "within each time",
    "variable": "each variable over all times",
    "replicate": "each replicate's series on its own mean",
    "both": "each replicate's series on its own mean, and then within each time",
    "none": "not at all",
}


@dataclass(frozen=True, eq=False)
class Trend:
    """A slope for each column of the observations' `elapsed` and each variable, about the `origin`.

    With `ridges`, of the same shape, each replicate also has a slope of its own, which is shrunk by them.
    """

    origin: Array
    slopes: Array
    ridges: Array | None = None


@dataclass(frozen=True, eq=False)
class Levels:
    """The covariance of the replicates' own levels, on the penalised scale, and the sample size that it is worth."""

    covariance: Array
    n: float


@dataclass(frozen=True, eq=False)
class Centring:
    """A learned map from data to residuals of mean zero, on the scale on which they are penalised.

    Attributes
    ----------
    center
        A key of `CENTRES`. "time" gives each block its own means, so it serves static and grouped data too.
    location
        Shape (batches, blocks or 1, variables); NaN where nothing was seen.
    scale
        Shape (blocks or 1, variables).
    slopes
        The regression on the covariates.
    noise
        For each time, a factor on `scale`.
    levels
        These stay in the residuals, since only the whole model can tell them from a persistent deviation.
    deviations
        The residuals' standard deviations in a stationary model, whatever `scale` is.
    """

    center: str
    location: Array
    scale: Array
    slopes: Array | None = None
    transform: NormalScores | LogRatios | None = None
    trend: Trend | None = None
    noise: Array | None = None
    levels: Levels | None = None
    deviations: Array | None = None

    @classmethod
    def learn(
        cls,
        data: Observations,
        center: str,
        margins: str = "gaussian",
        trends: tuple[bool, ...] = (),
        borrow: bool = False,
    ) -> "Centring":
        """Learn everything but the scale, which is left at 1.

        With `borrow`, a time with one row takes its mean from its neighbours, since its own would erase that row.
        """
        transform = learn_transform(margins, data.values)
        centring = cls(center, np.empty(0), np.ones((1, data.values.shape[1])), transform=transform)
        design = [] if data.covariates is None else [data.covariates]
        if any(trends):
            assert data.elapsed is not None
            design.append(data.elapsed * trends)
        if design:
            slopes = centring._regress(data, np.hstack(design))
            trend = Trend(design[-1].mean(axis=0), slopes[-len(trends) :]) if any(trends) else None
            centring = replace(
                centring, slopes=slopes[: design[0].shape[1]] if data.covariates is not None else None, trend=trend
            )
        adjusted = centring._adjusted(data)[0]
        location = centring.means(adjusted, data)
        if borrow and centring.by_time:
            cells = data.batch * location.shape[1] + data.time
            seen = sums_by(cells, np.isfinite(adjusted), location[:, :, 0].size).reshape(location.shape)
            for batch, variable in np.argwhere((seen < 2).any(axis=1) & (seen > 0).any(axis=1)):
                counts, means = seen[batch, :, variable], location[batch, :, variable]
                shared = np.flatnonzero(counts > 1)
                means[:] = np.interp(np.arange(len(means)), shared, means[shared]) if len(shared) else np.nanmean(means)
        return replace(centring, location=location)

    @property
    def is_regressed(self) -> bool:
        return self.slopes is not None or self.trend is not None

    @property
    def by_time(self) -> bool:
        return self.center in ("time", "both")

    def units(self, data: Observations) -> Array:
        """What each residual was divided by."""
        return by_row(self.scale, data.block) * (1.0 if self.noise is None else self.noise[data.time, None])

    def residuals(self, data: Observations) -> Array:
        adjusted = self._adjusted(data)[0]
        location, spread = self._expected(data, adjusted)
        residuals = adjusted - location
        residuals *= spread / self.units(data)
        return residuals

    def restore(self, residuals: Array, data: Observations) -> Array:
        """The inverse of `residuals`, for the rows of `data`."""
        adjusted, removed = self._adjusted(data)
        location, spread = self._expected(data, adjusted)
        values = residuals * (self.units(data) / spread)
        values += location + removed
        return self.untransformed(values)

    def untransformed(self, values: Array) -> Array:
        return values if self.transform is None else self.transform.backward(values)

    def means(self, values: Array, data: Observations) -> Array:
        """The means that this kind of centring takes out, in the shape of `location`."""
        shape = max(len(data.layout.batches), data.batch.max() + 1), len(data.layout.blocks) if self.by_time else 1
        if self.center in ("none", "replicate"):
            return np.zeros((*shape, values.shape[1]))
        return means_by(data.batch * shape[1] + data.block * self.by_time, values, shape[0] * shape[1]).reshape(
            *shape, -1
        )

    def _adjusted(self, data: Observations) -> tuple[Array, Array | float]:
        """The transformed values without the covariates' and the replicates' own share, and that share."""
        values = data.values if self.transform is None else self.transform.forward(data.values)
        removed: Array | float = 0.0
        if self.slopes is not None and data.covariates is not None:
            removed = np.nan_to_num(data.covariates) @ self.slopes
        if self.trend is not None:
            removed = removed + (data.elapsed - self.trend.origin) @ self.trend.slopes
        if self.center in ("replicate", "both"):
            removed = removed + _own_means(values - removed, data)
        return (values - removed if np.ndim(removed) else values), removed

    def _expected(self, data: Observations, adjusted: Array) -> tuple[Array, Array | float]:
        location, spread = self._location_of(data, adjusted)
        if self.trend is not None and self.trend.ridges is not None and data.elapsed is not None:
            for elapsed, ridges in zip(data.elapsed.T, self.trend.ridges, strict=True):
                location = location + own_lines(adjusted - location, data, elapsed, ridges)
        return location, spread

    def _location_of(self, data: Observations, adjusted: Array) -> tuple[Array, Array | float]:
        """Each row's means. A batch or time that was never seen is centred on itself, which shrinks it."""
        if data.batch.max() < len(self.location) and not np.isnan(self.location).any():
            return at_rows(self.location, data), 1.0
        unlisted = np.full((data.batch.max() + 1, *self.location.shape[1:]), np.nan)
        location = at_rows(np.concatenate([self.location, unlisted]), data)
        unseen = np.isnan(location) & ~np.isnan(adjusted)
        own = at_rows(self.means(adjusted, data), data)
        # Where a whole batch misses a value, the mean of the other batches stands in.
        others = means_by(np.zeros(len(self.location), int), self.location.reshape(len(self.location), -1), 1)
        others = by_row(others.reshape(self.location.shape[1:]), data.block)
        location = np.where(np.isnan(location), np.where(np.isnan(own), others, own), location)
        if not (self.by_time and unseen.any()):
            return location, 1.0
        cells = data.batch * len(data.layout.blocks) + data.block
        sizes = np.bincount(cells)[cells][:, None]
        if (unseen & (sizes == 1)).any():
            raise ValueError("A batch that the fit has not seen needs two replicates, to be centred on itself.")
        return location, np.where(unseen, np.sqrt(sizes / np.maximum(sizes - 1, 1)), 1.0)

    def _regress(self, data: Observations, covariates: Array) -> Array:
        """Least squares of each variable on the covariates, both centred alike."""

        def centred(values: Array) -> Array:
            if self.center in ("replicate", "both"):
                values = values - _own_means(values, data)
            return (values - at_rows(self.means(values, data), data))[data.source >= 0]

        responses, design = centred(self._adjusted(data)[0]), centred(covariates)
        units = np.maximum(np.abs(design).max(axis=0), np.finfo(float).tiny)
        slopes = np.linalg.lstsq(design / units, np.nan_to_num(responses))[0]
        for j in np.flatnonzero(np.isnan(responses).any(axis=0)):
            seen = np.isfinite(responses[:, j])
            with_intercept = np.column_stack([design[seen] / units, np.ones(seen.sum())])
            slopes[:, j] = np.linalg.lstsq(with_intercept, responses[seen, j])[0][:-1]
        return slopes / units[:, None]


def at_rows(means: Array, data: Observations) -> Array:
    """Each row's entry of an array in the shape of `Centring.location`."""
    return by_row(means.reshape(-1, means.shape[2]), data.batch * means.shape[1] + data.block * (means.shape[1] > 1))


def own_lines(values: Array, data: Observations, elapsed: Array, ridges: Array) -> Array:
    """Each replicate's ridge regression on `elapsed`, without its mean."""
    seen = np.isfinite(values)
    ramp = elapsed[:, None] - _own_means(np.where(seen, elapsed[:, None], np.nan), data)
    xx, xy = (sums_by(data.replicate, np.where(seen, ramp * part, 0.0), data.n_replicates) for part in (ramp, values))
    return ramp * (xy / (xx + ridges + 1e-300))[data.replicate]


def _own_means(values: Array, data: Observations) -> Array:
    return np.nan_to_num(means_by(data.replicate, values, data.n_replicates))[data.replicate]
