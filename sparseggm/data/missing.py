"""Missing values given the observed ones: the E step of EM, and the basis of imputation."""

from dataclasses import dataclass, replace

import numpy as np

from sparseggm.data.moments import Moments, Recipe
from sparseggm.data.sample import Sample
from sparseggm.linalg.band import Array, Band
from sparseggm.linalg.factor import Factor

# The most numbers in one batch of small matrices.
_BATCH = 2**22


@dataclass(frozen=True)
class Completion:
    """Residuals with conditional means in their gaps, and the uncertainty that is left.

    `covariance` sums the conditional covariances over replicates, as strips. `log_det` sums logdet Θ_MM
    over each replicate's missing cells M.
    """

    residuals: Array
    variances: Array
    covariance: Array
    log_det: float


def complete(band: Band, precision: Array, residuals: Array) -> Completion:
    """Condition N(0, Θ⁻¹), given by its strips, on the residuals that are not NaN."""
    missing, filled = np.isnan(residuals), np.nan_to_num(residuals)
    variances, covariance, log_det = np.zeros_like(filled), np.zeros(band.shape), 0.0
    pull = -band.multiply(precision, filled) * missing
    if band.order > 0:
        for r in np.flatnonzero(missing.any(axis=(1, 2))):
            # Θ_MM, with the identity in place of the observed rows, has the same band.
            inside = band.outer(missing[r].astype(float))
            restricted = precision * inside
            band.diagonal(restricted)[~missing[r]] = 1.0
            factor = Factor(band, restricted)
            filled[r] += factor.solve(pull[[r]])[0] * missing[r]
            variances[r] = band.diagonal(factor.covariance) * missing[r]
            covariance += factor.covariance * inside
            log_det += factor.log_det
        return Completion(filled, variances, covariance, log_det)

    # Times are independent, so rows with equally many gaps are solved together.
    counts = missing.sum(axis=2)
    for count in np.unique(counts[counts > 0]):
        rows = np.argwhere(counts == count)
        for r, t in (part.T for part in np.array_split(rows, 1 + len(rows) * count**2 // _BATCH)):
            gaps = np.nonzero(missing[r, t])[1].reshape(-1, count)
            places, cells = ((r[:, None], t[:, None], gaps), (t[:, None, None], gaps[:, :, None], gaps[:, None]))
            inverses = np.linalg.inv(precision[cells])
            filled[places] = np.einsum("rij,rj->ri", inverses, pull[places])
            variances[places] = inverses.diagonal(axis1=1, axis2=2)
            np.add.at(covariance, cells, inverses)
            log_det -= np.linalg.slogdet(inverses)[1].sum()
    return Completion(filled, variances, (covariance + covariance.mT) / 2, float(log_det))


def expected_moments(recipe: Recipe, sample: Sample, moments: Moments, precision: Array) -> tuple[Moments, float]:
    """The moments expected under Θ, with better means, and what turns their loss into the observed one."""
    centring, band = moments.centring, recipe.pattern.band
    completion = complete(band, precision, centring.residuals(sample))
    shift = np.nan_to_num(centring.means(completion.residuals, sample))
    covariance = recipe.covariance(sample.hide(completion.residuals - shift[sample.batches]), moments.n)
    covariance += completion.covariance / sample.size
    n_missing = np.count_nonzero(completion.variances)
    centring = replace(centring, location=centring.location + shift * centring.scale)
    return Moments(covariance, moments.n, centring), (completion.log_det - n_missing) / sample.size
