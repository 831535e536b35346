"""What the models of a time course share: the roles of its columns, forecasts and draws."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.utils.validation import validate_data

from sparseggm.data.centring import CENTRES
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.series import read_array, read_panel, tidy, with_roles_as_columns
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.chain import ChainNetwork
from sparseggm.estimators.parameters import COLUMN, NONE, estimator, one_of, parameter, whole_number


@estimator
class TimeCourseModel(GraphicalModel):
    """It takes a tidy table, an array (replicates, times, variables), or one series (times, variables)."""

    order: int = parameter(1, whole_number(0), "How many steps back edges reach.")
    time: Any = parameter(None, COLUMN | NONE, "The column of times. Without it, each series' rows are in order.")
    replicate: Hashable | None = parameter(None, COLUMN | NONE, "The column that says whose series a row belongs to.")
    batch: Hashable | None = parameter(
        None, COLUMN | NONE, "A column of labels. Each batch has its own means, and its replicates' labels may restart."
    )
    center: str = parameter("auto", one_of("auto", *CENTRES), "Which means to take out.")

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
        labels = pd.DataFrame({} if self.batch is None else {self.batch: "sampled"}, index=range(n))
        if self.replicate is not None or n > 1:
            labels["replicate" if self.replicate is None else self.replicate] = range(n)
        return tidy(draws, labels, self.time, layout.times, layout.variables)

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
        mean, or (mean, lower, upper) : DataFrame or ndarray
            One series gives the shape (steps, p), replicates give (replicates, steps, p), and a table a tidy table.
        """
        if not isinstance(steps, Integral) or steps < 1 or not (level is None or 0 < level < 1):
            raise ValueError("steps must be a positive whole number, and level must lie between 0 and 1.")
        network, data = self.network_, self._read(history, self.network_.layout)
        if data.covariates is not None:
            raise ValueError("A forecast would need the covariates' future. Add rows for those times, and use impute.")
        assert isinstance(network, ChainNetwork)
        sides = [0.0] if level is None else [0.0, -ndtri((1 + level) / 2), ndtri((1 + level) / 2)]
        results, times = network.forecast(data, steps, sides)
        if not isinstance(history, pd.DataFrame):
            results = [cube[0] if np.ndim(history) == 2 else cube for cube in results]
        else:
            last_rows = data.source[data.first_rows[1:] - 1]
            labels = with_roles_as_columns(history, self._roles)[self._roles.series].iloc[last_rows]
            name = "time" if self.time is None else self.time
            results = [tidy(cube, labels, name, times, network.layout.variables) for cube in results]
            results = [table.set_index("time").rename_axis(None) if self.time is None else table for table in results]
        return results[0] if level is None else tuple(results)

    def _read(self, X: Any, known: Layout | None) -> Observations:
        roles = self._roles
        if isinstance(X, pd.DataFrame) and (known is None or roles.columns or set(X.columns) & set(known.variables)):
            if known is None:
                self._set_features(list(X.columns))
            elif not roles.columns and set(X.columns) != set(known.variables):
                validate_data(self, X, reset=False, skip_check_array=True)
            return read_panel(X, roles, known)
        if known is None and roles.columns:
            raise ValueError(f"The columns {roles.columns} need a DataFrame, but the data are an array.")
        data = read_array(X, known, type(self).__name__)
        if known is None:
            self._set_features(data.layout.variables)
        return data
