"""A task's data as the tests of edges see them: rows, each a sample of all the variables that an edge may depend on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sparseggm.data.density import Density
from sparseggm.data.design import GroupDesign
from sparseggm.data.windows import WindowDesign
from sparseggm.linalg.band import Array, Toeplitz
from sparseggm.runtime.memory import require_memory
from sparseggm.selection.task import Fit, Task

# The information that an unknown level takes from its series, in transitions: more than 1, as the series persists.
LEVEL_COST = 3


@dataclass(frozen=True, eq=False)
class Sample:
    """One group's rows, a table's, the replicates of a time course at all its times, or the windows of a process.

    Attributes
    ----------
    n
        The independent rows that they are worth, of which one has gone on the mean.
    rows, seen, batch
        The residuals with any gaps filled, whether each was observed, and each row's batch. None for a covariance.
    offset
        The row of Θ at which its variables begin.
    """

    covariance: Array
    n: float
    rows: Array | None = None
    seen: Array | None = None
    batch: Array | None = None
    offset: int = 0

    def part(self, chosen: Array, n: float) -> Self:
        """Its covariance is the whole one, moved by what these rows change, so gaps need no second EM."""
        assert self.rows is not None
        assert self.seen is not None
        rows = self.rows[chosen]
        scale = np.sqrt(self.covariance.diagonal() / np.maximum(np.mean(self.rows**2, axis=0), 1e-300))
        scale = scale if self.seen.all() else 1.0
        covariance = self.covariance + _second_moment(rows * scale) - _second_moment(self.rows * scale)
        # A variable may be constant in these rows.
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 1e-6 * self.covariance.diagonal()))
        return replace(self, covariance=covariance, n=n, rows=rows, seen=self.seen[chosen])


def samples_of(task: Task, fit: Fit | None) -> list[Sample]:
    """`fit` is needed only to fill gaps and to find levels."""
    band, design, data = task.problem.band, task.design, task.data
    moments, solution = (task.moments, None) if fit is None or not task.needs_em else (fit.moments, fit.solution)
    side = band.width if isinstance(design, GroupDesign | WindowDesign) else band.size
    require_memory(4 * side**2 + 16 * band.n_cells, f"Testing every pair of {band.size:,} variables")
    strips = moments.likelihood.covariance
    if data is None:
        if band.order and not isinstance(band, Toeplitz):
            raise ValueError("Tests of a joint fit's edges need the data themselves, not only their covariance.")
        return [Sample(moments.likelihood.cliques()[0] if band.order else band.to_dense(strips), task.n)]

    seen, rows = ~np.isnan(data.values), moments.centring.residuals(data)
    if isinstance(design, WindowDesign):
        rows = design._residuals(data, moments.centring)
        if solution is not None:
            rows = Density.of(solution, moments.centring, data).posterior(rows).deviations
        ends = np.flatnonzero(data.before >= design.n_given)
        ends = ends[seen[ends].any(axis=1)]
        rows, seen = (each[ends[:, None] + np.arange(-band.order, 1)].reshape(len(ends), -1) for each in (rows, seen))
        covariance = moments.likelihood.cliques()[0]
        if design.clusters is not None:
            labels = np.tile(design.clusters, band.order + 1)
            covariance = np.where(labels[:, None] == labels, covariance, _second_moment(rows))
        return [Sample(covariance, task.n, rows, seen, data.batch[ends])]

    rows = np.nan_to_num(rows) if solution is None else design.completed(data, moments.centring, solution)
    # Each batch's means and each covariate use up a row.
    spent = len(np.unique(data.batch)) - 1 + len(data.layout.covariates) / len(data.counts)
    n = min(task.n, design.size(data) - spent)
    if isinstance(design, GroupDesign):
        shares, p = data.counts / data.counts.mean(), band.n_variables
        return [
            Sample(strips[g] / share, n * share, rows[data.group == g], seen[data.group == g], offset=g * p)
            for g, share in enumerate(shares)
        ]
    rows, seen, covariance = rows.reshape(-1, side), seen.reshape(-1, side), strips[0]
    if band.n_times > 1:  # Neighbours lie beyond the band.
        covariance = rows.T @ rows / moments.n
        covariance += band.to_dense(strips - band.from_dense(covariance))
    return [Sample(covariance, n, rows, seen, data.batch[data.first_rows[:-1]])]


def _second_moment(rows: Array) -> Array:
    return rows.T @ rows / len(rows)
