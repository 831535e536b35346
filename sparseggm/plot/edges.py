"""Draw edges so that none seems to end at a node which it only passes. Lengths are in points, as in `nodes`."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array

from sparseggm.linalg.band import Array
from sparseggm.plot.nodes import Nodes, xy
from sparseggm.plot.style import NEGATIVE, POSITIVE
from sparseggm.plot.views import Kind

_STEPS = np.linspace(0, 1, 33)
# How far the middle of an edge may swing out, as a share of its length.
_BENDS = np.array([0, 0.04, -0.04, 0.08, -0.08, 0.13, -0.13, 0.19, -0.19, 0.27, -0.27, 0.36, -0.36])
# With more nodes times edges there is no way round.
_MOST_ROUTED = 50_000


@dataclass(frozen=True)
class Pen:
    """An edge of strength `limit` is `widest` points wide. One of strength `bold` is opaque, and 0 is `faintest`."""

    limit: float
    widest: float
    bold: float
    faintest: float

    def widths(self, values: Array) -> Array:
        return self.widest * (0.03 + 0.97 * np.minimum(np.abs(values) / self.limit, 1))

    def colours(self, values: Array, is_unsure: Array) -> Array:
        opacity = self.faintest + (1 - self.faintest) * np.minimum(np.abs(values) / self.bold, 1) ** 2.5
        colours = to_rgba_array([NEGATIVE, POSITIVE])[(values > 0).astype(int)]
        colours[:, 3] = np.where(is_unsure, np.minimum(opacity, 0.55), opacity)
        return colours

    def draw(self, ax: Axes, curves: list[Array], values: Array, is_unsure: Array) -> LineCollection:
        """Negative edges are dashed, for the sake of grey print, and unsure ones dotted. The first lie on top."""
        widths = self.widths(values)
        widths = np.where(is_unsure, np.maximum(widths, 0.2 * self.widest), widths)
        # Matplotlib counts dashes in line widths.
        styles = [
            (0, (0.8, 1 + 0.7 / width)) if doubt else "-" if value > 0 else (0, (1.2 + 4 / width, 0.15 + 1.1 / width))
            for value, width, doubt in zip(values, widths, is_unsure, strict=True)
        ]
        # One collection with many kinds of dashes is still quick, where a line each would not be.
        lines = LineCollection(
            [xy(curve) for curve in curves[::-1]],
            colors=self.colours(values, is_unsure)[::-1],
            linewidths=widths[::-1],
            linestyles=styles[::-1],
            zorder=1,
            clip_on=False,
        )
        ax.add_collection(lines, autolim=False)
        return lines


@dataclass(frozen=True)
class Ink:
    """What labels must keep off, as discs; and what they had better, as points with weights."""

    centres: Array
    radii: Array
    points: Array
    weights: Array


def draw_edges(ax: Axes, nodes: Nodes, ends: Array, values: Array, is_unsure: Array, kind: Kind, pen: Pen) -> Ink:
    """`ends` has the number of each edge's source and target among the nodes."""
    if not len(ends):
        return Ink(*np.zeros((4, 0)))
    pairs, widths = [(source, target) for source, target in ends.tolist()], pen.widths(values)
    is_routed, present = kind != "slices" and len(pairs) * len(nodes.centres) <= _MOST_ROUTED, set(pairs)
    curves = np.zeros((len(pairs), len(_STEPS)), dtype=complex)
    own = ends[:, 0] == ends[:, 1]
    for k in np.flatnonzero(~own):
        # Two opposite arrows each swing to their own left.
        bends = _BENDS[3::2] if pairs[k][::-1] in present else _BENDS
        curves[k] = _route(nodes, *pairs[k], bends if is_routed else bends[:1], widths[k])
    for k in np.flatnonzero(own):
        curves[k] = _loop(nodes, pairs[k][0], curves[~own | (np.arange(len(own)) < k)].ravel() if is_routed else None)
    # A wide edge goes a little deeper, so that its corners meet the rim too.
    depths = 0.3 + 0.3 * widths
    lines = [_trimmed(curves[k], nodes, *pair, depths[k]) for k, pair in enumerate(pairs)]
    centres, radii = np.zeros(0), np.zeros(0)
    if kind == "effects":
        lengths = np.minimum(1.4 * widths + 2 + 0.55 * pen.widest, np.where(own, 1.15 * _loop_radius(nodes), np.inf))
        arrows = [_arrow(*each) for each in zip(lines, lengths, widths, depths, strict=True)]
        lines, heads = [line for line, _ in arrows], np.array([head for _, head in arrows])
        colours = pen.colours(values, is_unsure)
        colours[:, 3] **= 0.5
        shapes = PolyCollection(list(xy(heads)), facecolors=colours, linewidths=0, zorder=2, gid="heads", clip_on=False)
        ax.add_collection(shapes, autolim=False)
        loops = curves[own, 1:].mean(axis=1)
        centres = np.concatenate([heads.mean(axis=1), loops])
        radii = np.concatenate([0.7 * lengths, np.abs(curves[own, 0] - loops) + widths[own] / 2])
    pen.draw(ax, lines, values, is_unsure).set_gid("edges")
    weights = widths[:, None] ** 1.5 * np.abs(np.gradient(curves, axis=1))
    return Ink(centres, radii, curves.ravel(), weights.ravel())


