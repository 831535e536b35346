"""Dual block coordinate descent, for patterns without ties.

    maximise  logdet W    subject to  |W_ij - S_ij| ≤ alpha · w_ij

The variables first split into the components of |S_ij| > alpha · w_ij, which are independent problems.
The method is unchanged by the variables' units, so S is never rescaled.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sparseggm.core.problem import Problem
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.linalg.sparse import by_rows
from sparseggm.runtime.memory import require_memory
from sparseggm.solvers.columns import blend, find_components, sweep

MAX_SWEEPS = 300
# A band this many cliques long is cheaper to factorise as a band than to treat as dense.
_LONGEST_BAND = 16
# Small components share a group of about this size, which spares calls from Python.
_GROUP_SIZE = 64
_FEW_LINKS = 12
# Overshooting by this factor saves a third of the sweeps where they converge slowly, and costs some where not.
_RELAXATION = 1.3


def accepts(problem: Problem) -> bool:
    band = problem.band
    return problem.is_lasso and problem.pattern.ties is None and band.n_times <= _LONGEST_BAND * (band.order + 1)


def solve(problem: Problem, start: Solution | None, tol: float) -> Solution | None:
    """The best solution reached, or None if no start keeps W positive definite."""
    band = problem.band
    require_memory(3 * band.size**2, f"A model of {band.size:,} variables")
    S = band.to_dense(problem.covariance)
    limits = band.to_dense(problem.limits, outside=np.inf)
    two_sided = float(not problem.non_negative)
    components, greatest_ratio, n_links = find_components(S, limits, two_sided)
    groups = _group(components)
    # Shrinking S toward its diagonal keeps it feasible. But a very sparse optimum lies nearer the diagonal
    # itself, which is also the last resort for an indefinite S.
    shares = [1.0 if n_links < _FEW_LINKS * len(S) else 1 / greatest_ratio, 1 / greatest_ratio, 1.0]

    for W, warm, careful in _starting_points(problem, S, components, shares, start):
        descents = [Descent(S, limits, two_sided, W, members, warm, careful) for members in groups]
        solution = _descend_until_certified(problem, W, descents, tol)
        if solution is not None:
            return solution
    return None


def _group(components: Array) -> list[Array]:
    """The variables to solve together. Isolated ones need no solving."""
    sizes = np.bincount(components)
    if sizes.max() > 0.7 * len(components) or len(components) <= 2 * _GROUP_SIZE:
        return [np.arange(len(components))]  # Copying the large component out would cost more.
    linked = np.flatnonzero(sizes[components] > 1)
    small = np.where((sizes > 1) & (sizes < _GROUP_SIZE), sizes, 0)
    labels = np.where(small, -1 - np.cumsum(small) // _GROUP_SIZE, np.arange(len(sizes)))[components[linked]]
    return [linked[labels == label] for label in np.unique(labels)]


def _starting_points(
    problem: Problem, S: Array, components: Array, shares: list[float], start: Solution | None
) -> Iterator[tuple[Array, Solution | None, bool]]:
    """Values of W to try in turn, each with the solution that it came from and whether to be careful."""
    band = problem.band
    attempts: list[tuple[float, Solution | None, bool]] = [(share, None, k > 0) for k, share in enumerate(shares)]
    if start is not None and start.dual is not None:
        attempts.insert(
            0, (min(problem.alpha / start.alpha, 1.0) if problem.alpha * start.alpha else 1.0, start, False)
        )
    for share, warm, careful in attempts:
        W = np.zeros(S.shape) if warm is None or warm.dual is None else band.to_dense(warm.dual)
        blend(S, W, components, 1 - share, share)
        try:
            yield band.completion(band.from_dense(W)), warm, careful
        except np.linalg.LinAlgError:
            continue


class Descent:
    """The sweeps over one group of variables."""

    def __init__(
        self, S: Array, limits: Array, two_sided: float, W: Array, members: Array, start: Solution | None, careful: bool
    ) -> None:
        self.members, self.two_sided, self.careful = members, two_sided, careful
        self.S, self.limits, self.W = S, limits, W
        if len(members) < len(S):
            block = np.ix_(members, members)
            self.S, self.W = S[block], W[block]
            self.limits = limits[block] if len(limits) > 1 else limits[:, : len(members)].copy()
        self.starts = np.zeros(len(members) + 1, dtype=np.int64)
        self.neighbours, self.coefficients = np.empty(0, dtype=np.int64), np.empty(0)
        self.variances = self.S.diagonal().copy()
        self.change = 0.02 * len(members)
        self.rate = 1.0
        self.n_sweeps = 0
        if start is not None:
            self._resume(start)

    @property
    def expected_change(self) -> float:
        """The next sweep's change, which is close to today's duality gap."""
        return self.change * self.rate

    def _resume(self, start: Solution) -> None:
        band = start.pattern.band
        places = np.full(band.size, -1)
        places[self.members] = np.arange(len(self.members))
        rows, columns = (places[index] for index in band.positions(start.cells))
        self.variances[:] = 1 / start.values[(rows == columns) & (rows >= 0)]
        edge = (rows != columns) & (rows >= 0) & (columns >= 0)
        self.starts, self.neighbours, values = by_rows(len(self.members), rows[edge], columns[edge], start.values[edge])
        self.coefficients = -values * np.repeat(self.variances, np.diff(self.starts))
        self.change = 0.01 * len(self.members)

    def run(self, target: float) -> bool:
        """Sweep until the next change should be under `target`. False if W loses positive definiteness."""
        while self.n_sweeps < MAX_SWEEPS:
            is_slow = self.n_sweeps > 1 and self.rate > 0.1
            relaxation = _RELAXATION if is_slow and not self.careful else 1.0
            self.neighbours, self.coefficients, change = sweep(
                self.S, self.limits, self.two_sided, self.W, self.starts, self.neighbours,
                self.coefficients, self.variances, self.expected_change, relaxation, self.careful,
            )  # fmt: skip
            if np.isnan(change):
                return False
            self.rate = min(max(change / self.change, 0.01), 1.0) if self.change else 1.0
            self.change = change
            self.n_sweeps += 1
            if self.expected_change <= target:
                break
        return True

    def entries(self) -> tuple[Array, Array, Array]:
        """The rows, columns and values of Θ off its diagonal, as each regression sees them."""
        rows = np.repeat(np.arange(len(self.members)), np.diff(self.starts))
        return self.members[rows], self.members[self.neighbours], -self.coefficients / self.variances[rows]


def _descend_until_certified(problem: Problem, W: Array, descents: list[Descent], tol: float) -> Solution | None:
    total = sum(len(descent.members) for descent in descents)
    # More digits cost a small problem next to nothing.
    target = tol * np.clip((len(W) / 120) ** 6, 1e-6, 1.0)
    while True:
        for descent in descents:
            if not descent.run(target * len(descent.members) / total):
                return None
            if descent.W is not W:
                W[np.ix_(descent.members, descent.members)] = descent.W
        solution = problem.certify_untied(*_precision(problem, descents), problem.band.from_dense(W))
        n_sweeps = max((descent.n_sweeps for descent in descents), default=0)
        change = sum(descent.expected_change for descent in descents)
        if solution.gap <= tol or n_sweeps >= MAX_SWEEPS or change == 0:
            return replace(solution, n_iter=n_sweeps)
        target = change * max(0.5 * tol / solution.gap, 1e-3)


def _precision(problem: Problem, descents: list[Descent]) -> tuple[Array, Array]:
    """The cells and values of Θ. An edge needs the regressions of both its ends, and takes their mean."""
    band = problem.band
    variances = band.diagonal(problem.covariance).flatten()
    parts = []
    for descent in descents:
        variances[descent.members] = descent.variances
        parts.append(descent.entries())
    parts += 2 * [(np.arange(band.size), np.arange(band.size), 1 / variances)]
    rows, columns, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    cells = band.cells(rows, columns)
    order = np.argsort(cells)
    cells, values = cells[order], values[order]
    pairs = np.flatnonzero((cells[:-1] == cells[1:]) & (values[:-1] * values[1:] > 0))
    return cells[pairs], (values[pairs] + values[pairs + 1]) / 2
