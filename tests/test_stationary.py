"""The two models of a stationary process: their optima, and everything that is built on them."""

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy.linalg import solve_discrete_lyapunov
from scipy.stats import multivariate_normal

import sparseggm as sg
from sparseggm.penalties import LowRank
from sparseggm.structures import KnownEdges, KnownZeros, Tied

A = np.array([[0.6, 0.0, 0.0], [0.4, 0.5, 0.0], [0.0, -0.4, 0.7]])
SERIES = oracle.autoregression(0, A, 25, 12)
RAW = {"center": "none", "standardize": False}
both = pytest.mark.parametrize("kind", [sg.DynamicGGM, sg.GraphicalVAR])


def strip(model, order=1):
    return model.sparse_precision_[:3, : 3 * (order + 1)].toarray()


def least_squares(series, order):
    C, _ = oracle.window_moments(series, order)
    p = series.shape[2]
    slopes = np.linalg.solve(C[:-p, :-p], C[:-p, -p:]).T
    return slopes.reshape(p, order, p).transpose(1, 0, 2)[::-1], C[-p:, -p:] - slopes @ C[:-p, -p:]


@pytest.mark.parametrize("solver", ["dual_newton", "conic"])
@pytest.mark.parametrize("order", [1, 2])
def test_the_conditional_fit_is_cvxpys(order, solver):
    C, n = oracle.window_moments(SERIES, order)
    model = sg.DynamicGGM(0.1, order=order, solver=solver, tol=1e-7, **RAW).fit(SERIES)
    assert model.converged_
    assert (strip(model, order) == 0).any()
    assert np.allclose(strip(model, order), oracle.conditional_optimum(C, 3, n, 0.1), atol=2e-3)


@pytest.mark.parametrize(
    ("options", "stated"),
    [
        ({"structure": KnownZeros([(0, 4)])}, {"constraints": lambda B: [B[1][0, 1] == 0]}),
        ({"structure": Tied([[(0, 3), (1, 4)]])}, {"constraints": lambda B: [B[1][0, 0] == B[1][1, 1]]}),
        ({"non_negative": True}, {"constraints": lambda B: [B[0][[0, 0, 1], [1, 2, 2]] <= 0, B[1] <= 0]}),
        ({"constraints": lambda P: [P[0, 0] <= 1]}, {"constraints": lambda B: [B[0][0, 0] <= 1]}),
        ({"penalty": LowRank(0.02)}, {"hidden": 0.02}),
    ],
)
def test_restrictions_on_the_conditional_fit(options, stated):
    C, n = oracle.window_moments(SERIES, 1)
    model, expected = (
        sg.DynamicGGM(0.05, **options, **RAW).fit(SERIES),
        oracle.conditional_optimum(C, 3, n, 0.05, **stated),
    )
    assert model.converged_
    assert np.abs(expected - oracle.conditional_optimum(C, 3, n, 0.05)).max() > 0.02
    assert np.allclose(strip(model), expected, atol=6e-3)


def test_a_large_conditional_fit_meets_its_optimality_conditions():
    """Too large for an explicit Hessian. The chain's covariances differ from the data's by the penalty's slope."""
    p, alpha = 40, 0.1
    series = oracle.autoregression(1, 0.5 * np.eye(p) + 0.3 * np.eye(p, k=1), 4000)
    model = sg.DynamicGGM(alpha, **RAW).fit(series)
    slopes, noise = model.coefficients_[0], np.linalg.inv(model.innovation_precision_)
    variance, C = solve_discrete_lyapunov(slopes, noise), oracle.window_moments(series, 1)[0]
    excess, blocks = (
        np.hstack([variance - C[p:, p:], variance @ slopes.T - C[:p, p:]]),
        model.sparse_precision_[:p, : 2 * p],
    )
    signs = np.sign(blocks.toarray()) * (1 - np.eye(p, 2 * p))
    assert np.abs(excess).max() < alpha + 0.01
    assert np.allclose(excess[signs != 0], alpha * signs[signs != 0], atol=0.01)


def test_a_budget_gives_the_fit_of_its_alpha():
    model = sg.DynamicGGM(budget=1.5, **RAW).fit(SERIES)
    assert np.abs(strip(model) * (1 - np.eye(3, 6)) * [1, 1, 1, 2, 2, 2]).sum() == pytest.approx(1.5, abs=1e-3)
    assert np.allclose(strip(model), strip(sg.DynamicGGM(model.alpha_, **RAW).fit(SERIES)), atol=2e-3)


