"""Parts of the data, for folds, subsamples and resamples.

They are sets of whole replicates where there are enough. Otherwise a stationary model's folds are contiguous blocks of
time, and its resamples are made of windows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from sparseggm.data.design import Design
from sparseggm.data.nuisance import Nuisance
from sparseggm.data.observations import Observations, ranges, zero_filled
from sparseggm.data.windows import WindowDesign
from sparseggm.linalg.band import Array
from sparseggm.selection.task import Task
from sparseggm.selection.tuning import UndefinedCriterionError

# With fewer replicates than this in a batch, a stationary model is resampled over time.
_ENOUGH_REPLICATES = 5
# A bootstrap of fewer replicates than this is too rough, if it can draw windows instead.
_ENOUGH_TO_RESAMPLE = 20


@dataclass(frozen=True)
class Units(ABC):
    """What is drawn."""

    task: Task
    data: Observations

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

    def __len__(self) -> int:
        return len(self._labels()[0])


class Replicates(Units):
    """They are drawn within each batch and group."""

    @property
    def name(self) -> str:
        return "rows" if len(self) == len(self.data) else "replicates"

    def _labels(self) -> tuple[Array, Array | None]:
        data = self.data
        return data.strata, None if data.cluster is None else data.cluster[data.first_rows[:-1]]

    def _order(self) -> Array:
        """As if at random, and whatever the table's own order or units; but serial rows stay with their neighbours."""
        if self.task.screening.is_serial:
            return super()._order()
        residuals = zero_filled(self.task.moments.centring.residuals(self.data))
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
        """Drawn with replacement, and as many as the data are worth."""
        members = (np.flatnonzero(self.data.strata == stratum) for stratum in np.unique(self.data.strata))
        worth = 1 / self.task.screening.design_effect
        return self.take(np.concatenate([rng.choice(each, int(np.ceil(worth * len(each)))) for each in members]))


class Times(Units):
    """A unit is one position along every replicate. Series break where the chosen positions are not neighbours."""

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


@dataclass(frozen=True)
class Windows:
    """Each time with the `order` before it, as a series of its own: the pairs bootstrap (Gonçalves and Kilian 2004).

    The innovations are uncorrelated, so windows can be drawn as if independent, and no transition is broken.
    """

    task: Task
    ends: Array
    # How many independent windows they are worth, after the means and covariates.
    count: int
    name: ClassVar[str] = "transitions"

    @classmethod
    def of(cls, task: Task) -> "Windows":
        data, centring = task.observations("The bootstrap"), task.moments.centring
        design, plain = as_residuals(task.design, data, centring.residuals(data) * centring.scale)
        ends = np.flatnonzero((data.before >= design.n_given) & ~np.isnan(data.values).all(axis=1))
        return cls(replace(task, design=replace(design, center="variable"), data=plain), ends, round(task.moments.n))

    def __len__(self) -> int:
        return self.count

    def subsample(self, share: float, rng: np.random.Generator) -> Observations:
        return self._take(rng.choice(self.ends, int(share * len(self.ends)), replace=False))

    def resample(self, rng: np.random.Generator) -> Observations:
        return self._take(rng.choice(self.ends, self.count))

    def _take(self, ends: Array) -> Observations:
        order = self.task.design.n_given
        rows = ranges(np.sort(ends) - order, np.full(len(ends), order + 1))
        return replace(
            self.task.observations("The bootstrap").take(rows), follows=np.arange(len(rows)) % (order + 1) > 0
        )


def as_residuals(design: Design, data: Observations, residuals: Array) -> tuple[Design, Observations]:
    """The design and the data once batches, covariates, trends and transforms are out, so that rows can be mixed."""
    if isinstance(design, WindowDesign):
        design = replace(design, nuisance=Nuisance(levels=design.nuisance.levels))
    layout = replace(data.layout, batches=(None,), covariates=())
    plain = replace(data, values=residuals, layout=layout, batch=0 * data.batch, covariates=None)
    return design if design.uses_ranks else replace(design, margins="gaussian"), plain


def resampled_units(task: Task) -> Replicates | Windows:
    """What the bootstrap draws."""
    units, design = units_of(task, "The bootstrap"), task.design
    if isinstance(units, Replicates):
        # Only whole replicates show how unsure their own levels are.
        are_few = isinstance(design, WindowDesign) and not design.nuisance.levels and len(units) < _ENOUGH_TO_RESAMPLE
        return Windows.of(task) if are_few else units
    if not isinstance(design, WindowDesign):
        raise ValueError(
            f"With the joint likelihood, the bootstrap needs {_ENOUGH_REPLICATES} replicates in each batch. "
            "Use likelihood='conditional'."
        )
    return Windows.of(task)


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