def _trimmed(curve: Array, nodes: Nodes, source: int, target: int, depth: float) -> Array:
    """From one node's rim to the other's. Nodes are slightly clear, so an edge that shows through only passes."""
    is_straight = abs(curve[0] + curve[-1] - 2 * curve[len(curve) // 2]) < 1e-6
    for node in (target, source):
        gaps = nodes.gaps(curve, node) + depth
        last = np.flatnonzero(gaps[:-1] > 0).max(initial=0)
        curve = np.append(curve[: last + 1], np.interp(0, -gaps[last : last + 2], curve[last : last + 2]))[::-1]
    return curve[[0, -1]] if is_straight else curve


def _route(nodes: Nodes, source: int, target: int, bends: Array, width: float) -> Array:
    """The gentlest curve that clears the other nodes."""
    start, chord = nodes.centres[source], nodes.centres[target] - nodes.centres[source]
    curves = start + chord * (_STEPS + 4j * bends[:, None] * _STEPS * (1 - _STEPS))
    if len(bends) == 1:
        return curves[0]
    overlaps = np.maximum(1.5 + width / 2 - nodes.gaps(curves), 0)
    overlaps[..., [source, target]] = 0
    return curves[np.argmin(np.sqrt(overlaps.max(axis=1)).sum(axis=1) + np.abs(bends) * abs(chord) / 18)]


def _loop_radius(nodes: Nodes) -> float:
    return float(0.85 * nodes.font if nodes.holds_names else max(1.2 * np.median(nodes.radii), 1.5))


def _loop(nodes: Nodes, node: int, others: Array | None) -> Array:
    """A circle from within the node and back, on the side where there is most room."""
    radius, sides = _loop_radius(nodes), np.exp(2j * np.pi * (0.25 + np.arange(1 if others is None else 16) / 16))
    shifts = np.clip(2 * sides.real.round(6), -1, 1) * nodes.halves[node]
    centres, best = nodes.centres[node] + shifts + sides * (nodes.radii[node] + 0.55 * radius), 0
    if others is not None:
        crowding = np.exp(-np.delete(nodes.gaps(centres), node, axis=1) / radius).sum(axis=1)
        crossings = np.exp(-((np.abs(centres[:, None] - others) / (1.3 * radius)) ** 2)).sum(axis=1)
        best = int(np.argmin(30 * crowding + crossings))
    return centres[best] - radius * sides[best] * np.exp(-2j * np.pi * _STEPS)


def _arrow(curve: Array, length: float, width: float, depth: float) -> tuple[Array, Array]:
    """The shaft, and the corners of the head."""
    along = np.append(0, np.abs(np.diff(curve)).cumsum())
    end = along[-1] - depth - 0.3
    tip, notch, base = np.interp(end - length * np.array([0, 0.78, 1]), along, curve)
    side = 1j * np.exp(1j * np.angle(tip - base)) * max(0.4 * length, 0.95 * width)
    return np.append(curve[along < end - 0.78 * length], notch), np.array([tip, base + side, notch, base - side])
