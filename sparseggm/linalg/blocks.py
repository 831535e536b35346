"""The storage of a matrix that is block-diagonal once its variables are reordered.

The *packed* matrix is one flat array, with each square block after the one before. With a single block
that is the matrix itself, and nothing is copied.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import kernel


class Blocks(NamedTuple):
    """Block b holds the variables `order[bounds[b] : bounds[b + 1]]`.

    For each variable, `places` is its position in `order`, `firsts` that of its block's first variable,
    `sides` the side of its block, and `rows` and `diagonal` where its row starts in the packed matrix and
    where its own entry stands.
    """

    order: Array
    bounds: Array
    places: Array
    firsts: Array
    sides: Array
    rows: Array
    diagonal: Array
    size: int

    def squares(self, packed: Array) -> list[Array]:
        """A view of each block."""
        first = self.order[self.bounds[:-1]]
        spans = zip(self.rows[first].tolist(), self.sides[first].tolist(), strict=True)
        return [packed[start : start + side * side].reshape(side, side) for start, side in spans]

    def pack(self, matrix: Array) -> Array:
        return self.repack(matrix.ravel(), one_block(len(matrix)))

    def unpack(self, packed: Array) -> Array:
        p = len(self.order)
        return one_block(p).repack(packed, self).reshape(p, p)

    def repack(self, packed: Array, old: "Blocks") -> Array:
        """A matrix that was packed in other blocks, packed in these; the same array if they are alike."""
        if old is self or (old.size == self.size and np.array_equal(old.rows, self.rows)):
            return packed
        result = np.empty(self.size)
        _gather(packed, old, old.places[self.order], self, result)
        return result


def components(n: int, rows: Array, columns: Array) -> Array:
    """A label for each of n nodes, alike where these edges connect them."""
    starts, neighbours = np.append(0, np.bincount(rows, minlength=n).cumsum()), columns[np.argsort(rows, kind="stable")]
    graph = csr_array((np.ones(len(rows)), neighbours, starts), shape=(n, n))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def blocks_of(labels: Array) -> Blocks:
    """The blocks of variables with equal labels, which count up from 0."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    bounds, places, rows = np.zeros(len(sizes) + 1, np.int64), np.empty_like(order), np.empty_like(order)
    sizes.cumsum(out=bounds[1:])
    sides = sizes[labels]
    ends = sides[order].cumsum()
    places[order], rows[order] = np.arange(len(order)), ends
    firsts, rows = bounds[labels], rows - sides
    return Blocks(order, bounds, places, firsts, sides, rows, rows + places - firsts, int(ends[-1]))


@lru_cache(maxsize=8)
def one_block(side: int) -> Blocks:
    return blocks_of(np.zeros(side, np.int64))


@kernel
def _gather(packed: Array, old: Blocks, old_places: Array, new: Blocks, result: Array) -> None:
    for j in range(len(new.order)):
        source, target, places = packed[old.rows[j] :], result[new.rows[j] :], old_places[new.firsts[j] :]
        first, side = old.firsts[j], np.uint64(old.sides[j])
        for a in range(new.sides[j]):
            place = np.uint64(places[a] - first)
            target[a] = source[place] if place < side else 0.0
