"""What users run: searches, studies, the command line."""

import os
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
from problems import HERE, expression, real, samples
from sklearn.covariance import GraphicalLassoCV
from threadpoolctl import threadpool_limits
from timing import Row, against, best_of, limited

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
        var, chain = (best_of(partial(kind(**roles).fit, table), 2, 5) for kind in (sg.GraphicalVAR, sg.DynamicGGM))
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


def growth() -> Iterator[Row]:
    for kind in (sg.DynamicGGM, sg.GraphicalVAR):
        short, long = _long_series(kind, 500), _long_series(kind, 20_000)
        yield Row(f"default {kind.__name__}", "T = 20,000, p = 20", "4 times T = 500", long, 4 * short)


def _tidy(n_people: int, n_times: int, p: int) -> pd.DataFrame:
    truth = dynamic_truth(Dynamic(p, n_times), named_graph("chain", p), np.eye(p, k=2), random_state=0)
    person, time = np.divmod(np.arange(n_people * n_times), n_times)
    return pd.DataFrame(truth.draw(n_people, 0).reshape(-1, p)).assign(person=person, time=time)


def gaps() -> Iterator[Row]:
    """A panel in which two fifths drop out, and a diary with a quarter of its rows missed."""
    rng, panel, diary = np.random.default_rng(0), _tidy(1200, 4, 10), _tidy(50, 80, 8)
    last = np.where(rng.random(1200) < 0.4, rng.integers(3, size=1200), 3)
    for case, whole, kept in [
        ("panel, 1,200 × 4", panel, panel["time"] <= last[panel["person"]]),
        ("diary, 50 × 80", diary, rng.random(len(diary)) > 0.25),
    ]:
        for kind in (sg.DynamicGGM, sg.GraphicalVAR):
            fit = kind(time="time", replicate="person").fit
            gappy, complete = (best_of(partial(fit, table), seconds=2).seconds for table in (whole[kept], whole))
            yield Row(f"gaps, {kind.__name__}", case, "10 complete fits", gappy, 10 * complete)


def evidence() -> Iterator[Row]:
    search, booted = (
        best_of(partial(sg.DynamicGGM(random_state=0, **TCELL, **options).fit, real("tcell")), 3, seconds=5)
        for options in ({}, {"intervals": "bootstrap"})
    )
    resample = (booted.seconds - search.seconds) / booted.value.n_resamples
    yield Row("one resample", "tcell", "a quarter of the search", resample, search.seconds / 4)
    items = real("bfi").iloc[:, :25].dropna()
    for name, table in [("bfi", items), ("big5", real("big5")), ("p = 2,000", expression(2000, 500))]:
        default = best_of(partial(sg.SparseGGM().fit, table), most=2).seconds
        yield Row("edge_tests", name, "the default search", best_of(partial(sg.edge_tests, table), 2).seconds, default)
    default, halves = best_of(partial(sg.SparseGGM().fit, items)).seconds, items.assign(half=np.arange(len(items)) % 2)
    for work, job in [
        ("stability", partial(sg.stability, items)),
        ("difference_test", partial(sg.difference_test, halves, "half")),
    ]:
        yield Row(work, "bfi", "the default search", best_of(job, most=1).seconds, default)


def command_line() -> Iterator[Row]:
    def python(*arguments: Any, most: int = 3, **environment: str) -> float:
        run = partial(
            subprocess.run, [sys.executable, *arguments], capture_output=True, check=True, env=os.environ | environment
        )
        return best_of(run, most, seconds=5).seconds

    real("tcell")
    imports = python("-c", "import numba, pandas, sklearn.base")
    fit = ["-m", "sparseggm", "fit", HERE / "data/big5.csv"]
    roles = [f"--{role}={column}" for role, column in TCELL.items()]
    yield Row("command line", "--help", "importing the libraries", python("-m", "sparseggm", "--help"), imports)
    yield Row("command line", "fit big5", "importing the libraries", python(*fit), imports)
    yield Row(
        "command line",
        "fit tcell",
        "importing the libraries",
        python(*fit[:3], HERE / "data/tcell.csv", *roles),
        imports,
    )
    fused = [HERE.parent / "sparseggm/datasets/grunfeld.csv", "--time=year", "--replicate=firm", "--penalty=fused"]
    yield Row("command line", "fit grunfeld, fused", "importing the libraries", python(*fit[:3], *fused), imports)
    with tempfile.TemporaryDirectory() as folder:
        first = python("-m", "sparseggm", "demo", most=1, NUMBA_CACHE_DIR=folder)
        yield Row("command line", "demo, first run", "importing the libraries", first, imports)
        written = python(*fit[:4], "--out", Path(folder, "results"))
        yield Row("command line", "fit big5 --out", "importing the libraries", written, imports)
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
