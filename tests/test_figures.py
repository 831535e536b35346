"""What `plot.network` draws, read back from the picture."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist, squareform

import sparseggm as sg
from sparseggm import plot
from sparseggm.penalties import Fused
from sparseggm.plot.style import POSITIVE
from sparseggm.plot.text import shortened
from sparseggm.plot.views import unsure, views


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def scales():
    """Four scales of five items, whose columns are shuffled."""
    rng = np.random.default_rng(0)
    traits = rng.standard_normal((500, 4)) + 0.6 * rng.standard_normal((500, 1))
    items = np.repeat(traits, 5, axis=1) + rng.standard_normal((500, 20))
    table = pd.DataFrame(items, columns=[f"{scale}{k}" for scale in "ABCD" for k in range(5)])
    return sg.SparseGGM(0.1, intervals="test").fit(table.sample(frac=1, axis=1, random_state=0))


@pytest.fixture(scope="module")
def var():
    return sg.GraphicalVAR(0.1, time="quarter", order=2).fit(sg.datasets.us_macro())


def texts(ax, kind="label"):
    return [text for text in ax.texts if text.get_gid() == kind]


def titles(ax):
    return [text.get_text().split("  ")[-1] for text in texts(ax, "title")]


def marks(ax, kind):
    return [each for each in ax.collections if each.get_gid() == kind]


def edges_of(ax, panel=0):
    """Each line by the names that stand nearest to its ends: its signed width, and its dashes."""
    lines, found = marks(ax, "edges")[panel], {}
    shapes = [path.vertices[:-1] for each in marks(ax, "nodes") for path in each.get_paths()]
    places = np.array([text.get_position() for text in texts(ax)])

    def name(point):
        shape = min(shapes, key=lambda outline: np.hypot(*(outline - point).T).min())
        return texts(ax)[np.hypot(*(places - shape.mean(axis=0)).T).argmin()].get_text()

    styles = zip(lines.get_segments(), lines.get_linewidths(), lines.get_colors(), lines.get_linestyles(), strict=True)
    for points, width, colour, (_, dashes) in styles:
        found[name(points[0]), name(points[-1])] = (width if to_hex(colour) == POSITIVE.lower() else -width, dashes)
    return found


def test_groups_with_opposite_signs_get_their_own_panels_and_a_difference():
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((600, 3)), columns=list("abc"))
    table["b"] += np.repeat([0.7, -0.7], 300) * table["a"]
    model = sg.JointGGM(0.15, penalty=Fused(0.01)).fit(table.assign(group=np.repeat(["$x", "y"], 300)))
    ax = plot.network(model)
    assert titles(ax) == [r"Group: \$x", "Group: y", r"Difference: y − \$x"]
    first, second, difference = (edges_of(ax, k)["a", "b"][0] for k in range(3))
    assert difference < second < 0 < first
    places = np.array([text.get_position() for text in texts(ax)]).reshape(3, 3, 2)
    assert np.allclose(places - places[:, :1], places[0] - places[0, 0])
    assert titles(plot.network(model, when="y")) == ["Group: y"]


def test_a_long_changing_network_is_drawn_around_its_change():
    series = np.random.default_rng(0).standard_normal((100, 30, 3))
    series[:, 13:, 1] += series[:, 13:, 0]
    model = sg.DynamicGGM(0.2, order=0, penalty=Fused(0.3)).fit(series)
    found = {view.title: view for view in views(model)}
    assert found["Time 12"].edges.empty
    assert found["Time 20"].values.tolist() == pytest.approx([model.partial_correlation_[60, 61]])
    assert {"Time 12", "Time 13", "Change from time 12 to 13"} < set(titles(plot.network(model)))
    assert titles(plot.network(model, when=[12, 13])) == ["Time 12", "Time 13", "Change from time 12 to 13"]


def test_arrows_are_effects_and_one_lag_can_be_drawn_alone(var):
    assert titles(plot.network(var)) == ["Within a time", "Effects 1 step later", "Effects 2 steps later"]
    ax, effects = plot.network(var, lag=2), var.edges().query("lag == 2").set_index(["source", "target"])["effect"]
    found = edges_of(ax)
    assert found.keys() == set(effects.index)
    widths = np.array([found[pair][0] for pair in effects.index])
    assert (np.sign(widths) == np.sign(effects)).all()
    assert np.corrcoef(np.abs(widths), effects.abs())[0, 1] == pytest.approx(1)
    assert len(marks(ax, "heads")[0].get_paths()) == len(effects)


def test_a_lagged_partial_correlation_runs_from_the_earlier_slice_and_has_no_head(chain):
    model = sg.DynamicGGM(time="time", replicate="replicate").fit(chain.sample(200, random_state=0))
    ax = plot.network(model, lag=1)
    assert [pair for pair in edges_of(ax) if pair[0] != pair[1]] == [("a", "d")]
    assert all(line[0, 0] < line[-1, 0] for line in marks(ax, "edges")[0].get_segments())
    assert not marks(ax, "heads")


def test_the_replicates_levels_have_a_panel():
    rng = np.random.default_rng(0)
    series = rng.standard_normal((60, 10, 3)) + 2 * rng.standard_normal((60, 1, 3)).cumsum(axis=2)
    ax = plot.network(sg.GraphicalVAR(0.3, center="level").fit(series))
    assert titles(ax) == ["Between replicates"]
    assert edges_of(ax).keys() == {("0", "1"), ("1", "2")}


@pytest.mark.parametrize("size", [(7, 3.5), (12, 5)], ids=["beside", "inside"])
def test_labels_are_clear_of_each_other_and_of_arrowheads(var, size):
    ax = plot.network(var, Figure(size).add_axes((0, 0, 1, 1)), labels={"gdp": "gross domestic product"})
    renderer = FigureCanvasAgg(ax.figure).get_renderer()
    ax.figure.draw(renderer)
    boxes = [text.get_window_extent(renderer).padded(-1) for text in texts(ax)]
    heads = [path.transformed(ax.transData) for each in marks(ax, "heads") for path in each.get_paths()]
    assert (len(boxes), len(heads)) == (27, (var.edges()["lag"] > 0).sum())
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert not any(head.intersects_bbox(box) for head in heads for box in boxes)


def test_the_layout_shows_the_communities_and_is_the_same_after_loading(scales, tmp_path):
    places = plot.positions(scales)
    scale = np.array([name[0] for name in places])
    distances = squareform(pdist(list(places.values()))) + 99 * np.eye(20)
    assert (scale[np.argsort(distances)[:, :2]] == scale[:, None]).all()
    assert distances.min() > 0.9
    scales.save(tmp_path / "model.npz")
    assert plot.positions(sg.load(tmp_path / "model.npz")) == places


def test_colours_sizes_and_positions_are_those_asked_for(scales):
    names = sorted(scales.feature_names_in_)
    given = pd.DataFrame({"x": np.arange(20) % 5, "y": np.arange(20) // 5}, names)
    ax = plot.network(scales, groups={"_first": names[:7]}, positions=given, size="strength", rings=True)
    shown, nodes = [text.get_text() for text in texts(ax)], marks(ax, "nodes")[0]
    points = np.array([text.get_position() for text in texts(ax)])
    assert np.allclose((points - points.min(axis=0)) / np.ptp(points[:, 0]) * 4, given.loc[shown])
    colours = pd.Series(map(to_hex, nodes.get_facecolors()), shown)
    assert colours[names[:7]].nunique() == colours[names[7:]].nunique() == colours.nunique() - 1
    strengths = pd.Series(np.abs(scales.partial_correlation_).sum(axis=0), scales.feature_names_in_)
    areas = [path.get_extents().width ** 2 for path in nodes.get_paths()]
    assert np.corrcoef(areas, strengths[shown])[0, 1] == pytest.approx(1)
    assert " _first" in [text.get_text() for text in ax.texts]


def test_filters_leave_out_what_they_say_and_unsure_edges_are_dotted(scales):
    edges = scales.edges().set_index(["source", "target"])
    found = edges_of(plot.network(scales))
    dotted = {pair for pair, (_, dashes) in found.items() if dashes and dashes[0] < dashes[1]}
    assert set() < dotted == set(edges.query("q_value > 0.05").index) < found.keys()
    assert edges_of(plot.network(scales, threshold=0.2)).keys() == set(
        edges.query("abs(partial_correlation) >= 0.2").index
    )
    ax = plot.network(scales, max_edges=7)
    assert edges_of(ax).keys() == set(edges.index[:7])
    assert f"The strongest 7 of {len(edges)} partial correlations." in [text.get_text() for text in ax.texts]
    ax, own = plot.network(scales, around="B2"), {pair for pair in edges.index if "B2" in pair}
    assert edges_of(ax).keys() == own
    assert {text.get_text() for text in texts(ax)} == set().union(*own)


def test_intervals_and_batches_also_raise_doubt():
    table = pd.DataFrame({"lower": [0.1, 0.0, -0.3, 0.1], "upper": [0.2, 0.2, -0.1, 0.2], "replicated": [1, 1, 1, 0]})
    assert unsure(table.astype({"replicated": bool})).tolist() == [False, True, False, True]
    assert not unsure(table[[]]).any()


def test_names_stay_text_and_long_ones_stay_apart(scales):
    ax = plot.network(scales, labels={"A0": r"$\oops$", "A1": "Сон"}, groups={r"$\oops$": ["A0"]})
    ax.figure.savefig(io.BytesIO(), format="pdf")  # Bad mathematics fails here.
    assert {r"\$\oops\$", "Сон"} < {text.get_text() for text in texts(ax)}
    long = [f"{20 * 'x'}{k}{20 * 'x'}" for k in range(2)]
    assert shortened([*long, 40 * "y" + "z"], 10) == ["xxxxxxx…0…", "xxxxxxx…1…", "yyyyy…yyyz"]
    questions = [f"In the last week, was your {word} worse than it usually is?" for word in ("sleep", "mood")]
    assert shortened(questions, 24) == ["In the last week,…sleep…", "In the last week,…mood…"]
    stubborn = [f"{20 * 'x'} {a} {20 * 'y'} {b} {20 * 'z'}" for a in "ab" for b in "ab"]
    assert shortened(stubborn, 24) == stubborn


@pytest.mark.parametrize(("p", "stem"), [(3, ""), (3, "Question"), (12, 8 * "How was your ")])
@pytest.mark.parametrize("picture", [plot.heatmap, plot.centrality])
def test_labels_stay_on_the_page(picture, p, stem):
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((99, p)).cumsum(axis=1)).add_prefix(stem)
    figure = picture(sg.SparseGGM(0.1).fit(table.add_suffix(stem))).figure
    figure.draw_without_rendering()
    assert all(figure.bbox_inches.contains(*corner) for corner in figure.get_tightbbox().corners())


def test_a_path_names_its_edges_as_the_covariance_does():
    S = pd.DataFrame([[1.0, 0.5], [0.5, 1.0]], ["rain", "yield"], ["rain", "yield"])
    assert [text.get_text() for text in plot.path(sg.solve_path(S)[5:]).get_legend().texts] == ["rain – yield"]


@pytest.mark.parametrize(
    ("p", "alpha", "n_labels"), [(1, 0.1, 1), (3, 0.01, 3), (5, 9, 5), (120, 9, 0), (400, 0.27, 40)]
)
def test_tiny_empty_and_large_networks(p, alpha, n_labels):
    model = sg.SparseGGM(alpha).fit(np.random.default_rng(0).standard_normal((100, p)))
    ax = plot.network(model)
    assert 0.8 * n_labels <= len(texts(ax)) <= n_labels
    assert ("No edges." in " ".join(text.get_text() for text in ax.texts)) == model.edges().empty
    assert sum(len(lines.get_segments()) for lines in marks(ax, "edges")) == len(model.edges())
    assert pdist(list(plot.positions(model).values())).min(initial=1) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lag": 1}, "no network with lag=1"),
        ({"when": 3}, "no time or group 3"),
        ({"part": "all"}, "part must be one of"),
        ({"size": "weight"}, "no centrality 'weight'"),
        ({"around": "Z9"}, "Z9"),
        ({"labels": {"Z9": "z"}}, "Z9"),
        ({"positions": {"A0": (0, 0)}}, "needs two numbers"),
        ({"max_edges": -1}, "max_edges cannot be"),
    ],
)
def test_bad_options_are_named(scales, options, message):
    with pytest.raises(ValueError, match=message):
        plot.network(scales, **options)
