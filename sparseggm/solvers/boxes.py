"""The dual's box for any split of the variables, from whichever form S and the weights have."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from sparseggm.core.box import Box, Links, find_links
from sparseggm.core.factored import FactoredLikelihood
from sparseggm.core.pattern import Listed
from sparseggm.core.problem import Problem
from sparseggm.linalg.band import Array
from sparseggm.linalg.blocks import Blocks, blocks_of, components, one_block
from sparseggm.runtime.memory import require_memory

# Copying the blocks out costs more than it saves for fewer variables, or where one holds this share of them.
_FEWEST_SPLIT, _LARGEST_SHARE = 32, 0.9
# Likewise for SciPy's search of a list.
_FEWEST_SEARCHED = 150


class Boxes(Protocol):
    @property
    def variances(self) -> Array: ...

    def links(self) -> Links: ...

    def covariance(self, blocks: Blocks) -> Array:
        """S, packed."""

    def box(self, blocks: Blocks) -> Box: ...


def boxes_of(problem: Problem) -> Boxes:
    band, pattern, two_sided = problem.band, problem.pattern, float(not problem.non_negative)
    likelihood = problem.likelihood
    if isinstance(likelihood, FactoredLikelihood) and likelihood.is_implicit and pattern.weights is None:
        return _Factored(likelihood, problem.alpha, two_sided)
    S = band.to_dense(likelihood.covariance)
    if isinstance(listed := pattern.weights, Listed):
        return _Listed(S, problem.alpha * listed.weights, two_sided, *band.positions(listed.cells))
    if pattern.weights is None and band.n_times == 1:
        return _Dense(S, np.full((1, band.size), problem.alpha), two_sided)
    weights = pattern.cell_weights
    limits = problem.alpha * weights if problem.alpha > 0 else np.where(np.isinf(weights), np.inf, 0.0)
    return _Dense(S, band.to_dense(limits, outside=np.inf), two_sided)


def split(p: int, links: Links | None) -> Blocks:
    """Into the components of `links`, where that pays."""
    if links is None or p < _FEWEST_SPLIT or np.bincount(links.components).max() > _LARGEST_SHARE * p:
        return one_block(p)
    return blocks_of(links.components)


@dataclass
class _Dense:
    """The limits are one row if all rows are alike."""

    S: Array
    limits: Array
    two_sided: float

    @property
    def variances(self) -> Array:
        return self.S.diagonal()

    def links(self) -> Links:
        return find_links(self.S, self.limits, self.two_sided)

    def covariance(self, blocks: Blocks) -> Array:
        return blocks.pack(self.S)

    def box(self, blocks: Blocks) -> Box:
        limits = blocks.pack(self.limits) if len(self.limits) > 1 else self.limits[0]
        return Box(blocks, self.covariance(blocks), limits, self.two_sided)


@dataclass
class _Listed(_Dense):
    """With a limit for each of some entries in the upper triangle, and none elsewhere."""

    rows: Array
    columns: Array

    @cached_property
    def _centre(self) -> Array:
        return self.S[self.rows, self.columns]

    def links(self) -> Links:
        p, sizes = len(self.S), np.abs(self._centre) if self.two_sided else self._centre
        linked = (sizes > self.limits) & (self.rows != self.columns)
        sizes, limits, labels = sizes[linked], self.limits[linked], np.zeros(p, np.int64)
        if p >= _FEWEST_SEARCHED:
            labels = components(p, self.rows[linked], self.columns[linked])
        with np.errstate(divide="ignore"):
            return Links(labels, (sizes / limits).max(initial=1.0), 2 * len(sizes) / p)

    def box(self, blocks: Blocks) -> Box:
        offsets = blocks.places[self.columns] - blocks.places[self.rows]
        upper = np.flatnonzero(blocks.firsts[self.rows] == blocks.firsts[self.columns])
        lower = upper[offsets[upper] != 0]
        cells = np.append(
            (blocks.diagonal[self.rows] + offsets)[upper], (blocks.diagonal[self.columns] - offsets)[lower]
        )
        order = np.argsort(cells)
        cells, entries = cells[order], np.append(upper, lower)[order]
        starts = np.searchsorted(cells, np.append(blocks.rows[blocks.order], blocks.size))
        return Box(blocks, self._centre[entries], self.limits[entries], self.two_sided, cells, starts)


@dataclass
class _Factored:
    """Nothing of side p is formed, unless the graph is connected."""

    likelihood: FactoredLikelihood
    alpha: float
    two_sided: float

    @property
    def variances(self) -> Array:
        return self.likelihood.variances

    def links(self) -> Links:
        """In single precision, with room for its rounding: a link too many only joins two components."""
        (p, n), unit = self.likelihood.root.shape, self.variances.max()
        limit = np.float32(self.alpha / unit - (n + 4) * np.finfo(np.float32).eps)
        labels, n_links, greatest = np.arange(p), 0, 0.0
        for first, panel in self.likelihood.panels(np.float32):
            sizes = np.abs(panel, out=panel) if self.two_sided else panel
            found = np.flatnonzero(sizes > limit)
            n_links, greatest = n_links + len(found), max(greatest, float(sizes.ravel()[found].max(initial=0.0)))
            rows, columns = (labels[first + end] for end in np.divmod(found, sizes.shape[1]))
            labels = components(labels.max() + 1, rows[rows != columns], columns[rows != columns])[labels]
            sides = np.bincount(labels)
            require_memory(3 * int(sides @ sides), f"A network that connects {sides.max():,} variables")
        return Links(labels, max(greatest * unit / self.alpha, 1.0) if self.alpha else 1.0, 2 * n_links / p)

    def covariance(self, blocks: Blocks) -> Array:
        if len(blocks.bounds) == 2:
            return self.likelihood.covariance.ravel()
        packed = np.empty(blocks.size)
        for square, variables in zip(blocks.squares(packed), np.split(blocks.order, blocks.bounds[1:-1]), strict=True):
            square[:] = self.likelihood.block(variables)
        return packed

    def box(self, blocks: Blocks) -> Box:
        return Box(blocks, self.covariance(blocks), np.full(len(blocks.order), self.alpha), self.two_sided)
