import os
import signal
from functools import partial
from pathlib import Path

import joblib
import networkx as nx
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.covariance import GraphicalLasso, LedoitWolf

import sparseggm as sg
from sparseggm.simulate import ground_truth

TRUTHS = {"cycle": partial(ground_truth, nx.cycle_graph(6), r=0.5)}
ESTIMATORS = {"ours": sg.SparseGGM(criterion="stars"), "peer": LedoitWolf()}


def same(first, second):
    pd.testing.assert_frame_equal(first.drop(columns="seconds"), second.drop(columns="seconds"))


class Counted(LedoitWolf):
    n_fits, interrupt_at = 0, None

    def fit(self, X, y=None):
        if Counted.n_fits == Counted.interrupt_at:
            raise KeyboardInterrupt
        Counted.n_fits += 1
        return super().fit(X)


def test_rows_depend_on_neither_the_workers_nor_the_rest_of_the_study():
    results = sg.study(TRUTHS, [30, 300], ESTIMATORS, 2)
    same(results, sg.study(TRUTHS, [30, 300], ESTIMATORS, 2, n_jobs=2))
    same(results.tail(2).reset_index(drop=True), sg.study(TRUTHS, [300], {"peer": LedoitWolf()}, 2))
    means = sg.summarize_study(results)["kl"]
    assert means["cycle", 300, "peer"] < means["cycle", 30, "peer"]


def test_a_failed_fit_is_a_row(chain):
    results = sg.study(
        {"chain": chain}, [5], {"bad": sg.SparseGGM(0.0), "good": sg.DynamicGGM(0.2), "peer": GraphicalLasso(1.0)}, 1
    )
    assert "singular" in results["error"][0]
    assert results["kl"].isna().tolist() == [True, False, False]


def test_an_interrupted_study_resumes(tmp_path, monkeypatch):
    run = partial(sg.study, TRUTHS, [30], n_repeats=6, checkpoint=tmp_path / "runs")
    monkeypatch.setattr(Counted, "interrupt_at", 4)
    with pytest.raises(KeyboardInterrupt):
        run({"e": Counted()})
    with (tmp_path / "runs").open("a") as file:
        file.write('{"key": "torn')
    Counted.interrupt_at = None
    same(run({"e": Counted()}), sg.study(TRUTHS, [30], {"e": LedoitWolf()}, 6))
    assert Counted.n_fits == 6
    run({"e": Counted(assume_centered=True)})
    assert Counted.n_fits == 12


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n")
    with pytest.raises(ValueError, match="will not be overwritten"):
        sg.study(TRUTHS, [30], ESTIMATORS, checkpoint=tmp_path / "data.csv")


def test_a_cluster_survives_the_death_of_a_worker(tmp_path):
    class Fatal(LedoitWolf):
        """Kills the first worker that fits it."""

        def fit(self, X, y=None):
            try:
                Path(tmp_path, "killed").touch(exist_ok=False)
            except FileExistsError:
                return LedoitWolf.fit(self, X)
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        results = sg.study(TRUTHS, [40], {"first": LedoitWolf(), "second": Fatal()}, 6, n_jobs=-1)
    assert (tmp_path / "killed").exists()
    same(results, sg.study(TRUTHS, [40], {"first": LedoitWolf(), "second": LedoitWolf()}, 6))
