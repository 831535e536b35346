import json
from pathlib import Path

import networkx as nx
import numpy as np
import oracle
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold

import sparseggm as sg
from sparseggm.estimators.encoding import decode, encode
from sparseggm.estimators.storage import FORMAT_VERSION
from sparseggm.penalties import Fused, LowRank
from sparseggm.structures import KnownEdges, Lag, Support, Tied

TABLE = pd.DataFrame(oracle.random_data(0, 60, 5), columns=list("abcde"))
PANEL = TABLE.assign(day=np.tile(pd.date_range("2020-01-01", periods=4), 15), unit=np.repeat(range(15), 4))
DATA = Path(__file__).parent / "data"
MODELS = [
    (
        sg.SparseGGM(structure=Support(nx.cycle_graph("abcde")) & Tied([[("a", "b"), ("c", "d")]]), intervals="wald"),
        TABLE,
    ),
    (sg.SparseGGM([0.1, 0.2], criterion="cv", cv=KFold(3), weights=np.ones((5, 5))), TABLE.to_numpy()),
    (sg.SparseGGM(0.1, penalty=LowRank(0.2), margins="nonparanormal", covariates=["e"]), TABLE),
    (
        sg.DynamicGGM(
            0.1, time="day", replicate="unit", lags=[Lag(), Lag("free", "zero")], structure=KnownEdges([("a", "a", 1)])
        ),
        PANEL.drop(index=5),
    ),
    (sg.JointGGM(0.1, penalty=Fused([0.05, 0.2])), TABLE.assign(group=30 * ["x", "y"])),
]


@pytest.mark.parametrize(("model", "data"), MODELS)
def test_a_saved_model_opens_whole(model, data, tmp_path):
    model = clone(model).fit(data)
    model.save(tmp_path / "model")
    loaded = sg.load(tmp_path / "model")
    for name in ("precision_", "covariance_", "location_", "weights_", "alpha_", "df_", "dual_gap_", "n_features_in_"):
        assert np.array_equal(getattr(loaded, name), getattr(model, name))
    pd.testing.assert_frame_equal(loaded.edges(), model.edges())
    assert (loaded.summary(), loaded.score(data)) == (model.summary(), model.score(data))
    assert loaded.network_.path == model.network_.path
    assert np.array_equal(clone(loaded).fit(data).precision_, model.precision_)


def test_a_function_cannot_be_saved_but_the_fit_is(tmp_path):
    model = sg.SparseGGM(criterion=lambda fit: fit.df - fit.log_likelihood).fit(TABLE)
    with pytest.warns(UserWarning, match="cannot be saved"):
        model.save(tmp_path / "model")
    loaded = sg.load(tmp_path / "model")
    assert np.array_equal(loaded.precision_, model.precision_)
    with pytest.raises(ValueError, match="Set that parameter again"):
        loaded.fit(TABLE)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_still_opens(version):
    model = sg.load(DATA / f"format_{version}.npz")
    expected = pd.read_csv(DATA / f"format_{version}_edges.csv")
    pd.testing.assert_frame_equal(model.edges(), expected, check_dtype=False)
    assert model.structure.pairs == [("invest", "value")]
    assert model.alpha_ in model.path_["alpha"].to_numpy()
    assert "11 replicates" in model.summary()
    assert np.isfinite(model.score(sg.datasets.grunfeld()))


def test_damaged_and_newer_files(tmp_path):
    whole = (DATA / "format_1.npz").read_bytes()
    for content in (b"", b"a,b\n1,2\n", whole[:-40], whole[:300] + bytes(50) + whole[350:]):
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            sg.load(tmp_path / "model")
    header = json.dumps({"format": "sparseggm", "version": FORMAT_VERSION + 1})
    np.savez(tmp_path / "newer.npz", header=np.frombuffer(header.encode(), dtype=np.uint8))
    with pytest.raises(ValueError, match="upgrade"):
        sg.load(tmp_path / "newer.npz")


def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    (tmp_path / "model").write_text("earlier")
    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(OSError, match="disk full"):
        sg.SparseGGM(0.1).fit(TABLE).save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def rewritten(source, target, change):
    """Copy a saved model, with `change` applied to its content."""
    with np.load(source) as arrays:
        content = {key: decode(value, arrays) for key, value in json.loads(arrays["header"].tobytes()).items()}
    change(content)
    arrays = {}
    header = json.dumps({key: encode(value, arrays) for key, value in content.items()})
    np.savez(target, header=np.frombuffer(header.encode(), dtype=np.uint8), **arrays)
    return target


