"""Penalties that are a weighted sum of Euclidean norms, each over some cells of Θ or their differences."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from sparseggm.core.penalty import Penalty, rows_of
from sparseggm.linalg.band import Array


class _Norms(Penalty):
    """g(z) = Σ_g weight_g · ‖z_g‖. Groups of one row make an L1 penalty."""

    links_blocks = True

    @cached_property
    def _definition(self) -> tuple[sparse.csr_array, Array, Array]:
        """D, the group of each of its rows, and each group's weight."""
        raise NotImplementedError

    @cached_property
    def operator(self) -> sparse.csr_array:
        return self._definition[0]

    @cached_property
    def groups(self) -> Array:
        return self._definition[1]

    @property
    def norm_weights(self) -> Array:
        return self._definition[2]

    def _lengths(self, z: Array) -> Array:
        return np.abs(z) if len(self.norm_weights) == len(z) else np.sqrt(np.bincount(self.groups, z * z))

    def value(self, z: Array) -> float:
        return float(self.norm_weights @ self._lengths(z))

    def prox(self, z: Array, steps: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return z * np.fmax(1 - steps * (self.norm_weights / self._lengths(z))[self.groups], 0.0)

    def expression(self, z: Any) -> Any:
        import cvxpy as cp

        _, groups, weights = self._definition
        if len(weights) == len(groups):
            return weights @ cp.abs(z)
        sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
        total = 0
        for size in np.unique(sizes):
            rows = order[sizes[groups[order]] == size]
            total += weights[sizes == size] @ cp.norm(cp.reshape(z[rows], (-1, size), order="C"), 2, axis=1)
        return total

    def _places(self, diagonal: bool) -> tuple[Array, Array, Array]:
        """The distinct cells of one strip: their offsets, their lags, and how many entries of Θ each is."""
        band = self.band
        if band.n_times < 2 or band.n_variables + band.order + diagonal < 2:
            raise ValueError("A fused or group penalty needs edges at two or more times, or in two or more groups.")
        rows, columns = np.nonzero(np.triu(np.ones(band.shape[1:]), 0 if diagonal else 1))
        return rows * band.width + columns, columns // band.n_variables, 1.0 + (rows != columns)


@dataclass(frozen=True)
class Fused(_Norms):
    """Penalises change between consecutive times, divided by the step between them, or between all groups.

    Parameters
    ----------
    strength : float, sequence of float or None, default=None
        A number is used as it is. The estimators search a sequence, and tune None together with alpha.
    change : {"edges", "network"}, default="edges"
        "edges": a few edges change, Σ|Θ_ij(t+1) - Θ_ij(t)|. "network": the whole network shifts at a few times,
        the Frobenius norm of Θ(t+1) - Θ(t).
    diagonal : bool, default=True
        Whether the variables' own precisions are fused too.

    References
    ----------
    Danaher, Wang and Witten (2014). The joint graphical lasso for inverse covariance estimation across multiple
    classes. Journal of the Royal Statistical Society B 76, 373-397.

    Hallac, Park, Boyd and Leskovec (2017). Network inference via the time-varying graphical lasso. KDD, 205-213.

    Examples
    --------
    >>> from sparseggm import DynamicGGM
    >>> series = np.random.default_rng(0).standard_normal((50, 4, 3))
    >>> len(DynamicGGM(0.05, penalty=Fused(10.0)).fit(series).changes())
    0
    """

    change: str = "edges"
    diagonal: bool = True

    def __post_init__(self) -> None:
        if self.change not in ("edges", "network"):
            raise ValueError(f"change must be 'edges' or 'network', not {self.change!r}.")

    @cached_property
    def _definition(self) -> tuple[sparse.csr_array, Array, Array]:
        band, (offsets, lags, n_entries) = self.band, self._places(self.diagonal)
        if self.time_steps is None:
            earlier, later = np.array(list(combinations(range(band.n_times), 2))).T
        else:
            earlier, later = np.arange(band.n_times - 1), np.arange(1, band.n_times)
        steps = np.ones(len(earlier)) if self.time_steps is None else self.time_steps
        pairs, places = np.nonzero(later[:, None] + lags < band.n_times)
        cells = np.column_stack([earlier[pairs], later[pairs]]) * band.n_variables * band.width + offsets[places, None]
        if self.change == "edges":
            signs, groups, weights = np.ones(len(cells)), np.arange(len(cells)), n_entries[places] / steps[pairs]
        else:
            signs, groups, weights = np.sqrt(n_entries[places]), pairs, 1 / steps
        return rows_of(band, cells, signs[:, None] * [-1, 1]), groups, weights

    def typical_strength(self, n: float) -> float:
        return float((self.band.width if self.change == "network" else 1) / np.sqrt(n))


@dataclass(frozen=True)
class Group(_Norms):
    """Penalises the Euclidean norm of each edge across the groups or times, which then share their edges.

    Parameters
    ----------
    strength : float, sequence of float or None, default=None
        A number is used as it is. The estimators search a sequence, and tune None together with alpha.

    References
    ----------
    Danaher, Wang and Witten (2014). The joint graphical lasso for inverse covariance estimation across multiple
    classes. Journal of the Royal Statistical Society B 76, 373-397.

    Examples
    --------
    >>> from sparseggm import DynamicGGM
    >>> series = np.random.default_rng(0).standard_normal((50, 4, 3))
    >>> len(DynamicGGM(0.0, penalty=Group(10.0)).fit(series).edges())
    0
    """

    selects_edges = True

    @cached_property
    def _definition(self) -> tuple[sparse.csr_array, Array, Array]:
        band, (offsets, lags, n_entries) = self.band, self._places(diagonal=False)
        times, places = np.nonzero(np.arange(band.n_times)[:, None] + lags < band.n_times)
        cells = (times * band.n_variables * band.width + offsets[places])[:, None]
        return rows_of(band, cells, np.ones(cells.shape)), places, n_entries

    def typical_strength(self, n: float) -> float:
        return float(np.sqrt(self.band.n_times / n))
