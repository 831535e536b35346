"""Criteria in closed form. A tied class of parameters counts once."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparseggm.core.information import inverse_root
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.linalg.dense import dense_log_det
from sparseggm.selection.task import Fit, Task
from sparseggm.selection.tuning import Criterion, UndefinedCriterionError

# ICOMP and KLCV invert a matrix of this side.
MOST_PARAMETERS = 12_000


class AIC(Criterion):
    """Akaike (1974)."""

    def value(self, fit: Fit) -> float:
        return fit.deviance + 2 * (fit.df + fit.surcharge)


class BIC(Criterion):
    """Schwarz (1978). A parameter that holds at several times is seen n times at each of them."""

    def value(self, fit: Fit) -> float:
        pattern, n_times = fit.task.problem.pattern, np.ones(1)
        if pattern.ties is not None:
            n_times = pattern.n_times_seen[pattern.labels.ravel()[fit.solution.cells]]
        return fit.deviance + (fit.df + fit.surcharge) * float(np.log(fit.n * n_times).mean())


@dataclass(frozen=True)
class EBIC(BIC):
    """The extended BIC of Foygel and Drton (2010), which charges for each choice of an edge.

    A stationary model, or a group penalty, chooses an edge once for all times or groups.
    """

    gamma: float = 0.5

    def __str__(self) -> str:
        return f"EBIC (gamma = {self.gamma:g})"

    def value(self, fit: Fit) -> float:
        problem, band = fit.task.problem, fit.problem.band
        n_choices, n_nodes = fit.n_edges, band.n_variables if problem.pattern.is_stationary else band.size
        if problem.coupling is not None and problem.coupling.selects_edges:
            places = np.unique(fit.solution.cells % (band.n_variables * band.width))
            n_choices, n_nodes = len(places) - band.n_variables, band.n_variables
        own_lags = 0.0
        if band.n_times == 1 and band.order:
            # An own lag is a choice among many only while few variables have one.
            rows, columns = band.positions(fit.solution.cells)
            n_own, n_possible = (
                int(np.sum((rows != columns) & (rows == columns % band.n_variables))),
                band.width - band.size,
            )
            n_choices, own_lags = n_choices - n_own, 2 * math.log(math.comb(n_possible, min(n_own, n_possible // 2)))
        return super().value(fit) + 4 * self.gamma * ((n_choices + fit.surcharge) * float(np.log(n_nodes)) + own_lags)


class _UsesInformation(Criterion):
    def check(self, task: Task) -> None:
        if (coupling := task.problem.coupling) is not None and not coupling.has_information:
            raise UndefinedCriterionError(f"{self} has no form for hidden variables. Use 'ebic' or 'cv'.")
        super().check(task)

    def _inverse_root(self, fit: Fit) -> Array | None:
        if len(fit.solution.cells) > MOST_PARAMETERS:
            raise UndefinedCriterionError(
                f"{self} takes up to {MOST_PARAMETERS:,} non-zero parameters. Use 'ebic' or 'cv'."
            )
        return inverse_root(fit.moments.likelihood.information(fit.solution), fit.solution)


class ICOMP(_UsesInformation):
    """The information complexity of Bozdogan (2000), on the standardised scale whatever the penalty's scale."""

    def value(self, fit: Fit) -> float:
        band, design, solution = fit.problem.band, fit.task.design, fit.solution
        if (root := self._inverse_root(fit)) is None:
            return np.inf
        units = np.ones(len(root))
        if not design.standardize:
            deviations = design.standard_deviations(band.diagonal(fit.moments.likelihood.covariance))
            units[solution.distinct] = band.outer(np.broadcast_to(deviations, band.shape[:2])).ravel()[solution.cells]
        # The factor 2/n of the inverse Fisher information cancels between the two terms.
        trace = np.einsum("ij,ij->j", root, root) @ units**2
        log_det = 2 * np.log(root.diagonal() * units).sum()
        return fit.deviance + float(len(root) * np.log(trace / len(root)) - log_det)


class KLCV(_UsesInformation):
    """Leave-one-out cross-validation to first order, after Vujačić, Abbruzzo and Wit (2015).

    Leaving out replicate r moves the non-zero parameters by H⁻¹(g_r - ḡ) / (n - 1), where g_r is the gradient of its
    own loss. The Hessian H is exact, so ties need no approximation.
    """

    per_replicate = True

    def check(self, task: Task) -> None:
        data = task.observations("KLCV")
        if data.layout.groups:
            raise UndefinedCriterionError("KLCV has no form for several groups. Use 'cv' or 'ebic'.")
        if _free_replicates(task) < 3:
            raise UndefinedCriterionError(
                "KLCV leaves out one replicate at a time, and there are too few. Use 'cv' or 'ebic'."
            )
        super().check(task)

    def value(self, fit: Fit) -> float:
        if (root := self._inverse_root(fit)) is None:
            return np.inf
        data = fit.task.observations("KLCV")
        scores = fit.task.design.scores(data, fit.moments, fit.solution)
        spread, n, log_det = (scores - scores.mean(axis=0)) @ root.T, len(scores), _log_det(fit.solution)
        # A replicate lies further from the mean of the others than from the mean that includes it.
        stretch = n / _free_replicates(fit.task)
        trace = (fit.loss + log_det) * stretch**2 * fit.moments.n / fit.task.design.size(data)
        optimism = stretch**3 * np.vdot(spread, spread) / (n * (n - 1))
        constant = np.broadcast_to(np.log(2 * np.pi * fit.moments.centring.scale**2), fit.problem.band.shape[:2]).sum()
        return float(trace - log_det + optimism + constant) / 2


def _log_det(solution: Solution) -> float:
    process = solution.autoregression
    return solution.log_det if process is None else dense_log_det(process.precision)


def _free_replicates(task: Task) -> int:
    """The replicates, less one for each batch that has its own mean at each time."""
    data = task.observations("KLCV")
    return data.n_replicates - len(np.unique(data.batch)) * task.moments.centring.by_time


@dataclass(frozen=True)
class FromFunction(Criterion):
    """A user's function of a fit."""

    function: Callable[[Fit], float]

    @property
    def name(self) -> str:
        name = getattr(self.function, "__name__", "")
        return name if name.isidentifier() and name not in ("alpha", "n_edges", "df") else "criterion"

    def check(self, task: Task) -> None:
        """Where it applies is the user's business."""

    def value(self, fit: Fit) -> float:
        return float(self.function(fit))
