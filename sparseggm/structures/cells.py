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
    """Pairs that have no edge.

    Parameters
    ----------
    pairs : iterable of tuple
        Each is `(a, b)`, by name or position. A time course also takes `(a, b, lag)` and `((a, t), (b, u))`.

    References
    ----------
    Dempster (1972). Covariance selection. Biometrics 28, 157-175.

    Examples
    --------
    >>> from sparseggm import solve
    >>> S = [[1.0, 0.5, 0.4], [0.5, 1.0, 0.3], [0.4, 0.3, 1.0]]
    >>> solve(S, 0.1, KnownZeros([(0, 2)])).precision[0] != 0
    array([ True,  True, False])
    """

    def declare(self, builder: PatternBuilder) -> None:
        builder.forbid(*builder.addresses.pairs(self.pairs))


class KnownEdges(_Pairs):
    """Pairs that have an edge, which is not penalised.

    Parameters
    ----------
    pairs : iterable of tuple
        As for `KnownZeros`.

    Examples
    --------
    >>> from sparseggm import solve
    >>> S = [[1.0, 0.5, 0.4], [0.5, 1.0, 0.3], [0.4, 0.3, 1.0]]
    >>> solve(S, 1.0, KnownEdges([(0, 2)])).precision[0] != 0
    array([ True, False,  True])
    """

    def declare(self, builder: PatternBuilder) -> None:
        builder.exempt(*builder.addresses.pairs(self.pairs))


@dataclass(init=False)
class Tied(Structure):
    """Groups of pairs, each of which shares one value of the precision matrix.

    Equal precisions are equal partial correlations only where the diagonal cells are tied too.

    Parameters
    ----------
    groups : iterable of iterable of tuple
        The pairs of each group, as for `KnownZeros`. `(a, a)` is a diagonal cell, and cannot be tied to an edge.

    References
    ----------
    Højsgaard and Lauritzen (2008). Graphical Gaussian models with edge and vertex symmetries. Journal of the Royal
    Statistical Society B 70, 1005-1027.

    Examples
    --------
    >>> from sparseggm import solve
    >>> S = [[1.0, 0.5, 0.4], [0.5, 1.0, 0.3], [0.4, 0.3, 1.0]]
    >>> precision = solve(S, 0.1, Tied([[(0, 1), (0, 2)]])).precision
    >>> bool(precision[0, 1] == precision[0, 2] < 0)
    True
    """

    groups: list[list[Sequence[Any]]]

    def __init__(self, groups: Iterable[Iterable[Sequence[Any]]]) -> None:
        self.groups = [list(group) for group in groups]

    def declare(self, builder: PatternBuilder) -> None:
        if cells := [builder.addresses.pairs(group) for group in self.groups]:
            rows, columns = np.concatenate(cells, axis=1)
            builder.tie(rows, columns, np.repeat(np.arange(len(cells)), [len(each) for each, _ in cells]))
