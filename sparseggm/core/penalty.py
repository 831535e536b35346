"""The interface of a second penalty, and all that follows from it for the certificate, ADMM and CVXPY."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from sparseggm.core.pattern import Pattern
from sparseggm.core.precision import Precision
from sparseggm.core.proximal import DualAscent, ProximalStep, SoftThreshold
from sparseggm.linalg.band import Array, Band
from sparseggm.linalg.blocks import components


class Terms(NamedTuple):
    """A solver's point made exact, and the penalty's part in the dual: Dᵀu for each parameter, and g*(u)."""

    parameters: Array
    low_rank: Array | None = None
    classes: Array | None = None
    multiplier: Array | None = None
    tilt: Array | float = 0.0
    conjugate: float = 0.0


class ConicForm(NamedTuple):
    """The penalty in CVXPY. `hidden` is taken from Θ, and `read` gives z and its multiplier once solved."""

    cost: Any
    constraints: list[Any]
    read: Callable[[], tuple[Array, Array | None]]
    hidden: Any = None


@dataclass(frozen=True)
class Penalty:
    """A second penalty, strength · g(z), for a convex function g of z = Dθ, where θ lists the cells of Θ.

    A subclass defines g by `value`, `prox` and `expression`. It may also replace `operator`, which is D, and
    `typical_strength`. The solvers, the certificate, the search and the criteria need nothing more.

    Parameters
    ----------
    strength : float, sequence of float or None, default=None
        A number is used as it is. The estimators search a sequence, and tune None together with alpha.

    Attributes
    ----------
    operator : scipy.sparse.csr_array of shape (m, cells)
        D. By default z holds each edge once.
    groups : ndarray of shape (m,)
        A label for each entry of z, such that g is a sum over the labels. By default they are all alike.
    name : str
        For the summary. By default it is the class's name in lower case.
    band : Band
        The shape of Θ, once the penalty is part of a problem.
    time_steps : ndarray of shape (times - 1,) or None
        The step between consecutive times, over the median step; None if the blocks are unordered groups.

    Methods
    -------
    value
    prox
    expression
    typical_strength

    References
    ----------
    Parikh and Boyd (2014). Proximal algorithms. Foundations and Trends in Optimization 1, 127-239.

    Examples
    --------
    >>> from sparseggm import solve
    >>> class Ridge(Penalty):
    ...     def value(self, z):
    ...         return z @ z
    ...
    ...     def prox(self, z, steps):
    ...         return z / (1 + 2 * steps)
    >>> solve([[1.0, 0.5], [0.5, 1.0]], alpha=0, penalty=Ridge(1.0)).covariance.round(2)
    array([[1.  , 0.24],
           [0.24, 1.  ]])
    """

    strength: float | Sequence[float] | None = None
    band: Band = field(default=Band(0), kw_only=True, repr=False, compare=False)
    time_steps: Array | None = field(default=None, kw_only=True, repr=False, compare=False)

    # Whether it ties the networks of different times together, so that they should be free to differ.
    links_blocks: ClassVar[bool] = False
    # Whether it chooses each edge once for all blocks, as the L1 penalty does for one. A refit then drops it too.
    selects_edges: ClassVar[bool] = False
    # Whether β describes the whole model, which the criteria that use the information matrix assume.
    has_information: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def value(self, z: Array) -> float:
        """The penalty at a strength of 1.

        Parameters
        ----------
        z : ndarray of shape (m,)
            Dθ. By default, each edge's entry of Θ once.

        Returns
        -------
        float
            g(z).
        """
        raise NotImplementedError(f"{type(self).__name__} must define value(z).")

    def prox(self, z: Array, steps: Array) -> Array:
        """The proximal map of g.

        Parameters
        ----------
        z : ndarray of shape (m,)
            The point.
        steps : ndarray of shape (m,)
            They include the strength, and are alike within each of `groups`.

        Returns
        -------
        ndarray of shape (m,)
            The y that minimises g(y) + Σ (y - z)² / (2 · steps).
        """
        raise NotImplementedError(f"{type(self).__name__} must define prox(z, steps).")

    def expression(self, z: Any) -> Any:
        """`value` in CVXPY. Only a fit by CVXPY needs it.

        Parameters
        ----------
        z : cvxpy.Expression of shape (m,)
            Dθ.

        Returns
        -------
        cvxpy.Expression
            Convex and scalar.
        """
        raise NotImplementedError(f"{type(self).__name__} must define expression(z) to be solved by CVXPY.")

    @cached_property
    def operator(self) -> sparse.csr_array:
        """D, with a column for each cell of the strips. By default z holds each edge once."""
        cells = np.flatnonzero(np.triu(np.isfinite(Pattern(self.band).cell_weights), 1))
        return rows_of(self.band, cells[:, None], np.ones((len(cells), 1)))

    @cached_property
    def groups(self) -> Array:
        """A label for each entry of z, such that g is a sum over the labels. By default they are all alike."""
        return np.zeros(self.operator.shape[0], dtype=int)

    def typical_strength(self, n: float) -> float:
        """The strength that would just hold back sampling noise, where a search begins.

        Parameters
        ----------
        n : float
            The number of samples.

        Returns
        -------
        float
            By default 1/√n.
        """
        return float(1 / np.sqrt(n))

    def at(self, strength: float) -> Self:
        return replace(self, strength=strength)

    @property
    def weight(self) -> float:
        """The strength, once it is a number."""
        return float(np.asarray(self.strength))

    def matrix(self, pattern: Pattern) -> sparse.csr_array:
        """D as a map from the parameters."""
        D, labels, n = self.operator, pattern.labels.ravel(), len(pattern.representatives)
        matrix = sparse.csr_array((D.data.copy(), labels[D.indices], D.indptr.copy()), (D.shape[0], n + 1))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix[:, :n]

    @cached_property
    def _adjoint(self) -> sparse.csr_array:
        return self.operator.T.tocsr()

    def cost(self, matrix: Precision) -> float:
        return self.weight * float(self.value(self.operator @ matrix.strips().ravel()))

    def settle(self, pattern: Pattern, parameters: Array, z: Array, multiplier: Array | None) -> Terms:
        """Make exactly equal, or exactly zero, the parameters that z says are so, and find a true subgradient."""
        classes, padded = self._classes(pattern, z == 0), np.append(parameters, 0.0)
        means = np.bincount(classes, padded) / np.bincount(classes)
        means[classes[padded == 0]] = 0.0
        parameters = means[classes[:-1]]
        classes = self._classes(pattern, self.operator @ pattern.scatter(parameters).ravel() == 0)[:-1]
        # Whatever a is, u = a - prox(a) is a subgradient at y = prox(a), and so g*(u) = ⟨u, y⟩ - g(y).
        y = self.prox(z + multiplier, np.full(len(z), self.weight))
        u = z + multiplier - y
        conjugate = float(u @ y - self.weight * self.value(y))
        tilt = np.bincount(pattern.labels.ravel(), self._adjoint @ u, len(parameters) + 1)[:-1]
        return Terms(parameters, None, classes[parameters != 0], u, tilt, conjugate)

    def _classes(self, pattern: Pattern, vanishing: Array) -> Array:
        """Label alike the parameters that the `vanishing` rows of D make equal. The last label is that of zero."""
        labels, n = np.append(pattern.labels, len(pattern.representatives)), len(pattern.representatives)
        rows, ends = self._equalities
        ends = labels[ends[:, vanishing[rows]]]
        return components(n + 1, *ends[:, ends[0] != ends[1]])

    @cached_property
    def _equalities(self) -> tuple[Array, Array]:
        """The rows of D that are one cell or the difference of two, and those cells. -1 stands for zero."""
        D, sizes = self.operator, np.diff(self.operator.indptr)
        rows = np.flatnonzero((sizes == 1) | ((sizes == 2) & (D.sum(axis=1) == 0)))
        first, last = D.indptr[rows], D.indptr[rows + 1] - 1
        return rows, np.array([D.indices[first], np.where(last > first, D.indices[last], -1)])

    def dual_point(self, matrix: Precision, dual: Array, feasible: Callable[[Array], Array]) -> Array:
        """A point near `dual` that meets the dual's constraints, of which `feasible` imposes the L1 penalty's."""
        return feasible(dual)

    def proximal_step(self, lasso: SoftThreshold) -> ProximalStep:
        """The step of ADMM for this penalty and the L1 penalty together."""
        return DualAscent(lasso, self.matrix(lasso.pattern), self.groups, lambda z, t: self.prox(z, self.weight * t))

    def conic_form(self, pattern: Pattern, parameters: Any) -> ConicForm:
        import cvxpy as cp

        z = cp.Variable(len(self.groups))
        link = self.matrix(pattern) @ parameters == z

        def read() -> tuple[Array, Array]:
            point = z.value + link.dual_value
            exact = self.prox(point, np.full(len(point), self.weight))
            return exact, point - exact

        return ConicForm(self.weight * self.expression(z), [link], read)


def rows_of(band: Band, cells: Array, values: Array) -> sparse.csr_array:
    """An operator with a row for each row of `cells`, which weights those cells by `values`."""
    starts = np.arange(len(cells) + 1) * cells.shape[1]
    return sparse.csr_array((values.ravel(), cells.ravel(), starts), shape=(len(cells), band.n_cells))
