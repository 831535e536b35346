"""What gaps, levels, ranks, heavy tails and ties do to the estimates of edges."""

import numpy as np

from sparseggm.core.pattern import Pattern
from sparseggm.linalg.band import Array, Toeplitz
from sparseggm.selection.estimates import Estimates, Regressions
from sparseggm.selection.samples import LEVEL_COST
from sparseggm.selection.task import Fit, Task

# Spearman's and Kendall's correlations are as noisy as if each variable had an error of this variance.
_RANK_ERROR = 0.047
_TOLERATED_KURTOSIS = 1.03
_CHUNK = 2**22


def estimate(task: Task, fit: Fit | None, blocks: list[Regressions], cells: Array) -> Estimates:
    """Of cells in increasing order, with the errors that these data have. NaN where they say nothing."""
    starts = np.searchsorted(cells, [block.sample.offset * task.problem.band.width for block in blocks[1:]])
    parts = []
    with np.errstate(all="ignore"):
        for block, own in zip(blocks, np.split(cells, starts), strict=True):
            found = block.estimates(own)
            if fit is not None and task.needs_em:
                found = _after_em(fit, block, own, found)
            elif task.design.uses_ranks or task.moments.noise is not None:
                found = found._replace(error=found.error * np.sqrt(_noise(task, block, own)))
            found = found._replace(error=found.error * np.sqrt(_kurtosis(block, own) * _memory(block, own, found.df)))
            parts.append(np.where((found.df >= 1) & np.isfinite(found).all(axis=0), found, np.nan))
    return Estimates(*np.hstack(parts))


def typical_noise(task: Task) -> float:
    """The factor on the variance of most correlations."""
    return 1.0 if task.moments.noise is None else float(np.median(task.moments.noise))


