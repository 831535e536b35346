"""The network of a time course that was fitted at all its times at once."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from sparseggm.core.autoregression import Autoregression
from sparseggm.core.pattern import Pattern
from sparseggm.data.centring import CENTRES
from sparseggm.data.edges import as_array
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.times import following_times, spacings, time_text
from sparseggm.estimators.changes import changes_between
from sparseggm.estimators.network import Network, labels_of_blocks
from sparseggm.estimators.words import count
from sparseggm.linalg.band import Array, Band, Toeplitz

EVERY_TIME = "all"
_FIRST_HORIZON, _LAST_HORIZON = 32, 4096


class ChainNetwork(Network):
    """A block for each time."""

    block_name: ClassVar[str | None] = "time"
    unit_name = "replicate"
    graph_type = "MultiDiGraph"

    @property
    def _belongs_to_its_times(self) -> bool:
        return self.centring.by_time or not self.declared.is_stationary

    @cached_property
    def process(self) -> Autoregression:
        """In the data's units: that of an endless chain with these blocks."""
        band = Toeplitz(self.band.n_variables, 1, self.band.order)
        if self.declared.is_stationary:
            with suppress(np.linalg.LinAlgError):
                return Autoregression.of_chain(band, self.in_data_units.strips()[0])
        raise AttributeError("This joint fit describes no stationary process. Fit with likelihood='conditional'.")

    def matched(self, data: Observations) -> tuple[Network, Observations]:
        times = self.layout.times
        if data.layout.is_labelled and self._belongs_to_its_times:
            positions = pd.Index(list(times)).get_indexer(list(data.layout.times))
            if (positions < 0).any():
                raise ValueError(f"The fit has no time {data.layout.times[positions.argmin()]}.")
            return self, data.at_every_time(times, positions)
        n_times = len(data.layout.times)
        if n_times != len(times) and (self._belongs_to_its_times or n_times <= self.band.order):
            raise ValueError(
                f"The model was fitted to {len(times)} times, and these data have {n_times}. Another length needs a "
                "stationary model that was not centred within each time, and more times than its order."
            )
        return self._spanning(n_times), data.at_every_time(data.layout.times)

    def _spanning(self, n_times: int) -> "ChainNetwork":
        """This stationary network over so many times. Beyond the fitted ones, the last time's means stand."""
        band, location = self.band, self.centring.location
        if n_times == band.n_times:
            return self
        longer = Band(band.n_variables, n_times, band.order)
        fitted, strips = self.solution.strips(), np.zeros(longer.shape)
        for lag in range(band.order + 1):
            longer.blocks(strips, lag)[:] = band.blocks(fitted, lag)[0]
        cells = np.flatnonzero(np.triu(strips))
        matrix = {"cells": cells, "values": strips.ravel()[cells], "low_rank": None, "classes": None}
        solution = replace(self.solution, pattern=Pattern(longer), **matrix)  # type: ignore[arg-type]
        if np.isinf(solution.log_det):
            raise ValueError(f"The fitted chain is not stable enough to extend to {n_times} times.")
        if self.centring.by_time:
            location = location[:, np.minimum(np.arange(n_times), band.n_times - 1)]
        return replace(self, solution=solution, centring=replace(self.centring, location=location))

    def forecast(
        self, history: Observations, steps: int, sides: list[float]
    ) -> tuple[list[Array], list[list[Hashable]]]:
        """As `fill`, in the shape (replicates, steps, variables), and each replicate's labels for those steps.

        A forecast is the missing end of a longer series. In a stationary model the last block would treat it as
        the series' end, where the tied precision describes other dynamics, so the chain is extended until its far
        end no longer matters.
        """
        seen, fitted = history.layout.times, self.layout.times
        history = history.last_series()
        if self._belongs_to_its_times:
            if history.layout.is_labelled and seen != fitted[: len(seen)]:
                raise ValueError(f"The history must start at the fit's first time, {fitted[0]}, and follow its times.")
            if len(seen) + steps <= len(fitted):
                return self._continue(history, steps, sides), history.n_replicates * [list(fitted[len(seen) :][:steps])]
            if not self.declared.is_stationary:
                raise ValueError(
                    f"The model's parameters belong to its {len(fitted)} times. "
                    "To go beyond them, fit stationary effects."
                )
        labels = history.n_replicates * [following_times(history.layout, seen[-1], steps)]
        last, horizon = None, _FIRST_HORIZON
        while True:
            try:
                longer = self._spanning(len(seen) + steps + horizon)
            except ValueError:
                if last is not None:
                    return last, labels
                if horizon == 0:
                    raise
                horizon //= 2
                continue
            result = longer._continue(history, steps, sides)
            settled = last is not None and np.abs((result[0] - last[0]) / self.centring.scale).max() < 1e-8
            if settled or not _FIRST_HORIZON <= horizon < _LAST_HORIZON:
                return result, labels
            last, horizon = result, 2 * horizon

    def _continue(self, history: Observations, steps: int, sides: list[float]) -> list[Array]:
        n_seen, shape = len(history.layout.times), (history.n_replicates, *self.band.shape[:2])
        filled = self.fill(history.at_every_time(tuple(range(self.band.n_times))), sides)
        return [rows.reshape(shape)[:, n_seen : n_seen + steps] for rows in filled]

    @staticmethod
    def _place_edges(
        pattern: Pattern, layout: Layout, sources: Array, targets: Array, n_blocks: Array | None
    ) -> dict[str, Array]:
        blocks = sources // pattern.band.n_variables
        times, lags = as_array(labels_of_blocks(layout))[blocks], targets // pattern.band.n_variables - blocks
        if n_blocks is not None:
            everywhere = (n_blocks == pattern.band.n_times - lags) & ((n_blocks > 1) | pattern.is_stationary)
            times = np.where(everywhere, EVERY_TIME, times)
        return {"lag": lags, "time": times}

    def pair_edges(self) -> pd.DataFrame:
        edges = super().pair_edges()
        if not self.declared.is_stationary:
            return edges
        return edges.drop_duplicates(["source", "target", "lag"], ignore_index=True).assign(time=EVERY_TIME)

    def changes(self) -> pd.DataFrame:
        return changes_between(self, np.arange(self.band.n_times - 1), np.arange(1, self.band.n_times))

    def describe_data(self) -> list[tuple[str, str]]:
        labels = [time_text(time) for time in self.layout.times]
        text = ", ".join(labels if len(labels) <= 12 else [*labels[:3], "...", labels[-1]])
        return [*super().describe_data(), ("Times", text + self._describe_steps())]

    def _describe_shape(self) -> str:
        return f"{super()._describe_shape()} at {count(len(self.layout.times), 'time')}"

    def _describe_steps(self) -> str:
        is_even = np.allclose(spacings(self.layout), 1)
        return "" if is_even else ": unevenly spaced, and a lag is one step however long"

    def describe_centring(self) -> str:
        return f"centred {CENTRES[self.centring.center]}"

    def describe_edges(self) -> str:
        rows, columns = self.band.positions(self.solution.cells)
        lags = (columns // self.band.n_variables - rows // self.band.n_variables)[rows != columns]
        split = f": {np.sum(lags == 0):,} within a time and {self.describe_lagged(np.sum(lags > 0))}"
        return super().describe_edges() + split * (len(lags) > 0)

    def describe_lagged(self, number: int) -> str:
        return f"{number:,} across times"
