"""The general determinant maximisation program.

    minimise  cᵀβ - logdet Θ(β)    subject to  F(β) ⪰ 0,  Lβ = b

Its dual: any W ≻ 0, Z ⪰ 0 and ν with ⟨W, Θ_k⟩ + ⟨Z, F_k⟩ - (Lᵀν)_k = c_k for every k give the lower bound
logdet W + dim - ⟨W, Θ_0⟩ - ⟨Z, F_0⟩ - bᵀν.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from sparseggm.linalg.band import Array
from sparseggm.linalg.dense import dense_log_det, nearest_semidefinite
from sparseggm.solvers.conic import refine
from sparseggm.solvers.formulation import FEASIBILITY
from sparseggm.solvers.table import warn_uncertified


@dataclass(frozen=True)
class MaxdetSolution:
    """The result of `maxdet`.

    Attributes
    ----------
    parameters : ndarray of shape (m,)
        β.
    precision : ndarray of shape (p, p)
        Θ(β).
    objective, gap : float
        The value at β, and a proven bound on how far that lies above the optimum.
    converged : bool
        Whether `gap` is within the tolerance that was asked for.

    Examples
    --------
    >>> maxdet([2.0], [[[0.0]], [[1.0]]]).precision.round(2)
    array([[0.5]])
    """

    parameters: Array
    precision: Array
    objective: float
    gap: float
    converged: bool


def maxdet(
    c: ArrayLike,
    precision: ArrayLike,
    inequality: ArrayLike | None = None,
    equalities: tuple[ArrayLike, ArrayLike] | None = None,
    solver: str = "SCS",
    tol: float = 1e-5,
) -> MaxdetSolution:
    """Minimise cᵀβ - logdet Θ(β) subject to F(β) ⪰ 0 and Lβ = b.

    Parameters
    ----------
    c : array-like of shape (m,)
        The cost of each parameter.
    precision : array-like of shape (m + 1, p, p)
        The symmetric matrices of Θ(β) = Θ_0 + Σ β_k Θ_k.
    inequality : array-like of shape (m + 1, q, q) or None, default=None
        Those of F(β), likewise.
    equalities : tuple or None, default=None
        The pair (L, b).
    solver : str, default="SCS"
        A CVXPY solver.
    tol : float, default=1e-5
        The bound on the duality gap.

    Returns
    -------
    MaxdetSolution

    References
    ----------
    Vandenberghe, Boyd and Wu (1998). Determinant maximization with linear matrix inequality constraints. SIAM Journal
    on Matrix Analysis and Applications 19, 499-533.

    Examples
    --------
    The largest determinant of diag(β₁, β₂) with β₁ + 2β₂ = 4:

    >>> terms = [np.zeros((2, 2)), np.diag([1, 0]), np.diag([0, 1])]
    >>> maxdet([0, 0], terms, equalities=([[1, 2]], [4])).parameters.round(2)
    array([2., 1.])
    """
    import cvxpy as cp

    c = np.asarray(c, dtype=float).ravel()
    G = _terms(precision, "precision", len(c))
    F = np.zeros((len(c) + 1, 0, 0)) if inequality is None else _terms(inequality, "inequality", len(c))
    L, b = (np.zeros((0, len(c))), np.zeros(0)) if equalities is None else equalities
    L, b = np.atleast_2d(np.asarray(L, dtype=float)), np.asarray(b, dtype=float).ravel()
    if L.shape != (len(b), len(c)) or not all(np.isfinite(part).all() for part in (c, L, b)):
        raise ValueError(f"c, L and b must be finite, and L must have shape {(len(b), len(c))}, not {L.shape}.")

    beta = cp.Variable(len(c))

    def affine(terms: Array) -> Any:
        return terms[0] + cp.reshape(terms[1:].reshape(len(c), -1).T @ beta, terms[0].shape, order="C")

    semidefinite = [affine(F) >> 0] if F.size else []
    program = cp.Problem(
        cp.Minimize(c @ beta - cp.log_det(affine(G))), semidefinite + ([L @ beta == b] if len(b) else [])
    )
    for _ in refine(program, solver.upper()):
        Z = nearest_semidefinite(semidefinite[0].dual_value) if semidefinite else F[0]
        solution = _certify(c, G, F, L, b, np.array(beta.value), Z, tol)
        if solution.converged:
            return solution
    warn_uncertified(f"{solver} reached a duality gap of {solution.gap:.2g}, above tol = {tol:g}",
                     "Check that the program is bounded and strictly feasible, or try another solver.")  # fmt: skip
    return solution


def _terms(matrices: ArrayLike, name: str, n_parameters: int) -> Array:
    terms = np.asarray(matrices, dtype=float)
    if terms.ndim != 3 or len(terms) != n_parameters + 1 or terms.shape[1] != terms.shape[2]:
        raise ValueError(f"{name} must be {n_parameters + 1} square matrices, the constant term first.")
    if not (np.isfinite(terms).all() and np.allclose(terms, terms.mT)):
        raise ValueError(f"The matrices of {name} must be finite and symmetric.")
    return (terms + terms.mT) / 2


def _certify(c: Array, G: Array, F: Array, L: Array, b: Array, beta: Array, Z: Array, tol: float) -> MaxdetSolution:
    beta = beta - np.linalg.pinv(L) @ (L @ beta - b)
    precision, slack = (terms[0] + np.tensordot(beta, terms[1:], 1) for terms in (G, F))
    objective = float(c @ beta - dense_log_det(precision))
    scale = FEASIBILITY * max(np.abs(F).max(initial=0.0) * (1 + np.abs(beta).max()), 1.0)
    gap = np.inf
    if np.isfinite(objective) and np.linalg.eigvalsh(slack).min(initial=0.0) >= -scale:
        # Move W and Z, each in its own metric, until the dual's equations hold along every free direction.
        W, free = np.linalg.inv(precision), null_space(L) if len(b) else np.eye(len(c))
        G_free, F_free = np.tensordot(free.T, G[1:], 1), np.tensordot(free.T, F[1:], 1)
        dW, dZ = W @ G_free @ W, Z @ F_free @ Z
        system = np.tensordot(G_free, dW, ((1, 2), (1, 2))) + np.tensordot(F_free, dZ, ((1, 2), (1, 2)))
        residual = free.T @ c - np.tensordot(G_free, W) - np.tensordot(F_free, Z)
        move = np.linalg.lstsq(system, residual)[0]
        W, Z = W + np.tensordot(move, dW, 1), nearest_semidefinite(Z + np.tensordot(move, dZ, 1))
        residual = free.T @ c - np.tensordot(G_free, W) - np.tensordot(F_free, Z)
        if np.abs(residual).max(initial=0.0) <= 1e-10 * (1 + np.abs(c).max()):
            gap = abs(np.vdot(W, precision) - dense_log_det(W) - dense_log_det(precision) - len(W) + np.vdot(Z, slack))
    return MaxdetSolution(beta, precision, objective, float(gap), bool(gap <= tol))
