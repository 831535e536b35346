"""A pattern under construction: structures write into it, and it finds their contradictions."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sparseggm.core.pattern import Pattern, default_weights, untied_representatives
from sparseggm.linalg.band import Array, Band, Toeplitz
from sparseggm.runtime.memory import require_memory
from sparseggm.structures.addresses import Addresses


class PatternBuilder:
    """Collects weights, known zeros, known edges and ties. Cells that share a value share a fate."""

    def __init__(self, band: Band, names: Sequence[Hashable] | None, stationary: bool) -> None:
        self.band = Toeplitz(band.n_variables, 1, band.order) if stationary else band
        self.addresses = Addresses(band, names, stationary)
        self._known_edges: list[Array] = []
        self._ties: Array | None = None

    @cached_property
    def weights(self) -> Array:
        """Each cell's penalty weight. A structure may edit it, keeping it symmetric and zeros infinite."""
        require_memory(4 * self.band.n_cells, f"A structure over {self.band.size:,} variables")
        return default_weights(self.band)

    def forbid(self, rows: Array, columns: Array) -> None:
        inside = self.band.holds(rows, columns)
        self.band.assign(self.weights, self.band.cells(rows[inside], columns[inside]), np.inf)

    def exempt(self, rows: Array, columns: Array) -> None:
        if (outside := ~self.band.holds(rows, columns)).any():
            cells = self.addresses.describe(rows[outside], columns[outside])
            raise ValueError(f"The known edges {cells} lie beyond order {self.band.order}, where all is zero.")
        self._known_edges.append(self.band.cells(rows, columns))

    def tie(self, rows: Array, columns: Array, groups: Array) -> None:
        """Give one value to the cells of each group. A group with a cell beyond the band is zero."""
        doomed = np.isin(groups, groups[~self.band.holds(rows, columns)])
        self.forbid(rows[doomed], columns[doomed])
        cells = self.band.cells(rows[~doomed], columns[~doomed])
        _, first, inverse = np.unique(groups[~doomed], return_index=True, return_inverse=True)
        if len(first) < len(cells):
            self._join(cells, cells[first][inverse])

    def tie_all(self, representatives: Array) -> None:
        """Tie every cell to the representative given for it."""
        if self._ties is None:
            self._ties = representatives
        else:
            self._join(np.arange(self.band.n_cells), representatives.ravel())

    def _join(self, cells: Array, partners: Array) -> None:
        ties = untied_representatives(self.band) if self._ties is None else self._ties
        involved, ends = np.unique(ties.ravel()[np.stack([cells, partners])], return_inverse=True)
        links = coo_array((np.ones(len(cells)), tuple(ends.reshape(2, -1))), shape=2 * involved.shape)
        classes = connected_components(links, directed=False)[1]
        renamed = np.arange(self.band.n_cells)
        renamed[involved] = involved[np.unique(classes, return_index=True)[1]][classes]
        self._ties = renamed[ties]

    def finish(self) -> Pattern:
        if "weights" not in vars(self) and self._ties is None and not self._known_edges:
            return Pattern(self.band)
        weights, ties = self.weights, self._ties
        if ties is not None:
            self._check_diagonal_ties(ties)
            weights[self._with_tie_classes(np.isinf(weights))] = np.inf
        if np.isinf(diagonal := self.band.diagonal(weights)).any():
            rows = np.flatnonzero(np.isinf(diagonal))
            raise ValueError(f"The diagonal cannot be zero, but {self.addresses.describe(rows, rows)} would be.")
        if self._known_edges:
            cells = np.concatenate(self._known_edges)
            if (zero := np.isinf(weights.ravel()[cells])).any():
                words = self.addresses.describe(*self.band.positions(cells[zero]))
                raise ValueError(f"Contradiction: {words} must be both a known edge and a known zero.")
            known = np.zeros(self.band.shape, dtype=bool)
            self.band.assign(known, cells, True)
            weights[self._with_tie_classes(known)] = 0.0
        return Pattern(self.band, weights, ties)

    def _with_tie_classes(self, marked: Array) -> Array:
        if self._ties is None:
            return marked
        classes = np.zeros(self.band.n_cells, dtype=bool)
        classes[self._ties[marked]] = True
        return classes[self._ties]

    def _check_diagonal_ties(self, ties: Array) -> None:
        diagonal = np.zeros(self.band.shape, dtype=bool)
        self.band.diagonal(diagonal)[:] = True
        if (mixed := self._with_tie_classes(diagonal) & ~diagonal).any():
            cells = np.flatnonzero(ties == ties[mixed][0])
            rows, columns = self.band.positions(cells)
            words = self.addresses.describe(rows[rows <= columns], columns[rows <= columns])
            raise ValueError(f"A diagonal cell cannot be tied to an edge, as in {words}.")
