"""The one result type, whichever solver made it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sparseggm.core.autoregression import Autoregression
from sparseggm.core.precision import Precision
from sparseggm.linalg.band import Array, Toeplitz


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(Precision):
    """A precision matrix with its certificate, as `solve` returns it.

    Attributes
    ----------
    precision, covariance : ndarray of shape (p, p)
        Θ and its inverse, built when first asked for. `sparse_precision()` is never dense.
    objective : float
        The value of the problem at `precision`. In the budget form it has no penalty term.
    gap : float
        A proven bound on how far `objective` lies above the optimum.
    converged : bool
        Whether `gap` is within the tolerance that was asked for.
    alpha : float
        The penalty. In the budget form, the penalty that gives the same matrix.
    norm : float
        Σ w_ij |Θ_ij|, which the budget bounds.
    loss, log_det : float
        -logdet Θ + tr(SΘ), and logdet Θ.
    df, n_edges : int
        The number of distinct non-zero parameters, and of those off the diagonal.
    low_rank : ndarray of shape (blocks, p, p) or None
        With hidden variables, the blocks of L. Then `precision` is the sparse part minus L.
    ranks : ndarray of shape (blocks,)
        The rank of each block of L; empty without hidden variables.
    solver : str
        The solver that made it.
    n_iter : int
        The number of steps that it took.

    Methods
    -------
    sparse_precision

    Examples
    --------
    >>> from sparseggm import solve
    >>> solution = solve([[1.0, 0.5], [0.5, 1.0]], alpha=0.1)
    >>> solution.n_edges, solution.df, solution.converged
    (1, 3, True)
    """

    alpha: float
    objective: float
    gap: float
    loss: float = field(repr=False)
    norm: float = field(repr=False)
    converged: bool = False
    n_iter: int = 0
    solver: str = ""
    dual: Array | None = field(default=None, repr=False)
    # The subgradient of a second penalty.
    multiplier: Array | None = field(default=None, repr=False)
    # What a solver keeps to start its next fit, which may overwrite it.
    warm_start: Any = field(default=None, repr=False)

    @cached_property
    def autoregression(self) -> Autoregression | None:
        """The process that the strips of an endless chain describe; None for any other matrix."""
        return Autoregression.of_chain(self.band, self.strips()[0]) if isinstance(self.band, Toeplitz) else None

    def stored(self) -> "Solution":
        """This solution without its warm start, which may be larger than the covariance."""
        return self if self.warm_start is None else replace(self, warm_start=None)
