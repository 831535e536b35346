"""A fit's networks as matrices."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm, Normalize
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from sparseggm.estimators.centrality import named_groups
from sparseggm.linalg.band import Array
from sparseggm.plot.layout import arrange
from sparseggm.plot.panels import grid_columns, panels
from sparseggm.plot.style import INK, MUTED, SIGNED, axes, points_of
from sparseggm.plot.text import extent, fonts_for, shortened, wrapped
from sparseggm.plot.views import NOUNS, View

# More rows than this share pixels, each of which shows its strongest cell.
_MOST_PIXELS = 250
_SMALLEST_FONT = 4.5


def heatmap(
    model: Any,
    ax: Axes | None = None,
    *,
    groups: Any = None,
    lag: int | None = None,
    when: Any = None,
    part: str | None = None,
) -> Axes:
    """Draw each panel of `network` as a matrix, with the variables ordered by community and named if they fit.

    Across times, rows are the earlier variables and columns the later. The colours reach the strongest edge.

    Parameters
    ----------
    model : estimator
        Fitted.
    ax : matplotlib.axes.Axes or None, default=None
        It holds all the panels. None makes a new figure.
    groups : mapping or None, default=None
        Groups of variables to order by and to frame, as in `network`. None is the communities.
    lag : int or None, default=None
        As in `network`.
    when : label, list or None, default=None
        As in `network`.
    part : {"within", "across", "between", "differences"} or None, default=None
        As in `network`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sparseggm import SparseGGM, datasets
    >>> model = SparseGGM().fit(datasets.us_macro().drop(columns="quarter"))
    >>> ax = heatmap(model)
    """
    (shown, notes), (names, sizes) = panels(model, lag, when, part), _ordered(model, groups)
    p, n_columns, texts = len(names), grid_columns(len(shown)), shortened(names, 28)
    n_rows, has_titles = -(-len(shown) // n_columns), model.network_.block_name is not None
    with fonts_for(texts, [view.title for view in shown]):
        longest = max(extent(text)[0] for text in texts[:200])
        side = np.clip(7 * p, 300 if len(shown) == 1 else 150, 600 if len(shown) <= 2 else 300) if p <= 110 else 380
        margin = np.clip(0.88 * side / p, 7, 9) * longest * (p <= 110) + 30
        ax = axes(ax, ((1.08 * side * n_columns + margin + 60) / 72, ((side + 30) * n_rows + margin) / 72))
        # Points for one cell, once the names, the titles and the colour bar have their room.
        room = (
            np.array(ax.figure.bbox.size) * 72 / ax.figure.dpi if len(ax.figure.axes) == 1 else np.array(points_of(ax))
        )
        cell = max(((room - [margin + 60, margin]) / [1.08 * n_columns, n_rows] - [0, 30]).min(), 30) / p
        steps = 1.08 * p, p + 30 / cell
        norm = _norm(np.concatenate([view.values for view in shown]), p)
        for k, view in enumerate(shown):
            left, top = k % n_columns * steps[0] - 0.5, k // n_columns * steps[1] - 0.5
            image = _image(view, names)
            edges = (left, left + p, top + p, top)
            picture = ax.imshow(image, SIGNED, norm, extent=edges, interpolation="nearest")
            frames = [(0, p), *zip(np.cumsum(sizes) - sizes, sizes, strict=True)]
            for start, size in frames[: 1 if len(sizes) == 1 or max(sizes, default=0) < p / 100 else 60]:
                corner = (left + start, top + start)
                ax.add_patch(Rectangle(corner, size, size, fill=False, ec=MUTED, lw=0.5, clip_on=False))
            if has_titles:
                title = wrapped(shortened([view.title], 60)[0], max(int(cell * p / 5.5), 14))
                title += "\nrows earlier, columns later" * (view.lag > 0 and "\n" not in title)
                size = np.clip(cell * p / extent(title)[0], 4, 9)
                ax.text(left + p / 2, top - 3 / cell, title, ha="center", va="bottom", size=size, color=INK)
        ax.set(xlim=(-0.5, (n_columns - 1) * steps[0] + p - 0.5), ylim=((n_rows - 1) * steps[1] + p - 0.5, -0.5))
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        if (font := min(0.88 * cell, 9)) >= _SMALLEST_FONT:
            across, down = (
                (np.arange(n)[:, None] * step + np.arange(p)).ravel()
                for n, step in zip((n_columns, n_rows), steps, strict=True)
            )
            ax.set_xticks(across, texts * n_columns, rotation=90 * (font * longest > 0.9 * cell), size=font)
            ax.set_yticks(down, texts * n_rows, size=font)
        else:
            ax.set(xticks=[], yticks=[])
            notes.insert(0, f"{p:,} variables, ordered by {'community' if groups is None else 'group'}.")
        ax.set_xlabel(wrapped(" ".join(notes), int(room[0] / 6)), size=8, color=MUTED)
        # A title that the caller adds goes above those of the panels.
        ax.set_ylim(top=-0.5 - 26 / cell * has_titles)
        bar = ax.inset_axes((1 + 10 / (cell * p * n_columns), 0.15, 9 / (cell * p * n_columns), 0.6))
        label = " or ".join(dict.fromkeys(NOUNS[view.strength] for view in shown))
        ax.figure.colorbar(picture, bar, ticks=MaxNLocator(6, symmetric=True)).set_label(label, size=9)
        bar.tick_params(labelsize=8)
    return ax


def _ordered(model: Any, groups: Any) -> tuple[list[Hashable], list[int]]:
    """The variables, and the sizes of the blocks with which they begin."""
    communities = arrange(model).communities
    if groups is None:
        return list(communities), np.bincount(list(communities.values()))[1:].tolist()
    sets = named_groups(groups, model.network_.layout.variables).values()
    return list(dict.fromkeys([*(name for each in sets for name in each), *communities])), list(map(len, sets))


def _norm(values: Array, p: int) -> Normalize:
    """In a large picture a few strong cells would leave the others too pale, so the scale is that of square roots."""
    limit = np.abs(values).max(initial=0) or 1.0
    if p <= 100:
        return Normalize(-limit, limit)
    return FuncNorm((lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x)), -limit, limit)


def _image(view: View, names: list[Hashable]) -> Array:
    side, numbers = min(len(names), _MOST_PIXELS), {name: k for k, name in enumerate(names)}
    image = np.zeros((side, side))
    # The weakest come first, and are painted over.
    for source, target, value in zip(
        *(each[::-1] for each in (view.edges["source"], view.edges["target"], view.values)), strict=True
    ):
        row, column = (numbers[end] * side // len(names) for end in (source, target))
        image[row, column] = value
        if view.lag == 0:
            image[column, row] = value
    return image
