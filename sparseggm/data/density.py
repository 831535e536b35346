"""The Gaussian density of some rows under a fit, and what it says about their missing values.

That is the E step of EM (Städler and Bühlmann 2012), and the basis of imputation, forecasts and held-out loss.
"""

from dataclasses import dataclass

import numpy as np

from sparseggm.core.solution import Solution
from sparseggm.data.centring import Centring
from sparseggm.data.observations import Observations, ranges
from sparseggm.linalg.band import Array
from sparseggm.linalg.envelope import Envelope
from sparseggm.runtime.jit import kernel
from sparseggm.runtime.memory import require_memory


@dataclass(frozen=True)
class Posterior:
    """Residuals with conditional means in their gaps, and the uncertainty that is left.

    `covariance` sums the conditional covariances over the rows that share a strip. `log_det` is that of the
    unknowns' conditional precision.
    """

    residuals: Array
    variances: Array
    covariance: Array
    log_det: float


@dataclass(frozen=True)
class Density:
    """The banded precision of all the rows at once: row r has the strip `strips[index[r]]`, within its series."""

    data: Observations
    strips: Array
    index: Array
    log_det: float

    @classmethod
    def of(cls, solution: Solution, data: Observations) -> "Density":
        counts = data.counts if solution.band.order == 0 else np.full(solution.band.n_times, data.counts.mean())
        return cls(data, solution.strips(), data.block, float(counts @ solution.log_dets))

    def quadratic_form(self, residuals: Array) -> float:
        products = self.strips * gram(residuals, self.data, self.index, self.strips.shape)
        return float(products.sum() + products[:, :, self.strips.shape[1] :].sum())

    def posterior(self, residuals: Array) -> Posterior:
        """Condition on the residuals that are not NaN."""
        filled, variances, covariance = np.nan_to_num(residuals), np.zeros(residuals.shape), np.zeros(self.strips.shape)
        rows, columns = np.nonzero(np.isnan(residuals))
        if len(rows) == 0:
            return Posterior(filled, variances, covariance, 0.0)
        _, p, width = self.strips.shape
        # Each gap meets the later ones within its strip's reach.
        last_rows = rows + np.minimum(self.data.after[rows], width // p - 1)
        sizes = np.searchsorted(rows, last_rows, side="right") - np.arange(len(rows))
        require_memory(6 * sizes.sum(), f"Filling {len(rows):,} gaps")
        starts, first = np.append(0, sizes.cumsum()), np.repeat(np.arange(len(rows)), sizes)
        cells = ((self.index[rows] * p + columns) * width - rows * p)[first]
        cells += (rows * p + columns)[ranges(np.arange(len(rows)), sizes)]

        gaps = Envelope(starts, self.strips.ravel()[cells])
        products = np.zeros((len(rows), 1))
        _multiply_at(self.strips, self.index, self.data.before, self.data.after, filled, rows, columns, products)
        filled[rows, columns], inverse = -gaps.solve(products)[:, 0], gaps.inverse()
        variances[rows, columns] = inverse[starts[:-1]]
        np.add.at(covariance.reshape(-1), cells, inverse)
        covariance[:, :, :p] += np.triu(covariance[:, :, :p], 1).mT
        return Posterior(filled, variances, covariance, gaps.log_det)


def gram(rows: Array, data: Observations, index: Array, shape: tuple[int, ...]) -> Array:
    """Strips of Σ x_r [x_r, x_{r+1}, ...]ᵀ, summed over the rows r with each index, and within their series."""
    n_strips, p, width = shape
    if shape == (1, p, p):
        return (rows.T @ rows)[None]
    order, strips = np.argsort(index, kind="stable"), np.zeros(shape)
    lags = np.arange(width // p)
    windows = rows[np.minimum(order[:, None] + lags, len(rows) - 1)]
    windows[data.after[order, None] < lags] = 0.0
    windows, bounds = windows.reshape(len(rows), width), np.searchsorted(index[order], np.arange(n_strips + 1)).tolist()
    for strip, start, stop in zip(strips, bounds, bounds[1:], strict=False):
        np.matmul(windows[start:stop, :p].T, windows[start:stop], out=strip)
    return strips


def deviance(solution: Solution, centring: Centring, data: Observations) -> float:
    """Twice the negative log-likelihood of the observed values, in the data's units."""
    residuals = centring.residuals(data)
    constant = (np.log(2 * np.pi * centring.units(data) ** 2) * ~np.isnan(residuals)).sum()
    if solution.band.shape == (1, *2 * residuals.shape[1:]) and solution.low_rank is None and not data.n_missing:
        # A large static model is cheaper kept sparse.
        quadratic = np.vdot(residuals.T, solution.sparse_precision() @ residuals.T)
        return float(constant + quadratic - len(data) * solution.log_det)
    density = Density.of(solution, data)
    posterior = density.posterior(residuals)
    return float(constant + density.quadratic_form(posterior.residuals) + posterior.log_det - density.log_det)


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
