"""Criteria that refit the model to parts of the data. Each part learns its own centring, scale and weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sparseggm.core.problem import NoOptimumError
from sparseggm.data.observations import Observations
from sparseggm.linalg.band import Array
from sparseggm.runtime.seeds import generator
from sparseggm.runtime.workers import run_each
from sparseggm.selection.fitter import PathFitter
from sparseggm.selection.parts import units_of
from sparseggm.selection.stopping import StoppingRule, Threshold
from sparseggm.selection.task import Fit, Task
from sparseggm.selection.tuning import Criterion, Scorer, Tuning

STARS_SUBSAMPLES = 20
STARS_THRESHOLD = 0.05


@dataclass
class _Part:
    """One training set on its way down the path, and what to `measure` of each of its fits."""

    training: Observations
    measure: Callable[[Fit], Any]
    fitter: PathFitter | None = None


def _advance(task: Task, tuning: Tuning, alphas: list[float], part: _Part) -> tuple[_Part, list[Any]]:
    """The part's measure at each alpha; None where its fit fails."""
    try:
        part.fitter = part.fitter or PathFitter(task.on(part.training), tuning)
    except NoOptimumError:
        return part, len(alphas) * [None]
    fits = (fit for _, fit in part.fitter.estimates(alphas, rough=True))
    return part, [part.measure(fit) if isinstance(fit, Fit) else None for fit in fits]


def _scorer(task: Task, tuning: Tuning, parts: list[_Part], combine: Callable[[tuple[Any, ...]], float]) -> Scorer:
    def score(fits: dict[float, Fit]) -> list[float]:
        done = list(run_each(partial(_advance, task, tuning, list(fits)), parts, tuning.n_jobs, task.is_large))
        parts[:] = [part for part, _ in done]  # A process returns a copy.
        by_alpha = zip(*(measures for _, measures in done), strict=True)
        return [np.inf if any(each is None for each in measures) else combine(measures) for measures in by_alpha]

    return score


def _held_out_deviance(held_out: Observations, fit: Fit) -> float:
    return fit.task.design.held_out_deviance(fit.solution, fit.moments.centring, held_out)


def _support(fit: Fit) -> Array:
    return fit.solution.cells


@dataclass(frozen=True)
class CV(Criterion):
    """The mean held-out negative log-likelihood of a replicate (Stone 1974)."""

    cv: Any = 5

    per_replicate, is_in_sample = True, False
    # Handing out jobs takes as long as a small fit.
    chunk = 4

    def scorer(self, task: Task, tuning: Tuning) -> Scorer:
        folds = units_of(task, "Cross-validation").folds(self.cv)
        size = sum(task.design.held_out_size(held_out) for _, held_out in folds)
        parts = [_Part(training, partial(_held_out_deviance, held_out)) for training, held_out in folds]
        return _scorer(task, tuning, parts, lambda deviances: float(sum(deviances) / size / 2))


class StARS(Criterion):
    """The instability of Liu, Roeder and Wasserman (2010): the mean of 2f(1 - f) over the possible edges."""

    measures_fit = False
    chunk = CV.chunk

    def scorer(self, task: Task, tuning: Tuning) -> Scorer:
        units, rng, problem = units_of(task, "StARS"), generator(tuning.random_state), task.problem
        share = 0.8 if len(units) <= 144 else 10 / np.sqrt(len(units))
        n_candidates = problem.pattern.n_parameters - problem.unpenalised_part().pattern.n_parameters

        def instability(supports: tuple[Array, ...]) -> float:
            frequencies = np.unique(np.concatenate(supports), return_counts=True)[1] / len(supports)
            return float(2 * frequencies @ (1 - frequencies) / max(n_candidates, 1))

        parts = [_Part(units.subsample(share, rng), _support) for _ in range(STARS_SUBSAMPLES)]
        return _scorer(task, replace(tuning, refit=False), parts, instability)

    def stopping_rule(self, task: Task) -> StoppingRule:
        return Threshold(STARS_THRESHOLD)
