"""What the estimators share: their parameters, and the way from those and the data to a fitted network."""

import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from sparseggm.core.problem import Problem
from sparseggm.core.validation import check_covariance, check_number
from sparseggm.data.design import Design, Moments
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.screening import Screening, moments_of, screened, without_outliers
from sparseggm.data.suspects import SuspectColumnWarning, suspect_columns
from sparseggm.data.tables import as_pandas_or_array
from sparseggm.data.times import spacings
from sparseggm.estimators import parameters as kinds
from sparseggm.estimators.facts import Facts
from sparseggm.estimators.fitted import FittedModel
from sparseggm.estimators.network import Network
from sparseggm.estimators.parameters import BOOLEAN, NON_NEGATIVE, NONE, Kind, estimator, one_of, parameter
from sparseggm.linalg.band import Array, Band, Toeplitz
from sparseggm.penalties import Penalty
from sparseggm.runtime.progress import Stage
from sparseggm.runtime.threads import threads_for
from sparseggm.selection.criteria import CRITERIA, make_criterion
from sparseggm.selection.elastic import elastic
from sparseggm.selection.fitter import SHRINKAGES
from sparseggm.selection.replication import replication_of
from sparseggm.selection.search import Selection, tune
from sparseggm.selection.shrinking import shrink
from sparseggm.selection.significance import AllTests, all_tests, discoveries
from sparseggm.selection.task import MAX_EM_STEPS, Task
from sparseggm.selection.tuning import Criterion, Tuning
from sparseggm.selection.uncertainty import bootstrap, check_wald, wald
from sparseggm.solvers.table import check_solver, warn_if_uncertified, warn_uncertified
from sparseggm.structures import Structure
from sparseggm.structures.matrices import with_weights

_ALPHAS = NON_NEGATIVE | kinds.sequence_of(NON_NEGATIVE)._replace(words="a non-empty sequence of them") | NONE
_CRITERION = Kind(
    one_of(*CRITERIA).notation, one_of(*CRITERIA).words, lambda value: isinstance(value, str) and value in CRITERIA
)
_SPLITS = Kind(
    "splitter or iterable",
    "a scikit-learn splitter or its splits",
    lambda value: not isinstance(value, str) and (hasattr(value, "split") or isinstance(value, Iterable)),
)
_MATRIX = Kind("array-like", "a square matrix", lambda value: len(np.shape(value)) == 2)
_JOBS = Kind("int", "a whole number other than 0", lambda value: isinstance(value, int | np.integer) and value)
_GENERATOR = Kind("Generator", "a NumPy generator", lambda value: type(value).__module__.startswith("numpy.random"))
_SOLVER = Kind("str", "the name of a solver", check_solver)


