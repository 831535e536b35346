"""What the estimators share: fitting a sample, and everything that can be asked of the fit."""

import time
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sparseggm.core.problem import Problem
from sparseggm.core.validation import check_covariance, check_number
from sparseggm.data.margins import MARGINS
from sparseggm.data.missing import complete
from sparseggm.data.moments import Moments, Recipe
from sparseggm.data.sample import Layout, Sample
from sparseggm.data.suspects import SuspectColumnWarning, suspect_columns
from sparseggm.data.times import spacings
from sparseggm.estimators.network import Network
from sparseggm.estimators.summary import Summary, as_html, summarise
from sparseggm.linalg.band import Array
from sparseggm.penalties import Penalty
from sparseggm.runtime.seeds import generator
from sparseggm.runtime.threads import threads_for
from sparseggm.selection.plan import Plan
from sparseggm.selection.search import Choice
from sparseggm.selection.task import MAX_EM_STEPS, Task, held_out_loss
from sparseggm.selection.tuning import Request, tune, with_strength
from sparseggm.selection.uncertainty import Uncertainty, bootstrap, wald
from sparseggm.solvers import largest_alpha, warn_if_uncertified
from sparseggm.solvers.table import warn_uncertified
from sparseggm.structures import Structure
from sparseggm.structures.matrices import with_weights


