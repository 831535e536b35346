"""Fit several models to one table, and judge them all by the same criteria."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.static import SparseGGM
from sparseggm.selection.search import value_of
from sparseggm.selection.tuning import with_strength
from sparseggm.structures import Structure


@dataclass(frozen=True)
class Comparison:
    """`table` has a row for each model, best first by the first criterion. `models` holds the fits."""

    table: pd.DataFrame
    models: dict[str, GraphicalModel]

    @property
    def winner(self) -> str:
        return str(self.table.index[0])

    @property
    def best(self) -> GraphicalModel:
        return self.models[self.winner]

    def __repr__(self) -> str:
        return self.table.to_string()

    def _repr_html_(self) -> str:
        return self.table.to_html()


def compare(
    X: Any,
    models: Mapping[str, GraphicalModel | Structure | Mapping[str, Any]],
    estimator: GraphicalModel | None = None,
    criteria: Sequence[str] = ("ebic", "bic", "aic"),
) -> Comparison:
    """Fit each model to X and tabulate the criteria, in the data's units; smaller is better.

    Parameters
    ----------
    models
        By name: an estimator, or the structure or parameters by which a model differs from `estimator`.
    estimator
        What the models share; `SparseGGM()` by default.
    criteria
        Any but "stars", which measures no fit. The first decides the winner.

    Examples
    --------
    >>> from sparseggm import DynamicGGM
    >>> series = np.random.default_rng(0).standard_normal((300, 3))
    >>> series[2:, 1] += 0.8 * series[:-2, 0]
    >>> compare(series, {"first": {"order": 1}, "second": {"order": 2}}, DynamicGGM()).winner
    'second'
    """
    if not models or not criteria or "stars" in criteria:
        raise ValueError("compare needs at least one model and one criterion, and cannot use 'stars'.")
    rows, fitted, preparations = {}, {}, set()
    for name, model in models.items():
        if not isinstance(model, GraphicalModel):
            changes = {"structure": model} if isinstance(model, Structure) else model
            model = clone(SparseGGM() if estimator is None else estimator).set_params(**changes)
        fitted[name] = model = clone(model)
        started = time.perf_counter()
        task, plan = model._pose(X)
        preparations.add((task.recipe.center, task.recipe.margins, task.moments.n, task.problem.band.size))
        if len(preparations) > 1:
            raise ValueError(
                f"Model {name!r} centres or transforms the data differently, so its likelihood cannot be compared."
            )
        choice = model._fit_task(task, plan, started)
        task = with_strength(task, model._request(model.network_.layout, task), choice.strength)
        rows[name] = {"alpha": choice.alpha, "n_edges": choice.fit.n_edges, "df": choice.fit.df}
        # Ties can change the scale on which a model is fitted.
        units = 2 * choice.fit.n * np.log(model.network_.scale).sum()
        rows[name]["log_likelihood"] = choice.fit.log_likelihood - units / 2
        for criterion in criteria:
            value = value_of(
                task, replace(plan, criterion=criterion, gamma=0.5 if model.gamma is None else plan.gamma), choice
            )
            rows[name][criterion] = value + (0 if criterion in ("cv", "klcv") else units)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    # Nested models can reach the same fit. Within the solvers' tolerance, the smaller one wins.
    slack = 2 * task.tol * (1 if criteria[0] in ("cv", "klcv") else task.moments.n)
    values = table[criteria[0]].clip(lower=table[criteria[0]].min() + slack)
    table = table.iloc[np.lexsort([[fit.network_.declared.n_parameters for fit in fitted.values()], values])]
    return Comparison(table.assign(winner=np.arange(len(table)) == 0), fitted)
