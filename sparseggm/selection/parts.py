"""Parts of the data, for folds, subsamples and resamples.

They are sets of whole replicates where there are enough, and otherwise contiguous blocks of time, which only a
stationary model can use.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from sparseggm.data.observations import Observations, ranges
from sparseggm.linalg.band import Array
from sparseggm.selection.task import Task
from sparseggm.selection.tuning import UndefinedCriterionError

# With fewer replicates than this in a batch, a stationary model is resampled over time.
_ENOUGH_REPLICATES = 5


@dataclass(frozen=True)
class Units(ABC):
    """What is drawn."""

    task: Task
    data: Observations
    name: ClassVar[str]

    def folds(self, cv: Any) -> list[tuple[Observations, Observations]]:
        """The training and held-out parts, for a number of folds or a scikit-learn splitter."""
        from sklearn.model_selection import check_cv

        labels, clusters = self._labels()
        splits = self.splits(int(cv)) if isinstance(cv, Integral) else check_cv(cv).split(labels, labels, clusters)
        return [(self.take(train), self.take(test)) for train, test in splits]

    def splits(self, n_folds: int) -> list[tuple[Array, Array]]:
        (labels, clusters), order = self._labels(), self._order()
        splits = self._splitter(n_folds).split(order, labels[order], None if clusters is None else clusters[order])
        return [(np.sort(order[train]), np.sort(order[test])) for train, test in splits]

    def _order(self) -> Array:
        """The order in which units are cut into folds."""
        return np.arange(len(self))

    @abstractmethod
    def _labels(self) -> tuple[Array, Array | None]:
        """Each unit's stratum, and any cluster that must stay whole."""

    @abstractmethod
    def _splitter(self, n_folds: int) -> Any: ...

    @abstractmethod
    def take(self, units: Array) -> Observations: ...

    @abstractmethod
    def subsample(self, share: float, rng: np.random.Generator) -> Observations:
        """Drawn without replacement."""

    @abstractmethod
    def resample(self, rng: np.random.Generator) -> Observations:
        """As large as the data, and drawn with replacement."""

    def __len__(self) -> int:
        return len(self._labels()[0])


class Replicates(Units):
    """They are drawn within each batch and group."""

    name = "replicates"

    def _labels(self) -> tuple[Array, Array | None]:
        data = self.data
        return data.strata, None if data.cluster is None else data.cluster[data.first_rows[:-1]]

    def _order(self) -> Array:
        """As if at random, and whatever the table's own order or units; but serial rows stay with their neighbours."""
        if self.task.screening.is_serial:
            return super()._order()
        residuals = np.nan_to_num(self.task.moments.centring.residuals(self.data), copy=False)
        cubes = np.einsum("ij,ij,ij->i", residuals, residuals, residuals)
        sizes = np.abs(np.bincount(self.data.replicate, cubes))
        return np.argsort(np.sin(1e3 * sizes / max(sizes.mean(), 1e-300)), kind="stable")

    def _splitter(self, n_folds: int) -> Any:
        from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

        strata, clusters = self._labels()
        if clusters is not None and np.ptp(clusters):
            return GroupKFold(min(n_folds, len(np.unique(clusters))))
        if self.task.moments.centring.by_time and (fewest := np.unique(strata, return_counts=True)[1].min()) > 2:
            return StratifiedKFold(min(n_folds, fewest))
        return KFold(min(n_folds, len(strata)))

    def take(self, units: Array) -> Observations:
        return self.data.replicates(np.asarray(units))

    def subsample(self, share: float, rng: np.random.Generator) -> Observations:
        strata = self.data.strata * self.task.moments.centring.by_time
        members = (np.flatnonzero(strata == stratum) for stratum in np.unique(strata))
        return self.take(np.concatenate([rng.permutation(each)[: int(share * len(each))] for each in members]))

    def resample(self, rng: np.random.Generator) -> Observations:
        chosen = np.arange(len(self))
        for stratum in np.unique(self.data.strata):
            members = np.flatnonzero(self.data.strata == stratum)
            chosen[members] = rng.choice(members, len(members))
        return self.take(chosen)


class Times(Units):
    """A unit is one position along every replicate. Series break where the chosen positions are not neighbours."""

    name = "blocks of time"

    def _labels(self) -> tuple[Array, Array | None]:
        return np.zeros(np.diff(self.data.first_rows).max()), None

    def _splitter(self, n_folds: int) -> Any:
        from sklearn.model_selection import KFold

        return KFold(min(n_folds, len(self) // (2 * (self.task.problem.band.order + 1))))

    def take(self, units: Array) -> Observations:
        starts = self.data.first_rows
        rows = starts[:-1, None] + np.asarray(units)
        return self.data.take(rows[rows < starts[1:, None]])

    def subsample(self, share: float, rng: np.random.Generator) -> Observations:
        # A window that wraps round, so that every time is equally likely to be left out.
        return self.take(np.sort((rng.integers(len(self)) + np.arange(int(share * len(self)))) % len(self)))

    def resample(self, rng: np.random.Generator) -> Observations:
        """Moving blocks (Künsch 1989). Each join breaks `order` transitions, so blocks grow with the length's root."""
        n_times = len(self)
        length = min(int(np.ceil(np.sqrt(n_times * (self.task.problem.band.order + 1)))), n_times // 2)
        starts = rng.integers(n_times - length + 1, size=-(-n_times // length))
        return self.take(ranges(starts, np.full(len(starts), length))[:n_times])


def units_of(task: Task, purpose: str) -> Units:
    data, pattern, by_time = task.observations(purpose), task.problem.pattern, task.moments.centring.by_time
    fewest = np.unique(data.strata * by_time, return_counts=True)[1].min()
    shortest = 4 * (pattern.band.order + 1)
    if fewest < _ENOUGH_REPLICATES and pattern.is_stationary and len(times := Times(task, data)) >= shortest:
        return times
    if fewest < 2 + by_time:
        raise UndefinedCriterionError(
            f"{purpose} needs at least {2 + by_time} replicates in each batch, or a stationary model with at least "
            f"{shortest} times. Use criterion='ebic'."
        )
    return Replicates(task, data)