@estimator
class GraphicalModel(FittedModel):
    """A subclass says how its input becomes observations, and what design and network go with them."""

    alpha: Any = parameter(
        None,
        _ALPHAS,
        "A number fits that penalty. A sequence, or None for an automatic grid, is searched by `criterion`.",
        kw_only=False,
    )
    criterion: Any = parameter(
        "ebic",
        _CRITERION | kinds.instance_of(Criterion, "a Criterion") | kinds.FUNCTION,
        "What a search minimises. A function gets a fit with `log_likelihood`, `n`, `df`, `n_edges`, `precision` and "
        "`solution`.",
    )
    gamma: float | None = parameter(None, NON_NEGATIVE | NONE, "EBIC's γ. None is 0.25 with a refit, and 0.5 without.")
    cv: Any = parameter(5, kinds.whole_number(2) | _SPLITS, "The folds of cross-validation.")
    adaptive: bool | str = parameter(
        "auto", BOOLEAN | one_of("auto"), 'Reweight the penalty from a pilot fit. "auto": on the automatic grid.'
    )
    refit: bool | str = parameter(
        "auto",
        BOOLEAN | one_of("auto"),
        'Remove the penalty\'s shrinkage from the chosen edges. "auto": after an automatic adaptive search, '
        "and a static model's values are then shrunk by as much as held-out rows ask.",
    )
    shrinkage: str = parameter("lasso", one_of(*SHRINKAGES), "The shape of the penalty. SCAD and MCP are concave.")
    robust: bool | str = parameter(
        "auto",
        BOOLEAN | one_of("auto"),
        "Leave out bad rows and wild cells, give skewed columns normal scores, and count serial or clustered rows for "
        'what they are worth. `discounted_` lists what was found. "auto": unless `alpha` or `budget` is given, or '
        "`adaptive=False` asks for a plain lasso.",
    )
    structure: Structure | None = parameter(
        None,
        kinds.instance_of(Structure, "one of sparseggm.structures") | NONE,
        "Known zeros, known edges and ties, from `sparseggm.structures`.",
    )
    weights: Any = parameter(
        None, _MATRIX | NONE, "The symmetric matrix of penalty weights: 0 is unpenalised, and infinity a known zero."
    )
    standardize: bool = parameter(
        True, BOOLEAN, "Penalise on the correlation scale. Results are in the data's units either way."
    )
    margins: str = parameter(
        "gaussian",
        one_of("gaussian", "nonparanormal"),
        '"nonparanormal" assumes only that some increasing transform makes each variable Gaussian. The matrices then '
        "describe the transformed variables.",
    )
    covariates: Any = parameter(
        None, kinds.COLUMN | kinds.sequence_of(kinds.COLUMN) | NONE, "Columns to regress out, numeric or categorical."
    )
    missing: str = parameter("fit", one_of("fit", "error"), "Fit missing values by EM, or refuse them.")
    intervals: str | None = parameter(
        None,
        one_of("bootstrap", "wald", "test") | NONE,
        'Add intervals for the partial correlations to `edges()`. "test" gives those of `edge_tests`, with p and q '
        "values, which hold although the edges were chosen.",
    )
    fdr: float | None = parameter(
        None,
        kinds.PROPORTION | NONE,
        "Choose the edges by `edge_tests` at this false discovery rate, and not by a penalty, and fit them by maximum "
        "likelihood.",
    )
    n_resamples: int = parameter(200, kinds.whole_number(1), "For the bootstrap.")
    level: float = parameter(0.95, kinds.PROPORTION, "The intervals' confidence level.")
    tol: float = parameter(1e-5, kinds.POSITIVE, "The bound on the duality gap of the returned fit.")
    n_jobs: int | None = parameter(
        None, _JOBS | NONE, "Workers for folds, subsamples and resamples; -1 for all cores. It changes no result."
    )
    random_state: Any = parameter(
        None, kinds.whole_number(0) | _GENERATOR | NONE, "For StARS, the bootstrap and `sample`."
    )
    verbose: int = parameter(0, kinds.whole_number(0) | BOOLEAN, "Show progress from the start, and in a log too.")

    _attributes: ClassVar[str] = """
precision_, covariance_, partial_correlation_ : ndarray
    In the data's units. They are built when first asked for; `sparse_precision_` is never dense.
location_ : ndarray
    The means, averaged over any batches.
alpha_ : float
    The penalty that chose the edges, with the matrix `weights_`.
strength_ : float or None
    The strength of the second penalty.
dual_gap_ : float
    A proven bound on how far the fit's objective lies above the optimum.
converged_ : bool
    Whether that is within `tol`.
n_iter_, df_ : int
    The solver's steps, and the number of distinct non-zero parameters.
discounted_ : DataFrame
    What `robust` set aside, with `row`, `column` and `reason`.
low_rank_ : ndarray
    `sparse_precision_` less `precision_`.
network_ : object
    The whole fit, as the plots and the report read it.
n_features_in_, feature_names_in_
    As in scikit-learn.
path_ : DataFrame
    After a search, a row for each alpha, with `n_edges`, `df` and the criterion.
"""

    def _design(self, layout: Layout, data: Observations | None) -> Design:
        """How the likelihood comes from the data, or from a covariance if there are none."""
        raise NotImplementedError

    def _describe(self, design: Design, layout: Layout) -> str:
        """The model in words, for the summary."""
        raise NotImplementedError

    def _declared(self) -> Structure:
        return with_weights(self.structure, self.weights)

    def fit(self, X: Any, y: None = None, groups: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : DataFrame or array-like
            The data, with NaN for a missing value.
        y : None
            Ignored.
        groups : array-like of shape (rows,), default=None
            Labels of the rows that cross-validation must keep together.

        Returns
        -------
        self
        """
        started = self._begin()
        with Stage("fitting", self.verbose):
            self._fit(X, groups, started)
        return self

    def _fit(self, X: Any, groups: Any, started: float) -> None:
        self._fit_task(*self._pose(*self._prepare(X, groups)), started)

    def _begin(self) -> float:
        self.__dict__.pop("_network", None)
        self._check_parameters()
        return time.perf_counter()

    def _check_parameters(self) -> None:
        kinds.check_parameters(self)
        if np.size(self.alpha) == 0:
            raise ValueError("alpha must not be an empty sequence.")
        if self.fdr is not None and not (self._is_automatic and (self.shrinkage, self.criterion) == ("lasso", "ebic")):
            raise ValueError("fdr chooses the edges by tests, so it takes no alpha, budget, criterion or shrinkage.")
        if self.fdr is not None and self.intervals not in (None, "test"):
            raise ValueError(f"fdr gives the intervals of its own tests, so it takes no intervals={self.intervals!r}.")

    @property
    def _is_automatic(self) -> bool:
        return self.alpha is None and getattr(self, "budget", None) is None

    @property
    def _is_robust(self) -> bool:
        is_plain = self.adaptive != "auto" and not self.adaptive
        return self._is_automatic and not is_plain if self.robust == "auto" else bool(self.robust)

    def _prepare(self, X: Any, groups: Any = None) -> tuple[Design, Observations, Screening]:
        X = as_pandas_or_array(X, self._roles.columns)
        data = self._read(X, None)
        layout, given = data.layout, data.source >= 0
        if isinstance(X, pd.DataFrame):
            rows = data.values[given][np.argsort(data.source[given])]
            if suspects := suspect_columns(layout.variables, rows):
                warnings.warn(
                    f"The columns {suspects} look like times or identifiers, but are fitted as variables. "
                    "Drop them, or name their role.",
                    SuspectColumnWarning,
                    stacklevel=3,
                )
        design = self._design(layout, data)
        if self.missing == "error":
            _refuse_gaps(design, data)
        data = data if groups is None else replace(data, cluster=_clusters(groups, data))
        labels = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(data))
        # A splitter of the user's own counts the rows as they were given.
        return design, *without_outliers(
            design, data, labels, self._is_robust, keep_rows=not isinstance(self.cv, Integral)
        )

    def _pose(
        self, design: Design, data: Observations, screening: Screening, scores: bool = True
    ) -> tuple[Task, Layout]:
        layout, raw = data.layout, design.arrange(data)
        with threads_for(design.band.width):
            design = design.decided(raw)
            data, screening = screened(design, raw, screening, scores and self.shrinkage != "elastic")
            task = self._task(design, moments_of(design, data, raw, screening), data, layout)
            return replace(task, screening=screening, raw=None if data is raw else raw), layout

    def _fit_covariance(self, covariance: Any, n: float, n_times: int = 1, means: Array | None = None) -> Self:
        started = self._begin()
        S, names = check_covariance(as_pandas_or_array(covariance))
        if len(S) % n_times:
            raise ValueError(f"A covariance of side {len(S)} cannot be cut into {n_times} times.")
        if self.margins != "gaussian":
            raise ValueError("margins needs the data themselves, not only their covariance.")
        layout = Layout(tuple(range(len(S)) if names is None else names)[: len(S) // n_times], tuple(range(n_times)))
        self._set_features(layout.variables)
        design = self._design(layout, None)
        moments = design.from_covariance(S, check_number(n, "n", positive=True))
        if means is not None:
            moments = replace(moments, centring=replace(moments.centring, center="time", location=means[None, None]))
        with Stage("fitting", self.verbose):
            self._fit_task(self._task(design, moments, None, layout), layout, started)
        return self

    def _task(self, design: Design, moments: Moments, data: Observations | None, layout: Layout) -> Task:
        return Task(Problem(moments.likelihood, design.pattern), moments, design, data, tol=self.tol)

    def _tuning(self, design: Design) -> Tuning:
        budget, is_automatic = getattr(self, "budget", None), self._is_automatic
        adaptive = is_automatic and self.shrinkage == "lasso" if self.adaptive == "auto" else bool(self.adaptive)
        refit = is_automatic and adaptive if self.refit == "auto" else bool(self.refit)
        gamma = (0.25 if refit else 0.5) if self.gamma is None else self.gamma
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv  # Each strength of a penalty needs them again.
        criterion = make_criterion("cv" if self.shrinkage == "elastic" else self.criterion, gamma=gamma, cv=cv)
        workers = {"n_jobs": self.n_jobs, "random_state": self.random_state, "verbose": self.verbose}
        shrink = refit and self.refit == "auto"
        return Tuning(criterion, self.alpha, budget, adaptive, refit, self.shrinkage, shrink=shrink, **workers)

    def _fit_task(self, task: Task, layout: Layout, started: float) -> Selection:
        tuning = self._tuning(task.design)
        if self.intervals == "wald":
            check_wald(task)
        tests = self._test_edges(task) if self.intervals == "test" or self.fdr is not None else None
        with threads_for(task.problem.band.width):
            if tests is not None and self.fdr is not None:
                selection, tuning = discoveries(task, tests, self.fdr), replace(tuning, adaptive=False)
            else:
                selection = elastic(task) if self.shrinkage == "elastic" else tune(task, tuning)
                selection = shrink(selection) if tuning.shrink and task.can_shrink else selection
            fit = selection.fit
            replication = replication_of(selection.unshrunk or fit, fit.solution)
        if fit.n_em_steps == MAX_EM_STEPS:
            warn_uncertified(
                f"EM was still moving after {MAX_EM_STEPS} steps",
                "Raise alpha, or drop the variables that are mostly missing.",
            )
        else:
            warn_if_uncertified(fit.solution, task.tol)
        uncertainty = wald(selection.unshrunk or fit, self.level) if self.intervals == "wald" else None
        if self.intervals == "bootstrap":
            uncertainty = bootstrap(selection, tuning, self.n_resamples, self.level)
        model = self._describe(task.design, layout) + self._restrictions(task.problem)
        facts = Facts.of(selection, tuning, model, time.perf_counter() - started)
        parts = fit.solution, fit.moments.centring, layout, task.problem.pattern, selection.pattern
        evidence = uncertainty, tests.at(fit.solution.cells, self.level, self.fdr) if tests else None, replication
        self._adopt(self._network_type(task.design)(*parts, facts, selection.rows, *evidence))
        return selection

    def _test_edges(self, task: Task, may_rank: bool = False) -> AllTests:
        default = Tuning(make_criterion("ebic", gamma=0.25, cv=5), adaptive=True, refit=True)
        with threads_for(task.problem.band.width):
            return all_tests(task, replace(default, pilot=self._tuning(task.design).pilot), may_rank)

    def replication(self) -> pd.DataFrame:
        """Whether each batch shows each edge on its own. Small or many batches are taken together, in up to 8 sets.

        Returns
        -------
        DataFrame
            The rows of `edges`. `replication_p` tests the edge without the batch that supports it most. It is
            `replicated` if that is below 0.05 and no batch clearly has the opposite sign. `heterogeneity_p` tests
            whether the batches have one value, and each column "in ..." holds a batch's own partial correlation.
        """
        return self.network_.edges_by_batch()

    def _network_type(self, design: Design) -> type[Network]:
        return Network

    def _restrictions(self, problem: Problem) -> str:
        parts = [] if self.structure is None else [type(part).__name__ for part in self.structure.parts]
        parts += ["weights"] * (self.weights is not None) + ["no negative edges"] * problem.non_negative
        parts += ["extra constraints"] * (problem.constraints is not None)
        return f"; with {', '.join(parts)}" if parts else ""


@estimator
class ConvexModel(GraphicalModel):
    """A model whose problem is convex, and so takes a budget, a second penalty, constraints and any solver."""

    budget: float | None = parameter(
        None, NON_NEGATIVE | NONE, "The constraint Σ w_ij |Θ_ij| ≤ budget, in place of `alpha`."
    )
    penalty: Penalty | None = parameter(
        None,
        kinds.instance_of(Penalty, "a Penalty, as in sparseggm.penalties") | NONE,
        "A second penalty, such as `LowRank()` for hidden variables.",
    )
    non_negative: bool = parameter(False, BOOLEAN, "Keep every partial correlation at or above zero.")
    constraints: Any = parameter(
        None,
        kinds.FUNCTION | NONE,
        "A function from the CVXPY expression Θ, in the data's units, to a list of convex constraints.",
    )
    solver: str = parameter("auto", _SOLVER, 'As in `sparseggm.solve`: "conic" is CVXPY.')

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.budget is not None and (self.alpha is not None or self.shrinkage != "lasso"):
            raise ValueError("A budget takes the place of alpha, and goes with the lasso only.")
        strength = None if self.penalty is None else self.penalty.strength
        if not _ALPHAS.accepts(strength) or np.size(strength) == 0:  # type: ignore[arg-type]
            raise ValueError(f"The penalty's strength must be {_ALPHAS.words}, not {strength!r}.")

    def _coupling(self, design: Design, layout: Layout) -> Penalty | None:
        times = layout if len(layout.times) == design.band.n_times else Layout((), tuple(range(design.band.n_times)))
        return self.penalty and replace(self.penalty, band=design.band, time_steps=spacings(times))

    def _task(self, design: Design, moments: Moments, data: Observations | None, layout: Layout) -> Task:
        scale = np.broadcast_to(moments.centring.scale, design.band.shape[:2]).ravel()
        constraints = self.constraints and _InDataUnits(self.constraints, scale, design.band, len(layout.times))
        options = bool(self.non_negative), constraints, self._coupling(design, layout)
        problem = Problem(moments.likelihood, design.pattern, 0.0, *options)
        return Task(problem, moments, design, data, self.solver, self.tol)


@dataclass(frozen=True)
class _InDataUnits:
    """A user's constraints on the precision matrix, restated for the penalised scale."""

    constraints: Any
    scale: Array
    band: Band
    n_times: int

    def __call__(self, precision: Any) -> Any:
        import cvxpy as cp

        band = self.band
        matrix: Any = cp.multiply(precision, 1 / band.to_dense(band.outer(self.scale), 1.0))
        if isinstance(band, Toeplitz):  # The user writes about the matrix over all the times.
            cells = band.repeat(np.arange(band.n_cells).reshape(band.shape), self.n_times)
            cells = band.over(self.n_times).to_dense(cells, outside=band.n_cells)
            matrix = cp.reshape(cp.hstack([cp.vec(matrix, "C"), 0])[cells.ravel()], cells.shape, "C")
        return self.constraints(matrix)


def _refuse_gaps(design: Design, data: Observations) -> None:
    names, data = data.layout.variables, design.arrange(data)
    if data.n_missing:
        row, column = np.argwhere(np.isnan(data.values))[0]
        name = names[(data.time[row] * data.values.shape[1] + column) % len(names)]
        raise ValueError(f"Column {name!r} has a missing value (NaN) in {design.locate(data, row)}.")


def _clusters(groups: Any, data: Observations) -> Array:
    """A code for each row, from a label for each of the user's rows or for each replicate."""
    codes = pd.factorize(np.asarray(groups).ravel())[0]
    if len(codes) == data.n_replicates != len(data):
        return codes[data.replicate]
    if len(codes) != len(data):
        raise ValueError(f"groups has {len(codes)} labels, but the data have {len(data)} rows.")
    codes = codes[data.source]
    if (codes != codes[data.first_rows[data.replicate]]).any():
        raise ValueError("groups must give the same label to all the rows of one replicate.")
    return codes
