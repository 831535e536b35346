"""Colours that colour-blind readers can tell apart (Okabe and Ito's, and Tol's), and the frames of plots."""

from colorsys import hls_to_rgb

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex

POSITIVE, NEGATIVE = "#0072B2", "#D55E00"
INK, MUTED, FAINT = "#222222", "#666666", "#DDDDDD"
SERIES = (POSITIVE, NEGATIVE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = "osD^vPX*"
SIGNED = LinearSegmentedColormap.from_list("signed", ["#6B2600", NEGATIVE, "white", POSITIVE, "#002F4D"], 255)
# Light enough to carry black text.
UNGROUPED = "#F1F1F1"
_FILLS = (
    "#EEDD88", "#99DDFF", "#FFAABB", "#66C9AD", "#BBA8E0", "#EE9977",
    "#BBCC33", "#77AADD", "#C9B29B", "#D983C0", "#A3B1BC", "#E8B030",
)  # fmt: skip


def fill(number: int) -> str:
    """The colour of a group of nodes, counted from 0. Past the palette, hues go on by the golden angle."""
    if number < len(_FILLS):
        return _FILLS[number] if number >= 0 else UNGROUPED
    return to_hex(hls_to_rgb(number * 0.382 % 1, 0.62 + 0.1 * (number % 3), 0.6))


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    # "constrained" alone would clip the labels of axes whose aspect is fixed.
    return pyplot.subplots(figsize=size, layout="compressed")[1]


def points_of(ax: Axes) -> tuple[float, float]:
    """The width and height that `ax` may fill."""
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    return box.width * 72 / ax.figure.dpi, box.height * 72 / ax.figure.dpi


def multiples(ax: Axes, number: int, n_columns: int, gaps: tuple[float, float]) -> list[Axes]:
    """A grid of small axes within `ax`, so many points apart; or `ax` itself if one will do."""
    if number == 1:
        return [ax]
    ax.set_axis_off()
    shape, gap = np.array([n_columns, -(-number // n_columns)]), np.divide(gaps, points_of(ax))
    gap = np.minimum(gap, 0.5 / shape)
    (width, height), (across, down) = (1 + gap) / shape - gap, (1 + gap) / shape
    return [
        ax.inset_axes((k % n_columns * across, 1 - height - k // n_columns * down, width, height))
        for k in range(number)
    ]


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
