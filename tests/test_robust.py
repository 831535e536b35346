"""The default search on tables as they really are."""

import cvxpy as cp
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.signal import lfilter
from scipy.stats import multivariate_normal, norm
from sklearn.covariance import LedoitWolf
from sklearn.model_selection import KFold

import sparseggm as sg
from sparseggm.penalties import LowRank

P = 20
PRECISION = np.eye(P) + np.diag(np.where(np.arange(P - 1) < 9, -0.45, 0), 1)
PRECISION += np.triu(PRECISION, 1).T
EDGES = {(i, i + 1) for i in range(9)}


def draw(n=400, seed=0, precision=PRECISION):
    return np.random.default_rng(seed).multivariate_normal(np.zeros(len(precision)), np.linalg.inv(precision), n)


def errors(model):
    edges = model.edges()
    return len(EDGES ^ set(zip(edges["source"], edges["target"], strict=True)))


def with_codes(X, rows, columns, code=99):
    X = X.copy()
    X[np.ix_(rows, columns)] = code
    return X


def test_clean_data_lose_nothing():
    for seed in range(5):
        model, plain = (sg.SparseGGM(robust=robust).fit(draw(seed=seed)) for robust in ("auto", False))
        assert set(model.discounted_["reason"]) <= {"skewed column"}
        assert errors(model) <= errors(plain)


def test_bad_rows_are_named_and_leave_no_trace():
    table = pd.DataFrame(with_codes(draw() + 10, [3, 70], range(P), 0)).rename(index="s{}".format)
    model = sg.SparseGGM().fit(table)
    assert model.discounted_[["row", "reason"]].to_numpy().tolist() == [["s3", "bad row"], ["s70", "bad row"]]
    assert "s3, s70" in model.summary()
    assert np.allclose(model.precision_, sg.SparseGGM().fit(table.drop(index=["s3", "s70"])).precision_)
    assert errors(sg.SparseGGM(robust=False).fit(table)) > 20


@pytest.mark.parametrize("n_rows", [1, 6, 30])
def test_wild_cells_leave_the_clean_matrix(n_rows):
    model = sg.SparseGGM().fit(with_codes(draw(), range(5, 5 + 7 * n_rows, 7), [2, 15]))
    assert len(model.discounted_.query("reason == 'wild cell'")) == 2 * n_rows
    assert errors(model) <= 1
    assert np.allclose(model.precision_, sg.SparseGGM().fit(draw()).precision_, atol=0.15)


def test_a_given_alpha_fits_the_table_as_it_is_and_says_what_it_sees():
    X = with_codes(draw(), [5], [2])
    model = sg.SparseGGM(0.1, standardize=False).fit(X)
    assert np.allclose(model.precision_, sg.solve(np.cov(X.T, bias=True), 0.1).precision)
    assert "2 in row 5" in model.summary()
    assert model.discounted_.empty


def test_skewed_columns_keep_their_units_and_invent_no_edges():
    X = np.exp(1.5 * draw())
    model = sg.SparseGGM().fit(X)
    assert errors(model) <= 2
    assert len(model.discounted_.query("reason == 'skewed column'")) == P
    assert np.median(model.location_ / X.mean(axis=0)) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("kind", [sg.DynamicGGM, sg.GraphicalVAR])
@pytest.mark.parametrize("spoil", ["rows", "cells", "skew"])
def test_time_courses_are_screened_too(kind, spoil):
    X = oracle.autoregression(0, 0.6 * np.eye(8), 40, 10).reshape(400, 8)
    X = np.exp(X) if spoil == "skew" else with_codes(X, [17, 203, 204], range(8 if spoil == "rows" else 2))
    model = kind().fit(X.reshape(10, 40, 8))
    assert len(model.edges().query("source != target")) <= 3
    assert np.allclose(model.coefficients_[0].diagonal(), 0.6, atol=0.15)


def test_a_wandering_series_is_neither_wild_nor_skewed():
    for seed in range(5):
        assert sg.GraphicalVAR().fit(draw(300, seed, np.eye(4)).cumsum(axis=0)).discounted_.empty


def test_groups_are_compared_on_their_partial_correlations():
    changed = PRECISION[:6, :6].copy()
    changed[2, 3] = changed[3, 2] = 0
    first, second = pd.DataFrame(draw(600, 0, PRECISION[:6, :6])), pd.DataFrame(draw(500, 1, changed))
    first.iloc[7] = 99.0
    fits = [
        sg.JointGGM().fit(pd.concat([first.assign(group=0), (second * units).assign(group=1)]))
        for units in (1, np.arange(1.0, 7))
    ]
    pd.testing.assert_frame_equal(fits[0].differences(), fits[1].differences(), atol=1e-3)
    assert fits[0].differences()[["source", "target"]].to_numpy().tolist() == [[2, 3]]


