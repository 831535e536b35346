"""Each extension on the data that it is for, and the coverage of the intervals: the tables in docs/extensions.md."""

from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from defaults import StaticTruth
from joblib import Parallel, delayed
from manual import publish
from scipy.special import softmax

import sparseggm as sg
from sparseggm.metrics import edge_recovery, kl_divergence
from sparseggm.penalties import Fused, Group, LowRank
from sparseggm.simulate import dynamic_truth, named_graph
from sparseggm.structures import Dynamic, KnownZeros, Lag, Support

REPEATS = 10
TRUTH = StaticTruth("watts_strogatz", 20, even=True)
Pair = tuple[float, float]


def _f1(true: np.ndarray, *models: Any) -> Any:
    return tuple(edge_recovery(true, model.sparse_precision_)["f1"] for model in models)


def _kl(true: np.ndarray, *models: Any) -> Any:
    return tuple(kl_divergence(true, model.precision_) for model in models)


def missing_values(seed: int) -> Pair:
    """KL | EM, with 10% missing | complete rows only"""
    X = (truth := TRUTH(seed)).sample(400, seed)
    X[np.random.default_rng(seed).random(X.shape) < 0.1] = np.nan
    return _kl(truth.precision, sg.SparseGGM().fit(X), sg.SparseGGM().fit(X[np.isfinite(X).all(axis=1)]))


def imputation(seed: int) -> Pair:
    """squared error | `impute` | column means"""
    X = TRUTH(seed).sample(400, seed)
    gappy = np.where(gaps := np.random.default_rng(seed).random(X.shape) < 0.1, np.nan, X)
    guesses = sg.SparseGGM().fit(gappy).impute(gappy)[0], np.nanmean(gappy, axis=0)
    return tuple(((guess - X)[gaps] ** 2).mean() for guess in guesses)


def forecasts(seed: int) -> Pair:
    """squared error | `forecast`, one step | the series' mean"""
    series = dynamic_truth(Dynamic(5, 500), nx.empty_graph(5), nx.path_graph(5), 0.9, seed).draw(1, seed)[0]
    model, histories = (sg.DynamicGGM().fit(series[:400]), np.array([series[t - 3 : t] for t in range(400, 490)]))
    return tuple(
        ((guess - series[400:490]) ** 2).mean()
        for guess in (model.forecast(histories)[:, 0], series[:400].mean(axis=0))
    )


def _changing(seed: int, later: nx.Graph, penalty: Fused) -> Pair:
    structure = Dynamic(6, 8, [Lag("stationary", "free"), Lag("stationary", "zero")])
    truth = dynamic_truth(structure, {0: nx.path_graph(6), 4: later}, strength=0.9, random_state=seed)
    X = truth.draw(60, seed)
    plain = _kl(truth.precision, sg.DynamicGGM().fit(X), sg.DynamicGGM(lags=2 * [Lag("free", "free")]).fit(X))
    return _kl(truth.precision, sg.DynamicGGM(penalty=penalty).fit(X))[0], min(plain)


def few_changes(seed: int) -> Pair:
    """KL | `Fused()`, two edges change | the better of stationary and free"""
    return _changing(seed, nx.Graph([(0, 1), (1, 2), (3, 4), (4, 5), (0, 5)]), Fused())


def whole_shift(seed: int) -> Pair:
    """KL | `Fused(change="network")`, all edges change | the better of stationary and free"""
    return _changing(seed, nx.Graph([(0, 2), (2, 4), (1, 3), (3, 5), (0, 5)]), Fused(change="network"))


def _groups(seed: int, precisions: np.ndarray, penalty: Any) -> Pair:
    rng = np.random.default_rng(seed)
    parts = [
        pd.DataFrame(rng.multivariate_normal(np.zeros(len(P)), np.linalg.inv(P), 40 + 20 * k))
        for k, P in enumerate(precisions)
    ]
    joint = (
        sg.JointGGM(penalty=penalty).fit(pd.concat(part.assign(group=k) for k, part in enumerate(parts))).precisions_
    )
    return tuple(
        np.mean(list(map(kl_divergence, precisions, fits)))
        for fits in (joint, [sg.SparseGGM().fit(part).precision_ for part in parts])
    )


def similar_groups(seed: int) -> Pair:
    """KL | `JointGGM`, fused | each group alone"""
    precisions = np.array(3 * [np.eye(12) + 0.35 * nx.to_numpy_array(nx.path_graph(12))])
    precisions[0, 5, 6] = precisions[0, 6, 5] = 0
    return _groups(seed, precisions, Fused())


def shared_edges(seed: int) -> Pair:
    """KL | `JointGGM`, `Group()` | each group alone"""
    halves = 0.35 * np.eye(12, k=1) * np.random.default_rng(seed).choice([-1, 1], (4, 12, 12))
    return _groups(seed, np.eye(12) + halves + halves.mT, Group())


def hidden(seed: int) -> Pair:
    """F1 | `LowRank()`, two hidden causes | default"""
    rng, sparse_part = np.random.default_rng(seed), np.eye(30) + 0.25 * nx.to_numpy_array(nx.path_graph(30))
    loadings = rng.choice([-1, 1], (30, 2))
    X = rng.multivariate_normal(np.zeros(30), np.linalg.inv(sparse_part) + loadings @ loadings.T, 1500)
    return _f1(sparse_part, sg.SparseGGM(penalty=LowRank()).fit(X), sg.SparseGGM().fit(X))


