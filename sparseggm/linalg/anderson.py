"""Anderson's acceleration of a fixed-point iteration x ← x + step(x)."""

import numpy as np

from sparseggm.linalg.band import Array


class Anderson:
    """Extrapolates from the last `memory` steps, and backs off when that makes the steps longer."""

    def __init__(self, memory: int) -> None:
        self.memory = memory
        self._gram = np.zeros((memory, memory))
        self._steps = self._targets = np.empty((memory, 0))
        self.reset()

    def reset(self) -> None:
        self._count = 0
        self._least = np.inf

    def next(self, point: Array, step: Array) -> Array:
        """The point to try after `point`, whose own step is `step`."""
        if self._steps.shape[1] != len(point):
            self._steps, self._targets = np.empty((2, self.memory, len(point)))
        square = float(step @ step)
        if self._count > 1 and not square <= 4 * self._least:
            return self.retreat()
        self._least = min(self._least, square)
        slot, used = self._count % self.memory, min(self._count + 1, self.memory)
        self._steps[slot] = step
        np.add(point, step, out=self._targets[slot])
        self._gram[slot, :used] = self._gram[:used, slot] = self._steps[:used] @ step
        self._count += 1
        gram = self._gram[:used, :used]
        weights = np.linalg.solve(gram + np.diag(1e-9 * gram.diagonal() + 1e-300), np.ones(used))
        return weights / weights.sum() @ self._targets[:used]

    @property
    def can_retreat(self) -> bool:
        return self._count > 0

    def retreat(self) -> Array:
        """Forget the history, and return where the last accepted step led without extrapolation."""
        target = self._targets[(self._count - 1) % self.memory].copy()
        self.reset()
        return target
