"""What a command writes: the summary, the edges, and the files of --out."""

import warnings
from pathlib import Path
from typing import Any

import click

from sparseggm.cli.options import FILE

_UNCERTIFIED = 3
_ALWAYS_WRITTEN = ("edges.csv", "nodes.csv", "network.pdf", "network.png", "model.npz", "report.html")
# The tables that only some models have, with columns that tell them.
_SOMETIMES_WRITTEN = {"changes.csv": ("before", "after", "change"), "between.csv": ("partial_correlation", "precision")}
OUT = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"Write {', '.join(_ALWAYS_WRITTEN)} to this folder.",
)
VARIABLE_GROUPS = click.option(
    "--variable-groups",
    type=FILE,
    help="A table of two columns, variable and its group, to colour the pictures and find bridge strength.",
)
_PNG_DPI, _MOST_PIXELS = 200, 3000


def variable_groups(path: Path | None, table: Any) -> dict[Any, str] | None:
    """Read before the fit, so that a fault in the file costs no time."""
    from sparseggm.io.pairs import read_groups

    return None if path is None else read_groups(path, list(table.columns))


def protect(options: dict[str, Any], out: Path | None, graphml: Path | None) -> None:
    """Find out before a long fit, and not after it, that its results cannot be written."""
    from sparseggm.runtime.files import check_writable

    if options.get("variable_groups") and out is None:
        raise ValueError("--variable-groups needs --out.")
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


def _pictures(model: Any, groups: Any, out: Path) -> dict[Path, Any]:
    """Drawn once for both files, and without pyplot, which would look for a screen."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from sparseggm.plot.page import Page
    from sparseggm.plot.scene import Options, Scene

    figure = Figure()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Missing letters are reported once, below.
        Page(Scene(model, Options(groups))).fill(figure.add_axes((0, 0, 1, 1)))

    def save(path: Path, **options: Any) -> None:
        # Journals ask for TrueType fonts, whose text can also be searched and edited.
        with rc_context({"pdf.fonttype": 42}), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            figure.savefig(path, **options)
        if options["format"] == "png" and any("missing from font" in str(each.message) for each in caught):
            warnings.warn("No installed font has all the names' letters, so the pictures show boxes.", stacklevel=1)

    dpi = min(_PNG_DPI, _MOST_PIXELS / max(figure.get_size_inches()))
    return {
        out / "network.pdf": lambda path: save(path, format="pdf", metadata={"CreationDate": None}),
        out / "network.png": lambda path: save(path, format="png", dpi=dpi),
    }


def deliver(
    model: Any, out: Path | None, graphml: Path | None, title: str, notes: list[str], groups: Any = None
) -> None:
    from sparseggm.estimators.words import on_command_line
    from sparseggm.io import to_csv, write_csv, write_graphml
    from sparseggm.runtime.files import replacing
    from sparseggm.runtime.progress import Stage, progress

    click.get_current_context().with_resource(on_command_line())
    model.network_.facts.notes.extend(notes)
    click.echo(model.summary(), err=True)
    writers = {} if graphml is None else {graphml: lambda path: write_graphml(model, path)}
    if out is not None:
        from sparseggm.report import write_report

        # The file of groups may also list the columns of times and replicates.
        variables = model.network_.layout.variables
        groups = groups and {name: group for name, group in groups.items() if name in variables}
        title = "Network" if title == "-" else title
        out.mkdir(parents=True, exist_ok=True)
        writers[out / "edges.csv"] = lambda path: write_csv(model.edges(), path)
        writers[out / "nodes.csv"] = lambda path: write_csv(model.centrality(groups), path)
        with Stage("drawing", model.verbose):
            writers |= _pictures(model, groups, out)
        writers[out / "model.npz"] = model.save
        writers[out / "report.html"] = lambda path: write_report(model, path, title, groups=groups)
        if (between := getattr(model, "between_", None)) is not None:
            writers[out / "between.csv"] = lambda path: write_csv(between.edges(), path)
        if model.network_.facts.links_blocks:
            writers[out / "changes.csv"] = lambda path: write_csv(model.network_.changes(), path)
    with replacing(*writers) as drafts:
        for write, draft in progress(zip(writers.values(), drafts, strict=True), "writing", model.verbose, len(drafts)):
            write(draft)
    for path in set(_left_by_earlier_model(out) if out else []) - set(writers):
        path.unlink()
    if writers:
        click.echo(f"{'Written':<13}{', '.join(map(str, writers))}", err=True)
    if out is None:
        click.echo(to_csv(model.edges(), digits=6).encode(), nl=False)
    if not model.converged_:
        raise click.exceptions.Exit(_UNCERTIFIED)