def _skewed(seed: int, margins: str) -> Pair:
    X = np.exp(1.5 * (truth := TRUTH(seed)).sample(300, seed))
    return _f1(truth.precision, sg.SparseGGM(margins=margins).fit(X), sg.SparseGGM(robust=False).fit(X))


def skew(seed: int) -> Pair:
    """F1 | the default, log-normal data | `robust=False`"""
    return _skewed(seed, "gaussian")


def kendall(seed: int) -> Pair:
    """F1 | `margins="kendall"`, log-normal data | `robust=False`"""
    return _skewed(seed, "kendall")


def items(seed: int) -> Pair:
    """F1 | `margins="polychoric"`, 3,000 binary rows | default"""
    X = (truth := TRUTH(seed)).sample(3000, seed) > np.linspace(-1, 1, 20)
    return _f1(truth.precision, sg.SparseGGM(margins="polychoric").fit(X), sg.SparseGGM().fit(X))


def parts(seed: int) -> Pair:
    """F1 | `margins="clr"`, proportions | `robust=False`"""
    X = softmax((truth := TRUTH(seed)).sample(500, seed), axis=1)
    return _f1(truth.precision, sg.SparseGGM(margins="clr").fit(X), sg.SparseGGM(robust=False).fit(X))


def covariates(seed: int) -> Pair:
    """F1 | `covariates`, one confounder | default"""
    rng, truth = np.random.default_rng(seed), TRUTH(seed)
    age = rng.standard_normal(300)
    X = pd.DataFrame(truth.sample(300, seed + 1) + np.outer(age, rng.normal(0, 1.5, 20))).add_prefix("x")
    return _f1(truth.precision, sg.SparseGGM(covariates="age").fit(X.assign(age=age)), sg.SparseGGM().fit(X))


def scad(seed: int) -> Pair:
    """KL | `shrinkage="scad"` | the lasso, by the same criterion"""
    X = (truth := TRUTH(seed)).sample(500, seed)
    return _kl(truth.precision, sg.SparseGGM(shrinkage="scad").fit(X), sg.SparseGGM(adaptive=False).fit(X))


def signs(seed: int) -> Pair:
    """KL | `non_negative=True`, positive truth | no constraint; both at alpha = 0"""
    precision = np.eye(25) - 0.24 * nx.to_numpy_array(named_graph("grid", 25))
    X = np.random.default_rng(seed).multivariate_normal(np.zeros(25), np.linalg.inv(precision), 100)
    return _kl(precision, sg.SparseGGM(0.0, non_negative=True).fit(X), sg.SparseGGM(0.0).fit(X))


def _covered(seed: int, n: int, n_times: int, intervals: str, on_true_graph: bool) -> pd.DataFrame:
    structure = Dynamic(6, n_times, order=min(n_times - 1, 1))
    truth = dynamic_truth(structure, nx.cycle_graph(6), nx.empty_graph(6), 0.85, seed)
    across = [((i, 0), (j, 1)) for i in range(6) for j in range(6) if i != j and n_times > 1]
    fixed = {"alpha": 0.0, "structure": Support(nx.cycle_graph(6)) & KnownZeros(across)} if on_true_graph else {}
    model = sg.DynamicGGM(lags=structure.lags, intervals=intervals, n_resamples=100, random_state=seed, **fixed)
    keys = ["source", "target", "lag"]
    true = truth.edges().query("time == 0").set_index(keys)["partial_correlation"].rename("true")
    edges = model.fit(truth.draw(n, seed + 1)).edges().join(true, on=keys).fillna({"true": 0.0})
    return edges.eval("lower <= true <= upper")


def main() -> None:
    parallel, rows = Parallel(n_jobs=-1), []
    scenarios: list[Callable[[int], Pair]] = [
        missing_values, imputation, forecasts, few_changes, whole_shift, similar_groups, shared_edges, hidden,
        skew, kendall, items, parts, covariates, scad, signs,
    ]  # fmt: skip
    for scenario in scenarios:
        measure, feature, baseline = (scenario.__doc__ or "").split(" | ")
        ours, plain = np.mean(parallel(delayed(scenario)(seed) for seed in range(REPEATS)), axis=0)
        rows.append({"feature": feature, "against": baseline, "measure": measure, "with": ours, "without": plain})
    publish("extensions.md", "features", pd.DataFrame(rows))

    rows = []
    for data, n, n_times in [
        ("200 samples", 200, 1),
        ("30 replicates of 6 times", 30, 6),
        ("one series of 100 times", 1, 100),
    ]:
        row: dict[str, Any] = {"data": data}
        for name, options in [
            ("Wald, true graph", ("wald", True)),
            ("bootstrap, true graph", ("bootstrap", True)),
            ("bootstrap, default search", ("bootstrap", False)),
        ]:
            repeats = 200 if options[0] == "wald" else 30 if options[1] or n_times == 1 else 6
            covered = pd.concat(parallel(delayed(_covered)(seed, n, n_times, *options) for seed in range(repeats)))
            row[name] = f"{covered.mean():.0%} of {len(covered)}"
        rows.append(row)
    publish("extensions.md", "coverage", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
