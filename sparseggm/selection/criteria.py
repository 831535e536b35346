"""Criteria in closed form. Each is a function of one fit, and smaller is better.

A tied class counts once. A parameter that holds at several times is seen n times at each of them, and that
count takes the place of n in BIC, which therefore makes sense for one long series too.
"""

from collections.abc import Callable

import numpy as np

from sparseggm.core.couplings import Norms
from sparseggm.core.information import inverse_root
from sparseggm.data.missing import complete
from sparseggm.linalg.band import Array
from sparseggm.selection.task import Fit, Task

Criterion = Callable[[Task, Fit], float]

# ICOMP and KLCV invert a matrix of this side.
MOST_PARAMETERS = 12_000


class UndefinedCriterionError(ValueError):
    """The criterion has no meaning for these data."""


def aic(task: Task, fit: Fit) -> float:
    return fit.n * fit.loss + 2 * fit.df


def bic(task: Task, fit: Fit) -> float:
    pattern, n_times = task.problem.pattern, np.ones(1)
    if pattern.ties is not None:
        n_times = pattern.n_times_seen[pattern.labels.ravel()[fit.solution.cells]]
    return fit.n * fit.loss + fit.df * float(np.log(fit.n * n_times).mean())


def ebic(task: Task, fit: Fit, gamma: float = 0.5) -> float:
    """Foygel and Drton's extended BIC, which charges for each choice of an edge.

    A stationary model, or a group penalty, chooses an edge once for all times or groups.
    """
    pattern, band, second = task.problem.pattern, task.problem.band, task.problem.second
    n_choices, n_nodes = fit.n_edges, band.n_variables if pattern.is_stationary else band.size
    if isinstance(second, Norms) and second.selects_edges:
        places = np.unique(fit.solution.cells % (band.n_variables * band.width))
        n_choices, n_nodes = len(places) - band.n_variables, band.n_variables
    return bic(task, fit) + 4 * gamma * n_choices * float(np.log(n_nodes))


def icomp(task: Task, fit: Fit) -> float:
    """Bozdogan's information complexity, on the standardised scale whatever the penalty's scale."""
    band, root = task.problem.band, _inverse_root(task, fit)
    if root is None:
        return np.inf
    units = np.ones(len(root))
    if not task.recipe.standardize:
        deviations = task.recipe.standard_deviations(band.diagonal(fit.moments.covariance))
        units[fit.solution.distinct] = band.outer(np.broadcast_to(deviations, band.shape[:2])).ravel()[
            fit.solution.cells
        ]
    # The factor 2/n of the inverse Fisher information cancels between the two terms.
    trace = np.einsum("ij,ij->j", root, root) @ units**2
    log_det = 2 * np.log(root.diagonal() * units).sum()
    return fit.n * fit.loss + float(len(root) * np.log(trace / len(root)) - log_det)


def klcv(task: Task, fit: Fit) -> float:
    """Leave-one-out cross-validation to first order, after Vujačić, Abbruzzo and Wit; in the units of "cv".

    Leaving out replicate r moves the non-zero parameters by H⁻¹(g_r - ḡ) / (n - 1), where g_r sums x_r x_rᵀ
    over each parameter's cells. The Hessian H is exact, so ties need no approximation.
    """
    sample, solution, pattern, centring = (task.sample, fit.solution, task.problem.pattern, fit.moments.centring)
    assert sample is not None
    root = _inverse_root(task, fit)
    if root is None:
        return np.inf
    n, residuals = len(sample), centring.residuals(sample)
    if sample.n_missing:
        residuals = complete(pattern.band, solution.strips(), residuals).residuals
    cells, owners = pattern.entries(solution.cells)
    (rows, columns), owners = pattern.band.positions(cells), solution.distinct[owners]
    entries = (1 + (rows != columns)) * n / fit.n
    products = np.array([np.bincount(owners, x[rows] * x[columns] * entries) for x in residuals.reshape(n, -1)])
    spread = (products - products.mean(axis=0)) @ root.T
    # A replicate lies further from the mean of the others than from the mean that includes it.
    stretch = n / (n - len(np.unique(sample.batches)) * centring.by_time)
    trace = (fit.loss + solution.log_det) * stretch**2 * fit.n / n
    optimism = stretch**3 * np.vdot(spread, spread) / (n * (n - 1))
    constant = np.broadcast_to(np.log(2 * np.pi * centring.scale**2), pattern.band.shape[:2]).sum()
    return float(trace - solution.log_det + optimism + constant) / 2


def _inverse_root(task: Task, fit: Fit) -> Array | None:
    if len(fit.solution.cells) > MOST_PARAMETERS:
        raise UndefinedCriterionError(
            f"ICOMP and KLCV take up to {MOST_PARAMETERS:,} non-zero parameters. Use 'ebic' or 'cv'."
        )
    return inverse_root(fit.solution, task.problem.shares)


CLOSED_FORM: dict[str, Criterion] = {"aic": aic, "bic": bic, "ebic": ebic, "icomp": icomp, "klcv": klcv}
