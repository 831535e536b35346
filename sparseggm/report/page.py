"""Fill the report's template. Everything that the page needs is inside it."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Callable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from sparseggm import __version__, plot
from sparseggm.estimators.summary import describe
from sparseggm.plot.layout import drawing
from sparseggm.runtime.files import replacing

MOST_DRAWN, MOST_LISTED = 3000, 10_000
_UNIT = 60


def write_report(model: Any, path: str | PathLike[str], title: str = "Network", groups: Any = None) -> None:
    """Write an HTML page with the summary, a network to zoom and search, and a sortable table of the edges.

    The page needs no other file and no connection. It draws the 3,000 strongest edges, and lists 10,000.

    Parameters
    ----------
    model : estimator
        Fitted.
    path : str or path
        Any earlier file there stays whole until the new one is.
    title : str, default="Network"
        The page's heading.
    groups : dict, Series, sequence or None, default=None
        Groups of variables, for colours and a legend, as for `plot.network`.

    Examples
    --------
    >>> import tempfile
    >>> from sparseggm import SparseGGM, datasets
    >>> model = SparseGGM().fit(datasets.us_macro().drop(columns="quarter"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(model, f"{folder}/report.html", title="US economy")
    """
    page = render_report(model, title, groups)
    with replacing(path) as (draft,):
        draft.write_text(page, encoding="utf-8")


def render_report(model: Any, title: str = "Network", groups: Any = None) -> str:
    """The page that `write_report` writes.

    Parameters
    ----------
    model : estimator
        Fitted.
    title : str, default="Network"
        The page's heading.
    groups : dict, Series, sequence or None, default=None
        Groups of variables, for colours and a legend, as for `plot.network`.

    Returns
    -------
    str
        HTML.

    Examples
    --------
    >>> from sparseggm import SparseGGM, datasets
    >>> model = SparseGGM().fit(datasets.us_macro().drop(columns="quarter"))
    >>> "US economy" in render_report(model, title="US economy")
    True
    """
    network, edges = model.network_, model.edges()
    figures = [("Partial correlations", _image(plot.heatmap, model, (6.4, 5.4)))]
    if hasattr(model, "path_"):
        figures.insert(
            0, ("Why this penalty: the criterion along the search", _image(plot.criterion, model, (6.4, 4.6)))
        )
    changes = network.changes() if network.facts.links_blocks else None
    environment = Environment(
        loader=PackageLoader("sparseggm.report", ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("report.html").render(
        title=title,
        version=__version__,
        certified=model.converged_,
        dynamic=network.block_name == "time",
        effects=network.has_effects,
        summary=describe(network),
        graph=_graph(model),
        figures=figures,
        tables=[_table("Edges", edges)] + ([] if changes is None else [_table("Changes", changes)]),
    )


def _image(draw: Callable[..., Any], model: Any, size: tuple[float, float]) -> str:
    figure, buffer = Figure(size, layout="constrained"), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The page's own text shows such names.
        draw(model, figure.subplots())
        figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()


def _table(title: str, table: pd.DataFrame) -> dict[str, Any]:
    numeric = [dtype.kind in "if" for dtype in table.dtypes]
    rows = [
        [f"{cell:.4g}".replace("nan", "") if isinstance(cell, float) else cell for cell in row]
        for row in table.head(MOST_LISTED).itertuples(index=False)
    ]
    columns = [(name.replace("_", " "), is_number) for name, is_number in zip(table.columns, numeric, strict=True)]
    return {"title": title, "columns": columns, "rows": rows, "total": len(table)}


def _graph(model: Any) -> dict[str, Any] | None:
    picture = drawing(model, None, MOST_DRAWN)
    if not picture.positions:
        return None
    places = {node: point * [_UNIT, -_UNIT] for node, point in picture.positions.items()}
    numbers, greatest = ({node: k for k, node in enumerate(places)}, picture.edges["partial_correlation"].abs().max())
    links = [
        {
            "ends": (numbers[edge.source], numbers[edge.target]),
            "path": _curve(places[edge.source], places[edge.target], edge.lag),
            "sign": "positive" if edge.partial_correlation > 0 else "negative",
            "mark": ("arrow" if picture.has_effects else "dot") * (edge.lag > 0 and edge.source != edge.target),
            "width": round(0.5 + 4 * abs(edge.partial_correlation) / greatest, 2),
            "text": f"{edge.source} {'→' if edge.lag and picture.has_effects else '–'} {edge.target}: "
            + f"{edge.partial_correlation:.3f}"
            + f" at lag {edge.lag}" * (edge.lag > 0),
        }
        for edge in picture.edges.iloc[::-1].itertuples()
    ]
    degrees = Counter(end for link in links for end in link["ends"])
    points = np.array(list(places.values()))
    size = np.maximum(np.ptp(points, axis=0) + 1.5 * _UNIT, 6 * _UNIT)
    box = [*((points.min(axis=0) + points.max(axis=0) - size) / 2), *size]
    nodes = [
        {"name": node, "x": round(x, 1), "y": round(y, 1), "degree": degrees[numbers[node]]}
        for node, (x, y) in places.items()
    ]
    return {"nodes": nodes, "links": links, "box": " ".join(f"{side:.0f}" for side in box), "remarks": picture.remarks}


def _curve(start: Any, end: Any, lag: int) -> str:
    """An SVG path: a line within a time, a bend across times, and a ring from a variable to itself."""
    (x, y), (dx, dy) = start, end - start
    if dx == dy == 0:
        radius = 6 + 4 * lag
        return (
            f"M{x - radius:.1f} {y:.1f}a{radius} {radius} 0 1 0 {2 * radius} 0a{radius} {radius} 0 1 0 {-2 * radius} 0"
        )
    return f"M{x:.1f} {y:.1f}q{dx / 2 - 0.2 * lag * dy:.1f} {dy / 2 + 0.2 * lag * dx:.1f} {dx:.1f} {dy:.1f}"
