"""The key under a network: what colours, widths, dots, sizes and rings mean. Lengths are in points."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sparseggm.plot.edges import Pen
from sparseggm.plot.nodes import GROWTH, Nodes, draw_nodes
from sparseggm.plot.scene import Scene
from sparseggm.plot.style import INK, MUTED, UNGROUPED, fill
from sparseggm.plot.text import extent, shortened, wrapped
from sparseggm.plot.views import NOUNS, doubts

_FONT, _ROW, _SPACE = 8, 15, 9
_MOST_COMMUNITIES_LISTED = 12


class Entry(NamedTuple):
    """`mark` draws a sample, `width` wide, about a given centre."""

    text: str
    mark: Callable[[Axes, complex], object] | None = None
    width: float = 0


def key_for(scene: Scene, pen: Pen, width: float) -> "Key":
    options, notes, drawn = scene.options, list(scene.notes), set(scene.names)
    if not options.legend:
        return Key([], " ".join(notes), width)
    colours = [
        _node_entry(text, fill(k))
        for k, (text, members) in enumerate(zip(shortened(scene.groups, 40), scene.groups.values(), strict=True))
        if not drawn.isdisjoint(members)
    ]
    if options.groups is None and len(colours) > _MOST_COMMUNITIES_LISTED:
        notes, colours = [*notes, f"Colours: {len(colours):,} communities."], []
    sets = [[Entry("Community")] * (bool(colours) and options.groups is None) + colours]
    if nouns := dict.fromkeys(NOUNS[view.strength] for view in scene.views if len(view.edges)):
        has_negative = any((view.values < 0).any() for view in scene.views)
        sets.append([Entry(" or ".join(nouns).capitalize()), *_edge_entries(pen, has_negative)])
    if reasons := dict.fromkeys(why for view in scene.views for why, rows in doubts(view.edges).items() if rows.any()):
        sample = partial(_line, pen, min(pen.bold, 0.5 * pen.limit), True)
        sets.append([Entry(f"unsure: {' or '.join(reasons)}", sample, 20)])
    if scene.size_range:
        name = options.size.replace("_", " ").capitalize() if isinstance(options.size, str) else "Size"
        dots = zip(scene.size_range, (3.5, 3.5 * GROWTH), strict=True)
        sets.append([Entry(name), *(_node_entry(f"{value:.3g}", radius=radius) for value, radius in dots)])
    if any(rings is not None for rings in scene.rings):
        sets.append([_node_entry("Predictability (R²)", radius=6, share=0.35)])
    return Key(sets, " ".join(notes), width)


def _node_entry(text: str, colour: str = UNGROUPED, radius: float = 4.5, share: float | None = None) -> Entry:
    def mark(ax: Axes, at: complex) -> None:
        nodes = Nodes(np.array([at]), np.array([radius]), np.zeros(1), _FONT)
        draw_nodes(ax, nodes, [colour], None if share is None else np.array([share]))

    return Entry(text, mark, 2 * radius)


def _edge_entries(pen: Pen, has_negative: bool) -> list[Entry]:
    """Samples at round strengths."""
    step = next(tick for tick in MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]).tick_values(0, pen.limit) if tick > 0)
    values = np.arange(step, pen.limit * 1.001, step)
    values = np.unique([values[0] / 2 if len(values) == 1 else values[0], values[-1]])
    values = np.concatenate([-values[::-1], values]) if has_negative else values
    return [Entry(f"{value:+.3g}".replace("-", "−"), partial(_line, pen, value, False), 20) for value in values]


def _line(pen: Pen, value: float, is_unsure: bool, ax: Axes, at: complex) -> None:
    pen.draw(ax, [np.array([at - 10, at + 10])], np.array([value]), np.array([is_unsure]))


class Key:
    """Sets of entries, which flow into centred rows. A set that does not fit the rest of a row starts the next."""

    def __init__(self, sets: list[list[Entry]], notes: str, width: float) -> None:
        self.width, self.notes = width, wrapped(notes, max(int(width / (0.56 * _FONT)), 10))
        self.rows: list[list[tuple[float, Entry]]] = []
        used = np.inf
        for entries in filter(None, sets):
            used += _SPACE if used + sum(map(_length, entries)) < width else np.inf
            for entry in entries:
                if used + _length(entry) - _SPACE > width:
                    self.rows, used = [*self.rows, []], 0
                self.rows[-1].append((used, entry))
                used += _length(entry)
        self.height = _ROW * len(self.rows) + _FONT * 1.3 * (self.notes.count("\n") + 1.3) * bool(notes)

    def draw(self, ax: Axes) -> None:
        for k, row in enumerate(self.rows):
            left, y = (self.width - row[-1][0] - _length(row[-1][1]) + _SPACE) / 2, self.height - _ROW * (k + 0.5)
            for x, (text, mark, width) in row:
                if mark is not None:
                    mark(ax, left + x + width / 2 + 1j * y)
                colour = INK if mark else MUTED
                ax.text(left + x + width + 3 * bool(mark), y, text, size=_FONT, color=colour, va="center_baseline")
        if self.notes:
            ax.text(self.width / 2, 1, self.notes, size=_FONT, color=MUTED, ha="center", va="bottom")


def _length(entry: Entry) -> float:
    return entry.width + 3 * bool(entry.mark) + _FONT * extent(entry.text)[0] + _SPACE
