"""Newton's method for small tied models, compiled as a whole.

At this size a call from Python costs more than factorising Θ. So the band is ignored, the Hessian is explicit,
and the iteration never leaves its kernel. What it cannot certify goes on to the general `newton`.
"""

from dataclasses import replace

import numpy as np

from sparseggm.core.information import hessian_workspace, write_hessian
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.likelihood import Evaluation
from sparseggm.core.pattern import Entries
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.linalg.lasso import SPARE_ROWS, cholesky, nearest_slope, solve_lasso
from sparseggm.runtime.jit import kernel, subroutine

MAX_STEPS = 40
_LARGEST_SIDE = 64
_MOST_CELLS = 700
# By self-concordance, a whole step with a squared length below this keeps Θ positive definite and is a descent.
_SAFE_STEP = 0.4


def accepts(problem: Problem) -> bool:
    pattern, band = problem.pattern, problem.band
    is_small = (
        isinstance(problem.likelihood, JointLikelihood) and pattern.ties is not None and band.size <= _LARGEST_SIDE
    )
    return is_small and problem.is_lasso and len(pattern.table.rows) <= _MOST_CELLS


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    pattern, side = problem.pattern, problem.band.size
    parameters = problem.diagonal_guess() if start is None else pattern.parameters(start.cells, start.values)
    n = len(parameters)
    matrices, table = np.empty((2, side, side)), np.empty((2 * n + SPARE_ROWS + 6, n))
    workspace = table, np.empty((2, n), np.int64), hessian_workspace(side, pattern.table)
    n_steps, accuracy = 0, tol
    while True:
        taken, log_det = _iterate(
            pattern.table, problem.statistics, *problem.slopes, parameters, accuracy, matrices, *workspace
        )
        if log_det == -np.inf:
            return None if start is None else solve(problem, None, tol)
        dual = problem.band.from_dense(matrices[0]) - problem.likelihood.covariance
        solution = problem.certify(parameters, Evaluation(float(problem.statistics @ parameters) - log_det, dual))
        n_steps, accuracy = n_steps + taken, accuracy / 100
        if solution.gap <= tol or n_steps >= MAX_STEPS:
            return replace(solution, n_iter=n_steps)


@kernel
def _iterate(
    entries: Entries,
    statistics: Array,
    above: Array,
    below: Array,
    parameters: Array,
    accuracy: float,
    matrices: Array,
    table: Array,
    integers: Array,
    products: Array,
) -> tuple[int, float]:
    """Improve `parameters` until about `accuracy` is left to gain, and leave Θ⁻¹ in the first of `matrices`.

    Returns the number of steps and logdet Θ, which is -inf if the method broke down.
    """
    rows, columns, factors, starts = entries
    covariance, L, chosen = matrices[0], matrices[1], integers[0]
    descent, residual, ups, downs, x, before = table[0], table[1], table[2], table[3], table[4], table[5]
    n, length, square, objective = 0, 1.0, np.inf, np.inf
    for n_steps in range(MAX_STEPS):
        while True:
            for a in range(n):
                parameters[chosen[a]] = x[a] if length == 1 else before[a] + length * (x[a] - before[a])
            log_det = _factorise(entries, parameters, L)
            value = -log_det
            for k in range(len(parameters)):
                value += statistics[k] * parameters[k] + below[k] * abs(parameters[k])
            if n == 0 or length * length * square < _SAFE_STEP or value < objective - 0.1 * length * square:
                break
            length *= 0.7
        if not log_det > -np.inf:
            return n_steps, -np.inf
        _invert(L, covariance)
        # The next step's square is about the square of the last one's.
        if square * square < accuracy or n_steps == MAX_STEPS - 1:
            break

        n, objective = 0, value
        for k in range(len(parameters)):
            gradient = statistics[k]
            for c in range(starts[k], starts[k + 1]):
                gradient -= 2 * factors[c] * covariance[rows[c], columns[c]]
            chosen[n], descent[n], residual[n], ups[n], downs[n] = k, -gradient, -gradient, above[k], below[k]
            x[n] = before[n] = parameters[k]
            n += parameters[k] != 0 or not -below[k] < -gradient < above[k]
        H = table[6 : 6 + n]
        write_hessian(covariance, entries, chosen, H, products)
        kkt_violation = 0.0
        for a in range(n):
            kkt_violation += (descent[a] - nearest_slope(x[a], descent[a], ups[a], downs[a])) ** 2 / H[a, a]
        # Solving more finely than Newton's own error, or than was asked, would be wasted.
        fineness = 0.03 * min(max(kkt_violation * kkt_violation, accuracy), 1.0)
        if not solve_lasso(H, residual, ups, downs, x, fineness, table[6 + n :], integers[1]):
            return n_steps, -np.inf
        length, square = 1.0, 0.0
        for a in range(n):
            square += (x[a] - before[a]) * (descent[a] - residual[a])
        if not square < np.inf:
            return n_steps, -np.inf
    return n_steps, log_det


@subroutine
def _factorise(entries: Entries, parameters: Array, L: Array) -> float:
    """Write the Cholesky factor of Θ(β), and return logdet Θ."""
    rows, columns, _, starts = entries
    for i in range(len(L)):
        for j in range(i):
            L[i, j] = 0.0
    for k in range(len(parameters)):
        for c in range(starts[k], starts[k + 1]):
            L[columns[c], rows[c]] = parameters[k]
    if not cholesky(L, len(L)):
        return -np.inf
    log_det = 0.0
    for i in range(len(L)):
        log_det -= 2 * np.log(L[i, i])
    return log_det


@subroutine
def _invert(L: Array, inverse: Array) -> None:
    """Solve LᵀΣ = L⁻¹ from the last row up. The right side is lower triangular, so only its diagonal counts."""
    n = len(L)
    for i in range(n - 1, -1, -1):
        row = inverse[i]
        for j in range(n - 1, i - 1, -1):
            total, other = L[i, i] if i == j else 0.0, inverse[j]
            for k in range(np.uint64(i + 1), np.uint64(n)):
                total -= L[k, i] * other[k]
            row[j] = other[i] = total * L[i, i]
