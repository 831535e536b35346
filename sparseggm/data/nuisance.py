"""Find what a time course holds besides its dynamics: shared time means, trends, levels and noisy times.

Each would pass for edges if it stayed in. Each test allows for autocorrelation, which would pass for any of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr

from sparseggm.data.centring import Centring, own_lines
from sparseggm.data.observations import Observations, means_by, sums_by
from sparseggm.linalg.band import Array

# Taking out what is not there costs a few degrees of freedom; leaving in what is there costs false edges.
_SIGNIFICANCE = 0.02
# Levels slow a fit down and widen its errors, so they need more evidence.
_LEVELS_SIGNIFICANCE = 0.001
# Centring fewer series than this on each other would take out most of what they have to say.
FEWEST_SHARING = 3
_NOISY_VARIANCE = 2.25
# A shorter series' own line would take its persistence with it.
_SHORTEST_OWN_TREND = 15


@dataclass(frozen=True, eq=False)
class Nuisance:
    """What to take out besides the means. `trends` has a flag for each column of the data's `elapsed`."""

    trends: tuple[bool, ...] = ()
    # As in `Trend`.
    ridges: Array | None = None
    levels: bool = False
    noisy_times: bool = False


def find(data: Observations, order: int, residuals: Callable[[str, Nuisance], Array]) -> tuple[str, Nuisance]:
    """A kind of centring and what else to take out, from the `residuals` that any such pair leaves."""
    assert data.elapsed is not None
    values = residuals("variable", Nuisance())
    move_together = has_time_means(data, values)
    # Means that lie on a line are taken as one, since a forecast can continue it.
    is_line = move_together and not has_time_means(data, residuals("variable", Nuisance((True, False))))
    center, cells = "variable", data.batch
    if move_together and not is_line:
        center, cells, values = "time", cells_of(data)[0], residuals("time", Nuisance())
    over_time, over_segments = (data.elapsed - means_by(cells, data.elapsed, cells.max() + 1)[cells]).T
    trends = is_line or has_trend(data, values, over_time), has_trend(data, values, over_segments)
    found = Nuisance(trends, noisy_times=True)
    values = residuals(center, found)
    ridges = np.array([own_trend_ridges(data, values, column) for column in data.elapsed.T])
    if np.isfinite(ridges).any():
        found = replace(found, trends=tuple(np.isfinite(ridges).any(axis=1) | found.trends), ridges=ridges)
        values = residuals(center, found)
    return center, replace(found, levels=has_levels(data, values, order))


def cells_of(data: Observations) -> tuple[Array, Array]:
    """Each row's batch and time as one label, and how many rows with values share it."""
    cells = data.batch * len(data.layout.times) + data.time
    return cells, np.bincount(cells, ~np.isnan(data.values).all(axis=1))[cells]


def has_time_means(data: Observations, residuals: Array) -> bool:
    """Whether the series move together: an analysis of variance of each variable's own innovations."""
    cells, sizes = cells_of(data)
    if np.median(sizes) < FEWEST_SHARING:
        return False
    count = cells.max() + 1
    persistence = autocorrelation(data, residuals - means_by(cells, residuals, count)[cells])
    innovations = np.where(data.follows[:, None], residuals - persistence * data.previous(residuals), residuals)
    p_values = []
    for rows in (data.follows, ~data.follows):  # A series' first value has a variance of its own.
        values, seen = np.nan_to_num(innovations[rows]), np.isfinite(innovations[rows])
        counts, sums = sums_by(cells[rows], seen, count), sums_by(cells[rows], values, count)
        between, n_means = (sums**2 / np.maximum(counts, 1)).sum(axis=0), (counts > 0).sum(axis=0)
        within, n_left = np.maximum((values**2).sum(axis=0) - between, 1e-300), seen.sum(axis=0) - n_means
        p_values.append(fdtrc(n_means, n_left, between / np.maximum(n_means, 1) * n_left / within))
    return _any_significant(np.concatenate(p_values), _SIGNIFICANCE)


