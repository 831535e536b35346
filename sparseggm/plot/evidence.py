"""Which variables are central, and how far the edges and the centralities can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sparseggm.data.times import time_text
from sparseggm.estimators.centrality import memberships, named_groups
from sparseggm.estimators.chain import EVERY_TIME
from sparseggm.plot.scene import require_measures
from sparseggm.plot.style import (
    FAINT,
    INK,
    MARKERS,
    MUTED,
    NEGATIVE,
    POSITIVE,
    SERIES,
    axes,
    fill,
    multiples,
    open_frame,
    points_of,
)
from sparseggm.plot.text import fonts_for, shortened
from sparseggm.plot.views import doubts, unsure

# Inches for a named row, and for the axis and the legend.
_ROW, _REST = 0.17, 1.1


def centrality(
    model: Any,
    ax: Axes | None = None,
    *,
    measures: Sequence[str] | None = None,
    groups: Any = None,
    max_variables: int = 40,
) -> Axes:
    """Draw centralities side by side, in their own units, with the variables in the order of the first.

    Parameters
    ----------
    model : estimator or Stability
        Fitted. The result of `sparseggm.stability` adds intervals. Each group or time has a marker of its own.
    ax : matplotlib.axes.Axes or None, default=None
        Several measures are its `child_axes`. None makes a new figure.
    measures : sequence of str or None, default=None
        Columns of `model.centrality()`. None is strength and expected influence, with bridge strength for `groups`,
        and the strengths in and out for a time course.
    groups : mapping or None, default=None
        Groups of variables, as in `network`. They colour the dots of a single network.
    max_variables : int, default=40
        Only so many of the most central are drawn.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sparseggm import SparseGGM, datasets
    >>> model = SparseGGM().fit(datasets.us_macro().drop(columns="quarter"))
    >>> centrality(model, measures=["closeness"]).get_xlabel()
    'closeness'
    """
    bounds, model = (model.nodes, model.model) if hasattr(model, "dropping") else (None, model)
    measures = [measures] if isinstance(measures, str) else measures
    table = model.centrality(groups, paths=not {"closeness", "betweenness"}.isdisjoint(measures or ()))
    usual = ("strength", "expected_influence", "bridge_strength", "in_strength", "out_strength")
    require_measures(table, measures := measures or [name for name in usual if name in table])
    variables, block = list(model.network_.layout.variables), model.network_.block_name
    series = list(map(time_text, table[block].iloc[:: len(variables)])) if block in table else [""]
    # The table has the variables of one network after those of another.
    values = table[list(measures)].to_numpy(float).T.reshape(len(measures), len(series), -1)
    order = np.argsort(-np.nan_to_num(values[0]).mean(axis=0), kind="stable")[
        : _positive(max_variables, "max_variables")
    ]
    sets = named_groups(groups, variables) if groups is not None and len(series) == 1 else {}
    numbers, names = memberships(sets, variables), [variables[k] for k in order]
    assert numbers is not None
    ax = axes(ax, (1.5 + 1.7 * max(len(measures), 2), _REST + _ROW * len(order) * min(len(series), 4) ** 0.5))
    with fonts_for(names, series, sets):
        for k, (own, measure) in enumerate(
            zip(multiples(ax, len(measures), len(measures), (14, 0)), measures, strict=True)
        ):
            rows = None if bounds is None else bounds[bounds["measure"] == measure]
            for j, colour in enumerate(_colours(len(series))):
                heights = np.arange(len(order)) + 0.6 * ((j + 0.5) / len(series) - 0.5)
                if rows is not None and len(rows):
                    ends = rows[["lower", "upper"]].to_numpy()[j * len(variables) + order]
                    own.hlines(heights, *ends.T, color=MUTED if sets else colour, lw=1)
                faces = [fill(number) for number in numbers[order]] if sets else [colour]
                own.scatter(
                    values[k, j, order],
                    heights,
                    26,
                    faces,
                    marker=MARKERS[j % 8],
                    ec=INK,
                    lw=0.4,
                    zorder=3,
                    clip_on=False,
                )
            _rows(own, shortened(names) if k == 0 else [""] * len(names), measure.replace("_", " "))
        keys = [(fill(k), "o") for k in range(len(sets))] or list(
            zip(_colours(len(series)), MARKERS * len(series), strict=False)
        )
        labels = shortened(sets or series)
        # Of many times, a few show how the colours run.
        listed = np.unique(np.linspace(0, len(labels) - 1, len(labels) if sets else 8).round().astype(int))
        handles = [
            Line2D([], [], ls="", mfc=keys[k][0], marker=keys[k][1], mec=INK, mew=0.4, label=labels[k]) for k in listed
        ]
        title = (
            f"The {len(order)} most central of {len(variables):,} variables" if len(order) < len(variables) else None
        )
        _legend_above(ax, handles if sets or len(series) > 1 else [], title)
    return ax


def intervals(model: Any, ax: Axes | None = None, *, max_edges: int = 40) -> Axes:
    """Draw the strongest edges' partial correlations with their intervals, in order. An unsure edge is hollow.

    Parameters
    ----------
    model : estimator, Stability or DataFrame
        Fitted with `intervals` or `fdr`, or the result of `sparseggm.stability` or `sparseggm.edge_tests`.
    ax : matplotlib.axes.Axes or None, default=None
        None makes a new figure.
    max_edges : int, default=40
        The most to draw. Beyond 100, they are not named.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sparseggm import SparseGGM, datasets
    >>> model = SparseGGM(intervals="wald").fit(datasets.us_macro().drop(columns="quarter"))
    >>> ax = intervals(model, max_edges=10)
    """
    table = model if isinstance(model, pd.DataFrame) else model.edges if hasattr(model, "dropping") else model.edges()
    if not {"partial_correlation", "lower", "upper"} <= set(table):
        raise ValueError("These edges have no intervals. Fit with intervals='test', or use sparseggm.stability.")
    table = table[table["partial_correlation"] != 0].reset_index(drop=True)
    strongest = table["partial_correlation"].abs().nlargest(_positive(max_edges, "max_edges")).index
    edges = table.loc[strongest].sort_values("partial_correlation", ascending=False, kind="stable")
    values, is_unsure, heights = edges["partial_correlation"], unsure(edges), np.arange(len(edges))
    ax, colours = (
        axes(ax, (6.4, _REST + _ROW * np.clip(len(edges), 4, 100) * (1 if len(edges) <= 100 else 0.35))),
        np.where(values > 0, POSITIVE, NEGATIVE),
    )
    names, size = _edge_names(edges) if len(edges) <= 100 else [], 22 if len(edges) <= 100 else 6
    with fonts_for(names):
        ax.hlines(heights, edges["lower"], edges["upper"], colors=list(colours), lw=1.2, alpha=0.6)
        if len(edges):
            ax.scatter(values, heights, size, np.where(is_unsure, "white", colours), ec=list(colours), zorder=3)
        _rows(ax, names, "partial correlation")
        ax.set_ylim(max(len(edges), 1) - 0.4, -0.6)
        reasons = " or ".join(why for why, rows in doubts(edges).items() if rows.any())
        hollow = Line2D([], [], ls="", marker="o", ms=5, mfc="white", mec=INK, label=f"unsure: {reasons}")
        title = f"The strongest {len(edges):,} of {len(table):,}" if len(edges) < len(table) else None
        _legend_above(ax, [hollow] * bool(reasons), title if len(table) else "No edges")
    return ax


def stability(result: Any, ax: Axes | None = None, *, measures: Sequence[str] | None = None) -> Axes:
    """Draw how well subsamples agree with the whole data as more cases are dropped (Epskamp and others 2018).

    A line is the median correlation, and its band reaches down to what 95% of the subsamples exceed. The CS coefficient
    is the largest share up to which the band stays above 0.7. A subsample that gave no network counts as 0.

    Parameters
    ----------
    result : Stability
        From `sparseggm.stability`.
    ax : matplotlib.axes.Axes or None, default=None
        None makes a new figure.
    measures : sequence of str or None, default=None
        Some of those in `result.cs`. None is all.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> import sparseggm as sg
    >>> X = np.random.default_rng(0).standard_normal((300, 4)).cumsum(axis=1)
    >>> sg.plot.stability(sg.stability(X, n_resamples=20, drop=[0.5])).get_xlabel()
    'cases dropped'
    """
    if not len(getattr(result, "dropping", ())):
        raise ValueError("This plot needs the result of sparseggm.stability, with some shares in drop.")
    known = list(result.cs.index)
    measures = [measures] if isinstance(measures, str) else measures or known
    if not set(measures) <= set(known):
        raise ValueError(f"measures must be among {', '.join(known)}, not {list(measures)!r}.")
    ax, table = axes(ax, (7.2, 4)), result.dropping.fillna({"correlation": 0.0})
    for k, measure in enumerate(measures):
        by_share = table[table["measure"] == measure].groupby("dropped")["correlation"]
        shares, middle, low = [0, *by_share.groups], [1, *by_share.median()], [1, *by_share.quantile(0.05, "higher")]
        label = f"{measure.replace('_', ' ')} (CS = {result.cs[measure]:g})"
        ax.plot(shares, middle, color=SERIES[k % 8], marker=MARKERS[k % 8], ms=4, label=label)
        ax.fill_between(shares, low, middle, color=SERIES[k % 8], alpha=0.13, lw=0)
    ax.axhline(0.7, color=MUTED, lw=0.8, ls=":")
    ax.set(
        xlabel="cases dropped", ylabel="correlation with the whole data's values", ylim=(min(ax.get_ylim()[0], 0), 1.03)
    )
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(frameon=False, fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    open_frame(ax)
    return ax


def _positive(number: int, name: str) -> int:
    if number < 1:
        raise ValueError(f"{name} must be 1 or more, not {number!r}.")
    return number


def _colours(number: int) -> list[Any]:
    return list(SERIES[:number]) if number <= 8 else list(colormaps["viridis"](np.linspace(0, 1, number)))


def _edge_names(edges: pd.DataFrame) -> list[str]:
    ends = shortened([*edges["source"], *edges["target"]], 24)
    names = []
    for k, edge in enumerate(edges.to_dict("records")):
        places = [f"{axis} {shortened([edge[axis]])[0]}" for axis in ("time", "group") if axis in edge]
        places = [place for place in places if place != f"time {EVERY_TIME}"]
        later = f" {edge['lag']} later" if edge.get("lag") else ""
        names.append(", ".join([f"{ends[k]} – {ends[len(edges) + k]}{later}", *places]))
    return names


def _rows(ax: Axes, names: list[str], label: str) -> None:
    """A named row each, from the top, and a line at zero."""
    ax.set_yticks(range(len(names)), names, size=np.clip(0.95 * points_of(ax)[1] / max(len(names), 1), 4, 8.5))
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.set_xlabel(label, size=9)
    ax.axvline(0, color=MUTED, lw=0.6)
    ax.grid(axis="y", color=FAINT, lw=0.4)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    ax.tick_params(axis="x", labelsize=8)
    ax.tick_params(axis="y", length=0)
    ax.set_axisbelow(True)
    ax.spines[["top", "right", "left"]].set_visible(False)


def _legend_above(ax: Axes, handles: list[Line2D], title: str | None) -> None:
    if handles or title:
        longest = max((len(str(handle.get_label())) for handle in handles), default=1)
        n_columns = max(int(1.15 * points_of(ax)[0] / (4.4 * longest + 22)), 1)
        style = {"frameon": False, "fontsize": 8, "title_fontsize": 8, "handletextpad": 0.1, "columnspacing": 0.8}
        ax.legend(handles=handles, title=title, ncols=n_columns, loc="lower center", bbox_to_anchor=(0.5, 1), **style)
