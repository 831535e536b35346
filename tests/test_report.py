"""The report, used in a browser."""

import io
import os
import shutil
from itertools import combinations
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import sparseggm as sg
from sparseggm.io import to_csv
from sparseggm.penalties import Fused
from sparseggm.structures import Lag, Tied

NAMES = {"a": "</script><img src=x onerror=alert(1)>", "b": "=SUM(A1)", "c": r"-$\oops$,{{1}}", "d": 'Größe & "co"'}
QUESTION = "Over the last two weeks, how often was your {} worse than it usually is at this time of the year?"
TIMES = [2019.5, 2019.75, 2020.0]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
SVG = "{http://www.w3.org/2000/svg}"

pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")


def draw(n, names, edges, seed=0):
    precision = np.eye(len(names))
    for i, j, value in edges:
        precision[i, j] = precision[j, i] = -value
    values = np.random.default_rng(seed).multivariate_normal(np.zeros(len(names)), np.linalg.inv(precision), n)
    return pd.DataFrame(values, columns=names)


class Reader:
    """Someone with a report open."""

    def __init__(self, page, model):
        self.page, self.model = page, model

    def settle(self):
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def texts(self, selector):
        self.settle()
        return self.page.locator(selector).all_text_contents()

    def choose(self, label, option):
        self.page.get_by_role("combobox", name=label).select_option(label=option)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def table(self, frame="#edges"):
        rows = self.page.eval_on_selector_all(
            f"{frame} tr", "all => all.map(r => [...r.cells].map(c => c.textContent))"
        )
        return pd.DataFrame(rows[1:], columns=rows[0])

    def shows(self, expected):
        """The table, the picture and the counts all have just these edges."""
        drawn, rows = self.texts(".edge > title"), self.table()
        pairs = sorted(zip(expected["source"].map(str), expected["target"].map(str), strict=True))
        assert sorted(zip(rows["source"], rows["target"], strict=True)) == pairs
        assert sorted(tuple(text.rpartition(":")[0].replace("→", "–").split(" – ")) for text in drawn) == pairs
        assert sum(int(title.rpartition("(")[2][:-1]) for title in self.texts(".title")) == len(pairs)
        assert self.texts("#count")[0].split()[0] == str(len(pairs))

    def boxes(self, selector):
        self.settle()
        measure = "all => all.map(e => e.getBoundingClientRect()).map(r => [r.left, r.top, r.right, r.bottom])"
        return np.array(self.page.eval_on_selector_all(selector, measure))

    def save(self, button):
        with self.page.expect_download() as download:
            self.press(button)
        return download.value.path().read_bytes()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return tmp_path_factory.mktemp("reports"), {}


@pytest.fixture
def read(browser, written, monkeypatch):
    """Opens a model's report with no connection. The page must raise no error, and ask for nothing."""
    (folder, paths), events, pages = written, [], []
    monkeypatch.setattr("sparseggm.report.page._figures", lambda *_: [])  # They are slow, and have no controls.

    def read(model, title="Network", groups=None, **device):
        if (key := (model, title)) not in paths:
            paths[key] = folder / f"{len(paths)}.html"
            sg.write_report(model, paths[key], title, groups)
        pages.append(page := browser.new_page(offline=True, **{"viewport": {"width": 1366, "height": 700}} | device))
        page.set_default_timeout(10_000)
        for kind in ("pageerror", "dialog", "console"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: events.append(request.url) if request.url.startswith("http") else None)
        page.goto(paths[key].as_uri())
        return Reader(page, model)

    yield read
    for page in pages:
        page.close()
    assert not events


@pytest.fixture(scope="module")
def course(chain):
    table = chain.sample(200, random_state=0).rename(columns=NAMES)
    return sg.DynamicGGM(0.02, intervals="test", time="time", replicate="replicate").fit(table)


@pytest.fixture(scope="module")
def changing():
    names = ["rain", "yield", "price", "alone"]
    parts = [draw(400, names, [(0, 1, 0.5 - (k > 0)), (1, 2, 0.4 * (k < 2))], k) for k in range(3)]
    table = pd.concat(part.assign(year=time, farm=range(400)) for part, time in zip(parts, TIMES, strict=True))
    return sg.DynamicGGM(0.15, lags=[Lag("free", "free")], penalty=Fused(0.05), time="year", replicate="farm").fit(
        table
    )


@pytest.fixture(scope="module")
def large():
    return sg.SparseGGM(0.075).fit(np.random.default_rng(0).standard_normal((100, 150)))


