"""The commands that simulate."""

from pathlib import Path
from typing import Any

import click

from sparseggm.cli.options import choice


@click.command(context_settings={"show_default": True})
@click.option(
    "--graph",
    type=choice("barabasi_albert", "erdos_renyi", "watts_strogatz", "chain", "grid", "hub", "cluster", "empty"),
    default="barabasi_albert",
)
@click.option("--variables", "-p", type=click.IntRange(min=1), default=20)
@click.option("--mean-degree", type=float, default=2.0)
@click.option("--method", type=choice("htf", "ipf", "kim"), default="htf", help="The generator of a static truth.")
@click.option("--r", type=float, default=0.0, help="For htf and ipf, from 0 to below 1: larger gives stronger edges.")
@click.option("--times", type=click.IntRange(min=1), default=1, help="More than one gives a stationary time course.")
@click.option("--order", type=click.IntRange(min=0), default=1, help="The order of a time course.")
@click.option(
    "--lagged-degree", type=click.FloatRange(min=0), default=0.5, help="How many others a variable affects at each lag."
)
@click.option("--strength", type=float, default=0.8, help="Of a time course's edges, from 0 to below 1.")
@click.option("--var", is_flag=True, help="A time course with sparse effects, as fit --var models it.")
@click.option("--persistence", type=float, default=0.7, help="With --var: the spectral radius, below 1.")
@click.option("--likelihood", type=choice("auto", "conditional", "joint"), default="auto", help="As in fit.")
@click.option(
    "--samples", "-n", type=click.IntRange(min=1), default=200, help="Samples, or replicates of a time course."
)
@click.option("--seed", type=click.IntRange(min=0), default=0)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for data.csv and true_edges.csv.",
)
@click.option("--force", is_flag=True, help="Replace those files if they exist.")
def simulate(samples: int, seed: int, out: Path, force: bool, **options: Any) -> None:
    """Write data from a random truth, and its true edges."""
    import numpy as np
    import pandas as pd

    from sparseggm.io import write_csv
    from sparseggm.runtime.files import check_writable, replacing
    from sparseggm.studies.config import RandomTruth

    paths = out / "data.csv", out / "true_edges.csv"
    # Real measurements are often called data.csv. An earlier simulation has its edges beside it.
    if paths[0].exists() and not paths[1].exists() and not force:
        raise ValueError(f"{paths[0]} exists, and is not from a simulation. Choose another folder, or give --force.")
    check_writable(paths, out)
    rng = np.random.default_rng(seed)
    truth = RandomTruth(**options)(rng)
    data, edges = truth.sample(samples, rng), truth.edges()
    if options["times"] > 1 and not options["var"]:
        edges = edges[edges["time"] == 0].assign(time="all")
    out.mkdir(parents=True, exist_ok=True)
    with replacing(*paths) as (data_draft, edges_draft):
        write_csv(data if isinstance(data, pd.DataFrame) else pd.DataFrame(data, columns=truth.names), data_draft)
        write_csv(edges, edges_draft)
    click.echo(f"Wrote {len(data):,} rows to {paths[0]} and {len(edges):,} edges to {paths[1]}.", err=True)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for results.csv, and for the checkpoint from which the same command resumes.",
)
@click.option("--jobs", type=int, default=-1, help="Workers (default: one for each core).")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
def study(file: Path, out: Path | None, jobs: int, scheduler: str | None) -> None:
    """Run the study in the TOML file FILE. Without --out, its rows go to standard output as CSV."""
    from contextlib import ExitStack

    from joblib import parallel_config

    from sparseggm import studies
    from sparseggm.io import to_csv, write_csv
    from sparseggm.runtime.files import check_writable
    from sparseggm.studies.config import read_study

    arguments = read_study(file)
    if out is not None:
        check_writable([out / "results.csv", out / "checkpoint.jsonl"], out, [file])
        out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if scheduler is not None:
            try:
                from distributed import Client
            except ImportError:
                raise ValueError("A cluster needs Dask: install sparseggm with the dask extra.") from None
            stack.enter_context(Client(scheduler))
            stack.enter_context(parallel_config(backend="dask"))
        results = studies.study(**arguments, n_jobs=jobs, checkpoint=out and out / "checkpoint.jsonl")
    click.echo(studies.summarize_study(results).to_string(float_format="{:.3g}".format), err=True)
    if out is None:
        click.echo(to_csv(results).encode(), nl=False)
    else:
        write_csv(results, out / "results.csv")
