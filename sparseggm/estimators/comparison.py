"""Fit several models to one table, and judge them all by the same criteria."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from sparseggm.data.density import deviance
from sparseggm.data.design import Design
from sparseggm.data.observations import Observations
from sparseggm.data.screening import screened
from sparseggm.data.tables import as_pandas_or_array
from sparseggm.data.windows import WindowDesign
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.course import TimeCourseModel
from sparseggm.estimators.dynamic import DynamicGGM
from sparseggm.estimators.static import SparseGGM
from sparseggm.estimators.var import GraphicalVAR
from sparseggm.runtime.progress import progress
from sparseggm.selection.criteria import make_criterion
from sparseggm.selection.search import Selection
from sparseggm.structures import Lag, Structure

# Effects that are free at each time are among the usual models only for a short design with enough replicates.
_MOST_FREE_TIMES, _FEWEST_FREE_REPLICATES = 16, 5
# The deviance by which the barrier of the conditional likelihood can set equal fits apart.
_CONDITIONAL_SLACK = 0.5


@dataclass(frozen=True)
class Comparison:
    """Several models of one table, as `compare` returns them. It prints as its table.

    Attributes
    ----------
    table : DataFrame
        A row for each model, best first by the first criterion, with `alpha`, `n_edges`, `df`, `log_likelihood`, the
        criteria and `winner`. Of models that fit equally well, the one that declares fewer parameters comes first.
    models : dict of str to estimator
        The fits, by name.
    winner : str
        The name in the first row.
    best : estimator
        Its fit.

    Examples
    --------
    >>> from sparseggm.structures import KnownZeros
    >>> X = np.random.default_rng(0).standard_normal((200, 3)).cumsum(axis=1)
    >>> comparison = compare(X, {"any graph": {}, "cut": KnownZeros([(0, 1)])})
    >>> comparison.winner, len(comparison.best.edges())
    ('any graph', 2)
    """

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
    models: Mapping[str, GraphicalModel | Structure | Mapping[str, Any]] | None = None,
    estimator: GraphicalModel | None = None,
    criteria: Sequence[str] = ("ebic", "bic", "aic"),
) -> Comparison:
    """Fit each model to X and tabulate the criteria, in the data's units; smaller is better.

    Models of a time course are judged on the same observations: those after the first k times of each series, for
    the highest order k of any conditional model. What `center="auto"` takes out is decided once for them all.

    Parameters
    ----------
    X : DataFrame or array-like
        The data.
    models : mapping or None, default=None
        By name: an estimator, or the structure or parameters by which a model differs from `estimator`. For a time
        course, None is independent times, and Markov chains and VARs of orders 1 and 2.
    estimator : estimator or None, default=None
        What the models share. None is `SparseGGM()`.
    criteria : sequence of str, default=("ebic", "bic", "aic")
        Any but "stars", which measures no fit. The first decides the winner.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sparseggm import DynamicGGM
    >>> series = np.random.default_rng(0).standard_normal((300, 3))
    >>> series[2:, 1] += 0.8 * series[:-2, 0]
    >>> compare(series, {"first": {"order": 1}, "second": {"order": 2}}, DynamicGGM()).winner
    'second'
    """
    estimator = SparseGGM() if estimator is None else estimator
    X = as_pandas_or_array(X, estimator._roles.columns)
    models = _usual_models(X, estimator) if models is None else models
    if not models or not criteria:
        raise ValueError("compare needs at least one model and one criterion.")
    if not all(make_criterion(name, gamma=0.5, cv=5).measures_fit for name in criteria):
        raise ValueError("compare cannot use 'stars', which measures no fit.")
    fitted = {}
    for name, model in models.items():
        changes = {"structure": model} if isinstance(model, Structure) else model
        fitted[name] = clone(changes) if isinstance(changes, GraphicalModel) else clone(estimator).set_params(**changes)
        fitted[name]._check_parameters()
    if not all(model._is_robust for model in fitted.values()):  # All must see the same data.
        for model in fitted.values():
            model.robust = model.robust != "auto" and model.robust
    prepared = {name: model._prepare(X) for name, model in fitted.items()}
    rows, preparations = {}, set()
    designs, (_, given, found) = _alike([each[:2] for each in prepared.values()]), next(iter(prepared.values()))
    # Normal scores depend on the centring, so the first model's serve them all.
    scored, found = screened(designs[0], given, found, scores=True)
    for (name, model), design in progress(zip(fitted.items(), designs, strict=True), "models", total=len(fitted)):
        started, (_, data, screening) = model._begin(), prepared[name]
        if np.array_equal(data.values, given.values, equal_nan=True):
            data, screening = replace(data, values=scored.values), replace(screening, skewed=found.skewed)
        task, layout = model._pose(design, data, screening, scores=False)
        data = task.observations("compare")
        n_seen = np.count_nonzero(~np.isnan(data.values[data.before >= design.given]))
        preparations.add(
            (design.center, design.margins, layout.covariates, n_seen, task.screening.is_applied, *screening.skewed)
        )
        if len(preparations) > 1:
            raise ValueError(
                f"Model {name!r} centres, transforms or counts the data differently, so it cannot be compared."
            )
        rows[name] = _row(model, model._fit_task(task, layout, started), criteria)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    # Nested models can reach the same fit. Within the solvers' tolerance, the smaller one wins.
    first = make_criterion(criteria[0], gamma=0.5, cv=5)
    slack = max(2 * task.tol * task.moments.n, _CONDITIONAL_SLACK * (design.given > 0)) / first.deviance_per_unit(task)
    values = table[first.name].clip(lower=table[first.name].min() + slack)
    table = table.iloc[np.lexsort([[fit.network_.declared.n_parameters for fit in fitted.values()], values])]
    return Comparison(table.assign(winner=np.arange(len(table)) == 0), fitted)


def named_models(names: Sequence[str], estimator: GraphicalModel) -> dict[str, GraphicalModel]:
    """Models like `estimator`, by readable names, from "markov1", "var2" or effects such as "stationary/free"."""
    models: dict[str, GraphicalModel] = {}
    for name in names:
        match = re.fullmatch(r"(markov|var)[ :]?(\d+)", name.strip().lower())
        kind: Any = GraphicalVAR if match and match[1] == "var" else DynamicGGM
        own, defaults = kind().get_params(), type(estimator)().get_params()
        shared = {key: value for key, value in estimator.get_params().items() if value is not defaults[key]}
        if stray := shared.keys() - own.keys():
            raise ValueError(f"{kind.__name__} has no {min(stray)}, so name the models to compare.")
        model = kind(**shared)
        if match is None:
            models[f"Markov, {name}"] = model.set_params(lags=[Lag.parse(text) for text in name.split("/")])
        else:
            label = f"{'VAR' if kind is GraphicalVAR else 'Markov'}, order {int(match[2])}"
            models[label if int(match[2]) else "independent times"] = model.set_params(order=int(match[2]))
    return models


def _usual_models(X: Any, estimator: GraphicalModel) -> dict[str, GraphicalModel]:
    if not isinstance(estimator, TimeCourseModel):
        raise ValueError("Name the models to compare, or give an estimator for a time course.")
    data = clone(estimator)._read(X, None)
    orders = range(1, min(data.before.max(), 2) + 1)
    names = ["markov0", *(f"{kind}{order}" for kind in ("markov", "var") for order in orders)]
    is_complete = data.counts.min() == data.n_replicates == np.count_nonzero(~data.follows) and not data.n_missing
    has_replicates = np.bincount(data.batch[~data.follows]).min() >= _FEWEST_FREE_REPLICATES
    is_free = is_complete and has_replicates and 1 < len(data.counts) <= _MOST_FREE_TIMES
    return named_models(names + ["free/free"] * bool(is_free and estimator.center not in ("level", "trend")), estimator)


def _alike(prepared: list[tuple[Design, Observations]]) -> list[Design]:
    """The designs, with one choice of what to take out, and conditioned on the same first times."""
    windows = [(design, data) for design, data in prepared if isinstance(design, WindowDesign)]
    if not windows:
        return [design for design, _ in prepared]
    highest, data = max(windows, key=lambda each: each[0].band.order)
    decided = highest.with_nuisance(highest.arrange(data))
    # A joint model has no choice but the means of each time.
    center = next((design.center for design, _ in prepared if not isinstance(design, WindowDesign)), decided.center)
    shared: dict[str, Any] = {
        "center": center if highest.center == "auto" else decided.center,
        "nuisance": decided.nuisance,
    }
    return [
        replace(
            design,
            given=highest.band.order,
            **shared if isinstance(design, WindowDesign) and design.center == highest.center else {},
        )
        for design, _ in prepared
    ]


def _row(model: GraphicalModel, selection: Selection, criteria: Sequence[Any]) -> dict[str, float]:
    fit = selection.unshrunk or selection.fit
    design, data = fit.task.design, fit.task.observations("compare")
    # Ties can change the scale on which a model is fitted.
    own = fit.deviance + 2 * fit.n * np.log(np.broadcast_to(fit.moments.centring.scale, design.band.shape[:2])).sum()
    common, centring, log_2pi = own, fit.moments.centring, np.log(2 * np.pi)
    if design.given or isinstance(design, WindowDesign):
        common = deviance(fit.solution, centring, data, design.given)
        common -= log_2pi * np.count_nonzero(~np.isnan(data.values[data.before >= design.given]))
    row = {"alpha": selection.alpha, "n_edges": fit.n_edges, "df": fit.df, "log_likelihood": -common / 2}
    for name in criteria:
        criterion = make_criterion(name, gamma=0.5 if model.gamma is None else model.gamma, cv=model.cv)
        value = criterion.scorer(fit.task, model._tuning(design))({selection.alpha: fit})[0]
        if not criterion.per_replicate:
            value += common - fit.deviance
        elif criterion.is_in_sample and design.given:  # Its optimism is kept, and its loss is that of the same rows.
            optimism = (value - (own / fit.n + log_2pi * design.band.size) / 2) * design.size(data)
            value = (deviance(fit.solution, centring, data, design.given) / 2 + optimism) / design.held_out_size(data)
        row[criterion.name] = value
    return row
