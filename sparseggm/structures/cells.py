"""Structures given as lists of pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparseggm.structures.base import Structure
from sparseggm.structures.builder import PatternBuilder


@dataclass(init=False)
class _Pairs(Structure):
    pairs: list[Sequence[Any]]

    def __init__(self, pairs: Iterable[Sequence[Any]]) -> None:
        self.pairs = list(pairs)


class KnownZeros(_Pairs):
    """Pairs that have no edge."""

    def declare(self, builder: PatternBuilder) -> None:
        builder.forbid(*builder.addresses.pairs(self.pairs))


class KnownEdges(_Pairs):
    """Pairs that have an edge, which is not penalised."""

    def declare(self, builder: PatternBuilder) -> None:
        builder.exempt(*builder.addresses.pairs(self.pairs))


@dataclass(init=False)
class Tied(Structure):
    """Groups of pairs, each of which shares one value of the precision matrix.

    Equal precisions are equal partial correlations only where the diagonal cells are tied too.
    """

    groups: list[list[Sequence[Any]]]

    def __init__(self, groups: Iterable[Iterable[Sequence[Any]]]) -> None:
        self.groups = [list(group) for group in groups]

    def declare(self, builder: PatternBuilder) -> None:
        if cells := [builder.addresses.pairs(group) for group in self.groups]:
            rows, columns = np.concatenate(cells, axis=1)
            builder.tie(rows, columns, np.repeat(np.arange(len(cells)), [len(each) for each, _ in cells]))
