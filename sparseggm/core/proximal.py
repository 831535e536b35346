"""The proximal map of the L1 penalty and a second one together, which is half of a step of ADMM.

It has no closed form, so each step takes a few passes over it, from where the last left off.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from sparseggm.core.pattern import Pattern
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array

_PASSES = 4


@dataclass(frozen=True, eq=False)
class SoftThreshold:
    """The L1 penalty's proximal map, for distances measured on the correlation scale."""

    pattern: Pattern
    slopes: tuple[Array, Array]
    deviations: Array

    @cached_property
    def units(self) -> Array:
        band = self.pattern.band
        return band.outer(np.tile(self.deviations, band.n_times))

    @cached_property
    def curvatures(self) -> Array:
        return self.pattern.gather(self.units**2)

    def correlate(self, target: Array) -> Array:
        """The linear term of the distance to `target`, for each parameter."""
        return self.pattern.gather(target * self.units)

    def __call__(self, linear: Array, rho: float) -> Array:
        above, below = self.slopes
        return (linear - np.minimum(np.maximum(linear, -below / rho), above / rho)) / self.curvatures


class ProximalStep(ABC):
    """The nearest Θ(β) - L to a target, under both penalties. `memory` carries the passes from step to step.

    Each step leaves its `parameters`, the second penalty's argument `z`, and any `multiplier`.
    """

    parameters: Array
    z: Array
    multiplier: Array | None = None

    @abstractmethod
    def recall(self, start: Solution | None, rho: float) -> Array:
        """The memory with which to go on from `start`."""

    @abstractmethod
    def rescaled(self, memory: Array, factor: float) -> Array:
        """The memory for a rho that is `factor` times as large."""

    @abstractmethod
    def __call__(self, target: Array, memory: Array, rho: float) -> tuple[Array, Array]:
        """The nearest strips, on the correlation scale, and the next memory."""


class DualAscent(ProximalStep):
    """For a penalty on z = Dβ. The memory is its multiplier, and a pass is a step of proximal gradient ascent."""

    def __init__(
        self, lasso: SoftThreshold, D: sparse.csr_array, groups: Array, prox: Callable[[Array, Array], Array]
    ) -> None:
        self.lasso, self.D, self.DT, self.prox = lasso, D, D.T.tocsr(), prox
        # Gershgorin's bound on each group's curvature.
        bounds = abs(D) @ (abs(self.DT) @ np.ones(D.shape[0]) / lasso.curvatures)
        curvatures = np.full(groups.max(initial=0) + 1, np.finfo(float).eps * bounds.max(initial=1e-100))
        np.maximum.at(curvatures, groups, bounds)
        self.curvatures = curvatures[groups]
        self.lengths = np.sqrt(self.curvatures)
        # Where no two rows share a parameter, one pass is as good as many.
        self.n_passes = _PASSES if np.diff(self.DT.indptr).max() > 1 else 1

    def recall(self, start: Solution | None, rho: float) -> Array:
        return (0.0 if start is None or start.multiplier is None else start.multiplier) * self.lengths / rho

    def rescaled(self, memory: Array, factor: float) -> Array:
        return memory / factor

    def __call__(self, target: Array, memory: Array, rho: float) -> tuple[Array, Array]:
        linear, steps, scaled = self.lasso.correlate(target), self.curvatures / rho, memory / self.lengths
        for _ in range(self.n_passes):
            point = self.curvatures * scaled + self.D @ self.lasso(linear - self.DT @ scaled, rho)
            self.z = self.prox(point, steps)
            scaled = (point - self.z) / self.curvatures
        self.parameters, self.multiplier = self.lasso(linear - self.DT @ scaled, rho), rho * scaled
        return self.lasso.pattern.scatter(self.parameters) * self.lasso.units, scaled * self.lengths
