"""Set a scene's panels and its key on one pair of axes, whose unit is the point."""

from dataclasses import replace
from functools import cached_property
from string import ascii_lowercase

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sparseggm.estimators.words import count
from sparseggm.linalg.band import Array
from sparseggm.plot.edges import Pen, draw_edges
from sparseggm.plot.key import Entry, Key, edge_entries, node_entry, unsure_entry
from sparseggm.plot.labels import draw_labels
from sparseggm.plot.nodes import GROWTH, Nodes, draw_nodes, in_two_columns, scattered, xy
from sparseggm.plot.panels import grid_columns
from sparseggm.plot.scene import Scene
from sparseggm.plot.style import INK, MUTED, fill, points_of
from sparseggm.plot.text import extent, fonts_for, literal, shortened, wrapped
from sparseggm.plot.views import NOUNS, View, doubts, unsure

_HEADING, _GUTTER, _BORDER = 30, 14, 3
_MOST_COMMUNITIES_LISTED = 12


class Page:
    """`draw` fits the axes as they are, and `fill` first gives their figure the size that suits the scene."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.views, self.n = scene, scene.views, len(scene.names)
        titles = [view.title for view in self.views]
        self.fonts = lambda: fonts_for(scene.texts, scene.groups, titles, scene.notes)
        self.heading = _HEADING * (scene.model.network_.block_name is not None)

    def fill(self, ax: Axes) -> Axes:
        n_columns = grid_columns(len(self.views))
        n_rows, spans = -(-len(self.views) // n_columns), np.ptp(xy(self.scene.places), axis=0) if self.n else (1, 0)
        with self.fonts():
            # Long names need more room.
            roomy = np.sqrt(self.n * np.clip(self.extents.prod(axis=1).mean() / 4, 1, 2.5)) if self.n else 0
            least, factor = (
                (320, 84)
                if len(self.views) == 1
                else (290, 54)
                if len(self.views) == 2
                else (220, 52)
                if len(self.views) <= 4
                else (190, 50)
            )
            width = float(np.clip(factor * roomy, least, 620 if len(self.views) <= 2 else 460))
            height = width * float(np.clip(spans[1] / max(spans[0], 1e-9), 0.8, 1.1)) * (0.9 if self.heading else 1)
            if any(view.kind == "slices" for view in self.views):
                height = max(height, min(7.2 * self.n + 14, 740))
            width, height = n_columns * (width + _GUTTER) - _GUTTER, n_rows * (height + self.heading + _GUTTER)
            height += self._key(self._pen(width / n_columns), width).height
        outer = np.array([width, height]) + 2 * _BORDER
        ax.figure.figure.set_size_inches(*outer / 72)
        if ax.get_subplotspec() is None:
            ax.set_position((*_BORDER / outer, *(width, height) / outer))
        return self.draw(ax, (width, height), n_columns)

    def draw(self, ax: Axes, size: tuple[float, float] | None = None, n_columns: int | None = None) -> Axes:
        (width, height), number = size or points_of(ax), len(self.views)
        if n_columns is None:
            n_columns = max(range(1, number + 1), key=lambda k: min(width / k, 1.1 * height / -(-number // k)))
        ax.set_axis_off()
        ax.set(xlim=(0, width), ylim=(0, height), aspect="equal")
        with self.fonts():
            pen = self._pen(width / n_columns)
            key = self._key(pen, width)
            step = complex(
                (width + _GUTTER) / n_columns, max(height - key.height, 0.4 * height) / -(-number // n_columns)
            )
            box = complex(max(step.real - _GUTTER, 10), max(step.imag - _GUTTER - self.heading, 10))
            shared = self._nodes(box) if self.n else None
            for k, view in enumerate(self.views):
                top = k % n_columns * step.real + 1j * (height - k // n_columns * step.imag)
                corner = top - 1j * (self.heading + box.imag)
                named = self.n if shared is None else self._panel(ax, k, shared, corner, box, pen)
                if self.heading:
                    self._heading(ax, k, top, box.real, named)
                elif not len(view.edges):
                    ax.text(*xy(top + box.real / 2), "No edges", size=9, color=MUTED, ha="center", va="top")
            key.draw(ax)
        return ax

    @cached_property
    def texts(self) -> list[str]:
        return [wrapped(text, max(14, min(len(text) // 2 + 3, 24))) for text in self.scene.texts]

    @cached_property
    def extents(self) -> Array:
        """Of the names, or in a large network of the first few."""
        return np.resize([extent(text) for text in self.texts[: max(self.scene.n_labels, 100)]], (self.n, 2))

    @cached_property
    def size_range(self) -> tuple[float, float] | None:
        values = np.concatenate([[], *(each for each in self.scene.sizes if each is not None)])
        return (np.nanmin(values), np.nanmax(values)) if np.isfinite(values).any() else None

    @cached_property
    def growths(self) -> Array:
        """Each node's relative radius in each view. Area follows the value."""
        low, high = self.size_range or (0, 0)
        values = np.array([np.full(self.n, low) if each is None else each for each in self.scene.sizes])
        return np.sqrt(1 + (GROWTH**2 - 1) * np.nan_to_num(values - low) / (high - low or 1))

    def _pen(self, width: float) -> Pen:
        strengths = [np.abs(view.values.to_numpy()) for view in self.views if len(view.edges)] or [np.ones(1)]
        limit = self.scene.options.limit or max(each[0] for each in strengths) or 1.0
        # A few edges stand out, and the more there are the further the rest recede.
        busiest = max(strengths, key=len)
        bold = max(busiest[: int(2.6 * np.sqrt(self.n)) + 1][-1], 0.3 * limit)
        faintest = float(np.clip(1.6 / np.sqrt(len(busiest)), 0.06, 0.5))
        widest = float(np.clip(0.068 * width / np.sqrt(max(self.n, 10)), 2.4, 6))
        return Pen(limit, widest, limit / 2 if self.scene.options.limit else bold, faintest)

    def _nodes(self, box: complex) -> Nodes:
        options, has_loops = self.scene.options, any(view.kind == "effects" for view in self.views)
        return scattered(
            self.scene.places,
            box,
            self.extents * (self.scene.n_labels > 0),
            self.growths.max(axis=0),
            named=self.scene.n_labels == self.n,
            discs=options.rings or options.size is not None,
            free=options.positions is None,
            margin=1.5 if has_loops else 0.3,
        )

    def _panel(self, ax: Axes, k: int, shared: Nodes, corner: complex, box: complex, pen: Pen) -> int:
        """Draw one view, and count the variables that it names."""
        scene, view, n = self.scene, self.views[k], self.n
        numbers, values = {name: k for k, name in enumerate(scene.names)}, view.values.to_numpy()
        ends = np.array([[numbers[name] for name in view.edges[end]] for end in ("source", "target")], dtype=int).T
        ranks = np.argsort(-np.bincount(ends.ravel(), np.repeat(np.abs(values), 2), n), kind="stable")
        if scene.n_labels < n:  # Each colour has its share of the names.
            colours = pd.Series(np.array(scene.fills)[ranks]).groupby(np.array(scene.fills)[ranks])
            ranks = ranks[np.argsort(colours.cumcount() / colours.transform("size"), kind="stable")]
        order, texts, rings, sides, copies = ranks[: scene.n_labels], self.texts, scene.rings[k], None, 1
        if view.kind == "slices":
            texts, copies, sides = scene.texts, 2, np.repeat([-1 + 0j, 1], n)
            extents = np.resize([extent(texts[node]) for node in order] or [0, 0], (n, 2))
            nodes, ends = in_two_columns(box, extents, self.growths[k]), ends + np.array([0, n])
            order, rings = np.column_stack([order, order + n]).ravel(), None
            for x, text in zip(nodes.centres[[0, n]].real, ("earlier", "later"), strict=True):
                ax.text(*xy(corner + x + 1j * box.imag), text, size=8, color=MUTED, ha="center", va="top")
        else:
            nodes = replace(shared, radii=shared.radii * self.growths[k] / self.growths.max(axis=0))
        nodes = replace(nodes, centres=nodes.centres + corner)
        ink = draw_edges(ax, nodes, ends, values, unsure(view.edges).to_numpy(), view.kind, pen)
        draw_nodes(ax, nodes, scene.fills * copies, rings)
        return draw_labels(ax, nodes, texts * copies, order, ink, np.array([corner, corner + box]), sides) // copies

    def _heading(self, ax: Axes, k: int, top: complex, width: float, named: int) -> None:
        title, letter = shortened([self.views[k].title], 70)[0], f"{ascii_lowercase[k % 26]}  " * (len(self.views) > 1)
        for text, drop, size, style in [
            (letter + title, 10, 9.5, {"color": INK, "weight": "bold", "gid": "title"}),
            (_contents(self.views[k], self.scene.totals[k]), 21, 8, {"color": MUTED}),
        ]:
            ax.text(top.real, top.imag - drop, text, size=min(size, 0.85 * width / extent(text)[0]), **style)

    def _key(self, pen: Pen, width: float) -> Key:
        scene, sets = self.scene, []
        notes = list(scene.notes)
        if not self.heading and len(self.views[0].edges) < scene.totals[0]:
            notes.insert(0, _contents(self.views[0], scene.totals[0]).capitalize() + ".")
        if not scene.options.legend:
            return Key([], " ".join(notes), width)
        is_given, drawn = scene.options.groups is not None, set(scene.names)
        colours = [
            node_entry(text, fill(k))
            for k, (text, members) in enumerate(zip(shortened(scene.groups, 40), scene.groups.values(), strict=True))
            if not drawn.isdisjoint(members)
        ]
        if is_given or len(colours) <= _MOST_COMMUNITIES_LISTED:
            sets.append([Entry("Community")] * (bool(colours) and not is_given) + colours)
        else:
            notes.append(f"Colours: {len(colours):,} communities.")
        if len(values := pd.concat([view.values for view in self.views])):
            nouns = dict.fromkeys(NOUNS[view.strength] for view in self.views if len(view.edges))
            sets.append([Entry(" or ".join(nouns).capitalize()), *edge_entries(pen, (values < 0).any())])
        reasons = {why: None for view in self.views for why, rows in doubts(view.edges).items() if rows.any()}
        sets.append([unsure_entry(pen, "unsure: " + " or ".join(reasons))] * bool(reasons))
        if self.size_range:
            name = scene.options.size.replace("_", " ").capitalize() if isinstance(scene.options.size, str) else "Size"
            dots = zip(self.size_range, (3.5, 3.5 * GROWTH), strict=True)
            sets.append([Entry(literal(name)), *(node_entry(f"{value:.3g}", radius=radius) for value, radius in dots)])
        if any(rings is not None for rings in scene.rings):
            sets.append([node_entry("Predictability (R²)", radius=6, share=0.35)])
        return Key(sets, " ".join(notes), width)


def _contents(view: View, total: int) -> str:
    text = count(total, NOUNS[view.strength]) + " in partial correlation" * (view.strength == "difference")
    return text if len(view.edges) == total else f"the strongest {len(view.edges):,} of {text}"
