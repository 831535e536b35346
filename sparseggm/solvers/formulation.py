"""The problem in CVXPY: the definition to which the native solvers are held."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sparseggm.core.couplings import Norms, Trace
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory

# The most by which the returned matrix may break a user's constraint, relative to its largest entry.
FEASIBILITY = 1e-8


class Formulation:
    """The CVXPY program, in parameters x = β / unit that put Θ on the correlation scale."""

    def __init__(self, problem: Problem, budget: float | None) -> None:
        import cvxpy as cp

        self.problem, pattern, band = problem, problem.pattern, problem.band
        require_memory(400 * band.size**2, f"The conic form of {band.size:,} variables")
        variances = np.zeros(band.shape)
        band.diagonal(variances)[:] = band.diagonal(problem.covariance)
        deviations = np.sqrt(band.diagonal(pattern.scatter(pattern.gather(variances) / pattern.counts))).ravel()
        self.unit = pattern.counts / pattern.gather(band.outer(deviations))
        self.x = cp.Variable(len(self.unit))

        labels = band.to_dense(pattern.labels, outside=len(self.unit)).ravel()
        entries = np.flatnonzero(labels < len(self.unit))

        def matrix(scale: Array) -> Any:
            values = self.unit[labels[entries]] * np.outer(scale, scale).ravel()[entries]
            basis = sparse.csr_array((values, (entries, labels[entries])), shape=(len(labels), len(self.unit)))
            return cp.reshape(basis @ self.x, (band.size, band.size), order="C")

        objective = (problem.statistics * self.unit) @ self.x
        scaled, second = matrix(deviations), problem.second
        self.links: list[Any] = []
        if isinstance(second, Norms):
            self.z = cp.Variable(len(second.groups))
            self.links = [second.matrix(pattern) @ cp.multiply(self.unit, self.x) == self.z]
            objective += second.expression(self.z)
        elif second is not None:
            low_rank = self._low_rank()
            objective += second.strength * cp.trace(low_rank) - cp.sum(
                cp.multiply(band.to_dense(problem.covariance), low_rank)
            )
            scaled -= cp.multiply(np.outer(deviations, deviations), low_rank)
        if problem.shares is None:
            objective -= cp.log_det(scaled)
        else:
            for share, block in zip(problem.shares, np.split(np.arange(band.size), band.n_times), strict=True):
                objective -= share * cp.log_det(scaled[np.ix_(block, block)])
        weights = pattern.parameter_weights * self.unit
        penalised = np.flatnonzero(weights)
        self.extra = [] if problem.constraints is None else list(problem.constraints(matrix(np.ones(band.size))))
        self.spending = []
        if len(penalised) and budget is not None:
            self.spending = [weights[penalised] @ cp.abs(self.x[penalised]) <= budget]
        elif len(penalised) and problem.alpha > 0:
            objective += (problem.alpha * weights[penalised]) @ cp.abs(self.x[penalised])
        signs = [self.x[~pattern.on_diagonal] <= 0] if problem.non_negative and band.size > 1 else []
        self.program = cp.Problem(cp.Minimize(objective), self.links + self.spending + signs + self.extra)
        if not self.program.is_dcp():
            raise ValueError("The extra constraints must be convex by CVXPY's rules.")

    def _low_rank(self) -> Any:
        """The block-diagonal L of the hidden variables."""
        import cvxpy as cp

        if self.problem.constraints is not None:
            raise ValueError("Extra constraints cannot be combined with hidden variables.")
        (n_blocks, p, _), times = Trace.shape(self.problem.pattern), np.arange(self.problem.band.n_times)
        self.blocks = [cp.Variable((p, p), symmetric=True) for _ in range(n_blocks)]
        self.links = [block >> 0 for block in self.blocks]
        return sum(cp.kron(np.diag(times == t), self.blocks[t % n_blocks]) for t in times)

    def read(self, accuracy: float) -> Solution:
        """Clean the solver's point and certify it."""
        problem, pattern = self.problem, self.problem.pattern
        if self.spending:
            problem = problem.at(max(float(self.spending[0].dual_value), 0.0))
        raw = np.array(self.x.value)
        tilted, offset = self._with_multipliers(problem)
        parameters = np.where(pattern.on_diagonal | (np.abs(raw) > accuracy), raw * self.unit, 0.0)
        # The solver's own Θ⁻¹ gives the gradient. A parameter is zero if a proximal step would leave it there.
        rough = self._certify(tilted, parameters)
        if np.isfinite(rough.objective):
            shares = 1.0 if problem.shares is None else problem.shares[:, None, None]
            pull = (
                pattern.gather(shares * rough.factor().covariance)
                - tilted.statistics
                + pattern.counts * raw / self.unit
            )
            if isinstance(problem.second, Norms):
                pull -= problem.second.matrix(pattern).T @ rough.multiplier
            above, below = tilted.slopes
            parameters[(-below < pull) & (pull < above)] = 0.0
        if problem.non_negative:
            parameters[~pattern.on_diagonal & (parameters > 0)] = 0.0

        # An edge that is just about to enter passes that test, and is then best left out.
        sparser = np.where(pattern.on_diagonal | (np.abs(raw) > 100 * accuracy), parameters, 0.0)
        parameters = min(sparser, parameters, key=lambda each: self._certify(tilted, each).objective)

        solution = replace(self._certify(problem, parameters), n_iter=int(self.program.solver_stats.num_iters or 0))
        if not self.extra or np.isinf(solution.objective):
            return solution
        relaxed = self._certify(tilted, parameters)
        parameters = pattern.parameters(solution.cells, solution.values)
        self.x.value = parameters / self.unit
        violation = max(np.max(constraint.violation()) for constraint in self.extra)
        self.x.value = raw
        feasible = violation <= FEASIBILITY * np.abs(parameters).max()
        gap = abs(solution.objective - (relaxed.objective - relaxed.gap + offset))
        return replace(solution, gap=gap if feasible else np.inf)

    def _certify(self, problem: Problem, parameters: Array) -> Solution:
        second = problem.second
        if isinstance(second, Norms):
            point = self.z.value + self.links[0].dual_value
            z = second.prox(point, 1.0)
            return problem.certify_coupled(parameters, z, point - z)
        if second is not None:
            pairs = zip(self.blocks, self.links, strict=True)
            return problem.certify_coupled(
                parameters, np.array([nearest_semidefinite(L.value - link.dual_value) for L, link in pairs])
            )
        return problem.certify_coupled(parameters, np.empty(0))

    def _with_multipliers(self, problem: Problem) -> tuple[Problem, float]:
        """A problem and a constant that bound this one from below, without the user's constraints.

        Each constraint times its multiplier is convex, so its tangent lies below it; that tilts S.
        """
        import cvxpy as cp

        terms = []
        for constraint in self.extra:
            multiplier = np.reshape(constraint.dual_value, constraint.shape)
            if isinstance(constraint, cp.constraints.Inequality):
                multiplier = np.maximum(multiplier, 0.0)
            elif isinstance(constraint, cp.constraints.PSD):
                multiplier = -nearest_semidefinite(multiplier)
            elif not isinstance(constraint, cp.constraints.Equality):
                raise ValueError("Write each extra constraint with <=, >=, ==, << or >>.")
            terms.append(cp.sum(cp.multiply(multiplier, constraint.expr)))
        if not terms:
            return problem, 0.0
        lagrangian = cp.sum(terms)
        gradient = sparse.csr_array(lagrangian.grad[self.x]).toarray().ravel()
        tilt = problem.pattern.scatter(gradient / self.unit / problem.pattern.counts)
        return replace(problem, covariance=problem.covariance + tilt), float(lagrangian.value - gradient @ self.x.value)


def nearest_semidefinite(matrix: Array) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return (eigenvectors * np.maximum(eigenvalues, 0.0)) @ eigenvectors.T
