"""Markov chains, ties and second penalties."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from peers import BLOCKED, in_r, objective, quietly, tightened, with_cvxpy
from plain import excess_over
from problems import correlation, real, tcell_covariance
from scipy.linalg import block_diag
from timing import Row, Timing, against, best_of, in_turn, limited

import sparseggm as sg
from sparseggm.penalties import Fused, Group, LowRank
from sparseggm.structures import Dynamic, Lag

FREE = Lag("free", "free")


def _tied(work: str, case: str, S: np.ndarray, structure: Dynamic) -> Row:
    pattern = structure.compile(len(S))
    labels = pattern.band.to_dense(pattern.scatter(np.arange(1, len(pattern.representatives) + 1))).astype(int)
    timing, theirs = in_turn(
        partial(best_of, partial(sg.solve, S, 0.1, structure), 1000, 0.5),
        partial(limited, partial(quietly, partial(with_cvxpy, S, labels, 0.1), 1000), 600),
    )
    assert timing.value.converged
    return against(work, f"{case}, alpha 0.1", "CVXPY", timing, theirs, partial(excess_over, timing.value, S))


def _tied_genes(n_genes: int, n_times: int) -> Row:
    return _tied(
        f"tied fit, {n_genes} × {n_times}", "tcell", tcell_covariance(n_genes, n_times), Dynamic(n_genes, n_times)
    )


def chains() -> Iterator[Row]:
    yield _tied_genes(20, 5)
    S = tcell_covariance()
    near = np.abs(np.subtract.outer(*2 * [np.arange(580) // 58])) <= 1
    for alpha in (0.3, 0.1, 0.03):
        case = f"tcell 58 × 10, alpha {alpha}"
        tied, eigh = in_turn(
            partial(best_of, partial(sg.solve, S, alpha, Dynamic(58, 10))), partial(best_of, partial(np.linalg.eigh, S))
        )
        yield Row("tied fit", case, "25 eigendecompositions", tied.seconds, 25 * eigh.seconds)
        free = best_of(partial(sg.solve, S, alpha, Dynamic(58, 10, [FREE, FREE])))
        excess = partial(excess_over, free.value, S)
        attempt = partial(in_r, "glassoFast", S, [alpha], 120, np.where(near, 1 - np.eye(580), BLOCKED))
        yield against(
            "untied Markov fit", case, "glassoFast", free, tightened(attempt, [1e-4, 1e-5, 1e-6], excess), excess
        )


def large_conic() -> Iterator[Row]:
    """Takes several minutes."""
    yield _tied_genes(58, 10)


def _blocks(p: int, count: int, n: int) -> np.ndarray:
    """Correlations of the first p stocks in consecutive windows of n days."""
    return np.array([np.corrcoef(real("stocks").to_numpy()[k * n : (k + 1) * n, :p].T) for k in range(count)])


def _second(
    work: str, case: str, peer: str, timing: Timing, solve: Callable[[float], Any], value: Callable[[Any], float]
) -> Row:
    def excess(answer: Any) -> float:
        return value(answer) - timing.value.objective

    quietly(partial(solve, 0.1))  # GGLasso compiles at its first call.
    theirs = tightened(
        lambda tolerance: limited(partial(quietly, partial(solve, tolerance)), 60), 10.0 ** -np.arange(4, 10), excess
    )
    return against(work, case, peer, timing, theirs, excess)


def _several(work: str, p: int, count: int, n: int) -> Row:
    from gglasso.solver.admm_solver import ADMM_MGL
    from regain.covariance.time_graphical_lasso_ import time_graphical_lasso

    S, off, over_time = _blocks(p, count, n), 1 - np.eye(p), work == "changing network"
    penalty = Group(0.05) if work == "group penalty" else Fused(0.05, diagonal=over_time)

    def solve(tolerance: float) -> np.ndarray:
        options = {"tol": tolerance, "rtol": tolerance, "max_iter": 5000}
        if over_time:
            # regain penalises the diagonal, which taking alpha off the diagonal of S undoes.
            return time_graphical_lasso(
                S - 0.1 * np.eye(p), alpha=0.1, beta=0.05, psi="l1", compute_objective=False, **options
            )[0]
        return ADMM_MGL(
            S, 0.1, 0.05, "GGL" if isinstance(penalty, Group) else "FGL", np.array(count * [np.eye(p)]), **options
        )[0]["Theta"]

    def value(P: np.ndarray) -> float:
        second = (
            np.linalg.norm(P * off, axis=0)
            if isinstance(penalty, Group)
            else np.abs(np.diff(P if over_time else P * off, axis=0))
        )
        return objective(S, P, 0.1) + 0.05 * second.sum()

    timing = best_of(partial(sg.solve, block_diag(*S), 0.1, Dynamic(p, count, [FREE]), penalty=penalty))
    return _second(work, f"stocks {p} × {count}", "regain" if over_time else "GGLasso", timing, solve, value)


def _hidden(p: int, strength: float) -> Row:
    from gglasso.solver.single_admm_solver import ADMM_SGL

    S = correlation("stocks")[-p:, -p:].copy()
    return _second(
        "hidden variables",
        f"stocks {p}",
        "GGLasso",
        best_of(partial(sg.solve, S, 0.08, penalty=LowRank(strength))),
        lambda tolerance: ADMM_SGL(
            S, 0.08, np.eye(p), latent=True, mu1=strength, tol=tolerance, rtol=tolerance, max_iter=5000
        )[0],
        lambda answer: objective(S, answer["Theta"], 0.08, answer["L"]) + strength * np.trace(answer["L"]),
    )


def second_penalties() -> Iterator[Row]:
    for work, count in [("group penalty", 4), ("fused penalty", 4), ("changing network", 10)]:
        yield from (_several(work, p, count, 120) for p in (20, 500 // count + 25))
    yield from (_hidden(30, 0.4), _hidden(150, 1.0), _hidden(452, 2.0))
