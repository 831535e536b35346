"""The network itself."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.patheffects import withStroke

from sparseggm.plot.layout import Drawing, drawing
from sparseggm.plot.style import INK, NEGATIVE, POSITIVE, axes, literal


def network(
    model: Any, ax: Axes | None = None, *, when: Hashable | None = None, max_edges: int = 700, max_labels: int = 60
) -> Axes:
    """Draw a fitted model: blue and solid for a positive edge, orange and dashed for a negative, wider if stronger.

    An edge across times is curved, and a ring round a node is the variable's edge to its own future. An effect of a
    `GraphicalVAR` is an arrow. A lagged partial correlation is no effect, so a hollow dot marks its later end.

    Parameters
    ----------
    model : estimator
        Fitted.
    ax : matplotlib.axes.Axes or None, default=None
        None makes a new figure.
    when : label or None, default=None
        One time or group. None draws each edge where it is strongest.
    max_edges : int, default=700
        Only so many of the strongest edges are drawn.
    max_labels : int, default=60
        The most nodes to name: the best connected whose labels do not collide.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sparseggm import SparseGGM, datasets
    >>> model = SparseGGM().fit(datasets.us_macro().drop(columns="quarter"))
    >>> ax = network(model, max_edges=10)
    """
    ax, picture = axes(ax, (7.5, 7.5)), drawing(model, when, max_edges)
    edges, positions = picture.edges, picture.positions
    ax.set_axis_off()
    if not positions:
        ax.text(0.5, 0.5, "No edges between variables", ha="center", transform=ax.transAxes)
        return ax
    points = np.array(list(positions.values()))
    span = max(np.ptp(points, axis=0).max(), 1.0)
    (left, bottom), (right, top) = points.min(axis=0) - 0.08 * span, points.max(axis=0) + 0.08 * span
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    # The length of one unit of the layout, in points.
    unit = 72 / ax.figure.dpi * min(ax.bbox.width / (right - left), ax.bbox.height / (top - bottom))
    diameter = float(np.clip(0.25 * unit, 4, 13))
    greatest = edges["partial_correlation"].abs().max()

    lines, faintest = [], 0.45 if len(edges) < 100 else 0.2
    for edge in edges.iloc[::-1].itertuples():
        share, ends = (abs(edge.partial_correlation) / greatest, (positions[edge.source], positions[edge.target]))
        colour = to_rgba(
            POSITIVE if edge.partial_correlation > 0 else NEGATIVE, faintest + (0.95 - faintest) * share**0.7
        )
        width, dashes = (
            0.4 + 0.38 * max(diameter, 8) * share,
            "-" if edge.partial_correlation > 0 else (0, (2.5, 1.2)),
        )
        if edge.source == edge.target:
            size = (diameter * (1.1 + 0.5 * edge.lag)) ** 2
            ax.scatter(
                ends[0][0],
                ends[0][1],
                s=size,
                facecolors="none",
                edgecolors=[colour],
                linewidths=0.6 * width,
                linestyles=[dashes],
                zorder=3,
            )
        elif edge.lag == 0:
            lines.append((ends, colour, width, dashes))
        else:
            shape = {
                "connectionstyle": f"arc3,rad={0.2 * edge.lag}",
                "shrinkA": diameter / 2,
                "shrinkB": 0.9 * diameter + width,
            }
            ax.add_artist(
                FancyArrowPatch(
                    tuple(ends[0]), tuple(ends[1]), arrowstyle="-", color=colour, lw=width, ls=dashes, **shape
                )
            )
            # The head is drawn apart, so that dashes do not break it up.
            head = {"arrowstyle": "-|>", "mutation_scale": 1.1 * diameter + 3 * width, "shrinkB": 0.6 * diameter}
            if picture.has_effects:
                ax.add_artist(
                    FancyArrowPatch(tuple(ends[0]), tuple(ends[1]), color=colour[:3], lw=0, zorder=2, **(shape | head))
                )
            else:
                # The curve arrives from its control point.
                heading = (ends[0] - ends[1]) @ [[0.5, 0.2 * edge.lag], [-0.2 * edge.lag, 0.5]]
                dot = ends[1] + heading / np.hypot(*heading) * shape["shrinkB"] / unit
                ax.plot(*dot, "o", ms=2.5 + width, mfc="white", mec=colour[:3], zorder=2)
    if lines:
        segments, colours, widths, styles = map(list, zip(*lines, strict=True))
        ax.add_collection(LineCollection(segments, colors=colours, linewidths=widths, linestyles=styles, zorder=1))
    ax.scatter(points[:, 0], points[:, 1], s=diameter**2, c=INK, edgecolors="white", linewidths=0.5, zorder=4)

    degrees = Counter([*edges["source"], *edges["target"]])
    _label(
        ax,
        {node: positions[node] for node in sorted(positions, key=lambda node: -degrees[node])},
        max_labels,
        unit,
        diameter,
    )
    _legend(ax, picture, greatest)
    return ax


def _label(ax: Axes, positions: dict[Hashable, Any], most: int, unit: float, diameter: float) -> None:
    size = 10 if len(positions) <= 25 else 7.5
    taken: list[tuple[Any, float]] = []
    for node, point in positions.items():
        half_width = 0.33 * size * len(literal(node))
        for side in (1, -1):
            offset = np.array([0, side * (0.8 * diameter + 0.6 * size)])
            centre = point * unit + offset
            if len(taken) < most and not any(
                (abs(centre - other) < [half_width + half, size]).all() for other, half in taken
            ):
                taken.append((centre, half_width))
                halo = [withStroke(linewidth=2.5, foreground="white")]
                ax.annotate(
                    literal(node),
                    point,
                    tuple(offset),
                    textcoords="offset points",
                    ha="center",
                    va="center",
                    size=size,
                    color=INK,
                    path_effects=halo,
                    zorder=5,
                )
                break


def _legend(ax: Axes, picture: Drawing, greatest: float) -> None:
    edges, remarks = picture.edges, picture.remarks
    handles = [
        Line2D([], [], color=POSITIVE, lw=2, label="positive"),
        Line2D([], [], color=NEGATIVE, lw=2, ls=(0, (2.5, 1.2)), label="negative"),
    ]
    own = edges["source"] == edges["target"]
    if (edges["lag"][~own] > 0).any():
        marker, label = (">", "effect on a later time") if picture.has_effects else ("o", "across times (○ is later)")
        handles.append(
            Line2D([], [], color=INK, marker=marker, mfc=INK if picture.has_effects else "white", label=label)
        )
    if own.any():
        handles.append(Line2D([], [], color=INK, marker="o", ls="", ms=9, mfc="none", label="own past"))
    title = "; ".join([f"widest: |partial correlation| = {greatest:.2f}" if len(edges) else "no edges", *remarks])
    ax.legend(
        handles=handles,
        title=title,
        title_fontsize=8,
        fontsize=8,
        ncols=4,
        frameon=False,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
    )