def test_filters_move_the_picture_the_table_and_the_counts_together(read, course):
    reader, edges = read(course), course.edges()
    page, strengths = reader.page, edges["partial_correlation"]
    reader.shows(edges)
    assert reader.texts("#lede")[0].startswith(f"{len(edges)} edges among 4 variables")
    assert (reader.boxes("#network, #edges")[:, 2:] <= [1366, 700]).all()
    for act, kept in [
        (lambda: reader.choose("Lag", "1"), edges["lag"] == 1),
        (lambda: reader.choose("Sign", "negative"), strengths < 0),
        (lambda: reader.choose("Sign", "positive"), strengths > 0),
        (lambda: page.fill("[name=strength]", "0.1"), strengths.abs() >= 0.1),
        (lambda: page.fill("[name=slider]", "0.05"), strengths.abs() >= 0.05),
        (lambda: page.get_by_label("q-value at most").fill("0.01"), edges["q_value"] <= 0.01),
    ]:
        assert 0 < kept.sum() < len(edges)
        act()
        reader.shows(edges[kept])
        reader.press("Reset")
    reader.shows(edges)
    assert len(reader.texts("tr.unsure")) == len(reader.texts(".edge[stroke-linecap]")) == sum(edges["q_value"] > 0.05)


def test_columns_are_explained_and_strengths_sort_by_size(read, course):
    reader = read(course)
    columns = list(reader.table())
    assert columns[columns.index("partial correlation") + 1 :][:2] == ["lower 95%", "upper 95%"]
    assert {*columns, *reader.table("#variables").columns[1:]} <= set(reader.texts("dt"))
    expected = course.edges()["partial_correlation"].to_numpy()
    assert reader.table()["partial correlation"].astype(float).tolist() == pytest.approx(expected, abs=5e-4)
    reader.page.get_by_role("button", name="partial correlation").click()
    assert reader.table()["partial correlation"].astype(float).tolist() == pytest.approx(expected[::-1], abs=5e-4)
    reader.page.get_by_role("button", name="q-value").click()
    assert reader.table()["q-value"].astype(float).is_monotonic_increasing
    reader.page.hover("#edges tbody tr")
    assert reader.texts(".lit > title")[0].startswith(" – ".join(reader.table().iloc[0, :2]))


def test_each_time_has_its_own_network_and_the_changes_have_theirs(read, changing):
    reader, edges = read(changing), changing.edges()
    reader.shows(edges)
    assert [title.split()[1] for title in reader.texts(".title")] == ["2019.5", "2019.75", "2020.0"]
    assert f"{len(edges)} edges" in reader.texts("dt:text-is('Network') + dd")[0]
    reader.choose("Time", "2019.75")
    reader.shows(edges[edges["time"] == 2019.75])
    assert set(reader.table()["time"]) == {"2019.75"}
    reader.press("Reset")
    reader.choose("Show", "Changes")
    reader.shows(changing.changes())
    assert reader.table().iloc[0][["from", "to", "change"]].tolist() == ["2019.5", "2019.75", "reversed"]


def test_a_search_tells_a_typo_from_a_variable_with_no_edges(read, changing):
    reader, edges = read(changing), changing.edges()
    reader.page.fill("#search", "Alone")
    assert reader.texts("#found") == ["alone was fitted, and has no edges."]
    reader.page.fill("#search", "pryce")
    assert reader.texts("#found") == ["No variable is named “pryce”. Did you mean price"]
    reader.press("price")
    reader.shows(edges[edges["target"] == "price"])
    reader.choose("Time", "2020.0")
    assert reader.texts("#found") == ["price has no edges here. The filters hide 2 edges."]
    reader.press("Reset")
    reader.page.locator(".name", has_text="rain").first.click()
    reader.shows(edges[edges["source"] == "rain"])
    reader.page.locator("#edges td", has_text="yield").first.click()
    assert reader.texts("#found button") == ["rain", "price"]
    reader.page.locator("#variables td", has_text="alone").first.click()
    assert reader.page.input_value("#search") == "alone"


