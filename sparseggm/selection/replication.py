"""Whether each batch shows the chosen edges on its own."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, ndtri, stdtr

from sparseggm.core.solution import Solution
from sparseggm.core.var import VarLikelihood
from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import TooLargeError
from sparseggm.selection.errors import estimate, pool, residual_correlations, typical_noise
from sparseggm.selection.estimates import Estimates, Regressions
from sparseggm.selection.samples import samples_of
from sparseggm.selection.significance import PLENTY
from sparseggm.selection.task import Fit

LEVEL = 0.05
_FEWEST_SAMPLES, _MOST_PARTS = 20, 8
# The covariance over all the times of a longer joint fit would cost more than the fit.
_LARGEST_SIDE = 3000


@dataclass(frozen=True)
class Replication:
    """For each value of a solution; NaN on the diagonal. These fields are part of the saved format.

    Attributes
    ----------
    parts
        The batches that each estimate rests on: one, or several where they are small or many.
    estimates
        Shape (parts, values): partial correlations.
    replication_p
        Of the edge, with its sign, in the parts that are left without the one that supports it most (Benjamini and
        Heller 2008).
    heterogeneity_p
        Of the parts' having one value (Cochran 1954). Choosing edges by their pooled size does not bias it.
    replicated
        Whether `replication_p` is below `LEVEL`, and no part clearly has the opposite sign.
    """

    parts: list[list[int]]
    estimates: Array
    replication_p: Array
    heterogeneity_p: Array
    replicated: Array


def replication_of(fit: Fit, solution: Solution) -> Replication | None:
    """Of the edges of `solution`, with gaps filled by `fit`. None unless the batches can give two estimates."""
    task, band = fit.task, solution.band
    if task.data is None or len(task.data.layout.batches) < 2 or not solution.n_edges or solution.low_rank is not None:
        return None
    if band.n_times > 1 and band.size > _LARGEST_SIDE:
        return None
    try:
        (sample,) = samples_of(task, fit)
    except TooLargeError:
        return None
    assert sample.batch is not None
    sizes = np.maximum(np.bincount(sample.batch) - (band.size == len(sample.covariance)), 0)  # Less its means.
    worth = sizes * sample.n / max(sizes.sum(), 1)
    parts = _merged(worth)
    if len(parts) < 2:
        return None
    pattern, n = task.problem.pattern, min(worth[part].sum() for part in parts)
    whole = Regressions(sample, pattern, isinstance(task.problem.likelihood, VarLikelihood))
    whole = (
        whole
        if n >= PLENTY * len(sample.covariance) and task.design.margins != "clr"
        else whole.on_neighbours(n, typical_noise(task))
    )
    is_edge = np.not_equal(*band.positions(solution.cells))
    cells, owners = pattern.entries(solution.cells[is_edge])
    found = np.full((3, len(parts), len(is_edge)), np.nan)
    for k, part in enumerate(parts):
        blocks = [replace(whole, sample=sample.part(np.isin(sample.batch, part), worth[part].sum()))]
        own = estimate(task, fit, blocks, cells)
        if len(cells) > is_edge.sum():
            own = pool(pattern, cells, owners, own, residual_correlations(blocks, cells, own))
        found[:, k, is_edge] = own
    with np.errstate(all="ignore"):
        return _compared(parts, Estimates(*found), np.sign(solution.partial_correlations()))


def _merged(worth: Array) -> list[list[int]]:
    """As many parts as have enough samples each. The largest batch that is left goes to the smallest part."""
    batches = np.argsort(-worth, kind="stable")[: np.count_nonzero(worth)].tolist()
    for n_parts in range(min(len(batches), _MOST_PARTS), 1, -1):
        parts: list[list[int]] = [[] for _ in range(n_parts)]
        totals = np.zeros(n_parts)
        for batch in batches:
            parts[totals.argmin()].append(batch)
            totals[totals.argmin()] += worth[batch]
        if totals.min() >= _FEWEST_SAMPLES - 1:
            return sorted(map(sorted, parts))
    return []


def _compared(parts: list[list[int]], found: Estimates, signs: Array) -> Replication:
    value, error, df = found
    z, weights = np.nan_to_num(np.arcsinh(value)), np.nan_to_num(error**-2)
    counts = np.count_nonzero(weights, axis=0)
    spread = np.sum(weights * (z - np.sum(weights * z, axis=0) / weights.sum(axis=0)) ** 2, axis=0)
    heterogeneity = np.where(counts > 1, chdtrc(counts - 1, spread), np.nan)
    # Each part is left out in turn.
    pulls = signs * weights * z
    rest = (pulls.sum(axis=0) - pulls) / np.sqrt(weights.sum(axis=0) - weights)
    support = np.where(counts > 1, stdtr(np.nansum(df, axis=0) - np.nan_to_num(df), -rest).max(axis=0), np.nan)
    is_contradicted = (signs * value / error < ndtri(LEVEL / 2 / len(parts))).any(axis=0)
    return Replication(parts, found.correlation, support, heterogeneity, (support < LEVEL) & ~is_contradicted)
