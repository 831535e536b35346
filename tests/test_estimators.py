import pickle

import networkx as nx
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.covariance import GraphicalLasso
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import (
    check_get_params_invariance,
    check_no_attributes_set_in_init,
    check_parameters_default_constructible,
    parametrize_with_checks,
)

import sparseggm as sg
from sparseggm.structures import Dynamic, KnownZeros, Lag, Tied

X = oracle.random_data(0, 60, 6) + 5
ROLES = {"time": "time", "replicate": "replicate", "batch": "batch"}


@parametrize_with_checks([sg.SparseGGM(), sg.SparseGGM(alpha=0.1), sg.DynamicGGM(), sg.DynamicGGM(alpha=0.1)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check", [check_no_attributes_set_in_init, check_parameters_default_constructible, check_get_params_invariance]
)
def test_the_contract_that_needs_no_array_holds_for_groups(check):
    check("JointGGM", sg.JointGGM())


@pytest.mark.parametrize("kind", [sg.SparseGGM, sg.DynamicGGM, sg.JointGGM])
def test_every_parameter_is_documented_and_checked_before_the_data_are_read(kind):
    for name in kind().get_params():
        assert f"\n{name} : " in kind.__doc__
        with pytest.raises(ValueError, match=f"{name} must be|Unknown {name}"):
            kind(**{name: -1.5 if name == "cv" else [[[-1]]]}).fit(None)
    for options in [{"standardize": "no"}, {"intervals": "boostrap"}, {"level": 95}, {"cv": 1}, {"alpha": []}]:
        with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
            kind(**options).fit(None)


def test_unstandardised_it_is_scikit_learns_estimator():
    ours, theirs = (sg.SparseGGM(0.1, standardize=False).fit(X), GraphicalLasso(0.1, tol=1e-9, enet_tol=1e-11).fit(X))
    assert np.allclose(ours.precision_, theirs.precision_, atol=1e-5)
    assert np.allclose(ours.location_, theirs.location_)
    assert ours.score(X[:9]) == pytest.approx(theirs.score(X[:9]), abs=1e-5)


@pytest.mark.parametrize("alpha", [0.1, None])
def test_units_do_not_decide_the_graph(alpha):
    units = np.geomspace(1e-8, 1e8, 6)
    plain, rescaled = sg.SparseGGM(alpha).fit(X), sg.SparseGGM(alpha).fit(X * units)
    assert np.allclose(rescaled.precision_ * np.outer(units, units), plain.precision_, atol=1e-6)
    assert np.allclose(rescaled.partial_correlation_, plain.partial_correlation_, atol=1e-6)


def test_ties_and_constraints_hold_in_the_datas_units():
    tied = sg.SparseGGM(0.0, structure=Tied([[(0, 1), (2, 3)]])).fit(X * [1, 2, 3, 4, 5, 6])
    assert tied.precision_[0, 1] == tied.precision_[2, 3] != 0
    bounded = sg.SparseGGM(0.1, constraints=lambda P: [P[0, 0] <= 0.002]).fit(X * 10)
    assert bounded.precision_[0, 0] == pytest.approx(0.002, rel=1e-5)


def test_a_covariance_and_its_n_give_the_same_fit():
    table = pd.DataFrame(X, columns=list("abcdef"))
    direct, indirect = sg.SparseGGM(refit=True).fit(table), sg.SparseGGM().fit_covariance(table.cov(ddof=0), 60)
    pd.testing.assert_frame_equal(direct.edges(), indirect.edges())
    for likelihood, error in [("joint", 1e-8), ("conditional", 0.03)]:  # Only the second counts what the means cost.
        model = sg.DynamicGGM(0.1, center="time", likelihood=likelihood)
        expected = model.fit(X.reshape(60, 3, 2)).precision_
        assert np.allclose(model.fit_covariance(np.cov(X.T, bias=True), 60, 3).precision_, expected, atol=error)


def test_edges_graph_and_samples_describe_the_matrix():
    model = sg.SparseGGM(0.1, structure=KnownZeros([("a", "b")])).fit(pd.DataFrame(X, columns=list("abcdef")))
    edges, graph = model.edges(), model.to_networkx()
    assert edges["partial_correlation"].abs().is_monotonic_decreasing
    assert np.allclose(nx.to_numpy_array(graph, weight="precision"), model.precision_ * (1 - np.eye(6)))
    assert np.allclose(nx.to_numpy_array(graph, weight="partial_correlation") + np.eye(6), model.partial_correlation_)
    assert model.df_ == 6 + len(edges)
    draws = model.sample(40_000, random_state=0)
    assert np.allclose(draws.cov(), model.covariance_, atol=0.08)
    assert np.allclose(draws.mean(), model.location_, atol=0.05)


def test_a_tidy_table_is_centred_within_time_and_batch_and_scaled_by_variable(panel):
    values = panel[list("abcd")]
    centred = (values - values.groupby([panel["batch"], panel["time"]]).transform("mean")).to_numpy()
    scale = np.tile(centred.std(axis=0), 6)
    rows = centred.reshape(30, -1) / scale
    shifted = panel.assign(a=panel["a"] + panel["time"] * (panel["batch"] == "late")).sample(frac=1, random_state=0)
    model = sg.DynamicGGM(0.1, likelihood="joint", **ROLES).fit(shifted)
    assert np.allclose(
        model.precision_ * np.outer(scale, scale), sg.solve(rows.T @ rows / 30, 0.1, Dynamic(4, 6)).precision
    )
    assert "unevenly spaced" in model.summary()


def test_dynamic_edges_point_forward_and_are_listed_once(chain):
    model = sg.DynamicGGM(time="time", replicate="replicate").fit(chain.sample(300, random_state=0))
    edges = model.edges()
    assert set(zip(edges["source"], edges["target"], edges["lag"], strict=True)) == {
        *[("a", "b", 0), ("b", "c", 0), ("c", "d", 0), ("a", "d", 1)], *[(name, name, 1) for name in "abcd"]
    }  # fmt: skip
    assert set(edges["time"]) == {"all"}
    assert len(model.edges(expand=True)) == len(chain.edges())
    assert model.to_networkx().has_edge("a", "d")


def test_two_replicates_do_not_halve_the_variances():
    series = np.random.default_rng(0).standard_normal((2, 1500, 2))
    assert sg.DynamicGGM(0.2).fit(series).sparse_precision_.diagonal() == pytest.approx(1, abs=0.1)


def test_a_constant_effect_is_exact_across_units():
    lags = [Lag("constant", "constant"), Lag("by_time", "zero")]
    model = sg.DynamicGGM(0.0, lags=lags).fit(X.reshape(20, 6, 3) * [1, 2, 3])
    assert oracle.obeys(model.precision_, oracle.chain_labels(3, 6, [("constant", "constant"), ("by_time", "zero")]))


@pytest.mark.parametrize("model", [sg.DynamicGGM(0.02, likelihood="joint"), sg.DynamicGGM(0.02), sg.GraphicalVAR(0.02)])
def test_dynamic_score_is_the_log_density(model):
    series = oracle.autoregression(0, 0.4 * np.eye(2), 60)[0]
    model.fit(series[:40])
    assert model.score(series[20:]) == pytest.approx(
        multivariate_normal(model.location_, model.covariance_).logpdf(series[20:].ravel())
    )
    is_joint = model.get_params().get("likelihood") == "joint"
    covariance = np.linalg.inv(model.precision_[:20, :20]) if is_joint else model.covariance_[:20, :20]
    shorter = multivariate_normal(model.location_[:20], covariance)
    assert model.score(series[50:]) == pytest.approx(shorter.logpdf(series[50:].ravel()))


@pytest.mark.parametrize(
    "labels",
    [
        ["0", "2", "4", "10", "24", "48"],
        ["0h", "30 min", "2h", "10h", "1d", "2 days"],
        ["T1", "T2", "T3", "T10", "T11", "T20"],
        ["-2h", "-0.5h", "0", "0,5h", "1h", "10h"],
        ["2019-12-31", "2020-01-02", "2020-02-01", "2020-10-01", "2020-11-01", "2021-01-01"],
        ["31/12/2019", "02/01/2020", "01/02/2020", "13/02/2020", "01/11/2020", "01/01/2021"],
        ["Nov 2019", "Dec 2019", "Jan 2020", "Feb 2020", "Mar 2020", "Apr 2020"],
        ["1999Q3", "1999Q4", "2000Q1", "2000Q2", "2000Q3", "2000Q4"],
        ["8:00", "9:30", "10:00", "12:00", "13:00", "25:00"],
        list(pd.date_range("2020-01-01", periods=6, freq="MS")),
    ],
)
def test_times_sort_by_value(panel, labels):
    renamed = panel.assign(time=panel["time"].map(dict(zip(panel["time"].unique(), labels, strict=False)))).iloc[::-1]
    assert np.allclose(
        sg.DynamicGGM(0.1, **ROLES).fit(renamed).precision_, sg.DynamicGGM(0.1, **ROLES).fit(panel).precision_
    )


def test_both_work_with_scikit_learns_tools(panel):
    assert make_pipeline(StandardScaler(), sg.SparseGGM(0.1)).fit(X)[-1].converged_
    assert GridSearchCV(sg.SparseGGM(), {"alpha": [0.05, 5]}).fit(X).best_params_ == {"alpha": 0.05}
    model = sg.DynamicGGM(0.1, **ROLES)
    search = GridSearchCV(
        make_pipeline(FunctionTransformer(), model),
        {"dynamicggm__order": [0, 1]},
        cv=GroupKFold(3),
        error_score="raise",
    )
    assert search.fit(panel, groups=panel["replicate"]).best_params_ == {"dynamicggm__order": 1}
    fitted = clone(model).fit(panel)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fitted)).edges(), fitted.edges())
    assert np.isfinite(fitted.score(fitted.sample(3, random_state=0)))


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda t: t.assign(b=0.1), {}, "'b' is constant"),
        (lambda t: t.assign(b=t["time"] * 0.1), {}, "'b' is constant once it is centred"),
        (lambda t: t.assign(b=t["b"] * (t["time"] != 4)), {"lags": [Lag("free", "free")]}, "'b' is constant at time 4"),
        (lambda t: t.assign(b=np.nan), {}, "'b' is never observed"),
        (lambda t: t.assign(b="high"), {}, "'b' is not numeric: row 0 holds 'high'"),
        (lambda t: t.assign(c=t["c"].mask(t.index == 7, np.inf)), {}, "'c' has an infinite value .* row 7"),
        (lambda t: t.assign(c=t["c"].mask(t.index == 7)), {"missing": "error"}, "'c' has a missing value .* time 2"),
        (lambda t: t.drop(index=7), {"missing": "error"}, "replicate 1 just after time 0"),
        (lambda t: pd.concat([t, t.iloc[[7]]]), {}, "repeats batch early, replicate 1, time 2"),
        (lambda t: t.drop(columns="batch"), {"batch": None}, "Name the batch column"),
        (lambda t: t.assign(time=t["time"].map(lambda h: "before" if h < 3 else "after")), {}, "no clear order"),
        (
            lambda t: t.assign(
                time=t["time"].map(
                    dict(zip([0, 2, 4, 10, 24, 48], [f"0{k}/0{7 - k}/2020" for k in range(1, 7)], strict=True))
                )
            ),
            {},
            "day first",
        ),
        (lambda t: t.iloc[:114], {"center": "time"}, "Batch 'late' has one replicate"),
        (lambda t: t, {"order": 6}, "Order 6 is too high for 6 times"),
        (lambda t: t, {"time": "hour"}, "no column 'hour'"),
        (lambda t: t, {"structure": KnownZeros([("a", "z")])}, "Unknown variable 'z'"),
        (lambda t: t, {"alpha": -0.1}, "alpha must be a non-negative"),
    ],
)
def test_a_bad_table_gets_its_cause(panel, spoil, options, message):
    with pytest.raises(ValueError, match=message):
        sg.DynamicGGM(**{"alpha": 0.1, **ROLES, **options}).fit(spoil(panel))


def test_bad_static_data_get_their_cause():
    with pytest.raises(ValueError, match="Column 2 is constant"):
        sg.SparseGGM(0.1).fit(np.where(np.arange(6) == 2, 0.1, X))
    with pytest.raises(ValueError, match="too few samples"):
        sg.SparseGGM(0.0).fit(X[:5])
    with pytest.warns(UserWarning, match=r"\['Subject ID'\] look like"):
        sg.SparseGGM(0.1).fit(pd.DataFrame({"Subject ID": np.arange(60) * 7 % 61, "time": X[:, 0]}))


def test_the_callers_data_are_left_alone(panel):
    before, data = panel.copy(), X.copy()
    sg.DynamicGGM(**ROLES).fit(panel), sg.SparseGGM(standardize=False).fit(data)
    pd.testing.assert_frame_equal(panel, before)
    assert np.array_equal(data, X)
