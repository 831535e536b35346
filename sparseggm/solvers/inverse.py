"""With no penalty and no structure, Θ is the inverse of S."""

import numpy as np

from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.blocks import one_block
from sparseggm.linalg.factor import Factor
from sparseggm.solvers.boxes import boxes_of
from sparseggm.solvers.coordinate import certify


def accepts(problem: Problem) -> bool:
    pattern = problem.pattern
    if problem.alpha > 0 or problem.non_negative or pattern.ties is not None or pattern.band.order > 0:
        return False
    has_zeros = 2 * pattern.n_parameters < pattern.band.n_cells + pattern.band.size
    return isinstance(problem.likelihood, JointLikelihood) and problem.is_lasso and not has_zeros


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    problem.refuse_if_degenerate()
    try:
        precision = Factor(problem.band, problem.likelihood.covariance).covariance
    except np.linalg.LinAlgError:
        return None
    boxes, blocks = boxes_of(problem), one_block(problem.band.size)
    box, W = boxes.box(blocks), boxes.covariance(blocks).copy()
    cells = np.flatnonzero(np.triu(precision))
    return certify(problem, box, *problem.band.positions(cells), precision.ravel()[cells], W)
