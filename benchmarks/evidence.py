"""Size, false discovery rate, power and coverage of `difference_test` and `stability`: `python benchmarks/evidence.py`.

Name "differences" or "coverage" to run one table alone. The truths are built here, without the package's generators.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from manual import publish
from scipy.linalg import solve_discrete_lyapunov

import sparseggm as sg

NULLS, ALTERNATIVES, PERMUTATIONS = 100, 50, 39
REPEATS, RESAMPLES = 30, 79


@dataclass(frozen=True)
class Setting:
    """A cycle of variables with equal edges. In a time course, each also follows its own past and its neighbour's."""

    model: Any
    sizes: tuple[int, ...]
    n_times: int = 0
    p: int = 6
    persistence: float = 0.5
    dense: bool = False
    skewed: bool = False
    tails: bool = False
    ordinal: bool = False
    gaps: bool = False
    levels: bool = False
    paired: bool = False

    def truth(self, changed: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The precision of the innovations, and the effects. A change reverses one edge."""
        cycle = np.roll(np.eye(self.p), 1, axis=0)
        K = np.eye(self.p) - 0.3 * (cycle + cycle.T)
        if self.dense:
            weak = np.triu(0.07 * (-1) ** np.arange(self.p**2).reshape(K.shape).T * (K == 0))
            K += weak + weak.T
        K[0, 1] = K[1, 0] = 0.15 if changed else K[0, 1]
        return K, (self.persistence * np.eye(self.p) + 0.4 * (1 - self.persistence) * cycle) * (self.n_times > 0)

    def partial_correlations(self, changed: bool = False) -> np.ndarray:
        """By lag, source and target."""
        K, A = self.truth(changed)
        within, across = K + A.T @ K @ A, A.T @ K
        if isinstance(self.model, sg.GraphicalVAR):
            directed = A.T / np.sqrt(np.outer(K.diagonal(), np.linalg.inv(K).diagonal()) + A.T**2)
            return np.array([-K, directed])
        return np.array([-within, across]) / np.sqrt(np.outer(within.diagonal(), within.diagonal()))

    def draw(self, rng: np.random.Generator, n: int, changed: bool = False) -> np.ndarray:
        K, A = self.truth(changed)
        noise, zeros = np.linalg.inv(K), np.zeros(self.p)
        series = rng.multivariate_normal(zeros, noise, (n, max(self.n_times, 1)), method="cholesky")
        series[:, 0] = rng.multivariate_normal(zeros, solve_discrete_lyapunov(A, noise), n, method="cholesky")
        for t in range(1, self.n_times):
            series[:, t] += series[:, t - 1] @ A.T
        return series + self.levels * rng.standard_normal((n, 1, self.p))

    def table(self, rng: np.random.Generator, changed: bool = False) -> pd.DataFrame:
        """Each group has its own means and units. The first, which is the smallest, has the most gaps."""
        parts, shared = [], rng.integers(2**31)
        for group, n in enumerate(self.sizes):
            values = self.draw(rng, n, changed and group == 0)
            if self.paired:
                values = 0.8 * values + 0.6 * self.draw(np.random.default_rng(shared), n, changed and group == 0)
            values = np.exp(0.6 * values) if self.skewed else values
            if self.tails and group == 0:
                values /= np.sqrt(rng.chisquare(6, (n, 1, 1)) / 6)
            values[rng.random(values.shape) < self.gaps * (0.05 if group else 0.15)] = np.nan
            if self.ordinal:
                values = np.digitize(values + 0.8 * (group == 0), [-1, 0, 1])
            else:
                values = values * rng.uniform(0.2, 5, self.p) + rng.normal(0, 3, self.p)
            part = pd.DataFrame(values.reshape(-1, self.p))
            roles = {"id": np.repeat(range(n), values.shape[1])} if self.n_times or self.paired else {}
            parts.append(part.assign(**roles, **{"group": group} if len(self.sizes) > 1 else {}))
        return pd.concat(parts, ignore_index=True)

    def at(self, edges: pd.DataFrame, changed: bool = False) -> np.ndarray:
        return self.partial_correlations(changed)[edges.get("lag", 0), edges["source"], edges["target"]]


STATIC, CHAIN, VAR = sg.SparseGGM(), sg.DynamicGGM(replicate="id"), sg.GraphicalVAR(replicate="id")
DIFFERENCES = {
    "static, 100 and 300 rows": Setting(STATIC, (100, 300)),
    "the same, dense": Setting(STATIC, (100, 300), dense=True),
    "the same, skewed": Setting(STATIC, (100, 300), skewed=True),
    "the same, long tails in the first": Setting(STATIC, (100, 300), tails=True),
    "the same, four levels, polychoric": Setting(sg.SparseGGM(margins="polychoric"), (100, 300), ordinal=True),
    "the same, 15% and 5% gaps": Setting(STATIC, (100, 300), gaps=True),
    "static, 100 pairs": Setting(STATIC, (100, 100), paired=True),
    "static, 40 variables, 30 and 60 rows": Setting(STATIC, (30, 60), p=40),
    "`JointGGM`, three groups of 100": Setting(sg.JointGGM(), (100, 100, 100)),
    "`DynamicGGM`, 6 and 12 series of 20": Setting(CHAIN, (6, 12), 20, p=4),
    "`GraphicalVAR`, the same, skewed": Setting(VAR, (6, 12), 20, p=4, skewed=True),
    "`GraphicalVAR`, the same, levels and gaps": Setting(VAR, (6, 12), 20, p=4, gaps=True, levels=True),
}
COVERAGE = {
    "static, 200 rows": Setting(STATIC, (200,)),
    "the same, dense": Setting(STATIC, (200,), dense=True),
    "the same, skewed": Setting(STATIC, (200,), skewed=True),
    "the same, 15% gaps": Setting(STATIC, (200,), gaps=True),
    "`JointGGM`, two groups of 150": Setting(sg.JointGGM(), (150, 150), p=4),
    "`DynamicGGM`, 30 series of 6": Setting(CHAIN, (30,), 6, p=4),
    "`DynamicGGM`, one series of 100": Setting(CHAIN, (1,), 100, p=4),
    "the same, persistence 0.85": Setting(CHAIN, (1,), 100, p=4, persistence=0.85),
    "`GraphicalVAR`, the same": Setting(VAR, (1,), 100, p=4, persistence=0.85),
}


def _difference(setting: Setting, seed: int, changed: bool) -> dict[str, float]:
    table, paired = setting.table(np.random.default_rng(seed), changed), "id" if setting.paired else None
    result = sg.difference_test(table, "group", setting.model, seed, paired=paired, n_permutations=PERMUTATIONS)
    edges, found = result.edges, result.edges["q_value"] <= 0.05
    gaps = np.abs(setting.at(edges, True) - setting.at(edges))
    if changed:
        false = (found & (gaps < 1e-9)).sum() / max(found.sum(), 1)
        return {"power: network": result.p_value <= 0.05, "power: edge": found[gaps.argmax()], "FDR": false}
    p_values = {"network": result.p_value, "strength": result.strength_p_value, "edge": edges["p_value"]}
    return {f"size: {name}": np.mean(p <= 0.05) for name, p in p_values.items()}


def _coverage(setting: Setting, seed: int) -> dict[str, float]:
    table = setting.table(np.random.default_rng(seed))
    result = sg.stability(table, setting.model, n_resamples=RESAMPLES, drop=(), random_state=seed)
    true, nodes = setting.at(result.edges), result.nodes.query("measure == 'strength'")
    covered = (result.edges["lower"] <= true) & (true <= result.edges["upper"])
    strengths = np.abs(setting.partial_correlations()[0]).sum(axis=0)[nodes["variable"]] - 1
    edges, others = result.edge_differences(), result.node_differences()
    are_equal = np.isclose(true[edges["first"]], true[edges["second"]])
    return {
        "covers: edges": covered[np.abs(true) > 1e-9].mean(),
        "covers: all pairs": covered.mean(),
        "covers: strength": np.mean((nodes["lower"] <= strengths) & (strengths <= nodes["upper"])),
        "equal edges differ": edges["differs"][are_equal].mean(),
        "equal strengths differ": others["differs"].mean(),
    }


def _table(settings: dict[str, Setting], job: Any, runs: list[tuple[Any, ...]]) -> pd.DataFrame:
    rows = []
    for name, setting in settings.items():
        means = pd.DataFrame(Parallel(n_jobs=-1)(delayed(job)(setting, *run) for run in runs)).astype(float).mean()
        rows.append({"data": name} | {key: f"{value:.0%}" for key, value in means.items()})
    return pd.DataFrame(rows)


def main(tables: list[str]) -> None:
    if "differences" in tables:
        runs = [(seed, seed >= NULLS) for seed in range(NULLS + ALTERNATIVES)]
        publish("evidence.md", "differences", _table(DIFFERENCES, _difference, runs))
    if "coverage" in tables:
        publish("evidence.md", "coverage", _table(COVERAGE, _coverage, [(seed,) for seed in range(REPEATS)]))


if __name__ == "__main__":
    main(sys.argv[1:] or ["differences", "coverage"])