@both
@pytest.mark.parametrize("order", [0, 1, 2])
def test_without_a_penalty_it_is_least_squares(kind, order):
    model, (slopes, noise) = kind(0.0, order=order, **RAW).fit(SERIES), least_squares(SERIES, order)
    error = 1e-4 if kind is sg.GraphicalVAR else 0.02  # The chain's barrier weighs as much as one window.
    assert np.allclose(model.coefficients_, slopes, atol=error)
    assert np.allclose(np.linalg.inv(model.innovation_precision_), noise, atol=error)


@pytest.mark.parametrize(("seed", "order", "n_times"), [(0, 1, 200), (1, 2, 60), (2, 1, 9)])
def test_a_var_meets_its_optimality_conditions(seed, order, n_times):
    p, alpha = 6, 0.3
    series = oracle.autoregression(seed, 0.5 * np.eye(p) + 0.3 * np.eye(p, k=1), n_times, 2) @ (
        np.eye(p) + np.eye(p, k=2)
    )
    model = sg.GraphicalVAR(alpha, order=order, tol=1e-9, **RAW).fit(series)
    K, slopes = model.innovation_precision_, np.hstack(model.coefficients_[::-1])
    G, C = np.hstack([-slopes, np.eye(p)]), oracle.window_moments(series, order)[0]
    assert model.converged_
    for descent, values in [(K @ G @ C[:, :-p], slopes), (np.linalg.inv(K) - G @ C @ G.T, K - np.diag(K.diagonal()))]:
        assert 0 < np.count_nonzero(values) < values.size
        assert np.abs(descent).max() < alpha + 1e-3
        assert np.allclose(descent[values != 0], alpha * np.sign(values[values != 0]), atol=1e-3)


def test_a_vars_known_zeros_and_edges_have_a_direction():
    table = pd.DataFrame(SERIES.reshape(-1, 3), columns=list("abc")).assign(person=np.arange(300) // 25)
    structure = KnownZeros([("a", "b", 1)]) & KnownEdges([("b", "a", 1)])
    slopes = sg.GraphicalVAR(replicate="person", structure=structure).fit(table).coefficients_[0]
    assert slopes[1, 0] == 0 != slopes[0, 1]


def test_correlated_noise_is_no_effect():
    series = oracle.autoregression(0, 0.7 * np.eye(2), 3000)[0] @ [[1, 0.8], [0, 0.6]]
    edges = sg.GraphicalVAR().fit(series).edges()
    assert set(zip(edges["source"], edges["target"], edges["lag"], strict=True)) == {(0, 0, 1), (1, 1, 1), (0, 1, 0)}
    chain = sg.DynamicGGM().fit(series).edges().query("source != target and lag == 1")
    assert (chain["partial_correlation"] < -0.1).all()
    assert chain["effect"].abs().max() < 0.05


@both
@pytest.mark.parametrize(("own_lag", "shape"), [(0.95, (10, 500)), (0.8, (3, 300))])
def test_short_persistent_series(kind, own_lag, shape):
    model = kind().fit(oracle.autoregression(0, own_lag * np.eye(3), *shape))
    assert np.allclose(model.coefficients_[0], own_lag * np.eye(3), atol=0.05)
    assert np.allclose(model.innovation_precision_, np.eye(3), atol=0.15)


@both
@pytest.mark.parametrize(
    "options",
    [{"criterion": name} for name in ("aic", "bic", "icomp", "klcv", "cv", "stars")]
    + [{"shrinkage": "scad"}, {"margins": "nonparanormal"}, {"order": 2}, {"adaptive": False}],
    ids=str,
)
def test_every_way_of_tuning_finds_the_effects(kind, options):
    model = kind(random_state=0, **options).fit(oracle.autoregression(1, A, 40, 30))
    assert model.converged_
    found = np.abs(model.coefficients_[0]) > 0.15
    assert found.diagonal().all()
    assert not found[A == 0].any()
    assert found[A != 0].all() or options == {"criterion": "stars"}  # It asks for stable edges, not for all.


@both
def test_wald_and_bootstrap_intervals_agree(kind):
    series = oracle.autoregression(1, A, 15, 80)
    wald, resampled = (kind(0.0, intervals=name, random_state=0).fit(series).edges() for name in ("wald", "bootstrap"))
    assert np.allclose(wald[["lower", "upper"]], resampled[["lower", "upper"]], atol=0.025)


@both
def test_scores_and_imputation_with_levels_and_gaps(kind):
    rng = np.random.default_rng(0)
    series = oracle.autoregression(2, A, 6, 60) + 2 * rng.standard_normal((60, 1, 3))
    series[rng.random(series.shape) < 0.1] = np.nan
    model = kind(0.02, center="level").fit(series)
    levels = model.network_.centring.levels.covariance * np.outer(model.network_.scale, model.network_.scale)
    mean, covariance = model.location_, model.covariance_ + np.kron(np.ones((6, 6)), levels)
    rows, densities = series.reshape(60, 18), []
    for row, filled in zip(rows, model.impute(series)[0].reshape(60, 18), strict=True):
        seen = ~np.isnan(row)
        densities.append(multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(row[seen]))
        assert np.allclose(
            filled, mean + covariance[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], (row - mean)[seen])
        )
    assert model.score(series) == pytest.approx(np.mean(densities))


