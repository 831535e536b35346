"""Measure the criteria and the default settings on simulated truths, and write the tables in docs/tuning.md."""

import argparse
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from manual import publish
from sklearn.base import BaseEstimator
from sklearn.covariance import GraphicalLassoCV, LedoitWolf

import sparseggm as sg
from sparseggm.linalg.band import Band
from sparseggm.simulate import GroundTruth, dynamic_truth, ground_truth, named_graph
from sparseggm.structures import Dynamic, Lag
from sparseggm.studies.config import RandomTruth

SEED = 2027
CRITERIA = ("bic", "aic", "icomp", "klcv", "cv", "stars")
PREDICTORS = {
    "**default**": sg.SparseGGM(),
    "refit=True": sg.SparseGGM(refit=True),
    'shrinkage="elastic"': sg.SparseGGM(shrinkage="elastic"),
    "GraphicalLassoCV": GraphicalLassoCV(),
    "LedoitWolf": LedoitWolf(),
}


@dataclass(frozen=True)
class StaticTruth:
    """Either edges of about one strength, or HTF's mixture of strong and very weak ones."""

    graph: str
    p: int
    even: bool

    def __call__(self, random_state: int) -> GroundTruth:
        graph = named_graph(self.graph, self.p, 4, random_state)
        if not self.even:
            return ground_truth(graph, "htf", 0.5, random_state, standardize=True)
        truth = dynamic_truth(Dynamic(self.p, 1, [Lag("free", "free")]), graph, strength=0.9, random_state=random_state)
        return GroundTruth(truth.band, truth.strips, truth.names).standardized()


def _summary(results: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    results = results.assign(
        errors=results["false_positives"] + results["false_negatives"], log_kl=np.log(results["kl"])
    )
    table = results.groupby(by, sort=False).agg(
        errors=("errors", "mean"), kl=("log_kl", "mean"), failed=("error", "count")
    )
    return table.assign(kl=np.exp(table["kl"]))


@dataclass(frozen=True)
class Questionnaire:
    """25 items that measure five correlated traits, with small cross-loadings: no entry of Θ is zero."""

    def __call__(self, random_state: int) -> GroundTruth:
        rng = np.random.default_rng(random_state)
        loadings = np.kron(np.eye(5), np.ones((5, 1))) * rng.uniform(0.5, 0.8, (25, 1)) + rng.normal(0, 0.1, (25, 5))
        precision = np.linalg.inv(loadings @ (0.8 * np.eye(5) + 0.2) @ loadings.T + 0.5 * np.eye(25))
        return GroundTruth(Band(25), (precision + precision.T)[None] / 2, tuple(range(25))).standardized()


def truths() -> None:
    kinds: dict[str, Any] = {
        name: RandomTruth("barabasi_albert", 40, method=name.lower(), r=0.4 * (name == "HTF"))
        for name in ("Kim", "HTF")
    }
    results = sg.study(kinds | {"dense": Questionnaire()}, [100, 1000], PREDICTORS, 5, random_state=SEED, n_jobs=-1)
    cells = _summary(results, ["estimator", "truth", "n"]).apply(
        lambda row: (
            f"{row['kl']:.3g}" + f" ({row['errors']:.0f})" * (row.name[1] != "dense") + " †" * bool(row["failed"])
        ),
        axis=1,
    )
    cells = cells.unstack(["truth", "n"]).reindex(PREDICTORS)
    cells.columns = [f"{name}, n = {n:,}" for name, n in cells.columns]
    publish("tuning.md", "truths", cells.reset_index())


def static() -> None:
    estimators: dict[str, Any] = {"**default**": sg.SparseGGM()}
    estimators |= {f"gamma={gamma}": sg.SparseGGM(gamma=gamma) for gamma in (0.1, 0.5)}
    estimators |= {"robust=False": sg.SparseGGM(robust=False), "refit=True": sg.SparseGGM(refit=True)}
    estimators |= {"refit=False": sg.SparseGGM(refit=False), 'shrinkage="mcp"': sg.SparseGGM(shrinkage="mcp")}
    estimators |= {f'criterion="{name}"': sg.SparseGGM(criterion=name) for name in CRITERIA}
    estimators |= {
        f'criterion="{name}", adaptive=False': sg.SparseGGM(criterion=name, adaptive=False)
        for name in ("ebic", "bic", "cv", "stars")
    }
    estimators["scikit-learn's GraphicalLassoCV"] = GraphicalLassoCV()
    graphs = ("barabasi_albert", "erdos_renyi", "grid", "hub", "cluster")
    truths = {
        f"{graph} {p} {even}": StaticTruth(graph, p, even)
        for graph in graphs
        for p, even in [(20, True), (40, False), (60, True)]
    }
    run = partial(sg.study, sample_sizes=[50, 500], estimators=estimators, random_state=SEED, n_jobs=-1)
    table = _summary(run(truths, n_repeats=2), ["estimator"])
    empty = run({"empty": StaticTruth("empty", 40, True)}, n_repeats=4)
    table.insert(2, "edges in noise", _summary(empty, ["estimator"])["errors"])
    publish("tuning.md", "static", table.reset_index().rename(columns={"errors": "edge errors", "kl": "KL"}))


class Stacked(BaseEstimator):
    """GraphicalLassoCV with every time of every replicate as one row, repeated at each time."""

    def __init__(self, n_variables: int = 10) -> None:
        self.n_variables = n_variables

    def fit(self, X: np.ndarray) -> "Stacked":
        block = GraphicalLassoCV().fit(X.reshape(-1, self.n_variables)).precision_
        self.precision_ = np.kron(np.eye(X.shape[1] // self.n_variables), block)
        return self


def dynamic() -> None:
    estimators: dict[str, Any] = {}
    for kind in (sg.DynamicGGM, sg.GraphicalVAR):
        estimators[f"**{kind.__name__}**"] = kind()
        estimators |= {f'{kind.__name__}, "{name}"': kind(criterion=name) for name in ("bic", "aic", "cv")}
    estimators['DynamicGGM, likelihood="joint"'] = sg.DynamicGGM(likelihood="joint")
    estimators |= {"least squares": sg.GraphicalVAR(0.0), "lasso, times stacked as rows": Stacked()}
    truth = partial(RandomTruth, "erdos_renyi", 10, times=50, strength=0.9)
    truths = {"chain": truth(), "VAR": truth(var=True), "persistent": truth(var=True, persistence=0.97)}
    results = sg.study(truths, [1, 10], estimators, 5, random_state=SEED, n_jobs=-1)

    def cell(row: pd.Series) -> str:
        estimator, name, _ = row.name
        has_its_edges = ("DynamicGGM" if name == "chain" else "GraphicalVAR") in estimator
        return f"{row['kl'] / 50:.3g}" + f" ({row['errors']:.0f})" * has_its_edges + " †" * bool(row["failed"])

    cells = (
        _summary(results, ["estimator", "truth", "n"])
        .apply(cell, axis=1)
        .unstack(["truth", "n"], sort=True)
        .reindex(estimators)
    )
    cells.columns = [f"{name}, n = {n}" for name, n in cells.columns]
    publish("tuning.md", "dynamic", cells.reset_index())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["static", "truths", "dynamic"])
    {"static": static, "truths": truths, "dynamic": dynamic}[parser.parse_args().study]()
