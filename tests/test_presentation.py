"""Plots and exports."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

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


def test_the_network_shows_every_node_and_points_its_lagged_edge_forward(model):
    ax = drawn(plot.network, model)
    places = {text.get_text(): text.xy for text in ax.texts}
    assert len(places) == 4
    start, end = next(patch for patch in ax.patches if isinstance(patch, FancyArrowPatch))._posA_posB
    assert np.allclose(end, places[NAMES["d"]])
    assert not np.allclose(start, end)
    assert r"\$\oops\$" in places


def test_the_other_plots_show_their_numbers(model):
    image = drawn(plot.heatmap, model).images[0].get_array()
    assert np.allclose(image, (model.partial_correlation_ - np.eye(24))[:12, :12])
    assert drawn(plot.criterion, model).lines[-1].get_xdata()[0] == model.alpha_
    colours = drawn(plot.structure, Dynamic(2, 3)).images[0].get_array()
    assert np.array_equal(colours[0, 3], colours[2, 5])
    assert (colours[0, 4] == 1).all()
    assert drawn(plot.structure, model).images
    assert len(drawn(plot.path, sg.solve_path(model.covariance_[:4, :4]), names=list(NAMES.values())).lines) >= 3
    results = pd.DataFrame({"truth": "t", "n": [10, 10, 20, 20], "estimator": "_$e", "kl": [1.0, 3.0, 0.5, 0.7]})
    assert np.allclose(drawn(plot.study, results).lines[0].get_ydata().astype(float), [2.0, 0.6])


@pytest.mark.parametrize(("p", "alpha"), [(1, 0.1), (5, 9.0), (120, 9.0), (500, 0.3)])
def test_tiny_empty_and_large_networks(p, alpha):
    fitted = sg.SparseGGM(alpha).fit(np.random.default_rng(0).standard_normal((100, p)))
    assert len(drawn(plot.network, fitted).texts) <= 60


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