def test_groups_with_opposite_signs_and_long_names_on_a_phone(read):
    names = [QUESTION.format(word) for word in ("sleep", "mood", "pain")]
    table = pd.concat(
        draw(300, names, [(0, 1, r), (1, 2, 0.4)]).assign(arm=arm) for arm, r in [("=a", 0.5), ("b", -0.5)]
    )
    model = sg.JointGGM(0.15, penalty=Fused(0.05), group="arm").fit(table)
    reader = read(model, viewport={"width": 390, "height": 800}, is_mobile=True, has_touch=True)
    assert len(set(reader.texts(".panel:first-of-type .name"))) == 3
    assert reader.page.evaluate("document.documentElement.scrollWidth") == 390
    assert reader.boxes(".legend text, .name, #edges th:nth-child(-n+4)")[:, 2].max() <= 390
    assert list(reader.table())[:4] == ["source", "target", "group", "partial correlation"]
    for arm, colours in [("=a", {"#0072B2"}), ("b", {"#0072B2", "#D55E00"})]:
        reader.choose("Group", arm)
        reader.shows(model.edges().query("group == @arm"))
        assert {line.get_attribute("stroke") for line in reader.page.locator(".edge").all()} == colours
    touch, home = reader.page.context.new_cdp_session(reader.page), reader.boxes(".node")
    x, y = reader.boxes("#network")[0].reshape(2, 2).mean(axis=0)
    for kind, spread in [("touchStart", 30), ("touchMove", 45), ("touchMove", 60), ("touchEnd", 0)]:
        fingers = [{"x": x + side * spread, "y": y} for side in (-1, 1) if spread]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    reader.page.wait_for_selector("#network.zoomed")
    reader.press("Fit")
    assert np.allclose(reader.boxes(".node")[:, 0], home[:, 0])
    assert reader.page.eval_on_selector("#network", "svg => getComputedStyle(svg).touchAction") == "pan-y"
    reader.choose("Show", "Differences")
    assert pd.read_csv(io.BytesIO(reader.save("Save CSV"))).loc[0, "from_group"] == "'=a"


def test_saved_files_hold_the_current_view_and_names_stay_text(read, course, tmp_path):
    reader = read(course, title := "<b>A & B</b>", {"<i>first</i>": [NAMES["a"], NAMES["b"]]})
    assert reader.page.title() == reader.texts("h1")[0] == title
    assert set(reader.texts(".node")) == {NAMES["c"], NAMES["d"], *(f"{NAMES[k]} (<i>first</i>)" for k in "ab")}
    reader.choose("Sign", "positive")
    edges = course.edges().query("partial_correlation > 0")

    saved = reader.save("Save CSV")
    assert saved.startswith("\ufeff".encode())
    table = pd.read_csv(io.BytesIO(saved))
    assert {"'" + NAMES["b"], "'" + NAMES["c"], NAMES["a"], NAMES["d"]} == {*table["source"], *table["target"]}
    pd.testing.assert_frame_equal(table, pd.read_csv(io.StringIO(to_csv(edges[list(table)]))))
    assert set(edges) - set(table) == {"time"}
    assert pd.read_csv(io.BytesIO(reader.save("Save variables")))["variable"][1] == "'" + NAMES["b"]

    picture = ElementTree.fromstring(saved := reader.save("Save SVG"))
    assert {each.tag.removeprefix(SVG) for each in picture.iter()} <= {
        "svg",
        "g",
        "rect",
        "path",
        "circle",
        "text",
        "title",
    }
    assert len(picture.findall(".//*[@class='edge']")) == len(edges)
    texts = {each.text for each in picture.iter(f"{SVG}text")}
    assert {title, "<i>first</i>", "negative", NAMES["b"], NAMES["c"], NAMES["d"], *reader.texts("#count")} <= texts

    pixels = matplotlib.image.imread(io.BytesIO(reader.save("Save PNG")))
    assert pixels.shape[1] == pytest.approx(3 * float(picture.get("width")), abs=3)
    assert (pixels[..., 3] > 0.99).mean() > 0.99
    # With the negative edges filtered out, their orange is left only in the legend, at the foot.
    orange = (pixels[..., 0] - pixels[..., 2] > 0.6) & (pixels[..., 1] < 0.6)
    assert orange.nonzero()[0].min() > 0.85 * len(pixels)
    (tmp_path / "network.svg").write_bytes(saved)
    reader.page.goto((tmp_path / "network.svg").as_uri())
    assert len(reader.texts(".edge")) == len(edges)


def test_the_picture_moves_within_limits_and_leaves_the_page_its_scrolling(read, changing):
    reader = read(changing)
    page = reader.page
    reader.choose("Time", "2019.5")

    def ends():
        return reader.boxes(".edge")[0].reshape(2, 2)

    def length():
        return np.linalg.norm(np.diff(ends(), axis=0))

    home, size = ends(), length()
    reader.press("Zoom out")
    assert np.allclose(ends(), home)
    for grow, shrink in [(lambda: reader.press("Zoom in"), "Zoom out"), (lambda: page.press("#network", "+"), "Fit")]:
        grow()
        assert length() == pytest.approx(1.5 * size, rel=0.05)
        reader.press(shrink)
        assert np.allclose(ends(), home)
    page.press("#network", "ArrowLeft")
    assert (np.sign((ends() - home).round()) == [1, 0]).all()
    page.press("#network", "0")
    page.mouse.move(60, 300), page.mouse.down(), page.mouse.move(100, 330), page.mouse.up()
    assert np.allclose(ends() - home, [40, 30], atol=1)
    page.keyboard.down("Control"), page.mouse.wheel(0, -100), page.keyboard.up("Control")
    page.wait_for_selector("#network.zoomed")
    zoomed = length()
    page.mouse.wheel(0, 150)
    page.wait_for_function("() => scrollY > 0")
    assert length() == pytest.approx(zoomed)


