"""What the commands write, and where."""

import io
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import sparseggm as sg
from sparseggm.cli import main
from sparseggm.io import write_graphml
from sparseggm.penalties import Fused

FIT = "fit panel.csv --time time --replicate replicate --batch batch --alpha 0.1"
STUDY = 'sample_sizes = [40]\nrepeats = 1\n[truths."β"]\nvariables = 4\n[estimators."γ = 1"]\nalpha = 0.1\n'
COMMANDS = [FIT, FIT.replace("fit", "compare"), "demo", "simulate", "study study.toml"]


@pytest.fixture(autouse=True)
def folder(panel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel.to_csv("panel.csv", index=False)
    Path("study.toml").write_text(STUDY, encoding="utf-8")


@pytest.fixture
def no_work(monkeypatch):
    for name in ("cli.job.prepare", "datasets.us_macro", "simulate.truth.GroundTruth.sample", "studies.study"):
        monkeypatch.setattr(f"sparseggm.{name}", lambda *_, **__: pytest.fail("The work began."))


def run(command, status=0):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr


def files():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("out", ["panel.csv/results", "new/" + 300 * "x", "taken"], ids=["file", "long", "taken"])
def test_a_folder_that_cannot_be_written_is_found_first(command, out):
    for name in ("model.npz", "true_edges.csv", "results.csv"):
        Path("taken", name).mkdir(parents=True)
    before = files()
    assert "Cannot write" in run(f"{command} --out {out}", status=1)
    assert files() == before


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() == 0, reason="Permissions do not bind this user.")
@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize("command", COMMANDS)
def test_a_read_only_folder_is_found_first(command):
    Path("locked").mkdir(mode=0o555)
    assert "Permission denied" in run(f"{command} --out locked", status=1)


def test_a_failed_fit_leaves_no_folder():
    before = files()
    run(f"{FIT} --order 9 --out new/results", status=1)
    assert files() == before


@pytest.mark.parametrize(("header", "order"), [("", 1), ("Item;Scale\n", 1), ("Scale;Item\n", -1)])
def test_groups_of_variables_reach_the_nodes_and_the_report(header, order):
    rows = [("A", "Größe"), ("b", "Größe"), ("c", "other"), ("time", "other"), ("q9", "other")]
    Path("scales.csv").write_text(header + "\n".join(";".join(row[::order]) for row in rows), encoding="cp1252")
    assert "not among the variables: 'q9'." in run(f"{FIT} --variable-groups scales.csv --out results")
    nodes, edges = pd.read_csv("results/nodes.csv", index_col=0), pd.read_csv("results/edges.csv")
    bridges = edges.query("lag == 0 and target == 'c' and source in ['a', 'b']")["partial_correlation"].abs().sum()
    assert nodes["bridge_strength"]["c"] == pytest.approx(bridges)
    assert bridges > 0
    assert np.isnan(nodes["bridge_strength"]["d"])
    assert b"/FontFile2" in Path("results/network.pdf").read_bytes()
    assert Path("results/network.png").read_bytes().startswith(b"\x89PNG")
    assert '"other"' in Path("results/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "message"), [("a,x\na,y\n", "already in 'x'"), ("x,u\ny,v\n", "a variable in its first column")]
)
def test_a_faulty_file_of_groups_is_found_before_the_fit(text, message, monkeypatch):
    monkeypatch.setattr(sg.DynamicGGM, "fit", lambda *_: pytest.fail("The fit began."))
    Path("scales.csv").write_text(text)
    assert message in run(f"{FIT} --variable-groups scales.csv --out results", status=1)
    assert "needs --out" in run(f"{FIT} --variable-groups scales.csv", status=1)


