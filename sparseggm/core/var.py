"""The likelihood of a vector autoregression, in its own parameters (Abegaz and Wit 2013).

    loss(A, K) = -logdet K + tr(K G C Gᵀ),    G = [-A, I]

The strip holds K and then, for each lag, minus the transposed coefficients, so that a cell's row is the earlier
variable as it is in a chain. The loss is convex in each of A and K, and not in both. So its bound is on what is left
to gain in A for this K, plus what is left to gain in K for this A.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, lapack

from sparseggm.core.autoregression import Autoregression
from sparseggm.core.conditional import WindowLikelihood
from sparseggm.core.information import hessian
from sparseggm.core.likelihood import Evaluation
from sparseggm.core.pattern import Pattern
from sparseggm.core.precision import Precision
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array, Band
from sparseggm.linalg.dense import dense_inverse, dense_log_det
from sparseggm.linalg.factor import Factor
from sparseggm.runtime.memory import require_memory

# A gradient this small, beside its sampling noise in one window, is rounding.
_ROUNDING = 1e-9


def process_of(strips: Array) -> Autoregression:
    p = strips.shape[1]
    blocks = strips[0, :, p:].reshape(p, -1, p)[:, ::-1]
    return Autoregression(0.0 - blocks.transpose(2, 1, 0).reshape(p, -1), strips[0, :, :p])


def as_strips(within: Array, across: Array) -> Array:
    """The strips with this first block, and with the entries of a matrix shaped like A in their cells."""
    p = len(within)
    return np.hstack([within, across.reshape(p, -1, p)[:, ::-1].transpose(2, 1, 0).reshape(p, -1)])[None]


def contemporaneous(pattern: Pattern) -> Pattern:
    """The pattern of K alone."""
    p, width = pattern.band.shape[1:]
    ties = None if pattern.ties is None else pattern.ties[:, :, :p] // width * p + pattern.ties[:, :, :p] % width
    return Pattern(Band(p), np.ascontiguousarray(pattern.cell_weights[:, :, :p]), ties)


class VarPrecision(Precision):
    @cached_property
    def autoregression(self) -> Autoregression:
        return process_of(self.strips())

    def partial_correlations(self, expand: bool = False) -> Array:
        """For an effect, the partial directed correlation (Wild, Eichler, Friederich and others 2010)."""
        rows, columns, values = self.entries() if expand else (*self.band.positions(self.cells), self.values)
        p, variances = self.band.n_variables, self.autoregression.noise.diagonal()
        directed = -values / np.sqrt(variances[columns % p] * self.diagonal[rows] + values**2)
        return np.where(columns < p, super().partial_correlations(expand), directed)

    def correlation_gradients(self) -> sparse.csr_array:
        (rows, columns), p, noise = self.band.positions(self.cells), self.band.n_variables, self.autoregression.noise
        within, lagged = np.flatnonzero(columns < p), np.flatnonzero(columns >= p)
        gradients, correlations = super().correlation_gradients().toarray(), self.partial_correlations()[lagged]
        targets, sources = columns[lagged] % p, self.diagonal_places[rows[lagged]]
        # In the logarithms of the effect, of the target's variance and of the source's precision.
        slopes, gradients[lagged] = correlations * (1 - correlations**2), 0.0
        cells, owners = self.pattern.entries(self.cells[within])
        i, j = self.band.positions(cells)
        falls = noise[targets][:, i] * noise[targets][:, j] * (1 + (i != j)) / noise.diagonal()[targets, None]
        np.add.at(gradients, (lagged[:, None], within[owners]), slopes[:, None] * falls / 2)
        gradients[lagged, sources] -= slopes / (2 * self.values[sources])
        gradients[lagged, lagged] = slopes / self.values[lagged]
        return sparse.csr_array(gradients)


class VarSolution(VarPrecision, Solution):
    """A fitted VAR."""


class VarLikelihood(WindowLikelihood):
    solution_type = VarSolution

    @cached_property
    def root(self) -> Array:
        """R with RᵀR = C, and no more rows than C's rank. It stands in for the windows themselves."""
        units = np.sqrt(self.moments.diagonal())
        upper, pivots, rank, _ = lapack.dpstrf(self.moments / np.outer(units, units))
        return np.triu(upper[:rank])[:, np.argsort(pivots)] * units

    @property
    def past(self) -> Array:
        return self.root[:, : -self.band.n_variables]

    def residuals(self, slopes: Array) -> Array:
        return self.root[:, -self.band.n_variables :] - self.past @ slopes.T

    def regressors(self, cells: Array) -> tuple[Array, Array]:
        """For lagged cells, the row and the column of A."""
        (sources, columns), p = self.band.positions(cells), self.band.n_variables
        return columns % p, (self.band.order - columns // p) * p + sources

    def evaluate(self, matrix: Precision) -> Evaluation | None:
        process = process_of(matrix.strips())
        K, E = process.precision, self.residuals(process.slopes)
        if (noise := dense_inverse(K)) is None:
            return None
        weighted = E @ K
        return Evaluation(
            float(np.vdot(weighted, E) - dense_log_det(K)), as_strips(noise - E.T @ E, -weighted.T @ self.past)
        )

    def lower_bound(self, matrix: Precision, dual: Array, feasible: Callable[[Array], Array]) -> float:
        """For A, the dual point is the weighted residuals, moved equation by equation and then shrunk into the box."""
        process, wanted, p = process_of(matrix.strips()), feasible(dual), self.band.n_variables
        K, E = process.precision, self.residuals(process.slopes)
        bound = dense_log_det(E.T @ E + wanted[0, :, :p]) + p

        shortfall, weighted = process_of(wanted - dual).slopes, E @ K
        moved = weighted.copy()
        for j in np.flatnonzero(shortfall.any(axis=1)):
            held = np.flatnonzero((shortfall[j] != 0) | (process.slopes[j] != 0))
            moved[:, j] += np.linalg.lstsq(self.past[:, held].T, shortfall[j, held])[0]
        reached = as_strips(np.zeros((p, p)), -moved.T @ self.past)
        noise = as_strips(np.full((p, p), np.inf), np.sqrt(np.outer(K.diagonal(), self.moments.diagonal()[:-p])))
        sums, allowed, noise = map(matrix.pattern.gather, (reached, feasible(reached), noise))
        outside = np.abs(sums) > np.abs(allowed) + _ROUNDING * noise
        share = np.abs(allowed[outside] / sums[outside]).min(initial=1.0)
        error = share * moved - weighted
        deficit = np.vdot(error.T, cho_solve((lapack.dpotrf(K)[0], False), error.T, check_finite=False))
        return float(bound + share * sums @ matrix.parameters() - deficit)

    def dual_bound(self, dual: Array) -> float:
        raise NotImplementedError("A graphical VAR is not convex, so no dual point bounds it by itself.")

    def expression(self, scaled: Any, units: Array) -> tuple[Any, list[Any]]:
        raise NotImplementedError("A graphical VAR is not convex, so CVXPY cannot state it.")

    def effect_hessian(self, K: Array, pattern: Pattern, representatives: Array) -> Array:
        """In these lagged parameters."""
        require_memory(3 * len(representatives) ** 2, f"The information matrix of {len(representatives):,} effects")
        cells, owners = pattern.entries(representatives)
        rows, columns = self.regressors(cells)
        H = 2 * K[np.ix_(rows, rows)] * self.moments[np.ix_(columns, columns)]
        if len(cells) == len(representatives):
            return H[np.ix_(*2 * [np.argsort(owners)])]
        merge = (owners == np.arange(len(representatives))[:, None]).astype(float)
        return merge @ H @ merge.T

    def information(self, matrix: Precision) -> Array:
        (rows, columns), p = self.band.positions(matrix.cells), self.band.n_variables
        K, within, H = process_of(matrix.strips()).precision, columns < p, np.zeros(2 * matrix.cells.shape)
        cells = (rows * p + columns)[within]
        H[np.ix_(within, within)] = hessian(contemporaneous(matrix.pattern), Factor(Band(p), K[None]), cells)
        H[np.ix_(~within, ~within)] = self.effect_hessian(K, matrix.pattern, matrix.cells[~within])
        return H

    def score(self, solution: Solution, moments: Array, weight: float) -> Array:
        process, p = process_of(solution.strips()), self.band.n_variables
        rows = process.whitener @ moments
        within = rows @ process.whitener.T - weight * solution.autoregression.noise  # type: ignore[union-attr]
        return solution.gather(as_strips(within, process.precision @ rows[:, :-p]))
