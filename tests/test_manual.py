"""The manual's examples run as they are written."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from matplotlib import pyplot

from sparseggm.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, namespace)
        elif language == "toml":
            Path("study.toml").write_text(code)
        for line in code.splitlines() if language == "sh" else []:
            result = CliRunner().invoke(main, line.removeprefix("sparseggm "))
            assert result.exit_code == 0, result.output
    pyplot.close("all")
    assert [link for link in re.findall(r"\]\(([^)]+)\)", text) if not (page.parent / link).exists()] == []
