"""Users' names in a picture: as text, in any script, and of any length."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import takewhile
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
    """`literal` of each. A long one loses its middle, or keeps only that if it is what tells it from another."""
    texts, half = [" ".join(time_text(label).split()) for label in labels], longest // 2
    alike: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        alike.setdefault(text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}", []).append(text)
    short: dict[str, str] = {}
    for cut, own in alike.items():
        short.update(zip(own, [cut] if len(own) == 1 else _told_apart(own, longest), strict=True))
    counts = Counter(short.values())
    return [literal(short[text] if counts[short[text]] == 1 else text) for text in texts]


def _told_apart(texts: list[str], longest: int) -> list[str]:
    """The words in which they differ, after as much of their common stem as fits."""
    stem, tail = _common_start(texts), _common_start([text[::-1] for text in texts])[::-1]
    stem, tail = stem[: stem.rfind(" ") + 1] or stem, tail[max(tail.find(" "), 0) :]
    middles = [text[len(stem) :].removesuffix(tail)[: longest * 2 // 3] for text in texts]
    room = longest - max(map(len, middles)) - 2
    return [f"{stem if len(stem) <= room else stem[:room] + '…'}{middle}…" for middle in middles]


def _common_start(texts: list[str]) -> str:
    return "".join(letters[0] for letters in takewhile(lambda each: len(set(each)) == 1, zip(*texts, strict=False)))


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
