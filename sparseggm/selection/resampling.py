"""Criteria that refit the model to parts of the data: cross-validation and StARS.

Parts are sets of whole replicates where there are enough, and otherwise contiguous blocks of time, which
only a stationary model can use. Each part learns its own centring, scale and adaptive weights.
"""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from sparseggm.core.problem import NoOptimumError
from sparseggm.data.sample import Sample
from sparseggm.runtime.seeds import generator
from sparseggm.runtime.workers import run_each
from sparseggm.selection.criteria import UndefinedCriterionError
from sparseggm.selection.plan import Plan
from sparseggm.selection.stages import Walker
from sparseggm.selection.task import Fit, Task, held_out_loss

STARS_SUBSAMPLES = 20
STARS_THRESHOLD = 0.05
# With fewer replicates than this in a batch, a stationary model is resampled over time.
_ENOUGH_REPLICATES = 5


def sample_of(task: Task, purpose: str) -> Sample:
    if task.sample is None:
        raise UndefinedCriterionError(f"{purpose} needs the data themselves, not only their covariance.")
    return task.sample


def splits_replicates(task: Task, purpose: str) -> bool:
    """True if parts are sets of replicates, False if they are blocks of time."""
    sample, pattern = sample_of(task, purpose), task.problem.pattern
    by_time = task.moments.centring.by_time
    fewest = min(np.unique(sample.batches, return_counts=True)[1].min() if by_time else np.inf, sample.counts.min())
    long_enough = pattern.is_stationary and pattern.band.n_times >= 4 * (pattern.band.order + 1)
    if fewest < _ENOUGH_REPLICATES and long_enough:
        return False
    if fewest < 2 + by_time:
        raise UndefinedCriterionError(
            f"{purpose} needs at least {2 + by_time} replicates in each batch, or a stationary model with at least "
            f"{4 * (pattern.band.order + 1)} times. Use criterion='ebic'."
        )
    return True


@dataclass
class _Part:
    """One training set, on its way down the path."""

    training: Sample
    held_out: Sample | None = None
    walker: Walker | None = None


def _advance(task: Task, plan: Plan, alphas: list[float], part: _Part) -> tuple[_Part, list]:
    """For each alpha the held-out loss, or without held-out data the support; None where the fit fails."""
    try:
        part.walker = part.walker or Walker(task.on(part.training), plan)
    except NoOptimumError:
        return part, len(alphas) * [None]

    def result(fit: Fit) -> Any:
        if part.held_out is None:
            return fit.solution.cells
        return held_out_loss(fit.solution, fit.moments.centring, part.held_out)

    return part, [result(fit) if isinstance(fit, Fit) else None for _, fit in part.walker.estimates(alphas, rough=True)]


class _Resampled:
    def __init__(self, task: Task, plan: Plan, parts: list[_Part]) -> None:
        self.task, self.plan, self.parts = task, plan, parts

    def _results(self, alphas: list[float]) -> list[tuple]:
        """For each alpha, every part's result."""
        done = list(
            run_each(partial(_advance, self.task, self.plan, alphas), self.parts, self.plan.n_jobs, self.task.is_large)
        )
        self.parts = [part for part, _ in done]
        return list(zip(*(results for _, results in done), strict=True))


class CrossValidation(_Resampled):
    """The mean held-out negative log-likelihood of a replicate."""

    def __init__(self, task: Task, plan: Plan) -> None:
        from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv

        sample = sample_of(task, "Cross-validation")
        by_replicate = splits_replicates(task, "Cross-validation")
        take = sample.replicates if by_replicate else sample.times
        labels = sample.batches if by_replicate else np.zeros(sample.values.shape[1])
        groups = plan.groups if by_replicate else None
        if not isinstance(plan.cv, Integral):
            splitter = check_cv(plan.cv)
        elif groups is not None:
            splitter = GroupKFold(min(plan.cv, len(np.unique(groups))))
        elif not by_replicate:
            splitter = KFold(min(plan.cv, len(labels) // (2 * (task.problem.band.order + 1))))
        elif task.moments.centring.by_time:
            splitter = StratifiedKFold(
                min(plan.cv, sample.counts.min(), np.unique(labels, return_counts=True)[1].min())
            )
        else:
            splitter = KFold(min(plan.cv, len(labels)))
        splits = list(splitter.split(labels, labels, groups))
        self.sizes = [len(held_out) for _, held_out in splits]
        super().__init__(task, plan, [_Part(take(training), take(held_out)) for training, held_out in splits])

    def __call__(self, alphas: list[float]) -> list[float]:
        return [
            np.inf if None in losses else float(np.average(losses, weights=self.sizes)) / 2
            for losses in self._results(alphas)
        ]


class Stars(_Resampled):
    """The instability of Liu, Roeder and Wasserman: the mean of 2f(1 - f) over the edges that could be chosen."""

    def __init__(self, task: Task, plan: Plan) -> None:
        sample, rng = sample_of(task, "StARS"), generator(plan.random_state)
        by_replicate = splits_replicates(task, "StARS")
        n = len(sample) if by_replicate else sample.values.shape[1]
        share = 0.8 if n <= 144 else 10 / np.sqrt(n)

        def subsample() -> Sample:
            if not by_replicate:
                # A window that wraps round, so that every time is equally likely to be left out.
                return sample.times(np.sort((rng.integers(n) + np.arange(int(share * n))) % n))
            batches = sample.batches * task.moments.centring.by_time
            members = (np.flatnonzero(batches == batch) for batch in np.unique(batches))
            return sample.replicates(
                np.concatenate([rng.permutation(each)[: int(share * len(each))] for each in members])
            )

        self.n_candidates = task.problem.pattern.n_parameters - task.problem.unpenalised_part().pattern.n_parameters
        super().__init__(task, replace(plan, refit=False), [_Part(subsample()) for _ in range(STARS_SUBSAMPLES)])

    def __call__(self, alphas: list[float]) -> list[float]:
        return [self._instability(supports) for supports in self._results(alphas)]

    def _instability(self, supports: tuple) -> float:
        if any(support is None for support in supports):
            return np.inf
        frequencies = np.unique(np.concatenate(supports), return_counts=True)[1] / len(supports)
        return float(2 * frequencies @ (1 - frequencies) / max(self.n_candidates, 1))
