"""Tables of any kind, for a fit and for a fitted model."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.covariance import GraphicalLasso

import sparseggm as sg
from sparseggm.penalties import Fused, Group
from sparseggm.structures import Dynamic, Lag

RNG = np.random.default_rng(0)
VALUES = (RNG.standard_normal((120, 3)).cumsum(axis=1) + np.array([0, 10, 100])).round(2)
GAPS = np.zeros(VALUES.shape, dtype=bool)
GAPS[[3, 40, 77], [0, 1, 2]] = True
WITH_GAPS = np.where(GAPS, np.nan, VALUES)
AGE, SITE = RNG.integers(20, 70, 120), RNG.choice(["north", "south", "west"], 120)
PANEL = {"time": np.tile(range(6), 20), "unit": np.repeat(range(20), 6)}
PLAIN = {"static": sg.SparseGGM(0.1), "dynamic": sg.DynamicGGM(0.1), "var": sg.GraphicalVAR(0.1)}
CASES = {name: (model, {}) for name, model in PLAIN.items()} | {
    "batches": (sg.SparseGGM(0.1, batch="batch"), {"batch": 60 * ["x", "y"]}),
    "groups": (sg.JointGGM(0.1, penalty=Fused(0.05)), {"group": 60 * ["x", "y"]}),
    "panel": (sg.DynamicGGM(0.1, time="time", replicate="unit"), PANEL),
    "joint panel": (sg.DynamicGGM(0.1, time="time", replicate="unit", likelihood="joint"), PANEL),
    "var panel": (sg.GraphicalVAR(0.1, time="time", replicate="unit"), PANEL),
}


@pytest.fixture(params=CASES)
def case(request):
    """An estimator, and a function that makes its table."""
    model, roles = CASES[request.param]
    return clone(model), lambda values=WITH_GAPS, names="abc": pd.DataFrame(values, columns=list(names)).assign(**roles)


@pytest.mark.parametrize("names", ["abc", (10, 20, 30), (0, 1, 2), (2, 0, 1), ("a", 1, 2.5)], ids=str)
def test_columns_are_matched_by_name(case, names):
    model, table = case[0], case[1](names=names)
    assert np.array_equal(model.fit(table).precision_, clone(model).fit(case[1]()).precision_)
    turned = table.iloc[:, ::-1]
    assert model.score(turned) == model.score(table)
    for result, expected in zip(model.impute(turned), model.impute(table), strict=True):
        pd.testing.assert_frame_equal(result, expected.iloc[:, ::-1])
    assert np.array_equal(model.impute(turned)[0][list(names)].to_numpy()[~GAPS], VALUES[~GAPS])
    if hasattr(model, "forecast"):
        pd.testing.assert_frame_equal(model.forecast(turned), model.forecast(table))


@pytest.mark.parametrize(("fitted", "new"), [("abc", "xyz"), ((10, 20, 30), (10, 20, 40)), ((1, 2, 3), (0, 1, 2))])
def test_other_columns_are_refused(case, fitted, new):
    model, table = case
    model.fit(table(names=fitted))
    for method in ("score", "impute", "mahalanobis", "forecast")[: 3 + hasattr(model, "forecast")]:
        with pytest.raises(ValueError, match=r"differ from those of the fit: the table lacks \[.*also has"):
            getattr(model, method)(table(names=new))


@pytest.mark.parametrize("model", PLAIN.values(), ids=PLAIN)
def test_unnamed_columns_are_matched_by_position(model):
    named, model = pd.DataFrame(VALUES, columns=list("abc")), clone(model)
    expected = model.fit(named).score(named)
    assert model.score(pd.DataFrame(VALUES)) == pytest.approx(expected)
    assert model.fit(VALUES).score(named) == pytest.approx(expected)


@pytest.mark.parametrize(
    "convert", [pa.Table.from_pandas, pa.RecordBatch.from_pandas, pl.from_pandas], ids=["table", "batch", "polars"]
)
def test_arrow_and_polars_keep_their_names(case, convert):
    model, table = case[0], case[1]()
    expected = clone(model).fit(table)
    pd.testing.assert_frame_equal(model.fit(convert(table)).edges(), expected.edges())
    turned = table.iloc[:, ::-1]
    assert model.score(convert(turned)) == expected.score(table)
    pd.testing.assert_frame_equal(model.impute(convert(turned))[0], expected.impute(turned)[0])
    if hasattr(model, "forecast"):
        pd.testing.assert_frame_equal(model.forecast(convert(turned)), expected.forecast(table))


def test_arrow_and_polars_in_compare_and_as_a_covariance():
    table = pd.DataFrame(VALUES, columns=list("abc"))
    results = [sg.compare(each, estimator=sg.DynamicGGM(0.1)).table for each in (table, pl.from_pandas(table))]
    pd.testing.assert_frame_equal(*results)
    edges = sg.SparseGGM(0.1).fit_covariance(pa.table(table.cov().to_dict("list")), 120).edges()
    pd.testing.assert_frame_equal(edges, sg.SparseGGM(0.1).fit_covariance(table.cov(), 120).edges())


@pytest.mark.parametrize("model", PLAIN.values(), ids=PLAIN)
@pytest.mark.parametrize("as_given", [np.ma.array, list, lambda rows: np.where(rows.mask, pd.NA, rows)])
def test_a_mask_marks_missing_values(model, as_given):
    whole = (100 * WITH_GAPS).round()
    masked = as_given(np.ma.masked_equal(np.nan_to_num(whole, nan=-999).astype(int), -999))
    model, expected = clone(model).fit(masked), clone(model).fit(whole)
    assert np.array_equal(model.precision_, expected.precision_)
    assert model.score(masked) == expected.score(whole)
    assert np.array_equal(model.impute(masked), expected.impute(whole))


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "int64[pyarrow]", "object", "numpy beside Int64"])
def test_nullable_columns(case, dtype):
    model, table = case[0], case[1]((100 * WITH_GAPS).round())
    nullable = table.astype(dict.fromkeys("abc", "Int64"))
    if dtype == "numpy beside Int64":
        table["a"] = nullable["a"] = (100 * VALUES[:, 0]).astype(int)
    else:
        nullable = nullable.astype(dict.fromkeys("abc", dtype))
    expected = clone(model).fit(table)
    assert np.allclose(model.fit(nullable).precision_, expected.precision_, rtol=1e-9, atol=0)
    assert np.allclose(model.impute(nullable)[0][list("abc")], expected.impute(table)[0][list("abc")])


def test_masked_records_and_lazy_frames():
    table = pd.DataFrame(WITH_GAPS, columns=list("abc")).assign(group=60 * ["x", "y"])
    lines = table.to_csv(index=False).splitlines()
    records = np.genfromtxt(lines, dtype=None, delimiter=",", names=True, usemask=True, filling_values=-999)
    model = sg.JointGGM(0.1, penalty=Fused(0.05))
    pd.testing.assert_frame_equal(model.fit(records).edges(), clone(model).fit(table).edges())
    with pytest.raises(ValueError, match="collect"):
        model.fit(pl.from_pandas(table).lazy())


def test_an_array_with_a_column_of_batches():
    array = np.column_stack([WITH_GAPS, 60 * [0, 1]])
    filled = sg.SparseGGM(0.1, batch=3).fit(array).impute(array)[0]
    assert np.array_equal(filled[~np.isnan(array)], array[~np.isnan(array)])
    assert np.isfinite(filled).all()


def test_one_series_as_an_array_for_a_fit_to_a_table():
    table = pd.DataFrame(WITH_GAPS, columns=list("abc")).assign(**PANEL)
    model = sg.GraphicalVAR(0.1, time="time", replicate="unit", center="variable").fit(table)
    assert np.allclose(model.impute(WITH_GAPS[:6])[0], model.impute(table[:6])[0][list("abc")])


@pytest.mark.parametrize(
    "ages", [AGE.astype(object), [Decimal(int(age)) for age in AGE], (AGE + 0.5).astype(str), pd.array(AGE, "Int64")]
)
def test_a_numeric_covariate_is_one_slope_whatever_its_type(case, ages):
    model, table = case[0].set_params(covariates="age"), case[1](VALUES)
    expected = clone(model).fit(table.assign(age=AGE))
    assert np.allclose(model.fit(table.assign(age=ages)).precision_, expected.precision_, atol=1e-6)
    assert model.score(table.assign(age=ages)) == pytest.approx(expected.score(table.assign(age=AGE)))


@pytest.mark.parametrize(
    "sites", [SITE, pd.Categorical(SITE, ["unused", "west", "south", "north"]), np.char.str_len(SITE).astype(str)]
)
def test_levels_are_indicators(case, sites):
    model, table = case[0], case[1](VALUES).assign(site=sites)
    by_hand = {f"is {level}": table["site"] == level for level in table["site"].unique()[1:]}
    expected = clone(model).set_params(covariates=list(by_hand)).fit(table.drop(columns="site").assign(**by_hand))
    assert np.allclose(model.set_params(covariates="site").fit(table).precision_, expected.precision_, atol=1e-6)


def test_an_unseen_level_is_refused_also_after_saving(case, tmp_path):
    model, table = case[0].set_params(covariates="site"), case[1]().assign(site=SITE)
    model.fit(table).save(tmp_path / "model")
    for each in (model, sg.load(tmp_path / "model")):
        assert each.score(table.astype({"site": "category"})) == model.score(table)
        assert "regressed on site=south, site=west" in each.summary()
        with pytest.raises(ValueError, match="no level 'east' of the covariate 'site'"):
            each.score(table.replace({"site": {"north": "east"}}))


@pytest.mark.parametrize("sites", [SITE, pd.cut(AGE, 3)])
def test_new_rows_may_have_only_some_levels(sites, tmp_path):
    table = pd.DataFrame(VALUES, columns=list("abc")).assign(site=sites)
    sg.SparseGGM(0.1, covariates="site").fit(table).save(tmp_path / "model")
    model = sg.load(tmp_path / "model")
    for _, rows in table.groupby("site", observed=True):
        assert np.allclose(model.mahalanobis(rows), model.mahalanobis(table)[rows.index])


@pytest.mark.parametrize(
    ("covariate", "message"),
    [
        ("north", "only the level 'north'"),
        (pd.Categorical(120 * ["north"], ["north", "south"]), "only the level 'north'"),
        ([f"s{k}" for k in range(120)], "a level for each row"),
        (AGE.astype(str), "amounts or labels"),
        (np.array([*AGE[:-1], "unknown"], dtype=object), "row 119 holds 'unknown'"),
    ],
)
def test_covariates_that_cannot_be_used(case, covariate, message):
    with pytest.raises(ValueError, match=message):
        case[0].set_params(covariates="z").fit(case[1]().assign(z=covariate))


def test_the_methods_of_scikit_learn():
    ours = sg.SparseGGM(0.1, standardize=False, tol=1e-10).fit(VALUES)
    theirs, other = GraphicalLasso(0.1, tol=1e-10, enet_tol=1e-12).fit(VALUES), np.diag([1.0, 2, 3])
    assert np.allclose(ours.get_precision(), theirs.get_precision(), atol=1e-4)
    assert np.allclose(ours.mahalanobis(VALUES[:7]), theirs.mahalanobis(VALUES[:7]), rtol=1e-4)
    for options in [{}, {"norm": "spectral"}, {"scaling": False}, {"squared": False}]:
        assert ours.error_norm(other, **options) == pytest.approx(theirs.error_norm(other, **options), rel=1e-4)
    assert ours.error_norm(pd.DataFrame(other).iloc[::-1, ::-1]) == ours.error_norm(other)
    with pytest.raises(ValueError, match=r"shape \(3, 3\)"):
        ours.error_norm(np.ones(3))
    with pytest.raises(ValueError, match="'frobenius' or 'spectral'"):
        ours.error_norm(other, "nuclear")


def distances(rows, mean, covariance):
    parts = [((row - mean)[seen], seen) for row, seen in zip(rows, ~np.isnan(rows), strict=True)]
    return np.array([x @ np.linalg.solve(covariance[np.ix_(seen, seen)], x) for x, seen in parts])


@pytest.mark.parametrize(
    "model",
    [
        sg.SparseGGM(0.1, structure=Dynamic(3, 6)),
        sg.DynamicGGM(0.1, center="time"),
        sg.DynamicGGM(0.1, likelihood="joint"),
        sg.GraphicalVAR(0.1, order=2, center="variable"),
        sg.GraphicalVAR(0.1, center="level"),
    ],
)
def test_a_series_has_the_distance_of_its_observed_values(model):
    data = WITH_GAPS.reshape((20, 18) if isinstance(model, sg.SparseGGM) else (20, 6, 3))
    network = model.fit(data).network_
    covariance = model.covariance_
    if (levels := network.centring.levels) is not None:
        covariance = covariance + np.tile(levels.covariance * np.outer(network.scale, network.scale), (6, 6))
    assert np.allclose(model.mahalanobis(data), distances(data.reshape(20, 18), model.location_, covariance))
    assert model.error_norm(np.linalg.inv(model.get_precision())) == pytest.approx(0, abs=1e-12)


def test_distances_in_groups_and_in_segments():
    table = pd.DataFrame(WITH_GAPS).assign(group=40 * ["y", "x", "y"])
    model = sg.JointGGM(0.1, penalty=Group(0.05)).fit(table)
    for group, mean, precision in zip("xy", model.location_.reshape(2, 3), model.precisions_, strict=True):
        rows = table["group"] == group
        assert np.allclose(model.mahalanobis(table)[rows], distances(WITH_GAPS[rows], mean, np.linalg.inv(precision)))
    diary = pd.DataFrame(WITH_GAPS).assign(beep=40 * [0, 1, 2], day=20 * [0, 0, 0, 1, 1, 1], unit=PANEL["unit"])
    for likelihood in ("joint", "conditional"):
        model = sg.DynamicGGM(0.1, time="beep", segment="day", replicate="unit", center="time", likelihood=likelihood)
        days = distances(WITH_GAPS.reshape(40, 9), model.fit(diary).location_, model.covariance_)
        assert np.allclose(model.mahalanobis(diary.iloc[::-1]), days.reshape(20, 2).sum(axis=1))


@pytest.mark.parametrize("seed", range(3))
def test_one_series_with_a_value_at_its_mean(seed):
    series = np.random.default_rng(seed).standard_normal((25, 3))
    model = sg.DynamicGGM(0.1, order=0, penalty=Fused(0.1), margins="nonparanormal")
    with pytest.raises(ValueError, match=r"equals its mean at time \d+.*diagonal of lag 0 stationary"):
        model.fit(series)
    assert model.set_params(lags=[Lag("stationary", "free")]).fit(series).converged_
    series[7, 0] = np.delete(series[:, 0], 7).mean() + 1e-10
    assert model.set_params(lags=None, margins="gaussian").fit(series).converged_
