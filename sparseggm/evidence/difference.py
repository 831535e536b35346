"""Whether the networks of several groups differ, by permuting their rows or replicates."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from sparseggm.data.nuisance import autocorrelation
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.joint import JointGGM
from sparseggm.estimators.static import SparseGGM
from sparseggm.evidence.difference_groups import Groups, read_groups
from sparseggm.evidence.models import for_resampling
from sparseggm.evidence.stability import every_pair
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory
from sparseggm.runtime.progress import progress
from sparseggm.runtime.seeds import generator
from sparseggm.runtime.threads import one_thread
from sparseggm.runtime.workers import run_each
from sparseggm.selection.refitting import FullFitter, correlations_at
from sparseggm.selection.task import Task


@dataclass(frozen=True, eq=False, repr=False)
class Difference:
    """A comparison of groups, as `difference_test` returns it. It prints as a summary.

    Attributes
    ----------
    p_value : float
        Against the groups having the same partial correlations throughout.
    edges : DataFrame
        A row for every pair that may have an edge, surest first: the columns that name it in `model.edges()`, each
        group's `partial_correlation_<group>`, their `difference` (the second less the first, or of more than two the
        range), `p_value` and `q_value`.
    strength : Series
        For each group, the sum of its absolute partial correlations over the edges that the pooled data choose.
    strength_p_value : float
        Against those sums being equal.
    method : str
        What was permuted, in words.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((200, 3)).cumsum(axis=1)
    >>> difference_test(X, np.arange(200) % 2, n_permutations=99).strength.index.tolist()
    [0, 1]
    """

    p_value: float
    edges: pd.DataFrame
    strength: pd.Series
    strength_p_value: float
    method: str

    def __repr__(self) -> str:
        strengths = ", ".join(f"{value:.3g} in {name}" for name, value in self.strength.items())
        lines = {
            "Permuted": self.method,
            "Network": f"p = {self.p_value:.3g}",
            "Strength": f"{strengths}; p = {self.strength_p_value:.3g}",
            "Edges": f"{(self.edges['q_value'] <= 0.05).sum():,} of {len(self.edges):,} pairs differ at a false "
            "discovery rate of 5%",
        }
        return "\n".join(f"{title:<13}{text}" for title, text in lines.items())


def difference_test(
    X: Any,
    group: Any = None,
    estimator: GraphicalModel | None = None,
    random_state: Any = 0,
    *,
    paired: Hashable | None = None,
    n_permutations: int = 999,
    n_jobs: int | None = None,
) -> Difference:
    """Test whether two or more groups have the same network.

    Each group is first centred and scaled by itself, so means and units make no difference. Every pair is then
    estimated in every group, with no lasso, whose choices would jump from one permutation to the next.

    Parameters
    ----------
    X : DataFrame or array-like
        The data of all the groups.
    group : label, array-like or None, default=None
        The column of groups, or a label for each row or replicate. None is a `JointGGM`'s own, or else "group".
    estimator : estimator or None, default=None
        The model of one group: its roles, structure, margins and screening. Its penalties only choose the edges for
        `strength`. None is `SparseGGM()`, which also stands in for a `JointGGM`.
    random_state : int, Generator or None, default=0
        Seeds the permutations.
    paired : label or None, default=None
        The column of subjects, if each was measured in several groups. Labels are then permuted within subjects.
    n_permutations : int, default=999
        No p-value of the whole network, and no q-value, can be much below 1 over this.
    n_jobs : int or None, default=None
        Workers, which change no result. None is the estimator's own.

    Returns
    -------
    Difference

    References
    ----------
    van Borkulo and others (2023). Comparing network structures on three aspects: a permutation test. Psychological
    Methods 28, 1273-1285.

    Examples
    --------
    >>> table = pd.DataFrame(np.random.default_rng(0).standard_normal((400, 3)), columns=["a", "b", "c"])
    >>> table["g"] = np.repeat(["case", "control"], 200)
    >>> table["b"] += table["a"] * (table["g"] == "case")
    >>> result = difference_test(table, group="g", n_permutations=99)
    >>> result.p_value, result.edges.loc[0, ["source", "target"]].tolist()
    (0.01, ['a', 'b'])
    """
    if not isinstance(n_permutations, Integral) or n_permutations < 19:
        raise ValueError(f"n_permutations must be a whole number of at least 19, not {n_permutations!r}.")
    model = for_resampling(estimator, random_state, n_jobs)
    group = getattr(model, "group", "group") if group is None else group
    if isinstance(model, JointGGM):
        model = SparseGGM(
            **{key: value for key, value in model.get_params(False).items() if key not in ("group", "penalty")}
        )
    started = model._begin()
    groups = read_groups(X, group, paired, model)
    selection = model._fit_task(groups.task, groups.layout, started)
    network, pooled = model.network_, selection.unshrunk or selection.fit
    cells, columns = every_pair(network)
    if not len(cells):
        raise ValueError("The model has no pair of variables that could differ.")
    require_memory(2 * n_permutations * len(cells), f"{n_permutations:,} permutations of {len(cells):,} pairs")
    chosen = np.isin(cells, pooled.solution.cells) & (columns["source"] != columns["target"])

    with one_thread:
        parts = groups.split(groups.labels)
        estimate = partial(_estimates, cells, FullFitter.of(pooled, min(parts, key=lambda part: part.n)))
        values, sizes = estimate(parts)
    job, seeds = partial(_permutation, groups, estimate, chosen), generator(random_state).spawn(n_permutations)
    results = progress(
        run_each(job, seeds, model.n_jobs, groups.task.is_large), "permutations", model.verbose, len(seeds)
    )
    statistics = np.array([_spreads(values, sizes, chosen), *results])
    p_value, p_values = _p_values(statistics[:, :-1])

    edges = pd.DataFrame(
        columns | {f"partial_correlation_{name}": row for name, row in zip(groups.names, values, strict=True)}
    )
    edges["difference"] = values[1] - values[0] if len(values) == 2 else np.ptp(values, axis=0)
    edges = edges.assign(p_value=p_values, q_value=false_discovery_control(p_values)).infer_objects()
    edges = edges.iloc[np.lexsort([-statistics[0, :-1], p_values])].reset_index(drop=True)
    strength = pd.Series(np.abs(values[:, chosen]).sum(axis=1), list(groups.names), name="strength")
    counts = ", ".join(f"{name} ({size})" for name, size in zip(groups.names, np.bincount(groups.labels), strict=True))
    method = f"{network.unit_name}s of {counts}, {n_permutations} times" + f", within each {paired}" * (
        paired is not None
    )
    return Difference(p_value, edges, strength, float(_shares_above(statistics[:, -1])[0]), method)


def _estimates(cells: Array, fit: FullFitter, parts: list[Task]) -> tuple[Array, Array]:
    """Each group's partial correlations, and the normal rows that each of them is worth."""
    values = [correlations_at(cells, fit(part).solution) for part in parts]
    return np.array(values), np.array([part.moments.n / _noise(cells, part) for part in parts])


