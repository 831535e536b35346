"""The commands that fit a table."""

from pathlib import Path
from typing import Any

import click

from sparseggm.cli.options import choice, table_and_model_options
from sparseggm.cli.output import OUT, VARIABLE_GROUPS, deliver, protect, variable_groups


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
@click.option("--fdr", type=float, help="Choose the edges by tests at this false discovery rate, such as 0.05.")
@click.option(
    "--intervals",
    type=choice("bootstrap", "wald", "test"),
    help="Add intervals to the edges; test adds p and q values.",
)
@click.option("--resamples", "n_resamples", type=int, help="For the bootstrap (default: 200).")
@OUT
@VARIABLE_GROUPS
@click.option(
    "--graphml", type=click.Path(dir_okay=False, path_type=Path), help="Also write the network for Cytoscape or Gephi."
)
@click.option(
    "--pairs", type=click.Path(dir_okay=False, path_type=Path), help="Also write a test of every pair, as CSV."
)
def fit(out: Path | None, graphml: Path | None, pairs: Path | None, n: float | None, **options: Any) -> None:
    """Fit a network to FILE: CSV, TSV, Excel, Parquet, SPSS, Stata or GEO, or - for standard input.

    The edges go to standard output as CSV, and the summary to standard error.
    """
    from sparseggm.cli.job import prepare
    from sparseggm.evidence.edges import edge_tests
    from sparseggm.io import write_csv

    protect(options, out, graphml)
    if pairs is not None:
        if n is not None:
            raise ValueError("--pairs needs the data themselves. With --covariance, use --fdr or --intervals test.")
        _protect_pairs(options, out, graphml, pairs)
    groups_file = options.pop("variable_groups")
    table, model, notes = prepare(options, is_matrix=n is not None)
    groups = variable_groups(groups_file, table)
    if pairs is not None:  # First, since a ranking is of use where the fit is slow or is refused.
        tests = edge_tests(table, model)
        if out is not None:
            out.mkdir(parents=True, exist_ok=True)
        write_csv(tests, pairs)
        click.echo(f"{'Written':<13}{pairs}", err=True)
    model = model.fit(table) if n is None else model.fit_covariance(table, n)
    deliver(model, out, graphml, options["file"].name, notes, groups)


def _protect_pairs(options: dict[str, Any], out: Path | None, graphml: Path | None, pairs: Path) -> None:
    if graphml is not None and graphml.resolve() == pairs.resolve():
        raise ValueError(f"--graphml writes {pairs} too. Choose another name for --pairs.")
    try:
        protect(options, out, pairs)
    except ValueError as error:
        raise ValueError(str(error).replace("--graphml", "--pairs")) from None


@click.command()
@table_and_model_options
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    help="markov0, markov1, var1, var2 and so on, or LAG0/LAG1/... with each as in --lag. Default: orders 0 to 2.",
)
@OUT
@VARIABLE_GROUPS
def compare(models: tuple[str, ...], out: Path | None, **options: Any) -> None:
    """Fit several models of a time course to FILE, and print their criteria, best first. --out gets the winner."""
    from sparseggm.cli.job import prepare
    from sparseggm.estimators.comparison import compare as compare_models
    from sparseggm.estimators.comparison import named_models
    from sparseggm.io import to_csv

    protect(options, out, None)
    groups_file = options.pop("variable_groups")
    table, estimator, notes = prepare(options | {"order": 1})
    groups = variable_groups(groups_file, table)
    changes = named_models(models, estimator) if models else None
    result = compare_models(
        table, changes, estimator, list(dict.fromkeys([options["criterion"] or "ebic", "ebic", "bic", "aic"]))
    )
    click.echo(to_csv(result.table.reset_index(), digits=8).encode(), nl=False)
    click.echo(f"The winner is {result.winner}.", err=True)
    if out is not None:
        deliver(result.best, out, None, options["file"].name, notes, groups)


@click.command()
@OUT
def demo(out: Path | None) -> None:
    """Fit a dynamic network to fifty years of the US economy."""
    from sparseggm.datasets import US_MACRO_CREDIT, us_macro
    from sparseggm.estimators.dynamic import DynamicGGM

    protect({}, out, None)
    deliver(
        DynamicGGM(time="quarter").fit(us_macro()), out, None, "The US economy, quarter by quarter", [US_MACRO_CREDIT]
    )
