"""What the summary and the report say, and the changes that they list."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.exceptions import ConvergenceWarning

import sparseggm as sg
from sparseggm.cli import main
from sparseggm.report import render_report
from sparseggm.structures import Lag

NOISE = pd.DataFrame(np.linalg.qr(np.random.default_rng(0).standard_normal((60, 9)))[0], columns=list("abcdefghi"))


def said(model):
    return " ".join(model.summary().split())


@pytest.mark.parametrize(
    ("parameters", "options", "python", "command"),
    [
        ({}, "", "sg.edge_tests(X) ranks every pair, with q-values, and fdr=0.1", "--pairs FILE ranks"),
        ({"alpha": 1e-4}, "--alpha 0.0001", "penalty=LowRank()", "--penalty hidden"),
        ({"fdr": 0.1}, "--fdr 0.1", "independence. sg.edge_tests(X)", "independence. --pairs FILE"),
    ],
)
def test_advice_is_in_the_syntax_of_the_interface(parameters, options, python, command):
    result = CliRunner().invoke(main, f"fit - {options}", input=NOISE.to_csv(index=False))
    assert command in (text := " ".join(result.stderr.split()))
    assert not any(word in text for word in ("sg.edge_tests", "LowRank", "fdr="))
    assert python in said(sg.SparseGGM(**parameters).fit(NOISE))


def test_the_page_advises_in_that_syntax_too(tmp_path):
    arguments = ["fit", "-", "--alpha", "0.002", "--out", str(tmp_path)]
    CliRunner().invoke(main, arguments, input=NOISE.to_csv(index=False))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Fit with --intervals test" in page
    assert "intervals=" not in page
    assert "data:image/png;base64,iVBOR" in page


def test_an_uncertified_fit_is_flagged_at_the_top(monkeypatch):
    monkeypatch.setattr("sparseggm.solvers.coordinate.MAX_SWEEPS", 1)
    monkeypatch.setattr("sparseggm.report.page._figures", lambda *_: [])
    with pytest.warns(ConvergenceWarning):
        model = sg.SparseGGM(0.01, solver="coordinate").fit(NOISE + 0.3 * NOISE.shift(axis=1, fill_value=0))
    assert "Not certified" in render_report(model).partition("</header>")[0]


def test_skipped_times_are_not_called_missing_values(chain):
    table = chain.sample(30, random_state=0).drop(index=[2, 9, 15])
    model = sg.GraphicalVAR(0.1, time="time", replicate="replicate")
    assert "Gaps the series skip 3 times" in said(model.fit(table))
    table.loc[20, "a"] = np.nan
    assert "in 4 rows, where a time that a series skips counts as an empty row" in said(model.fit(table))


def test_changes_are_all_the_moves_in_partial_correlation_in_time_order():
    """The edge keeps its precision throughout, while a variance moves a little and then much."""
    precision = np.zeros((6, 6))
    for t, diagonal in enumerate([1.0, 1.3, 6.0]):
        precision[2 * t : 2 * t + 2, 2 * t : 2 * t + 2] = [[diagonal, -0.6], [-0.6, 1.0]]
    model = sg.DynamicGGM(0.0, lags=[Lag("free", "stationary")], standardize=False)
    changes = model.fit_covariance(np.linalg.inv(precision), 100, n_times=3).changes()
    assert changes[["from_time", "to_time", "change"]].to_numpy().tolist() == [[0, 1, "rescaled"], [1, 2, "rescaled"]]
    assert changes["after"].tolist() == pytest.approx(0.6 / np.sqrt([1.3, 6.0]), abs=1e-3)
