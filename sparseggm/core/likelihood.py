"""What a problem needs from the data: a convex loss in Θ, and a lower bound on it from each dual point."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

from sparseggm.core.precision import Precision
from sparseggm.linalg.band import Array, Band


class Evaluation(NamedTuple):
    """The loss at some Θ, and minus its gradient as strips: the dual point Z that Θ suggests."""

    loss: float
    dual: Array


class Likelihood(ABC):
    """The loss is -2/n times the log-likelihood, without its constant.

    Attributes
    ----------
    band
        The shape of Θ.
    covariance
        The data's second moments, as strips.
    """

    band: Band
    covariance: Array

    @property
    def variances(self) -> Array:
        """Of each variable, averaged over time."""
        return self.band.diagonal(self.covariance).mean(axis=0)

    @abstractmethod
    def evaluate(self, matrix: Precision) -> Evaluation | None:
        """None if the matrix is not positive definite."""

    @abstractmethod
    def loss(self, matrix: Precision) -> float:
        """The loss alone, which may cost less; infinite if the matrix is not positive definite."""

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
    def expression(self, scaled: Any, units: Array) -> tuple[Any, list[Any]]:
        """The loss in CVXPY, up to a constant, and its constraints. `scaled` is Θ times `units`, cell by cell."""

    @abstractmethod
    def tilted(self, strips: Array) -> Self:
        """This likelihood with ⟨strips, Θ⟩ added to its loss."""

    @abstractmethod
    def cliques(self) -> Array:
        """The square blocks of second moments. If all are positive definite, every problem has an optimum."""
