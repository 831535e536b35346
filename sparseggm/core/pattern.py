"""Which cells of Θ are free, which share a value, and how heavily each is penalised."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sparseggm.linalg.band import Array, Band
from sparseggm.runtime.jit import kernel


class Entries(NamedTuple):
    """The upper triangle, by parameter: the entries of parameter k lie from `starts[k]` to `starts[k + 1]`.

    An entry's share is 1, or a half on the diagonal.
    """

    rows: Array
    columns: Array
    shares: Array
    starts: Array


@dataclass(frozen=True, eq=False)
class Pattern:
    """The map Θ(β) = Σ β_k T_k, where T_k marks the cells of parameter k.

    A parameter is known by its *leader*, the first of its cells. A large plain model never lists its
    parameters: the tables below are built when a solver first asks for them.

    Attributes
    ----------
    band
        The shape of the strips.
    weights
        Each cell's penalty weight: infinite for a known zero, 0 on the diagonal. None means 1 everywhere
        off the diagonal.
    ties
        Each cell's leader. None means that nothing is tied.
    """

    band: Band
    weights: Array | None = None
    ties: Array | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"band": self.band, "weights": self.weights, "ties": self.ties}

    @cached_property
    def cell_weights(self) -> Array:
        """`weights`, spelled out."""
        return default_weights(self.band) if self.weights is None else self.weights

    @cached_property
    def _cell_leaders(self) -> Array:
        return untied_leaders(self.band) if self.ties is None else self.ties

    @cached_property
    def leaders(self) -> Array:
        """The leader of each parameter, in increasing order."""
        leads = self._cell_leaders.ravel() == np.arange(self.band.n_cells)
        return np.flatnonzero(leads & np.isfinite(self.cell_weights).ravel())

    @cached_property
    def labels(self) -> Array:
        """Each cell's parameter; known zeros get the number after the last."""
        numbers = np.full(self.band.n_cells, len(self.leaders))
        numbers[self.leaders] = np.arange(len(self.leaders))
        return numbers[self._cell_leaders]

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
        return np.equal(*self.band.positions(self.leaders))

    @cached_property
    def n_times_seen(self) -> Array:
        """At how many times each parameter appears."""
        n_times = self.band.n_times
        labels = np.sort(self.labels.reshape(n_times, -1), axis=1)
        distinct = labels[np.diff(labels, axis=1, prepend=-1) != 0]
        return np.bincount(distinct, minlength=len(self.leaders) + 1)[:-1]

    @cached_property
    def n_parameters(self) -> int:
        """`len(leaders)`, without listing them."""
        if self.ties is not None or self.band.order > 0:
            return len(self.leaders)
        n_allowed = self.band.n_cells if self.weights is None else np.count_nonzero(np.isfinite(self.weights))
        return int(n_allowed + self.band.size) // 2

    @cached_property
    def has_exempt_edges(self) -> bool:
        return self.weights is not None and int(np.count_nonzero(self.weights == 0)) > self.band.size

    @cached_property
    def is_stationary(self) -> bool:
        """Whether every parameter holds for all times, so that the times are replicates of each other."""
        if self.ties is None or self.band.n_times == 1:
            return False
        rows, columns = self.band.positions(self.leaders)
        lags = columns // self.band.n_variables - rows // self.band.n_variables
        return bool((self.n_times_seen >= self.band.n_times - lags).all())

    @cached_property
    def table(self) -> Entries:
        return self.table_of(self.leaders)

    def table_of(self, leaders: Array) -> Entries:
        cells, owners = self.entries(leaders)
        order = np.argsort(owners, kind="stable")
        rows, columns = self.band.positions(cells[order])
        starts = np.searchsorted(owners[order], np.arange(len(leaders) + 1))
        return Entries(rows, columns, np.where(rows == columns, 0.5, 1.0), starts)

    @cached_property
    def whole(self) -> "Pattern":
        """The same parameters, in a matrix that is stored whole."""
        band, whole = self.band, Band(self.band.size)
        rows, columns = band.positions(self._cell_leaders)
        weights = band.to_dense(self.cell_weights, outside=np.inf)[None]
        ties = np.where(weights < np.inf, band.to_dense(whole.cells(rows, columns)), untied_leaders(whole))
        return Pattern(whole, weights, ties)

    def scatter(self, parameters: Array) -> Array:
        """The strips of Θ(β)."""
        padded = np.zeros(len(parameters) + 1)
        padded[:-1] = parameters
        return padded.take(self.labels)

    def gather(self, strips: Array) -> Array:
        """⟨T_k, M⟩ for each parameter k: the adjoint of `scatter`."""
        sums = np.zeros(len(self.leaders) + 1)
        _add_by_label(self.labels, np.ascontiguousarray(strips, dtype=float), sums)
        return sums[:-1]

    def parameters(self, cells: Array, values: Array) -> Array:
        """The whole vector β, from values at leaders. Values at known zeros are dropped."""
        parameters = np.zeros(len(self.leaders) + 1)
        parameters[self.labels.ravel()[cells]] = values
        return parameters[:-1]

    def entries(self, leaders: Array) -> tuple[Array, Array]:
        """Every upper-triangle cell of these parameters, and each one's position in `leaders`."""
        if self.ties is None:
            return leaders, np.arange(len(leaders))
        owners = np.full(len(self.leaders) + 1, -1)
        owners[self.labels.ravel()[leaders]] = np.arange(len(leaders))
        owners = owners[self.labels.ravel()[self._upper_cells]]
        return self._upper_cells[owners >= 0], owners[owners >= 0]

    @cached_property
    def _upper_cells(self) -> Array:
        upper = np.arange(self.band.width) >= np.arange(self.band.n_variables)[:, None]
        return np.flatnonzero(upper & np.isfinite(self.cell_weights))

    def strips(self, leaders: Array, values: Array, low_rank: Array | None = None) -> Array:
        """The strips with these values at these parameters, less any `low_rank` blocks within each time."""
        if self.ties is not None:
            strips = self.scatter(self.parameters(leaders, values))
        else:
            strips = np.zeros(self.band.shape)
            self.band.assign(strips, leaders, values)
        if low_rank is not None:
            self.band.blocks(strips, 0)[:] -= low_rank
        return strips

    def trace(self, leaders: Array, values: Array, strips: Array, low_rank: Array | None = None) -> float:
        """tr(MΘ), for the Θ that `strips` would make of the other arguments."""
        hidden = 0.0 if low_rank is None else (self.band.blocks(strips, 0) * low_rank).sum()
        if self.ties is not None:
            return float(self.gather(strips) @ self.parameters(leaders, values) - hidden)
        n_entries = 1.0 + np.not_equal(*self.band.positions(leaders))
        return float((n_entries * values) @ strips.ravel()[leaders] - hidden)

    def weights_of(self, leaders: Array) -> Array:
        """`parameter_weights` for some parameters only."""
        if self.ties is not None:
            return self.parameter_weights[self.labels.ravel()[leaders]]
        off_diagonal = np.not_equal(*self.band.positions(leaders))
        return 2.0 * off_diagonal * (1.0 if self.weights is None else self.weights.ravel()[leaders])

    def reweighted(self, leaders: Array, factors: Array, others: float = np.inf) -> "Pattern":
        """Multiply these parameters' weights by `factors`, and the rest by `others`, which makes them zero."""
        weights = np.zeros(self.band.shape)
        np.multiply(self.cell_weights, others, out=weights, where=self.cell_weights > 0)
        penalised = self.weights_of(leaders) > 0
        cells, owners = self.entries(leaders[penalised])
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


def untied_leaders(band: Band) -> Array:
    """Each cell leads itself, apart from the lower triangle."""
    leaders = np.arange(band.n_cells).reshape(band.shape)
    within = band.blocks(leaders, 0)
    within[:] = np.minimum(within, within.mT)
    return leaders
