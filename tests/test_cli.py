import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import sparseggm as sg
from sparseggm.cli import main
from sparseggm.structures import KnownEdges, KnownZeros, Lag, Tied

ROLES = "--time TIME --replicate replicate --batch batch"


@pytest.fixture(autouse=True)
def folder(panel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel.to_csv("panel.csv", index=False)


def run(command, status=0, **options):
    result = CliRunner().invoke(main, command, catch_exceptions=False, **options)
    assert result.exit_code == status, result.stderr
    return result


def printed(command, **options):
    return pd.read_csv(io.StringIO(run(command, **options).stdout))


def expected(panel, **options):
    return sg.DynamicGGM(time="time", replicate="replicate", batch="batch", **options).fit(panel).edges()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--alpha 0.1", {"alpha": 0.1}),
        ("", {}),
        ("--criterion CV --order 2", {"criterion": "cv", "order": 2}),
        ("--budget 3", {"budget": 3}),
    ],
)
def test_fit_prints_the_librarys_edges(panel, flags, options):
    pd.testing.assert_frame_equal(
        printed(f"fit panel.csv {ROLES} {flags}"), expected(panel, **options), check_dtype=False, rtol=1e-4
    )


def test_the_whole_model_from_files_and_standard_input(panel, tmp_path):
    for name, text in {"zeros": "a,b\n", "edges": "source,target,lag\nc,c,1\n", "ties": "a,c,1\nb,c,1\n"}.items():
        (tmp_path / name).write_text(text)
    command = (
        f"fit - {ROLES} --drop d --alpha 0.05 --lag stationary --lag constant,zero --zeros zeros --edges edges "
        "--ties ties --solver conic"
    )
    structure = KnownZeros([("a", "b")]) & KnownEdges([("c", "c", 1)]) & Tied([[("a", "c"), ("b", "c")]])
    wanted = expected(panel.drop(columns="d"), alpha=0.05, lags=[Lag(), Lag("constant", "zero")], structure=structure)
    pd.testing.assert_frame_equal(
        printed(command, input=panel.to_csv(sep=";", decimal=",")), wanted, check_dtype=False, atol=1e-3
    )


