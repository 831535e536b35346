"""Name the nodes, clear of each other, of the nodes and of arrowheads. Lengths are in points, as in `nodes`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.text import Text

from sparseggm.linalg.band import Array
from sparseggm.plot.edges import Ink
from sparseggm.plot.nodes import Nodes, xy
from sparseggm.plot.style import INK
from sparseggm.plot.text import LINE_HEIGHT, extent

_SIDES = np.exp(2j * np.pi * (0.25 + np.arange(16) / 16))
# From a node to its name. Past the first, a line leads there.
_REACHES = np.array([1.5, 9, 18, 30, 45, 65])


def draw_labels(
    ax: Axes, nodes: Nodes, texts: Sequence[str], order: Array, ink: Ink, box: Array, sides: Array | None = None
) -> None:
    """Name those nodes in `order` for which there is room within the corners `box`. `sides` fixes where."""
    if nodes.holds_names:
        for centre, text in zip(nodes.centres, texts, strict=True):
            _write(ax, xy(centre), text, nodes.font)
        return
    discs, radii = np.concatenate([nodes.centres, ink.centres]), np.concatenate([nodes.radii, ink.radii])
    # Among unnamed nodes only a line tells whose name it is.
    all_reaches = _REACHES[len(order) < len(nodes.centres) :]
    taken, sizes = np.zeros((2, 0, 2))
    leaders: list[Array] = []
    for node in (node for node in order if texts[node]):
        half = nodes.font * (np.array(extent(texts[node])) - [0, LINE_HEIGHT - 1]) / 2 + [0.8, 0.3]
        ways, reaches = (_SIDES, all_reaches) if sides is None else (sides[[node]], _REACHES[:1] + 1)
        ways, reaches = np.tile(ways, len(reaches)), np.repeat(reaches, len(ways))
        anchors = nodes.centres[node] + ways * (nodes.radii[node] + reaches)
        spots = xy(anchors) + np.clip(3 * xy(ways), -1, 1) * half
        near = np.abs(discs - nodes.centres[node]) < _REACHES[-1] + 2 * half.sum() + 2 * radii.max()
        gaps = _outside(spots, half, discs[near]) - radii[near]
        is_clear = (gaps > 0).all(axis=1) & (np.abs(spots[:, None] - taken) > sizes + half).any(axis=2).all(axis=1)
        is_clear &= ((spots - half >= xy(box[0]) - 3) & (spots + half <= xy(box[1]) + 3)).all(axis=1)
        lines = np.linspace(nodes.centres[node], anchors, 12).T
        is_clear &= np.all(np.any(np.abs(xy(lines)[:, :, None] - taken) > sizes, axis=3), axis=(1, 2))
        if leaders:
            is_clear &= (_outside(spots, half, np.concatenate(leaders)) > 0).all(axis=1)
        if not len(clear := np.flatnonzero(is_clear)):
            continue
        # A name should hide little of the edges, and lie nearer to its own node than to another.
        near = np.abs(ink.points - nodes.centres[node]) < reaches[clear].max() + 2 * half.sum()
        hidden = (_outside(spots[clear], half, ink.points[near]) < 1) @ ink.weights[near]
        best = clear[np.argmin(reaches[clear] + 0.25 * hidden + 6 * np.exp(-gaps[clear] / 3).sum(axis=1))]
        backing = {"boxstyle": "round,pad=0.06", "fc": "white", "lw": 0, "alpha": 0.8}
        _write(ax, spots[best], texts[node], nodes.font).set_bbox(backing)
        taken, sizes = np.vstack([taken, spots[best]]), np.vstack([sizes, half])
        if reaches[best] > _REACHES[0] + 1:
            leaders.append(lines[best])
    ax.add_collection(LineCollection([xy(line[[0, -1]]) for line in leaders], colors=INK, lw=0.45, zorder=4), False)
    starts = np.array([line[0] for line in leaders])
    ax.scatter(starts.real, starts.imag, min(nodes.radii.min() ** 2, 4), INK, lw=0, zorder=4)


def _write(ax: Axes, spot: Array, text: str, size: float) -> Text:
    level = "center" if "\n" in text else "center_baseline"
    return ax.text(spot[0], spot[1], text, ha="center", va=level, size=size, color=INK, zorder=5, gid="label")


def _outside(spots: Array, half: Array, points: Array) -> Array:
    """How far each point is outside the box round each spot."""
    across, up = (np.maximum(np.abs(spots[:, [k]] - xy(points)[:, k]) - half[k], 0) for k in (0, 1))
    return np.hypot(across, up)
