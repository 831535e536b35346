"""The plain graphical lasso: single fits, paths, the estimator, and every peer."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from peers import in_r, objective, quietly, tightened, with_cvxpy
from problems import correlation, samples
from sklearn.covariance import GraphicalLasso, graphical_lasso
from timing import Row, Timing, against, best_of, in_turn, limited

import sparseggm as sg

TUNED_ON = [
    ("stocks", 0.5), ("stocks", 0.3), ("stocks", 0.1), ("arth800", 0.85), ("arth800", 0.7), ("arth800", 0.4),
    ("big5", 0.2), ("big5", 0.1), ("big5", 0.03), ("watts_strogatz 200 100 5", 0.25), ("grid 400 800 5", 0.06),
    ("cluster 600 300 5", 0.2), ("hub 1000 200 5", 0.25), ("erdos_renyi 1000 2000 5", 0.07), ("grid 2000 500 5", 0.15),
]  # fmt: skip
# No tuning has used these.
HELD_OUT = [
    ("big5", 0.15), ("stocks", 0.4), ("stocks", 0.05), ("arth800", 0.55), ("barabasi_albert 300 150 8", 0.2),
    ("chain 500 1000 8", 0.08), ("cluster 800 200 8", 0.3), ("watts_strogatz 1200 600 8", 0.1), ("hub 1600 400 8", 0.2),
    ("erdos_renyi 2000 300 8", 0.2),
]  # fmt: skip
PATHS = [
    ("big5", 0.05), ("stocks", 0.1), ("arth800", 0.7), ("watts_strogatz 200 100 5", 0.15), ("cluster 600 300 5", 0.12),
    ("hub 1000 200 5", 0.18),
]  # fmt: skip
HELD_OUT_PATHS = [
    ("barabasi_albert 300 150 8", 0.12), ("stocks", 0.3), ("chain 500 1000 8", 0.05), ("arth800", 0.5),
    ("watts_strogatz 1200 600 8", 0.09), ("erdos_renyi 2000 300 8", 0.16),
]  # fmt: skip
EXTREMES = [("chain 10 50", 0.1), ("erdos_renyi 50 30", 0.2), ("grid 5000 500", 0.17)]
PEER_SECONDS = 6


def ours(S: np.ndarray, alpha: float) -> Timing:
    timing = best_of(lambda: sg.solve(S, alpha))
    assert timing.value.converged
    return timing


def excess_over(solution: sg.Solution, S: np.ndarray, precision: np.ndarray) -> float:
    return objective(S, precision, solution.alpha) - solution.objective


def fits() -> Iterator[Row]:
    for work, cases in [
        ("plain fit", TUNED_ON),
        ("plain fit, held out", HELD_OUT),
        ("plain fit, p = 10 to 5,000", EXTREMES),
    ]:
        for name, alpha in cases:
            S = correlation(name)
            timing = ours(S, alpha)
            excess = partial(excess_over, timing.value, S)
            theirs = tightened(partial(in_r, "glassoFast", S, [alpha], 60, None), [1e-4, 1e-5, 1e-6], excess)
            case = f"{name}, alpha {alpha}, degree {2 * timing.value.n_edges / len(S):.1f}"
            yield against(work, case, "glassoFast", timing, theirs, excess)


def paths() -> Iterator[Row]:
    for work, cases in [("path of 30", PATHS), ("path of 30, held out", HELD_OUT_PATHS)]:
        for name, last in cases:
            S = correlation(name)
            alphas = list(np.geomspace(np.abs(S - np.eye(len(S))).max(), last, 30))
            timing, theirs = in_turn(
                partial(best_of, partial(sg.solve_path, S, alphas)), partial(in_r, "glassoFast", S, alphas, 120)
            )
            assert all(solution.converged for solution in timing.value)
            excess = partial(excess_over, timing.value[-1], S)
            yield against(work, f"{name}, down to {last}", "glassoFast", timing, theirs, excess)


def estimator() -> Iterator[Row]:
    for name, alpha in [
        ("chain 10 50", 0.1),
        ("watts_strogatz 100 200", 0.15),
        ("grid 500 300", 0.2),
        ("hub 1000 200 5", 0.25),
    ]:
        X = samples(name)
        timing = best_of(partial(sg.SparseGGM(alpha).fit, X), most=20)
        theirs = limited(lambda X=X, alpha=alpha: quietly(lambda: GraphicalLasso(alpha).fit(X).precision_), 15)
        excess = partial(excess_over, timing.value.network_.solution, correlation(name))
        yield against(
            "SparseGGM, " + ("p ≥ 500" if X.shape[1] >= 500 else "p ≤ 100"),
            f"{name}, alpha {alpha}",
            "scikit-learn",
            timing,
            theirs,
            excess,
        )


def other_peers() -> Iterator[Row]:
    from gglasso.solver.single_admm_solver import block_SGL
    from regain.covariance.graphical_lasso_ import graphical_lasso as regain_lasso

    solvers = {
        "scikit-learn": lambda S, alpha: graphical_lasso(S, alpha)[1],
        "GGLasso": lambda S, alpha: block_SGL(S, alpha, np.eye(len(S)), rtol=1e-5)["Theta"],
        "regain": lambda S, alpha: regain_lasso(S, alpha, tol=1e-6, rtol=1e-6, max_iter=2000, compute_objective=False)[
            0
        ],
        "CVXPY": lambda S, alpha: with_cvxpy(S, _own_labels(len(S)), alpha),
    }
    quietly(partial(solvers["GGLasso"], correlation("chain 10 50"), 0.1))  # It compiles at its first call.
    for name, alpha in [("erdos_renyi 50 30", 0.2), ("big5", 0.1), ("arth800", 0.7)]:
        S = correlation(name)
        timing, case = ours(S, alpha), f"{name}, alpha {alpha}"
        excess = partial(excess_over, timing.value, S)
        yield against("other peers", case, "glasso", timing, in_r("glasso", S, [alpha], PEER_SECONDS), excess)
        # huge always penalises the diagonal, which taking alpha off the diagonal of S undoes.
        yield against(
            "other peers", case, "huge", timing, in_r("huge", S - alpha * np.eye(len(S)), [alpha], PEER_SECONDS), excess
        )
        for peer, solve in solvers.items():
            yield against(
                "other peers",
                case,
                peer,
                timing,
                limited(partial(quietly, partial(solve, S, alpha)), PEER_SECONDS),
                excess,
            )


def _own_labels(p: int) -> np.ndarray:
    upper = np.triu(np.ones((p, p), dtype=int)).cumsum().reshape(p, p) * np.triu(np.ones((p, p), dtype=int))
    return np.maximum(upper, upper.T)
