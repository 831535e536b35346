"""Fit several models to one table, and judge them all by the same criteria."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.static import SparseGGM
from sparseggm.selection.criteria import make_criterion
from sparseggm.selection.search import Selection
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
    if not models or not criteria:
        raise ValueError("compare needs at least one model and one criterion.")
    if not all(make_criterion(name, gamma=0.5, cv=5).measures_fit for name in criteria):
        raise ValueError("compare cannot use 'stars', which measures no fit.")
    rows, fitted, preparations = {}, {}, set()
    for name, model in models.items():
        if not isinstance(model, GraphicalModel):
            changes = {"structure": model} if isinstance(model, Structure) else model
            model = clone(SparseGGM() if estimator is None else estimator).set_params(**changes)
        fitted[name] = model = clone(model)
        started = model._begin()
        task, layout = model._pose(X)
        preparations.add((task.design.center, task.design.margins, task.moments.n, task.problem.band.size))
        if len(preparations) > 1:
            raise ValueError(
                f"Model {name!r} centres or transforms the data differently, so its likelihood cannot be compared."
            )
        rows[name] = _row(model, model._fit_task(task, layout, started), criteria)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    # Nested models can reach the same fit. Within the solvers' tolerance, the smaller one wins.
    first = make_criterion(criteria[0], gamma=0.5, cv=5)
    slack = 2 * task.tol * task.moments.n / first.deviance_per_unit(task)
    values = table[first.name].clip(lower=table[first.name].min() + slack)
    table = table.iloc[np.lexsort([[fit.network_.declared.n_parameters for fit in fitted.values()], values])]
    return Comparison(table.assign(winner=np.arange(len(table)) == 0), fitted)


def _row(model: GraphicalModel, selection: Selection, criteria: Sequence[Any]) -> dict[str, float]:
    fit = selection.fit
    # Ties can change the scale on which a model is fitted.
    units = 2 * fit.n * np.log(model.network_.scale).sum()
    row = {
        "alpha": selection.alpha,
        "n_edges": fit.n_edges,
        "df": fit.df,
        "log_likelihood": fit.log_likelihood - units / 2,
    }
    for name in criteria:
        criterion = make_criterion(name, gamma=0.5 if model.gamma is None else model.gamma, cv=model.cv)
        value = criterion.scorer(fit.task, model._tuning())({selection.alpha: fit})[0]
        row[criterion.name] = value + (0 if criterion.per_replicate else units)
    return row