def test_a_large_network_is_searched_and_printed_in_full(read, large):
    reader, edges = read(large), large.edges()
    page = reader.page
    assert len(edges) > 3000
    assert (len(reader.texts(".edge")), len(reader.table())) == (3000, 300)
    assert f"Drawn: the strongest 3,000 of {len(edges):,} edges." in reader.texts(".legend text")
    page.locator("#edges tbody tr").last.scroll_into_view_if_needed()
    page.wait_for_selector("#edges tbody tr:nth-child(600)", state="attached")
    page.mouse.move(400, 400), page.mouse.down()
    page.evaluate("() => { setTimeout = rest => { window.rest = rest } }")  # The drag never pauses.
    page.mouse.move(750, 600)
    assert len(reader.texts(".edge")) == 600
    page.mouse.up(), page.evaluate("rest()")
    assert len(reader.texts(".edge")) == 3000
    page.fill("#search", "14")
    own = edges[edges[["source", "target"]].eq(14).any(axis=1)]
    reader.shows(own)
    named = set(map(str, {*own["source"], *own["target"]}))
    assert set(reader.texts("#found button")) == named - {"14"}
    assert set(reader.texts(".name[opacity='1']")) == named
    boxes = reader.boxes(".name[opacity='1']")
    assert not any((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) > 1).all() for a, b in combinations(boxes, 2))

    reader.press("Reset")
    reader.choose("Sign", "positive"), page.fill("[name=strength]", "0.04")
    n_rows = sum(edges["partial_correlation"] >= 0.04)
    assert n_rows > 300
    page.evaluate("() => { print = () => { window.isAsked = true } }")
    reader.press("Print")
    assert page.evaluate("isAsked")
    page.emulate_media(media="print")
    frame, rows = reader.boxes("#edges")[0], reader.boxes("#edges tbody tr")
    assert len(rows) == n_rows
    assert rows[-1, 3] <= frame[3] + 1


def test_effects_are_arrows_and_the_replicates_levels_have_a_network(read):
    rng = np.random.default_rng(0)
    series = rng.standard_normal((40, 12, 3))
    series[:, 1:, 1] += 0.8 * series[:, :-1, 0]
    model = sg.GraphicalVAR(0.15, center="level").fit(
        series + 2 * rng.standard_normal((40, 1, 1)) + rng.standard_normal((40, 1, 3))
    )
    reader = read(model)
    reader.shows(model.edges())
    reader.choose("Lag", "1")
    assert f"0 → 1: {model.edges().loc[0, 'effect']:.3f}" in reader.texts(".edge > title")
    assert reader.table().get("precision", pd.Series([""])).eq("").all()
    reader.choose("Show", "Between replicates")
    reader.shows(model.between_.edges())


def test_noise_gets_no_seal_of_approval(read):
    reader = read(sg.SparseGGM(0.1).fit(np.random.default_rng(0).standard_normal((30, 6))))
    assert "not tested" in reader.texts("header")[0]
    assert "ertified" not in reader.texts("header")[0]
    assert "arithmetic only" in reader.texts("#trust")[0]
    assert "was given, and not chosen" in reader.texts("#penalty")[0]


def test_tied_edges_are_listed_for_each_pair_and_the_counts_are_reconciled(read):
    table = draw(200, list("abcd"), [(0, 1, 0.5), (2, 3, 0.5)])
    model = sg.SparseGGM(0.2, structure=Tied([[("a", "b"), ("c", "d")]])).fit(table)
    reader = read(model)
    reader.shows(pd.DataFrame({"source": ["a", "c"], "target": ["b", "d"]}))
    assert reader.texts("dt:text-is('Network') + dd") == ["1 edge, for 2 pairs of variables"]


@pytest.mark.parametrize("p", [1, 600])
def test_an_empty_graph(read, p):
    reader = read(sg.SparseGGM(9.0).fit(np.random.default_rng(0).standard_normal((50, p))))
    reader.page.fill("#search", str(p - 1))
    reader.shows(pd.DataFrame(columns=["source", "target"]))
    assert reader.texts("#found") == [f"{p - 1} was fitted, and has no edges."]
    assert reader.texts(".name[opacity='1']") == [str(p - 1)]
    assert reader.save("Save CSV").startswith(b"source,target,partial_correlation")
