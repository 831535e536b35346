"""The network of a time course, within and across times."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sparseggm.data.design import ChainDesign, Design
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.windows import LARGEST_CLUSTER, WindowDesign
from sparseggm.estimators.base import ConvexModel
from sparseggm.estimators.chain import ChainNetwork
from sparseggm.estimators.course import TimeCourseModel
from sparseggm.estimators.network import Network
from sparseggm.estimators.parameters import NONE, estimator, instance_of, one_of, parameter, sequence_of
from sparseggm.estimators.stationary import StationaryNetwork
from sparseggm.selection.pilots import chain_pilot
from sparseggm.selection.tuning import Tuning
from sparseggm.structures import Dynamic, Lag
from sparseggm.structures.dynamic import LIKELIHOODS, uses_conditional

_SLOW_WIDTH = 1000


@estimator
class DynamicGGM(ConvexModel, TimeCourseModel):
    """A sparse Markov chain: partial correlations within and across times, given all the rest of the time course.

    A lagged edge is no effect: it is conditional on the future too, and can have the opposite sign. For effects, see
    `GraphicalVAR`. Matrices are time-major: variable i at time t has the index `t * n_variables + i`.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Wit and Abbruzzo (2015). Factorial graphical models for dynamic networks. Network Science 3, 37-57.

    Songsiri and Vandenberghe (2010). Topology selection in graphical models of autoregressive processes. Journal of
    Machine Learning Research 11, 2671-2705.

    Examples
    --------
    >>> series = np.random.default_rng(0).standard_normal((400, 2))
    >>> series[1:, 1] += 0.8 * series[:-1, 0]
    >>> DynamicGGM().fit(series).edges()[["source", "target", "lag"]].to_numpy().tolist()
    [[0, 1, 1]]
    """

    lags: Sequence[Lag] | None = parameter(
        None,
        sequence_of(instance_of(Lag, "a Lag"))._replace(words="a list of Lag objects") | NONE,
        "A `Lag` for each lag from 0, in place of `order`. Without it all effects are stationary, or under a fused or "
        "group penalty free.",
    )

    likelihood: str = parameter(
        "auto",
        one_of(*LIKELIHOODS),
        '"conditional": each time given the `order` before it. "joint": all times at once, with the ties taken '
        'literally at the ends, as in `solve`. "auto": conditional when every effect is the same at all times.',
    )

    def fit_covariance(self, covariance: Any, n: float, n_times: int) -> Self:
        """Fit to a covariance matrix over all the times.

        Parameters
        ----------
        covariance : DataFrame or array-like of shape (p * n_times, p * n_times)
            Time-major. A DataFrame lends the names of its first p columns.
        n : float
            The number of replicates behind it.
        n_times : int
            The number of times.

        Returns
        -------
        self
        """
        return self._fit_covariance(covariance, n, n_times)

    def changes(self) -> pd.DataFrame:
        """What changed when: each edge that differs between two consecutive times.

        Returns
        -------
        DataFrame
            With `source`, `target`, `lag`, `from_time`, `to_time`, the partial correlations `before` and `after`, and
            the kind of `change`.
        """
        return self.network_.changes()

    def _chain(self, layout: Layout) -> Dynamic:
        given = [part for part in getattr(self.structure, "parts", ()) if isinstance(part, Dynamic)]
        lags = given[0].lags if given and self.lags is None else self.lags
        if lags is None and self.penalty is not None and self.penalty.links_blocks:
            lags = (self.order + 1) * [Lag("free", "free")]
        return Dynamic(len(layout.variables), len(layout.times), lags, self.order)

    def _describe(self, design: Design, layout: Layout) -> str:
        effects = [
            lag.network if lag.diagonal == lag.network else f"{lag.diagonal} diagonal and {lag.network} network"
            for lag in self._chain(layout).lags
        ]
        detail = (
            effects[0] if len(set(effects)) == 1 else ", ".join(f"lag {h} {each}" for h, each in enumerate(effects))
        )
        text = f"Markov chain of order {len(effects) - 1}, {detail}"
        if not isinstance(design, WindowDesign):
            return text
        text += ", by its conditional likelihood"
        if design.clusters is not None:
            text += (
                f"; with so few transitions, edges are sought within {design.clusters.max() + 1} clusters of up to "
                f"{LARGEST_CLUSTER} correlated variables, and GraphicalVAR looks between them too"
            )
        return text

    def _design(self, layout: Layout, data: Observations | None) -> Design:
        chain = self._chain(layout)
        may_change = self.penalty is not None and self.penalty.links_blocks
        if uses_conditional(self.likelihood, chain.is_stationary and not may_change):
            given = (self.alpha, self.budget, self.penalty, self.constraints, self.structure, self.weights)
            is_plain = chain.lags == Dynamic(1, chain.n_times, order=chain.band.order).lags
            return replace(
                self._window_design(chain, layout), may_cluster=is_plain and all(each is None for each in given)
            )
        pattern = (chain & self._declared()).compile(chain.band.size, layout.variables)
        if pattern.band.width > _SLOW_WIDTH and pattern.band.order and pattern.ties is not None:
            warnings.warn(
                f"Tied lagged edges among {len(layout.variables):,} variables may take hours: the time grows with the "
                "cube of their number. The conditional likelihood, or GraphicalVAR, takes far less.",
                stacklevel=4,
            )
        return ChainDesign(pattern, self._center(data), bool(self.standardize), self.margins)

    def _center(self, data: Observations | None) -> str:
        if data is None:
            return "none"
        if self.center in ("level", "trend"):
            raise ValueError(f"center={self.center!r} needs the conditional likelihood.")
        if self.center != "auto" or np.bincount(data.batch[~data.follows]).max() == 1:
            return "variable" if self.center == "auto" else self.center
        self._require_shared_times(data)
        return "time"

    def _network_type(self, design: Design) -> type[Network]:
        return StationaryNetwork if isinstance(design, WindowDesign) else ChainNetwork

    def _tuning(self, design: Design) -> Tuning:
        return replace(super()._tuning(design), pilot=chain_pilot)