def _noise(cells: Array, part: Task) -> Array:
    """Each pair's variance over that of normal rows: from few levels, or else from the rows' kurtosis (Mardia 1970).

    Without this, a small group with long tails would seem to differ too often (Chung and Romano 2013).
    """
    if part.design.uses_ranks:
        return np.ones(len(cells)) if part.moments.noise is None else part.moments.noise.ravel()[cells]
    data = part.observations("A permutation")
    rows = part.moments.centring.residuals(data)
    if data.follows.any():
        rows = (rows - autocorrelation(data, rows) * data.previous(rows))[data.follows]
    rows = np.nan_to_num(rows[~np.isnan(rows).all(axis=1)])
    lengths, S = np.einsum("ij,ij->i", rows, rows), rows.T @ rows
    expected = np.trace(S) ** 2 + 2 * np.vdot(S, S)
    return np.full(len(cells), len(rows) * (lengths @ lengths) / expected if expected > 0 else 1.0)


def _permutation(groups: Groups, estimate: Any, chosen: Array, rng: np.random.Generator) -> Array:
    values, sizes = estimate(groups.split(groups.permuted(rng)))
    return _spreads(values, sizes, chosen)


def _spreads(values: Array, sizes: Array, chosen: Array) -> Array:
    """The sum of squares between the groups: of each pair on Fisher's z scale, and last of the total strength."""
    values = np.column_stack([np.arctanh(values.clip(-0.999999, 0.999999)), np.abs(values[:, chosen]).sum(axis=1)])
    sizes = np.column_stack([sizes, sizes.mean(axis=1)])
    return (sizes * (values - np.average(values, 0, sizes)) ** 2).sum(axis=0).astype(np.float32)


def _p_values(spreads: Array) -> tuple[float, Array]:
    """Of the whole network and of each pair, from a row for the data and then one for each permutation.

    Over its own mean, each pair's spread has nearly the same distribution. So all pairs serve as each one's null
    (Storey and Tibshirani 2003), and its p-value can be small enough to survive the correction for their number.
    The network's combines the largest spread, which finds one changed edge, with their sum, which finds many slight
    changes (Pesarin and Salmaso 2010).
    """
    spreads = spreads / np.maximum(spreads.mean(axis=0), 1e-12)
    combined = _shares_above(spreads.max(axis=1)) * _shares_above(spreads.sum(axis=1))
    null = np.sort(spreads[1:], axis=None)
    above = len(null) - np.searchsorted(null, spreads[0] * np.float32(1 - 1e-4))
    return float(_shares_above(1 / combined)[0]), (1 + above) / (1 + len(null))


def _shares_above(values: Array) -> Array:
    """For each value, the share of them all that are at least as large, to within rounding."""
    return (len(values) - np.searchsorted(np.sort(values), values * (1 - 1e-4))) / len(values)