def _kurtosis(block: Regressions, cells: Array) -> Array | float:
    """The factor on each cell's variance where some rows spread more than others (Muirhead and Waternaux 1980).

    It is the mean over pairs of residuals of E x²y², over its Gaussian value. Each lag has its own.
    """
    band, p = block.pattern.band, block.pattern.band.n_variables
    if block.sample.rows is None or p == 1:
        return 1.0
    residuals, factors = block.residuals(), np.ones(band.order + 1)
    residuals = (residuals / np.sqrt(np.mean(residuals**2, axis=0) + 1e-300)).reshape(len(residuals), -1, p)
    # A window's past is not given its own past, which blurs a wide row into the next.
    for lag in range(band.order + 1):
        later = slice(-1 if block.order else lag, None)
        earlier = slice(block.order - lag if block.order else 0, residuals.shape[1] - lag)
        x, y = residuals[:, earlier].reshape(-1, p), residuals[:, later].reshape(-1, p)
        seen = np.mean(np.sum(x**2, axis=1) * np.sum(y**2, axis=1) - np.sum((x * y) ** 2, axis=1))
        squares = (x.T @ y / len(x)) ** 2
        factor = seen / (p * (p - 1) + 2 * (squares.sum() - squares.trace()))
        factors[lag] = factor if factor > _TOLERATED_KURTOSIS + 2 * np.sqrt(8 / len(x)) / p else 1.0
    rows, columns = band.positions(cells)
    return factors[columns // p - rows // p]


def _memory(block: Regressions, cells: Array, df: Array) -> Array | float:
    """The factor on a lagged cell's variance, for the bias that each persistent regressor gives a short series.

    Such a regressor costs as many degrees of freedom as Bartlett's (1935) factor: see benchmarks/edge_tests.py.
    """
    if not block.order:
        return 1.0
    squares, n, band = np.minimum(block.persistence**2, 0.999), block.sample.n, block.pattern.band
    excess = np.mean(2 * squares / (1 - squares)) * np.minimum(n - df, band.n_variables) / n
    return 1 + excess * (band.positions(cells)[1] >= band.n_variables)


def _overlap(block: Regressions, cells: Array) -> tuple[Array | float, Array]:
    """The share of the rows that hold both ends of each cell, and that hold each variable."""
    seen = block.sample.seen
    if seen is None or seen.all():
        return 1.0, np.ones(len(block.sample.covariance))
    seen = seen.astype(np.float32)
    return (seen.T @ seen)[block.ends(cells)] / len(seen), seen.mean(axis=0)


def _after_em(fit: Fit, block: Regressions, cells: Array, found: Estimates) -> Estimates:
    """EM has moved each estimate towards the fit, by the share of its information that is missing. Undo that.

    A row tells nothing of a pair if it lacks an end, and less if it lacks a neighbour.
    """
    solution, (share, seen), p = fit.solution, _overlap(block, cells), fit.solution.band.n_variables
    rows, columns, _ = solution.entries()
    order = np.argsort(own := solution.band.cells(rows, columns))
    own, rows, columns, correlations = (
        each[order] for each in (own, rows, columns, solution.partial_correlations(True))
    )
    is_inside = (rows != columns) & (rows >= block.sample.offset) & (rows < block.sample.offset + len(seen))
    first, second = block.ends(own[is_inside])
    squares, kept = correlations[is_inside] ** 2, np.ones(len(seen))
    for end, other in ((first, second), (second, first)):
        np.multiply.at(kept, end % p if block.order else end, 1 - (1 - seen[other]) * squares)
    kept = np.tile(kept[:p], block.order + 1) if block.order else kept
    share = share * np.multiply(*(kept[end] for end in block.ends(cells)))
    if fit.moments.centring.levels is not None:
        share *= 1 - LEVEL_COST * fit.task.observations("EM").n_replicates / fit.task.moments.n
    if fit.task.design.margins == "clr":
        share *= (1 - 1 / p) ** 2
    places = np.minimum(np.searchsorted(own, cells), len(own) - 1)
    fitted = np.arctanh(np.where(own[places] == cells, correlations[places], 0.0))
    df = found.df - block.sample.n * (1 - share)
    return Estimates(
        np.sinh(fitted + (np.arcsinh(found.value) - fitted) / share), found.error * np.sqrt(found.df / df), df
    )


def _noise(task: Task, block: Regressions, cells: Array) -> Array:
    """The factor on each cell's variance.

    Coarse levels and pairwise gaps act as errors of measurement, and a residual carries those of its neighbours too.
    """
    band, noise = (
        task.problem.band,
        np.ones(task.problem.band.shape) if task.moments.noise is None else task.moments.noise,
    )
    if not task.design.uses_ranks:
        return noise.ravel()[cells]
    own = np.sqrt(band.diagonal(noise).ravel() / _overlap(block, cells)[1])
    errors = (own - 1 + _RANK_ERROR * (task.design.margins != "polychoric")) * block.sample.covariance.diagonal()
    factors = (1 + block.squared_precision() @ errors / block.diagonal) / own
    return noise.ravel()[cells] * np.multiply(*(factors[end] for end in block.ends(cells)))


def residual_correlations(blocks: list[Regressions], cells: Array, found: Estimates) -> list[Array]:
    """By the positions of Θ, the correlations of the residuals whose products are the estimates.

    A VAR has a second matrix for its effects, each the product of a past variable's residual and an innovation.
    """
    band = blocks[0].pattern.band
    strips = np.zeros(band.shape)
    band.diagonal(strips)[:] = 1.0
    band.assign(strips, cells, -np.nan_to_num(found.correlation))
    matrix = band.unfold(strips[0]) if isinstance(band, Toeplitz) else band.to_dense(strips)
    if not (blocks[0].has_effects and band.order):
        return [matrix]
    (C, n), p, past = (blocks[0].sample.covariance, blocks[0].sample.n), band.n_variables, blocks[0].n_past
    C = C + np.diag(C.diagonal()) * len(C) / n / 10
    inverse, effects = np.linalg.inv(C[:past, :past]), np.zeros(matrix.shape)
    effects[:p, :p] = inverse[-p:, -p:]
    effects[p:, p:] = np.kron(np.eye(band.order), C[past:, past:] - C[past:, :past] @ inverse @ C[:past, past:])
    return [matrix, effects / np.sqrt(np.outer(effects.diagonal(), effects.diagonal()))]


def pool(pattern: Pattern, cells: Array, owners: Array, found: Estimates, correlations: list[Array]) -> Estimates:
    """For each owner, the mean of its tied cells on Fisher's scale, whose error allows for their correlations."""
    weights, order = np.nan_to_num(1 / found.error), np.argsort(owners, kind="stable")
    (rows, columns), sizes = pattern.band.positions(cells), np.bincount(owners)
    starts, variances = sizes.cumsum() - sizes, np.empty(len(sizes))
    kinds = (columns[order[starts]] >= pattern.band.n_variables) * (len(correlations) - 1)
    for size, kind in set(zip(sizes.tolist(), kinds.tolist(), strict=True)):
        alike = np.flatnonzero((sizes == size) & (kinds == kind))
        for some in np.array_split(alike, min(len(alike), 1 + len(alike) * size**2 // _CHUNK)):
            at = order[starts[some, None] + np.arange(size)]
            variances[some] = _variances(correlations[kind], rows[at], columns[at], weights[at])
    with np.errstate(all="ignore"):
        totals = np.bincount(owners, weights**2)
        means = np.bincount(owners, weights**2 * np.nan_to_num(np.arcsinh(found.value))) / totals
        errors = np.sqrt(np.maximum(variances, totals / 2)) / totals
    return Estimates(np.sinh(means), errors, np.bincount(owners, np.nan_to_num(found.df)))


def _variances(R: Array, rows: Array, columns: Array, weights: Array) -> Array:
    """Of the weighted sum along each row of cells, each of variance 1. Two covary by R_ik R_jl + R_il R_jk."""
    weights = weights / np.sqrt(1 + R[rows, columns] ** 2)
    if rows.shape[1] > len(R):
        T = np.zeros((len(rows), *R.shape))
        T[np.arange(len(T))[:, None], rows, columns] = weights
        T = (T + T.mT) @ R
        return np.einsum("cij,cji->c", T, T) / 2
    i, j, k, l = rows[:, :, None], columns[:, :, None], rows[:, None], columns[:, None]  # noqa: E741
    return np.einsum("ca,cab,cb->c", weights, R[i, k] * R[j, l] + R[i, l] * R[j, k], weights)
