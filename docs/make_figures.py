"""Draw the manual's pictures from its own examples: `python docs/make_figures.py`."""

import re
from pathlib import Path

from matplotlib import pyplot
from PIL import Image

DOCS = Path(__file__).parent
# An example, and the picture that follows it directly if there is one.
EXAMPLE = re.compile(r"```python\n(.*?)```\s*(?:!\[[^\]]*\]\(([^)]+)\))?", re.DOTALL)

if __name__ == "__main__":
    pyplot.switch_backend("agg")
    for page in (DOCS.parent / "README.md", DOCS / "figures.md"):
        namespace = {}
        for code, picture in EXAMPLE.findall(page.read_text(encoding="utf-8")):
            exec(code, namespace)
            if picture:
                path = page.parent / picture
                pyplot.savefig(path, dpi=130)
                # A palette makes the file a third of the size.
                with Image.open(path) as image:
                    small = image.convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE)
                small.save(path, optimize=True)
            pyplot.close("all")
