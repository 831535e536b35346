"""Forecast a series as the missing end of a longer one.

A model whose parameters or means belong to particular times forecasts within those times. A stationary one
goes on for ever: its last block alone would treat the forecast as the series' end, where the tied
precision describes other dynamics, so the chain is extended until its far end no longer matters.
"""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sparseggm.data.missing import complete
from sparseggm.data.sample import Sample
from sparseggm.data.tables import Panel, tidy
from sparseggm.data.times import following_times
from sparseggm.estimators.network import Network
from sparseggm.linalg.band import Array

_FIRST_HORIZON, _LAST_HORIZON = 32, 4096


def forecast(
    network: Network, history: Sample, steps: int, level: float | None, labelled: bool
) -> tuple[list[Array], int]:
    """The mean, and with a `level` its two bounds, each of shape (replicates, steps, variables).

    Also returns how many of the fit's times the history covers, or 0 if the forecast is not tied to them.
    """
    if not isinstance(steps, Integral) or steps < 1 or not (level is None or 0 < level < 1):
        raise ValueError("steps must be a positive whole number, and level must lie between 0 and 1.")
    if history.covariates is not None:
        raise ValueError("A forecast would need the covariates' future. Add rows for those times, and use impute.")
    n_seen, fitted_times = history.values.shape[1], network.layout.times
    if network.centring.by_time or not network.declared.is_stationary:
        if labelled and history.layout.times != fitted_times[:n_seen]:
            raise ValueError(
                f"The history must start at the fit's first time, {fitted_times[0]}, and follow its times."
            )
        if n_seen + steps <= len(fitted_times):
            return _condition(network, history, steps, level), n_seen
        if not network.declared.is_stationary:
            raise ValueError(
                f"The model's parameters belong to its {len(fitted_times)} times. To go beyond them, "
                "fit stationary effects."
            )
        # Beyond the fitted times, the last time's means stand.
        location = network.centring.location
        extra = np.repeat(location[:, -1:], n_seen + steps - location.shape[1], axis=1)
        means = np.concatenate([location, extra], axis=1)
    else:
        means = None

    last, horizon = None, _FIRST_HORIZON
    while True:
        n_times = n_seen + steps + horizon
        try:
            longer = replace(network, centring=replace(network.centring, center="none")).spanning(tuple(range(n_times)))
        except ValueError:
            if last is not None:
                return last, 0
            if horizon == 0:
                raise
            horizon //= 2
            continue
        location = network.centring.location if means is None else np.pad(means, ((0, 0), (0, horizon), (0, 0)), "edge")
        result = _condition(
            replace(longer, centring=replace(network.centring, location=location)), history, steps, level
        )
        settled = last is not None and np.abs((result[0] - last[0]) / network.centring.scale).max() < 1e-8
        if settled or not _FIRST_HORIZON <= horizon < _LAST_HORIZON:
            return result, 0
        last, horizon = result, 2 * horizon


def _condition(network: Network, history: Sample, steps: int, level: float | None) -> list[Array]:
    n_seen, centring = history.values.shape[1], network.centring
    values = np.pad(history.values, ((0, 0), (0, network.band.n_times - n_seen), (0, 0)), constant_values=np.nan)
    sample = replace(history, values=values)
    completion = complete(network.band, network.solution.strips(), centring.residuals(sample))
    sides = [0.0] if level is None else [0.0, -ndtri((1 + level) / 2), ndtri((1 + level) / 2)]
    bounds = (completion.residuals + side * np.sqrt(completion.variances) for side in sides)
    return [centring.restore(bound, sample)[:, n_seen : n_seen + steps] for bound in bounds]


def forecast_table(
    network: Network, history: Panel, time: Hashable | None, steps: int, level: float | None
) -> list[pd.DataFrame]:
    """`forecast` as tidy tables. Times past those of the fit go on by the history's last step."""
    cubes, n_known = forecast(network, history.sample, steps, level, labelled=time is not None)
    times = (
        network.layout.times[n_known : n_known + steps]
        if n_known
        else following_times(history.sample.layout.times, steps)
    )
    tables = [
        tidy(cube, history.labels, "time" if time is None else time, times, network.layout.variables) for cube in cubes
    ]
    return [table.set_index("time").rename_axis(None) for table in tables] if time is None else tables
