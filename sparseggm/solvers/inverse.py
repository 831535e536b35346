"""With no penalty and no structure, Θ is the inverse of S."""

import numpy as np

from sparseggm.core.box import box_around
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.factor import Factor
from sparseggm.solvers.coordinate import certify, dual_limits


def accepts(problem: Problem) -> bool:
    pattern = problem.pattern
    if problem.alpha > 0 or problem.non_negative or pattern.ties is not None or pattern.band.order > 0:
        return False
    has_zeros = pattern.weights is not None and bool(np.isinf(pattern.weights).any())
    return isinstance(problem.likelihood, JointLikelihood) and problem.is_lasso and not has_zeros


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    problem.refuse_if_degenerate()
    try:
        precision = Factor(problem.band, problem.likelihood.covariance).covariance
    except np.linalg.LinAlgError:
        return None
    box = box_around(*dual_limits(problem), links=None)
    cells = np.flatnonzero(np.triu(precision))
    return certify(problem, box, *problem.band.positions(cells), precision.ravel()[cells], box.centre.copy())
