"""How much of a network would come back in another sample (Epskamp, Borsboom and Fried 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from sparseggm.data.edges import as_array
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.centrality import measures, memberships, n_networks, node_columns
from sparseggm.estimators.network import Network
from sparseggm.evidence.models import for_resampling
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory
from sparseggm.runtime.seeds import generator
from sparseggm.runtime.threads import one_thread
from sparseggm.selection.refitting import FullFitter, correlations_at, least_chosen, values_at
from sparseggm.selection.search import Selection
from sparseggm.selection.task import Fit
from sparseggm.selection.uncertainty import Resampler, corrected, percentiles

# The CS coefficient asks for this correlation, in this share of the subsamples.
_CORRELATION, _CERTAINTY = 0.7, 0.95
# Beyond so many variables, shortest paths would cost far more than the fits.
_MOST_WITH_PATHS = 60
# Resamples are also fitted with every pair, up to so many pairs, and while the ridge that this needs is slight.
_MOST_FULL_PAIRS, _LARGEST_FULL_RIDGE = 20_000, 0.125


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """A fit with its resamples, as `stability` returns it. It prints as a summary.

    Attributes
    ----------
    model : estimator
        The fit to all the data.
    edges : DataFrame
        A row for every pair that may have an edge, strongest first: the columns that name it in `model.edges()`,
        `partial_correlation`, the interval from `lower` to `upper`, and the `frequency` with which it was chosen.
        The interval is that of the draws, stretched to allow for edges too weak to be chosen.
    nodes : DataFrame
        A row for each `measure` of centrality and each `variable`, with `estimate`, `lower` and `upper`.
    draws, node_draws : DataFrame
        A row for each resample, and a column for each row of `edges` or of `nodes`.
    sparse_draws : scipy.sparse.csc_array
        `draws`, for a large network.
    dropping : DataFrame
        A row for each subsample and `measure`, "edges" among them: the share `dropped`, and the `correlation` with the
        whole data's values. Of several networks, the least counts. It is NaN where a subsample gave no network.
    cs : Series
        For each measure, the correlation-stability coefficient: the largest share that can be dropped while 95% of
        the correlations stay above 0.7. Under 0.25, the order of the values means little; over 0.5 is good.
    level : float
        The intervals' confidence level.
    tail : float
        The share of the draws beyond each end of an interval.
    method : str
        What was drawn, in words.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((300, 4)).cumsum(axis=1)
    >>> result = stability(X, n_resamples=20, drop=())
    >>> result.draws.shape, len(result.edge_differences())
    ((20, 6), 3)
    """

    model: GraphicalModel
    edges: pd.DataFrame
    nodes: pd.DataFrame
    sparse_draws: Any
    node_draws: pd.DataFrame
    dropping: pd.DataFrame
    level: float
    tail: float
    method: str

    @cached_property
    def draws(self) -> pd.DataFrame:
        require_memory(np.prod(self.sparse_draws.shape), "The draws of every pair, which sparse_draws also holds,")
        return pd.DataFrame(self.sparse_draws.toarray())

    @cached_property
    def cs(self) -> pd.Series:
        table = self.dropping.assign(holds=self.dropping["correlation"] >= _CORRELATION)
        holds = table.groupby(["dropped", "measure"])["holds"].mean().unstack() >= _CERTAINTY
        return holds.cummin().mul(holds.index, axis=0).max()[table["measure"].unique()].rename("cs")

    def edge_differences(self) -> pd.DataFrame:
        """Which of the model's edges differ from each other.

        Returns
        -------
        DataFrame
            A row for each two edges, with their rows in `edges` as `first` and `second`, the `difference` of their
            partial correlations, its interval from `lower` to `upper`, and whether it `differs` from zero. Each
            interval has its own level, with no correction for their number.
        """
        values = self.edges["partial_correlation"].to_numpy()
        rows = np.flatnonzero(values)
        return self._differences(rows, values[rows], self.sparse_draws[:, rows].toarray())

    def node_differences(self, measure: str = "strength") -> pd.DataFrame:
        """Which variables differ from each other in a centrality.

        Parameters
        ----------
        measure : str, default="strength"
            One of those in `nodes`.

        Returns
        -------
        DataFrame
            As `edge_differences`, with variables as `first` and `second`, within each `group` or `time` if there are
            several networks.
        """
        nodes = self.nodes[self.nodes["measure"] == measure]
        if nodes.empty:
            raise ValueError(f"measure must be one of {self.nodes['measure'].unique().tolist()}, not {measure!r}.")
        block, tables = nodes.columns.intersection(["group", "time"]).tolist(), []
        for label, own in nodes.groupby(block, sort=False) if block else [((), nodes)]:
            draws = self.node_draws[own.index].to_numpy()
            table = self._differences(own["variable"].to_numpy(), own["estimate"].to_numpy(), draws)
            tables.append(table.assign(**dict(zip(block, label, strict=True))))
        return pd.concat(tables, ignore_index=True)

    def _differences(self, labels: Array, values: Array, draws: Array) -> pd.DataFrame:
        require_memory(2 * len(draws) * len(values) ** 2, f"Comparing every two of {len(values):,} values")
        first, second = np.triu_indices(len(values), 1)
        differences = values[first] - values[second]
        lower, upper = _intervals(differences, draws[:, first] - draws[:, second], self.tail)
        table = {"first": labels[first], "second": labels[second], "difference": differences}
        return pd.DataFrame(table | {"lower": lower, "upper": upper, "differs": (lower > 0) | (upper < 0)})

    def __repr__(self) -> str:
        chosen = self.edges[self.edges["partial_correlation"] != 0]
        n_sure, n_apart = (chosen["frequency"] >= 0.9).sum(), (chosen["lower"] * chosen["upper"] > 0).sum()
        lines = {
            "Resampled": self.method,
            "Edges": f"of {len(chosen):,}, {n_sure:,} were chosen in 90% of them or more, and {n_apart:,} have a "
            f"{100 * self.level:g}% interval that excludes zero",
        }
        if len(self.dropping):
            lines["CS"] = ", ".join(f"{name} {value:g}" for name, value in self.cs.items())
        return "\n".join(f"{title:<13}{text}" for title, text in lines.items())


def stability(
    X: Any,
    estimator: GraphicalModel | None = None,
    *,
    groups: Any = None,
    n_resamples: int = 500,
    drop: Sequence[float] = (0.1, 0.25, 0.4, 0.5, 0.6, 0.75),
    level: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Stability:
    """Fit a network, and then fit it again to resamples and to subsamples, at the penalties that it chose.

    Rows or whole replicates are drawn within each group and batch. With fewer than 20 series, transitions are drawn.

    Parameters
    ----------
    X : DataFrame or array-like
        The data.
    estimator : estimator or None, default=None
        Any of the four, which is left unfitted. None is `SparseGGM()`.
    groups : mapping or None, default=None
        Groups of variables for `bridge_strength`, as in `centrality`.
    n_resamples : int, default=500
        For the bootstrap. Each share in `drop` gets a fifth as many subsamples, and at least 20.
    drop : sequence of float, default=(0.1, 0.25, 0.4, 0.5, 0.6, 0.75)
        The shares of the cases to drop, for the CS coefficient. It may be empty.
    level : float, default=0.95
        The intervals' confidence level.
    random_state : int, Generator or None, default=0
        Seeds the draws.
    n_jobs : int or None, default=None
        Workers, which change no result. None is the estimator's own.

    Returns
    -------
    Stability

    References
    ----------
    Epskamp, Borsboom and Fried (2018). Estimating psychological networks and their accuracy: a tutorial paper.
    Behavior Research Methods 50, 195-212.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((500, 4)).cumsum(axis=1)
    >>> result = stability(X, n_resamples=20, drop=[0.5])
    >>> result.edges["frequency"].head(3).tolist(), float(result.cs["edges"])
    ([1.0, 1.0, 1.0], 0.5)
    """
    if np.ndim(drop) != 1 or not all(0 < share < 1 for share in drop):
        raise ValueError(f"drop must be a sequence of shares between 0 and 1, not {drop!r}.")
    model = for_resampling(estimator, random_state, n_jobs).set_params(n_resamples=n_resamples, level=level)
    if model.fdr is not None:
        raise ValueError("Tests do not hold in a resample, whose rows repeat. Leave out fdr, or use edge_tests.")
    started = model._begin()
    design, data, screening = model._prepare(X)
    labels = memberships(groups, data.layout.variables)
    selection = model._fit_task(*model._pose(design, data, screening), started)
    network, rng = model.network_, generator(random_state)
    resampler = Resampler.of(selection, model._tuning(selection.fit.task.design), rng)
    cells, columns = every_pair(network)
    values = correlations_at(cells, network.solution)
    whole = _centralities(network, labels, True)

    bias, tail, full = values_at(cells, resampler.cells, resampler.bias), resampler.tail(level), _full(selection, cells)
    measure = partial(_measure, network, cells, bias, labels)
    chosen, fulls = zip(*resampler.bootstrap(partial(_with_full, measure, full), n_resamples, rng), strict=True)
    draws = sparse.vstack([each.edges for each in chosen], format="csc")
    if full is None:
        reach = np.outer([-1, 1], np.full(len(cells), least_chosen(selection.fit.task)))
    else:
        reach = percentiles(sparse.vstack([each.edges for each in fulls]).toarray(), tail)
    edges = pd.DataFrame(columns | {"partial_correlation": values} | _edge_intervals(draws, tail, reach, full is None))
    edges = edges.infer_objects()
    order = np.lexsort([-edges["frequency"], -np.abs(values)])

    names = pd.DataFrame(node_columns(network)).infer_objects()
    nodes = pd.concat([names.assign(measure=name, estimate=each) for name, each in whole.items()], ignore_index=True)
    stacked = np.array([each.nodes for each in chosen])
    ends = _intervals(nodes["estimate"].to_numpy(), stacked, tail)
    if full is not None:  # Edges too weak to be chosen add up.
        full_nodes = np.array([each.nodes for each in fulls])
        _, about_full = _plain_and_centred(measure(full.start, False).nodes, full_nodes, tail)
        ends = _span(ends, about_full)
    nodes["lower"], nodes["upper"] = ends
    nodes["lower"] = nodes["lower"].where(nodes["measure"] == "expected_influence", nodes["lower"].clip(lower=0))

    dropped = np.repeat(sorted(set(drop)), max(n_resamples // 5, 20))
    found = resampler.subsamples(partial(_agreement, measure, values, whole, n_networks(network)), 1 - dropped, rng)
    rows = [
        (share, name, each[name] if each else np.nan)
        for share, each in zip(dropped, found, strict=True)
        for name in ("edges", *whole)
    ]
    dropping = pd.DataFrame(rows, columns=["dropped", "measure", "correlation"])
    tables = edges.iloc[order].reset_index(drop=True), nodes, draws[:, order], pd.DataFrame(stacked), dropping
    return Stability(model, *tables, level, tail, resampler.describe(len(stacked)))


def every_pair(network: Network) -> tuple[Array, dict[str, Array]]:
    """The parameters that could be edges, and the columns that name them as in `edges`."""
    pattern, names = network.declared, as_array(network.layout.variables)
    require_memory(12 * pattern.n_parameters, f"A table of {pattern.n_parameters:,} pairs")
    rows, columns = pattern.band.positions(cells := pattern.representatives[~pattern.on_diagonal])
    places = network.places(pattern, network.layout, rows, columns, None)
    return cells, {"source": names[rows % len(names)], "target": names[columns % len(names)]} | places


def _centralities(network: Network, labels: Array | None, paths: bool) -> dict[str, Array]:
    """Without `paths`, closeness and betweenness are NaN. A large network does not list them."""
    is_small = len(network.layout.variables) <= _MOST_WITH_PATHS
    unwanted = ["degree"] + ["closeness", "betweenness"] * (not is_small)
    return {name: each for name, each in measures(network, labels, paths and is_small).items() if name not in unwanted}


def _full(selection: Selection, cells: Array) -> FullFitter | None:
    """None where a fit of every pair would be too slow, too noisy, or of another model."""
    fit = selection.unshrunk or selection.fit
    problem = fit.task.problem
    if len(cells) > _MOST_FULL_PAIRS or problem.constraints or fit.solution.low_rank is not None:
        return None
    if FullFitter.ridge_for(fit.task) > _LARGEST_FULL_RIDGE:
        return None
    with one_thread:
        return FullFitter.of(fit, fit.task)


class _Measured(NamedTuple):
    """One fit's edges, as a sparse row, and its centralities."""

    edges: Any
    centralities: dict[str, Array]

    @property
    def nodes(self) -> Array:
        return np.concatenate(list(self.centralities.values()))


