"""What the models of a time course share: the roles of its columns, forecasts and draws."""

from collections.abc import Hashable
from itertools import chain
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.utils.validation import validate_data

from sparseggm.data.centring import CENTRES
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.series import read_array, read_panel, tidy, with_roles_as_columns
from sparseggm.data.steps import with_step
from sparseggm.data.tables import as_pandas_or_array
from sparseggm.data.windows import WindowDesign
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.chain import ChainNetwork
from sparseggm.estimators.parameters import COLUMN, NONE, Kind, estimator, one_of, parameter, sequence_of, whole_number
from sparseggm.estimators.static import SparseGGM
from sparseggm.linalg.band import Array
from sparseggm.structures import Dynamic


@estimator
class TimeCourseModel(GraphicalModel):
    """It takes a tidy table, an array (replicates, times, variables), or one series (times, variables)."""

    order: int = parameter(1, whole_number(0), "How many steps back edges reach.")
    time: Any = parameter(
        None,
        COLUMN | sequence_of(COLUMN) | NONE,
        "The column of times. Without it, an index of dates or clock times serves, or else each series' rows are in "
        "order. Several columns go coarsest first: quarters run on into the next year, and anything that does not, "
        "such as beeps within a day, makes segments.",
    )
    time_format: str | None = parameter(
        None,
        Kind("str", 'a format of strptime, such as "%d/%m/%Y"', lambda value: isinstance(value, str) and "%" in value)
        | NONE,
        'How the times, or the dates of the segments, are written, such as "%d/%m/%y". It is needed only where they '
        "have two readings, or none.",
    )
    segment: Hashable | None = parameter(
        None, COLUMN | NONE, "A column, such as the day, within which times restart. No lag crosses to the next one."
    )
    replicate: Hashable | None = parameter(None, COLUMN | NONE, "The column that says whose series a row belongs to.")
    batch: Hashable | None = parameter(
        None, COLUMN | NONE, "A column of labels. Each batch has its own means, and its replicates' labels may restart."
    )
    center: str = parameter(
        "auto",
        one_of("auto", *CENTRES, "level", "trend"),
        'What to take out first. "time": the mean of each time. "variable": one mean for each variable. "trend": a '
        'straight line. "level": a random intercept for each replicate. "replicate": each replicate\'s own mean, which '
        'biases short series. "both": that and "time". "auto": whichever of time means, trends, levels and noisy times '
        "the data show.",
    )

    _attributes: ClassVar[str] = (
        """
coefficients_ : ndarray of shape (order, p, p)
    `[h][i, j]` is the effect of variable j, h + 1 steps earlier, on variable i, in the data's units.
innovation_precision_ : ndarray of shape (p, p)
    The precision of a time given its past.
between_ : SparseGGM or None
    The network of the replicates' own levels, if they have any."""
        + GraphicalModel._attributes
    )

    @property
    def coefficients_(self) -> Array:
        return self._course.process.coefficients

    @property
    def innovation_precision_(self) -> Array:
        return self._course.process.precision

    @property
    def between_(self) -> SparseGGM | None:
        network, levels = self.network_, self.network_.centring.levels
        if levels is None:
            return None
        names, covariance = list(network.layout.variables), levels.covariance * np.outer(network.scale, network.scale)
        return SparseGGM(tol=self.tol).fit_covariance(pd.DataFrame(covariance, names, names), max(levels.n, 2.0))

    @property
    def _course(self) -> ChainNetwork:
        assert isinstance(self.network_, ChainNetwork)
        return self.network_

    def _window_design(self, blocks: Dynamic, layout: Layout) -> WindowDesign:
        pattern = (blocks & self._declared()).compile(blocks.band.size, layout.variables, stationary=True)
        return WindowDesign(pattern, self.center, bool(self.standardize), self.margins)

    def _require_shared_times(self, data: Observations) -> None:
        sizes = np.bincount(data.batch[~data.follows])
        if sizes.min() == 1:
            subject = "The table" if self.batch is None else f"Batch {data.layout.batches[sizes.argmin()]!r}"
            raise ValueError(
                f"{subject} has one replicate, which centring within each time would erase. Use center='variable'."
            )

    def sample(self, n: int = 1, random_state: Any = None) -> Any:
        """Draw from the fitted distribution, at the fit's times.

        Parameters
        ----------
        n : int, default=1
            The number of replicates.
        random_state : int, Generator or None, default=None
            None is the estimator's own.

        Returns
        -------
        DataFrame or ndarray of shape (n, times, p)
            A tidy table if `time` is set.
        """
        draws, layout = self._draw(n, random_state), self.network_.layout
        if self.time is None:
            return draws
        n_inner, time = max(len(layout.time_columns), 1), self._roles.time
        constant = [name for name in (self.batch, self.segment, *time[:-n_inner]) if name is not None]
        labels = pd.DataFrame({name: "sampled" if name == self.batch else 0 for name in constant}, index=range(n))
        if self.replicate is not None or n > 1:
            labels["replicate" if self.replicate is None else self.replicate] = range(n)
        return tidy(draws, labels, time[-n_inner:], layout.times, layout.variables)

    def forecast(self, history: Any, steps: int = 1, level: float | None = None) -> Any:
        """The conditional mean of the next times.

        Parameters
        ----------
        history : DataFrame or array-like
            As for `fit`.
        steps : int, default=1
            How many times to forecast.
        level : float, default=None
            Also give intervals, such as 0.95. They allow for the noise to come, and not for error in the fit.

        Returns
        -------
        DataFrame or ndarray
            The mean, or with `level` the tuple (mean, lower, upper).
            One series gives the shape (steps, p), replicates give (replicates, steps, p), and a table a tidy table.
        """
        if not isinstance(steps, Integral) or steps < 1 or not (level is None or 0 < level < 1):
            raise ValueError("steps must be a positive whole number, and level must lie between 0 and 1.")
        history = as_pandas_or_array(history, self._roles.columns)
        network, data = self._course, self._read_new(history)
        if data.covariates is not None:
            raise ValueError("A forecast would need the covariates' future. Add rows for those times, and use impute.")
        sides = [0.0] if level is None else [0.0, -ndtri((1 + level) / 2), ndtri((1 + level) / 2)]
        results, times = network.forecast(data, steps, sides)
        if not isinstance(history, pd.DataFrame):
            results = [cube[0] if np.ndim(history) == 2 else cube for cube in results]
        else:
            roles, n_inner = self._roles, max(len(network.layout.time_columns), 1)
            keys = [*roles.series, *roles.time[:-n_inner], *([] if roles.segment is None else [roles.segment])]
            labels = with_roles_as_columns(history, roles)[keys].iloc[data.source[data.first_rows[1:] - 1]]
            columns, variables = roles.time[-n_inner:] or ["time"], network.layout.variables
            results = [tidy(cube, labels, columns, list(chain(*times)), variables) for cube in results]
            results = [table if roles.time else table.set_index("time").rename_axis(None) for table in results]
        return results[0] if level is None else tuple(results)

    def _read(self, X: Any, known: Layout | None) -> Observations:
        roles = self._roles
        if isinstance(X, pd.DataFrame) and (known is None or roles.columns or set(X.columns) & set(known.variables)):
            if known is None:
                self._set_features(list(X.columns))
            elif not roles.columns and set(X.columns) != set(known.variables):
                validate_data(self, X, reset=False, skip_check_array=True)
            data = read_panel(X, roles, known, self.time_format)
            return data if known else self._checked(with_step(data))
        if known is None and roles.columns:
            raise ValueError(f"The columns {roles.columns} need a DataFrame, but the data are an array.")
        data = read_array(X, known, type(self).__name__)
        if known is None:
            self._set_features(data.layout.variables)
        return data if known else self._checked(with_step(data))

    def _checked(self, data: Observations) -> Observations:
        if self.center in ("time", "both"):
            self._require_shared_times(data)
        if self.center == "level" and data.n_replicates < 2:
            raise ValueError("center='level' needs two or more replicates.")
        return data
