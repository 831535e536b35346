"""What a command writes: the summary, the edges, and the files of --out."""

from pathlib import Path
from typing import Any

import click

_UNCERTIFIED = 3
_ALWAYS_WRITTEN = ("edges.csv", "model.npz", "report.html")
# The tables that only some models have, with columns that tell them.
_SOMETIMES_WRITTEN = {"changes.csv": ("before", "after", "change"), "between.csv": ("partial_correlation", "precision")}
OUT = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write edges.csv, model.npz and report.html to this folder.",
)


def protect(options: dict[str, Any], out: Path | None, graphml: Path | None) -> None:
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


def deliver(model: Any, out: Path | None, graphml: Path | None, title: str, notes: list[str]) -> None:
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
