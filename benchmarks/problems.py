"""The benchmark's inputs: real data from R packages, and simulated graphs."""

import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from sparseggm.simulate import dynamic_truth, named_graph
from sparseggm.structures import Dynamic, Lag

HERE = Path(__file__).parent
URLS = {
    "fmri": "https://raw.githubusercontent.com/nipy/nitime/master/nitime/data/fmri_timeseries.csv",
    "soil": "https://raw.githubusercontent.com/fabian-sp/GGLasso/master/data/soil/processed/soil_116.csv",
    "macro": "https://raw.githubusercontent.com/statsmodels/statsmodels/main/statsmodels/datasets/macrodata/macrodata.csv",
}


def rscript(variable: str) -> str:
    return os.environ.get(variable, "Rscript")


@cache
def real(name: str) -> pd.DataFrame:
    """A data set of export.R, or one of `URLS`. Their licences keep most of them out of the repository."""
    path = HERE / "data" / f"{name}.csv"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        if name in URLS:
            pd.read_csv(URLS[name]).to_csv(path, index=False)
        else:
            subprocess.run([rscript("RSCRIPT"), HERE / "export.R", path.parent], check=True)
    return pd.read_csv(path)


def simulated(graph: str, p: int, n: int, seed: int = 0, mean_degree: float = 4) -> np.ndarray:
    """n standardised rows from a truth whose edges are about equally strong."""
    edges = named_graph(graph, p, mean_degree, seed)
    truth = dynamic_truth(Dynamic(p, 1, [Lag("free", "free")]), edges, strength=0.9, random_state=seed)
    rows = truth.draw(n, seed)[:, 0]
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


@cache
def samples(name: str) -> np.ndarray:
    """A real data set by name, or "graph p n" with an optional seed."""
    graph, *sizes = name.split()
    if sizes:
        return simulated(graph, *map(int, sizes))
    rows = real(name).to_numpy(dtype=float)
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


def correlation(name: str) -> np.ndarray:
    rows = samples(name)
    return rows.T @ rows / len(rows)


def tcell_covariance(n_genes: int = 58, n_times: int = 10) -> np.ndarray:
    """Time-major, centred within each experiment and time, with each gene's mean variance 1."""
    table = real("tcell").set_index(["experiment", "replicate", "time"]).sort_index()
    centred = table - table.groupby(["experiment", "time"]).transform("mean")
    cube = centred.to_numpy().reshape(44, 10, 58)[:, :n_times, :n_genes]
    rows = (cube / cube.std(axis=(0, 1))).reshape(44, -1)
    return rows.T @ rows / 44


def expression(p: int, n: int, n_factors: int = 3) -> np.ndarray:
    """n rows like gene expression: modules of 50 variables, and a few factors that touch them all."""
    rng = np.random.default_rng(p)
    rows = np.repeat(rng.standard_normal((n, p // 50)), 50, axis=1) * rng.uniform(0.3, 1, p) * rng.choice([-1, 1], p)
    rows += rng.standard_normal((n, n_factors)) @ rng.normal(0, 0.3, (n_factors, p))
    return rows + rng.standard_normal((n, p))
