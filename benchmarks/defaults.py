"""Measure the criteria and the default settings on simulated truths, and write the tables in docs/tuning.md."""

import argparse
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from manual import publish
from sklearn.base import BaseEstimator
from sklearn.covariance import GraphicalLassoCV

import sparseggm as sg
from sparseggm.simulate import GroundTruth, dynamic_truth, ground_truth, named_graph
from sparseggm.structures import Dynamic, Lag
from sparseggm.studies.config import RandomTruth

SEED = 2027
CRITERIA = ("bic", "aic", "icomp", "klcv", "cv", "stars")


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


def static() -> None:
    estimators: dict[str, Any] = {"**default**": sg.SparseGGM()}
    estimators |= {f"gamma={gamma}": sg.SparseGGM(gamma=gamma) for gamma in (0.1, 0.5)}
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


class Regain(BaseEstimator):
    """regain's time-varying lasso, told the truth so that it can take its best penalties. It has no lagged edges."""

    def __init__(self, alpha: float = 0.1, beta: float = 0.1, n_variables: int = 10) -> None:
        self.alpha, self.beta, self.n_variables = alpha, beta, n_variables

    def fit(self, X: np.ndarray) -> "Regain":
        from regain.covariance.time_graphical_lasso_ import time_graphical_lasso
        from scipy.linalg import block_diag

        cube = X.reshape(len(X), -1, self.n_variables)
        cube = cube - cube.mean(axis=(0, 1))
        covariances = np.einsum("nti,ntj->tij", cube, cube) / len(X)
        self.precision_ = block_diag(
            *time_graphical_lasso(
                covariances, self.alpha, beta=self.beta, psi="l1", max_iter=300, compute_objective=False
            )[0]
        )
        return self


class Stacked(BaseEstimator):
    """GraphicalLassoCV with every time of every replicate as one row, repeated at each time."""

    def __init__(self, n_variables: int = 10) -> None:
        self.n_variables = n_variables

    def fit(self, X: np.ndarray) -> "Stacked":
        block = GraphicalLassoCV().fit(X.reshape(-1, self.n_variables)).precision_
        self.precision_ = np.kron(np.eye(X.shape[1] // self.n_variables), block)
        return self


def dynamic() -> None:
    estimators: dict[str, Any] = {"**default**": sg.DynamicGGM()}
    estimators |= {f'criterion="{name}"': sg.DynamicGGM(criterion=name) for name in CRITERIA}
    estimators['criterion="cv", adaptive=False'] = sg.DynamicGGM(criterion="cv", adaptive=False)
    estimators["lasso, times stacked as rows"] = Stacked()
    estimators["lasso, times stacked as columns"] = sg.SparseGGM([1.01, 0.7, 0.5, 0.35, 0.25, 0.15], criterion="bic")
    estimators |= {f"regain {alpha} {beta}": Regain(alpha, beta) for alpha in (0.03, 0.1, 0.3) for beta in (1.0, 10.0)}
    truths = {graph: RandomTruth(graph, 10, times=50, strength=0.9) for graph in ("barabasi_albert", "erdos_renyi")}
    table = _summary(sg.study(truths, [1, 2, 10, 50], estimators, 3, random_state=SEED, n_jobs=-1), ["estimator", "n"])
    is_regain = table.index.get_level_values("estimator").str.startswith("regain")
    best = (
        table[is_regain]
        .groupby("n")
        .min()
        .assign(estimator="regain, at its best penalties")
        .set_index("estimator", append=True)
    )
    table = pd.concat([table[~is_regain], best.swaplevel()])
    cells = table.apply(
        lambda row: "refuses" if np.isnan(row["kl"]) else f"{row['errors']:.0f} / {row['kl']:.3g}", axis=1
    )
    publish(
        "tuning.md",
        "dynamic",
        cells.unstack().reindex(cells.index.unique("estimator")).add_prefix("n = ").reset_index(),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["static", "dynamic"])
    {"static": static, "dynamic": dynamic}[parser.parse_args().study]()
