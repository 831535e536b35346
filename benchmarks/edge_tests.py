"""The size, false discovery rate, power and coverage of `edge_tests`, for docs/edge-tests.md.

python benchmarks/edge_tests.py            every case, and the manual's table
python benchmarks/edge_tests.py VAR gaps   only the cases whose names hold one of these words
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from manual import publish

import sparseggm as sg
from sparseggm.selection.significance import UntestableError
from sparseggm.structures import Dynamic, Lag

RUNS, FDR = 50, 0.1
# The data, the estimator, and the true partial correlations by group or lag, source and target.
Case = tuple[Any, Any, np.ndarray]


def sparse_precision(rng: np.random.Generator, p: int, degree: float = 3, hubs: bool = False) -> np.ndarray:
    seed = int(rng.integers(2**31))
    graph = nx.barabasi_albert_graph(p, 1, seed) if hubs else nx.gnm_random_graph(p, int(degree * p / 2), seed)
    values = np.triu(nx.to_numpy_array(graph) * rng.uniform(0.4, 1, (p, p)) * rng.choice([-1, 1], (p, p)))
    roots = np.maximum(np.count_nonzero(values + values.T, axis=1), 1) ** 0.25
    values = (values + values.T) / np.outer(roots, roots)
    return np.eye(p) - values / np.linalg.eigvalsh(values)[-1] / 1.2


def partial_correlations(precision: np.ndarray) -> np.ndarray:
    return -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))


def draw(rng: np.random.Generator, precision: np.ndarray, *shape: int) -> np.ndarray:
    return rng.standard_normal((*shape, len(precision))) @ np.linalg.cholesky(np.linalg.inv(precision)).T


def with_gaps(rng: np.random.Generator, X: np.ndarray, share: float) -> np.ndarray:
    return np.where(rng.random(X.shape) < share, np.nan, X)


def static(
    rng: np.random.Generator, p: int, n: int, spoil: str = "", margins: str = "gaussian", gaps: float = 0, **graph: Any
) -> Case:
    precision = sparse_precision(rng, p, **graph)
    X = draw(rng, precision, n)
    if spoil == "serial":
        for row in range(1, n):
            X[row] = 0.6 * X[row - 1] + 0.8 * X[row]
    spoils: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "skew": lambda X: np.exp(X / X.std(axis=0)),
        "tails": lambda X: X / np.sqrt(rng.chisquare(6, (n, 1))),
        "levels": lambda X: np.digitize(X / X.std(axis=0), [-1, 0, 0.5, 1.3]).astype(float),
        "parts": lambda X: np.exp(X) / np.exp(X).sum(axis=1, keepdims=True),
    }
    X = with_gaps(rng, spoils.get(spoil, np.asarray)(X), gaps)
    return X, sg.SparseGGM(margins=margins), partial_correlations(precision)[None]


def modules(rng: np.random.Generator, p: int, n: int, size: int) -> Case:
    """As genes are: each of a few regulators has a correlation of 0.9 with the rest of its module."""
    module = np.full((size, size), 0.81)
    module[0] = module[:, 0] = 0.9
    np.fill_diagonal(module, 1.0)
    precision = np.kron(np.eye(p // size), np.linalg.inv(module))
    return draw(rng, precision, n), sg.SparseGGM(), partial_correlations(precision)[None]


def groups(rng: np.random.Generator, p: int, sizes: tuple[int, ...], gaps: float = 0) -> Case:
    precisions = [sparse_precision(rng, p) for _ in sizes]
    X = np.vstack([draw(rng, precision, n) for precision, n in zip(precisions, sizes, strict=True)])
    table = pd.DataFrame(with_gaps(rng, X, gaps)).assign(group=np.repeat(range(len(sizes)), sizes))
    return table, sg.JointGGM(), np.array([partial_correlations(precision) for precision in precisions])


def run(
    rng: np.random.Generator, A: np.ndarray, K: np.ndarray, shape: tuple[int, int], spoil: str, gaps: float
) -> np.ndarray:
    X = draw(rng, K, shape[0], shape[1] + 50)
    X /= np.sqrt(rng.chisquare(6, (*X.shape[:2], 1))) if spoil == "tails" else 1
    for t in range(1, X.shape[1]):
        X[:, t] += X[:, t - 1] @ A.T
    X = X[:, 50:] + (spoil == "levels") * rng.standard_normal((shape[0], 1, len(K)))
    return with_gaps(rng, np.exp(X / X.std(axis=(0, 1))) if spoil == "skew" else X, gaps)


def var(
    rng: np.random.Generator, p: int, *shape: int, own: float = 0.4, spoil: str = "", gaps: float = 0, degree: float = 1
) -> Case:
    K = sparse_precision(rng, p, 2 * degree)
    effects = (rng.random((p, p)) < degree / p) * rng.choice([-1, 1], (p, p)) * ~np.eye(p, dtype=bool)
    A = own * np.eye(p) + (1 - own) * 0.5 * effects / max(np.abs(np.linalg.eigvals(effects)).max(), 1.3)
    directed = A.T / np.sqrt(np.outer(K.diagonal(), np.linalg.inv(K).diagonal()) + A.T**2)
    return run(rng, A, K, shape, spoil, gaps), sg.GraphicalVAR(), np.array([partial_correlations(K), directed])


def chain(rng: np.random.Generator, p: int, *shape: int, spoil: str = "", gaps: float = 0, degree: float = 1) -> Case:
    D = sparse_precision(rng, p, 2 * degree) + 0.7 * np.eye(p)
    B = (rng.random((p, p)) < degree / p) * rng.choice([-0.25, 0.25], (p, p)) / np.sqrt(degree)
    np.fill_diagonal(B, -0.4)
    least = min(np.linalg.eigvalsh(D + B * z + B.T / z)[0] for z in np.exp(1j * np.linspace(0, np.pi, 20)))
    K = D = D + max(0.15 - least, 0) * np.eye(p)
    for _ in range(60):  # The precision of a time given its past, once the future is summed out.
        K = D - B @ np.linalg.solve(K, B.T)
    X = run(rng, -np.linalg.solve(K, B.T), K, shape, spoil, gaps)
    return X, sg.DynamicGGM(), np.array([partial_correlations(D), -B / D[0, 0]])


def joint_chain(rng: np.random.Generator, p: int, n: int, n_times: int, effect: str) -> Case:
    D, B = sparse_precision(rng, p, 2) + np.eye(p), -0.45 * np.eye(p)
    precision = np.kron(np.eye(n_times), D) + np.kron(np.eye(n_times, k=1) + np.eye(n_times, k=-1), B)
    lags = Dynamic(p, n_times, 2 * [Lag(effect, effect)]).lags
    truth = np.array([partial_correlations(D), -B / D[0, 0]])
    return draw(rng, precision, n).reshape(n, n_times, p), sg.DynamicGGM(lags=lags, likelihood="joint"), truth


def case(function: Callable[..., Case], *sizes: Any, **options: Any) -> Callable[[np.random.Generator], Case]:
    return lambda rng: partial(function, **options)(rng, *sizes)


CASES = {
    "static, p = 20, n = 500": case(static, 20, 500),
    "static, p = 50, n = 100": case(static, 50, 100),
    "static, p = 200, n = 100": case(static, 200, 100),
    "static, hubs, p = 100, n = 80": case(static, 100, 80, hubs=True),
    "static, p = 100, n = 35": case(static, 100, 35),
    "static, dense, p = 30, n = 500": case(static, 30, 500, degree=15),
    "static, dense, p = 60, n = 200": case(static, 60, 200, degree=20),
    "static, dense, p = 150, n = 120": case(static, 150, 120, degree=15),
    "static, skewed, p = 50, n = 150": case(static, 50, 150, "skew"),
    "static, heavy tails, p = 20, n = 400": case(static, 20, 400, "tails"),
    "static, heavy tails, p = 100, n = 150": case(static, 100, 150, "tails"),
    "static, serial rows, p = 30, n = 300": case(static, 30, 300, "serial"),
    "static, 20% gaps, p = 15, n = 300": case(static, 15, 300, gaps=0.2),
    "static, 20% gaps, p = 50, n = 150": case(static, 50, 150, gaps=0.2),
    "static, Spearman, 10% gaps, p = 50, n = 150": case(static, 50, 150, "skew", "spearman", 0.1),
    "static, polychoric, p = 15, n = 500": case(static, 15, 500, "levels", "polychoric"),
    "static, polychoric, p = 40, n = 120": case(static, 40, 120, "levels", "polychoric"),
    "static, clr, p = 30, n = 200": case(static, 30, 200, "parts", "clr"),
    "static, few, p = 8, n = 20": case(static, 8, 20),
    "static, few, p = 100, n = 20": case(static, 100, 20),
    "static, few, p = 100, n = 10": case(static, 100, 10),
    "static, few, strong pairs, p = 100, n = 20": case(modules, 100, 20, 2),
    "static, few, modules, p = 100, n = 20": case(modules, 100, 20, 5),
    "static, modules, p = 100, n = 40": case(modules, 100, 40, 5),
    "static, modules, p = 100, n = 100": case(modules, 100, 100, 10),
    "groups, p = 40, n = 60 and 200": case(groups, 40, (60, 200)),
    "groups, 10% gaps, p = 15, n = 100 and 200": case(groups, 15, (100, 200), 0.1),
    "chain, p = 10, 1 × 500": case(chain, 10, 1, 500),
    "chain, p = 30, 20 × 10": case(chain, 30, 20, 10),
    "chain, p = 100, 10 × 10": case(chain, 100, 10, 10),
    "chain, dense, p = 30, 1 × 200": case(chain, 30, 1, 200, degree=5),
    "chain, skewed, p = 10, 1 × 300": case(chain, 10, 1, 300, spoil="skew"),
    "chain, heavy tails, p = 10, 1 × 300": case(chain, 10, 1, 300, spoil="tails"),
    "chain, 15% gaps, p = 8, 1 × 300": case(chain, 8, 1, 300, gaps=0.15),
    "chain, levels, p = 8, 30 × 15": case(chain, 8, 30, 15, spoil="levels"),
    "chain, few, p = 50, 2 × 11": case(chain, 50, 2, 11),
    "joint chain, free, p = 10, 100 × 5": case(joint_chain, 10, 100, 5, "free"),
    "joint chain, tied, p = 10, 40 × 5": case(joint_chain, 10, 40, 5, "stationary"),
    "VAR, p = 10, 1 × 500": case(var, 10, 1, 500),
    "VAR, p = 30, 20 × 10": case(var, 30, 20, 10),
    "VAR, p = 100, 10 × 10": case(var, 100, 10, 10),
    "VAR, dense, p = 30, 1 × 200": case(var, 30, 1, 200, degree=5),
    "VAR, persistent, p = 10, 1 × 300": case(var, 10, 1, 300, own=0.85),
    "VAR, skewed, p = 10, 1 × 300": case(var, 10, 1, 300, spoil="skew"),
    "VAR, heavy tails, p = 10, 1 × 300": case(var, 10, 1, 300, spoil="tails"),
    "VAR, 15% gaps, p = 8, 1 × 300": case(var, 8, 1, 300, gaps=0.15),
    "VAR, levels, p = 8, 30 × 15": case(var, 8, 30, 15, spoil="levels"),
    "VAR, few, p = 50, 2 × 11": case(var, 50, 2, 11),
}


def measure(make: Callable[[np.random.Generator], Case]) -> dict[str, Any]:
    rows, methods = [], set()
    for seed in range(RUNS):
        X, estimator, truth = make(np.random.default_rng(seed))
        try:
            table = sg.edge_tests(X, estimator)
        except UntestableError:
            continue
        block = table.get("lag", table.get("group", 0))
        true = truth[block, table["source"].to_numpy(int), table["target"].to_numpy(int)]
        is_real, found = np.abs(true) > 1e-12, (table["q_value"] <= FDR).to_numpy()
        covered = ((table["lower"] <= true) & (true <= table["upper"])).where(table["lower"].notna()).astype(float)
        methods.add(table["method"][0])
        rows.append(
            {
                "size": (table["p_value"][~is_real] < 0.05).mean(),
                "FDR": (found & ~is_real).sum() / max(found.sum(), 1),
                "power": found[is_real].mean(),
                "coverage": covered[is_real].mean(),
            }
        )
    return {"method": ", ".join(sorted(methods)), **pd.DataFrame(rows).mean().round(3), "refused": RUNS - len(rows)}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The samples are too few")
    chosen = [name for name in CASES if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:])]
    results = pd.DataFrame([{"case": name, **measure(CASES[name])} for name in chosen])
    if len(chosen) == len(CASES):
        publish("edge-tests.md", "edge tests", results)
    else:
        print(results.to_string(index=False))