def test_serial_rows_count_for_less():
    models = [sg.SparseGGM().fit(lfilter([0.6], [1, -0.8], draw(seed=seed), axis=0)) for seed in range(4)]
    assert np.mean([errors(model) for model in models]) <= 3
    assert np.mean([model.network_.facts.n for model in models]) == pytest.approx(400 * 0.36 / 1.64, rel=0.15)


def test_clustered_rows_count_for_less():
    people = np.random.default_rng(0).permutation(800) // 8
    X = draw(100)[people] + 0.3 * draw(800, 1)
    assert errors(sg.SparseGGM().fit(X, groups=people)) <= 3 < errors(sg.SparseGGM().fit(X)) - 20


def test_small_batches_cost_their_means():
    table = pd.DataFrame(draw(600)).assign(pair=np.arange(600) // 2)
    model = sg.SparseGGM(batch="pair").fit(table)
    assert errors(model) <= 2
    assert np.allclose(model.precision_.diagonal(), 1, atol=0.25)


@pytest.mark.parametrize("criterion", ["ebic", "cv"])
@pytest.mark.parametrize("p", [2, 5, 20])
def test_sorting_the_rows_changes_nothing(criterion, p):
    X = draw(200)[:, :p] + draw(200, 1)[:, :1]
    expected = sg.SparseGGM(criterion=criterion).fit(X).precision_
    for key in (X[:, 0], X.sum(axis=1), X[:, 1] > 0):
        assert np.allclose(
            sg.SparseGGM(criterion=criterion).fit(X[np.argsort(key, kind="stable")]).precision_, expected
        )


@pytest.mark.parametrize("margins", ["spearman", "kendall", "polychoric"])
def test_pairs_with_gaps_have_their_own_n(margins):
    X = draw(500)
    X[30:, -3:] = np.nan
    assert errors(sg.SparseGGM(margins=margins).fit(X)) <= 1


def test_the_values_are_the_optimum_that_the_summary_states():
    X = draw(30)
    model = sg.SparseGGM(robust=False).fit(X)
    facts, S, support = model.network_.facts, np.cov(X.T, bias=True), model.precision_ != 0
    expected = facts.widening * (S + facts.ridge * np.diag(S.diagonal())) / (1 + facts.ridge)
    assert facts.ridge > 0
    assert np.allclose(model.covariance_[support], expected[support], atol=1e-2)


def test_shrunken_values_predict_a_dense_truth():
    loadings = np.random.default_rng(0).standard_normal((4, 40))
    X = draw(2030, 1, np.linalg.inv(loadings.T @ loadings + np.eye(40)))
    models = [sg.SparseGGM(refit=True), sg.SparseGGM(), LedoitWolf(), sg.SparseGGM(shrinkage="elastic")]
    refitted, default, linear, elastic = (model.fit(X[:30]).score(X[30:]) for model in models)
    assert default > refitted + 2
    assert elastic > max(default, linear - 1)


@pytest.mark.parametrize("margins", ["spearman", "kendall", "polychoric"])
def test_items_give_their_latent_correlation(margins):
    latent = draw(20_000 if margins != "kendall" else 3000, 0, np.linalg.inv(0.5 + 0.5 * np.eye(4)))
    X = np.column_stack([np.digitize(latent[:, 0], [-1.2, 1.2]), latent[:, 1] > 1, np.exp(latent[:, 2]), latent[:, 3]])
    covariance = sg.SparseGGM(0.0, margins=margins).fit(X).covariance_
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    assert np.allclose(correlation, 0.5 + 0.5 * np.eye(4), atol=4 / np.sqrt(len(X)))


def test_a_polychoric_correlation_maximises_its_tables_likelihood():
    X = np.digitize(draw(300, 0, np.linalg.inv([[1, -0.8], [-0.8, 1]])), [-1, 0.2, 0.9])
    h, k = (np.clip(norm.ppf(np.append(0, np.bincount(column).cumsum()) / 300), -9, 9) for column in X.T)

    def deviance(rho):
        corners = multivariate_normal([0, 0], [[1, rho], [rho, 1]]).cdf(np.stack(np.meshgrid(h, k, indexing="ij"), -1))
        return -np.log(np.diff(np.diff(corners, axis=0), axis=1)[X[:, 0], X[:, 1]]).sum()

    expected = minimize_scalar(deviance, bounds=(-0.95, 0)).x
    assert sg.SparseGGM(0.0, margins="polychoric").fit(X).partial_correlation_[0, 1] == pytest.approx(
        expected, abs=1e-3
    )


def test_binary_items_in_batches_give_the_latent_network():
    batch = np.arange(2000) % 2
    table = pd.DataFrame(draw(2000) + 0.8 * batch[:, None] > np.linspace(-0.5, 1.5, P)).assign(batch=batch)
    assert errors(sg.SparseGGM(margins="polychoric", batch="batch").fit(table)) <= 2


def test_compositions_give_the_network_of_their_amounts(tmp_path):
    amounts = np.exp(draw(1500) + np.linspace(0, 2, P))
    shares = amounts / amounts.sum(axis=1, keepdims=True)
    with pytest.raises(ValueError, match=r"constant sum 100.*clr"):
        sg.SparseGGM().fit((100 * shares).round(1))
    model = sg.SparseGGM(margins="clr").fit(shares)
    assert errors(model) <= 1
    assert np.allclose(model.precision_, PRECISION, atol=0.15)
    model.save(tmp_path / "model.npz")
    assert sg.load(tmp_path / "model.npz").score(amounts) == pytest.approx(model.score(shares))
    assert np.allclose(model.sample(5, random_state=0).sum(axis=1), 1)
    counts = np.random.default_rng(0).multinomial(600, shares[:400])
    assert (counts == 0).any()
    assert errors(sg.SparseGGM(margins="clr").fit(counts)) <= 3


def test_a_correlation_matrix_is_no_sample():
    with pytest.raises(ValueError, match="fit_covariance"):
        sg.SparseGGM().fit(np.corrcoef(draw().T))


def test_splits_from_a_generator_serve_every_strength():
    X = draw(80)[:, :4]
    fits = [
        sg.SparseGGM([0.1, 0.3], criterion="cv", cv=cv, penalty=LowRank()).fit(X)
        for cv in (KFold(2), KFold(2).split(X))
    ]
    pd.testing.assert_frame_equal(fits[0].path_, fits[1].path_)


@pytest.mark.parametrize(
    "constraints",
    [
        lambda P: [cp.norm1(P[0, 1:]) <= 0.1],
        lambda P: [cp.norm_inf(cp.diag(P)) <= 0.8],
        lambda P: [cp.max(cp.abs(P - cp.diag(cp.diag(P)))) <= 0.1, P[0, 0] == 1],
    ],
)
def test_a_constraint_with_kinks_is_certified(constraints):
    S = np.corrcoef(draw(60)[:, :5].T)
    solution, best = sg.solve(S, 0.02, constraints=constraints), oracle.optimum(S, 0.02, constraints=constraints)
    assert best > oracle.optimum(S, 0.02) + 0.01
    assert solution.converged
    assert -1e-6 <= solution.objective - best <= solution.gap + 1e-6


def test_an_empty_graph_from_few_samples_says_so():
    assert "no evidence of independence" in " ".join(
        sg.SparseGGM().fit(np.linalg.qr(draw(12, 0, np.eye(4)))[0]).summary().split()
    )


def test_coincidences_of_rare_values_are_no_edges():
    rng = np.random.default_rng(0)
    assert len(sg.SparseGGM().fit(rng.random((300, 30)) < 0.02).edges()) <= 2
    assert len(sg.SparseGGM().fit(rng.poisson(rng.gamma(0.1, 5, (100, 60)))).edges()) <= 3
    assert errors(sg.SparseGGM().fit(draw(5000) > 2.2)) <= 4


def test_copied_rows_count_once():
    model = sg.SparseGGM().fit(np.random.default_rng(0).permutation(np.repeat(draw(100), 4, axis=0)))
    assert model.network_.facts.n == pytest.approx(100)


@pytest.mark.parametrize("n_times", [2, 3])
def test_rare_values_in_a_joint_fit_whose_band_holds_every_time(n_times):
    counts = np.random.default_rng(0).poisson(0.1, (2000, n_times, 3)).astype(float)
    counts[:, :, 1] += counts[:, :, 0]
    edges = sg.DynamicGGM(order=n_times - 1, likelihood="joint").fit(counts).edges()
    assert edges.loc[0, ["source", "target", "lag"]].tolist() == [0, 1, 0]