def _measure(network: Network, cells: Array, bias: Array, labels: Array | None, fit: Fit, paths: bool) -> _Measured:
    network = replace(network, solution=fit.solution, centring=fit.moments.centring)
    return _Measured(sparse.csr_array(corrected(cells, bias, fit)[None]), _centralities(network, labels, paths))


def _with_full(measure: Any, full: FullFitter | None, fit: Fit) -> tuple[_Measured, _Measured | None]:
    """The fit, and any fit of every pair to the same data."""
    return measure(fit, True), None if full is None else measure(full(fit.task), False)


def _agreement(measure: Any, edges: Array, whole: dict[str, Array], count: int, fit: Fit) -> dict[str, float]:
    own_edges, own = measure(fit, True)
    found = {name: _correlation(whole[name].reshape(count, -1), own[name].reshape(count, -1)) for name in whole}
    return {"edges": _correlation(edges[None], own_edges.toarray())} | found


def _correlation(whole: Array, part: Array) -> float:
    """The least among the rows, each a network, whose `whole` values vary."""
    found = []
    for x, y in zip(whole, part, strict=True):
        x, y = x[~np.isnan(x)], y[~np.isnan(x)]
        if len(x) and np.ptp(x) > 0:
            found.append(np.corrcoef(x, y)[0, 1] if np.ptp(y) > 0 else np.nan)
    return float(np.min(found)) if found else np.nan