def test_times_in_two_columns_and_variables_in_rows(panel):
    wanted = printed(f"fit panel.csv {ROLES} --alpha 0.1")
    days = panel.assign(day=panel["time"] // 24, hour=panel["time"] % 24).drop(columns="time")
    days.iloc[::-1].to_csv("days.csv", index=False)
    roles = ROLES.replace("--time TIME", "--time day --time hour")
    pd.testing.assert_frame_equal(printed(f"fit days.csv {roles} --alpha 0.1"), wanted)
    named = panel.rename(index="s{}".format)
    named[list("abcd")].T.to_csv("genes.csv"), named[["batch", "replicate", "time"]].to_csv("sheet.csv")
    pd.testing.assert_frame_equal(printed(f"fit genes.csv --samples sheet.csv {ROLES} --alpha 0.1"), wanted)


def test_years_and_quarters_are_even_steps(panel):
    panel.head(12).assign(year=[2000 + k // 4 for k in range(12)], quarter=3 * [1, 2, 3, 4]).to_csv("q.csv")
    assert "uneven" not in run("fit q.csv --time year --time quarter --columns a,b --alpha 0.1").stderr


def test_out_writes_everything_or_nothing(tmp_path, monkeypatch):
    assert run(f"fit panel.csv {ROLES} --alpha 0.1 --out results").stdout == ""
    before = {path.name: path.read_bytes() for path in (tmp_path / "results").iterdir()}
    assert set(before) == {"edges.csv", "nodes.csv", "network.pdf", "network.png", "model.npz", "report.html"}
    assert len(sg.load("results/model.npz").edges()) == len(pd.read_csv("results/edges.csv"))

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("sparseggm.report.write_report", interrupt)
    run(f"fit panel.csv {ROLES} --alpha 0.3 --out results", status=1)
    assert {path.name: path.read_bytes() for path in (tmp_path / "results").iterdir()} == before


def test_groups_and_their_differences():
    run(
        "fit panel.csv --group batch --drop time,replicate --alpha 0.05 --strength 0.01 --out results "
        "--graphml results/g.graphml"
    )
    assert set(pd.read_csv("results/changes.csv")["to_group"]) == {"late"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nowhere.csv", "nowhere.csv: No such file"),
        ("fit panel.csv --drop batch", "'replicate', 'time': time or identifier"),
        ("fit panel.csv --columns a,batch", "'batch' is not numeric: row 2"),
        ("fit panel.csv --time tme", "Did you mean 'time'"),
        ("fit panel.csv --time time --drop batch,replicate", "repeats time 0"),
        (f"fit panel.csv {ROLES} --alpha -1", "non-negative"),
        (f"fit panel.csv {ROLES} --order 9", "too high"),
        (f"fit panel.csv {ROLES} --lag sideways", "Unknown effect"),
        (f"fit panel.csv {ROLES} --alpha 1 --criterion bic", "not both"),
        ("fit panel.csv --columns a,b --center none", "--center needs --time"),
        ("fit panel.csv --graphml panel.csv", "overwrite the input"),
        ("study panel.csv", "not valid TOML"),
    ],
)
def test_bad_input_is_one_line(command, message):
    result = run(command, status=1)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


@pytest.mark.filterwarnings("default::sklearn.exceptions.ConvergenceWarning")
def test_an_uncertified_fit_has_its_own_exit_status(monkeypatch):
    monkeypatch.setattr("sparseggm.solvers.coordinate.MAX_SWEEPS", 1)
    result = run(f"fit panel.csv {ROLES} --lag free --lag free --alpha 0.05 --solver coordinate", status=3)
    assert "Warning: The fit is not certified" in result.stderr
    assert "NOT CERTIFIED" in result.stderr


def test_compare_prints_the_winner_first():
    assert printed(f"compare panel.csv {ROLES}")["model"][0] == "Markov, order 1"


def test_demo():
    assert set(printed("demo").iloc[0][["source", "target"]]) == {"gdp", "investment"}


@pytest.mark.parametrize(("flags", "roles"), [("--r 0.6", ""), ("--times 5", "--time time --replicate replicate")])
def test_simulate_then_fit(flags, roles):
    run(f"simulate -p 8 -n 3000 {flags} --out sim")
    found, true = (
        set(table["source"] + table["target"])
        for table in (printed(f"fit sim/data.csv {roles}"), pd.read_csv("sim/true_edges.csv"))
    )
    assert len(found ^ true) <= 1


def test_a_study_from_toml(tmp_path):
    text = (
        "sample_sizes = [40]\nrepeats = 2\n[truths.t]\nvariables = "
        '6\n[estimators.ours]\n[estimators.peer]\nclass = "OAS"\n'
    )
    (tmp_path / "study.toml").write_text(text)
    run("study study.toml --out results --jobs 1")
    assert pd.read_csv("results/results.csv")["kl"].gt(0).tolist() == 4 * [True]
    (tmp_path / "study.toml").write_text(text.replace("variables", "variabels"))
    assert "unknown key 'variabels'" in run("study study.toml", status=1).stderr


def test_importing_and_help_load_nothing_heavy():
    code = (
        "import sys; from sparseggm.cli import main; main(['fit', '--help'], standalone_mode=False); "
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"cvxpy", "numba", "matplotlib", "pandas"} & set(loaded)


def test_only_the_first_run_says_that_it_compiles(tmp_path):
    command = [sys.executable, "-c", "import sparseggm; sparseggm.solve([[1, 0.5], [0.5, 1]])"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    runs = [subprocess.run(command, env=environment, capture_output=True, text=True, check=True) for _ in range(2)]
    assert [each.stderr.count("compiling") for each in runs] == [1, 0]


@pytest.mark.parametrize("form", ["named", "bare", "triangle", "reordered"])
def test_a_correlation_matrix_with_its_n(panel, form):
    S = panel[list("abcd")].corr()
    saved = {"triangle": S.where(np.tri(4, dtype=bool)), "reordered": S.iloc[::-1].rename_axis("item")}.get(form, S)
    saved.to_csv("matrix.csv", index=form != "bare")
    wanted = sg.SparseGGM().fit_covariance(S, 180).edges()
    pd.testing.assert_frame_equal(printed("fit matrix.csv --covariance 180"), wanted, check_dtype=False, rtol=1e-4)
    if form in ("named", "bare"):
        assert "--covariance" in run("fit matrix.csv", status=1).stderr
