"""Pick from a path as it is fitted, and decide when no later fit could be picked."""

from typing import Protocol

import numpy as np

# In units of deviance. Noise in a criterion's curve grows with the model, and seldom reaches this.
_CLEAR_RISE, _RISE_PER_PARAMETER = 10.0, 0.5
# After a worse fit has stood for this many steps, the edges still to come are far weaker than its own.
_LONG_PLATEAU = 6
# So much deviance puts one graph beyond doubt ahead of its neighbours on a path.
CLEAR_LEAD = 200.0


class StoppingRule(Protocol):
    def add(self, df: int, value: float) -> bool:
        """Record a fit, and return whether it is the best so far."""

    def should_stop(self) -> bool: ...


class EarlyStopping:
    """Picks the least value. `scale` turns values into deviance, and `points` has one for each distinct fit."""

    def __init__(self, scale: float = 1.0, patience: int = 3) -> None:
        self.scale, self.patience = scale, patience
        self.points: list[tuple[int, float]] = []
        self.best = 0
        self._repeats = 0

    def add(self, df: int, value: float) -> bool:
        value *= self.scale
        if self.points and df == self.points[-1][0] and abs(value - self.points[-1][1]) < 1e-3:
            self._repeats += 1
            return False
        self._repeats = 0
        self.points.append((df, value))
        if len(self.points) == 1 or value < self.points[self.best][1]:
            self.best = len(self.points) - 1
        return self.best == len(self.points) - 1

    def should_stop(self) -> bool:
        """Whether the curve has risen clearly for `patience` steps, with no sign of turning.

        Among strongly correlated variables it rises at first, because the first edges are shrunk almost to
        nothing. There each new parameter costs less than the one before; among false edges it costs more.
        """
        if self._repeats >= _LONG_PLATEAU and self.best < len(self.points) - 1:
            return True
        if len(self.points) - 1 - self.best < self.patience:
            return False
        sizes, values = np.array(self.points[-3:]).T
        if np.isinf(values).any():
            return True
        costs = np.diff(values) / np.maximum(np.diff(sizes), 1)
        risen = values[-1] - self.points[self.best][1] > _CLEAR_RISE + _RISE_PER_PARAMETER * self.points[self.best][0]
        may_turn = costs[-1] < 0.7 * costs[-2]
        is_stale = len(self.points) - 1 - self.best >= 2 * self.patience and (costs > 0).all()
        return bool((risen or is_stale) and costs[-1] > 0 and not may_turn)


class Threshold:
    """Picks the last fit before the value first passes `limit`, or else the first fit."""

    def __init__(self, limit: float) -> None:
        self.limit, self._n_fits, self._passed = limit, 0, False

    def add(self, df: int, value: float) -> bool:
        self._n_fits, self._passed = self._n_fits + 1, self._passed or value > self.limit
        return self._n_fits == 1 or not self._passed

    def should_stop(self) -> bool:
        return self._passed
