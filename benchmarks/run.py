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
import workflows
from manual import RESULTS, publish
from matplotlib.figure import Figure
from problems import correlation

import sparseggm as sg
from sparseggm.simulate import ground_truth, named_graph

SUITES = {
    suite.__name__: suite
    for suite in [
        *[generators.largest, workflows.growth],  # These measure memory, so they go first.
        *[plain.fits, plain.paths, plain.estimator, plain.other_peers],
        *[structured.chains, structured.second_penalties, structured.large_conic],
        *[workflows.searches, workflows.cores, workflows.command_line, generators.completions, generators.literal],
    ]
}


def warm_up() -> None:
    """Load every compiled kernel, so that no timing includes it."""
    sg.solve(correlation("chain 600 100"), 0.4)
    sg.DynamicGGM(criterion="icomp").fit(np.random.default_rng(0).standard_normal((40, 2)))
    for method in ("ipf", "htf"):
        ground_truth(named_graph("grid", 9), method)


def draw(results: pd.DataFrame) -> None:
    peers = results[~results["baseline"].str.contains(r"times|GiB|importing|dense|default|cold|eigen|core")]
    groups = list(peers.dropna(subset="ratio").groupby(["work", "baseline"], sort=False))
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
    tables = dict(list(pd.read_csv(path).groupby("suite"))) if path.exists() else {}
    warm_up()
    for name in chosen:
        rows = []
        for row in SUITES[name]():
            print(
                f"{row.work}: {row.case}: {row.ours:.3g} against {row.baseline}, {row.ratio:.1f} {row.remark}",
                flush=True,
            )
            rows.append({"suite": name, **asdict(row), "ratio": row.ratio})
        tables[name] = pd.DataFrame(rows)
        results = pd.concat([tables[suite] for suite in SUITES if suite in tables]).fillna({"remark": ""})
        results.to_csv(path, index=False, float_format="%.4g")
    summary = results.groupby(["work", "baseline"], sort=False).agg(
        cases=("case", "size"),
        ratio=("ratio", lambda ratios: np.exp(np.log(ratios).mean())),
        least=("ratio", "min"),
        greatest=("ratio", "max"),
        unfinished=("remark", lambda remarks: (remarks != "").sum()),
    )
    publish("benchmarks.md", "speed", summary.reset_index())
    draw(results)


if __name__ == "__main__":
    main()