def test_a_reused_folder_keeps_no_table_of_the_earlier_model():
    usual = {"edges.csv", "nodes.csv", "network.pdf", "network.png", "model.npz", "report.html"}
    for flags, extra in [("--penalty fused --strength 0.05", {"changes.csv"}), ("--center level", {"between.csv"})]:
        run(f"{FIT} {flags} --out results")
        assert set(os.listdir("results")) == usual | extra
    Path("results/changes.csv").write_text("date,change\n2020-01-01,new kit\n")
    run(f"{FIT} --center time --out results")
    assert set(os.listdir("results")) == usual | {"changes.csv"}


@pytest.mark.parametrize(
    "command",
    [
        "fit results/edges.csv --out results",
        "fit linked.csv --out results",
        "fit results/changes.csv --out results/../results",
        *(
            f"{FIT} --{option} results/edges.csv --out results"
            for option in ("edges", "zeros", "ties", "samples", "variable-groups")
        ),
        f"{FIT} --zeros results/edges.csv --graphml results/edges.csv",
        "compare panel.csv --edges results/edges.csv --out results",
        "study results/results.csv --out results",
    ],
)
def test_no_input_is_overwritten(command):
    Path("results").mkdir()
    for name in ("edges.csv", "changes.csv", "results.csv"):
        Path("results", name).write_text(STUDY, encoding="utf-8")
    os.link("results/edges.csv", "linked.csv")
    before = files()
    assert "would overwrite the input" in run(command, status=1)
    assert files() == before


def test_nor_is_a_file_on_standard_input():
    with Path("panel.csv").rename("edges.csv").open() as file:
        command = [sys.executable, "-m", "sparseggm", "fit", "-", "--out", "."]
        assert b"would overwrite the input" in subprocess.run(command, stdin=file, capture_output=True).stderr


@pytest.mark.usefixtures("no_work")
def test_graphml_needs_a_place_of_its_own():
    assert "writes results/edges.csv itself" in run(f"{FIT} --out results --graphml results/edges.csv", status=1)
    assert "no folder" in run(f"{FIT} --graphml nowhere/network.graphml", status=1)


@pytest.mark.parametrize(("encoding", "shown"), [("cp1252", "\\u03b1 (60), é"), ("utf-8", "α (60), é")])
def test_the_summary_prints_on_any_console(panel, monkeypatch, encoding, shown):
    table = panel[list("abcd")].assign(batch=60 * ["α", "é", "é"])
    table["batch"] = pd.Categorical(table["batch"], ["α", "é"])
    summary = sg.SparseGGM(batch="batch", margins="kendall").fit(table).summary()
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    print(summary, repr(summary), f"{summary}", flush=True)
    text = console.buffer.getvalue().decode(encoding)
    assert [text.count(words) for words in (shown, "Kendall's tau", "gamma")] == [3, 3, 3]


def test_a_study_prints_on_a_windows_console():
    command = [sys.executable, "-m", "sparseggm", "study", "study.toml", "--jobs", "1"]
    result = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert pd.read_csv(io.BytesIO(result.stdout))[["truth", "estimator"]].to_numpy().tolist() == [["β", "γ = 1"]]


@pytest.mark.parametrize(
    "model",
    [
        sg.DynamicGGM(0.01, order=2, time="time", replicate="replicate", batch="batch"),
        sg.DynamicGGM(0.01, penalty=Fused(0.01), time="time", replicate="replicate", batch="batch"),
        sg.GraphicalVAR(0.01, order=2, time="time", replicate="replicate", batch="batch"),
        sg.JointGGM(0.01, penalty=Fused(0.01), group="batch", covariates=["time", "replicate"]),
    ],
)
def test_parallel_edges_are_of_different_kinds_for_gephi(panel, model):
    write_graphml(model.fit(panel), "network.graphml")
    elements = ElementTree.parse("network.graphml").findall(".//{*}edge")
    edges = pd.DataFrame([element.attrib for element in elements])
    assert edges.duplicated(["source", "target"]).any()
    assert not edges.duplicated(["source", "target", "label"]).any()
    weights = [weight for *_, weight in nx.read_graphml("network.graphml").edges(data="weight")]
    assert np.allclose(sorted(weights), sorted(model.edges()["partial_correlation"].abs()))
