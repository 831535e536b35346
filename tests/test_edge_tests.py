"""Tests of edges, against least squares and against truths that are known."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import sparseggm as sg
from sparseggm.cli import main
from sparseggm.penalties import LowRank
from sparseggm.structures import KnownEdges, KnownZeros, Lag, Tied

COLUMNS = ["lower", "upper", "p_value", "q_value"]


def chain(n, p, seed=0, strength=0.45):
    """Rows in which each variable is joined to the next, by this partial correlation."""
    precision = np.eye(p) - strength * (np.eye(p, k=1) + np.eye(p, k=-1))
    return np.random.default_rng(seed).standard_normal((n, p)) @ np.linalg.cholesky(np.linalg.inv(precision)).T


def series(A, n_times, seed=0, n_replicates=1):
    X = np.random.default_rng(seed).standard_normal((n_replicates, n_times + 20, len(A)))
    for t in range(1, X.shape[1]):
        X[:, t] += X[:, t - 1] @ A.T
    return X[:, 20:]


def last_slope(X, y):
    """With its p-value, by least squares."""
    X = np.column_stack([np.ones(len(X)), X])
    slopes, (squares,), *_ = np.linalg.lstsq(X, y)
    df = len(X) - X.shape[1]
    return slopes[-1], 2 * stats.t.sf(abs(slopes[-1]) / np.sqrt(squares / df * np.linalg.inv(X.T @ X)[-1, -1]), df)


def test_with_many_samples_it_is_the_t_test_of_a_regression():
    X = chain(120, 7)
    table = pd.DataFrame(X).assign(batch=np.arange(120) % 3)
    tests = sg.edge_tests(table, sg.SparseGGM(covariates=[6], batch="batch", robust=False))
    assert (len(tests), set(tests["method"])) == (15, {"full"})
    batches = table["batch"].to_numpy()[:, None] == [1, 2]
    for row in tests.itertuples():
        others = np.delete(X, [row.source, row.target], axis=1)
        _, expected = last_slope(np.column_stack([others, batches, X[:, row.source]]), X[:, row.target])
        assert row.p_value == pytest.approx(expected, rel=1e-5)
    assert tests["p_value"].is_monotonic_increasing
    assert tests["q_value"].to_numpy() == pytest.approx(stats.false_discovery_control(tests["p_value"]))
    assert ((tests["lower"] * tests["upper"] > 0) == (tests["p_value"] < 0.05)).all()


def test_it_holds_its_level_with_more_variables_than_samples():
    tests = pd.concat([sg.edge_tests(chain(60, 100, seed)) for seed in range(20)])
    is_real, found = tests["target"] - tests["source"] == 1, tests["q_value"] <= 0.1
    assert set(tests["method"]) == {"neighbours"}
    assert 0.045 < (tests["p_value"][~is_real] < 0.05).mean() < 0.057
    assert (~is_real[found]).mean() < 0.12
    assert found[is_real].mean() > 0.2
    assert 0.92 < tests[is_real].eval("lower < 0.45 < upper").mean() < 0.98


def test_no_false_neighbour_passes_its_own_test():
    noise = np.random.default_rng(0).standard_normal((30, 40, 60))
    assert sum((sg.edge_tests(X)["q_value"] <= 0.1).any() for X in noise) <= 6


@pytest.mark.parametrize("fault", ["gaps", "tails", "serial"])
def test_it_holds_its_level_on_imperfect_rows(fault):
    tables = []
    for seed in range(15):
        X, rng = chain(300, 12, seed), np.random.default_rng(seed + 100)
        if fault == "gaps":
            X[rng.random(X.shape) < 0.25] = np.nan
        elif fault == "tails":
            X *= rng.choice([1, 2.5], (300, 1), p=[0.7, 0.3])
        for row in range(1, 300 * (fault == "serial")):
            X[row] += 0.6 * X[row - 1]
        tables.append(sg.edge_tests(X))
    tests = pd.concat(tables)
    is_real = tests["target"] - tests["source"] == 1
    assert 0.01 < (tests["p_value"][~is_real] < 0.05).mean() < 0.075
    assert tests[is_real].eval("lower < 0.45 < upper").mean() > 0.9


def test_each_group_is_tested_on_its_own_rows():
    parts = {"a": chain(100, 4), "b": chain(250, 4, 1, strength=0)}
    table = pd.concat([pd.DataFrame(X).assign(group=name) for name, X in parts.items()], ignore_index=True)
    tests = sg.edge_tests(table, sg.JointGGM(robust=False))
    for name, X in parts.items():
        alone = sg.edge_tests(X, sg.SparseGGM(robust=False))
        assert tests["p_value"][tests["group"] == name].to_numpy() == pytest.approx(alone["p_value"], rel=1e-5)


@pytest.mark.parametrize("kind", [sg.GraphicalVAR, sg.DynamicGGM])
@pytest.mark.parametrize(("p", "n_times", "method"), [(3, 3000, "full"), (60, 1000, "neighbours")])
def test_a_time_course_gets_the_values_of_its_model(kind, p, n_times, method):
    A = 0.5 * np.eye(p)
    A[1, 0] = 0.4
    X = series(A, n_times)[0]
    tests = sg.edge_tests(X, kind()).set_index(["source", "target", "lag"])
    assert (len(tests), set(tests["method"])) == (p * p + p * (p - 1) // 2, {method})
    # With unit innovations, the chain's blocks are I + AᵀA and -Aᵀ.
    D = np.eye(p) + A.T @ A
    unit = np.sqrt(D[0, 0] * D[1, 1])
    within, across = (-D[0, 1] / unit, 0.4 / unit) if kind is sg.DynamicGGM else (0, 0.4 / np.hypot(1, 0.4))
    found = tests["partial_correlation"][[(0, 1, 0), (0, 1, 1), (1, 0, 1)]].to_numpy()
    assert found == pytest.approx([within, across, 0], abs=2.5 / np.sqrt(n_times))
    slope, _ = last_slope(X[:-1, 1::-1], X[1:, 1])
    assert tests["effect"][0, 1, 1] == pytest.approx(slope * X[:, 0].std() / X[:, 1].std(), abs=0.01)


def test_a_wide_chain_holds_its_level_far_into_the_tail():
    tables = [sg.edge_tests(series(0.3 * np.eye(80), 10, seed, 10), sg.DynamicGGM()) for seed in range(12)]
    p_values = pd.concat(tables).query("lag == 0")["p_value"]
    assert 0.04 < (p_values < 0.05).mean() < 0.055
    assert (p_values < 0.001).mean() < 0.0013


def test_structures_decide_which_pairs_are_tested():
    X = chain(400, 5)
    structure = KnownZeros([(0, 4)]) & Tied([[(0, 1), (2, 3)]]) & KnownEdges([(1, 4)])
    tests = sg.edge_tests(X, sg.SparseGGM(structure=structure)).set_index(["source", "target"])
    assert set(combinations(range(5), 2)) - set(tests.index) == {(0, 4), (2, 3)}
    widths = tests["upper"] - tests["lower"]
    assert tests["tied_pairs"][0, 1] == 2
    assert 0.65 < widths[0, 1] / widths[1, 2] < 0.9
    edges = sg.SparseGGM(fdr=0.01, structure=structure).fit(X).edges(expand=True)
    assert set(zip(edges["source"], edges["target"], strict=True)) == {(0, 1), (1, 2), (2, 3), (3, 4), (1, 4)}


def test_a_joint_fit_is_tested_at_each_time():
    tests = sg.edge_tests(series(0.6 * np.eye(2), 3, n_replicates=200), sg.DynamicGGM(lags=2 * [Lag("free", "free")]))
    found = tests.query("q_value < 0.001")[["source", "target", "lag", "time"]].to_numpy().tolist()
    assert (len(tests), sorted(found)) == (11, [[i, i, 1, t] for i in range(2) for t in range(2)])


def test_few_samples_are_ranked_by_shrunken_partial_correlations():
    X = chain(14, 30) + 0.5 * np.random.default_rng(1).standard_normal((14, 1))
    with pytest.warns(UserWarning, match="ranked by shrinkage"):
        tests = sg.edge_tests(X, sg.SparseGGM(robust=False))
    # Schäfer and Strimmer's formula, term by term.
    Z, R, pairs = stats.zscore(X, ddof=1), np.corrcoef(X.T), list(combinations(range(30), 2))
    weight = sum(14**2 / 13**3 * np.var(Z[:, i] * Z[:, j]) for i, j in pairs) / sum(R[pair] ** 2 for pair in pairs)
    P = np.linalg.inv((1 - weight) * R + weight * np.eye(30))
    expected = -(P / np.sqrt(np.outer(P.diagonal(), P.diagonal())))[tests["source"], tests["target"]]
    assert tests["partial_correlation"].to_numpy() == pytest.approx(expected, abs=1e-7)
    assert tests["partial_correlation"].abs().is_monotonic_decreasing
    assert set(tests["method"]) == {"shrinkage"}
    assert tests["lower"].isna().all()
    assert 0.02 < (tests["p_value"] < 0.05).mean() < 0.08


@pytest.mark.parametrize(
    ("model", "X", "words"),
    [
        (sg.SparseGGM(fdr=0.1), chain(15, 40), "cannot tell direct edges"),
        (sg.SparseGGM(fdr=0.1, penalty=LowRank()), chain(100, 4), "hidden variables"),
        (sg.SparseGGM(0.1, fdr=0.1), chain(100, 4), "takes no alpha"),
        (sg.SparseGGM(fdr=0.1, intervals="wald"), chain(100, 4), "its own tests"),
        (sg.GraphicalVAR(fdr=0.1), chain(200, 4).cumsum(axis=0), "random walk"),
        (sg.GraphicalVAR(fdr=0.1, center="level"), chain(200, 3).reshape(50, 4, 3), "levels of their own"),
        (sg.GraphicalVAR(fdr=0.1, center="replicate"), chain(200, 3).reshape(20, 10, 3), "biases series"),
        (sg.DynamicGGM(fdr=0.1, likelihood="joint"), chain(50, 3), "likelihood='conditional'"),
    ],
)
def test_it_refuses_where_it_would_not_hold(model, X, words):
    with pytest.raises(ValueError, match=words):
        model.fit(X)


def test_a_fit_at_a_rate_is_the_maximum_on_the_edges_that_pass(tmp_path):
    X = chain(150, 12, strength=0.25)
    model, passed = sg.SparseGGM(fdr=0.05).fit(X), sg.edge_tests(X).query("q_value <= 0.05")
    edges = model.edges().sort_values("p_value", ignore_index=True)
    pd.testing.assert_frame_equal(edges[["source", "target", *COLUMNS]], passed[["source", "target", *COLUMNS]])
    assert model.converged_
    assert (model.covariance_ - np.cov(X.T, ddof=0))[model.precision_ != 0] == pytest.approx(0, abs=5e-3)
    assert f"{len(edges)} of 66 possible edges pass" in model.network_.describe_evidence()[0][1]
    model.save(tmp_path / "model.npz")
    pd.testing.assert_frame_equal(sg.load(tmp_path / "model.npz").edges(), model.edges())


def test_adding_tests_changes_no_edge():
    X = chain(150, 12)
    edges = sg.SparseGGM(intervals="test").fit(X).edges()
    pd.testing.assert_frame_equal(edges.drop(columns=COLUMNS), sg.SparseGGM().fit(X).edges())
    assert len(edges.merge(sg.edge_tests(X), on=["source", "target", *COLUMNS])) == len(edges)


def test_the_command_writes_the_network_and_all_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(chain(200, 5), columns=list("abcde")).to_csv("rows.csv", index=False)
    result = CliRunner().invoke(main, "fit rows.csv --fdr 0.01 --pairs pairs.csv")
    assert result.stdout.splitlines()[0].endswith(",".join(COLUMNS))
    pairs = pd.read_csv("pairs.csv")
    assert (len(pairs), (pairs["q_value"] <= 0.01).sum(), len(result.stdout.splitlines()) - 1) == (10, 4, 4)
    assert "overwrite the input" in CliRunner().invoke(main, "fit rows.csv --pairs rows.csv").stderr
    assert "for --pairs" in CliRunner().invoke(main, "fit rows.csv --out out --pairs out/edges.csv").stderr


def test_an_edge_of_one_batch_is_not_replicated(tmp_path):
    X = np.random.default_rng(0).standard_normal((600, 4))
    X[:, 1] += 0.6 * X[:, 0]
    X[:300, 3] += 0.9 * X[:300, 2]
    table = pd.DataFrame(X, columns=list("abcd")).assign(batch=np.repeat(["one", "two"], 300))
    model = sg.SparseGGM(batch="batch").fit(table)
    assert model.edges().set_index("source")["replicated"].to_dict() == {"a": True, "c": False}
    assert "1 of the 2 edges hold in both batches" in model.network_.describe_evidence()[0][1]
    found = model.replication().set_index("source")
    assert found["heterogeneity_p"]["c"] < 1e-6 < 0.05 < found["heterogeneity_p"]["a"]
    P = np.linalg.inv(np.cov(X[300:].T))
    assert found["in two"]["c"] == pytest.approx(-P[2, 3] / np.sqrt(P[2, 2] * P[3, 3]), abs=1e-3)
    model.save(tmp_path / "model.npz")
    pd.testing.assert_frame_equal(sg.load(tmp_path / "model.npz").replication(), model.replication())


def test_tiny_batches_are_taken_together():
    table = pd.DataFrame(chain(600, 6))
    table[6] = table[5]
    found = sg.SparseGGM(batch="batch").fit(table.assign(batch=np.arange(600) // 3)).replication()
    assert found.columns.astype(str).str.startswith("in ").sum() == 8
    assert found.query("target - source == 1 and target < 5")["replicated"].tolist() == 4 * [True]
    model = sg.SparseGGM(batch="batch").fit(table.iloc[:, :6].assign(batch=np.minimum(np.arange(600), 30)))
    assert "replicated" not in model.edges()
    with pytest.raises(ValueError, match="nothing to compare"):
        model.replication()
