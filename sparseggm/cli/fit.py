"""The commands that fit a table."""

from pathlib import Path
from typing import Any

import click

from sparseggm.cli.options import choice, table_and_model_options

_UNCERTIFIED = 3
_ALWAYS_WRITTEN = ("edges.csv", "model.npz", "report.html")
# The tables that only some models have, with columns that tell them.
_SOMETIMES_WRITTEN = {"changes.csv": ("before", "after", "change"), "between.csv": ("partial_correlation", "precision")}
_OUT = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write edges.csv, model.npz and report.html to this folder.",
)


@click.command()
@table_and_model_options
@click.option("--var", is_flag=True, help="Fit the effects of the past (a graphical VAR), not partial correlations.")
@click.option(
    "--likelihood",
    type=choice("auto", "conditional", "joint"),
    help="Of each time given its past, or of all at once (default: conditional if the effects are stationary).",
)
@click.option("--order", type=int, help="How many steps back edges reach (default: 1).")
@click.option(
    "--lag",
    "lags",
    metavar="DIAGONAL[,NETWORK]",
    multiple=True,
    help="The effects of lag 0, then of lag 1, and so on: zero, constant, stationary, by_time or free.",
)
@click.option(
    "--covariance",
    "n",
    metavar="N",
    type=click.FloatRange(min=0, min_open=True),
    help="FILE is a covariance or correlation matrix of N samples.",
)
@click.option("--intervals", type=choice("bootstrap", "wald"), help="Add intervals to the edges.")
@click.option("--resamples", "n_resamples", type=int, help="For the bootstrap (default: 200).")
@_OUT
@click.option(
    "--graphml", type=click.Path(dir_okay=False, path_type=Path), help="Also write the network for Cytoscape or Gephi."
)
def fit(out: Path | None, graphml: Path | None, n: float | None, **options: Any) -> None:
    """Fit a network to FILE: CSV, TSV, Excel, Parquet, SPSS, Stata or GEO, or - for standard input.

    The edges go to standard output as CSV, and the summary to standard error.
    """
    from sparseggm.cli.job import prepare

    _protect(options, out, graphml)
    table, model, notes = prepare(options, is_matrix=n is not None)
    _deliver(
        model.fit(table) if n is None else model.fit_covariance(table, n), out, graphml, options["file"].name, notes
    )


@click.command()
@table_and_model_options
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    help="markov0, markov1, var1, var2 and so on, or LAG0/LAG1/... with each as in --lag. Default: orders 0 to 2.",
)
@_OUT
def compare(models: tuple[str, ...], out: Path | None, **options: Any) -> None:
    """Fit several models of a time course to FILE, and print their criteria, best first. --out gets the winner."""
    from sparseggm.cli.job import prepare
    from sparseggm.estimators.comparison import compare as compare_models
    from sparseggm.estimators.comparison import named_models
    from sparseggm.io import to_csv

    _protect(options, out, None)
    table, estimator, notes = prepare(options | {"order": 1})
    changes = named_models(models, estimator) if models else None
    result = compare_models(
        table, changes, estimator, list(dict.fromkeys([options["criterion"] or "ebic", "ebic", "bic", "aic"]))
    )
    click.echo(to_csv(result.table.reset_index(), digits=8).encode(), nl=False)
    click.echo(f"The winner is {result.winner}.", err=True)
    if out is not None:
        _deliver(result.best, out, None, options["file"].name, notes)


@click.command()
@_OUT
def demo(out: Path | None) -> None:
    """Fit a dynamic network to fifty years of the US economy."""
    from sparseggm.datasets import US_MACRO_CREDIT, us_macro
    from sparseggm.estimators.dynamic import DynamicGGM

    _protect({}, out, None)
    _deliver(
        DynamicGGM(time="quarter").fit(us_macro()), out, None, "The US economy, quarter by quarter", [US_MACRO_CREDIT]
    )


def _protect(options: dict[str, Any], out: Path | None, graphml: Path | None) -> None:
    """Find out before a long fit, and not after it, that its results cannot be written."""
    from sparseggm.runtime.files import check_writable

    targets = [out / name for name in (*_ALWAYS_WRITTEN, *_SOMETIMES_WRITTEN)] if out else []
    if graphml and graphml.resolve() in [path.resolve() for path in targets]:
        raise ValueError(f"--out writes {graphml} itself. Choose another name for --graphml.")
    inputs = [value for value in options.values() if isinstance(value, Path)]
    check_writable([*targets, *filter(None, [graphml])], out, inputs)


def _left_by_earlier_model(out: Path) -> list[Path]:
    """Known by their headers, since the user may keep other files of these names there."""
    found = []
    for name, columns in _SOMETIMES_WRITTEN.items():
        if (out / name).is_file():
            with (out / name).open(encoding="utf-8-sig", errors="replace") as file:
                header = file.readline().strip().split(",")
            found += [out / name] * ({"source", "target", *columns} <= set(header))
    return found


def _deliver(model: Any, out: Path | None, graphml: Path | None, title: str, notes: list[str]) -> None:
    from sparseggm.io import to_csv, write_csv, write_graphml
    from sparseggm.runtime.files import replacing

    model.network_.facts.notes.extend(notes)
    click.echo(model.summary(), err=True)
    writers = {} if graphml is None else {graphml: lambda path: write_graphml(model, path)}
    if out is not None:
        from sparseggm.report import write_report

        out.mkdir(parents=True, exist_ok=True)
        writers[out / "edges.csv"] = lambda path: write_csv(model.edges(), path)
        writers[out / "model.npz"] = model.save
        writers[out / "report.html"] = lambda path: write_report(model, path, "Network" if title == "-" else title)
        if (between := getattr(model, "between_", None)) is not None:
            writers[out / "between.csv"] = lambda path: write_csv(between.edges(), path)
        if model.network_.facts.links_blocks:
            writers[out / "changes.csv"] = lambda path: write_csv(model.network_.changes(), path)
    with replacing(*writers) as drafts:
        for write, draft in zip(writers.values(), drafts, strict=True):
            write(draft)
    for path in set(_left_by_earlier_model(out) if out else []) - set(writers):
        path.unlink()
    if writers:
        click.echo(f"{'Written':<13}{', '.join(map(str, writers))}", err=True)
    if out is None:
        click.echo(to_csv(model.edges(), digits=6).encode(), nl=False)
    if not model.converged_:
        raise click.exceptions.Exit(_UNCERTIFIED)
