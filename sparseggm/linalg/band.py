"""The storage of a symmetric block-banded matrix.

A matrix over p variables at T times, zero beyond lag k, is kept as T *strips*: an array of shape
(T, p, (k + 1)p) whose strip t holds the blocks (t, t), (t, t + 1), ... (t, t + k). Blocks past the last
time are zero. A dense matrix is the case T = 1, k = 0. A *cell* is an index into the flattened strips.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparseggm.linalg.dense import Array, dense_log_det
from sparseggm.runtime.memory import require_memory


@dataclass(frozen=True)
class Band:
    """The shape of a block-banded matrix, and the operations that depend on nothing else."""

    n_variables: int
    n_times: int = 1
    order: int = 0

    @cached_property
    def size(self) -> int:
        """The side of the whole matrix."""
        return self.n_variables * self.n_times

    @cached_property
    def width(self) -> int:
        return self.n_variables * (self.order + 1)

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        return self.n_times, self.n_variables, self.width

    @cached_property
    def n_cells(self) -> int:
        return self.size * self.width

    def holds(self, rows: Array, columns: Array) -> Array:
        """Whether each matrix position lies inside the band."""
        return np.abs(rows // self.n_variables - columns // self.n_variables) <= self.order

    def cells(self, rows: Array, columns: Array) -> Array:
        """The upper-triangle cell of each matrix position."""
        first, second = np.minimum(rows, columns, dtype=np.int64), np.maximum(rows, columns)
        cells = first * self.width + second
        return cells if self.n_times == 1 else cells - first // self.n_variables * self.n_variables

    def positions(self, cells: Array) -> tuple[Array, Array]:
        """The matrix row and column of each cell."""
        rows = cells // self.width  # NumPy vectorises this, and not divmod.
        offsets = cells - rows * self.width
        return rows, offsets if self.n_times == 1 else offsets + rows // self.n_variables * self.n_variables

    def mirror(self, cells: Array) -> Array:
        """The cell that stores each cell's transpose: itself, unless it lies within one time."""
        rows, columns = self.positions(cells)
        start = rows - rows % self.n_variables
        return np.where(columns - start < self.n_variables, columns * self.width + rows - start, cells)

    def assign(self, strips: Array, cells: Array, values: Any) -> None:
        """Set the cells and their transposes, in place."""
        strips.reshape(-1)[cells] = values
        strips.reshape(-1)[self.mirror(cells)] = values

    def diagonal(self, strips: Array) -> Array:
        """A view of the matrix's diagonal, with a row for each time."""
        return np.einsum("tii->ti", strips[:, :, : self.n_variables])

    def blocks(self, strips: Array, lag: int) -> Array:
        """A view of the blocks (t, t + lag) that exist."""
        p = self.n_variables
        return strips[: self.n_times - lag, :, lag * p : (lag + 1) * p]

    def _windows_of(self, values: Array) -> Array:
        """For the last axis, of length `size`: the `width` entries from the start of each time."""
        if self.order == 0:
            return values.reshape(*values.shape[:-1], self.n_times, self.n_variables)
        padding = np.zeros((*values.shape[:-1], self.width - self.n_variables))
        padded = np.concatenate([values, padding], axis=-1)
        return sliding_window_view(padded, self.width, axis=-1)[..., :: self.n_variables, :]

    def outer(self, vector: Array) -> Array:
        """The band of v vᵀ."""
        windows = self._windows_of(vector.ravel())
        return windows[:, : self.n_variables, None] * windows[:, None, :]

    def from_dense(self, matrix: Array) -> Array:
        if self.n_times == 1:
            return matrix[None]
        p = self.n_variables
        strips = np.zeros(self.shape, dtype=matrix.dtype)
        for t in range(self.n_times):
            block = matrix[t * p : (t + 1) * p, t * p : t * p + self.width]
            strips[t, :, : block.shape[1]] = block
        return strips

    def to_dense(self, strips: Array, outside: float = 0.0) -> Array:
        if self.n_times == 1:
            return strips[0]
        require_memory(self.size**2, f"A matrix of side {self.size:,}")
        p = self.n_variables
        matrix = np.full((self.size, self.size), outside, dtype=strips.dtype)
        for t, strip in enumerate(strips):
            block = strip[:, : self.size - t * p]
            matrix[t * p : t * p + self.width, t * p : (t + 1) * p] = block.T
            matrix[t * p : (t + 1) * p, t * p : t * p + self.width] = block
        return matrix

    def cliques(self, strips: Array, padding: float = 1.0) -> Array:
        """The square block over times t to t + k, for each t, with `padding`·I past the last time."""
        if self.order == 0:
            return strips
        p = self.n_variables
        cliques = np.zeros((self.n_times, self.width, self.width))
        np.einsum("tii->ti", cliques)[:] = padding
        for lag in range(self.order + 1):
            start, present = lag * p, strips[lag:, :, : self.width - lag * p]
            cliques[: len(present), start : start + p, start:] = present
            cliques[: len(present), start + p :, start : start + p] = present[:, :, p:].mT
        return cliques

    def futures(self, strips: Array, padding: float) -> Array:
        """As `cliques`, over times t + 1 to t + k."""
        p, q = self.n_variables, self.width - self.n_variables
        later = np.concatenate([strips[1:, :, :q], padding * np.eye(p, q)[None]])
        return Band(p, self.n_times, self.order - 1).cliques(later, padding)

    def completion_log_det(self, strips: Array) -> float:
        """The greatest log-determinant of a matrix with this band; -inf if none is positive definite."""
        if self.n_times == 1:
            return dense_log_det(strips[0])
        try:
            pivots = np.linalg.cholesky(self.cliques(strips)).diagonal(axis1=1, axis2=2)
        except np.linalg.LinAlgError:
            return -np.inf
        shared = self.width - self.n_variables
        return float(2 * (np.log(pivots[0, :shared]).sum() + np.log(pivots[:, shared:]).sum()))

    def completion(self, strips: Array) -> Array:
        """The dense matrix with this band whose inverse is zero outside it."""
        matrix, p = self.to_dense(strips), self.n_variables
        for t in reversed(range(self.n_times - self.order - 1 if self.order else 0)):
            now, near = slice(t * p, (t + 1) * p), slice((t + 1) * p, t * p + self.width)
            far = slice(near.stop, None)
            matrix[now, far] = np.linalg.solve(matrix[near, near], matrix[near, now]).T @ matrix[near, far]
            matrix[far, now] = matrix[now, far].T
        return matrix


