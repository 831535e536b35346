import numpy as np
import oracle
import pandas as pd
import pytest

import sparseggm as sg
from sparseggm.estimators import centrality
from sparseggm.structures import Lag

NAMES = list("abcde")


def known_model():
    """The path a - b - c - d with the partial correlations 0.5, -0.25 and 0.4, and e alone."""
    precision = np.eye(5) - np.diag([0.5, -0.25, 0.4, 0.0], 1) - np.diag([0.5, -0.25, 0.4, 0.0], -1)
    covariance = pd.DataFrame(np.linalg.inv(precision), NAMES, NAMES) * np.outer(range(1, 6), range(1, 6))
    return sg.SparseGGM(1e-3, refit=True, tol=1e-10).fit_covariance(covariance, 1000), covariance.to_numpy()


def test_a_path_worked_by_hand():
    model, covariance = known_model()
    nodes = model.centrality({"left": ["a", "b"], "right": ["c", "d"]})
    assert nodes["variable"].tolist() == NAMES
    assert nodes["degree"].tolist() == [1, 2, 2, 1, 0]
    assert nodes["betweenness"].tolist() == [0, 2, 2, 0, 0]
    assert nodes["community"].tolist() == [1, 1, 2, 2, 0]
    expected = {
        "strength": [0.5, 0.75, 0.65, 0.4, 0],
        "expected_influence": [0.5, 0.25, 0.15, 0.4, 0],
        "closeness": (3 / 4) ** 2 / np.array([16.5, 12.5, 12.5, 17.5, np.inf]),
        "bridge_strength": [0, 0.25, 0.25, 0, np.nan],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(nodes[name], values, atol=1e-4)
    explained = covariance[0, 1:] @ np.linalg.solve(covariance[1:, 1:], covariance[1:, 0]) / covariance[0, 0]
    assert nodes["predictability"].iloc[[0, 4]].tolist() == pytest.approx([explained, 0], abs=1e-4)


def test_groups_are_given_either_way_round():
    model = known_model()[0]
    by_variable = pd.Series({"a": 1, "b": 1, "c": 2, "d": 2, "e": np.nan})
    pd.testing.assert_frame_equal(model.centrality(by_variable), model.centrality({1: ("a", "b"), 2: {"c", "d"}}))
    for groups, words in [({1: ["a", "z"]}, "no column 'z'"), ({1: ["a"], 2: ["a"]}, "two groups"), ("a", "must map")]:
        with pytest.raises(ValueError, match=words):
            model.centrality(groups)


def test_a_large_network_skips_what_is_slow(monkeypatch):
    model = known_model()[0]
    exact = model.centrality()
    monkeypatch.setattr(centrality, "_MOST_PATH_WORK", 5)
    monkeypatch.setattr(centrality, "_MOST_INVERTED", 2)
    assert model.centrality()[["closeness", "betweenness"]].isna().all(axis=None)
    pd.testing.assert_frame_equal(model.centrality(paths=True), exact, atol=1e-4)


def test_effects_go_out_of_their_source_and_into_their_target():
    series = np.random.default_rng(0).standard_normal((4000, 3))
    series[1:, 1] += series[:-1, 0]
    nodes = sg.GraphicalVAR().fit(series * [1, 10, 100]).centrality()
    np.testing.assert_allclose(nodes["out_strength"], [0.5**0.5, 0, 0], atol=0.03)
    np.testing.assert_allclose(nodes["in_strength"], [0, 0.5**0.5, 0], atol=0.03)
    np.testing.assert_allclose(nodes["predictability"], [0, 0.5, 0], atol=0.03)
    assert nodes["strength"].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("model", "block"),
    [
        (sg.JointGGM(0.05, penalty=sg.penalties.Fused(0.01)), "group"),
        (sg.DynamicGGM(0.05, lags=[Lag("free", "free"), Lag("stationary", "free")]), "time"),
        (sg.DynamicGGM(0.05, likelihood="joint"), None),
        (sg.DynamicGGM(0.05), None),
        (sg.DynamicGGM(0.05, order=0), None),
    ],
)
def test_each_network_has_its_own_rows(model, block):
    X = oracle.random_data(0, 180, 4)
    model.fit(pd.DataFrame(X).assign(group=np.arange(180) % 3) if block == "group" else X.reshape(60, 3, 4))
    nodes, edges = model.centrality(), model.edges(expand=block is not None)
    assert len(nodes) == (12 if block else 4)
    edges = edges[edges["lag"] == 0] if "lag" in edges else edges
    for node in nodes.to_dict("records"):
        own = edges[edges[block] == node[block]] if block else edges
        own = own[(own["source"] == node["variable"]) | (own["target"] == node["variable"])]
        assert node["strength"] == pytest.approx(own["partial_correlation"].abs().sum())
        assert 0 <= node["predictability"] < 1