@both
def test_forecasts_follow_the_coefficients(kind):
    model = kind(0.01, order=2, center="variable").fit(SERIES + 5)
    history, (first, second), mean = SERIES[0, -2:] + 5, model.coefficients_, model.location_[:3]
    ahead, lower, upper = model.forecast(history, 2, level=0.95)
    expected = first @ (history[1] - mean) + second @ (history[0] - mean)
    assert np.allclose(ahead - mean, [expected, first @ expected + second @ (history[1] - mean)])
    assert np.allclose(
        (upper - lower)[0] / 2, 1.959964 * np.sqrt(np.linalg.inv(model.innovation_precision_).diagonal())
    )


@both
def test_draws_have_the_fitted_covariance(kind):
    model = kind(0.05, center="variable").fit(SERIES[:, :4])
    assert np.allclose(np.cov(model.sample(40_000, random_state=0).reshape(-1, 12).T), model.covariance_, atol=0.1)
    assert np.allclose(model.covariance_ @ model.precision_, np.eye(12))


@both
def test_a_saved_model_keeps_its_levels_and_trend(kind, tmp_path):
    series = SERIES + 3 * np.random.default_rng(0).standard_normal((12, 1, 3)) + 0.2 * np.arange(25)[:, None]
    model = kind().fit(series)
    model.save(tmp_path / "model.npz")
    loaded = sg.load(tmp_path / "model.npz")
    assert "own level" in loaded.summary()
    assert loaded.summary() == model.summary()
    assert np.array_equal(loaded.forecast(series, 3), model.forecast(series, 3))
    pd.testing.assert_frame_equal(loaded.edges(), model.edges())
    pd.testing.assert_frame_equal(loaded.between_.edges(), model.between_.edges())


@pytest.mark.parametrize(
    ("winner", "slopes"), [("VAR, order 1", 0.7 * np.eye(4)), ("independent times", np.zeros((4, 4)))]
)
def test_compare_ranks_vars_with_chains(winner, slopes):
    series = oracle.autoregression(0, slopes, 60, 10) @ np.triu(np.ones((4, 4)))
    assert sg.compare(series, estimator=sg.DynamicGGM()).winner == winner


def test_a_very_wide_chain_is_fitted_cluster_by_cluster(monkeypatch):
    monkeypatch.setattr("sparseggm.data.windows._MOST_UNCLUSTERED", 0)
    monkeypatch.setattr("sparseggm.data.windows._WIDE", 0)
    monkeypatch.setattr("sparseggm.data.windows.LARGEST_CLUSTER", 3)
    series = np.stack([SERIES, oracle.autoregression(5, A, 25, 12)], axis=3).reshape(12, 25, 6)
    model = sg.DynamicGGM(adaptive=False, **RAW).fit(series)
    assert "2 clusters" in model.summary()
    assert model.converged_
    for own in (0, 1):
        C, n = oracle.window_moments(series[:, :, own::2], 1)
        found = model.sparse_precision_.toarray()[own:6:2, own:12:2]
        assert np.allclose(found, oracle.conditional_optimum(C, 3, n, model.alpha_), atol=3e-3)
