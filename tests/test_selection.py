import joblib
import networkx as nx
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, TimeSeriesSplit

import sparseggm as sg
from sparseggm.metrics import edge_recovery, kl_divergence
from sparseggm.selection.criteria import CRITERIA
from sparseggm.simulate import dynamic_truth, ground_truth, named_graph
from sparseggm.structures import Dynamic, KnownEdges, KnownZeros, Labels, Lag, Support, Tied

X = oracle.random_data(0, 50, 7)
S = np.corrcoef(X.T)
LABELS = oracle.random_labels(1, 7)


@pytest.mark.parametrize("solver", ["auto", "conic"])
@pytest.mark.parametrize(
    "structure", [None, Labels(LABELS), KnownEdges([(0, 1), (1, 2), (4, 6)]), Dynamic(1, 7, order=2)]
)
def test_a_path_starts_where_the_first_edge_is_about_to_enter(structure, solver):
    path = sg.solve_path(S, structure=structure, solver=solver, n_alphas=5)
    assert path[0].norm == 0
    assert sg.solve(S, 0.99 * path.alphas[0], structure, tol=1e-9).norm > 0
    for solution in path:
        assert solution.objective == pytest.approx(sg.solve(S, solution.alpha, structure).objective, abs=2e-5)


def test_a_path_keeps_the_order_given_and_takes_budgets():
    assert sg.solve_path(S, [0.1, 0.3, 0.0]).alphas.tolist() == [0.1, 0.3, 0.0]
    assert np.allclose(sg.solve_path(S, budgets=[2, 0.5, 1]).budgets, [2, 0.5, 1], rtol=1e-3)


def test_one_alpha_that_fails_does_not_lose_the_others():
    with pytest.warns(UserWarning, match="left out"):
        path = sg.solve_path(np.corrcoef(X[:4].T), [0.5, 0.0, 0.1])
    assert path.alphas.tolist() == [0.5, 0.1]
    assert "singular" in path.failures[0.0]
    assert sg.SparseGGM([0.5, 0.0]).fit(X[:4]).alpha_ == 0.5


@pytest.mark.parametrize("criterion", ["aic", "bic", "ebic", "icomp"])
@pytest.mark.parametrize("labels", [LABELS, oracle.chain_labels(7, 1, [("free", "free")])], ids=["tied", "plain"])
def test_closed_form_criteria_match_their_definitions(criterion, labels):
    data = X / X.std(axis=0)
    model = sg.SparseGGM([0.05], criterion=criterion, structure=Labels(labels)).fit(data)
    P, Sigma, n = model.precision_, model.covariance_, len(X)
    marks = [(labels == label) * 1.0 for label in np.unique(labels[P != 0])]
    s, n_edges = len(marks), sum(np.trace(mark) == 0 for mark in marks)
    deviance = n * (np.trace(S @ P) - np.linalg.slogdet(P)[1])
    F = np.linalg.inv([[n / 2 * np.trace(Sigma @ a @ Sigma @ b) for a in marks] for b in marks])
    expected = {
        "aic": 2 * s,
        "bic": s * np.log(n),
        "ebic": s * np.log(n) + 4 * 0.5 * n_edges * np.log(7),
        "icomp": s * np.log(np.trace(F) / s) - np.linalg.slogdet(F)[1],
    }
    assert model.path_.iloc[0].to_dict() == pytest.approx(
        {"alpha": 0.05, "n_edges": n_edges, "df": s, criterion: deviance + expected[criterion]}
    )


def test_icomp_does_not_depend_on_units():
    values = [
        sg.SparseGGM([0.0], criterion="icomp", standardize=False).fit(data).path_["icomp"][0]
        for data in (X, X * [1, 1, 1, 1, 1, 10, 0.1])
    ]
    assert values[0] == pytest.approx(values[1])


def test_bic_counts_a_stationary_parameters_transitions():
    series = oracle.autoregression(0, 0.5 * np.eye(1), 80)[0]
    series = (series - series.mean()) / series.std()
    model = sg.DynamicGGM([0.01], criterion="bic", likelihood="joint").fit(series)
    deviance = series.ravel() @ model.precision_ @ series.ravel() - np.linalg.slogdet(model.precision_)[1]
    assert model.path_["bic"][0] == pytest.approx(deviance + np.log(80) + np.log(79))


def test_cross_validation_learns_centring_and_scaling_inside_each_fold():
    losses = []
    for training, held_out in KFold(5).split(X):
        fit = sg.SparseGGM(0.1).fit(X[training])
        losses.append(-multivariate_normal(X[training].mean(axis=0), fit.covariance_).logpdf(X[held_out]).mean())
    assert sg.SparseGGM([0.1], criterion="cv", cv=KFold(5)).fit(X).path_["cv"][0] == pytest.approx(
        np.mean(losses), abs=1e-4
    )


