"""The effects of a time course's past, and the network of what they leave."""

from dataclasses import replace

import numpy as np

from sparseggm.core.var import VarLikelihood
from sparseggm.data.design import Design
from sparseggm.data.observations import Layout, Observations
from sparseggm.estimators.course import TimeCourseModel
from sparseggm.estimators.network import Network
from sparseggm.estimators.parameters import estimator
from sparseggm.estimators.stationary import VarNetwork
from sparseggm.selection.pilots import stepwise_pilot
from sparseggm.selection.tuning import Tuning
from sparseggm.structures import Dynamic


@estimator
class GraphicalVAR(TimeCourseModel):
    """A vector autoregression with sparse coefficients, whose innovations have a sparse precision matrix.

    An edge of lag 1 or more is an effect: its source helps to predict its target, given the rest of the past. An edge
    of lag 0 is a partial correlation between two variables at one time, given the past and the other variables.

    The penalty is alpha · (Σ_{i≠j} w |K_ij| + 2 Σ w |A_ij|), where K is `innovation_precision_` and A is
    `coefficients_`, both on the correlation scale. The problem is convex in each and not in both. So `dual_gap_`
    bounds what is left to gain in A for this K, plus what is left to gain in K for this A.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Abegaz and Wit (2013). Sparse time series chain graphical models for reconstructing genetic networks.
    Biostatistics 14, 586-599.

    Epskamp, Waldorp, Mõttus and Borsboom (2018). The Gaussian graphical model in cross-sectional and time-series
    data. Multivariate Behavioral Research 53, 453-480.

    Examples
    --------
    >>> series = np.random.default_rng(0).standard_normal((400, 2))
    >>> series[1:, 1] += 0.8 * series[:-1, 0]
    >>> GraphicalVAR().fit(series).coefficients_.round(1)
    array([[[0. , 0. ],
            [0.8, 0. ]]])
    """

    def _design(self, layout: Layout, data: Observations | None) -> Design:
        design = self._window_design(Dynamic(len(layout.variables), len(layout.times), order=self.order), layout)
        p, ties = len(layout.variables), design.pattern.ties
        if ties is not None and ((ties % design.band.width < p) != (np.arange(design.band.width) < p)).any():
            raise ValueError("An effect of the past cannot be tied to an edge within a time.")
        return replace(design, likelihood_type=VarLikelihood)

    def _describe(self, design: Design, layout: Layout) -> str:
        return f"graphical VAR of order {design.band.order}"

    def _network_type(self, design: Design) -> type[Network]:
        return VarNetwork

    def _tuning(self, design: Design) -> Tuning:
        return replace(super()._tuning(design), pilot=stepwise_pilot)