class GraphicalModel(BaseEstimator):
    """A subclass says how its input becomes a sample, and which structure it adds."""

    _axis: str | None = None
    _network: Network

    alpha: Any
    budget: float | None
    criterion: Any
    gamma: float | None
    cv: Any
    adaptive: bool | str
    refit: bool | str
    shrinkage: str
    penalty: Penalty | None
    structure: Structure | None
    weights: Any
    non_negative: bool
    constraints: Any
    standardize: bool
    margins: str
    missing: str
    intervals: str | None
    n_resamples: int
    level: float
    solver: str
    tol: float
    n_jobs: int | None
    random_state: Any
    verbose: int

    def _store(self, parameters: dict[str, Any]) -> None:
        vars(self).update((name, value) for name, value in parameters.items() if name != "self")

    # What subclasses provide.

    def _read(self, X: Any, known: Layout | None) -> tuple[Sample, Array]:
        """The sample, and the replicate and time of each row of X: shape (2, rows)."""
        raise NotImplementedError

    def _blocks(self, layout: Layout) -> tuple[Structure, str]:
        """The structure that the estimator itself imposes, and the model's description."""
        raise NotImplementedError

    def _center(self, sample: Sample) -> str:
        return "time"

    # Fitting.

    def fit(self, X: Any, y: None = None, groups: Any = None) -> Self:
        """Fit the model. `y` is ignored. `groups` labels the rows that cross-validation must keep together."""
        started = time.perf_counter()
        task, plan = self._pose(X, groups)
        self._fit_task(task, plan, started)
        return self

    def _pose(self, X: Any, groups: Any = None) -> tuple[Task, Plan]:
        vars(self).pop("_network", None)
        sample, places = self._read(X, None)
        if self.missing not in ("fit", "error"):
            raise ValueError(f"missing must be 'fit' or 'error', not {self.missing!r}.")
        if sample.n_missing and self.missing == "error":
            replicate, time, variable = np.argwhere(sample.hide(np.isnan(sample.values), False))[0]
            where = (
                f"replicate {replicate} at {self._axis} {sample.layout.times[time]}"
                if self._axis
                else f"row {replicate}"
            )
            raise ValueError(
                f"Column {sample.layout.variables[variable]!r} has a missing value (NaN) in {where}."
            )
        rows = sample.values[places[0], places[1]] if self._axis else sample.values[:, 0]
        if isinstance(X, pd.DataFrame) and (suspects := suspect_columns(sample.layout.variables, rows)):
            warnings.warn(
                f"The columns {suspects} look like times or identifiers, but are fitted as variables. Drop them, or name their role.",
                SuspectColumnWarning,
                stacklevel=3,
            )
        if groups is not None:
            groups = _groups_of_replicates(groups, places[0], len(sample))
        plan, recipe = self._plan(groups), self._recipe(sample.layout, self._center(sample))
        sample = sample.cut_into(recipe.pattern.band.n_times)
        with threads_for(recipe.pattern.band.width):
            return self._task(recipe, recipe.moments(sample), sample), plan

    def _fit_covariance(self, covariance: Any, n: float, n_times: int = 1) -> Self:
        started = time.perf_counter()
        vars(self).pop("_network", None)
        S, names = check_covariance(covariance)
        if len(S) % n_times:
            raise ValueError(f"A covariance of side {len(S)} cannot be cut into {n_times} times.")
        if self.margins != "gaussian":
            raise ValueError("margins needs the data themselves, not only their covariance.")
        variables = tuple(range(len(S)) if names is None else names)[: len(S) // n_times]
        layout = Layout(variables, tuple(range(n_times)))
        self._set_features(variables)
        recipe = self._recipe(layout, "none")
        moments = recipe.from_covariance(S, check_number(n, "n", positive=True))
        self._fit_task(self._task(recipe, moments, None), self._plan(None), started, layout)
        return self

    def _set_features(self, columns: Sequence[Hashable]) -> None:
        self.n_features_in_ = len(columns)
        vars(self).pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = np.array(columns, dtype=object)

    def _plan(self, groups: Any) -> Plan:
        def decided(name: str, automatic: bool) -> bool:
            if (value := getattr(self, name)) not in (True, False, "auto"):
                raise ValueError(f"{name} must be True, False or 'auto', not {value!r}.")
            return automatic if value == "auto" else bool(value)

        adaptive = decided(
            "adaptive", self.alpha is None and self.budget is None and self.shrinkage == "lasso"
        )
        refit = decided("refit", adaptive and self.alpha is None and self.budget is None)
        gamma = (0.25 if refit else 0.5) if self.gamma is None else check_number(self.gamma, "gamma")
        return Plan(
            self.criterion,
            gamma,
            adaptive,
            refit,
            self.shrinkage,
            self.cv,
            groups,
            self.n_jobs,
            self.random_state,
            self.verbose,
        )

    def _recipe(self, layout: Layout, center: str) -> Recipe:
        if self.margins not in (MARGINS[:2] if self._axis else MARGINS):
            raise ValueError(
                f"margins must be one of {MARGINS[:2] if self._axis else MARGINS}, not {self.margins!r}."
            )
        structure = self._blocks(layout)[0] & with_weights(self.structure, self.weights)
        pattern = structure.compile(len(layout.variables) * len(layout.times), layout.variables)
        return Recipe(
            pattern,
            center,
            bool(self.standardize),
            self.margins,
            self._axis is not None,
            self._axis == "group",
        )

    def _task(self, recipe: Recipe, moments: Moments, sample: Sample | None) -> Task:
        shares = sample.counts / sample.size if sample is not None and recipe.grouped else None
        problem = Problem(
            moments.covariance, recipe.pattern, 0.0, bool(self.non_negative), self.constraints, shares=shares
        )
        if self.constraints is not None:
            problem = replace(problem, constraints=_InDataUnits(self.constraints, moments, recipe))
        return Task(
            problem, moments, recipe, sample, self.solver, check_number(self.tol, "tol", positive=True)
        )

    def _request(self, layout: Layout, task: Task) -> Request:
        if self.penalty is not None and not isinstance(self.penalty, Penalty):
            raise ValueError(f"penalty must come from sparseggm.penalties, not be {self.penalty!r}.")
        gaps = None
        if self.penalty is not None and self._axis != "group":
            gaps = spacings(layout.times if self._axis else range(task.problem.band.n_times))
        return Request(self.alpha, self.budget, self.penalty, gaps)

    def _fit_task(self, task: Task, plan: Plan, started: float, layout: Layout | None = None) -> Choice:
        layout = task.sample.layout if task.sample is not None else layout
        assert layout is not None
        request = self._request(layout, task)
        choice = tune(task, plan, request)
        fit = choice.fit
        if fit.n_em_steps == MAX_EM_STEPS:
            warn_uncertified(
                f"EM was still moving after {MAX_EM_STEPS} steps",
                "Raise alpha, or drop the variables that are mostly missing.",
            )
        else:
            warn_if_uncertified(fit.solution, task.tol)
        uncertainty = self._uncertainty(with_strength(task, request, choice.strength), plan, choice)
        facts = self._facts(task, plan, choice, layout) | {
            "penalty": request.penalty and request.penalty.name,
            "seconds": time.perf_counter() - started,
        }
        network = Network(
            fit.solution,
            fit.moments.centring,
            layout,
            task.problem.pattern,
            choice.pattern,
            self._axis,
            facts,
            choice.rows,
            uncertainty,
        )
        self._adopt(network)
        return choice

    def _uncertainty(self, task: Task, plan: Plan, choice: Choice) -> Uncertainty | None:
        if self.intervals is None:
            return None
        if self.intervals not in ("bootstrap", "wald") or not 0 < self.level < 1:
            raise ValueError(
                "intervals must be None, 'bootstrap' or 'wald', and level must lie between 0 and 1."
            )
        if self.intervals == "wald":
            return wald(task, choice, self.level)
        return bootstrap(
            task, plan, choice, int(check_number(self.n_resamples, "n_resamples", positive=True)), self.level
        )

    def _facts(self, task: Task, plan: Plan, choice: Choice, layout: Layout) -> dict[str, Any]:
        sample, sizes = task.sample, [task.moments.n]
        if sample is not None:
            sizes = (sample.counts if self._axis == "group" else np.bincount(sample.batches)).tolist()
        n_missing = 0 if sample is None else sample.n_missing
        return {
            "model": self._blocks(layout)[1] + _restrictions(self),
            "from_covariance": sample is None,
            "sizes": sizes,
            "n": task.moments.n,
            "n_values": (task.moments.n if sample is None else sample.size) * task.problem.band.size,
            "n_missing": n_missing,
            "n_incomplete": int(sample.hide(np.isnan(sample.values), False).any(axis=2).sum())
            if sample and n_missing
            else 0,
            "n_em_steps": choice.fit.n_em_steps,
            "margins": self.margins,
            "standardize": bool(self.standardize),
            "alpha": choice.alpha,
            "largest_alpha": None
            if choice.fit.n_edges
            else largest_alpha(replace(task.problem, pattern=choice.pattern)),
            "budget": None if self.budget is None else float(self.budget),
            "strength": choice.strength,
            "shrinkage": plan.shrinkage,
            "criterion": plan.criterion_name,
            "gamma": plan.gamma,
            "adaptive": plan.adaptive,
            "refitted": choice.refitted,
            "tol": task.tol,
            "notes": choice.notes,
        }

    def _adopt(self, network: Network) -> None:
        """Set the fitted attributes that are cheap. Matrices are properties, built when first asked for."""
        self._network, solution = network, network.solution
        self.alpha_, self.strength_ = network.facts["alpha"], network.facts["strength"]
        self.dual_gap_, self.converged_ = solution.gap, solution.converged
        self.n_iter_, self.df_ = solution.n_iter, solution.df
        location = network.centring.location
        means = (
            location[0]
            if len(location) == 1
            else np.nanmean(np.repeat(location, network.facts["sizes"], axis=0), axis=0)
        )
        self.location_ = np.broadcast_to(means, network.band.shape[:2]).flatten()
        vars(self).pop("path_", None)
        if network.path:
            self.path_ = pd.DataFrame(network.path)

    # Results.

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "fit"
        return tags

    @property
    def network_(self) -> Network:
        """The whole fit, as the plots, the report and `save` read it."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._network

    @property
    def precision_(self) -> Array:
        return self.network_.in_data_units.precision

    @property
    def covariance_(self) -> Array:
        return self.network_.in_data_units.covariance

    @property
    def partial_correlation_(self) -> Array:
        return self.network_.partial_correlation

    @property
    def sparse_precision_(self) -> Any:
        """`precision_` as a SciPy sparse matrix. With hidden variables, its sparse part."""
        return self.network_.in_data_units.sparse_precision()

    @property
    def low_rank_(self) -> Array:
        """L in `precision_ = sparse_precision_ - L`: zero without hidden variables."""
        return self.sparse_precision_.toarray() - self.precision_

    @property
    def weights_(self) -> Array:
        """The weights that chose the edges, on the penalised scale. Infinity marks a cell held at zero."""
        pattern = self.network_.penalised
        return pattern.band.to_dense(pattern.cell_weights, outside=np.inf).copy()

    def edges(self, expand: bool = False) -> pd.DataFrame:
        """The edges, strongest first. A tied edge is listed once, or with `expand` once for each of its cells."""
        return self.network_.edges(expand)

    def to_networkx(self) -> Any:
        """A graph of the variables, with the columns of `edges` as attributes and |partial correlation| as weight."""
        return self.network_.to_networkx()

    def summary(self) -> Summary:
        return summarise(self.network_)

    def score(self, X: Any, y: None = None) -> float:
        """The mean log-likelihood of the samples or replicates in X."""
        sample = self._read(X, self.network_.layout)[0]
        network = self.network_.spanning(sample.layout.times) if self._axis == "time" else self.network_
        loss = held_out_loss(network.solution, network.centring, sample.cut_into(network.band.n_times))
        return -loss / 2 / (network.band.n_times if self._axis == "group" else 1)

    def impute(self, X: Any) -> tuple[Any, Any]:
        """X with each missing value replaced by its conditional mean, and the standard errors, 0 where observed."""
        given, (replicates, times) = self._read(X, self.network_.layout)
        network = self.network_.spanning(given.layout.times) if self._axis == "time" else self.network_
        sample, centring = given.cut_into(network.band.n_times), network.centring
        completion = complete(network.band, network.solution.strips(), centring.residuals(sample))
        means, above, below = (
            centring.restore(completion.residuals + side * np.sqrt(completion.variances), sample).reshape(
                given.values.shape
            )
            for side in (0, 1, -1)
        )
        missing = np.isnan(given.values)
        filled, errors = np.where(missing, means, given.values), np.where(missing, (above - below) / 2, 0.0)
        if not isinstance(X, pd.DataFrame):
            return filled.reshape(np.shape(X)), errors.reshape(np.shape(X))
        tables = X.copy(), X.copy()
        names = (
            list(network.layout.variables) if set(network.layout.variables) <= set(X.columns) else X.columns
        )
        for table, cube in zip(tables, (filled, errors), strict=True):
            table[names] = cube[replicates, times]
        return tables

    def _draw(self, n: int, random_state: Any) -> Array:
        """Shape (n, times, variables): draws for an average batch, at covariates of zero."""
        network, (n_times, p, _) = self.network_, self.network_.band.shape
        noise = generator(self.random_state if random_state is None else random_state).standard_normal(
            (n, n_times, p)
        )
        draws = network.solution.factor().sample(noise) * network.centring.scale + self.location_.reshape(
            n_times, p
        )
        return (
            draws
            if network.centring.normal_scores is None
            else network.centring.normal_scores.backward(draws)
        )

    @property
    def _repr_html_(self) -> Any:
        """In a notebook: the summary and the strongest edges once fitted, and scikit-learn's diagram before."""
        return (lambda: as_html(self.network_)) if self.__sklearn_is_fitted__() else super()._repr_html_

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**kwargs)
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model, without pickle, for `sparseggm.load`."""
        from sparseggm.estimators.storage import save

        save(self, path)


class _InDataUnits:
    """A user's constraints on the precision matrix, restated for the penalised scale."""

    def __init__(self, constraints: Any, moments: Moments, recipe: Recipe) -> None:
        self.constraints = constraints
        self.scale = np.broadcast_to(moments.centring.scale, recipe.pattern.band.shape[:2]).ravel()

    def __call__(self, precision: Any) -> Any:
        import cvxpy as cp

        return self.constraints(cp.multiply(precision, 1 / np.outer(self.scale, self.scale)))


def _restrictions(model: GraphicalModel) -> str:
    parts = [] if model.structure is None else [type(part).__name__ for part in model.structure.parts]
    parts += ["weights"] * (model.weights is not None) + ["no negative edges"] * bool(model.non_negative)
    parts += ["extra constraints"] * (model.constraints is not None)
    return f"; with {', '.join(parts)}" if parts else ""


def _groups_of_replicates(groups: Any, replicate_of_row: Array, n: int) -> Array:
    codes = pd.factorize(np.asarray(groups).ravel())[0]
    if len(codes) == n != len(replicate_of_row):
        return codes
    if len(codes) != len(replicate_of_row):
        raise ValueError(f"groups has {len(codes)} labels, but the data have {len(replicate_of_row)} rows.")
    of_replicate = np.zeros(n, dtype=int)
    of_replicate[replicate_of_row] = codes
    if (of_replicate[replicate_of_row] != codes).any():
        raise ValueError("groups must give the same label to all the rows of one replicate.")
    return of_replicate
