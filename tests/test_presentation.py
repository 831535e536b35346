"""Plots and exports."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import sparseggm as sg
from sparseggm import plot
from sparseggm.io import read_pairs, to_csv, write_csv
from sparseggm.structures import Dynamic

NAMES = {"a": "<script>document.title='run'</script>", "b": "=SUM(A1)", "c": r"$\oops$", "d": 'Größe & "co"'}


@pytest.fixture(scope="module")
def model(chain):
    return sg.DynamicGGM(time="time", replicate="replicate").fit(
        chain.sample(200, random_state=0).rename(columns=NAMES)
    )


def drawn(function, subject, **options):
    ax = Figure().subplots()
    assert function(subject, ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="png")  # Bad mathematics in a label fails here.
    return ax


def test_the_other_plots_show_their_numbers(model):
    ax = drawn(plot.heatmap, model)
    shown = [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]
    order = [[name[:5] for name in NAMES.values()].index(name[:5]) for name in shown]
    middle = (model.partial_correlation_ - np.eye(24))[8:12]
    for image, block in zip(ax.images, (middle[:, 8:12], middle[:, 12:16]), strict=True):
        assert np.allclose(image.get_array(), block[np.ix_(order, order)])
        assert image.norm.vmax == pytest.approx(np.abs(middle).max())
    assert drawn(plot.criterion, model).lines[-1].get_xdata()[0] == model.alpha_
    colours = drawn(plot.structure, Dynamic(2, 3)).images[0].get_array()
    assert np.array_equal(colours[0, 3], colours[2, 5])
    assert (colours[0, 4] == 1).all()
    assert drawn(plot.structure, model).images
    assert len(drawn(plot.path, sg.solve_path(model.covariance_[:4, :4]), names=list(NAMES.values())).lines) >= 3
    results = pd.DataFrame({"truth": "t", "n": [10, 10, 20, 20], "estimator": "_$e", "kl": [1.0, 3.0, 0.5, 0.7]})
    assert np.allclose(drawn(plot.study, results).lines[0].get_ydata().astype(float), [2.0, 0.6])


def test_centrality_and_intervals_stand_beside_their_names():
    table = pd.DataFrame(
        np.random.default_rng(0).standard_normal((200, 4)).cumsum(axis=1), columns=["w", "_x", "y", "z"]
    )
    result = sg.stability(table, n_resamples=20, drop=[0.5])
    ax = drawn(plot.centrality, result, measures=["strength"])
    names = [label.get_text().strip() for label in ax.get_yticklabels()]
    strengths = pd.Series(np.abs(result.model.partial_correlation_).sum(axis=0) - 1, table.columns)
    assert names == strengths.sort_values(ascending=False).index.tolist()
    assert np.allclose(ax.collections[1].get_offsets()[:, 0], strengths[names])
    bounds = result.nodes.query("measure == 'strength'").set_index("variable").loc[names, ["lower", "upper"]]
    assert np.allclose(np.array(ax.collections[0].get_segments())[..., 0], bounds)

    ax, edges = drawn(plot.intervals, result), result.edges.set_index(["source", "target"])
    pairs = [tuple(map(str.strip, label.get_text().split("–"))) for label in ax.get_yticklabels()]
    assert set(pairs) == {("w", "_x"), ("_x", "y"), ("y", "z")}
    assert np.allclose(np.array(ax.collections[0].get_segments())[..., 0], edges.loc[pairs, ["lower", "upper"]])
    with pytest.raises(ValueError, match="no intervals"):
        plot.intervals(result.model)

    line = drawn(plot.stability, result, measures=["edges"]).lines[0]
    median = result.dropping.query("measure == 'edges'")["correlation"].median()
    assert np.allclose(line.get_xydata(), [[0, 1], [0.5, median]])


def test_a_forecast_follows_its_history_in_the_order_of_time():
    table, ax = sg.datasets.us_macro(), Figure().subplots()
    fitted = sg.GraphicalVAR(0.2, time="quarter").fit(table)
    plot.forecast(fitted, table[::-1], ax, steps=3, variables=["prices"], last=5)
    mean, lower, upper = (each["prices"] for each in fitted.forecast(table, 3, 0.95))
    assert np.allclose(ax.lines[0].get_ydata(), table["prices"][-5:])
    assert np.allclose(ax.lines[1].get_ydata(), mean)
    assert np.allclose(ax.collections[0].get_paths()[0].get_extents().intervaly, [lower.min(), upper.max()])
    assert [ax.xaxis.get_major_formatter()(x) for x in (4, 5)] == ["2009Q3", "2009Q4"]


def test_a_notebook_shows_the_summary_with_names_as_text(model):
    html = model._repr_mimebundle_()["text/html"]
    assert "duality gap" in html
    assert "&lt;script&gt;" in html
    assert "duality gap" not in sg.SparseGGM()._repr_html_()


def test_no_name_becomes_a_formula_and_every_name_comes_back(model, tmp_path):
    assert (
        to_csv(pd.DataFrame({"@x": ["=1", " +1", "-a", "a-b"], "y": -1})) == "'@x,y\n'=1,-1\n' +1,-1\n'-a,-1\na-b,-1\n"
    )
    write_csv(model.edges(), tmp_path / "edges.csv")
    pairs = read_pairs(tmp_path / "edges.csv", list(NAMES.values()))
    assert pairs == list(model.edges()[["source", "target", "lag"]].itertuples(index=False, name=None))


def test_graphml(model, tmp_path):
    sg.write_graphml(model, tmp_path / "network.graphml")
    graph = nx.read_graphml(tmp_path / "network.graphml")
    assert set(graph) == set(NAMES.values())
    assert sorted(value for *_, value in graph.edges(data="precision")) == sorted(model.edges()["precision"])