def test_cross_validation_takes_groups_and_splitters(panel):
    groups = np.arange(50) % 4
    by_number = sg.SparseGGM([0.1], criterion="cv", cv=4).fit(X, groups=groups)
    by_splits = sg.SparseGGM([0.1], criterion="cv", cv=list(GroupKFold(4).split(X, groups=groups))).fit(X)
    pd.testing.assert_frame_equal(by_number.path_, by_splits.path_)
    model = sg.DynamicGGM([0.1, 1], criterion="cv", time="time", replicate="replicate", batch="batch")
    assert model.fit(panel, groups=panel["batch"]).alpha_ == 0.1
    with pytest.raises(ValueError, match="one replicate"):
        model.fit(panel, groups=panel["time"])
    series = oracle.autoregression(0, 0.6 * np.eye(2), 200)[0]
    assert sg.DynamicGGM([0.02, 1], criterion="cv", cv=TimeSeriesSplit(3)).fit(series).alpha_ == 0.02


@pytest.mark.parametrize("structure", [None, Labels(LABELS)])
def test_klcv_follows_real_leave_one_out(structure):
    data, options = (
        oracle.random_data(3, 200, 7),
        {"alpha": [0.4, 0.1, 0.01], "structure": structure, "standardize": False},
    )
    approximate = sg.SparseGGM(criterion="klcv", **options).fit(data).path_["klcv"]
    real = sg.SparseGGM(criterion="cv", cv=LeaveOneOut(), **options).fit(data).path_["cv"]
    in_sample = [-sg.SparseGGM(**options | {"alpha": alpha}).fit(data).score(data) for alpha in options["alpha"]]
    assert np.allclose(approximate - in_sample, real - in_sample, rtol=0.15)


def test_stars_takes_the_last_stable_alpha():
    model = sg.SparseGGM(criterion="stars", adaptive=False, random_state=0).fit(oracle.random_data(0, 200, 20))
    instability = model.path_.set_index("alpha")["stars"]
    assert instability[model.alpha_] <= 0.05 < instability.iloc[-1]
    assert instability.index[-2] == model.alpha_


@pytest.mark.parametrize("criterion", [*CRITERIA, lambda fit: 3 * fit.df - 2 * fit.log_likelihood])
@pytest.mark.parametrize("adaptive", [True, False])
def test_every_criterion_keeps_the_structure_and_finds_the_edges(criterion, adaptive):
    truth = dynamic_truth(Dynamic(10, 4), nx.path_graph(10), nx.empty_graph(10), 0.9, random_state=0)
    structure = KnownZeros([(2, 7)]) & KnownEdges([(0, 9)]) & Tied([[(0, 10), (1, 11)]])
    data = truth.draw(80, random_state=0)
    model = sg.DynamicGGM(criterion=criterion, adaptive=adaptive, structure=structure, random_state=0).fit(data)
    P = model.sparse_precision_.toarray()
    assert P[2, 7] == P[12, 17] == 0 != P[0, 9]
    assert P[0, 10] == P[1, 11] == P[21, 31]
    assert model.dual_gap_ <= 1e-5
    assert model.alpha_ in model.path_["alpha"].to_numpy()
    assert edge_recovery(truth, model)["recall"] > 0.8


@pytest.mark.parametrize("n_replicates", [1, 2])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_criterion_has_a_meaning_for_few_replicates_or_says_why_not(criterion, n_replicates):
    data, model = (
        oracle.autoregression(0, 0.6 * np.eye(5), 120, n_replicates),
        sg.DynamicGGM(criterion=criterion, random_state=0),
    )
    if criterion == "klcv":
        with pytest.raises(ValueError, match="too few"):
            model.fit(data)
    else:
        assert model.fit(data).edges().head(5).eval("source == target").all()
    with pytest.raises(ValueError, match="replicate"):
        model.set_params(lags=[Lag("free", "free")]).fit(data)


@pytest.mark.parametrize("data", [X, oracle.random_data(0, 50, 230)], ids=["processes", "threads"])
@pytest.mark.parametrize("criterion", ["cv", "stars"])
def test_results_do_not_depend_on_the_workers(criterion, data):
    one, two = (sg.SparseGGM(criterion=criterion, n_jobs=n_jobs, random_state=1).fit(data) for n_jobs in (1, 2))
    pd.testing.assert_frame_equal(one.path_, two.path_, check_exact=True)


def test_large_folds_can_run_in_other_processes():
    data, model = oracle.random_data(0, 60, 400), sg.SparseGGM([0.5, 0.45, 0.4, 0.35, 0.3], criterion="cv", cv=2)
    expected = model.fit(data).path_
    with joblib.parallel_config(backend="loky"):
        pd.testing.assert_frame_equal(model.set_params(n_jobs=2).fit(data).path_, expected)


