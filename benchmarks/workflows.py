"""What users run: searches, studies, the command line, and very large inputs."""

import os
import resource
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from peers import quietly
from problems import HERE, connected_band, correlation, real, samples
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
    cold = best_of(partial(sg.DynamicGGM(0.1, **TCELL).fit, real("tcell"))).seconds
    for criterion in ("ebic", "icomp"):
        search = best_of(partial(sg.DynamicGGM(criterion=criterion, **TCELL).fit, real("tcell")))
        yield Row("search", f"tcell, {criterion}", "15 cold fits", search.seconds, 15 * cold)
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


def cores() -> Iterator[Row]:
    def search(name: str, **options: Any) -> Callable[[int], Any]:
        X = samples(name)
        return lambda n_jobs: sg.SparseGGM(n_jobs=n_jobs, random_state=0, **options).fit(X)

    S, truths = correlation("grid 2000 500 5"), {"truth": RandomTruth(variables=60, r=0.4)}
    jobs: dict[str, Callable[[int], Any]] = {
        "one fit, grid 2000": lambda n_jobs: sg.solve(S, 0.15),
        **{f"default search, {name}": search(name) for name in ("big5", "stocks", "hub 1600 400 8", "grid 2000 500 5")},
        "cv search, stocks": search("stocks", criterion="cv"),
        "cv search, chain 30 100": search("chain 30 100", criterion="cv"),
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


def _long_series(n_times: int) -> tuple[float, float]:
    series = dynamic_truth(Dynamic(20, n_times), named_graph("chain", 20), np.eye(20, k=3), random_state=0).draw(1, 0)
    seconds = best_of(partial(sg.DynamicGGM(0.05).fit, series), most=2, seconds=3).seconds
    tracemalloc.start()
    sg.DynamicGGM(0.05).fit(series)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 2**30


def _genome(p: int) -> Timing:
    timing = best_of(partial(sg.SparseGGM(0.2).fit, connected_band(p, 500)), most=1)
    assert timing.value.converged_
    return Timing(timing.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def growth() -> Iterator[Row]:
    short, long = _long_series(1000), _long_series(10_000)
    yield Row("one series", "T = 10,000, p = 20", "15 times T = 1,000", long[0], 15 * short[0])
    yield Row("one series", "its memory, in GiB", "15 times T = 1,000", long[1], 15 * short[1])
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
