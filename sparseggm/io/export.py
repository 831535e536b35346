"""Write tables for spreadsheets, and graphs for Cytoscape and Gephi."""

import re
from os import PathLike
from typing import Any

import pandas as pd

from sparseggm.runtime.files import replacing

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_csv(table: pd.DataFrame, digits: int | None = None) -> str:
    """CSV in which no text can become a formula: such text gets a leading apostrophe.

    Parameters
    ----------
    table : DataFrame
        Its index is left out.
    digits : int or None, default=None
        Significant digits. None keeps them all.

    Returns
    -------
    str

    Examples
    --------
    >>> to_csv(pd.DataFrame({"name": ["=A1"], "value": [1 / 3]}), digits=2).splitlines()
    ['name,value', "'=A1,0.33"]
    """
    safe = table.rename(columns=_as_text)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind == "O":
            safe.isetitem(position, safe.iloc[:, position].astype(object).map(_as_text))
    return safe.to_csv(index=False, lineterminator="\n", float_format=None if digits is None else f"%.{digits}g")


def write_csv(table: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write `to_csv` of a table as UTF-8, with the byte-order mark that Excel needs if it is not all ASCII.

    Parameters
    ----------
    table : DataFrame
        Its index is left out.
    path : str or path
        Any earlier file there stays whole until the new one is.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_csv(pd.DataFrame({"source": ["rain"], "target": ["yield"]}), f"{folder}/edges.csv")
    """
    text = to_csv(table)
    with replacing(path) as (draft,):
        draft.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def write_graphml(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model's `to_networkx()` graph. In a dynamic one, edges of lag 0 have no true direction.

    Parameters
    ----------
    model : estimator
        Fitted.
    path : str or path
        Any earlier file there stays whole until the new one is.

    Examples
    --------
    >>> import tempfile
    >>> from sparseggm import SparseGGM, datasets
    >>> model = SparseGGM().fit(datasets.us_macro().drop(columns="quarter"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_graphml(model, f"{folder}/network.graphml")
    """
    import networkx as nx

    original = model.to_networkx()
    graph = type(original)()
    graph.add_nodes_from((_xml(node), {"label": _xml(node)}) for node in original)
    for number, (source, target, attributes) in enumerate(original.edges(data=True)):
        plain = {key: _xml(value) if key in ("time", "group") else value for key, value in attributes.items()}
        # Gephi drops edges whose identifiers repeat, and a multigraph's own keys do.
        graph.add_edge(_xml(source), _xml(target), **plain, **({"key": number} if graph.is_multigraph() else {}))
    writer = nx.GraphMLWriter(graph, named_key_ids=True)
    # Gephi sums parallel edges of one kind, and reads the kind from the element's own label, not from its data.
    for edge in writer.xml.iter("edge"):
        if kind := [f"{data.get('key')} {data.text}" for data in edge if data.get("key") in ("lag", "time", "group")]:
            edge.set("label", ", ".join(kind))
    with replacing(path) as (draft,), draft.open("wb") as file:
        writer.dump(file)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _xml(label: Any) -> str:
    return _NOT_XML.sub("\ufffd", str(label))