@dataclass(frozen=True)
class Toeplitz(Band):
    """A block-banded matrix whose strips are all alike, so that one strip holds it whatever its length.

    Positions may lie at any time. A cell's own row lies at time 0, and `to_dense` gives just that strip.
    """

    def cells(self, rows: Array, columns: Array) -> Array:
        first, second = np.minimum(rows, columns, dtype=np.int64), np.maximum(rows, columns)
        shift = first - first % self.n_variables
        return (first - shift) * self.width + second - shift

    def blocks(self, strips: Array, lag: int) -> Array:
        return strips[..., lag * self.n_variables : (lag + 1) * self.n_variables]

    def outer(self, vector: Array) -> Array:
        return np.outer(vector, np.tile(vector.ravel(), self.order + 1))[None]

    def from_dense(self, matrix: Array) -> Array:
        """The mean of each block diagonal, of a matrix over any number of times."""
        lengths = len(matrix) // self.n_variables - np.arange(self.order + 1)
        return self.fold(matrix)[None] / np.repeat(lengths, self.n_variables)

    def fold(self, matrices: Array) -> Array:
        """The sum of each block diagonal, as a strip: the adjoint of `unfold`."""
        p, n_times = self.n_variables, matrices.shape[-1] // self.n_variables
        strips = np.zeros((*matrices.shape[:-2], p, self.width))
        for t in range(n_times):
            block = matrices[..., t * p : (t + 1) * p, t * p : t * p + self.width]
            strips[..., : block.shape[-1]] += block
        return strips

    def unfold(self, strip: Array) -> Array:
        """The matrix over `order` + 1 times."""
        p, width = self.n_variables, self.width
        matrix = np.empty((*strip.shape[:-2], width, width))
        for start in range(0, width, p):
            matrix[..., start : start + p, start:] = strip[..., : width - start]
            matrix[..., start + p :, start : start + p] = strip[..., p : width - start].mT
        return matrix

    def over(self, n_times: int) -> Band:
        return Band(self.n_variables, n_times, min(self.order, n_times - 1))

    def repeat(self, strips: Array, n_times: int, outside: float = 0.0) -> Array:
        """The strips of the matrix over so many times."""
        band = self.over(n_times)
        repeated = np.full(band.shape, outside, dtype=strips.dtype)
        for lag in range(band.order + 1):
            band.blocks(repeated, lag)[:] = self.blocks(strips, lag)
        return repeated

    def inner(self, first: Array, second: Array) -> float:
        """The trace of the product for each time, in which the lagged blocks count twice."""
        return float(2 * np.vdot(first, second) - np.vdot(self.blocks(first, 0), self.blocks(second, 0)))
