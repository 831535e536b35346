"""The network itself."""

from collections.abc import Hashable, Mapping
from typing import Any

from matplotlib.axes import Axes

from sparseggm.plot.layout import arrange
from sparseggm.plot.page import Page
from sparseggm.plot.scene import Options, Scene
from sparseggm.plot.style import axes


def network(
    model: Any,
    ax: Axes | None = None,
    *,
    groups: Any = None,
    positions: Any = None,
    size: str | Mapping[Hashable, float] | None = None,
    rings: bool = False,
    labels: Mapping[Hashable, str] | None = None,
    threshold: float = 0.0,
    max_edges: int = 3000,
    max_labels: int | None = None,
    around: Hashable | None = None,
    lag: int | None = None,
    when: Any = None,
    part: str | None = None,
    limit: float | None = None,
    legend: bool = True,
) -> Axes:
    """Draw a fitted model: blue and solid for a positive edge, orange and dashed for a negative, wider if stronger.

    Each lag, each group and each time of a changing network has a panel, and so have their differences and the network
    between replicates. Panels share their positions and their scale. An effect of a `GraphicalVAR` is an arrow. A
    lagged partial correlation is no effect, and joins two time slices. Where the fit has tests or intervals, an edge
    that they leave in doubt is dotted.

    Parameters
    ----------
    model : estimator
        Fitted.
    ax : matplotlib.axes.Axes or None, default=None
        It holds all the panels. None makes a new figure, of a size that suits them.
    groups : mapping or None, default=None
        Groups of variables to colour: from each name to its variables, or the reverse. None colours the communities of
        a dozen variables or more, and `{}` nothing.
    positions : mapping, DataFrame or None, default=None
        (x, y) for each variable, or a table of those two columns, indexed by variable. None is `plot.positions(model)`.
    size : str, mapping or None, default=None
        What sizes the nodes: a column of `model.centrality()`, such as "strength", or a number for each variable.
    rings : bool, default=False
        Ring each node with its predictability: the share of its variance that its neighbours explain.
    labels : mapping or None, default=None
        Text to show in place of some or all of the names.
    threshold : float, default=0.0
        Leave out the edges that are weaker than this.
    max_edges : int, default=3000
        Only so many of each panel's strongest edges are drawn.
    max_labels : int or None, default=None
        The most nodes to name, the best connected first. None names up to 100, and 40 of a larger network.
    around : label or None, default=None
        Draw only this variable's edges, with its neighbours in a circle round it.
    lag : int or None, default=None
        Draw only this lag. 0 is the network within a time.
    when : label, list or None, default=None
        Draw only these times or groups. None draws all, or of very many those around the largest differences.
    part : {"within", "across", "between", "differences"} or None, default=None
        Draw only the networks within a time or group, across times, or between replicates; or only the differences.
    limit : float or None, default=None
        The strength that gets the widest line, to give several figures one scale. None is the strongest edge's.
    legend : bool, default=True
        Whether to draw the key.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sparseggm import SparseGGM, datasets
    >>> model = SparseGGM().fit(datasets.us_macro().drop(columns="quarter"))
    >>> ax = network(model, groups={"rates": ["interest", "unemployment"]}, rings=True, max_edges=10)
    """
    options = Options(
        groups, positions, size, rings, labels, threshold, max_edges, max_labels, around, lag, when, part, limit, legend
    )
    page = Page(Scene(model, options))
    return page.draw(ax) if ax is not None else page.fill(axes(None))


def positions(model: Any) -> dict[Hashable, tuple[float, float]]:
    """Where `network` puts each variable: to adjust, or to draw another model in the same places.

    Parameters
    ----------
    model : estimator
        Fitted.

    Returns
    -------
    dict
        (x, y) for each variable. Neighbours are about 1 apart, and the same fit always gives the same places.

    Examples
    --------
    >>> from sparseggm import SparseGGM, datasets
    >>> table = datasets.us_macro().drop(columns="quarter")
    >>> early, late = SparseGGM().fit(table[:100]), SparseGGM().fit(table[100:])
    >>> ax = network(late, positions=positions(early))
    """
    return {name: (float(x), float(y)) for name, (x, y) in arrange(model).positions.items()}
