"""Curves: along a path, and across a study."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, NullLocator

from sparseggm.plot.style import INK, MARKERS, NEGATIVE, POSITIVE, SERIES, axes, open_frame
from sparseggm.plot.text import families, literal, shortened

_MOST_NAMED = 8


def path(
    solutions: Sequence[Any], ax: Axes | None = None, *, names: Sequence[Hashable] | None = None, max_edges: int = 300
) -> Axes:
    """Draw the partial correlations of the strongest edges along a path, and name the top eight.

    Parameters
    ----------
    solutions : sequence of Solution
        From `solve_path`.
    ax : matplotlib.axes.Axes or None, default=None
        None makes a new figure.
    names : sequence or None, default=None
        Of the variables. None is the path's own, or else numbers.
    max_edges : int, default=300
        The most curves to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sparseggm import solve_path
    >>> ax = path(solve_path([[1.0, 0.5], [0.5, 1.0]]), names=["rain", "yield"])
    """
    ax = axes(ax)
    if not isinstance(solutions, Sequence) or not len(solutions):
        raise ValueError("path draws the result of solve_path. For a fitted estimator's search, use criterion.")
    band, names = solutions[0].pattern.band, getattr(solutions, "names", None) if names is None else names
    table = pd.DataFrame(
        [pd.Series(each.partial_correlations(), each.cells) for each in solutions], [each.alpha for each in solutions]
    )
    table = table.loc[:, np.not_equal(*band.positions(table.columns.to_numpy()))].fillna(0.0).sort_index()
    table = table[table.abs().max().nlargest(max_edges).index]
    alphas, rest = table.index.to_numpy(), table.iloc[:, _MOST_NAMED:].to_numpy().T
    ax.add_collection(
        LineCollection(
            [np.column_stack([alphas, curve]) for curve in rest], colors="#BBBBBB", linewidths=0.5, alpha=0.6
        )
    )
    labels = shortened(range(band.n_variables) if names is None else names, 24)
    if len(labels) not in (band.n_variables, band.size):
        raise ValueError(f"names must list the {band.n_variables} variables, and has {len(labels)}.")
    for k, (row, column) in enumerate(zip(*band.positions(table.columns[:_MOST_NAMED].to_numpy()), strict=True)):
        lag = column // band.n_variables - row // band.n_variables
        label = f"{labels[row % len(labels)]} – {labels[column % len(labels)]}"
        label += f" {lag} later" * bool(lag)
        ax.plot(alphas, table.iloc[:, k], color=SERIES[k], marker=MARKERS[k], ms=3.5, markevery=3, label=label)
    if table.shape[1]:
        ax.legend(
            frameon=False, prop={"size": 8, "family": families(labels)}, loc="center left", bbox_to_anchor=(1, 0.5)
        )
    ax.autoscale_view()
    _alpha_axis(ax, alphas, "partial correlation")
    return ax


def criterion(model: Any, ax: Axes | None = None) -> Axes:
    """Draw the criterion along a search, with the choice marked, and a curve for each strength of a second penalty.

    Parameters
    ----------
    model : estimator
        Fitted by a search, so that it has a `path_`.
    ax : matplotlib.axes.Axes or None, default=None
        None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sparseggm import SparseGGM, datasets
    >>> model = SparseGGM().fit(datasets.us_macro().drop(columns="quarter"))
    >>> criterion(model).get_ylabel()
    'EBIC'
    """
    ax, name = axes(ax), model.network_.facts.criterion
    if not hasattr(model, "path_"):
        raise ValueError("This model was fitted at one alpha, so it has no criterion curve.")
    table = model.path_[np.isfinite(model.path_[name])]
    if "strength" in table:
        for k, (strength, rows) in enumerate(table.groupby("strength")):
            ax.plot(
                rows["alpha"],
                rows[name],
                color=SERIES[k % 8],
                marker=MARKERS[k % 8],
                ms=3.5,
                label=f"strength {strength:.3g}",
            )
        table = table[table["strength"] == model.strength_]
    else:
        ax.plot(table["alpha"], table[name], color=POSITIVE, marker="o", ms=3.5)
    for chosen in table[table["alpha"] == model.alpha_].to_dict("records"):
        label = f"chosen: alpha = {model.alpha_:.3g}, {chosen['n_edges']:,.0f} edges"
        ax.plot(model.alpha_, chosen[name], "o", ms=12, mfc="none", mew=2, color=NEGATIVE, label=label)
        ax.legend(frameon=False, fontsize=8)
    _alpha_axis(ax, table["alpha"].to_numpy(), literal(name.upper()))
    return ax


def study(
    results: pd.DataFrame, ax: Axes | None = None, *, measure: str = "kl", x: str | None = None, by: str = "estimator"
) -> Axes:
    """Draw a study's means, with a standard error either way. What neither `x` nor `by` names is averaged over.

    Parameters
    ----------
    results : DataFrame
        From `sparseggm.study`.
    ax : matplotlib.axes.Axes or None, default=None
        None makes a new figure.
    measure : str, default="kl"
        The column to average.
    x : str or None, default=None
        The column along the axis. None is the sample size if that varies, and else the truth.
    by : str, default="estimator"
        The column for each of whose values a series is drawn.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import sparseggm as sg
    >>> chain = sg.simulate.ground_truth(sg.simulate.named_graph("chain", 6), r=0.6, random_state=0)
    >>> results = sg.study({"chain": chain}, [50, 500], {"default": sg.SparseGGM()}, n_repeats=2)
    >>> sg.plot.study(results, measure="f1").get_xlabel()
    'sample size'
    """
    ax, x = axes(ax), x or ("n" if results["n"].nunique() > 1 else "truth")
    numeric, levels = results[x].dtype.kind in "if", results[x].drop_duplicates().tolist()
    for k, (name, rows) in enumerate(series := results.groupby(by, sort=False)):
        summary = rows.groupby(x)[measure].agg(["mean", "sem"])
        places = (
            summary.index
            if numeric
            else np.array([levels.index(level) for level in summary.index]) + 0.6 * ((k + 0.5) / len(series) - 0.5)
        )
        label = literal(name) + (f" ({failed} failed)" if (failed := rows[measure].isna().sum()) else "")
        ax.errorbar(
            places,
            summary["mean"],
            summary["sem"],
            color=SERIES[k % 8],
            marker=MARKERS[k % 8],
            ls="-" if numeric else "",
            capsize=2,
            label=label,
        )
    if numeric and min(levels) > 0 and max(levels) > 8 * min(levels):
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xticks(levels if numeric else range(len(levels)), shortened(levels), family=families(levels))
    titles = {"kl": "KL divergence", "f1": "F1", "mcc": "Matthews correlation", "n": "sample size"}
    ax.set(xlabel=titles.get(x, literal(x)), ylabel=titles.get(measure, literal(measure)))
    ax.legend(frameon=False, prop={"size": 8, "family": families(results[by].unique())}, labelcolor=INK)
    open_frame(ax)
    return ax


def _alpha_axis(ax: Axes, alphas: Any, label: str) -> None:
    ax.set(
        xscale="log" if len(alphas) and alphas.min() > 0 else "linear",
        xlabel="alpha (denser to the right)",
        ylabel=label,
    )
    if ax.get_xscale() == "log" and alphas.max() < 100 * alphas.min():
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_inverted(True)
    open_frame(ax)
