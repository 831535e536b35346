"""Fit nodes into a panel, and draw them. Places are complex numbers, and all lengths are in points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Wedge
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from scipy.spatial import KDTree

from sparseggm.linalg.band import Array
from sparseggm.plot.style import INK

# A ring's share of its node's radius, and how many times wider the largest node is than the smallest.
RING, GROWTH = 0.22, 1.6
_FONTS = (10, 9, 8, 7.5, 7, 6.5, 6)


@dataclass(frozen=True)
class Nodes:
    """Each is a disc, or to hold a longer name a capsule whose straight part reaches `halves` either way."""

    centres: Array
    radii: Array
    halves: Array
    font: float
    holds_names: bool = False

    def gaps(self, points: Array, which: int | slice = slice(None)) -> Array:
        """How far each point is outside each node, along a new last axis; or outside one node."""
        offsets = (points if isinstance(which, int) else points[..., None]) - self.centres[which]
        return np.hypot(np.maximum(np.abs(offsets.real) - self.halves[which], 0), offsets.imag) - self.radii[which]


def xy(points: Array | complex) -> Array:
    return np.stack([np.asarray(points).real, np.asarray(points).imag], axis=-1)


def scattered(
    places: Array, box: complex, extents: Array, growth: Array, *, named: bool, discs: bool, free: bool, margin: float
) -> Nodes:
    """Nodes that hold their names if there is room, and else dots.

    `extents` are those of the names and `growth` the nodes' relative sizes. `discs` rules out capsules. `free` places
    may be stretched and nudged. `margin` is the room to leave round them, in fonts.
    """
    n, (widths, heights) = len(places), extents.max(axis=0)
    # A long name needs less margin the further it is from the sides.
    x = places.real - places.real.min()
    slack = 0.4 * box.real * np.minimum(x, x.max() - x) / (x.max() or 1)
    for font in _FONTS if named else ():
        radius = font * max(np.hypot(widths, 0.6 * heights) / 2 + 0.25, 1.05)
        if discs or radius < 1.5 * font:
            radii, halves = radius * growth / (1 - RING * 0.6 * discs), np.zeros(n)
        else:
            radii = font * (extents[:, 1] / 2 + 0.2)
            halves = np.maximum(font * (extents[:, 0] / 2 + 0.05) - 0.5 * radii, 0)
        pads = (radii + halves - slack).max() + 1j * radii.max() + font * margin * (1 + 1j)
        nodes = Nodes(_within(places, box, pads, free), radii, halves, font, holds_names=True)
        gaps = np.abs(_between(nodes)) - radii - radii[:, None] + np.diag(np.full(n, np.inf))
        # The edges need room too, and a larger font must leave more.
        gap = font * (0.36 * font - 1.35) * (1 if halves.any() else 0.7 * growth.max())
        is_roomy = np.median(gaps.min(axis=1)) > gap and radii.max() < 3.2 * font and pads.real < 0.3 * box.real
        if is_roomy and (spaced := _spaced(nodes, gap if free else 2, box, free)):
            return spaced
    font = float(np.clip(1.2 * np.sqrt(box.real * box.imag / n) ** 0.5 - 1, 6, 9))
    pads = min(0.35 * font * widths, 0.13 * box.real) + 8 + font * (1.5j * heights + margin * (1 + 1j))
    centres = _within(places, box, pads, free)
    spacing = np.median(KDTree(xy(centres)).query(xy(centres), [2])[0])
    radius = np.clip(spacing * (0.2 if named else 0.3) * (1.25 if discs else 1), 0.9, 11 if discs else 7)
    return Nodes(centres, radius * growth / np.sqrt(growth.max()), np.zeros(n), font)


def in_two_columns(box: complex, extents: Array, growth: Array) -> Nodes:
    """Every variable at the earlier time, and then at the later, with room for the names on the outside."""
    step = min((box.imag - 14) / len(extents), 30)
    font = float(np.clip(min(0.85 * step, 0.28 * box.real / max(extents[:, 0].max(), 1)), 5.5, 9))
    reach = min(max(box.real / 2 - font * extents[:, 0].max() - 12, 0.12 * box.real), 0.4 * box.imag)
    rows = box.real / 2 + 1j * (box.imag - 14 - step * (np.arange(len(extents)) + 0.5))
    radii = np.tile(np.clip(0.38 * step, 0.5, 6) * growth / growth.max(), 2)
    return Nodes(np.concatenate([rows - reach, rows + reach]), radii, 0 * radii, font)


def _within(places: Array, box: complex, pads: complex, free: bool) -> Array:
    corners = xy(places).min(axis=0), xy(places).max(axis=0)
    room = np.maximum(xy(box - 2 * pads), 1)
    scales = room / np.maximum(corners[1] - corners[0], 1e-12)
    scales = np.minimum(scales, scales.min() * (1.5 if free else 1))
    return (xy(places) - np.mean(corners, axis=0)) * scales @ [1, 1j] + box / 2


def _between(nodes: Nodes) -> Array:
    """The shortest way from each node's straight part to each other's."""
    offsets = nodes.centres[:, None] - nodes.centres
    across = np.maximum(np.abs(offsets.real) - nodes.halves - nodes.halves[:, None], 0)
    return np.sign(offsets.real) * across + 1j * offsets.imag


def _spaced(nodes: Nodes, gap: float, box: complex, free: bool) -> Nodes | None:
    """With this gap between all, if a nudge can make it."""
    lowest = xy(nodes.radii * (1 + 1j) + nodes.halves)
    for _ in range(40 if free else 1):
        offsets = _between(nodes)
        overlaps = np.maximum(nodes.radii + nodes.radii[:, None] + gap - np.abs(offsets), 0)
        np.fill_diagonal(overlaps, 0)
        if overlaps.max() < 0.2 * gap:
            return nodes
        offsets += 0.2 * (nodes.centres[:, None] - nodes.centres)
        moved = xy(nodes.centres + 0.5 * (overlaps * np.exp(1j * np.angle(offsets))).sum(axis=1))
        nodes = replace(nodes, centres=np.clip(moved, lowest, xy(box) - lowest) @ [1, 1j])
    return None


def draw_nodes(ax: Axes, nodes: Nodes, fills: Sequence[str], shares: Array | None = None) -> None:
    """With `shares`, each has a ring that is filled so far, clockwise from the top."""
    colours, radii = to_rgba_array(list(fills), 0.9), nodes.radii
    shades = to_rgba_array(list(fills)) * [0.55, 0.55, 0.55, 1]
    if shares is not None:
        _shapes(ax, [Path.circle(tuple(at), r) for at, r in zip(xy(nodes.centres), radii, strict=True)], "w", shades)
        arcs = [
            Wedge(tuple(at), radius, 90 - 360 * share, 90, width=RING * radius).get_path()
            for at, radius, share in zip(xy(nodes.centres), radii, np.maximum(shares, 1e-6), strict=True)
        ]
        _shapes(ax, arcs, INK if len(set(fills)) == 1 else shades * [0.8, 0.8, 0.8, 1], "none")
        radii = radii * (1 - RING)
    outlines = [_capsule(*node) for node in zip(nodes.centres, radii, nodes.halves, strict=True)]
    _shapes(ax, outlines, colours, shades, float(np.clip(0.12 * np.median(radii), 0.15, 0.6))).set_gid("nodes")


def _shapes(ax: Axes, paths: list[Path], faces: object, edges: object, width: float = 0.4) -> PathCollection:
    shapes = PathCollection(paths, facecolors=faces, edgecolors=edges, linewidths=width, zorder=3, clip_on=False)
    ax.add_collection(shapes, autolim=False)
    return shapes


def _capsule(centre: complex, radius: float, half: float) -> Path:
    if not half:
        return Path.circle((centre.real, centre.imag), radius)
    right, left = (Path.arc(start, start + 180).transformed(Affine2D().scale(radius)) for start in (-90, 90))
    vertices = np.concatenate([right.vertices + xy(centre + half), left.vertices + xy(centre - half), [[0, 0]]])
    curves = (len(right) - 1) * [Path.CURVE4]
    return Path(vertices, [Path.MOVETO, *curves, Path.LINETO, *curves, Path.CLOSEPOLY])