def has_trend(data: Observations, residuals: Array, elapsed: Array) -> bool:
    """Whether a slope in `elapsed`, centred like the residuals, survives the transform of Prais and Winsten (1954)."""
    seen = np.isfinite(residuals)
    ramp = np.where(seen, elapsed[:, None], np.nan)
    if not (np.nansum(ramp**2, axis=0) > 1e-12 * len(data)).all():
        return False
    persistence = autocorrelation(
        data, residuals - ramp * np.nansum(ramp * residuals, axis=0) / np.nansum(ramp**2, axis=0)
    )
    x, y = _whitened(data, persistence, len(data), ramp, residuals)
    return _any_significant(2 * ndtr(-np.abs(_t_statistics(x, y))), _SIGNIFICANCE)


def own_trend_ridges(data: Observations, residuals: Array, elapsed: Array) -> Array:
    """For each variable, the ridge that makes a replicate's own slope its best linear prediction (Henderson 1975).

    All are infinite unless an analysis of variance shows that the replicates' slopes differ.
    """
    count, length, p = data.n_replicates, len(data) / data.n_replicates, residuals.shape[1]
    if count < 2 or length < _SHORTEST_OWN_TREND or np.ptp(elapsed) == 0:
        return np.full(p, np.inf)
    ramp = np.where(np.isfinite(residuals), elapsed[:, None], np.nan)
    ramp, within = (part - means_by(data.replicate, part, count)[data.replicate] for part in (ramp, residuals))
    persistence = autocorrelation(data, within - own_lines(within, data, elapsed, np.zeros(p)))
    x, y = _whitened(data, persistence, length, ramp, within)
    xx, xy = (sums_by(data.replicate, np.nan_to_num(x * part), count) for part in (x, y))
    between, n_slopes = (xy**2 / np.maximum(xx, 1e-300)).sum(axis=0), np.maximum((xx > 0).sum(axis=0), 1)
    n_left = np.isfinite(y).sum(axis=0) - 2 * n_slopes
    ratios = between / n_slopes * n_left / np.maximum(np.nansum(y**2, axis=0) - between, 1e-300)
    differ = (ratios > 1) & _any_significant(fdtrc(n_slopes, n_left, ratios), _LEVELS_SIGNIFICANCE)
    return np.where(differ, np.nansum(ramp**2, axis=0) / n_slopes / np.maximum(ratios - 1, 1e-9), np.inf)


def with_efficient_trend(centring: Centring, data: Observations) -> Centring:
    """The line by Prais and Winsten's least squares, and not the ordinary kind (Ng and Vogelsang 2002).

    A persistent series can end far from its ordinary line, and forecasts would then pull it back there.
    """
    assert centring.trend is not None
    residuals, trend = centring.residuals(data), centring.trend
    columns = np.column_stack([np.ones(len(data)), (data.elapsed - trend.origin) * trend.slopes.any(axis=1)])
    design = [np.where(np.isnan(residuals), np.nan, column[:, None]) for column in columns.T]
    whitened = np.nan_to_num(_whitened(data, 0.999 * autocorrelation(data, residuals), np.inf, residuals, *design))
    products = np.einsum("arp,brp->pab", whitened, whitened)
    moves = (np.linalg.pinv(products[:, 1:, 1:], hermitian=True) @ products[:, 1:, :1])[:, :, 0].T
    trend = replace(trend, slopes=trend.slopes + moves[1:])
    return replace(centring, location=centring.location + moves[0], trend=trend)


def _whitened(data: Observations, persistence: Array, length: float, *parts: Array) -> list[Array]:
    # Removing a line makes a series look less persistent than it is, and so its slope surer.
    persistence = np.minimum(persistence + (2 + 8 * np.maximum(persistence, 0)) / length, 1.0)
    first, follows = np.sqrt(1 - persistence**2), data.follows[:, None]
    return [np.where(follows, part - persistence * data.previous(part), first * part) for part in parts]


