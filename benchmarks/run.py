"""Run the speed benchmark, and write results/speed.csv, results/speed.png and the tables in the manual."""

import argparse
import os
from dataclasses import asdict

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # for R too

import generators
import numpy as np
import pandas as pd
import plain
import structured
import wide
import workflows
from manual import RESULTS, publish
from matplotlib.figure import Figure
from problems import correlation, expression

import sparseggm as sg
from sparseggm.simulate import ground_truth, named_graph
from sparseggm.structures import Dynamic

SUITES = {
    suite.__name__: suite
    for suite in [
        *[generators.largest, wide.widest, wide.wide],  # These measure memory, so they go first.
        *[plain.fits, plain.paths, plain.estimator, plain.other_peers],
        *[structured.chains, structured.second_penalties, structured.large_conic],
        *[
            workflows.searches,
            workflows.courses,
            workflows.growth,
            workflows.gaps,
            workflows.evidence,
            workflows.cores,
            workflows.command_line,
            generators.completions,
            generators.literal,
        ],
    ]
}
PEERS = [
    "glassoFast",
    "glasso",
    "huge",
    "GeneNet",
    "scikit-learn",
    "GraphicalLassoCV",
    "GGLasso",
    "regain",
    "CVXPY",
    "its definition",
    "pandas.read_csv",
]
TARGETS = {
    "plain fit": 5, "path of 30": 8, "SparseGGM, p ≥ 500": 100, "SparseGGM, p ≤ 100": 1, "default search": 20,
    "tied fit, 58 × 10": 300, "untied Markov fit": 3, "group penalty": 3, "fused penalty": 3,
    "changing network": 3, "hidden variables": 3, "Kim": 100, "IPF": 20, "HTF, r = 0.0": 3, "HTF, r = 0.6": 10,
    "reading": 0.5,
}  # fmt: skip


def warm_up() -> None:
    """Load every compiled kernel, so that no timing includes it."""
    sg.solve(correlation("chain 600 100"), 0.4)
    sg.SparseGGM().fit(expression(300, 100))
    sg.DynamicGGM(criterion="icomp").fit(np.random.default_rng(0).standard_normal((40, 2)))
    for p in (5, 30):
        sg.solve(correlation(f"chain {4 * p} 100"), 0.1, Dynamic(p, 4))
    for method in ("ipf", "htf"):
        ground_truth(named_graph("grid", 9), method)


def publish_tables(results: pd.DataFrame) -> None:
    with_peer = results["baseline"].isin(PEERS)
    summary = (
        results[with_peer]
        .groupby(["work", "baseline"], sort=False)
        .agg(
            cases=("case", "size"),
            ratio=("ratio", lambda ratios: np.exp(np.log(ratios).mean())),
            least=("ratio", "min"),
            greatest=("ratio", "max"),
            unfinished=("remark", lambda remarks: (remarks != "").sum()),
        )
    )
    summary.insert(2, "target", [TARGETS.get(work.split(", held")[0], "") for work, _ in summary.index])
    publish("benchmarks.md", "peers", summary.reset_index())
    publish("benchmarks.md", "costs", results.loc[~with_peer, ["work", "case", "ours", "baseline", "theirs", "ratio"]])


def draw(results: pd.DataFrame) -> None:
    groups = list(results.dropna(subset="ratio").groupby(["work", "baseline"], sort=False))
    ax = Figure((8, 1 + 0.26 * len(groups)), layout="constrained").subplots()
    for place, (_, rows) in enumerate(groups):
        finished = rows["remark"] == ""
        ax.scatter(rows["ratio"][finished], np.full(finished.sum(), place), color="#0072B2", s=18)
        ax.scatter(rows["ratio"][~finished], np.full((~finished).sum(), place), color="#D55E00", marker=">", s=18)
    ax.axvline(1, color="black", lw=0.8)
    ax.set_yticks(range(len(groups)), [f"{work} against {baseline}" for (work, baseline), _ in groups], size=8)
    ax.set(xscale="log", xlabel="times as fast (▶: the peer timed out or stopped short)", ylim=(len(groups), -1))
    ax.grid(alpha=0.3)
    ax.figure.savefig(RESULTS / "speed.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    chosen, path = parser.parse_args().suites or list(SUITES), RESULTS / "speed.csv"
    warm_up()
    for name in chosen:
        rows = []
        for row in SUITES[name]():
            print(
                f"{row.work}: {row.case}: {row.ours:.3g} against {row.baseline}, {row.ratio:.1f} {row.remark}",
                flush=True,
            )
            rows.append({"suite": name, **asdict(row), "ratio": row.ratio})
        tables = dict(list(pd.read_csv(path).groupby("suite"))) if path.exists() else {}
        tables[name] = pd.DataFrame(rows)
        results = pd.concat([tables[suite] for suite in SUITES if suite in tables]).fillna({"remark": ""})
        results.to_csv(path, index=False, float_format="%.4g")
    publish_tables(results)
    draw(results[results["baseline"].isin(PEERS)])


if __name__ == "__main__":
    main()
