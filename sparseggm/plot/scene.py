"""What a figure of a network shows, before anything has a size: its panels, variables, places, colours and names."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.data.tables import no_column
from sparseggm.estimators.centrality import n_networks, named_groups
from sparseggm.estimators.words import count
from sparseggm.linalg.band import Array
from sparseggm.plot.layout import FEWEST_WITH_COMMUNITIES, arrange
from sparseggm.plot.panels import panels
from sparseggm.plot.style import UNGROUPED, fill
from sparseggm.plot.text import shortened
from sparseggm.plot.views import NOUNS, View

# Beyond this many variables, those with no edge are counted and not drawn, and only some are named.
_MOST_IN_FULL, _SOME_NAMED = 100, 40


@dataclass(frozen=True)
class Options:
    """Those of `plot.network`."""

    groups: Any = None
    positions: Any = None
    size: Any = None
    rings: bool = False
    labels: Any = None
    threshold: float = 0.0
    max_edges: int = 3000
    max_labels: int | None = None
    around: Hashable | None = None
    lag: int | None = None
    when: Any = None
    part: str | None = None
    limit: float | None = None
    legend: bool = True

    def __post_init__(self) -> None:
        for name in ("threshold", "max_edges", "max_labels"):
            if not (getattr(self, name) or 0) >= 0:
                raise ValueError(f"{name} cannot be {getattr(self, name)!r}: it must be 0 or more.")
        if self.limit is not None and not 0 < self.limit < np.inf:
            raise ValueError(f"limit must be a positive number, not {self.limit!r}.")


class Scene:
    """`views` have only the edges to draw, of `totals` each. Lists about variables follow `names`."""

    def __init__(self, model: Any, options: Options) -> None:
        self.model, self.options, self.variables = model, options, list(model.network_.layout.variables)
        whole, self.notes = panels(model, options.lag, options.when, options.part)
        if (centre := options.around) is not None:
            self._require_known([centre])
            whole = [
                _rows(view, view.edges["source"].isin([centre]) | view.edges["target"].isin([centre])) for view in whole
            ]
            self.notes.append(f"Only the edges of {shortened([centre])[0]}.")
        self.totals = [len(view.edges) for view in whole]
        self.views = [
            _rows(view, (view.values.abs() >= options.threshold) & (np.arange(len(view.edges)) < options.max_edges))
            for view in whole
        ]
        self.has_titles = model.network_.block_name is not None
        if not self.has_titles and not 0 < self.totals[0] == len(self.views[0].edges):
            self.notes.append(f"{self.contents(0).capitalize()}." if self.totals[0] else "No edges.")
        self.notes += [f"Edges weaker than {options.threshold:g} are left out."] * (options.threshold > 0)
        self.names = list(arrange(model).positions)
        if centre is not None or len(self.names) > _MOST_IN_FULL:
            joined = {centre}.union(*(view.edges[end] for view in self.views for end in ("source", "target")))
            self.names = [name for name in self.names if name in joined]
        if centre is None and (hidden := len(self.variables) - len(self.names)):
            self.notes.append(f"Not shown: {hidden:,} of {len(self.variables):,} variables, with no edge here.")
        most = len(self.names) if len(self.names) <= _MOST_IN_FULL else _SOME_NAMED
        self.n_labels = most if options.max_labels is None else min(options.max_labels, len(self.names))

    @cached_property
    def places(self) -> Array:
        given, centre = self.options.positions, self.options.around
        if given is None and centre is not None:
            is_other = np.array([name != centre for name in self.names])
            return is_other * 1j * np.exp(-2j * np.pi * (is_other.cumsum() - 1) / max(is_other.sum(), 1))
        if isinstance(given, pd.DataFrame):
            given = dict(zip(given.index, given.to_numpy(), strict=True))
        places = self._for_each(arrange(self.model).positions if given is None else given, "positions", (2,))
        return places @ [1, 1j]

    @cached_property
    def texts(self) -> list[str]:
        labels = self._mapping({} if self.options.labels is None else self.options.labels, "labels")
        self._require_known(labels)
        return shortened((labels.get(name, name) for name in self.names), 80)

    @cached_property
    def groups(self) -> dict[Hashable, list[Hashable]]:
        """Those that were given, or else the communities, as `centrality` numbers them."""
        if self.options.groups is not None:
            return named_groups(self.options.groups, self.variables)
        found: dict[Hashable, list[Hashable]] = {}
        if n_networks(self.model.network_) == 1 and len(self.variables) >= FEWEST_WITH_COMMUNITIES:
            for name, number in arrange(self.model).communities.items():
                found.setdefault(number, []).append(name)
        found.pop(0, None)
        return found if len(found) > 1 else {}

    @cached_property
    def fills(self) -> list[str]:
        colours = {name: fill(k) for k, members in enumerate(self.groups.values()) for name in members}
        return [colours.get(name, UNGROUPED) for name in self.names]

    @cached_property
    def sizes(self) -> list[Array | None]:
        """For each view."""
        size = self.options.size
        if size is None or isinstance(size, str):
            return self._measured(size)
        return [self._for_each(size, "size", ())] * len(self.views)

    @cached_property
    def rings(self) -> list[Array | None]:
        """For each view."""
        return self._measured("predictability" if self.options.rings else None)

    @cached_property
    def size_range(self) -> tuple[float, float] | None:
        values = np.concatenate([[], *(each for each in self.sizes if each is not None)])
        return (np.nanmin(values), np.nanmax(values)) if np.isfinite(values).any() else None

    def contents(self, k: int) -> str:
        """How many of what a view shows."""
        view, total = self.views[k], self.totals[k]
        text = count(total, NOUNS[view.strength]) + " in partial correlation" * (view.strength == "difference")
        return text if len(view.edges) == total else f"the strongest {len(view.edges):,} of {text}"

    def _measured(self, column: str | None) -> list[Array | None]:
        """Each view's own values. Differences have none."""
        if column is None:
            return [None] * len(self.views)
        arguments, found = (self.options.groups, column in ("closeness", "betweenness")), []
        table = self.model.centrality(*arguments)
        require_measures(table, [column])
        for view in self.views:
            rows = self.model.between_.centrality(*arguments) if view.part == "between" else table
            if (axis := self.model.network_.block_name) in rows:
                rows = rows[rows[axis].isin(view.when)]
            values = dict(zip(rows["variable"], rows.get(column, ()), strict=False))
            found.append(
                np.array([values[name] for name in self.names], float) if values and len(view.when) < 2 else None
            )
        return found

    def _for_each(self, given: Any, what: str, shape: tuple[int, ...]) -> Array:
        given = self._mapping(given, what)
        for name in self.names:
            if np.shape(given.get(name)) != shape or not np.isfinite(np.array(given.get(name), dtype=float)).all():
                needed = "two numbers, x and y," if shape else "a number"
                raise ValueError(f"{what} needs {needed} for the variable {name!r}, and has {given.get(name)!r}.")
        return np.array([given[name] for name in self.names], dtype=float).reshape(len(self.names), *shape)

    def _mapping(self, given: Any, what: str) -> dict[Hashable, Any]:
        if not isinstance(given, Mapping | pd.Series):
            raise ValueError(f"{what} must be a mapping from the variables' names, not a {type(given).__name__}.")
        return dict(given.items())

    def _require_known(self, names: Iterable[Hashable]) -> None:
        if unknown := set(names) - set(self.variables):
            raise no_column(min(unknown, key=str), self.variables)


def require_measures(table: pd.DataFrame, columns: Iterable[str]) -> None:
    known = [name for name in table if name not in ("variable", "time", "group", "community")]
    if unknown := [name for name in columns if name not in known]:
        raise ValueError(f"There is no centrality {unknown[0]!r}. This model has {', '.join(known)}.")


def _rows(view: View, kept: Any) -> View:
    return replace(view, edges=view.edges[kept])
