"""Missing values, imputation and forecasts."""

from functools import partial

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import sparseggm as sg
from sparseggm.structures import Lag

ROLES = {"time": "time", "replicate": "replicate", "batch": "batch"}


def with_gaps(values, share):
    return np.where(np.random.default_rng(0).random(values.shape) < share, np.nan, values)


def observed_log_likelihood(rows, mean, covariance):
    seen = [np.isfinite(row) for row in rows]
    return sum(
        multivariate_normal(mean[k], covariance[np.ix_(k, k)]).logpdf(row[k])
        for row, k in zip(rows, seen, strict=True)
        if k.any()
    )


def test_em_reaches_the_closed_form_when_one_variable_has_gaps():
    data = oracle.random_data(0, 200, 2) @ [[1, 0.8], [0, 1]]
    data[data[:, 0] > 0.5, 1] = np.nan
    x, y = data[np.isfinite(data[:, 1])].T
    slope, intercept = np.polyfit(x, y, 1)
    model = sg.SparseGGM(0.0, tol=1e-10).fit(data)
    assert model.location_[1] == pytest.approx(intercept + slope * data[:, 0].mean(), abs=1e-4)
    assert model.covariance_[0, 1] == pytest.approx(slope * data[:, 0].var(), abs=1e-4)
    assert model.covariance_[1, 1] == pytest.approx(np.var(y - slope * x) + slope**2 * data[:, 0].var(), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "shape"), [(sg.SparseGGM, (80, 8)), (partial(sg.DynamicGGM, likelihood="joint"), (80, 4, 2))]
)
def test_criteria_scores_and_imputation_use_the_observed_values(kind, shape):
    rows = with_gaps(oracle.random_data(1, 80, 8), 0.2)
    model = kind([0.05], criterion="aic", standardize=False).fit(rows.reshape(shape))
    mean, covariance = model.location_, model.covariance_
    expected = observed_log_likelihood(rows, mean, covariance)
    assert model.score(rows.reshape(shape)) == pytest.approx(expected / 80)
    constant = np.isfinite(rows).sum() * np.log(2 * np.pi)
    assert model.path_["aic"][0] == pytest.approx(-2 * expected - constant + 2 * model.df_, abs=1e-2)

    filled, errors = (part.reshape(80, 8) for part in model.impute(rows.reshape(shape)))
    for row, full, error in zip(rows, filled, errors, strict=True):
        gap = np.isnan(row)
        slopes = np.linalg.solve(covariance[np.ix_(~gap, ~gap)], covariance[np.ix_(~gap, gap)])
        assert np.array_equal(full[~gap], row[~gap])
        assert np.allclose(full[gap], mean[gap] + (row - mean)[~gap] @ slopes)
        assert np.allclose(
            error[gap] ** 2, (covariance[np.ix_(gap, gap)] - covariance[np.ix_(gap, ~gap)] @ slopes).diagonal()
        )


@pytest.mark.parametrize("criterion", ["ebic", "cv", "klcv"])
@pytest.mark.parametrize(("likelihood", "gaps"), [("joint", "skip 4 times"), ("conditional", "skip 2 times")])
def test_replicates_may_miss_whole_times(panel, criterion, likelihood, gaps):
    complete = sg.DynamicGGM(0.1, likelihood=likelihood, **ROLES).fit(panel)
    model = sg.DynamicGGM([0.1, 0.9], criterion=criterion, likelihood=likelihood, **ROLES)
    assert gaps in model.fit(panel.drop(index=[3, 10, 11, 170])).summary()  # Dropping out leaves no gap in a window.
    assert np.allclose(model.partial_correlation_, complete.partial_correlation_, atol=0.05)


def test_a_whole_batch_may_miss_a_time(panel):
    gappy = panel.copy()
    gappy.loc[(panel["batch"] == "late") & (panel["time"] == 4), list("abcd")] = np.nan
    model = sg.DynamicGGM(0.1, **ROLES).fit(gappy)
    shuffled = gappy.sample(frac=1, random_state=0)
    filled, errors = model.impute(shuffled)
    assert filled.notna().all(axis=None)
    assert (errors["a"] > 0).equals(shuffled["a"].isna())
    pd.testing.assert_frame_equal(filled.where(shuffled.notna()), shuffled)


def test_a_forecast_is_the_conditional_mean_of_an_autoregression():
    A = np.array([[0.7, 0.0, 0.0], [0.6, 0.3, 0.0], [0.0, -0.5, 0.5]])
    series = oracle.autoregression(0, A, 5000)[0] + 10
    model = sg.DynamicGGM(0.0).fit(series)
    history = np.vstack([series[:30], [13, 7, 12]])
    mean, lower, upper = model.forecast(history, steps=3, level=0.95)
    assert np.allclose(mean, [10 + np.linalg.matrix_power(A, k) @ [3, -3, 2] for k in (1, 2, 3)], atol=0.15)
    assert np.allclose((upper - lower)[:2] / 3.92, np.sqrt([np.ones(3), 1 + (A**2).sum(axis=1)]), rtol=0.04)
    assert np.allclose(model.forecast(history[-1:]), mean[:1])


def test_a_table_gets_a_tidy_forecast(panel):
    early = panel[panel["time"] <= 4]
    free = sg.DynamicGGM(0.1, lags=2 * [Lag("free", "free")], **ROLES).fit(panel)
    ahead = free.forecast(early, steps=2)
    assert list(ahead.columns) == list(panel.columns)
    blanked = panel.assign(**{name: panel[name].where(panel["time"] <= 4) for name in "abcd"})
    assert np.allclose(ahead[list("abcd")], free.impute(blanked)[0].query("time in (10, 24)")[list("abcd")])
    with pytest.raises(ValueError, match="fit stationary effects"):
        free.forecast(panel)
    assert set(sg.DynamicGGM(0.1, **ROLES).fit(panel).forecast(panel, steps=2)["time"]) == {72, 96}


def test_dates_go_on_by_their_calendar():
    table = pd.DataFrame(
        oracle.autoregression(0, 0.5 * np.eye(2), 36)[0], pd.date_range("2020-01-01", periods=36, freq="MS")
    )
    assert list(sg.DynamicGGM(0.1).fit(table).forecast(table, 2).index) == list(
        pd.to_datetime(["2023-01-01", "2023-02-01"])
    )
