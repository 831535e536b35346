"""The options that `fit` and `compare` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


def choice(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


_TABLE = [
    click.argument("file", type=FILE),
    click.option(
        "--time", metavar="COL", multiple=True, help="The times, for a time course. Repeat for year and quarter."
    ),
    click.option("--time-format", metavar="FORMAT", help="How the times are written, if it is ambiguous: %d/%m/%y."),
    click.option("--segment", metavar="COL", help="Days or runs, within which times restart. No lag crosses them."),
    click.option("--replicate", metavar="COL", help="Which series each row belongs to."),
    click.option("--batch", metavar="COL", help="Batches, each centred on its own means."),
    click.option("--group", metavar="COL", help="Groups, each with a network of its own."),
    click.option("--covariates", metavar="COLS", multiple=True, help="Columns to regress out."),
    click.option("--columns", metavar="COLS", multiple=True, help="Use only these variables, separated by commas."),
    click.option("--drop", metavar="COLS", multiple=True, help="Leave these columns out."),
    click.option(
        "--keep", metavar="COLS", multiple=True, help="Variables, although they look like times or identifiers."
    ),
    click.option("--samples", type=FILE, help="A sample sheet, when FILE has variables in rows."),
    click.option("--transpose", is_flag=True, help="FILE has variables in rows, and no sample sheet."),
    click.option("--sheet", help="The workbook's sheet."),
    click.option("--header/--no-header", default=None, help="Whether the first row holds names, if it is all numbers."),
    click.option("--decimal", type=choice(".", ","), help="The decimal mark, if it is ambiguous."),
    click.option("--missing", metavar="TEXT", multiple=True, help="Another spelling of a missing value, such as -999."),
    click.option(
        "--not-missing", metavar="NUMBER", type=float, multiple=True, help="A measurement that looks like such a code."
    ),
    click.option("--encoding", help="If not UTF-8, UTF-16 or Windows-1252."),
]
_MODEL = [
    click.option(
        "--center",
        type=choice("auto", "time", "variable", "trend", "level", "replicate", "both", "none"),
        help="What to take out of a time course (default: what the data show).",
    ),
    click.option("--standardize/--no-standardize", default=True, help="Penalise on the correlation scale (default)."),
    click.option(
        "--margins",
        type=choice("gaussian", "nonparanormal", "spearman", "kendall", "polychoric", "clr"),
        help="For data that are not Gaussian: polychoric for ordinal and binary columns, clr for parts of a whole.",
    ),
    click.option(
        "--robust/--no-robust",
        default=None,
        help="Discount bad rows, wild cells, skew and serial rows (default: when alpha is chosen).",
    ),
    click.option(
        "--zeros", "--known-zeros", "zeros", type=FILE, help="Pairs with no edge: source, target and optionally lag."
    ),
    click.option("--edges", "--known-edges", "edges", type=FILE, help="Pairs with an unpenalised edge, likewise."),
    click.option("--ties", type=FILE, help="Pairs that share a value: source, target, group and optionally lag."),
    click.option("--non-negative", is_flag=True, default=None, help="Allow no negative partial correlation."),
    click.option("--alpha", type=float, help="The penalty. Without it, the criterion chooses."),
    click.option("--budget", type=float, help="A bound on the sum of |edges|, in place of alpha."),
    click.option(
        "--criterion",
        type=choice("ebic", "bic", "aic", "icomp", "cv", "klcv", "stars"),
        help="How to choose the penalty (default: ebic).",
    ),
    click.option("--gamma", type=float, help="EBIC's gamma; larger is sparser."),
    click.option(
        "--adaptive/--no-adaptive", default=None, help="Reweight from a pilot fit (default: when alpha is chosen)."
    ),
    click.option("--refit/--no-refit", default=None, help="Unshrink the chosen edges fully, or not at all."),
    click.option(
        "--shrinkage",
        type=choice("lasso", "scad", "mcp", "elastic"),
        help="The penalty's shape (default: lasso). elastic is for prediction.",
    ),
    click.option(
        "--penalty",
        type=choice("fused", "shift", "group", "hidden"),
        help="A second penalty: a few edges change, the network shifts, edges are shared, or hidden variables.",
    ),
    click.option("--strength", type=float, help="The second penalty's strength. Without it, the criterion chooses."),
    click.option("--solver", help="auto, coordinate, newton, splitting, conic, or a CVXPY solver."),
    click.option("--tol", type=float, help="The bound on the duality gap (default: 1e-5)."),
    click.option("--jobs", "n_jobs", type=int, help="Workers for searches and the bootstrap; -1 for all cores."),
    click.option("--seed", "random_state", type=int, default=0, help="For stars and the bootstrap (default: 0)."),
    click.option("--verbose", is_flag=True, default=None, help="Show progress from the start, and in a log too."),
]


def table_and_model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_TABLE + _MODEL):
        command = option(command)
    return command
