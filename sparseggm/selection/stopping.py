"""Decide when a walk down the path has passed its criterion's minimum for good."""

import numpy as np

from sparseggm.selection.task import Fit

# In units of deviance. Noise in a criterion's curve grows with the model, and seldom reaches this.
_CLEAR_RISE, _RISE_PER_PARAMETER = 10.0, 0.5
# After a worse fit has stood for this many steps, the edges still to come are far weaker than its own.
_LONG_PLATEAU = 6


class Trail:
    """The values met so far, in units of deviance, with one point for each distinct fit."""

    def __init__(self) -> None:
        self.points: list[tuple[int, float]] = []
        self.best = 0
        self._repeats = 0

    def add(self, fit: Fit, value: float) -> bool:
        """Record a fit, and return whether it is the best so far."""
        if self.points and fit.df == self.points[-1][0] and abs(value - self.points[-1][1]) < 1e-3:
            self._repeats += 1
            return False
        self._repeats = 0
        self.points.append((fit.df, value))
        if len(self.points) == 1 or value < self.points[self.best][1]:
            self.best = len(self.points) - 1
        return self.best == len(self.points) - 1

    def is_settled(self, patience: int = 3) -> bool:
        """Whether the curve has risen clearly for `patience` steps, with no sign of turning.

        Among strongly correlated variables it rises at first, because the first edges are shrunk almost to
        nothing. There each new parameter costs less than the one before; among false edges it costs more.
        """
        if self._repeats >= _LONG_PLATEAU and self.best < len(self.points) - 1:
            return True
        if len(self.points) - 1 - self.best < patience:
            return False
        sizes, values = np.array(self.points[-3:]).T
        if np.isinf(values).any():
            return True
        costs = np.diff(values) / np.maximum(np.diff(sizes), 1)
        risen = values[-1] - self.points[self.best][1] > _CLEAR_RISE + _RISE_PER_PARAMETER * self.points[self.best][0]
        may_turn = costs[-1] < 0.7 * costs[-2]
        return bool(risen and costs[-1] > 0 and not may_turn)
