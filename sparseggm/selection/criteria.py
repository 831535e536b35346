"""Criteria in closed form. Each is a function of one fit, and smaller is better.

A tied class counts once. A parameter that holds at several times is seen n times at each of them, and that
count takes the place of n in BIC, which therefore makes sense for one long series too.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from sparseggm.core.information import hessian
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
    share = 1.0 if task.sample is None else task.sample.share_of_times
    return fit.n * share * fit.loss + fit.df * float(np.log(fit.n * share * n_times).mean())


def ebic(task: Task, fit: Fit, gamma: float = 0.5) -> float:
    """Foygel and Drton's extended BIC. A stationary model chooses among the edges of one time's variables."""
    pattern = task.problem.pattern
    n_nodes = pattern.band.n_variables if pattern.is_stationary else pattern.band.size
    return bic(task, fit) + 4 * gamma * fit.n_edges * float(np.log(n_nodes))


def icomp(task: Task, fit: Fit) -> float:
    """Bozdogan's information complexity, on the standardised scale whatever the penalty's scale."""
    solution, pattern = fit.solution, task.problem.pattern
    root = _inverse_root(task, fit)
    if root is None:
        return np.inf
    units = np.ones(len(root))
    if not task.recipe.standardize:
        deviations = task.recipe.standard_deviations(pattern.band.diagonal(fit.moments.covariance))
        units = pattern.band.outer(np.broadcast_to(deviations, pattern.band.shape[:2])).ravel()[solution.cells]
    # The factor 2/n of the inverse Fisher information cancels between the two terms.
    trace = np.einsum("ij,ij->j", root, root) @ units**2
    log_det = 2 * np.log(root.diagonal() * units).sum()
    return fit.n * fit.loss + float(len(root) * np.log(trace / len(root)) - log_det)


def klcv(task: Task, fit: Fit) -> float:
    """Leave-one-out cross-validation to first order, after Vujačić, Abbruzzo and Wit.

    Leaving out replicate r moves the non-zero parameters by H⁻¹(g_r - ḡ) / (n - 1), where g_r sums x_r x_rᵀ
    over each parameter's cells. The Hessian H is exact, so ties need no approximation.
    """
    sample, solution, pattern = task.sample, fit.solution, task.problem.pattern
    assert sample is not None
    root = _inverse_root(task, fit)
    if root is None:
        return np.inf
    residuals = fit.moments.centring.residuals(sample)
    if sample.n_missing:
        residuals = complete(pattern.band, solution.strips(), residuals).residuals
    n = len(sample)
    residuals = residuals.reshape(n, -1) * np.sqrt(n / fit.n)
    cells, owners = pattern.entries(solution.cells)
    rows, columns = pattern.band.positions(cells)
    products = np.array([np.bincount(owners, x[rows] * x[columns] * (1 + (rows != columns))) for x in residuals])
    spread = (products - products.mean(axis=0)) @ root.T
    # A replicate lies further from the mean of the others than from the mean that includes it.
    n_means = len(np.unique(sample.batches)) * fit.moments.centring.by_time
    stretch = n / (n - n_means)
    trace = fit.loss + solution.log_det
    surplus = (stretch**2 * fit.n / n - 1) * trace
    return (fit.loss + surplus + stretch**3 * np.vdot(spread, spread) / (n * (n - 1))) / 2


def _inverse_root(task: Task, fit: Fit) -> Array | None:
    """L⁻¹, where L Lᵀ is the Hessian in the non-zero parameters; None if it is singular."""
    solution = fit.solution
    if len(solution.cells) > MOST_PARAMETERS:
        raise UndefinedCriterionError(
            f"ICOMP and KLCV take up to {MOST_PARAMETERS:,} non-zero parameters. Use 'ebic' or 'cv'."
        )
    H = hessian(task.problem.pattern, solution.factor(), solution.cells)
    lower, failed = lapack.dpotrf(H.T, lower=True, overwrite_a=True)
    return None if failed else lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]


CLOSED_FORM: dict[str, Criterion] = {"aic": aic, "bic": bic, "ebic": ebic, "icomp": icomp, "klcv": klcv}
