"""What the estimators share: the way from their parameters and a sample to a fitted network."""

import time
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sparseggm.core.problem import Problem
from sparseggm.core.validation import check_covariance, check_number
from sparseggm.data.margins import MARGINS
from sparseggm.data.moments import Moments, Recipe
from sparseggm.data.sample import Layout, Sample
from sparseggm.data.suspects import SuspectColumnWarning, suspect_columns
from sparseggm.data.times import spacings
from sparseggm.estimators.facts import gather_facts
from sparseggm.estimators.fitted import FittedModel
from sparseggm.estimators.network import Network
from sparseggm.linalg.band import Array
from sparseggm.penalties import Penalty
from sparseggm.runtime.threads import threads_for
from sparseggm.selection.plan import Plan
from sparseggm.selection.search import Choice
from sparseggm.selection.task import MAX_EM_STEPS, Task
from sparseggm.selection.tuning import Request, tune, with_strength
from sparseggm.selection.uncertainty import Uncertainty, bootstrap, wald
from sparseggm.solvers import warn_if_uncertified
from sparseggm.solvers.table import warn_uncertified
from sparseggm.structures import Structure
from sparseggm.structures.matrices import with_weights


class GraphicalModel(FittedModel):
    """A subclass says how its input becomes a sample, and which structure it adds."""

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
    intervals: str | None
    n_resamples: int
    level: float
    solver: str
    tol: float
    n_jobs: int | None
    verbose: int

    def _store(self, parameters: dict[str, Any]) -> None:
        self.__dict__.update((name, value) for name, value in parameters.items() if name != "self")

    def _blocks(self, layout: Layout) -> tuple[Structure, str]:
        """The structure that the estimator itself imposes, and the model's description."""
        raise NotImplementedError

    def _center(self, sample: Sample) -> str:
        return "time"

    def fit(self, X: Any, y: None = None, groups: Any = None) -> Self:
        """Fit the model. `y` is ignored. `groups` labels the rows that cross-validation must keep together."""
        started = time.perf_counter()
        task, plan = self._pose(X, groups)
        self._fit_task(task, plan, started)
        return self

    def _pose(self, X: Any, groups: Any = None) -> tuple[Task, Plan]:
        self.__dict__.pop("_network", None)
        sample, places = self._read(X, None)
        if self.missing not in ("fit", "error"):
            raise ValueError(f"missing must be 'fit' or 'error', not {self.missing!r}.")
        if sample.n_missing and self.missing == "error":
            replicate, time, variable = np.argwhere(sample.missing)[0]
            where = (
                f"replicate {replicate} at {self._axis} {sample.layout.times[time]}"
                if self._axis
                else f"row {replicate}"
            )
            raise ValueError(f"Column {sample.layout.variables[variable]!r} has a missing value (NaN) in {where}.")
        rows = sample.values[places[0], places[1]] if self._axis else sample.values[:, 0]
        if isinstance(X, pd.DataFrame) and (suspects := suspect_columns(sample.layout.variables, rows)):
            warnings.warn(
                f"The columns {suspects} look like times or identifiers, but are fitted as variables. "
                "Drop them, or name their role.",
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
        self.__dict__.pop("_network", None)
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

    def _plan(self, groups: Any) -> Plan:
        def decided(name: str, automatic: bool) -> bool:
            if (value := getattr(self, name)) not in (True, False, "auto"):
                raise ValueError(f"{name} must be True, False or 'auto', not {value!r}.")
            return automatic if value == "auto" else bool(value)

        adaptive = decided("adaptive", self.alpha is None and self.budget is None and self.shrinkage == "lasso")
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
            raise ValueError(f"margins must be one of {MARGINS[:2] if self._axis else MARGINS}, not {self.margins!r}.")
        structure = self._blocks(layout)[0] & with_weights(self.structure, self.weights)
        pattern = structure.compile(len(layout.variables) * len(layout.times), layout.variables)
        return Recipe(
            pattern, center, bool(self.standardize), self.margins, self._axis is not None, self._axis == "group"
        )

    def _task(self, recipe: Recipe, moments: Moments, sample: Sample | None) -> Task:
        shares = sample.counts / sample.size if sample is not None and recipe.grouped else None
        problem = Problem(
            moments.covariance, recipe.pattern, 0.0, bool(self.non_negative), self.constraints, shares=shares
        )
        if self.constraints is not None:
            problem = replace(problem, constraints=_InDataUnits(self.constraints, moments, recipe))
        return Task(problem, moments, recipe, sample, self.solver, check_number(self.tol, "tol", positive=True))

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
        facts = gather_facts(task, plan, choice) | {
            "model": self._blocks(layout)[1] + _restrictions(self),
            "budget": None if self.budget is None else float(self.budget),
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
            raise ValueError("intervals must be None, 'bootstrap' or 'wald', and level must lie between 0 and 1.")
        if self.intervals == "wald":
            return wald(task, choice, self.level)
        return bootstrap(
            task, plan, choice, int(check_number(self.n_resamples, "n_resamples", positive=True)), self.level
        )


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
