"""The networks of several groups, which borrow strength from each other."""

from collections.abc import Hashable
from dataclasses import replace
from math import comb
from typing import Any

import pandas as pd

from sparseggm.data.design import Design, GroupDesign
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.series import tidy
from sparseggm.data.tables import read_rows
from sparseggm.estimators.base import ConvexModel
from sparseggm.estimators.network import GroupNetwork, Network
from sparseggm.estimators.parameters import COLUMN, estimator, parameter
from sparseggm.linalg.band import Array
from sparseggm.penalties import Fused, Penalty
from sparseggm.runtime.memory import require_memory
from sparseggm.structures import Dynamic, Lag


@estimator
class JointGGM(ConvexModel):
    """One network for each group of a table's rows, such as cases and controls, fitted together.

    Each group is centred on its own means and counts by its size. Matrices are block diagonal, with the groups in
    sorted order. The default `penalty`, `Fused()`, makes edges equal across groups; `Group()` makes them present
    together.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    groups_ : list
        The groups' labels.
    precisions_ : ndarray of shape (groups, p, p)
        The blocks of `precision_`.
    {attributes}

    References
    ----------
    Danaher, Wang and Witten (2014). The joint graphical lasso for inverse covariance estimation across multiple
    classes. Journal of the Royal Statistical Society B 76, 373-397.

    Examples
    --------
    >>> import numpy as np
    >>> table = pd.DataFrame(np.random.default_rng(0).standard_normal((400, 3)), columns=["a", "b", "c"])
    >>> table["group"] = np.repeat(["case", "control"], 200)
    >>> table["b"] += table["a"] * (table["group"] == "case")
    >>> JointGGM().fit(table).differences()[["source", "target", "change"]].to_numpy().tolist()
    [['a', 'b', 'lost']]
    """

    group: Hashable = parameter("group", COLUMN, "The column of group labels.")

    @property
    def groups_(self) -> list[Hashable]:
        return list(self.network_.layout.groups)

    @property
    def precisions_(self) -> Array:
        return self.network_.in_data_units.strips()

    def differences(self) -> pd.DataFrame:
        """The edges that differ between two groups.

        Returns
        -------
        DataFrame
            With `source`, `target`, `from_group`, `to_group`, the partial correlations `before` and `after`, and the
            kind of `change`.
        """
        return self.network_.changes()

    def sample(self, n: int = 1, random_state: Any = None) -> pd.DataFrame:
        """Draw from the fitted distribution.

        Parameters
        ----------
        n : int, default=1
            The number of rows for each group.
        random_state : int, Generator or None, default=None
            None is the estimator's own.

        Returns
        -------
        DataFrame
        """
        layout, rows = self.network_.layout, pd.DataFrame(index=range(n))
        return tidy(self._draw(n, random_state), rows, [self.group], layout.groups, layout.variables)

    def _design(self, layout: Layout, data: Observations | None) -> Design:
        blocks = Dynamic(len(layout.variables), len(layout.groups), [Lag("free", "free")])
        pattern = (blocks & self._declared()).compile(blocks.band.size, layout.variables)
        return GroupDesign(pattern, "time", bool(self.standardize), self.margins)

    def _describe(self, design: Design, layout: Layout) -> str:
        return "one network for each group"

    def _network_type(self, design: Design) -> type[Network]:
        return GroupNetwork

    def _coupling(self, design: Design, layout: Layout) -> Penalty:
        penalty, (n_groups, p, _) = self.penalty or Fused(), design.band.shape
        if isinstance(penalty, Fused):  # It has a term for each cell and pair of groups, of about 60 numbers.
            n_terms = comb(n_groups, 2) * comb(p + 1, 2)
            require_memory(60 * n_terms, f"Fusing every pair of the {n_groups:,} groups in column {self.group!r}")
        return replace(penalty, band=design.band, time_steps=None)

    def _read(self, X: Any, known: Layout | None) -> Observations:
        if not isinstance(X, pd.DataFrame) or self.group is None:
            raise ValueError(f"JointGGM needs a DataFrame with the column {self.group!r}.")
        data = read_rows(X, self._roles, known)
        if known is None:
            if len(data.counts) < 2 or data.counts.min() < 2:
                raise ValueError(f"Column {self.group!r} must hold two or more groups, each with two or more rows.")
            self._set_features(list(X.columns))
        return data
