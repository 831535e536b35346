"""The structure that was imposed, as a matrix."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from sparseggm.linalg.band import Band
from sparseggm.plot.style import FAINT, INK, SERIES, axes
from sparseggm.plot.text import families, literal, shortened
from sparseggm.structures import Structure

# A long series shows only its first times, up to this many rows.
_MOST_ROWS = 600
_MOST_NAMED = 60


def structure(
    declared: Any, ax: Axes | None = None, *, n_variables: int | None = None, names: Sequence[Hashable] | None = None
) -> Axes:
    """Draw which cells are zero, free, unpenalised or tied. Tied cells share a colour.

    Parameters
    ----------
    declared : Structure or estimator
        A fitted estimator shows the structure that it was given.
    ax : matplotlib.axes.Axes or None, default=None
        None makes a new figure.
    n_variables : int or None, default=None
        A structure without a `Dynamic` part needs this or `names`.
    names : sequence or None, default=None
        Of a structure's variables.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sparseggm.structures import Dynamic
    >>> ax = structure(Dynamic(3, 4), names=["a", "b", "c"])
    """
    ax = axes(ax, (6.4, 6.8))
    if isinstance(declared, Structure):
        size = declared.band.size if declared.band else n_variables or len(names or ())
        if not size:
            raise ValueError("Give n_variables or names: this structure does not say how many variables there are.")
        pattern, times, axis = declared.compile(size, names), None, "time"
    else:
        network = declared.network_
        pattern, names, times, axis = (
            network.declared,
            network.layout.variables,
            network.block_labels,
            network.block_name,
        )
        pattern = pattern.over(_times_shown(network.span, pattern.is_stationary))
    band, n_times = pattern.band, _times_shown(pattern.band, pattern.is_stationary)
    shorter, n = Band(band.n_variables, n_times, band.order), len(pattern.representatives)
    labels = shorter.to_dense(pattern.labels[:n_times], outside=n)
    is_tied = np.append(pattern.counts > 2 - pattern.on_diagonal, False)
    is_exempt = np.append((pattern.parameter_weights == 0) & ~pattern.on_diagonal, False)
    numbers = np.cumsum(is_tied)

    colours = np.array([to_rgb(colour) for colour in SERIES[:6]])[numbers % 6]
    colours[~is_tied], colours[~is_tied & is_exempt], colours[n] = (to_rgb("#BBBBBB"), to_rgb(INK), to_rgb("white"))
    ax.imshow(colours[labels], interpolation="nearest" if len(labels) <= _MOST_ROWS else "antialiased")
    if len(labels) <= 30:
        for row, column in np.argwhere(is_tied[labels]):
            text = f"{numbers[labels[row, column]]}{'*' * int(is_exempt[labels[row, column]])}"
            ax.text(column, row, text, ha="center", va="center", color="white", size=min(10, 130 / len(labels)))
    kinds = [
        ("zero", "white", labels == n),
        ("free", "#BBBBBB", ~is_tied[labels] & (labels < n)),
        ("unpenalised (*)", INK, is_exempt[labels]),
    ]
    kinds.append(("tied (colours repeat)", SERIES[1], is_tied[labels]))
    handles = [Patch(facecolor=colour, edgecolor=INK, label=label) for label, colour, cells in kinds if cells.any()]
    ax.legend(handles=handles, ncols=4, frameon=False, fontsize=8, loc="lower center", bbox_to_anchor=(0.5, 1))
    _label_blocks(ax, band, n_times, names or range(band.n_variables), times or range(band.n_times), axis)
    return ax


def _times_shown(band: Band, is_stationary: bool) -> int:
    """A stationary matrix repeats itself, so a few times tell all."""
    most = band.order + 2 if is_stationary else 12
    return min(band.n_times, max(min(_MOST_ROWS // band.n_variables, most), band.order + 1))


def _label_blocks(
    ax: Axes, band: Band, n_times: int, names: Sequence[Hashable], times: Sequence[Hashable], axis: str | None
) -> None:
    p, side = band.n_variables, n_times * band.n_variables
    for boundary in np.arange(1, n_times) * p - 0.5:
        ax.axhline(boundary, color=FAINT if n_times > 6 else INK, lw=0.6)
        ax.axvline(boundary, color=FAINT if n_times > 6 else INK, lw=0.6)
    if side <= _MOST_NAMED:
        texts = shortened(names, 20)
        labels = [
            texts[row % len(names)] + (f" · {literal(times[row // p])}" if axis and n_times > 1 else "")
            for row in range(side)
        ]
        ticks = np.arange(side, dtype=float)
    elif n_times > 1:
        ticks, labels = (
            np.arange(n_times) * p + (p - 1) / 2,
            [literal(time) for time in (times if axis else range(n_times))[:n_times]],
        )
    else:
        return
    size = min(9, 330 / len(ticks))
    family = families(labels)
    ax.set_xticks(ticks, labels, rotation=90 * (max(map(len, labels)) > 3), size=size, family=family)
    ax.set_yticks(ticks, labels, size=size, family=family)
    if n_times > 1:
        ax.set_xlabel((axis or "time") + f" (the first {n_times} of {band.n_times:,})" * (n_times < band.n_times))
