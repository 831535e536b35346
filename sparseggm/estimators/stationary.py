"""The networks of a stationary process, which one strip describes whatever the length of its series."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.core.autoregression import Autoregression
from sparseggm.core.pattern import Pattern
from sparseggm.core.precision import Precision
from sparseggm.core.solution import Solution
from sparseggm.core.var import as_strips
from sparseggm.data.density import Density
from sparseggm.data.edges import as_array
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.places import Places
from sparseggm.data.steps import insert_rows, on_steps
from sparseggm.data.times import clock_of, following_times, spacings, time_text
from sparseggm.estimators.chain import EVERY_TIME, ChainNetwork
from sparseggm.estimators.words import count
from sparseggm.linalg.band import Array, Band, Toeplitz
from sparseggm.linalg.factor import Factor
from sparseggm.runtime.memory import require_memory


class StationaryNetwork(ChainNetwork):
    """The partial correlations of an endless chain. Its matrices span as many consecutive times as the data had."""

    @property
    def band(self) -> Toeplitz:
        assert isinstance(self.solution.band, Toeplitz)
        return self.solution.band

    @property
    def span(self) -> Band:
        return self.band.over(len(self.layout.times))

    @cached_property
    def process(self) -> Autoregression:
        assert self.solution.autoregression is not None
        return self.solution.autoregression.rescaled(self.scale)

    @cached_property
    def in_data_units(self) -> Solution:
        solution, units = self.solution, self.band.outer(self.scale)
        low_rank = None if solution.low_rank is None else solution.low_rank / self.band.blocks(units, 0)
        return replace(solution, values=solution.values / units.ravel()[solution.cells], low_rank=low_rank)

    def _chain(self) -> Array:
        """The strip of the endless chain's precision, in the data's units, and without any hidden variables."""
        return self.solution.pattern.strips(self.solution.cells, self.in_data_units.values)

    @cached_property
    def sparse_part(self) -> Precision:
        require_memory(3 * self.span.n_cells, f"A matrix over {self.span.n_times:,} times")
        return Precision.from_strips(self.span, self.band.repeat(self._chain(), self.span.n_times))

    @cached_property
    def _strips(self) -> Array:
        require_memory(3 * self.span.n_cells, f"A matrix over {self.span.n_times:,} times")
        chain = self._chain() if self.solution.low_rank is None else None
        return Places(self.band.n_variables, self.band.order).series(self.process, self.span.n_times, chain)

    @cached_property
    def precision(self) -> Array:
        return self.span.to_dense(self._strips)

    @cached_property
    def covariance(self) -> Array:
        return self.span.completion(Factor(self.span, self._strips).covariance)

    @property
    def weights(self) -> Array:
        return self.span.to_dense(self.penalised.over(self.span.n_times).cell_weights, outside=np.inf)

    def strengths(self, n_blocks: int) -> Any:
        strips, cells = np.zeros(self.band.shape), self.solution.pattern.entries(self.solution.cells)[0]
        self.band.assign(strips, cells, self.solution.partial_correlations(expand=True))
        self.band.diagonal(strips)[:] = 0.0
        return Precision.from_strips(self.band.over(n_blocks), self.band.repeat(strips, n_blocks)).sparse_precision()

    @cached_property
    def location(self) -> Array:
        means = np.broadcast_to(self._mean_of_batches(), self.span.shape[:2])
        trend = self.centring.trend
        return (
            means if trend is None else means + np.outer(clock_of(self.layout) - trend.origin[0], trend.slopes[0])
        ).flatten()

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        n_times, p, _ = self.span.shape
        draws = Factor(self.span, Places(p, self.band.order).series(self.process, n_times)).sample(
            rng.standard_normal((n, n_times, p))
        )
        if (levels := self.centring.levels) is not None:
            draws += rng.multivariate_normal(np.zeros(p), levels.covariance, (n, 1)) * self.scale
        draws *= 1.0 if self.centring.noise is None else self.centring.noise[:, None]
        return self.centring.untransformed(draws + self.location.reshape(n_times, p))

    def matched(self, data: Observations) -> tuple["StationaryNetwork", Observations]:
        return self._placed(on_steps(data, self.layout, self.band.order))

    def _placed(self, data: Observations) -> tuple["StationaryNetwork", Observations]:
        """Give each row the means of the fit's latest time that is not after it, and its place along any trend."""
        known = clock_of(self.layout)
        if data.layout.is_labelled:
            times = np.maximum(np.searchsorted(known, clock_of(data.layout, self.layout) + 1e-9) - 1, 0)[data.time]
        else:
            times = np.minimum(data.time, len(known) - 1)
        placed = replace(data, time=times, layout=replace(data.layout, times=self.layout.times))
        if self.centring.trend is None or data.layout.is_labelled:
            return self, placed
        return self, self._along_trend(placed, data.time)

    def _along_trend(self, data: Observations, positions: Array) -> Observations:
        """Rows with no times start where the fit did. A shorter series could lie anywhere, so its values say where."""
        known, trend = clock_of(self.layout), self.centring.trend
        assert trend is not None
        elapsed = np.zeros((len(data), 2)) + trend.origin
        elapsed[:, 0] = positions * known[-1] / max(len(known) - 1, 1)
        data = replace(data, elapsed=elapsed)
        if np.count_nonzero(data.source >= 0) >= data.n_replicates * len(known):
            return data
        density, residuals = Density.of(self.solution, self.centring, data), self.centring.residuals(data)
        shift = trend.slopes[0] / self.scale * known[-1]
        # The deviance is quadratic in the offset, whose prior is about as wide as the fit was long.
        first, middle, last = (
            density.deviance(density.posterior(residuals - side * shift)) + 4 * (side - 0.5) ** 2
            for side in (0, 0.5, 1)
        )
        offset = 0.5 + (first - last) / (4 * (first - 2 * middle + last))
        return replace(data, elapsed=elapsed + np.array([max(offset, 0.0) * known[-1], 0.0]))

    def forecast(
        self, history: Observations, steps: int, sides: list[float]
    ) -> tuple[list[Array], list[list[Hashable]]]:
        """Each replicate goes on from its own last row."""
        history, layout = on_steps(history, self.layout, self.band.order), history.layout
        last_rows, counts = history.first_rows[1:] - 1, np.zeros(len(history), dtype=int)
        counts[last_rows] = steps
        ends, which = np.unique(history.time[last_rows], return_inverse=True)
        labels = [self._following(layout, end, steps) for end in ends]
        data = insert_rows(history, counts)
        rows = (data.first_rows[1:, None] - np.arange(steps, 0, -1)).ravel()
        # The times to come are listed after those that were seen.
        time, step = data.time.copy(), self.layout.step
        time[rows] += np.tile(np.arange(1, steps + 1), data.n_replicates)
        if layout.is_labelled:
            known, seen = clock_of(self.layout), clock_of(layout, self.layout)
            clock = np.array([_clock_after(float(seen[end]), known, step, steps) for end in ends])[which].ravel()
            assert data.elapsed is not None
            data.elapsed[rows, 0] = clock
            network, data = self._placed(data)
            data.time[rows] = np.maximum(np.searchsorted(known, clock + 1e-9) - 1, 0)
        else:
            network, data = self._placed(replace(data, time=time))
        filled = [values[rows].reshape(data.n_replicates, steps, -1) for values in network.fill(data, sides)]
        return filled, [labels[each] for each in which]

    def _following(self, layout: Layout, last: int, steps: int) -> list[Hashable]:
        """Labels for the times after one of `layout`: the fit's own while they last, if they were uneven."""
        fitted = self.layout
        if not layout.is_labelled:
            return list(range(last + 1, last + steps + 1))
        later = []
        if fitted.step is None:
            later = list(
                fitted.times[np.searchsorted(clock_of(fitted), clock_of(layout, fitted)[last] + 1e-9) :][:steps]
            )
        return later + following_times(fitted, later[-1] if later else layout.times[last], steps - len(later))

    def edges(self, expand: bool = False) -> pd.DataFrame:
        edges = super().edges(expand)
        if not expand:
            return edges
        times = np.arange(self.span.n_times)
        rows, at = np.nonzero(edges["lag"].to_numpy()[:, None] + times < len(times))
        return edges.iloc[rows].assign(time=as_array(self.block_labels)[at]).infer_objects().reset_index(drop=True)

    def pair_edges(self) -> pd.DataFrame:
        return ChainNetwork.edges(self, expand=self.solution.pattern.ties is not None)

    @staticmethod
    def _place_edges(
        pattern: Pattern, layout: Layout, sources: Array, targets: Array, n_blocks: Array | None
    ) -> dict[str, Array]:
        return {"lag": targets // pattern.band.n_variables, "time": np.full(len(sources), EVERY_TIME, dtype=object)}

    def _effects(self, sources: Array, targets: Array) -> Array:
        p, deviations = self.band.n_variables, self.centring.deviations
        assert deviations is not None
        return as_strips(np.full((p, p), np.nan), self.process.rescaled(1 / deviations).slopes)[0, sources, targets]

    def changes(self) -> pd.DataFrame:
        """There are none."""
        return pd.DataFrame(columns=["source", "target", "lag", "from_time", "to_time", "before", "after", "change"])

    def _describe_steps(self) -> str:
        facts, step = self.facts, self.layout.step
        text = f"; {count(facts.n_series, 'unbroken series')}" * (facts.n_series > sum(facts.sizes))
        if step is None or np.isinf(step):
            return super()._describe_steps() + text
        is_even = np.allclose(spacings(self.layout), 1)
        return ("" if is_even else ": a lag is the usual step, and a longer interval is a gap") + text

    def describe_centring(self) -> str:
        centring, steps = self.centring, [super().describe_centring()]
        if centring.trend is not None:
            ridges, whose = centring.trend.ridges, "a" if centring.trend.ridges is None else "each replicate's own"
            has_trend: Any = centring.trend.slopes.any(axis=1) | (
                ridges is not None and np.isfinite(ridges).any(axis=1)
            )
            along = " and ".join(name for name, has in zip(["time", "segments"], has_trend, strict=True) if has)
            steps.append(f"{whose} linear trend over {along} taken out")
        if centring.levels is not None:
            steps.append("each replicate's own level taken out as a random intercept, whose network is between_")
        if centring.noise is not None:
            noisy = [
                f"{time_text(self.layout.times[t])} ({centring.noise[t]:.1f} times)"
                for t in np.flatnonzero(centring.noise > 1)
            ]
            steps.append(f"the wider spread at time {', '.join(noisy[:6])}{', ...' * (len(noisy) > 6)} scaled down")
        return "; ".join(steps)

    def describe_n(self) -> list[str]:
        return [f"n = {self.facts.n:,.0f} transitions"] if self.band.order else []


class VarNetwork(StationaryNetwork):
    """The effects of the past, and the network of what is left."""

    has_effects = True

    @cached_property
    def in_data_units(self) -> Solution:
        process = self.process
        return replace(self.solution, values=as_strips(process.precision, -process.slopes).ravel()[self.solution.cells])

    def _chain(self) -> Array:
        return self.band.fold(self.process.window_precision)[None]

    def edges(self, expand: bool = False) -> pd.DataFrame:
        return _without_lagged_precision(super().edges(expand))

    def pair_edges(self) -> pd.DataFrame:
        return _without_lagged_precision(super().pair_edges())

    def describe_lagged(self, number: int) -> str:
        return f"{count(number, 'effect')} of the past"


def _without_lagged_precision(edges: pd.DataFrame) -> pd.DataFrame:
    """An effect is no entry of a precision matrix."""
    return edges.assign(precision=edges["precision"].where(edges["lag"] == 0))


def _clock_after(last: float, known: Array, step: float | None, steps: int) -> Array:
    """The clock at the next steps: the fit's later times if they were uneven, and then on by its last interval."""
    later = known[known > last + 1e-9][:steps] if step is None else known[:0]
    interval = step if step is not None and np.isfinite(step) else known[-1] - known[-2] if len(known) > 1 else 1.0
    return np.append(later, (later[-1] if len(later) else last) + interval * np.arange(1, steps - len(later) + 1))
