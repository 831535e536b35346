"""The network of a time course, within and across times."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from sparseggm.data.design import ChainDesign, Design
from sparseggm.data.observations import Layout, Observations
from sparseggm.estimators.base import ConvexModel
from sparseggm.estimators.chain import ChainNetwork
from sparseggm.estimators.course import TimeCourseModel
from sparseggm.estimators.network import Network
from sparseggm.estimators.parameters import NONE, estimator, instance_of, parameter, sequence_of
from sparseggm.structures import Dynamic, Lag

_SLOW_WIDTH = 1000


@estimator
class DynamicGGM(ConvexModel, TimeCourseModel):
    """A sparse Markov model of a multivariate time course.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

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

    def _describe(self, layout: Layout) -> str:
        effects = [
            lag.network if lag.diagonal == lag.network else f"{lag.diagonal} diagonal and {lag.network} network"
            for lag in self._chain(layout).lags
        ]
        detail = (
            effects[0] if len(set(effects)) == 1 else ", ".join(f"lag {h} {each}" for h, each in enumerate(effects))
        )
        return f"Markov chain of order {len(effects) - 1}, {detail}"

    def _design(self, layout: Layout, data: Observations | None) -> Design:
        chain = self._chain(layout)
        pattern = (chain & self._declared()).compile(chain.band.size, layout.variables)
        if pattern.band.width > _SLOW_WIDTH and pattern.band.order and pattern.ties is not None:
            warnings.warn(
                f"Tied lagged edges among {len(layout.variables):,} variables may take hours: the time grows with the "
                "cube of their number. Order 0, or the few hundred variables that matter most, takes far less.",
                stacklevel=4,
            )
        return ChainDesign(pattern, self._center(data), bool(self.standardize), self.margins)

    def _center(self, data: Observations | None) -> str:
        if data is None:
            return "none"
        sizes = np.bincount(data.strata // len(data.layout.times))
        center = ("time" if sizes.max() > 1 else "variable") if self.center == "auto" else self.center
        if center in ("time", "both") and sizes.min() == 1:
            subject = "The table" if self.batch is None else f"Batch {data.layout.batches[sizes.argmin()]!r}"
            raise ValueError(
                f"{subject} has one replicate, which centring within each time would erase. Use center='variable'."
            )
        return center

    def _network_type(self, design: Design) -> type[Network]:
        return ChainNetwork
