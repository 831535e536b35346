"""A series, and what a model expects of it next."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from sparseggm.data.tables import as_pandas_or_array, no_column
from sparseggm.plot.style import INK, POSITIVE, axes, multiples, open_frame
from sparseggm.plot.text import fonts_for, literal, shortened

_MOST_PANELS = 12


def forecast(
    model: Any,
    history: Any,
    ax: Axes | None = None,
    *,
    steps: int = 8,
    level: float = 0.95,
    variables: Sequence[Hashable] | None = None,
    last: int = 40,
) -> Axes:
    """Draw the end of one series, and its forecast with intervals, in a panel for each variable.

    The axis counts steps, however long each is, and names their times.

    Parameters
    ----------
    model : DynamicGGM or GraphicalVAR
        Fitted.
    history : DataFrame or array-like
        As for `model.forecast`, but of one replicate.
    ax : matplotlib.axes.Axes or None, default=None
        Several variables are its `child_axes`. None makes a new figure.
    steps : int, default=8
        How many times to forecast.
    level : float, default=0.95
        Of the intervals, which allow for the noise to come and not for error in the fit.
    variables : sequence or None, default=None
        Which to draw. None is all, if there are at most 12.
    last : int, default=40
        How many of the history's times to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sparseggm import GraphicalVAR, datasets
    >>> table = datasets.us_macro()
    >>> ax = forecast(GraphicalVAR(time="quarter").fit(table), table, variables=["gdp", "prices"])
    """
    if not hasattr(model, "forecast"):
        raise ValueError(f"{type(model).__name__} makes no forecasts. Fit a DynamicGGM or a GraphicalVAR.")
    known = list(model.network_.layout.variables)
    if variables is None and len(known) > _MOST_PANELS:
        raise ValueError(f"Choose which of the {len(known):,} variables to draw, with variables=[...].")
    names = known if variables is None else [variables] if isinstance(variables, str) else list(variables)
    if unknown := [name for name in names if name not in known]:
        raise no_column(unknown[0], known)
    if last < 1 or not names:
        raise ValueError("There must be a variable to draw, and last must be 1 or more.")
    history = as_pandas_or_array(history)
    data = model._read_new(history)
    if data.n_replicates > 1:
        raise ValueError(f"The history has {data.n_replicates:,} replicates. Give the rows of the one to draw.")
    if not isinstance(history, pd.DataFrame):
        history = np.reshape(history, np.shape(history)[-2:])
    results, layout = model.forecast(history, steps, level), data.layout
    seen = data.last_series()
    seen_times, values = [layout.times[time] for time in seen.time[-last:]], seen.values[-last:]
    if isinstance(history, pd.DataFrame):
        columns = list(model._roles.time[-max(len(layout.time_columns), 1) :])
        coming = results[0].set_index(columns).index if columns else results[0].index
        results = [table[known].to_numpy(float) for table in results]
    else:
        coming = range(len(data), len(data) + steps)
    ticks, n_columns = [*map(literal, seen_times), *map(literal, coming)], min(len(names), 3 - (len(names) == 4))
    ax = axes(ax, (max(3 * n_columns, 6), 0.5 + max(1.75 * -(-len(names) // n_columns), 2.5 * (len(names) == 1))))
    ahead = len(values) + np.arange(steps)
    with fonts_for(names, ticks):
        for own, name, title in zip(
            multiples(ax, len(names), n_columns, (34, 38)), names, shortened(names), strict=True
        ):
            mean, lower, upper = (each[:, known.index(name)] for each in results)
            own.plot(values[:, known.index(name)], color=INK, lw=1, marker=".", ms=2.5, label="observed")
            own.plot(ahead, mean, color=POSITIVE, lw=1.6, marker=".", ms=4, label="forecast")
            # Half a step more either way, so that one step has a band too.
            reach = [ahead[0] - 0.5, *ahead, ahead[-1] + 0.5]
            lower, upper = np.pad(lower, 1, "edge"), np.pad(upper, 1, "edge")
            own.fill_between(reach, lower, upper, color=POSITIVE, alpha=0.18, lw=0, label=f"{100 * level:g}% interval")
            own.set_title(title, size=9, loc="left")
            own.xaxis.set_major_locator(
                MaxNLocator(max(28 // max(map(len, ticks)) - 1, 2) if len(ticks[0]) > 3 else 6, integer=True)
            )
            own.xaxis.set_major_formatter(FuncFormatter(lambda x, _: ticks[int(x)] if 0 <= x < len(ticks) else ""))
            own.tick_params(labelsize=7.5)
            open_frame(own)
        handles = own.get_legend_handles_labels()[0]
        ax.legend(
            handles=handles,
            ncols=3,
            frameon=False,
            fontsize=8,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=2.6,
        )
    return ax
