"""The distribution of one time given those before it: x_t = A z_t + e_t.

z_t is the `order` times before t, the oldest first, and (z_t, x_t) is a *window*. With G = [-A, I], the innovation
e_t is G times the window, and its precision is K.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from sparseggm.linalg.band import Array, Toeplitz
from sparseggm.linalg.stein import Stein

# A process that is not stable starts as if its roots lay this far inside the unit circle.
_LEAST_DECAY = 1e-3
_MAX_HALVINGS = 50


@dataclass(frozen=True, eq=False)
class Autoregression:
    """`slopes` is A, and `precision` is K."""

    slopes: Array
    precision: Array

    @classmethod
    def of_chain(cls, band: Toeplitz, strip: Array, accuracy: float = 1e-16) -> "Autoregression":
        """The stable process whose endless chain has this precision: its spectral factor.

        Cyclic reduction (Meini 2002) marginalises every second stretch of `order` times, again and again, until the
        rest are independent to within `accuracy`. Raises `LinAlgError` unless the chain is positive definite.
        """
        p, q = band.n_variables, band.width - band.n_variables
        if q == 0:
            return cls(np.empty((p, 0)), strip)
        two = band.over(2 * band.order).to_dense(band.repeat(strip[None], 2 * band.order))
        first, middle, link = two[:q, :q].copy(), two[:q, :q].copy(), two[:q, q:]
        for _ in range(_MAX_HALVINGS):
            lower, failed = lapack.dpotrf(middle, lower=True)
            if failed:
                raise np.linalg.LinAlgError("The chain is not positive definite.")
            root = lapack.dtrtri(lower, lower=True)[0]
            forward, backward = root @ link, root @ link.T
            lost = backward.T @ backward
            first, middle, link = first - lost, middle - lost - forward.T @ forward, -backward.T @ forward
            if (lost.diagonal() <= accuracy * middle.diagonal()).all():
                break
        noise = np.linalg.inv(first)
        precision = first if q == p else np.linalg.inv(noise[:p, :p])
        return cls(-noise[:p] @ two[q:, :q], (precision + precision.T) / 2)

    @cached_property
    def noise(self) -> Array:
        """The innovations' covariance."""
        return np.linalg.inv(self.precision)

    @property
    def order(self) -> int:
        return self.slopes.shape[1] // len(self.precision)

    @property
    def coefficients(self) -> Array:
        """Shape (order, p, p), with the shortest lag first."""
        p = len(self.precision)
        return self.slopes.reshape(p, self.order, p).transpose(1, 0, 2)[::-1]

    @cached_property
    def whitener(self) -> Array:
        """G."""
        return np.hstack([-self.slopes, np.eye(len(self.precision))])

    @cached_property
    def window_precision(self) -> Array:
        return self.whitener.T @ (self.precision @ self.whitener)

    @cached_property
    def companion(self) -> Array:
        """The matrix that takes z_t to the mean of z_{t+1}."""
        p, side = self.slopes.shape
        return np.vstack([np.eye(side), self.slopes])[p:]

    @cached_property
    def stationary_covariance(self) -> Array:
        """Of `order` consecutive times (Lütkepohl 2005, section 2.1)."""
        p, side = self.slopes.shape
        noise, F = np.zeros((side, side)), self.companion
        if side == 0:
            return noise
        noise[-p:, -p:] = self.noise
        # No power of a matrix is smaller than that power of its spectral radius, so this test is cheap and safe.
        if len((stein := Stein(F, 1e-17)).powers) and np.vdot(stein.powers[-1], stein.powers[-1]) > 0.5:
            stein = Stein(F / max(1, np.abs(np.linalg.eigvals(F)).max() / (1 - _LEAST_DECAY)), 1e-17)
        covariance = stein.solve(noise)
        return (covariance + covariance.T) / 2

    def of_order(self, order: int) -> "Autoregression":
        """The same process, written with so many lags."""
        if order == self.order:
            return self
        return Autoregression(
            np.pad(self.slopes, [(0, 0), ((order - self.order) * len(self.precision), 0)]), self.precision
        )

    def rescaled(self, scale: Array) -> "Autoregression":
        """For the variables multiplied by `scale`."""
        slopes = self.slopes * scale[:, None] / np.tile(scale, self.order)
        return Autoregression(slopes, self.precision / np.outer(scale, scale))
