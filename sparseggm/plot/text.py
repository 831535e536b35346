"""Users' names in a picture: as text, in any script, and of any length."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from matplotlib import rc_context, rcParams
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

from sparseggm.data.times import time_text

LINE_HEIGHT = 1.2


def literal(label: Any) -> str:
    """Text that matplotlib will neither read as mathematics nor, in a legend, hide."""
    text = time_text(label)
    return " " * text.startswith("_") + text.replace("$", r"\$")


def shortened(labels: Iterable[Any], longest: int = 32) -> list[str]:
    """`literal` of each, with the middle of a long one left out unless that is what tells it from another."""
    texts, half = [" ".join(time_text(label).split()) for label in labels], longest // 2
    short = [text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}" for text in texts]
    counts = Counter(dict(zip(texts, short, strict=True)).values())
    return [literal(cut if counts[cut] == 1 else text) for text, cut in zip(texts, short, strict=True)]


def wrapped(text: str, columns: int) -> str:
    """Broken at spaces and hyphens only, so that no escape is split."""
    return "\n".join(textwrap.wrap(text, columns, break_long_words=False))


def extent(text: str) -> tuple[float, float]:
    """The width and height of `literal` text, in a font of one point."""
    lines, font = text.replace(r"\$", "$").split("\n"), FontProperties(size=1)
    widths = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines]
    return max(widths), LINE_HEIGHT * len(lines)


def fonts_for(*labels: Iterable[Any]) -> AbstractContextManager[None]:
    """While this lasts, new text is set in their `families`."""
    return rc_context({"font.family": families(*labels), "text.usetex": False})


def families(*labels: Iterable[Any]) -> list[str]:
    """The usual font, and then installed ones that have any letters which it lacks."""
    chosen = list(rcParams["font.family"])
    lacking = {ord(letter) for each in labels for label in each for letter in str(label) if not letter.isspace()}
    lacking -= get_font(findfont(FontProperties())).get_charmap().keys()
    for font in sorted(fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)):
        # The last resort claims every letter, and draws a box.
        is_plain = (font.style, font.weight) == ("normal", 400) and not font.name.startswith("Last Resort")
        if lacking and is_plain and Path(font.fname).is_file():
            found = lacking & get_font(font.fname).get_charmap().keys()
            chosen, lacking = chosen + [font.name] * bool(found), lacking - found
    return chosen
