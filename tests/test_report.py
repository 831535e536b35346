"""The report, used in a browser."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import sparseggm as sg

NAMES = {"a": "<script>document.title='run'</script>", "b": "=SUM(A1)", "c": r"$\oops$", "d": 'Größe & "co"'}
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def model(chain):
    return sg.DynamicGGM(time="time", replicate="replicate").fit(
        chain.sample(200, random_state=0).rename(columns=NAMES)
    )


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")
def test_the_report_works_offline_in_a_browser(model, tmp_path):
    sg.write_report(model, tmp_path / "report.html", title="Chain")
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True), []
        page.on("pageerror", lambda error: events.append(error))
        page.on("request", lambda request: events.append(request.url) if request.url.startswith("http") else None)
        page.goto((tmp_path / "report.html").as_uri())
        assert page.title() == "Chain"
        assert set(page.locator(".node").all_text_contents()) == set(NAMES.values())

        page.get_by_role("button", name="partial correlation").click()
        values = [float(text) for text in page.locator("td:nth-child(3)").all_text_contents()]
        assert values == pytest.approx(sorted(model.edges()["partial_correlation"]), abs=1e-3)

        page.fill("#search", "sum")
        assert page.locator(".node.match").all_text_contents() == [NAMES["b"]]
        assert (
            page.locator("tbody tr:visible").count()
            == model.edges()[["source", "target"]].eq(NAMES["b"]).any(axis=1).sum()
        )

        home = page.get_attribute("#network", "viewBox")
        page.click("#zoom-in")
        assert float(page.get_attribute("#network", "viewBox").split()[2]) < float(home.split()[2])
        page.click("#reset")
        assert page.get_attribute("#network", "viewBox") == home
        assert not events