def _edge_intervals(draws: Any, tail: float, reach: Array, only_if_seldom: bool) -> dict[str, Array]:
    """Percentile intervals, stretched to `reach`: a pair that is not chosen is not thereby known to be zero."""
    counts, ends = np.diff(draws.indptr), np.zeros((2, draws.shape[1]))
    for some in np.array_split(np.flatnonzero(counts), 1 + draws.nnz // 100_000):
        ends[:, some] = percentiles(draws[:, some].toarray(), tail)
    rows = counts < draws.shape[0] / 2 if only_if_seldom else slice(None)
    ends[:, rows] = _span(ends[:, rows], reach[:, rows])
    return {"lower": ends[0], "upper": ends[1], "frequency": counts / draws.shape[0]}


def _intervals(estimates: Array, draws: Array, tail: float) -> Array:
    """Percentile intervals, stretched to hold the same interval about the estimate.

    Resamples choose more edges than their data did, so their centralities lie off to one side.
    """
    return _span(*_plain_and_centred(estimates, draws, tail))


def _plain_and_centred(estimates: Array, draws: Array, tail: float) -> tuple[Array, Array]:
    """Percentile intervals, and the same moved from the draws' medians to the estimates."""
    ends = percentiles(draws, tail)
    return ends, ends + estimates - np.median(draws, axis=0)


def _span(first: Array, second: Array) -> Array:
    """Of two sets of intervals, each a row of lower and a row of upper ends."""
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])
