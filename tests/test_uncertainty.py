import networkx as nx
import numpy as np
import oracle
import pandas as pd
import pytest

import sparseggm as sg
from sparseggm.simulate import dynamic_truth
from sparseggm.structures import Dynamic, Support

X = oracle.random_data(0, 150, 6)


def test_wald_is_fishers_interval_on_the_complete_graph():
    edges = sg.SparseGGM(0.0, intervals="wald", level=0.9).fit(X).edges()
    for bound, sign in [("lower", -1), ("upper", 1)]:
        assert np.allclose(
            edges[bound], np.tanh(np.arctanh(edges["partial_correlation"]) + sign * 1.644854 / np.sqrt(150))
        )


def test_wald_intervals_cover_a_tied_truth():
    truth = dynamic_truth(Dynamic(3, 6), nx.path_graph(3), nx.empty_graph(3), random_state=0)
    model, covered = sg.DynamicGGM(0.0, structure=Support(truth.precision), intervals="wald"), []
    expected = (
        truth.edges().query("time == 0").set_index(["source", "target", "lag"])["partial_correlation"].rename("truth")
    )
    for seed in range(100):
        edges = model.fit(truth.draw(30, seed)).edges().join(expected, on=["source", "target", "lag"])
        covered += edges.eval("lower < truth < upper").tolist()
    assert 0.92 < np.mean(covered) < 0.98


def test_wald_refuses_a_penalised_fit():
    with pytest.raises(ValueError, match="unpenalised"):
        sg.SparseGGM(0.1, intervals="wald").fit(X)


def test_the_bootstrap_agrees_with_wald_whatever_the_workers(monkeypatch):
    model = sg.SparseGGM(0.0, intervals="bootstrap", random_state=0)
    one = model.fit(X).edges()
    # Other processes do not see this patch, so a resample drawn in this one would fail.
    monkeypatch.setattr("sparseggm.selection.parts.Replicates.resample", None)
    pd.testing.assert_frame_equal(one, model.set_params(n_jobs=2).fit(X).edges())
    assert np.allclose(
        one[["lower", "upper"]], sg.SparseGGM(0.0, intervals="wald").fit(X).edges()[["lower", "upper"]], atol=0.08
    )


def test_windows_of_one_series_tell_true_edges_from_false():
    series = oracle.autoregression(0, 0.6 * np.eye(4), 300)[0]
    model = sg.DynamicGGM(0.05, intervals="bootstrap", n_resamples=40, random_state=0).fit(series)
    frequency = model.edges().groupby(model.edges().eval("source == target"))["frequency"]
    assert frequency.min()[True] == 1 > frequency.mean()[False]
    assert "resamples of transitions" in model.summary()


def test_groups_are_resampled_apart():
    table = pd.DataFrame(X).assign(group=np.arange(150) % 3 == 0)
    model = sg.JointGGM(
        0.1, penalty=sg.penalties.Fused(0.05), intervals="bootstrap", n_resamples=20, random_state=0
    ).fit(table)
    assert model.edges().head(3).eval("lower <= partial_correlation <= upper and frequency == 1").all()
