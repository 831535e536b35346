"""Dual block coordinate descent, for patterns without ties (Friedman, Hastie and Tibshirani 2008).

    maximise  logdet W    subject to  |W_ij - S_ij| ≤ alpha · w_ij

It first splits the variables into independent components (Witten, Friedman and Simon 2011; Mazumder and Hastie 2012).
The method is unchanged by the variables' units, so S is never rescaled.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparseggm.core.box import Box
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.precision import Precision
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array, Band
from sparseggm.linalg.blocks import Blocks
from sparseggm.runtime.jit import kernel
from sparseggm.runtime.memory import require_memory
from sparseggm.runtime.progress import SMALLEST_SLOW_SIDE, Stage, interruptible
from sparseggm.solvers.boxes import Boxes, boxes_of, split
from sparseggm.solvers.columns import Progress, Status, Workspace, descend
from sparseggm.solvers.regressions import Regressions

MAX_SWEEPS = 300
# Where this solver cannot refit a larger model, the support is near singular and Newton's method slow.
LARGEST_RESCUED = 150
# A band this many cliques long is cheaper to factorise as a band than to treat as dense.
_LONGEST_BAND = 16
_FEW_LINKS = 12
_LISTED_RELAXATION = 1.3
# How far a variable is expected to move in the first sweep, from afar and along a path.
_COLD_CHANGE, _WARM_CHANGE = 1e-2, 3e-4
# A larger W is overwritten by the next fit, to save memory, and so cannot show the path's trend.
_LARGEST_KEPT = 2**25


class Dual(NamedTuple):
    """A packed W, and the problem that it solves."""

    problem: Problem
    blocks: Blocks
    W: Array


class WarmStart(NamedTuple):
    """What one fit leaves for the next: its dual, the one before it on the same path, and its regressions."""

    last: Dual
    before: Dual | None
    regressions: Regressions


def accepts(problem: Problem) -> bool:
    band, is_joint = problem.band, isinstance(problem.likelihood, JointLikelihood)
    is_short = band.n_times <= _LONGEST_BAND * (band.order + 1)
    return is_joint and is_short and problem.is_lasso and problem.pattern.ties is None


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    """The best solution reached, or None if no start keeps W positive definite."""
    band, boxes = problem.band, boxes_of(problem)
    for box, W, warm, careful in _starting_points(problem, boxes, start.warm_start if start else None):
        variances = W[box.blocks.diagonal] = boxes.variances.copy()
        try:
            W = _completed(band, box.blocks, W)
        except np.linalg.LinAlgError:
            continue
        before = warm.last if warm and _leads_to(warm.last.problem, problem) else None
        regressions = warm.regressions if warm else Regressions.empty(variances)
        relaxation = _LISTED_RELAXATION if len(box.cells) and not careful else 1.0
        progress = Progress.expecting(box.blocks, _WARM_CHANGE if before else _COLD_CHANGE, relaxation)
        if result := _descend_until_certified(problem, box, W, regressions, progress, tol, careful):
            solution, regressions = result
            left = WarmStart(Dual(problem, box.blocks, W), before if W.size <= _LARGEST_KEPT else None, regressions)
            return replace(solution, n_iter=int(progress.n_sweeps.max()), warm_start=left)
    return None


def certify(problem: Problem, box: Box, rows: Array, columns: Array, values: Array, W: Array) -> Solution:
    """`Problem.certify` with no table of parameters, which a large model could not afford."""
    assert isinstance(problem.likelihood, JointLikelihood)
    matrix = Precision(pattern=problem.pattern, cells=problem.band.cells(rows, columns), values=values)
    return problem.solution(matrix, *problem.likelihood.loss_and_bound(box, rows, columns, values, W))


def _starting_points(
    problem: Problem, boxes: Boxes, warm: WarmStart | None
) -> Iterator[tuple[Box, Array, WarmStart | None, bool]]:
    """Values of W to try in turn, each with its box, any warm start that it came from and whether to be careful."""
    # Along a path, components only merge.
    is_whole = warm is not None and len(warm.last.blocks.bounds) == 2 and _leads_to(warm.last.problem, problem)
    links = None if is_whole else boxes.links()
    blocks = split(problem.band.size, links)
    require_memory(3 * blocks.size, f"A network that connects {blocks.sides.max():,} variables")
    box = boxes.box(blocks)
    if warm is not None:
        yield box, _predicted(problem, box, warm), warm, False
    _, greatest_ratio, mean_degree = links or boxes.links()
    # Shrinking S toward its diagonal keeps it feasible. But a very sparse optimum lies nearer the diagonal
    # itself, which is also the last resort for an indefinite S.
    feasible = 1 - 1 / greatest_ratio
    is_sparse = mean_degree < _FEW_LINKS and not len(box.cells)
    for share, careful in [(0.0 if is_sparse else feasible, False), (feasible, True), (0.0, True)]:
        if share:
            yield box, share * (boxes.covariance(blocks) if len(box.cells) else box.centre), None, careful
        else:
            yield box, np.zeros(blocks.size), None, careful


def _leads_to(earlier: Problem, later: Problem) -> bool:
    """Whether the two differ only in that alpha has fallen."""
    return earlier.likelihood is later.likelihood and earlier.pattern is later.pattern and earlier.alpha > later.alpha


def _predicted(problem: Problem, box: Box, warm: WarmStart) -> Array:
    """W on the line through its last two values, or else through the last one and S, its value at alpha = 0."""
    (last, blocks, W), before = warm.last, warm.before
    W = box.blocks.repack(W, blocks)
    fall = last.alpha - problem.alpha
    if before and _leads_to(last, problem) and fall < 2 * (before.problem.alpha - last.alpha):
        other = predicted = box.blocks.repack(before.W, before.blocks)
        share = fall / (last.alpha - before.problem.alpha)
    elif len(box.cells):  # Beyond its list, W has no reason to move toward S.
        return W if W.size > _LARGEST_KEPT else W.copy()
    else:
        other, predicted = box.centre, W if W.size > _LARGEST_KEPT else np.empty(W.size)
        share = fall / last.alpha if fall > 0 and problem.alpha > 0 else 0.0
    _blend(W, other, share, predicted)
    return predicted


@kernel
def _blend(first: Array, second: Array, share: float, out: Array) -> None:
    for i in range(len(out)):
        out[i] = first[i] + share * (second[i] - first[i])


def _completed(band: Band, blocks: Blocks, W: Array) -> Array:
    """W with its best values beyond the band, where S is unknown."""
    return blocks.pack(band.completion(band.from_dense(blocks.unpack(W)))) if band.order else W


def _descend_until_certified(
    problem: Problem, box: Box, W: Array, regressions: Regressions, progress: Progress, tol: float, careful: bool
) -> tuple[Solution, Regressions] | None:
    p = problem.band.size
    # More digits cost a small problem next to nothing.
    target, most_neighbours = tol * min(max((p / 120) ** 6, 1e-6), 1.0), 256
    while True:
        workspace = Workspace.for_neighbours(p, most_neighbours)
        status = _descend(box, W, regressions, progress, target / p, careful, workspace)
        if status == Status.INDEFINITE:
            return None
        if status == Status.OUT_OF_CAPACITY:
            if regressions.is_crowded:
                regressions = regressions.enlarged()
            else:
                most_neighbours *= 2
            continue
        solution = interruptible(p, certify, problem, box, *regressions.precision(), W)
        change = float(progress.expected.sum())
        if solution.gap <= tol or progress.n_sweeps.max() >= MAX_SWEEPS or change == 0:
            return solution, regressions
        target = change * max(0.5 * tol / solution.gap, 1e-3)


def _descend(
    box: Box, W: Array, regressions: Regressions, progress: Progress, target: float, careful: bool, workspace: Workspace
) -> Status:
    arguments, p = (box, W, regressions, progress, target, MAX_SWEEPS, careful, workspace), len(workspace.w)
    if p < SMALLEST_SLOW_SIDE:
        return descend(*arguments)
    try:
        with Stage("sweep", detail=lambda: f"{progress.n_sweeps.max() + 1:.0f}"):
            return interruptible(p, descend, *arguments)
    except KeyboardInterrupt:
        progress.n_sweeps[:] = MAX_SWEEPS  # The kernel then stops after its sweep.
        raise
