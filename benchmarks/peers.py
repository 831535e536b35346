"""The other tools, each given our problem, and the objective by which all answers are judged."""

import contextlib
import io
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from problems import HERE, rscript
from scipy import sparse
from timing import EQUAL_OBJECTIVE, Timing, best_of

BLOCKED = 1e8


def objective(S: np.ndarray, precision: np.ndarray, alpha: float, low_rank: Any = 0.0) -> float:
    """Of one matrix or a stack of them; infinite unless positive definite."""
    precision = (precision + precision.mT) / 2
    try:
        root = np.linalg.cholesky(precision - low_rank)
    except np.linalg.LinAlgError:
        return np.inf
    log_det = 2 * np.log(np.einsum("...ii->...i", root)).sum()
    return float(
        np.vdot(S, precision - low_rank) - log_det + alpha * np.abs(precision * (1 - np.eye(S.shape[-1]))).sum()
    )


def in_r(
    peer: str, S: np.ndarray, alphas: Sequence[float], seconds: float, weights: Any = None, threshold: float = 1e-4
) -> Timing:
    """Timed inside R. Several alphas make a warm-started path."""
    with tempfile.TemporaryDirectory() as folder:
        S.tofile(Path(folder, "S"))
        (1 - np.eye(len(S)) if weights is None else weights).tofile(Path(folder, "weights"))
        program = rscript("RSCRIPT_GLASSOFAST" if peer == "glassoFast" else "RSCRIPT")
        command = [program, HERE / "peer.R", peer, folder, *map(str, [len(S), threshold, *alphas])]
        try:
            printed = subprocess.run(command, capture_output=True, timeout=seconds + 1, check=True).stdout
        except subprocess.TimeoutExpired:
            return Timing(seconds, failure="timed out")
        except (subprocess.CalledProcessError, FileNotFoundError):
            return Timing(failure="failed")
        return Timing(float(printed), np.fromfile(Path(folder, "precision")).reshape(S.shape))


def tightened(
    attempt: Callable[[float], Timing], tolerances: Sequence[float], excess: Callable[[Any], float]
) -> Timing:
    """The peer's time at the loosest of its tolerances that reaches our objective."""
    for tolerance in tolerances:
        timing = attempt(tolerance)
        if timing.failure or excess(timing.value) <= EQUAL_OBJECTIVE:
            break
    return timing


def quietly(job: Callable[[], Any], most: int = 5) -> Timing:
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        return best_of(job, most, seconds=0.5)


def with_cvxpy(S: np.ndarray, labels: np.ndarray, alpha: float) -> np.ndarray:
    """A variable for each label, as a user would write it."""
    entries = np.flatnonzero(labels)
    basis = sparse.csr_array(
        (np.ones(len(entries)), (entries, labels.ravel()[entries] - 1)), (labels.size, labels.max())
    )
    values, weights = cp.Variable(labels.max()), basis.T @ (1 - np.eye(len(S))).ravel()
    precision, chosen = (cp.reshape(basis @ values, S.shape, order="C"), np.flatnonzero(weights))
    cost = (basis.T @ S.ravel()) @ values - cp.log_det(precision) + alpha * weights[chosen] @ cp.abs(values[chosen])
    cp.Problem(cp.Minimize(cost)).solve("SCS")
    return precision.value
