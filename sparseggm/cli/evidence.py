"""The commands that say how far a network can be trusted, and whether groups differ."""

from pathlib import Path
from typing import Any

import click

from sparseggm.cli.options import table_and_model_options
from sparseggm.cli.output import VARIABLE_GROUPS, variable_groups

_VAR = click.option("--var", is_flag=True, help="Fit the effects of the past (a graphical VAR).")
_ORDER = click.option("--order", type=int, help="How many steps back edges reach (default: 1).")
_LAGS = click.option(
    "--lag", "lags", metavar="DIAGONAL[,NETWORK]", multiple=True, help="The effects of each lag, as for fit."
)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_STABILITY_FILES = ("stability_edges.csv", "stability_nodes.csv", "stability_dropping.csv")


@click.command()
@table_and_model_options
@_VAR
@_ORDER
@_LAGS
@click.option("--resamples", type=int, default=500, help="For the bootstrap (default: 500).")
@click.option("--dropping/--no-dropping", default=True, help="Drop cases, for the CS coefficient (default).")
@click.option("--level", type=float, default=0.95, help="The intervals' confidence level (default: 0.95).")
@VARIABLE_GROUPS
@click.option("--out", type=_FOLDER, help=f"Write {', '.join(_STABILITY_FILES)} to this folder.")
def stability(resamples: int, dropping: bool, level: float, out: Path | None, **options: Any) -> None:
    """Resample FILE, to see how much of its network would come back.

    Every pair's interval and frequency go to standard output as CSV, and the summary to standard error.
    """
    from sparseggm.cli.job import prepare
    from sparseggm.evidence import stability as module

    paths = _checked(out, _STABILITY_FILES, options.values())
    groups_file = options.pop("variable_groups")
    table, model, notes = prepare(options)
    settings: dict[str, Any] = {"n_resamples": resamples, "level": level} | ({} if dropping else {"drop": ()})
    groups = variable_groups(groups_file, table)
    result = module.stability(table, model, groups=groups, random_state=model.random_state, **settings)
    _deliver(result, notes, paths, [result.edges, result.nodes, result.dropping])


@click.command()
@table_and_model_options
@_VAR
@_ORDER
@_LAGS
@click.option("--paired", metavar="COL", help="The subjects, if each was measured in several groups.")
@click.option("--permutations", type=int, default=999, help="How many (default: 999).")
@click.option("--out", type=_FOLDER, help="Write differences.csv to this folder.")
def difference(permutations: int, out: Path | None, **options: Any) -> None:
    """Test whether the groups of FILE, which --group names, have the same network.

    Every pair's test goes to standard output as CSV, and those of the whole network to standard error.
    """
    from sparseggm.cli.job import prepare
    from sparseggm.evidence.difference import difference_test

    if options["group"] is None:
        raise click.UsageError("Name the column of groups with --group.")
    paths = _checked(out, ["differences.csv"], options.values())
    table, model, notes = prepare(options, apart=("group", "paired"))
    group, paired = table.attrs["apart"]
    result = difference_test(table, group, model, model.random_state, paired=paired, n_permutations=permutations)
    _deliver(result, notes, paths, [result.edges])


def _checked(out: Path | None, names: Any, options: Any) -> list[Path]:
    """The files to write. It is better to find out now than after a long run that they cannot be."""
    from sparseggm.runtime.files import check_writable

    paths = [out / name for name in names] if out else []
    check_writable(paths, out, [value for value in options if isinstance(value, Path)])
    return paths


def _deliver(result: Any, notes: list[str], paths: list[Path], tables: list[Any]) -> None:
    from sparseggm.io import to_csv, write_csv
    from sparseggm.runtime.files import replacing

    click.echo("\n".join([*(f"{'Note':<13}{note}" for note in notes), repr(result)]), err=True)
    if not paths:
        click.echo(to_csv(tables[0], digits=6).encode(), nl=False)
        return
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with replacing(*paths) as drafts:
        for table, draft in zip(tables, drafts, strict=True):
            write_csv(table, draft)
    click.echo(f"{'Written':<13}{', '.join(map(str, paths))}", err=True)
