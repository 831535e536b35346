"""Which cells of Θ are free, which share a value, and how heavily each is penalised."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sparseggm.linalg.band import Array, Band, Toeplitz
from sparseggm.runtime.jit import kernel


class Entries(NamedTuple):
    """The upper triangle, by parameter: the entries of parameter k lie from `starts[k]` to `starts[k + 1]`.

    An entry's factor is 1, or a half on the diagonal.
    """

    rows: Array
    columns: Array
    factors: Array
    starts: Array


class Listed(NamedTuple):
    """The weights of the few cells that may be non-zero, in the upper triangle of one untied block, and in order."""

    cells: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Pattern:
    """The map Θ(β) = Σ β_k T_k, where T_k marks the cells of parameter k.

    A parameter is known by its *representative*, the first of its cells. A large plain model never lists its
    parameters: the tables below are built when a solver first asks for them.

    Attributes
    ----------
    band
        The shape of the strips.
    weights
        Each cell's penalty weight: infinite for a known zero, 0 on the diagonal. None means 1 everywhere
        off the diagonal, and `Listed` leaves the known zeros out.
    ties
        Each cell's representative. None means that nothing is tied.
    """

    band: Band
    weights: Array | Listed | None = None
    ties: Array | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"band": self.band, "weights": self.weights, "ties": self.ties}

    @cached_property
    def cell_weights(self) -> Array:
        """`weights`, spelled out."""
        if not isinstance(self.weights, Listed):
            return default_weights(self.band) if self.weights is None else self.weights
        weights = np.full(self.band.shape, np.inf)
        self.band.assign(weights, *self.weights)
        return weights

    @property
    def is_one_block(self) -> bool:
        """Whether it is a static model's, with no ties."""
        return self.ties is None and self.band.n_times == 1 and not isinstance(self.band, Toeplitz)

    @cached_property
    def _cell_representatives(self) -> Array:
        return untied_representatives(self.band) if self.ties is None else self.ties

    @cached_property
    def representatives(self) -> Array:
        """The representative of each parameter, in increasing order."""
        if isinstance(self.weights, Listed):
            return self.weights.cells
        is_first = self._cell_representatives.ravel() == np.arange(self.band.n_cells)
        return np.flatnonzero(is_first & np.isfinite(self.cell_weights).ravel())

    @cached_property
    def labels(self) -> Array:
        """Each cell's parameter; known zeros get the number after the last."""
        numbers = np.full(self.band.n_cells, len(self.representatives))
        numbers[self.representatives] = np.arange(len(self.representatives))
        return numbers[self._cell_representatives]

    @cached_property
    def counts(self) -> Array:
        """How many entries of Θ hold each parameter."""
        return self.gather(np.ones(self.band.shape))

    @cached_property
    def parameter_weights(self) -> Array:
        """The sum of the weights of each parameter's entries."""
        return self.gather(self.cell_weights)

    @cached_property
    def on_diagonal(self) -> Array:
        """Whether each parameter lies on the diagonal."""
        return np.equal(*self.band.positions(self.representatives))

    @cached_property
    def n_times_seen(self) -> Array:
        """At how many times each parameter appears."""
        n_times = self.band.n_times
        labels = np.sort(self.labels.reshape(n_times, -1), axis=1)
        distinct = labels[np.diff(labels, axis=1, prepend=-1) != 0]
        return np.bincount(distinct, minlength=len(self.representatives) + 1)[:-1]

    @cached_property
    def n_parameters(self) -> int:
        """`len(representatives)`, without listing them."""
        if self.ties is not None or self.band.order > 0 or isinstance(self.weights, Listed):
            return len(self.representatives)
        n_allowed = self.band.n_cells if self.weights is None else np.count_nonzero(np.isfinite(self.weights))
        return int(n_allowed + self.band.size) // 2

    @cached_property
    def has_exempt_edges(self) -> bool:
        weights = self.weights.weights if isinstance(self.weights, Listed) else self.weights
        return weights is not None and int(np.count_nonzero(weights == 0)) > self.band.size

    @cached_property
    def is_stationary(self) -> bool:
        """Whether every parameter holds for all times, so that the times are replicates of each other."""
        if self.ties is None or self.band.n_times == 1:
            return isinstance(self.band, Toeplitz)
        rows, columns = self.band.positions(self.representatives)
        lags = columns // self.band.n_variables - rows // self.band.n_variables
        return bool((self.n_times_seen >= self.band.n_times - lags).all())

    @cached_property
    def table(self) -> Entries:
        return self.table_of(self.representatives)

    def table_of(self, representatives: Array) -> Entries:
        cells, owners = self.entries(representatives)
        order = np.argsort(owners, kind="stable")
        rows, columns = self.band.positions(cells[order])
        starts = np.searchsorted(owners[order], np.arange(len(representatives) + 1))
        return Entries(rows, columns, np.where(rows == columns, 0.5, 1.0), starts)

    def over(self, n_times: int) -> "Pattern":
        """A pattern of one strip, written out over so many times. Any other stays as it is."""
        if not isinstance(self.band, Toeplitz):
            return self
        band, weights = self.band.over(n_times), self.band.repeat(self.cell_weights, n_times, outside=np.inf)
        ties = band.cells(*self.band.positions(self.band.repeat(self._cell_representatives, n_times)))
        return Pattern(band, weights, np.where(weights < np.inf, ties, untied_representatives(band)))

    def scatter(self, parameters: Array) -> Array:
        """The strips of Θ(β)."""
        padded = np.zeros(len(parameters) + 1)
        padded[:-1] = parameters
        return padded.take(self.labels)

    def gather(self, strips: Array) -> Array:
        """⟨T_k, M⟩ for each parameter k: the adjoint of `scatter`."""
        sums = np.zeros(len(self.representatives) + 1)
        _add_by_label(self.labels, np.ascontiguousarray(strips, dtype=float), sums)
        return sums[:-1]

    def parameters(self, cells: Array, values: Array) -> Array:
        """The whole vector β, from values at representatives. Values at known zeros are dropped."""
        parameters = np.zeros(len(self.representatives) + 1)
        parameters[self.labels.ravel()[cells]] = values
        return parameters[:-1]

    def entries(self, representatives: Array) -> tuple[Array, Array]:
        """Every upper-triangle cell of these parameters, and each one's position in `representatives`."""
        if self.ties is None:
            return representatives, np.arange(len(representatives))
        owners = np.full(len(self.representatives) + 1, -1)
        owners[self.labels.ravel()[representatives]] = np.arange(len(representatives))
        owners = owners[self.labels.ravel()[self._upper_cells]]
        return self._upper_cells[owners >= 0], owners[owners >= 0]

    @cached_property
    def _upper_cells(self) -> Array:
        upper = np.arange(self.band.width) >= np.arange(self.band.n_variables)[:, None]
        return np.flatnonzero(upper & np.isfinite(self.cell_weights))

    def strips(self, representatives: Array, values: Array, low_rank: Array | None = None) -> Array:
        """The strips with these values at these parameters, less any `low_rank` blocks within each time."""
        if self.ties is not None:
            strips = self.scatter(self.parameters(representatives, values))
        else:
            strips = np.zeros(self.band.shape)
            self.band.assign(strips, representatives, values)
        if low_rank is not None:
            self.band.blocks(strips, 0)[:] -= low_rank
        return strips

    def weights_of(self, representatives: Array) -> Array:
        """`parameter_weights` for some parameters only."""
        if self.ties is not None:
            return self.parameter_weights[self.labels.ravel()[representatives]]
        return 2.0 * self._weights_at(representatives)

    def _weights_at(self, cells: Array) -> Array:
        if self.weights is None:
            return 1.0 * np.not_equal(*self.band.positions(cells))
        if not isinstance(self.weights, Listed):
            return self.weights.ravel()[cells]
        places = np.minimum(np.searchsorted(self.weights.cells, cells), len(self.weights.cells) - 1)
        return np.where(self.weights.cells[places] == cells, self.weights.weights[places], np.inf)

    @cached_property
    def _exempt_cells(self) -> Array:
        """Of one block."""
        if isinstance(self.weights, Listed):
            return self.weights.cells[self.weights.weights == 0]
        if self.has_exempt_edges:
            return np.flatnonzero(np.triu(self.cell_weights == 0))
        return np.arange(self.band.size) * (self.band.size + 1)

    def restricted_to(self, representatives: Array) -> "Pattern":
        """With every other penalised parameter a known zero."""
        return self.reweighted(representatives, np.ones(len(representatives)))

    def reweighted(self, representatives: Array, factors: Array, others: float = np.inf) -> "Pattern":
        """Multiply these parameters' weights by `factors`, and the rest by `others`, which makes them zero."""
        if self.is_one_block and others == np.inf:
            weights = self._weights_at(representatives)
            kept = (weights > 0) & (weights < np.inf)
            cells = np.concatenate([representatives[kept], self._exempt_cells])
            weights, order = np.pad(weights[kept] * factors[kept], (0, len(self._exempt_cells))), np.argsort(cells)
            return replace(self, weights=Listed(cells[order], weights[order]))
        weights = np.zeros(self.band.shape)
        np.multiply(self.cell_weights, others, out=weights, where=self.cell_weights > 0)
        penalised = self.weights_of(representatives) > 0
        cells, owners = self.entries(representatives[penalised])
        self.band.assign(weights, cells, self.cell_weights.ravel()[cells] * factors[penalised][owners])
        return replace(self, weights=weights)


@kernel
def _add_by_label(labels: Array, strips: Array, sums: Array) -> None:
    n_times, p, width = strips.shape
    for t in range(n_times):
        for i in range(p):
            own, row = labels[t, i], strips[t, i]
            for j in range(width):  # The blocks between times stand for their transposes too.
                sums[np.uint64(own[j])] += row[j] if j < p else 2 * row[j]


def default_weights(band: Band) -> Array:
    """1 off the diagonal, 0 on it, and infinite past the last time."""
    weights = np.full(band.shape, np.inf)
    for lag in range(band.order + 1):
        band.blocks(weights, lag)[:] = 1.0
    band.diagonal(weights)[:] = 0.0
    return weights


def untied_representatives(band: Band) -> Array:
    """Each cell represents itself, apart from the lower triangle."""
    representatives = np.arange(band.n_cells).reshape(band.shape)
    within = band.blocks(representatives, 0)
    within[:] = np.minimum(within, within.mT)
    return representatives
