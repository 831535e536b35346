"""Read pairs of variables from small tables: known zeros, known edges and ties."""

from collections.abc import Hashable, Sequence
from typing import Any

from sparseggm.io.delimited import Preview
from sparseggm.io.source import Source, read_bytes, read_text
from sparseggm.io.table import find_column


def read_pairs(source: Source, variables: Sequence[Hashable]) -> list[tuple[Any, ...]]:
    """Pairs for `KnownZeros` or `KnownEdges`, from the columns source, target and optionally lag.

    Without a header the columns are taken in that order. An edge list that `fit` wrote will do.
    """
    return [pair for pair, _ in _read(source, variables, ["source", "target", "lag"])]


def read_ties(source: Source, variables: Sequence[Hashable]) -> list[list[tuple[Any, ...]]]:
    """Groups for `Tied`, from the columns source, target, group and optionally lag."""
    groups: dict[str, list[tuple[Any, ...]]] = {}
    for pair, group in _read(source, variables, ["source", "target", "group", "lag"]):
        if not group:
            raise ValueError(
                f"The pair {pair[:2]} has no group. A file of ties has the columns source, target and group."
            )
        groups.setdefault(group, []).append(pair)
    return list(groups.values())


def _read(source: Source, variables: Sequence[Hashable], columns: list[str]) -> list[tuple[tuple[Any, ...], str]]:
    preview = Preview(read_text(read_bytes(source))[0], n_lines=None)
    known = {str(name).casefold() for name in variables}
    rows = [(line, cells) for line, cells in preview.rows if sum(map(bool, cells)) > 1]
    first = [cell.casefold() for cell in rows[0][1]] if rows else []
    if "source" in first and "target" in first and not {"source", "target"} <= known:
        columns, rows = first, rows[1:]
    elif first[:2] in (["from", "to"], ["a", "b"], ["var1", "var2"], ["node1", "node2"]) and known.isdisjoint(
        first[:2]
    ):
        columns, rows = ["source", "target", *first[2:]], rows[1:]
    if lone := [
        line for line, cells in preview.rows if sum(map(bool, cells)) == 1 and "".join(cells).casefold() in known
    ]:
        raise ValueError(f"Line {lone[0]} names only one variable of a pair.")
    pairs = []
    for line, cells in rows:
        row = dict(zip(columns, cells, strict=False))
        try:
            # A leading apostrophe is what keeps a name from being a formula in a spreadsheet.
            texts = (row.get(end, "") for end in ("source", "target"))
            ends = tuple(
                find_column(variables, text if text.casefold() in known else text.removeprefix("'")) for text in texts
            )
            lag = (int(row["lag"]),) if row.get("lag") else ()
        except ValueError as error:
            raise ValueError(f"Line {line} of the pairs: {error}") from None
        pairs.append((ends + lag, row.get("group", "")))
    return pairs