def has_levels(data: Observations, residuals: Array, order: int) -> bool:
    """Whether a replicate's older past still predicts its present, given the last `order` times.

    That is nearly the score test of a random intercept, and unlike a replicate's own mean it has no bias.
    """
    lags, filled, p = max(order, 1), np.nan_to_num(residuals), residuals.shape[1]
    first = data.first_rows[data.replicate]
    rows = np.flatnonzero((data.before >= lags) & (np.arange(len(data)) - first > lags))
    if data.n_replicates < 2 or len(rows) < 10:
        return False
    sums, counts = (np.vstack([np.zeros(p), part.cumsum(axis=0)]) for part in (filled, np.isfinite(residuals)))
    older = (sums[rows - lags] - sums[first[rows]]) / (counts[rows - lags] - counts[first[rows]] + 1)
    past = np.stack([residuals[rows - lag] for lag in range(1, lags + 1)])
    usable = np.isfinite(past).all(axis=0) & np.isfinite(residuals[rows])
    pair, past = np.stack([older, filled[rows]]) * usable, np.nan_to_num(past)
    if len(rows) > 4 * lags * p:
        design = np.hstack(list(past))
        inverse = np.linalg.pinv(design.T @ design, hermitian=True)
        pair = pair - design @ (inverse @ (design.T @ pair))
    else:
        own = (past * usable).transpose(2, 1, 0)
        pair = pair - (own @ (np.linalg.pinv(own) @ pair.T)).T
    statistics = _t_statistics(*np.where(usable, pair, np.nan))
    # Weak levels in many variables count too. The variables are not independent, so a quarter of them stand for all.
    pooled = statistics.mean() * np.sqrt(max(p / 4, 1))
    return _any_significant(ndtr(-statistics), _LEVELS_SIGNIFICANCE) or bool(ndtr(-pooled) < _LEVELS_SIGNIFICANCE)


def noise_of_times(data: Observations, residuals: Array) -> Array | None:
    """For each time, how many times its spread is that of the others, if that is much more; None if none is."""
    squares = pd.DataFrame(residuals**2)
    typical = (squares / squares.mean()).mean(axis=1).groupby(data.time).median().reindex(range(len(data.counts)))
    near = pd.concat([typical.shift(shift) for shift in (-2, -1, 1, 2)], axis=1).median(axis=1)
    ratios = (typical / np.maximum(near, typical.median())).to_numpy()
    chance = np.exp(8 / np.sqrt(np.maximum(data.counts, 1) * min(residuals.shape[1], 4)))
    noisy = (ratios > np.maximum(_NOISY_VARIANCE, chance)) & np.isfinite(ratios) & (data.counts >= FEWEST_SHARING)
    return np.sqrt(np.where(noisy, ratios, 1.0)) if noisy.any() else None


def autocorrelation(data: Observations, residuals: Array) -> Array:
    present, past = residuals[data.follows], residuals[np.flatnonzero(data.follows) - 1]
    products = present * past
    squares = np.nansum(np.where(np.isnan(products), np.nan, past**2), axis=0)
    return np.clip(np.nansum(products, axis=0) / np.maximum(squares, 1e-300), -1.0, 1.0)


def _t_statistics(x: Array, y: Array) -> Array:
    """Of the slope of each column of y on that of x, which have the same gaps."""
    xx, xy, yy = (np.nansum(first * second, axis=0) for first, second in [(x, x), (x, y), (y, y)])
    n_left = np.maximum(np.isfinite(y).sum(axis=0) - 2, 0)
    return xy * np.sqrt(n_left) / np.sqrt(np.maximum(xx * yy - xy**2, 1e-15 * xx * yy + 1e-300))


def _any_significant(p_values: Array, level: float) -> bool:
    """The global test of Simes (1986)."""
    ordered = np.sort(p_values[np.isfinite(p_values)])
    return bool((ordered * len(ordered) <= level * np.arange(1, len(ordered) + 1)).any())
