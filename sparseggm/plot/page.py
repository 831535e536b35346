"""Set a scene's panels and its key on one pair of axes, whose unit is the point."""

from dataclasses import replace
from functools import cached_property
from string import ascii_lowercase

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sparseggm.linalg.band import Array
from sparseggm.plot.edges import Pen, draw_edges
from sparseggm.plot.key import key_for
from sparseggm.plot.labels import draw_labels
from sparseggm.plot.nodes import GROWTH, Nodes, draw_nodes, in_two_columns, scattered, xy
from sparseggm.plot.panels import grid_columns
from sparseggm.plot.scene import Scene
from sparseggm.plot.style import INK, MUTED, points_of
from sparseggm.plot.text import extent, fonts_for, shortened, wrapped
from sparseggm.plot.views import unsure

_HEADING, _GUTTER, _BORDER = 30, 20, 3
# Among 1, 2, 3, 4 or more panels, each one's width: at least, for each root of a node, and at most.
_WIDTHS = ((320, 84, 620), (290, 54, 620), (230, 52, 460), (230, 52, 460), (190, 50, 400))


class Page:
    """`draw` fits the axes as they are, and `fill` first gives their figure the size that suits the scene."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.views, self.n = scene, scene.views, len(scene.names)
        titles = [view.title for view in self.views]
        self.fonts = lambda: fonts_for(scene.texts, scene.groups, titles, scene.notes)
        self.heading = _HEADING * scene.has_titles

    def fill(self, ax: Axes) -> Axes:
        n_columns = grid_columns(len(self.views))
        with self.fonts():
            width, height = self._natural_box()
            width = n_columns * (width + _GUTTER) - _GUTTER
            height = -(-len(self.views) // n_columns) * (height + self.heading + _GUTTER)
            height += key_for(self.scene, self._pen(width / n_columns), width).height
        outer = np.array([width, height]) + 2 * _BORDER
        ax.figure.figure.set_size_inches(*outer / 72)
        if ax.get_subplotspec() is None:  # No layout engine will place it.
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
            key = key_for(self.scene, pen, width)
            step = complex(
                (width + _GUTTER) / n_columns, max(height - key.height, 0.4 * height) / -(-number // n_columns)
            )
            box = complex(max(step.real - _GUTTER, 10), max(step.imag - _GUTTER - self.heading, 10))
            shared = self._nodes(box) if self.n else None
            for k in range(number):
                top = k % n_columns * step.real + 1j * (height - k // n_columns * step.imag)
                corner = top - 1j * (self.heading + box.imag)
                if shared is not None:
                    self._panel(ax, k, shared, corner, box, pen)
                if self.heading:
                    self._heading(ax, k, top, box.real)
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
    def growths(self) -> Array:
        """Each node's relative radius in each view. Area follows the value."""
        low, high = self.scene.size_range or (0, 0)
        values = np.array([np.full(self.n, low) if each is None else each for each in self.scene.sizes])
        return np.sqrt(1 + (GROWTH**2 - 1) * np.nan_to_num(values - low) / (high - low or 1))

    def _natural_box(self) -> tuple[float, float]:
        if not self.n:
            return 260.0, 20.0
        least, factor, most = _WIDTHS[min(len(self.views), len(_WIDTHS)) - 1]
        # Long names need more room.
        need = self.n * np.clip(self.extents.prod(axis=1).mean() / 4, 1, 2.5)
        width = np.clip(factor * np.sqrt(need), min(least, 170 + 20 * need), most)
        across, up = np.ptp(xy(self.scene.places), axis=0)
        height = width * np.clip(up / max(across, 1e-9), 0.8, 1.1) * (0.9 if self.heading else 1)
        has_slices = any(view.kind == "slices" for view in self.views)
        return float(width), float(max(height, min(7.2 * self.n + 14, 740) * has_slices))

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

    def _panel(self, ax: Axes, k: int, shared: Nodes, corner: complex, box: complex, pen: Pen) -> None:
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
            extents = np.resize([extent(texts[node]) for node in order] or [(0.0, 0.0)], (n, 2))
            nodes, ends = in_two_columns(box, extents, self.growths[k]), ends + np.array([0, n])
            order, rings = np.column_stack([order, order + n]).ravel(), None
            for x, text in zip(nodes.centres[[0, n]].real, ("earlier", "later"), strict=True):
                ax.text(corner.real + x, (corner + box).imag, text, size=8, color=MUTED, ha="center", va="top")
        else:
            nodes = replace(shared, radii=shared.radii * self.growths[k] / self.growths.max(axis=0))
        nodes = replace(nodes, centres=nodes.centres + corner)
        ink = draw_edges(ax, nodes, ends, values, unsure(view.edges).to_numpy(), view.kind, pen)
        draw_nodes(ax, nodes, scene.fills * copies, rings)
        draw_labels(ax, nodes, texts * copies, order, ink, np.array([corner, corner + box]), sides)

    def _heading(self, ax: Axes, k: int, top: complex, width: float) -> None:
        title, letter = shortened([self.views[k].title], 70)[0], f"{ascii_lowercase[k % 26]}  " * (len(self.views) > 1)
        for text, drop, size, style in [
            (letter + title, 10, 9.5, {"color": INK, "weight": "bold", "gid": "title"}),
            (self.scene.contents(k), 21, 8, {"color": MUTED}),
        ]:
            ax.text(top.real, top.imag - drop, text, style, size=np.clip(0.85 * width / extent(text)[0], 4, size))
