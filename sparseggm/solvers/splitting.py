"""ADMM, for problems with a second penalty.

The objective is a sum of three terms, each a function of its own linear image of the parameters: the
likelihood of Θ(β) - L, the L1 penalty of β, and the second penalty of Dβ or of L. A step applies each
term's proximal map, one eigendecomposition among them, and projects back onto the consistent images.
Anderson's method extrapolates from the last few steps.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from sparseggm.core.couplings import Norms, Trace
from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.anderson import Anderson
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory

MAX_STEPS = 3000
_RELAXATION = 1.7
_MEMORY = 12
_RHO = 0.6
_L1_WEIGHT = 0.6
_STEPS_BETWEEN_BALANCING = 10


def accepts(problem: Problem) -> bool:
    return problem.second is not None and problem.constraints is None


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    splitting = _Splitting(problem)
    point, anderson = splitting.starting_point(start), Anderson(_MEMORY)
    best, threshold = None, 10 * tol
    for n_steps in range(1, MAX_STEPS + 1):
        images = splitting.prox(point)
        move = splitting.project(2 * images - point) - images
        residual = splitting.rho * float(move @ move)
        if residual <= threshold or n_steps % 200 == 0:
            solution = splitting.certify(point, images)
            best = solution if best is None or solution.gap <= best.gap else best
            if solution.gap <= tol:
                break
            if np.isinf(solution.gap) and n_steps % 200 == 0:
                problem.refuse_if_degenerate()
            threshold = residual * min(max((tol / solution.gap) ** splitting.gap_order, 1e-3), 0.3)
        if n_steps % _STEPS_BETWEEN_BALANCING == 0 and (factor := splitting.imbalance(images)) != 1:
            point, splitting.rho = images + (point - images) / factor, splitting.rho * factor
            anderson.reset()
        else:
            point = anderson.next(point, _RELAXATION * move)
    return None if best is None else replace(best, n_iter=n_steps)


class _Splitting:
    """The three images, end to end in one vector, each on the correlation scale."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.pattern, self.band = problem, problem.pattern, problem.band
        band, pattern, second = self.band, self.pattern, problem.second
        self.blocks_shape = band.shape if band.order == 0 else (1, band.size, band.size)
        require_memory(
            60 * np.prod(self.blocks_shape, dtype=float), f"A second penalty on {band.size:,} variables"
        )
        self.deviations = np.sqrt(band.diagonal(problem.covariance).mean(axis=0))
        self.units = band.outer(np.tile(self.deviations, band.n_times))
        self.S = self._blocks(problem.covariance / np.where(self.units > 0, self.units, 1.0))
        self.shares = 1.0 if problem.shares is None else problem.shares[:, None]
        self.squares = pattern.gather(self.units**2)
        self.lengths = _L1_WEIGHT * np.sqrt(self.squares)
        self.rho = _RHO

        normal = sparse.diags_array(self.squares + self.lengths**2)
        if isinstance(second, Norms):
            self.D = second.matrix(pattern)
            first_cells = second.D.indices[second.D.indptr[:-1]]
            self.group_units = np.bincount(second.groups, self.units.ravel()[first_cells]) / np.bincount(
                second.groups
            )
            self.row_units = self.group_units[second.groups]
            self.K = sparse.diags_array(self.row_units) @ self.D
            self.KT = self.K.T.tocsr()
            normal = normal + self.KT @ self.K
            n_second = len(second.groups)
        else:
            # L is eliminated: a cell within one time then weighs half as much.
            self.hidden_shape = Trace.shape(pattern)
            self.copies = band.n_times / self.hidden_shape[0]
            self.cell_weights = np.ones(band.shape)
            band.blocks(self.cell_weights, 0)[:] = 0.5
            normal = sparse.diags_array(pattern.gather(self.cell_weights * self.units**2) + self.lengths**2)
            n_second = int(np.prod(self.hidden_shape))
        self.solve_normal = splu(sparse.csc_array(normal), permc_spec="NATURAL").solve
        self.ends = np.cumsum([self.S.size, len(self.lengths), n_second])
        # The gap shrinks like the squared residual, or for L like its root.
        self.gap_order = 1 if isinstance(second, Norms) else 2

    def _blocks(self, strips: Array) -> Array:
        return strips if self.band.order == 0 else self.band.to_dense(strips)[None]

    def _strips(self, blocks: Array) -> Array:
        return blocks if self.band.order == 0 else self.band.from_dense(blocks[0])

    def _parts(self, vector: Array) -> tuple[Array, Array, Array]:
        return (
            vector[: self.ends[0]].reshape(self.blocks_shape),
            vector[self.ends[0] : self.ends[1]],
            vector[self.ends[1] :],
        )

    def _images(self, parameters: Array, hidden: Array | None) -> Array:
        strips = self.pattern.scatter(parameters) * self.units
        if hidden is None:
            third = self.K @ parameters
        else:
            self.band.blocks(strips, 0)[:] -= hidden
            third = np.sqrt(self.copies) * hidden.ravel()
        return np.concatenate([self._blocks(strips).ravel(), self.lengths * parameters, third])

    def project(self, vector: Array) -> Array:
        """The nearest vector whose three parts come from one β and one L."""
        blocks, sparse_part, third = self._parts(vector)
        strips = self._strips(blocks)
        if isinstance(self.problem.second, Norms):
            pull = self.pattern.gather(strips * self.units) + self.lengths * sparse_part + self.KT @ third
            return self._images(self.solve_normal(pull), None)
        wanted = third.reshape(self.hidden_shape) / np.sqrt(self.copies)
        strips = strips.copy()
        within = self.band.blocks(strips, 0)
        within += wanted
        parameters = self.solve_normal(
            self.pattern.gather(strips * self.units * self.cell_weights) + self.lengths * sparse_part
        )
        surplus = self.band.blocks(self.pattern.scatter(parameters) * self.units, 0) - within
        return self._images(parameters, wanted + (surplus.mean(axis=0) if self.copies > 1 else surplus) / 2)

    def prox(self, point: Array) -> Array:
        blocks, sparse_part, third = self._parts(point)
        eigenvalues, vectors = np.linalg.eigh(blocks - self.S / self.rho)
        self.spectrum = (eigenvalues + np.sqrt(eigenvalues**2 + 4 * self.shares / self.rho)) / 2
        vectors *= np.sqrt(self.spectrum)[:, None]
        above, below = (slope / (self.rho * self.lengths) for slope in self.problem.slopes)
        shrunk = sparse_part - np.minimum(np.maximum(sparse_part, -below), above)
        second = self.problem.second
        if isinstance(second, Norms):
            third = second.prox(third, 1 / (self.rho * self.group_units))
        elif second is not None:
            third = second.prox(
                third.reshape(self.hidden_shape), np.sqrt(self.copies) / (self.rho * self.deviations**2)
            )
        return np.concatenate([(vectors @ vectors.mT).ravel(), shrunk, third.ravel()])

    def imbalance(self, images: Array) -> float:
        """The factor that takes rho to the likelihood's typical curvature, or 1 if it is near enough."""
        wanted = _RHO / float(
            np.exp(np.log(self.spectrum).mean()) * np.sqrt(self.spectrum.min() * self.spectrum.max())
        )
        return 1.0 if 0.5 < wanted / self.rho < 2 else wanted / self.rho

    def starting_point(self, start: Solution | None) -> Array:
        """The images of a guess, plus the multipliers that would hold them there."""
        problem, pattern = self.problem, self.pattern
        parameters = (
            problem.diagonal_guess() if start is None else pattern.parameters(start.cells, start.values)
        )
        hidden = None
        if isinstance(problem.second, Trace):
            known = start is not None and start.low_rank is not None
            hidden = np.zeros(self.hidden_shape) + (
                start.low_rank * np.outer(self.deviations, self.deviations) if known else 0
            )
        point = self._images(parameters, hidden)
        if start is None:
            return point
        blocks, sparse_part, third = self._parts(point)
        self.spectrum = np.maximum(np.linalg.eigvalsh(blocks), 1e-3)
        self.rho *= self.imbalance(point)
        precision = self._blocks(start.strips() * self.units)
        gradient = self.S - np.reshape(self.shares, (-1, 1, 1)) * np.linalg.inv(precision)
        blocks += gradient / self.rho
        pull = -pattern.gather(self._strips(gradient) * self.units)
        if hidden is not None:
            within = self.band.blocks(self._strips(gradient), 0)
            third += (within.sum(axis=0) if self.copies > 1 else within).ravel() / (
                np.sqrt(self.copies) * self.rho
            )
        elif start.multiplier is not None:
            pull -= self.D.T @ start.multiplier
            third += start.multiplier / (self.rho * self.row_units)
        sparse_part += pull / (self.rho * self.lengths)
        return point

    def certify(self, point: Array, images: Array) -> Solution:
        _, sparse_part, third = self._parts(images)
        parameters = sparse_part / self.lengths
        if isinstance(self.problem.second, Norms):
            multiplier = self.rho * self.row_units * (self._parts(point)[2] - third)
            return self.problem.certify_coupled(parameters, third, multiplier)
        hidden = third.reshape(self.hidden_shape) / (
            np.sqrt(self.copies) * np.outer(self.deviations, self.deviations)
        )
        return self.problem.certify_coupled(parameters, hidden)
