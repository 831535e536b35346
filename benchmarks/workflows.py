"""What users run: searches, studies, the command line, and very large inputs."""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from peers import quietly
from problems import HERE, connected_band, real, samples
from sklearn.covariance import GraphicalLassoCV
from threadpoolctl import threadpool_limits
from timing import Row, Timing, against, best_of, limited

import sparseggm as sg
from sparseggm.simulate import dynamic_truth, named_graph
from sparseggm.structures import Dynamic
from sparseggm.studies.config import RandomTruth

TCELL = {"time": "time", "replicate": "replicate", "batch": "experiment"}


def searches() -> Iterator[Row]:
    for name in ("watts_strogatz 100 200", "grid 200 400"):
        X = samples(name)
        theirs = limited(lambda X=X: quietly(lambda: GraphicalLassoCV().fit(X).alpha_), 60)
        yield against("default search", name, "GraphicalLassoCV", best_of(partial(sg.SparseGGM().fit, X)), theirs)
    X = samples("grid 200 400")
    default = best_of(partial(sg.SparseGGM().fit, X)).seconds
    for criterion in ("aic", "bic", "icomp", "klcv", "cv", "stars"):
        yield Row(
            "search",
            f"grid 200 400, {criterion}",
            "the default search",
            best_of(partial(sg.SparseGGM(criterion=criterion).fit, X)).seconds,
            default,
        )


def courses() -> Iterator[Row]:
    """The default search of each model, on real time courses."""
    arabidopsis = real("arth800").to_numpy().reshape(11, 2, -1).swapaxes(0, 1)
    for name, table, roles in [
        ("tcell", real("tcell"), TCELL),
        ("macro", real("macro"), {"time": ["year", "quarter"]}),
        ("grunfeld", sg.datasets.grunfeld(), {"time": "year", "replicate": "firm"}),
        ("fmri", real("fmri"), {"covariates": ["WM", "Vent", "Brain"]}),
        ("arth800", arabidopsis, {}),
    ]:
        var, chain = (best_of(partial(kind(**roles).fit, table), most=2) for kind in (sg.GraphicalVAR, sg.DynamicGGM))
        assert var.value.converged_
        assert chain.value.converged_
        yield Row("default GraphicalVAR", name, "default DynamicGGM", var.seconds, chain.seconds)


def cores() -> Iterator[Row]:
    def search(name: str, **options: Any) -> Callable[[int], Any]:
        X = samples(name)
        return lambda n_jobs: sg.SparseGGM(n_jobs=n_jobs, random_state=0, **options).fit(X)

    truths = {"truth": RandomTruth(variables=60, r=0.4)}
    jobs: dict[str, Callable[[int], Any]] = {
        "cv search, stocks": search("stocks", criterion="cv"),
        "bootstrap of 1,500 fits, chain 30 100": search("chain 30 100", intervals="bootstrap", n_resamples=1500),
        "stars search, big5": search("big5", criterion="stars"),
        "study of 150 fits": lambda n_jobs: sg.study(truths, [200], {"default": sg.SparseGGM()}, 150, n_jobs=n_jobs),
    }
    for case, job in jobs.items():
        one, every = [], []
        for _ in range(4):  # In turn, so that the machine's drift falls on both. The first also starts the workers.
            one.append(best_of(partial(job, 1), most=1).seconds)
            with threadpool_limits(os.cpu_count()):
                every.append(best_of(partial(job, -1), most=1).seconds)
        yield Row("all cores", case, "one core", min(every), min(one))


def _long_series(kind: type, n_times: int) -> float:
    series = dynamic_truth(Dynamic(20, n_times), named_graph("chain", 20), np.eye(20, k=3), random_state=0).draw(1, 0)
    return best_of(partial(kind().fit, series), most=3, seconds=3).seconds


def _genome(p: int) -> Timing:
    timing = best_of(partial(sg.SparseGGM(0.2).fit, connected_band(p, 500)), most=1)
    assert timing.value.converged_
    return Timing(timing.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def growth() -> Iterator[Row]:
    for kind in (sg.DynamicGGM, sg.GraphicalVAR):
        short, long = _long_series(kind, 500), _long_series(kind, 20_000)
        yield Row(f"default {kind.__name__}", "T = 20,000, p = 20", "4 times T = 500", long, 4 * short)
    small, large = (limited(partial(_genome, p), 600) for p in (2000, 20_000))
    yield Row("genome scale", "p = 20,000, n = 500", "100 times p = 2,000", large.seconds, 100 * small.seconds)
    yield Row("genome scale", "its memory, in GiB", "16 GiB", large.value, 16)


def command_line() -> Iterator[Row]:
    def python(*arguments: Any, most: int = 3, **environment: str) -> float:
        run = partial(
            subprocess.run, [sys.executable, *arguments], capture_output=True, check=True, env=os.environ | environment
        )
        return best_of(run, most, seconds=5).seconds

    real("tcell")
    imports = python("-c", "import numba, pandas, sklearn.base")
    fit = ["-m", "sparseggm", "fit", HERE / "data/big5.csv", "--alpha", "0.1"]
    roles = [f"--{role}={column}" for role, column in TCELL.items()]
    yield Row("command line", "--help", "importing the libraries", python("-m", "sparseggm", "--help"), imports)
    yield Row("command line", "fit big5", "importing the libraries", python(*fit), imports)
    yield Row(
        "command line",
        "fit tcell",
        "importing the libraries",
        python(*fit[:3], HERE / "data/tcell.csv", *roles, *fit[-2:]),
        imports,
    )
    with tempfile.TemporaryDirectory() as folder:
        yield Row(
            "command line",
            "fit big5, first run",
            "importing the libraries",
            python(*fit, most=1, NUMBA_CACHE_DIR=folder),
            imports,
        )
        path = Path(folder, "table.csv")
        pd.DataFrame(np.random.default_rng(0).standard_normal((48_000, 200)).round(7)).add_prefix("g").to_csv(
            path, index=False
        )
        yield against(
            "reading",
            "100 MB of CSV",
            "pandas.read_csv",
            best_of(partial(sg.read_table, path), seconds=2),
            best_of(partial(pd.read_csv, path)),
        )
