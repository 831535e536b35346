"""Colours that colour-blind readers can tell apart (Okabe and Ito's), and text that stays text."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

POSITIVE, NEGATIVE = "#0072B2", "#D55E00"
INK, FAINT = "#222222", "#DDDDDD"
SERIES = (POSITIVE, NEGATIVE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = "osD^vPX*"
SIGNED = LinearSegmentedColormap.from_list("signed", ["#6B2600", NEGATIVE, "white", POSITIVE, "#002F4D"])


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def literal(label: Any, longest: int = 28) -> str:
    """A label that matplotlib will neither read as mathematics nor, in a legend, hide."""
    text = str(label).removesuffix(" 00:00:00")
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
