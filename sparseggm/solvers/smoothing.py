"""Newton's method for a small chain with fused edges, where persistent series make ADMM crawl.

Both penalties are sums of w|z|, with z = Aβ. Each term is rounded to √(w²z² + μ²), and μ falls toward zero. The terms'
slopes u are variables of their own, which keeps the steps long (Chan, Golub and Mulet 1999).
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from sparseggm.core.information import hessian_workspace, write_hessian
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.linalg.dense import dense_inverse, dense_log_det
from sparseggm.penalties import Fused

MAX_STEPS = 80
_MOST_PARAMETERS = 2500
_FIRST_ROUNDING, _LEAST_ROUNDING, _FALL = 1e-3, 1e-13, 0.05


def steps_worth(problem: Problem) -> float:
    """How many steps of ADMM cost as much as a fit by this method; infinite if it does not apply."""
    coupling, band = problem.coupling, problem.band
    is_fused = isinstance(coupling, Fused) and coupling.change == "edges" and not problem.non_negative
    if not (is_fused and band.order and isinstance(problem.likelihood, JointLikelihood)):
        return np.inf
    n = problem.pattern.n_parameters
    return np.inf if n > _MOST_PARAMETERS else 20 * (3e5 + n**3 / 60) / (3e5 + band.size**3 / 3)  # rough nanoseconds


def solve(problem: Problem, start: Solution, tol: float) -> Solution | None:
    model = _Smoothed(problem)
    beta, best, mu = problem.pattern.parameters(start.cells, start.values), None, _FIRST_ROUNDING
    if np.isinf(model.objective(beta, mu)):
        beta = problem.diagonal_guess()
    u = model.A @ beta / np.hypot(model.A @ beta, mu)
    for n_steps in range(1, MAX_STEPS + 1):
        if (moved := model.step(beta, u, mu)) is None:
            break
        beta, u, decrement = moved
        if decrement > mu:
            continue
        if mu <= 0.002 * tol:
            solution = model.certify(beta, u)
            best = replace(solution, n_iter=n_steps) if best is None or solution.gap < best.gap else best
            if solution.gap <= tol or mu < _LEAST_ROUNDING:
                break
        mu *= _FALL
    return best


class _Smoothed:
    """The rows of A are weighted: first one for each parameter, and then the differences."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.coupling, Fused)
        pattern, coupling, n = problem.pattern, problem.coupling, problem.pattern.n_parameters
        self.problem, self.labels = problem, problem.band.to_dense(pattern.labels, outside=n)
        self.weights = np.append(problem.slopes[0], coupling.weight * coupling.norm_weights)
        self.D = sparse.vstack([sparse.eye_array(n, format="csr"), coupling.matrix(pattern)], format="csr")
        self.A, rows = self.D.copy(), np.repeat(np.arange(len(self.weights)), np.diff(self.D.indptr))
        self.A.data *= self.weights[rows]
        self.AT = self.A.T
        # A row has up to two entries, so the penalties' Hessian is a sum over these few pairs of them.
        own, paired = np.arange(len(rows)), np.flatnonzero(np.diff(rows) == 0)
        first, second = np.concatenate([own, paired, paired + 1]), np.concatenate([own, paired + 1, paired])
        self._pairs = rows[first], self.A.data[first] * self.A.data[second]
        self._cells = self.A.indices[first] * n + self.A.indices[second]
        self.H, self._workspace = np.empty((n, n)), hessian_workspace(problem.band.size, pattern.table)

    def objective(self, beta: Array, mu: float) -> float:
        log_det = dense_log_det(np.append(beta, 0.0)[self.labels])
        return float(self.problem.statistics @ beta - log_det + np.hypot(self.A @ beta, mu).sum())

    def step(self, beta: Array, u: Array, mu: float) -> tuple[Array, Array, float] | None:
        """The next point and slopes, and the Newton decrement; None if no step helps."""
        covariance, H, z = dense_inverse(np.append(beta, 0.0)[self.labels]), self.H, self.A @ beta
        if covariance is None:
            return None
        write_hessian(covariance, self.problem.pattern.table, np.arange(len(H)), H, self._workspace)
        self.curvatures, sizes = H.diagonal().copy(), np.hypot(z, mu)
        bends = (1 - u * z / sizes) / sizes
        np.add.at(H.reshape(-1), self._cells, self._pairs[1] * bends[self._pairs[0]])
        gradient = self.problem.statistics - np.bincount(self.labels.ravel(), covariance.ravel())[: len(H)]
        gradient += self.AT @ (z / sizes)
        _, direction, failed = lapack.dposv(H.T, -gradient, lower=True, overwrite_a=True)
        if failed:
            return None
        decrement, value = float(-gradient @ direction), self.objective(beta, mu)
        u = np.clip(z / sizes + bends * (self.A @ direction), -1.0, 1.0)
        for length in 0.5 ** np.arange(30):
            if self.objective(beta + length * direction, mu) <= value - 1e-4 * length * decrement + 1e-13 * abs(value):
                return beta + length * direction, u, decrement
        return None

    def certify(self, beta: Array, u: Array) -> Solution:
        """A term is zero where the slack in its slope could undo its size."""
        z, n = self.D @ beta, len(beta)
        z[np.abs(z) * (abs(self.D) @ self.curvatures) < self.weights * (1 - np.abs(u))] = 0.0
        return self.problem.certify_coupled(z[:n], z[n:], (self.weights * u)[n:])