@pytest.fixture(scope="module", params=["static", "groups", "chain", "stationary", "var"])
def saved(request, tmp_path_factory):
    options = {"covariates": "e", "margins": "nonparanormal", "intervals": "bootstrap", "n_resamples": 3}
    options |= {"alpha": 0.05, "structure": KnownEdges([("a", "b")]), "random_state": 0}
    course = options | {"time": "day", "replicate": "unit"}
    model, data = {
        "static": (sg.SparseGGM(**options), TABLE),
        "groups": (sg.JointGGM(penalty=Fused(0.05), **options), TABLE.assign(group=30 * ["x", "y"])),
        "chain": (sg.DynamicGGM(likelihood="joint", **course), PANEL),
        "stationary": (sg.DynamicGGM(center="level", **course), PANEL),
        "var": (sg.GraphicalVAR(center="trend", **course), PANEL),
    }[request.param]
    model.fit(data).save(path := tmp_path_factory.mktemp("saved") / "model.npz")
    assert sg.load(rewritten(path, path.with_name("copy.npz"), lambda _: None)).summary() == model.summary()
    return path


@pytest.mark.parametrize(
    ("part", "field", "spoil"),
    [
        ("solution", "values", lambda values: np.r_[values[0], np.nan, values[2:]]),
        ("solution", "values", lambda values: np.r_[np.inf, values[1:]]),
        ("solution", "values", lambda values: np.r_[values[0], 1e3, values[2:]]),
        ("solution", "cells", lambda cells: np.r_[cells[0], cells[0], cells[2:]]),
        ("solution", "gap", lambda _: np.nan),
        ("solution", "gap", lambda _: -1.0),
        ("centring", "scale", np.zeros_like),
        ("centring", "scale", np.negative),
        ("centring", "location", lambda means: means * np.nan),
        ("centring", "location", lambda means: means[..., :1]),
        ("centring", "slopes", lambda slopes: slopes * np.nan),
        ("transform", "knots", np.negative),
        ("layout", "variables", lambda names: names[1:]),
        ("layout", "variables", lambda names: len(names) * ("a",)),
        ("declared", "weights", np.negative),
        ("uncertainty", "lower", lambda lower: lower + 3),
        ("facts", "n", lambda _: -5),
        ("facts", "seconds", lambda _: "long"),
        ("band", "n_variables", lambda _: 0),
    ],
)
def test_impossible_values_are_refused(saved, part, field, spoil, tmp_path):
    def change(content):
        content[part][field] = spoil(content[part][field])

    with pytest.raises(ValueError, match="damaged"):
        sg.load(rewritten(saved, tmp_path / "spoiled.npz", change))


def test_format_1_names_its_levels_in_text(tmp_path):
    def add_covariate(content):
        content["parameters"]["covariates"] = ["era"]
        content["layout"]["covariates"] = ("era=late",)
        content["centring"]["slopes"] = np.ones((1, 3))

    table, plain = sg.datasets.grunfeld(), sg.load(DATA / "format_1.npz")
    model = sg.load(rewritten(DATA / "format_1.npz", tmp_path / "model.npz", add_covariate))
    shifted = table.assign(era="late", **{name: table[name] + 1 for name in plain.network_.layout.variables})
    assert [model.score(shifted), model.score(table.assign(era="early"))] == pytest.approx(2 * [plain.score(table)])
    with pytest.raises(ValueError, match=r"only one of the levels \['early', 'middle'\]"):
        model.score(table.assign(era=110 * ["early", "middle"]))


def test_a_fit_that_was_cut_short_still_opens(panel, tmp_path, monkeypatch):
    monkeypatch.setattr("sparseggm.solvers.coordinate.MAX_SWEEPS", 1)
    roles = {"time": "time", "replicate": "replicate", "batch": "batch"}
    with pytest.warns(UserWarning, match="not certified"):
        model = sg.DynamicGGM(0.05, lags=2 * [Lag("free", "free")], solver="coordinate", **roles).fit(panel)
    model.save(tmp_path / "model")
    assert sg.load(tmp_path / "model").dual_gap_ == np.inf