@pytest.mark.parametrize("seed", range(6))
def test_stopping_early_makes_the_choice_of_the_whole_grid(seed):
    data = oracle.random_data(seed, 150, 25) + seed % 3 * np.random.default_rng(seed).standard_normal((150, 1))
    data += (seed > 1) * np.random.default_rng(9).standard_normal(data.shape)
    early = sg.SparseGGM(criterion="bic", adaptive=False).fit(data)
    whole = sg.SparseGGM(early.path_["alpha"][0] * 0.85 ** np.arange(57), criterion="bic").fit(data)
    assert len(early.path_) < 30 or seed <= 1  # Without the noise the data are ill-conditioned, and best dense.
    assert early.alpha_ == pytest.approx(whole.alpha_)


def test_the_grid_goes_on_while_the_criterion_falls():
    model = sg.SparseGGM(criterion="aic", adaptive=False).fit(oracle.random_data(0, 100_000, 4) @ (np.eye(4) + 0.3))
    assert model.alpha_ < 0.003 * model.path_["alpha"][0]


def test_a_refit_is_maximum_likelihood_on_the_edges_of_its_weights():
    model = sg.SparseGGM(refit=True).fit(X)
    assert np.array_equal(sg.solve(S, model.alpha_, weights=model.weights_).precision != 0, model.precision_ != 0)
    assert np.allclose(
        model.precision_, sg.SparseGGM(0.0, structure=Support(model.precision_)).fit(X).precision_, atol=1e-3
    )


def test_the_default_beats_a_plain_lasso_on_both_counts():
    truth = ground_truth(named_graph("watts_strogatz", 40, 4, 0), r=0.5, random_state=0)
    data = truth.sample(400, random_state=0)
    default, plain = (
        sg.SparseGGM(**options).fit(data).precision_ for options in ({}, {"criterion": "cv", "adaptive": False})
    )
    assert kl_divergence(truth.precision, default) < kl_divergence(truth.precision, plain)
    assert edge_recovery(truth.precision, default)["f1"] > edge_recovery(truth.precision, plain)["f1"]


@pytest.mark.parametrize(("n", "p"), [(4, 30), (10, 100), (50, 50), (500, 20)])
def test_noise_gives_almost_no_edges(n, p):
    counts = [len(sg.SparseGGM().fit(np.random.default_rng(seed).standard_normal((n, p))).edges()) for seed in range(5)]
    assert np.mean(counts) <= 2


def test_a_support_that_the_data_cannot_fit_keeps_the_penalised_fit():
    data = oracle.random_data(0, 6, 30)
    with pytest.warns(UserWarning, match="penalised fit is kept"):
        model = sg.SparseGGM(0.05, refit=True).fit(data)
    assert np.allclose(model.precision_, sg.SparseGGM(0.05).fit(data).precision_)


def test_a_copied_column_does_not_hide_the_rest_of_the_graph():
    chain = np.random.default_rng(0).standard_normal((100, 8)).cumsum(axis=1)
    model = sg.SparseGGM().fit(np.column_stack([chain, chain[:, 7]]))
    assert model.precision_.diagonal(1)[:6].all()
    assert model.edges().iloc[0][["source", "target"]].tolist() == [7, 8]
    assert "Remove the copies" in " ".join(model.summary().split())


def test_the_summary_explains_empty_and_dense_graphs():
    assert f"only below alpha = {np.abs(S - np.eye(7)).max():.3g}" in " ".join(
        sg.SparseGGM(2.0).fit(X).summary().split()
    )
    assert "dense" in sg.SparseGGM(0.001).fit(oracle.random_data(0, 50, 12)).summary()


def test_a_tied_comparison_goes_to_the_smaller_structure():
    series = oracle.autoregression(0, 0.6 * np.eye(2), 200)[0]
    result = sg.compare(series, {"third": {"order": 3}, "second": {"order": 2}, "first": {"order": 1}}, sg.DynamicGGM())
    assert result.table["df"].nunique() == 1
    assert result.winner == "first"


def test_comparison_picks_the_true_structure():
    data = dynamic_truth(Dynamic(4, 8, order=2), nx.path_graph(4), nx.empty_graph(4), random_state=0).draw(100, 0)
    models = {
        "first": {"order": 1},
        "second": {"order": 2},
        "free": {"lags": 3 * [Lag("free", "free")]},
        "constant": Dynamic(4, 8, [Lag("constant", "constant")]),
    }
    result = sg.compare(100 * data, models, sg.DynamicGGM(), criteria=["bic", "aic", "cv", "klcv", "icomp"])
    assert result.winner == "second"
    assert result.table["winner"].tolist() == [True, False, False, False]
    rows = 100 * data.reshape(100, 32)
    for name, model in result.models.items():  # Each is judged on the last six times, given the first two.
        whole, start = (
            multivariate_normal(model.location_[:k], model.covariance_[:k, :k]).logpdf(rows[:, :k]) for k in (32, 8)
        )
        assert result.table.loc[name, "log_likelihood"] == pytest.approx((whole - start + 12 * np.log(2 * np.pi)).sum())
