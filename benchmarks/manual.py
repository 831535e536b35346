"""Put a measured table into the manual, so that each figure is written once and by the code that measured it."""

import re
from pathlib import Path

import pandas as pd

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"


def publish(page: str, name: str, table: pd.DataFrame) -> None:
    """Replace what stands between <!-- name --> and <!-- end --> in the page."""
    rows = [list(table.columns), len(table.columns) * ["---"], *table.map(_cell).to_numpy().tolist()]
    markdown = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    print(markdown)
    text = (DOCS / page).read_text(encoding="utf-8")
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    (DOCS / page).write_text(block.sub(lambda _: markdown + "\n", text, count=1), encoding="utf-8")


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
