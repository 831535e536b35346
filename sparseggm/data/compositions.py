"""Rows that are parts of a whole, such as proportions of taxa: their network is that of the unseen amounts.

The logarithms are known up to a shift of each row, which EM takes as missing (Fang, Huang, Zhao and Deng 2017).
Centred log-ratios alone would join every pair.
"""

from dataclasses import replace

import numpy as np

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.solution import Solution
from sparseggm.data.centring import Centring
from sparseggm.data.design import Design, Moments
from sparseggm.data.observations import Observations
from sparseggm.linalg.band import Array


class _ShiftedMoments(Moments):
    def parts(self) -> list[Array]:
        return [self.likelihood.moments]

    def with_parts(self, parts: list[Array]) -> "_ShiftedMoments":
        return replace(self, likelihood=self.likelihood.with_moments(parts[0]))


class CompositionDesign(Design):
    def needs_em(self, data: Observations) -> bool:
        return True

    def moments(self, data: Observations, whole: Moments | None = None) -> Moments:
        """With the shift that independent amounts would have."""
        seen = super().moments(data, whole)
        shift = 1 / seen.centring.scale[0]
        S = seen.likelihood.covariance + np.outer(shift, shift) / (shift**2 @ (1 / seen.likelihood.variances))
        return _ShiftedMoments(JointLikelihood(self.band, S), seen.n, seen.centring)

    def completed(self, data: Observations, centring: Centring, solution: Solution) -> Array:
        residuals, shift = centring.residuals(data), 1 / centring.scale[0]
        weights = solution.precision @ shift
        return residuals - np.outer(residuals @ weights / (weights @ shift), shift)

    def expected(self, data: Observations, moments: Moments, solution: Solution) -> tuple[Moments, float]:
        S, shift = moments.likelihood.covariance[0], 1 / moments.centring.scale[0]
        weights = solution.precision @ shift
        slopes, variance = weights / (weights @ shift), 1 / (weights @ shift)
        # Any earlier shift in S lies along `shift`, and is projected out with it.
        linked = S @ slopes - shift * (slopes @ S @ slopes + variance) / 2
        likelihood = JointLikelihood(self.band, (S - np.outer(shift, linked) - np.outer(linked, shift))[None])
        return replace(moments, likelihood=likelihood), likelihood.value(solution).loss - 1 - np.log(variance)
