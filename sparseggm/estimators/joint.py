"""The networks of several groups, which borrow strength from each other."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.data.sample import Layout, Sample
from sparseggm.data.tables import Roles, code_batches, numbers, split_columns, tidy
from sparseggm.estimators.base import GraphicalModel
from sparseggm.linalg.band import Array
from sparseggm.penalties import Fused, Penalty
from sparseggm.selection.task import Task
from sparseggm.selection.tuning import Request
from sparseggm.structures import Dynamic, Lag, Structure


class JointGGM(GraphicalModel):
    """One network for each group of a table's rows, such as cases and controls, fitted together.

    Each group is centred on its own means and counts by its size. Matrices are block diagonal, with the
    groups in sorted order; `groups_` lists them, and `precisions_` holds the blocks.

    Parameters
    ----------
    group
        The column of group labels.
    penalty
        `Fused()`, the default, makes edges equal across groups; `Group()` makes them present together.

    The other parameters and the attributes are those of `SparseGGM`.
    """

    _axis = "group"

    def __init__(
        self,
        alpha: Any = None,
        *,
        group: Hashable = "group",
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

    @property
    def groups_(self) -> list[Hashable]:
        return list(self.network_.layout.times)

    @property
    def precisions_(self) -> Array:
        """Shape (groups, variables, variables)."""
        return self.network_.in_data_units.strips()

    def differences(self) -> pd.DataFrame:
        """The edges that differ between two groups, with their partial correlation in each."""
        return self.network_.changes()

    def sample(self, n: int = 1, random_state: Any = None) -> pd.DataFrame:
        """Draw n rows for each group."""
        layout = self.network_.layout
        return tidy(
            self._draw(n, random_state), pd.DataFrame(index=range(n)), self.group, layout.times, layout.variables
        )

    def _blocks(self, layout: Layout) -> tuple[Structure, str]:
        return Dynamic(len(layout.variables), len(layout.times), [Lag("free", "free")]), "one network for each group"

    def _request(self, layout: Layout, task: Task) -> Request:
        request = super()._request(layout, task)
        return replace(request, penalty=request.penalty or Fused())

    def _read(self, X: Any, known: Layout | None) -> tuple[Sample, Array]:
        if not isinstance(X, pd.DataFrame):
            raise ValueError(f"JointGGM needs a DataFrame with the column {self.group!r}.")
        roles = Roles.of(batch=self.group, covariates=self.covariates)
        variables, covariates = split_columns(X, roles, known)
        groups, labels = code_batches(
            X[self.group], len(X), None if known is None else replace(known, batches=known.times)
        )
        sizes = np.bincount(groups, minlength=len(labels))
        if len(sizes) > len(labels):
            raise ValueError(f"The fit has no group {X[self.group].iloc[groups.argmax()]!r}.")
        if known is None:
            if len(sizes) < 2 or sizes.min() < 2:
                raise ValueError(f"Column {self.group!r} must hold two or more groups, each with two or more rows.")
            self._set_features(list(X.columns))
        # Groups stand side by side like times. A smaller one is spread evenly, so that every fold has some of it.
        rows = pd.Series(groups).groupby(groups).cumcount().to_numpy() * sizes.max() // sizes[groups]

        def arrange(table: pd.DataFrame) -> Array:
            cube = np.zeros((sizes.max(), len(labels), table.shape[1]))
            cube[rows, groups] = numbers(table)
            return cube

        present = np.zeros((sizes.max(), len(labels)), dtype=bool)
        present[rows, groups] = True
        layout = Layout(tuple(variables.columns), labels, covariates=tuple(covariates.columns))
        design = arrange(covariates) if roles.covariates else None
        return Sample(arrange(variables), layout, np.zeros(len(present), dtype=int), design, present), np.stack(
            [rows, groups]
        )
