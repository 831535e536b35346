"""Translate between the user's words for a cell and its row and column."""

from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from sparseggm.linalg.band import Array, Band


class Addresses:
    """Names belong to the variables, or else to every row of the matrix. Integers are always positions."""

    def __init__(self, band: Band, names: Sequence[Hashable] | None, stationary: bool) -> None:
        self.band, self.stationary = band, stationary
        self.names = [] if names is None else list(names)
        self.names_variables = band.n_times > 1 and len(self.names) == band.n_variables

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.names)}

    def position(self, key: Any, count: int) -> int:
        """The number, below `count`, of a name or an integer."""
        if isinstance(key, Integral):
            if not 0 <= int(key) < count:
                raise ValueError(f"Unknown variable {key}: positions run from 0 to {count - 1}.")
            return int(key)
        if not self.names:
            raise ValueError(f"Unknown variable {key!r}: the data have no names, so give positions.")
        if not isinstance(key, Hashable) or self._positions.get(key, count) >= count:
            similar = get_close_matches(str(key), map(str, self.names), n=1)
            raise ValueError(f"Unknown variable {key!r}." + (f" Did you mean {similar[0]!r}?" if similar else ""))
        return self._positions[key]

    def pairs(self, pairs: Iterable[Sequence[Any]]) -> tuple[Array, Array]:
        """The rows and columns of all the cells that these pairs stand for."""
        found = [cell for pair in pairs for cell in self._cells(pair)]
        rows, columns = np.array(found, dtype=np.int64).reshape(-1, 2).T
        return rows, columns

    def _cells(self, pair: Any) -> list[tuple[int, int]]:
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) not in (2, 3):
            raise ValueError(f"Expected a pair (a, b) or (a, b, lag), but got {pair!r}.")
        p, n_times = self.band.n_variables, self.band.n_times
        first, second, *rest = pair
        by_name = self.names_variables and not all(isinstance(end, Integral | tuple | list) for end in pair)
        if not rest and not by_name:
            return [(self._row(first), self._row(second))]
        lag = rest[0] if rest else 0
        if not isinstance(lag, Integral) or not 0 <= int(lag) < n_times:
            raise ValueError(f"The lag of {tuple(pair)!r} must be a whole number from 0 to {n_times - 1}.")
        row, column = self.position(first, p), self.position(second, p) + int(lag) * p
        return [(row + t * p, column + t * p) for t in range(1 if self.stationary else n_times - int(lag))]

    def _row(self, node: Any) -> int:
        if isinstance(node, tuple | list) and self.band.n_times > 1:
            variable, time = node
            if not isinstance(time, Integral) or not 0 <= int(time) < self.band.n_times:
                raise ValueError(f"The time of {node!r} must be a position from 0 to {self.band.n_times - 1}.")
            return int(time) * self.band.n_variables + self.position(variable, self.band.n_variables)
        return self.position(node, self.band.size)

    def describe(self, rows: Array, columns: Array) -> str:
        """The first few cells in words."""
        shown = [
            f"({self._name(row)}, {self._name(column)})" for row, column in zip(rows[:4], columns[:4], strict=True)
        ]
        return ", ".join(shown) + (f" and {len(rows) - 4} more" if len(rows) > 4 else "")

    def _name(self, row: int) -> str:
        if self.names_variables:
            time, variable = divmod(row, self.band.n_variables)
            return f"{self.names[variable]} at time {time}"
        return str(self.names[row] if self.names else row)
