"""How near an estimate is to the truth.

Every function takes precision matrices, the true one first, as arrays or sparse matrices. A truth and a
fitted model will do too, and then edges are counted as the model lists them.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import solve_triangular

from sparseggm.linalg.band import Array

__all__ = [
    "edge_recovery",
    "edge_recovery_by_lag",
    "kl_divergence",
    "log_likelihood",
    "matrix_losses",
    "recovery_curve",
    "transition_kl",
]


def kl_divergence(true_precision: Any, estimated_precision: Any) -> float:
    """KL(true ‖ estimate) = ½[tr(Θ̂Σ) - logdet(Θ̂Σ) - dim], for Gaussians with one mean.

    Parameters
    ----------
    true_precision, estimated_precision : array-like or sparse matrix of shape (p, p)
        Or a truth and a fitted estimator.

    Returns
    -------
    float
        In nats.

    References
    ----------
    Kullback and Leibler (1951). On information and sufficiency. Annals of Mathematical Statistics 22, 79-86.

    Examples
    --------
    >>> round(kl_divergence([[1.0]], [[2.0]]), 4)
    0.1534
    """
    true, estimated = _pair(true_precision, estimated_precision)
    ratio = solve_triangular(_root(true, "true"), _root(estimated, "estimated"), lower=True)
    return max(float(np.vdot(ratio, ratio) - len(ratio)) / 2 - float(np.log(ratio.diagonal()).sum()), 0.0)


def transition_kl(truth: Any, model: Any) -> float:
    """The KL divergence of one step of a stationary process, averaged over its true past.

    Parameters
    ----------
    truth : StationaryTruth
        From `dynamic_truth` or `var_truth`.
    model : DynamicGGM or GraphicalVAR
        Fitted, of any order.

    Returns
    -------
    float

    Examples
    --------
    >>> from sparseggm import GraphicalVAR
    >>> from sparseggm.simulate import var_truth
    >>> truth = var_truth(np.ones((2, 2)), n_times=2000, random_state=0)
    >>> transition_kl(truth, GraphicalVAR().fit(truth.draw(1, 0))) < 0.01
    True
    """
    order = max(truth.process.order, model.network_.process.order, 1)
    true, estimated = truth.process.of_order(order), model.network_.process.of_order(order)
    error = estimated.slopes - true.slopes
    drift = np.vdot(estimated.precision @ error, error @ true.stationary_covariance)
    return kl_divergence(true.precision, estimated.precision) + float(drift) / 2


def log_likelihood(precision: Any, X: Any, location: Any = 0.0) -> float:
    """The mean log-density of the rows of X, which is the held-out log-likelihood if the fit never saw them.

    Parameters
    ----------
    precision : array-like or sparse matrix of shape (p, p)
        Or a truth or a fitted estimator, of which only the precision is read.
    X : array-like of shape (n, p)
        With no missing values.
    location : float or array-like of shape (p,), default=0.0
        The means, such as an estimator's `location_`.

    Returns
    -------
    float

    Examples
    --------
    >>> round(log_likelihood([[1.0]], [[0.0], [2.0]]), 4)
    -1.9189
    """
    root = _root(_square(precision, "precision"), "given")
    rows = np.atleast_2d(np.asarray(X, dtype=float))
    if rows.shape[1] != len(root) or not np.isfinite(rows).all():
        raise ValueError(f"X must be finite and have {len(root)} columns, but its shape is {rows.shape}.")
    squares = (((rows - location) @ root) ** 2).sum(axis=1).mean()
    return float(np.log(root.diagonal()).sum() - (squares + len(root) * np.log(2 * np.pi)) / 2)


def matrix_losses(true_precision: Any, estimated_precision: Any) -> dict[str, float]:
    """Norms of the error Θ̂ - Θ, and two losses that do not depend on the variables' units.

    Parameters
    ----------
    true_precision, estimated_precision : array-like or sparse matrix of shape (p, p)
        Or a truth and a fitted estimator.

    Returns
    -------
    dict
        The norms "frobenius", "spectral" and "maximum" (the largest entry); "stein", which is twice `kl_divergence`;
        and "quadratic", which is tr[(Θ̂Σ - I)²].

    Examples
    --------
    >>> losses = matrix_losses(np.eye(4), 2 * np.eye(4))
    >>> losses["frobenius"], losses["spectral"], losses["quadratic"]
    (2.0, 1.0, 4.0)
    """
    true, estimated = _pair(true_precision, estimated_precision)
    error = estimated - true
    relative = np.linalg.solve(true, error)
    return {
        "frobenius": float(np.linalg.norm(error)),
        "spectral": float(np.abs(np.linalg.eigvalsh(error)).max()),
        "maximum": float(np.abs(error).max()),
        "stein": 2 * kl_divergence(true, estimated),
        "quadratic": float(np.vdot(relative, relative.T)),
    }


def edge_recovery(true_precision: Any, estimated_precision: Any) -> dict[str, float]:
    """How well an estimate finds the true edges, which are the non-zero cells above the diagonal.

    Parameters
    ----------
    true_precision, estimated_precision : array-like or sparse matrix of shape (p, p)
        Or a truth and a fitted estimator.

    Returns
    -------
    dict
        The counts "true_positives", "false_positives" and "false_negatives", and the rates "precision", "recall",
        "false_positive_rate", "f1" and "mcc" (Matthews correlation). With nothing to count, the false positive rate is
        0, and any other is 1 if no error was made and else 0.

    References
    ----------
    Matthews (1975). Comparison of the predicted and observed secondary structure of T4 phage lysozyme. Biochimica et
    Biophysica Acta 405, 442-451.

    Examples
    --------
    >>> edge_recovery(np.ones((3, 3)), [[1, 1, 0], [1, 1, 0], [0, 0, 1]])["f1"]
    0.5
    """
    true, estimated, side = _edges(true_precision, estimated_precision)
    return _recovery(true, estimated, side * (side - 1) // 2)


def edge_recovery_by_lag(true_precision: Any, estimated_precision: Any, n_variables: int) -> pd.DataFrame:
    """`edge_recovery` of a time course, for each lag apart.

    Parameters
    ----------
    true_precision, estimated_precision : array-like or sparse matrix of shape (p * times, p * times)
        Time-major. Or a truth and a fitted estimator.
    n_variables : int
        p, the number of variables at each time.

    Returns
    -------
    DataFrame
        Indexed by lag, up to the last at which either matrix has an edge.

    Examples
    --------
    >>> within_times = np.kron(np.eye(2), np.ones((2, 2)))
    >>> edge_recovery_by_lag(np.ones((4, 4)), within_times, n_variables=2)["recall"].tolist()
    [1.0, 0.0]
    """
    true, estimated, side = _edges(true_precision, estimated_precision)
    if side % n_variables:
        raise ValueError(f"A matrix of side {side} cannot hold {n_variables} variables at each time.")
    true_lags, estimated_lags = (
        edges % side // n_variables - edges // side // n_variables for edges in (true, estimated)
    )
    rows = []
    for lag in range(max(true_lags.max(initial=0), estimated_lags.max(initial=0)) + 1):
        n_pairs = (side - lag * n_variables) * n_variables if lag else side * (n_variables - 1) // 2
        rows.append(_recovery(true[true_lags == lag], estimated[estimated_lags == lag], n_pairs))
    return pd.DataFrame(rows).rename_axis("lag")


def recovery_curve(true_precision: Any, path: Iterable[Any], n_variables: int | None = None) -> pd.DataFrame:
    """`edge_recovery` at each solution of a path, for ROC and precision-recall curves.

    Parameters
    ----------
    true_precision : array-like or sparse matrix of shape (p, p)
        Or a truth.
    path : iterable of Solution
        As from `solve_path`.
    n_variables : int or None, default=None
        The number of variables at each time, to have a row for each lag too.

    Returns
    -------
    DataFrame
        With `alpha`, `lag` if it is asked for, and the measures of `edge_recovery`.

    Examples
    --------
    >>> from sparseggm import solve_path
    >>> path = solve_path([[1.0, 0.5], [0.5, 1.0]], alphas=[0.6, 0.1])
    >>> recovery_curve(np.ones((2, 2)), path)["recall"].tolist()
    [0.0, 1.0]
    """
    tables = []
    for solution in path:
        estimated = solution.sparse_precision()
        if n_variables is None:
            table = pd.DataFrame([edge_recovery(true_precision, estimated)])
        else:
            table = edge_recovery_by_lag(true_precision, estimated, n_variables).reset_index()
        table.insert(0, "alpha", solution.alpha)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _recovery(true: Array, estimated: Array, n_pairs: int) -> dict[str, float]:
    found = len(np.intersect1d(true, estimated, assume_unique=True))
    false, missed = len(estimated) - found, len(true) - found
    absent = n_pairs - found - false - missed

    def rate(hits: float, total: float) -> float:
        return hits / total if total else float(false + missed == 0)

    spread = float(np.sqrt(float(len(true) * len(estimated)) * (absent + false) * (absent + missed)))
    return {
        "true_positives": found,
        "false_positives": false,
        "false_negatives": missed,
        "precision": rate(found, len(estimated)),
        "recall": rate(found, len(true)),
        "false_positive_rate": false / max(false + absent, 1),
        "f1": rate(2 * found, len(true) + len(estimated)),
        "mcc": rate(found * absent - false * missed, spread),
    }


def _edges(true_precision: Any, estimated_precision: Any) -> tuple[Array, Array, int]:
    """Each matrix's edges as row · side + column, and the side."""
    network = getattr(estimated_precision, "network_", None)
    if network is not None:
        estimated_precision = network.strengths(network.span.n_times)
    if hasattr(true_precision, "edge_matrix"):
        true_precision = true_precision.edge_matrix(effects=network is not None and network.has_effects)
    pair = _pair(true_precision, estimated_precision, keep_sparse=True)
    side = pair[0].shape[0]
    true, estimated = (
        (rows.astype(np.int64) * side + columns)[rows < columns] for rows, columns in (m.nonzero() for m in pair)
    )
    return true, estimated, side


def _pair(true_precision: Any, estimated_precision: Any, keep_sparse: bool = False) -> tuple[Any, Any]:
    true = _square(true_precision, "true precision", keep_sparse)
    estimated = _square(estimated_precision, "estimated precision", keep_sparse)
    if true.shape != estimated.shape:
        raise ValueError(f"The matrices differ in shape: {true.shape} and {estimated.shape}.")
    return true, estimated


def _square(matrix: Any, name: str, keep_sparse: bool = False) -> Any:
    matrix = getattr(matrix, "precision_", getattr(matrix, "precision", matrix))
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix, dtype=float)
    elif not keep_sparse:
        matrix = matrix.toarray()
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not np.isfinite(abs(matrix).sum()):
        raise ValueError(f"The {name} must be a finite square matrix; its shape is {matrix.shape}.")
    return matrix


def _root(precision: Array, name: str) -> Array:
    try:
        return np.linalg.cholesky((precision + precision.T) / 2)
    except np.linalg.LinAlgError:
        raise ValueError(f"The {name} precision is not positive definite.") from None
