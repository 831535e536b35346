"""What a problem needs from the data: a convex loss in Θ, and a lower bound on it from each dual point."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sparseggm.core.precision import Precision
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array, Band


class Evaluation(NamedTuple):
    """The loss at some Θ, and minus its gradient as strips: the dual point Z that Θ suggests."""

    loss: float
    dual: Array = np.empty(0)


class Likelihood(ABC):
    """The loss is -2/n times the log-likelihood, without its constant.

    Attributes
    ----------
    band
        The shape of Θ.
    covariance
        The data's second moments, as strips.
    moments
        The same as the likelihood keeps them.
    """

    band: Band
    covariance: Array
    moments: Array
    solution_type: ClassVar[type[Solution]] = Solution
    # Whether its solver goes on from a dual point, which each solution should then keep.
    starts_from_dual: ClassVar[bool] = False

    @property
    def variances(self) -> Array:
        """Of each variable, averaged over time."""
        return self.band.diagonal(self.covariance).mean(axis=0)

    @abstractmethod
    def evaluate(self, matrix: Precision) -> Evaluation | None:
        """None if the matrix is not positive definite."""

    def value(self, matrix: Precision) -> Evaluation:
        """The loss, for a caller that needs no gradient; infinite if the matrix is not positive definite."""
        return self.evaluate(matrix) or Evaluation(np.inf)

    def lower_bound(self, matrix: Precision, dual: Array, feasible: Callable[[Array], Array]) -> float:
        """A bound on the optimum, from the `dual` point of a matrix and a map to the nearest feasible one."""
        return self.dual_bound(feasible(dual))

    @abstractmethod
    def dual_bound(self, dual: Array) -> float:
        """The least value of loss(Θ) + ⟨Z, Θ⟩, for the strips of Z; -inf if there is none."""

    @abstractmethod
    def gradient_without_edges(self) -> Array | None:
        """Off the diagonal, the gradient at the best diagonal Θ; None if that takes a fit to find."""

    @abstractmethod
    def information(self, matrix: Precision) -> Array:
        """The Hessian in the matrix's non-zero parameters. Times n/2, it is the Fisher information."""

    @abstractmethod
    def score(self, solution: Solution, moments: Array, weight: float) -> Array:
        """In the non-zero parameters, the gradient of the loss of data with this `weight` and these second moments."""

    @abstractmethod
    def with_moments(self, moments: Array) -> Self:
        """The same likelihood for other data."""

    @abstractmethod
    def expression(self, scaled: Any, units: Array) -> tuple[Any, list[Any]]:
        """The loss in CVXPY, up to a constant, and its constraints. `scaled` is Θ times `units`, cell by cell."""

    @abstractmethod
    def tilted(self, strips: Array) -> Self:
        """This likelihood with ⟨strips, Θ⟩ added to its loss."""

    @abstractmethod
    def cliques(self) -> Array:
        """The square blocks of second moments. If all are positive definite, every problem has an optimum."""
