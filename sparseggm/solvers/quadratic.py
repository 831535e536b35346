"""Newton's inner problem: the penalty plus a quadratic model of the loss.

A small model gets an explicit Hessian. A large one is solved on a *face*, a guess at the signs, by
conjugate gradients; parameters that come out with the wrong sign are set to zero, and the rest solved again.
"""

from dataclasses import dataclass

import numpy as np

from sparseggm.core.information import hessian, hessian_cost, product_cost
from sparseggm.core.problem import Problem
from sparseggm.linalg.band import Array
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.lasso import SPARE_ROWS, solve_lasso

_MAX_ROUNDS = 5
_MAX_PRUNINGS = 8
_MAX_CG_STEPS = 200
_FEWEST_ADMITTED = 50
_MOST_ADMITTED_EXPLICITLY = 300


@dataclass
class WorkingSet:
    """How the set of free parameters may grow: what one Newton step learns for the next."""

    # How many zeros may become non-zero at once.
    capacity: int
    # Whether to settle the support before admitting more, because most newcomers were false alarms.
    cautious: bool = False
    # Nanoseconds that conjugate gradients last needed.
    effort: float = 0.0
    # An explicit Hessian squares the condition number, so it is given up where it does not converge.
    explicit: bool = True

    def record(self, n_admitted: int, n_survived: int) -> None:
        share = n_survived / n_admitted if n_admitted else 1.0
        self.cautious = bool(share < 0.5)
        if self.cautious or n_admitted == self.capacity:
            self.capacity = max(int(3 * share * n_survived), self.capacity // 4, _FEWEST_ADMITTED)


class QuadraticModel:
    """The model around `start`, whose factorisation is `factor`."""

    def __init__(self, problem: Problem, start: Array, factor: Factor) -> None:
        self.problem, self.pattern = problem, problem.pattern
        self.start, self.factor = start, factor
        self.descent = self.pattern.gather(factor.covariance) - problem.statistics
        self.kinked = problem.slopes[0] > 0
        # The search's current point, and the gradient of the model's smooth part there.
        self.point, self.gradient = start.copy(), -self.descent
        self.n_products = 0

    def slope_towards(self, target: Array) -> float:
        """The change in the objective on the way to `target`, without the model's curvature."""
        penalty = self.problem.slopes[1] @ (np.abs(target) - np.abs(self.start))
        return float(penalty - self.descent @ (target - self.start))

    def minimise(self, accuracy: float, working_set: WorkingSet) -> Array:
        """A point that lowers the model, the more exactly the smaller `accuracy` is."""
        chosen = self._candidates()
        cost = hessian_cost(self.pattern, len(chosen), self.pattern.counts[chosen].sum() / 2)
        if working_set.explicit and cost <= max(working_set.effort, 10 * product_cost(self.pattern)):
            return self._minimise_explicitly(chosen, accuracy)
        target = self._minimise_on_faces(0.1 * np.sqrt(accuracy), working_set)
        working_set.effort = 2 * self.n_products * product_cost(self.pattern)
        return target

    def _candidates(self) -> Array:
        """The support, and the zeros that are nearest to leaving zero."""
        support = (self.start != 0) | ~self.kinked
        count = int(support.sum())
        count += min(max(count, _FEWEST_ADMITTED), _MOST_ADMITTED_EXPLICITLY)
        if count >= len(support):
            return np.arange(len(support))
        above, below = self.problem.slopes
        kkt_violation = np.maximum(self.descent - above, -self.descent - below) / np.sqrt(self._curvatures())
        return np.sort(np.argpartition(np.where(support, -np.inf, -kkt_violation), count)[:count])

    def _face(self, capacity: int) -> tuple[Array, Array]:
        """The current support with the `capacity` zeros that most violate optimality, and the signs of both."""
        unbalanced = -self.gradient - self.problem.subgradient(self.point, -self.gradient)
        free = (self.point != 0) | ~self.kinked
        entering = np.flatnonzero((unbalanced != 0) & ~free)
        if len(entering) > capacity:
            gains = unbalanced[entering] ** 2 / self._curvatures()[entering]
            entering = entering[np.argpartition(-gains, capacity)[:capacity]]
        free[entering] = True
        return free, np.sign(np.where(self.point != 0, self.point, unbalanced)) * self.kinked

    def _curvatures(self) -> Array:
        """A cheap stand-in for the Hessian's diagonal."""
        band = self.pattern.band
        return self.pattern.gather(band.outer(band.diagonal(self.factor.covariance)))

    def _minimise_explicitly(self, chosen: Array, accuracy: float) -> Array:
        H = hessian(self.pattern, self.factor, self.pattern.representatives[chosen])
        H.flat[:: len(H) + 1] *= 1 + 1e-14  # keeps H positive definite after rounding
        above, below = self.problem.slopes
        values = self.start[chosen]
        workspace = np.empty((len(H) + SPARE_ROWS, len(H))), np.empty(len(H), np.int64)
        solve_lasso(H, self.descent[chosen], above[chosen], below[chosen], values, 1e-6 * accuracy**2, *workspace)
        self.point[chosen] = values
        return self.point

    def _minimise_on_faces(self, precision: float, working_set: WorkingSet) -> Array:
        best, least = self.start, 0.0
        for settling in [True] * working_set.cautious + [False] * _MAX_ROUNDS:
            free, signs = self._face(0 if settling else working_set.capacity)
            admitted, n_products = free & self.kinked & (self.point == 0), self.n_products
            self._solve_and_prune(free, signs, precision)
            if self.n_products > n_products:
                working_set.record(int(admitted.sum()), int((self.point[admitted] != 0).sum()))
            if (value := self._value(signs)) < least:
                best, least = self.point.copy(), value
            if not settling and value <= least < 0:
                break
        return best if least < 0 else self._gradient_step()

    def _value(self, signs: Array) -> float:
        """The model's change from the start, taking the point to have these signs."""
        penalty = self.problem.slopes[1] @ (signs * self.point - np.abs(self.start))
        return float(penalty - (self.point - self.start) @ (self.descent - self.gradient) / 2)

    def _solve_and_prune(self, free: Array, signs: Array, precision: float) -> None:
        for _ in range(_MAX_PRUNINGS):
            self._conjugate_gradients(free, signs, precision)
            crossed = self.point * signs < 0
            if not crossed.any():
                return
            self.gradient -= self._times_hessian(self.point * crossed)
            self.point[crossed] = 0.0
            free &= ~crossed

    def _conjugate_gradients(self, free: Array, signs: Array, precision: float) -> None:
        """Move the free parameters until what is left to gain is a small share of what has been gained."""
        slopes = signs * self.problem.slopes[1]
        direction, last_norm = np.zeros_like(self.point), np.inf
        for _ in range(_MAX_CG_STEPS):
            residual = -(self.gradient + slopes) * free
            preconditioned = self._precondition(residual) * free
            norm = float(residual @ preconditioned)
            if norm <= precision * abs(self._value(signs)):
                return
            direction = preconditioned + norm / last_norm * direction
            curved = self._times_hessian(direction)
            if not (curvature := direction @ curved) > 0:
                return
            self.point += norm / curvature * direction
            self.gradient += norm / curvature * curved
            last_norm = norm

    def _gradient_step(self) -> Array:
        """A proximal gradient step: slow, but sure to lower the model when no face did."""
        self.point, self.gradient = self.start, -self.descent
        free, signs = self._face(_FEWEST_ADMITTED)
        step = free * (self.descent - signs * self.problem.slopes[1]) / self._curvatures()
        for halvings in range(60):
            target = self.start + step / 2**halvings
            target[target * signs < 0] = 0.0
            move = target - self.start
            if self.slope_towards(target) + move @ self._times_hessian(move) / 2 < 0:
                return target
        return self.start

    def _times_hessian(self, vector: Array) -> Array:
        self.n_products += 1
        return self.pattern.gather(self.factor.hessian_product(self.pattern.scatter(vector)))

    def _precondition(self, vector: Array) -> Array:
        """The Hessian's exact inverse, were the whole band free and untied."""
        pattern = self.pattern
        spread = pattern.scatter(vector / pattern.counts)
        return pattern.gather(self.factor.inverse_hessian_product(spread)) / pattern.counts
