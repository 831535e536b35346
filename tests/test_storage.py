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
