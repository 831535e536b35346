"""The network of a time course, within and across times."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from sparseggm.data.centring import CENTRES
from sparseggm.data.moments import Recipe
from sparseggm.data.sample import Layout, Sample
from sparseggm.data.tables import Roles, read_panel, refuse_infinities, tidy
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.forecast import forecast, forecast_table
from sparseggm.linalg.band import Array
from sparseggm.penalties import Fused, Group, Penalty
from sparseggm.structures import Dynamic, Lag, Structure

_SLOW_WIDTH = 1000


class DynamicGGM(GraphicalModel):
    """A sparse Markov model of a multivariate time course.

    `fit` takes a tidy table with a row for each replicate and time, in any order; an array of shape
    (replicates, times, variables); or one series of shape (times, variables). Matrices are time-major:
    variable i at time t has the index `t * n_variables + i`.

    Parameters
    ----------
    order
        Lags 0 to `order` have edges, the same at every time; or free to change, under a fused or group penalty.
    lags
        A `Lag` for each lag from 0, in place of `order`.
    time, replicate, batch
        The table's columns that hold them. Without `time`, the rows of each replicate are taken in order.
    center
        Which means to take out: "time" (each time's, so that shared trends make no edges), "variable"
        (one for each variable), "replicate" (each series' own), "both" (replicate and time), or "none".
        "auto" is "time" with replicates and "variable" without. Each batch has its own means.

    The other parameters and the attributes are those of `SparseGGM`.

    Examples
    --------
    >>> series = np.random.default_rng(0).standard_normal((400, 2))
    >>> series[1:, 1] += 0.8 * series[:-1, 0]
    >>> DynamicGGM().fit(series).edges()[["source", "target", "lag"]].to_numpy().tolist()
    [[0, 1, 1]]
    """

    _axis = "time"

    def __init__(
        self,
        alpha: Any = None,
        *,
        order: int = 1,
        lags: Sequence[Lag] | None = None,
        time: Hashable | None = None,
        replicate: Hashable | None = None,
        batch: Hashable | None = None,
        center: str = "auto",
        budget: float | None = None,
        criterion: Any = "ebic",
        gamma: float | None = None,
        cv: Any = 5,
        adaptive: bool | str = "auto",
        refit: bool | str = "auto",
        shrinkage: str = "lasso",
        penalty: Penalty | None = None,
        structure: Structure | None = None,
        weights: Any = None,
        non_negative: bool = False,
        constraints: Any = None,
        standardize: bool = True,
        margins: str = "gaussian",
        covariates: Sequence[Hashable] | None = None,
        missing: str = "fit",
        intervals: str | None = None,
        n_resamples: int = 200,
        level: float = 0.95,
        solver: str = "auto",
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def fit_covariance(self, covariance: Any, n: float, n_times: int) -> Self:
        """Fit to a time-major covariance over `n_times` times that came from n replicates."""
        return self._fit_covariance(covariance, n, n_times)

    def changes(self) -> pd.DataFrame:
        """What changed when: each edge that differs between two times, with its partial correlations."""
        return self.network_.changes()

    def sample(self, n: int = 1, random_state: Any = None) -> Any:
        """Draw n replicates: a tidy table if `time` is set, and else an array (n, times, variables)."""
        draws = self._draw(n, random_state)
        if self.time is None:
            return draws
        labels = pd.DataFrame(
            {self.replicate: range(n)} if self.replicate is not None else {"replicate": range(n)} if n > 1 else None,
            index=range(n),
        )
        if self.batch is not None:
            labels.insert(0, self.batch, "sampled")
        return tidy(draws, labels, self.time, self.network_.layout.times, self.network_.layout.variables)

    def forecast(self, history: Any, steps: int = 1, level: float | None = None) -> Any:
        """The conditional mean of the next `steps` times.

        One series gives an array (steps, variables), replicates give (replicates, steps, variables), and a
        table gives a tidy table. With a `level` such as 0.95 the result is (mean, lower, upper), which
        allows for the noise to come but not for error in the fit.
        """
        known = self.network_.layout
        if not isinstance(history, pd.DataFrame):
            cubes = forecast(self.network_, self._read(history, known)[0], steps, level, labelled=False)[0]
            results = [cube[0] if np.ndim(history) == 2 else cube for cube in cubes]
        else:
            results = forecast_table(self.network_, read_panel(history, self._roles, known), self.time, steps, level)
        return results[0] if level is None else tuple(results)

    @property
    def _roles(self) -> Roles:
        return Roles.of(self.time, self.replicate, self.batch, self.covariates)

    def _blocks(self, layout: Layout) -> tuple[Structure, str]:
        given = [part for part in getattr(self.structure, "parts", ()) if isinstance(part, Dynamic)]
        lags = given[0].lags if given and self.lags is None else self.lags
        chain = Dynamic(len(layout.variables), len(layout.times), lags, self.order)
        if lags is None and isinstance(self.penalty, Fused | Group):
            chain = Dynamic(chain.n_variables, chain.n_times, len(chain.lags) * [Lag("free", "free")])
        effects = [
            lag.network if lag.diagonal == lag.network else f"{lag.diagonal} diagonal and {lag.network} network"
            for lag in chain.lags
        ]
        detail = (
            effects[0] if len(set(effects)) == 1 else ", ".join(f"lag {h} {effect}" for h, effect in enumerate(effects))
        )
        return chain, f"Markov chain of order {len(effects) - 1}, {detail}"

    def _recipe(self, layout: Layout, center: str) -> Recipe:
        recipe = super()._recipe(layout, center)
        if recipe.pattern.band.width > _SLOW_WIDTH and recipe.pattern.band.order and recipe.pattern.ties is not None:
            warnings.warn(
                f"Tied lagged edges among {len(layout.variables):,} variables may take hours: "
                "the time grows with the cube "
                "of their number. Order 0, or the few hundred variables that matter most, takes seconds to minutes.",
                stacklevel=4,
            )
        return recipe

    def _center(self, sample: Sample) -> str:
        if self.center not in ("auto", *CENTRES):
            raise ValueError(f"center must be one of auto, {', '.join(CENTRES)}, not {self.center!r}.")
        sizes = np.bincount(sample.batches)
        center = ("time" if sizes.max() > 1 else "variable") if self.center == "auto" else self.center
        if center in ("time", "both") and sizes.min() == 1:
            subject = "The table" if self.batch is None else f"Batch {sample.layout.batches[sizes.argmin()]!r}"
            raise ValueError(
                f"{subject} has one replicate, which centring within each time would erase. Use center='variable'."
            )
        return center

    def _read(self, X: Any, known: Layout | None) -> tuple[Sample, Array]:
        if isinstance(X, pd.DataFrame):
            if known is not None and set(X.columns).isdisjoint(known.variables) and not self._roles.columns:
                return self._read(X.to_numpy(), known)
            panel = read_panel(X, self._roles, known)
            if known is None:
                self._set_features(list(X.columns))
            elif self.time is not None:
                panel = (
                    panel.aligned_to(known.times)
                    if self.network_.centring.by_time or not self.network_.declared.is_stationary
                    else panel
                )
            return panel.sample, np.stack([panel.replicate_of_row, panel.time_of_row])

        if known is None and self._roles.columns:
            raise ValueError(f"The columns {self._roles.columns} need a DataFrame, but the data are an array.")
        try:
            values = np.asarray(X, dtype=float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The data are not numeric: {error}.") from None
        if values.ndim not in (2, 3) or values.size == 0:
            raise ValueError(
                "An array must have the shape (replicates, times, variables) or (times, variables), "
                f"not {values.shape}."
            )
        refuse_infinities(values, range(values.shape[-1]))
        values = values.reshape(-1, *values.shape[-2:])
        n, n_times, p = values.shape
        if known is None:
            self._set_features(range(p))
        elif p != len(known.variables) or known.covariates:
            raise ValueError(
                f"The fit has {len(known.variables)} variables and {len(known.covariates)} covariates, "
                f"but the array has {p} columns."
            )
        layout = Layout(tuple(range(p)), tuple(range(n_times)))
        # Where the fit had several batches, an array belongs to none of them.
        batch = 0 if known is None or len(known.batches) == 1 else len(known.batches)
        return Sample(values, layout, np.full(n, batch)), np.indices((n, n_times)).reshape(2, -1)
