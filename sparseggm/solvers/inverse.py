"""With no penalty and no structure, Θ is the inverse of S."""

import numpy as np

from sparseggm.core.box import box_around
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.factor import Factor


def accepts(problem: Problem) -> bool:
    pattern = problem.pattern
    if problem.alpha > 0 or problem.non_negative or pattern.ties is not None or pattern.band.order > 0:
        return False
    return problem.is_lasso and (pattern.weights is None or bool(np.isfinite(pattern.weights).all()))


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    problem.refuse_if_degenerate()
    try:
        precision = Factor(problem.band, problem.covariance).covariance
    except np.linalg.LinAlgError:
        return None
    box = box_around(*problem.dense_dual(), links=None)
    cells = np.flatnonzero(np.triu(precision))
    return problem.certify_untied(box, *problem.band.positions(cells), precision.ravel()[cells], box.centre.copy())
