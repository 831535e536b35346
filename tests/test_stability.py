import io

import joblib
import numpy as np
import oracle
import pandas as pd
import pytest
from click.testing import CliRunner

import sparseggm as sg
from sparseggm.cli import main
from sparseggm.selection import task as tasks

RNG = np.random.default_rng(0)
CHAIN = pd.DataFrame(RNG.standard_normal((400, 4)).cumsum(axis=1), columns=list("abcd"))
SERIES = oracle.autoregression(0, 0.6 * np.eye(3), 120)[0]


@pytest.fixture(scope="module")
def result():
    return sg.stability(CHAIN, groups={"x": ["a", "b"], "y": ["c", "d"]}, n_resamples=100, drop=[0.5, 0.99])


def test_intervals_are_as_wide_as_fishers_formula_says(result):
    edges = result.edges
    assert edges["frequency"].round().tolist() == [1, 1, 1, 0, 0, 0]
    assert edges["frequency"].tolist() == (result.draws != 0).mean().tolist()
    # A pair that is not chosen is as unsure as any other.
    np.testing.assert_allclose(np.arctanh(edges["upper"]) - np.arctanh(edges["lower"]), 2 * 1.96 / 20, rtol=0.5)
    pd.testing.assert_frame_equal(edges.iloc[:3, :3], sg.SparseGGM().fit(CHAIN).edges().iloc[:, :3])


def test_centralities_are_those_of_each_draw(result):
    touches = (result.edges["source"] == "b") | (result.edges["target"] == "b")
    (row,) = result.nodes.query("variable == 'b' and measure == 'strength'").index
    np.testing.assert_allclose(result.node_draws[row], result.draws.loc[:, touches].abs().sum(axis=1))
    differs = result.node_differences().set_index(["first", "second"])["differs"]
    assert differs["a", "b"]  # An end of the chain has one edge, and the middle two.
    assert not result.node_differences("bridge_strength").set_index(["first", "second"])["differs"]["b", "c"]
    assert result.edge_differences().query("first == 0 and second == 2")["differs"].item()


def test_the_cs_coefficient_tells_a_network_from_noise(result):
    assert result.cs[["edges", "strength"]].tolist() == [0.5, 0.5]
    assert sg.stability(RNG.standard_normal((100, 4)), n_resamples=5, drop=[0.25]).cs.max() == 0


def test_the_weakest_of_sure_edges_stays():
    X = np.random.default_rng(1).standard_normal((20_000, 3)).cumsum(axis=1)
    assert sg.stability(X, n_resamples=10, drop=[0.75]).dropping.query("measure == 'edges'")["correlation"].min() > 0.99


def test_serial_rows_get_wider_intervals():
    X = oracle.autoregression(0, 0.8 * np.eye(2), 600)[0] @ [[1, 1], [0, 1]]
    spread = np.arctanh(sg.stability(X, n_resamples=60, drop=()).draws[0]).std()
    assert spread == pytest.approx(np.sqrt(1.64 / 0.36 / 600), rel=0.3)  # Bartlett's formula


def test_a_short_series_draws_make_up_for_its_bias():
    model, errors = sg.GraphicalVAR(0.0, center="variable", intervals="bootstrap", n_resamples=19, level=0.1), []
    for seed in range(6):
        edge = model.set_params(random_state=seed).fit(oracle.autoregression(seed, 0.7 * np.eye(1), 30)[0]).edges()
        errors.append(edge.eval("(lower + upper) / 2 - partial_correlation").item())
    # Kendall's bias of -(1 + 3 · 0.7) / 30 in the coefficient is about half that in the correlation.
    assert 0.025 < np.mean(errors) < 0.11


@pytest.mark.parametrize("model", [sg.DynamicGGM(), sg.GraphicalVAR()], ids=["chain", "var"])
def test_a_resample_searches_for_nothing_and_workers_change_nothing(model, monkeypatch):
    solves, solve = [], tasks.solve_problem
    monkeypatch.setattr(tasks, "solve_problem", lambda *given, **named: solves.append(1) or solve(*given, **named))
    few = sg.stability(SERIES, model, n_resamples=2, drop=())
    before = len(solves)
    more = sg.stability(SERIES, model, n_resamples=6, drop=())
    assert len(solves) - 2 * before <= 4 * 7  # The stages of a VAR's pilot, the penalised fit and the refit.
    assert more.edges.head(3).eval("source == target and lag == 1 and frequency == 1").all()
    with joblib.parallel_config("threading"):
        pd.testing.assert_frame_equal(few.edges, sg.stability(SERIES, model, n_resamples=2, drop=(), n_jobs=2).edges)


def test_each_group_has_its_own_rows():
    model = sg.JointGGM(0.1, penalty=sg.penalties.Fused(0.02))
    result = sg.stability(CHAIN.assign(group=np.arange(400) % 2), model, n_resamples=5, drop=())
    assert result.edges["group"].value_counts().tolist() == [6, 6]
    assert result.node_differences()["group"].value_counts().tolist() == [6, 6]


@pytest.mark.parametrize(
    ("X", "options", "words"),
    [
        (CHAIN, {"drop": [50]}, "shares between"),
        (CHAIN, {"n_resamples": 0}, "n_resamples"),
        (CHAIN, {"estimator": "glasso"}, "estimator must be"),
        (CHAIN, {"estimator": sg.SparseGGM(fdr=0.05)}, "Leave out fdr"),
        (SERIES[:20], {"estimator": sg.DynamicGGM(0.3, order=0, likelihood="joint")}, "conditional"),
    ],
)
def test_refusals(X, options, words):
    with pytest.raises(ValueError, match=words):
        sg.stability(X, **options)


def test_the_command(tmp_path):
    CHAIN.to_csv(data := tmp_path / "data.csv", index=False)
    (scales := tmp_path / "scales.csv").write_text("item,scale\na,x\nB,x\nc,y\nd,y\n")
    command = ["stability", str(data), "--resamples", "10", "--no-dropping"]
    printed = pd.read_csv(io.StringIO(CliRunner().invoke(main, command).stdout))
    pd.testing.assert_frame_equal(
        printed, sg.stability(CHAIN, n_resamples=10, drop=()).edges, atol=1e-5, check_dtype=False
    )
    CliRunner().invoke(main, [*command, "--variable-groups", str(scales), "--out", str(tmp_path / "out")])
    bridges = pd.read_csv(tmp_path / "out" / "stability_nodes.csv").query("measure == 'bridge_strength'")
    assert (bridges["estimate"] > 0).tolist() == [False, True, True, False]


def test_an_interval_of_strength_allows_for_edges_too_weak_to_be_chosen():
    precision = np.eye(8) + 0.06 * (1 - np.eye(8))
    X = np.random.default_rng(0).multivariate_normal(np.zeros(8), np.linalg.inv(precision), 300)
    result = sg.stability(X, n_resamples=60, drop=())
    assert result.method == "60 bootstrap resamples of rows"
    nodes = result.nodes.set_index("measure")
    assert nodes.loc["strength", "estimate"].mean() < 0.15
    for measure, true in [("strength", 0.42), ("expected_influence", -0.42)]:
        assert nodes.loc[measure].eval(f"lower <= {true} <= upper").sum() >= 7
