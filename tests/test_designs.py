"""Time courses as they are collected: unequal lengths, gaps, segments, levels and trends."""

import numpy as np
import oracle
import pandas as pd
import pytest

import sparseggm as sg

ROLES = {"time": "time", "replicate": "person"}
pytestmark = pytest.mark.parametrize("kind", [sg.DynamicGGM, sg.GraphicalVAR])


def tidy(series, lengths=None):
    lengths = lengths or len(series) * [series.shape[1]]
    parts = [
        pd.DataFrame(one[:n]).add_prefix("x").assign(person=r, time=range(n))
        for r, (one, n) in enumerate(zip(series, lengths, strict=True))
    ]
    return pd.concat(parts, ignore_index=True)


def between_variables(model):
    return model.edges().query("source != target")


def test_series_of_any_length_with_their_own_time_stamps(kind):
    table = tidy(oracle.autoregression(0, 0.5 * np.eye(2), 900, 4), [900, 200, 160, 1])
    model = kind(**ROLES).fit(table)
    assert np.allclose(model.innovation_precision_, np.eye(2), atol=0.12)
    stamps = pd.Timestamp("2021-03-01") + pd.to_timedelta(table["time"] * 24 + table["person"] * 2003, "h")
    assert np.allclose(kind(**ROLES).fit(table.assign(time=stamps)).coefficients_, model.coefficients_)


def test_nights_and_missed_beeps_are_no_lags(kind):
    table = tidy(oracle.autoregression(0, 0.6 * np.eye(2), 20 * 24, 12))
    table = table.assign(day=table["time"] // 24, beep=table["time"] % 24).query("beep < 6").drop(columns="time")
    table = table.sample(frac=0.75, random_state=0)
    by_segment = kind(time="beep", segment="day", replicate="person").fit(table)
    assert np.allclose(by_segment.coefficients_[0], 0.6 * np.eye(2), atol=0.07)
    assert np.allclose(
        kind(time=["day", "beep"], replicate="person").fit(table).coefficients_, by_segment.coefficients_
    )


def test_an_absent_row_is_a_row_of_gaps(kind):
    table = tidy(oracle.autoregression(0, 0.6 * np.eye(2), 60))
    empty = table.copy()
    empty.loc[[5, 20, 21, 40], ["x0", "x1"]] = np.nan
    assert np.allclose(*(kind(0.01, **ROLES).fit(each).coefficients_ for each in (empty, empty.dropna())))


@pytest.mark.parametrize("shape", [(4, 400), (40, 30)])
def test_levels_are_no_lagged_edges(kind, shape):
    rng = np.random.default_rng(0)
    levels = rng.standard_normal((shape[1], 1, 3)) @ [[1, 1.5, 0], [0, 0.5, 0], [0, 0, 1]]
    model = kind().fit(oracle.autoregression(0, np.zeros((3, 3)), *shape) + levels)
    assert model.edges().empty
    assert model.between_.edges()[["source", "target"]].to_numpy().tolist() == [[0, 1]]


def test_nothing_is_taken_out_of_plain_series(kind):
    model = kind().fit(oracle.autoregression(1, 0.6 * np.eye(3), 30, 20))
    assert model.between_ is None
    assert np.ptp(model.location_.reshape(30, 3), axis=0).max() == 0


def test_trends_are_no_edges_and_come_back_in_forecasts(kind):
    slopes = np.linspace(-0.1, 0.1, 6)
    series = oracle.autoregression(0, 0.3 * np.eye(6), 150)[0] + np.outer(np.arange(150), slopes)
    model = kind().fit(series)
    assert between_variables(model).empty
    assert "trend" in model.summary()
    assert np.allclose(model.forecast(series, 50)[-1], 199 * slopes, atol=1.2)


def test_each_persons_own_trend_is_no_edge(kind, tmp_path):
    slopes = 0.08 * np.random.default_rng(0).standard_normal((8, 1, 6))
    series = oracle.autoregression(0, 0.3 * np.eye(6), 100, 8) + slopes * np.arange(100)[:, None]
    model = kind().fit(series)
    model.save(tmp_path / "model.npz")
    assert np.allclose(sg.load(tmp_path / "model.npz").forecast(series, 20)[:, -1], 119 * slopes[:, 0], atol=1.5)
    assert len(between_variables(model)) <= 1
    assert np.allclose(model.coefficients_[0].diagonal(), 0.3, atol=0.12)


def test_shared_time_means_and_one_noisy_time_are_no_edges(kind):
    series = oracle.autoregression(0, 0.5 * np.eye(8), 10, 40)
    series[:, 4] *= 6
    model = kind().fit(series + 3 * np.random.default_rng(1).standard_normal((10, 1)))
    assert between_variables(model).empty
    assert "time 4" in model.summary()


def test_two_replicates_keep_their_variance(kind):
    model = kind().fit(oracle.autoregression(0, 0.5 * np.eye(2), 600, 2))
    assert np.allclose(model.innovation_precision_, np.eye(2), atol=0.12)


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (np.arange(0, 150, 5), [150, 155]),
        (pd.date_range("2020-01-01", periods=30, freq="MS"), list(pd.to_datetime(["2022-07-01", "2022-08-01"]))),
        (np.delete(np.arange(1990, 2022), [4, 29]), [2022, 2023]),
    ],
)
def test_forecast_labels_continue_the_step(kind, times, following):
    table = tidy(oracle.autoregression(0, 0.5 * np.eye(2), 30)).assign(time=times)
    assert kind(0.1, **ROLES).fit(table).forecast(table.tail(1), 2)["time"].tolist() == following
