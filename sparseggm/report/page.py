"""Fill the report's template. Everything that the page needs is inside it."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from sparseggm import __version__, plot
from sparseggm.estimators.summary import describe
from sparseggm.report.content import content
from sparseggm.report.explain import explain, lede, verdict
from sparseggm.runtime.files import replacing


def write_report(model: Any, path: str | PathLike[str], title: str = "Network", groups: Any = None) -> None:
    """Write an HTML page on which to filter, search and save the network and its edges, with the fit in words.

    The page needs no other file and no connection. It holds the 20,000 strongest edges, and draws 3,000 at a time.

    Parameters
    ----------
    model : estimator
        Fitted.
    path : str or path
        Any earlier file there stays whole until the new one is.
    title : str, default="Network"
        The page's heading.
    groups : mapping, Series or None, default=None
        Each group's variables, or each variable's group, for colours and a legend. None colours the communities.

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
    groups : mapping, Series or None, default=None
        Each group's variables, or each variable's group, for colours and a legend. None colours the communities.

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
    network, data = model.network_, content(model, title, groups)
    environment = Environment(
        loader=PackageLoader("sparseggm.report", ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "allow_nan": False, "separators": (",", ":")}
    return environment.get_template("report.html").render(
        data=data,
        version=__version__,
        certified=model.converged_,
        lede=lede(network, data["parts"][0]),
        verdict=verdict(data["parts"][0]),
        explanation=explain(network, data["parts"]),
        summary=describe(network),
        figures=_figures(model, groups),
    )


def _figures(model: Any, groups: Any) -> list[tuple[str, str, bool]]:
    """Each one's caption and image, and whether it takes the page's whole width."""
    network, is_wide = model.network_, model.network_.block_name is not None
    heatmap = _image(partial(plot.heatmap, groups=groups), model, (11, 6.4) if is_wide else (6.4, 5.4))
    figures = [("The edges as a matrix", heatmap, is_wide)]
    if len(network.path) > 1:
        caption = "The search for the penalty" + ", in which equal edges count once" * network.facts.links_blocks
        figures.append((caption, _image(plot.criterion, model, (6.4, 5.4)), False))
    return figures


def _image(draw: Callable[..., Any], model: Any, size: tuple[float, float]) -> str:
    figure, buffer = Figure(size, layout="compressed"), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The page's own text shows such names.
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # Very long names enlarge the image.
        draw(model, figure.subplots())
        figure.savefig(buffer, format="png", dpi=130, bbox_inches="tight", metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()
