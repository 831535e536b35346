"""The problem in CVXPY: the definition to which the native solvers are held."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.linalg.dense import nearest_semidefinite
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
        band.diagonal(variances)[:] = band.diagonal(problem.likelihood.covariance)
        deviations = np.sqrt(band.diagonal(pattern.scatter(pattern.gather(variances) / pattern.counts))).ravel()
        self.unit = pattern.counts / pattern.gather(band.outer(deviations))
        self.x = cp.Variable(len(self.unit))

        labels = band.to_dense(pattern.labels, outside=len(self.unit)).ravel()
        entries = np.flatnonzero(labels < len(self.unit))

        def matrix(units: Array, x: Any = self.x) -> Any:
            values = self.unit[labels[entries]] * units.ravel()[entries]
            basis = sparse.csr_array((values, (entries, labels[entries])), shape=(len(labels), len(self.unit)))
            return cp.reshape(basis @ x, units.shape, order="C")

        units = band.to_dense(band.outer(deviations), outside=1.0)
        scaled, objective, links, self.coupling = matrix(units), cp.Constant(0), list[Any](), None
        if problem.coupling is not None:
            self.coupling = problem.coupling.conic_form(pattern, cp.multiply(self.unit, self.x))
            objective, links = self.coupling.cost, self.coupling.constraints
            if self.coupling.hidden is not None:
                if problem.constraints is not None:
                    raise ValueError("Extra constraints cannot be combined with hidden variables.")
                scaled -= cp.multiply(units, self.coupling.hidden)
        loss, cones = problem.likelihood.expression(scaled, units)
        objective += loss
        weights = pattern.parameter_weights * self.unit
        penalised = np.flatnonzero(weights)
        self.extra = []
        if problem.constraints is not None:
            # The user's constraints are on a copy of x, so that the link's multiplier sums up all of theirs.
            self.copy = cp.Variable(len(self.unit))
            self.extra, self.link = (
                list(problem.constraints(matrix(np.ones(units.shape), self.copy))),
                self.x == self.copy,
            )
            links = [*links, self.link]
        self.spending = []
        if len(penalised) and budget is not None:
            self.spending = [weights[penalised] @ cp.abs(self.x[penalised]) <= budget]
        elif len(penalised) and problem.alpha > 0:
            objective += (problem.alpha * weights[penalised]) @ cp.abs(self.x[penalised])
        signs = [self.x[~pattern.on_diagonal] <= 0] if problem.non_negative and band.size > 1 else []
        self.program = cp.Problem(cp.Minimize(objective), links + cones + self.spending + signs + self.extra)
        if not self.program.is_dcp():
            raise ValueError("The extra constraints must be convex by CVXPY's rules.")

    def read(self, accuracy: float) -> Solution:
        """Clean the solver's point and certify it."""
        problem, pattern = self.problem, self.problem.pattern
        if self.spending:
            problem = problem.at(max(float(self.spending[0].dual_value), 0.0))
        raw = np.array(self.x.value)
        tilted, offset = self._with_multipliers(problem, accuracy)
        parameters = np.where(pattern.on_diagonal | (np.abs(raw) > accuracy), raw * self.unit, 0.0)
        # The solver's own Θ⁻¹ gives the gradient. A parameter is zero if a proximal step would leave it there.
        rough = self._certify(tilted, parameters)
        if (evaluation := tilted.likelihood.evaluate(rough)) is not None:
            step = pattern.gather(evaluation.dual) + pattern.counts * raw / self.unit
            if problem.coupling is not None and rough.multiplier is not None:
                step -= problem.coupling.matrix(pattern).T @ rough.multiplier
            above, below = tilted.slopes
            parameters[(-below < step) & (step < above)] = 0.0
        if problem.non_negative:
            parameters[~pattern.on_diagonal & (parameters > 0)] = 0.0

        # An edge that is just about to enter passes that test, and is then best left out.
        sparser = np.where(pattern.on_diagonal | (np.abs(raw) > 100 * accuracy), parameters, 0.0)
        parameters = min(sparser, parameters, key=lambda each: self._certify(tilted, each).objective)

        solution = replace(self._certify(problem, parameters), n_iter=int(self.program.solver_stats.num_iters or 0))
        if not self.extra or np.isinf(solution.objective):
            return solution
        relaxed = self._certify(tilted, parameters)
        parameters = solution.parameters()
        self.copy.value = parameters / self.unit
        violation = max(np.max(constraint.violation()) for constraint in self.extra)
        self.copy.value = raw
        feasible = violation <= FEASIBILITY * np.abs(parameters).max()
        gap = abs(solution.objective - (relaxed.objective - relaxed.gap + offset))
        return replace(solution, gap=gap if feasible else np.inf)

    def _certify(self, problem: Problem, parameters: Array) -> Solution:
        if self.coupling is None:
            return problem.certify(parameters)
        return problem.certify_coupled(parameters, *self.coupling.read())

    def _with_multipliers(self, problem: Problem, accuracy: float) -> tuple[Problem, float]:
        """A problem and a constant that bound this one from below, without the user's constraints.

        Each constraint times its multiplier is convex, so its tangent lies below it; that tilts S. At a
        kink only the solver knows the right tangent, and the bound is lowered by the `accuracy` that it reached.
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
        gradient, slack = np.array(self.link.dual_value), 0.0
        if (tangent := self._tangent(lagrangian)) is not None and np.allclose(tangent, gradient, atol=accuracy**0.5):
            gradient = tangent
        else:
            is_accurate = self.program.status == cp.OPTIMAL
            slack = (
                10 * accuracy * (len(gradient) + np.abs(gradient) @ np.abs(np.array(self.x.value)))
                if is_accurate
                else np.inf
            )
        tilt = problem.pattern.scatter(gradient / self.unit / problem.pattern.counts)
        offset = float(lagrangian.value - gradient @ self.copy.value - slack)
        return replace(problem, likelihood=problem.likelihood.tilted(tilt)), offset

    def _tangent(self, expression: Any) -> Array | None:
        try:
            gradient = expression.grad[self.copy]
        except NotImplementedError:
            return None
        return None if gradient is None else sparse.csr_array(gradient).toarray().ravel()
