"""Read small tables about the variables: known zeros, known edges, ties and groups."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

from sparseggm.io.delimited import first_lines, split
from sparseggm.io.samples import find_column
from sparseggm.io.source import Source, read_bytes, read_text
from sparseggm.io.typed import WORKBOOK, read_sheet, rows_of


def read_pairs(source: Source, variables: Sequence[Hashable]) -> list[tuple[Any, ...]]:
    """Read pairs of variables, for `KnownZeros` or `KnownEdges`.

    Parameters
    ----------
    source : str, path or file
        Delimited text or a workbook with the columns source, target and optionally lag, in that order if there is no
        header. An edge list that `sparseggm fit` wrote will do.
    variables : sequence of str
        The names that the file may use, in any letter case.

    Returns
    -------
    list of tuple
        (source, target), or (source, target, lag) where a lag is given.

    Raises
    ------
    ValueError
        If a line names an unknown variable, or only one.

    Examples
    --------
    >>> import io
    >>> read_pairs(io.StringIO("source,target,lag\\nRain,yield,\\nrain,rain,1\\n"), ["rain", "yield"])
    [('rain', 'yield'), ('rain', 'rain', 1)]
    """
    return [pair for pair, _ in _read(source, variables, ["source", "target", "lag"])]


def read_ties(source: Source, variables: Sequence[Hashable]) -> list[list[tuple[Any, ...]]]:
    """Read groups of pairs that share one value, for `Tied`.

    Parameters
    ----------
    source : str, path or file
        Delimited text or a workbook with the columns source, target, group and optionally lag, in that order if there
        is no header.
    variables : sequence of str
        The names that the file may use, in any letter case.

    Returns
    -------
    list of list of tuple
        The pairs of each group, as `read_pairs` gives them.

    Raises
    ------
    ValueError
        If a line names an unknown variable, or no group.

    Examples
    --------
    >>> import io
    >>> read_ties(io.StringIO("a,b,chain\\nb,c,chain\\n"), ["a", "b", "c"])
    [[('a', 'b'), ('b', 'c')]]
    """
    groups: dict[str, list[tuple[Any, ...]]] = {}
    for pair, group in _read(source, variables, ["source", "target", "group", "lag"]):
        if not group:
            raise ValueError(
                f"The pair {pair[:2]} has no group. A file of ties has the columns source, target and group."
            )
        groups.setdefault(group, []).append(pair)
    return list(groups.values())


def read_groups(source: Source, variables: Sequence[Hashable]) -> dict[Hashable, str]:
    """Each variable's group, from the first two columns of a table, in either order and with or without a header.

    A codebook may list more variables than were fitted, so other names get a warning and no error.
    """
    known = {str(name).casefold() for name in variables}
    groups: dict[Hashable, str] = {}
    others = []
    rows = [(line, [*cells, "", ""]) for line, cells in _rows(source, known)]
    named = max((0, 1), key=lambda column: len(known & {cells[column].casefold() for _, cells in rows}))
    for k, (line, cells) in enumerate(rows):
        text, group = cells[named], cells[1 - named]
        text = text if text.casefold() in known else text.removeprefix("'")
        if text.casefold() not in known:
            others += [text] * (k > 0 and bool(text))
        elif group and (earlier := groups.setdefault(find_column(variables, text), group)) != group:
            raise ValueError(f"Line {line} of the groups puts {text!r} in {group!r}, and it is already in {earlier!r}.")
    if not groups:
        raise ValueError("The file of groups needs a variable in its first column, and that one's group in its second.")
    if others:
        listed = ", ".join(map(repr, others[:6])) + ", ..." * (len(others) > 6)
        warnings.warn(f"The file of groups has names that are not among the variables: {listed}.", stacklevel=2)
    return groups


def _rows(source: Source, known: set[str]) -> list[tuple[int, list[str]]]:
    """Each filled line's number and cells."""
    data = read_bytes(source)
    if data.startswith(WORKBOOK):
        return rows_of(read_sheet(data))
    return split(first_lines(read_text(data)[0], None), lambda cell: cell.casefold() in known)[1]


def _read(source: Source, variables: Sequence[Hashable], columns: list[str]) -> list[tuple[tuple[Any, ...], str]]:
    known = {str(name).casefold() for name in variables}
    filled = _rows(source, known)
    rows = [(line, cells) for line, cells in filled if sum(map(bool, cells)) > 1]
    first = [cell.casefold() for cell in rows[0][1]] if rows else []
    if "source" in first and "target" in first and not {"source", "target"} <= known:
        columns, rows = first, rows[1:]
    elif first[:2] in (["from", "to"], ["a", "b"], ["var1", "var2"], ["node1", "node2"]) and known.isdisjoint(
        first[:2]
    ):
        columns, rows = ["source", "target", *first[2:]], rows[1:]
    if lone := [line for line, cells in filled if sum(map(bool, cells)) == 1 and "".join(cells).casefold() in known]:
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
