"""What is taken out of the data before their covariance is computed, and how to put it back."""

from dataclasses import dataclass, replace

import numpy as np

from sparseggm.data.margins import NormalScores
from sparseggm.data.sample import Sample
from sparseggm.linalg.band import Array

CENTRES = {
    "time": "within each time",
    "variable": "each variable over all times",
    "replicate": "each replicate's series on its own mean",
    "both": "each replicate's series on its own mean, and then within each time",
    "none": "not at all",
}


@dataclass(frozen=True, eq=False)
class Centring:
    """A learned map from data to residuals of mean zero, on the scale on which they are penalised.

    Attributes
    ----------
    center
        A key of `CENTRES`.
    location
        Shape (batches, times or 1, variables); NaN where nothing was seen.
    scale
        Shape (times or 1, variables).
    slopes
        The regression on the covariates.
    """

    center: str
    location: Array
    scale: Array
    slopes: Array | None = None
    normal_scores: NormalScores | None = None

    @classmethod
    def learn(cls, sample: Sample, center: str, transform: bool = False) -> "Centring":
        """Learn everything but the scale, which is left at 1."""
        scores = NormalScores.learn(sample.hide(sample.values, np.nan)) if transform else None
        centring = cls(center, np.empty(0), np.ones((1, sample.values.shape[2])), normal_scores=scores)
        if sample.covariates is not None:
            centring = replace(centring, slopes=centring._regress(sample, sample.covariates))
        return replace(centring, location=centring.means(centring._adjusted(sample)[0], sample))

    @property
    def by_time(self) -> bool:
        return self.center in ("time", "both")

    def residuals(self, sample: Sample) -> Array:
        """The sample's standardised residuals; zero where nothing is present."""
        adjusted = self._adjusted(sample)[0]
        location, spread = self._location_of(sample, adjusted)
        residuals = adjusted - location
        residuals *= spread / self.scale
        return sample.hide(residuals)

    def restore(self, residuals: Array, sample: Sample) -> Array:
        """The inverse of `residuals`, for the replicates of `sample`."""
        adjusted, removed = self._adjusted(sample)
        location, spread = self._location_of(sample, adjusted)
        values = residuals * self.scale / spread + location + removed
        return values if self.normal_scores is None else self.normal_scores.backward(values)

    def means(self, values: Array, sample: Sample) -> Array:
        """The means that this kind of centring takes out, for each batch."""
        n_batches = max(len(sample.layout.batches), sample.batches.max() + 1)
        means = np.full((n_batches, values.shape[1] if self.by_time else 1, values.shape[2]), np.nan)
        values = sample.hide(values, np.nan)
        for batch in np.unique(sample.batches):
            members = values if n_batches == 1 else values[sample.batches == batch]
            means[batch] = _mean(members if self.by_time else members.reshape(-1, values.shape[2]))
        return np.zeros_like(means) if self.center in ("none", "replicate") else means

    def _adjusted(self, sample: Sample) -> tuple[Array, Array | float]:
        """The transformed values without the covariates' and the replicates' own share, and that share."""
        values = sample.values if self.normal_scores is None else self.normal_scores.forward(sample.values)
        removed: Array | float = 0.0
        if self.slopes is not None:
            removed = sample.covariates @ self.slopes
        if self.center in ("replicate", "both"):
            removed = removed + _own_means(values - removed, sample)
        return (values - removed if np.ndim(removed) else values), removed

    def _location_of(self, sample: Sample, adjusted: Array) -> tuple[Array, Array | float]:
        """Each replicate's means. A batch or time that was never seen is centred on itself, which shrinks it."""
        if len(self.location) == 1 and not sample.batches.any() and not np.isnan(self.location).any():
            return self.location, 1.0
        location = np.concatenate([self.location, np.full_like(self.location[:1], np.nan)])
        location = location[np.minimum(sample.batches, len(self.location))]
        unseen = sample.hide(np.isnan(location) & ~np.isnan(adjusted), False)
        own = self.means(adjusted, sample)[sample.batches]
        # Where a whole batch misses a value, the mean of the other batches stands in.
        location = np.where(np.isnan(location), np.where(np.isnan(own), _mean(self.location), own), location)
        if not (self.by_time and unseen.any()):
            return location, 1.0
        sizes = np.bincount(sample.batches)[sample.batches][:, None, None]
        if (unseen & (sizes == 1)).any():
            raise ValueError("A batch that the fit has not seen needs two replicates, to be centred on itself.")
        return location, np.where(unseen, np.sqrt(sizes / np.maximum(sizes - 1, 1)), 1.0)

    def _regress(self, sample: Sample, covariates: Array) -> Array:
        """Least squares of each variable on the covariates, both centred alike."""

        def centred(values: Array) -> Array:
            if self.center in ("replicate", "both"):
                values = values - _own_means(values, sample)
            values = values - self.means(values, sample)[sample.batches]
            return values.reshape(-1, values.shape[2]) if sample.present is None else values[sample.present]

        responses, design = centred(self._adjusted(sample)[0]), centred(covariates)
        units = np.maximum(np.abs(design).max(axis=0), np.finfo(float).tiny)
        slopes = np.linalg.lstsq(design / units, np.nan_to_num(responses))[0]
        for j in np.flatnonzero(np.isnan(responses).any(axis=0)):
            seen = np.isfinite(responses[:, j])
            with_intercept = np.column_stack([design[seen] / units, np.ones(seen.sum())])
            slopes[:, j] = np.linalg.lstsq(with_intercept, responses[seen, j])[0][:-1]
        return slopes / units[:, None]


def _own_means(values: Array, sample: Sample) -> Array:
    return np.nan_to_num(_mean(sample.hide(values, np.nan).swapaxes(0, 1)))[:, None]


def _mean(values: Array) -> Array:
    """The mean over the first axis, skipping NaN. It is exact for a constant, whose residuals are then 0."""
    anchor = np.fmax.reduce(values, axis=0)
    shifted = values - anchor
    missing = np.isnan(shifted)
    shifted[missing] = 0.0
    return anchor + shifted.sum(axis=0) / np.maximum(len(values) - missing.sum(axis=0), 1)
