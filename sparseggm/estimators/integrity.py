"""Refuse a loaded network that no fit could have made, so that it gives no wrong answer later."""

from typing import Any

import numpy as np

from sparseggm.core.pattern import Listed, Pattern
from sparseggm.core.solution import Solution
from sparseggm.data.margins import LogRatios
from sparseggm.estimators.network import Network
from sparseggm.estimators.stationary import StationaryNetwork
from sparseggm.estimators.summary import summarise
from sparseggm.selection.significance import METHODS


def check_network(network: Network) -> None:
    """Raise a `ValueError` that names the first impossible part."""
    _check_labels(network)
    _check_centring(network)
    for pattern in (network.declared, network.penalised):
        _check_pattern(pattern)
    _check_solution(network)
    _check_evidence(network)
    summarise(network)  # It reads the remaining facts.


def _require(is_possible: Any, part: str) -> None:
    if not np.all(is_possible):
        raise ValueError(f"impossible values in its {part}")


def _require_array(values: Any, shapes: list[tuple[int, ...]], part: str, above: float = -np.inf) -> None:
    _require(values.shape in shapes and (values > above) & (values < np.inf), part)


def _check_labels(network: Network) -> None:
    layout, band, facts = network.layout, network.band, network.facts
    # A static table that its structure cuts into times has a name for each time and variable.
    _require(len(layout.variables) in (band.n_variables, band.size), "names")
    _require(facts.from_covariance or len(set(layout.variables)) == len(layout.variables), "names")
    if network.block_name is not None and not isinstance(network, StationaryNetwork):
        _require(len(layout.blocks) == band.n_times, f"{network.block_name}s")
    _require(layout.step is None or layout.step > 0, "times")
    _require(len(facts.sizes) == len(layout.groups or layout.batches), "sample sizes")
    _require([0 < size < np.inf for size in (facts.n, *facts.sizes)], "sample sizes")
    _require([0 <= alpha < np.inf for alpha in (facts.alpha, network.solution.alpha)], "penalty")


def _check_centring(network: Network) -> None:
    centring, layout, (n_blocks, p, _) = network.centring, network.layout, network.span.shape
    means = centring.location
    _require(means.shape in [(len(layout.batches), n, p) for n in (1, n_blocks)], "means")
    # NaN stands where a batch saw nothing.
    _require(not np.isinf(means).any() and np.isfinite(means).any(axis=(0, 1)), "means")
    _require_array(centring.scale, [(1, p), (n_blocks, p)], "scales", above=0)
    if layout.covariates or centring.slopes is not None:
        _require_array(centring.slopes, [(len(layout.covariates), p)], "slopes")
    if isinstance(network, StationaryNetwork):
        _require_array(centring.deviations, [(p,)], "scales", above=0)
    if centring.noise is not None:
        _require_array(centring.noise, [(n_blocks,)], "scales", above=0)
    if (trend := centring.trend) is not None:
        _require_array(trend.origin, [(2,)], "trend")
        _require_array(trend.slopes, [(2, p)], "trend")
        _require(trend.ridges is None or (trend.ridges.shape == (2, p) and (trend.ridges >= 0).all()), "trend")
    if (levels := centring.levels) is not None:
        _require_array(levels.covariance, [(p, p)], "levels")
        _require(np.linalg.eigvalsh(levels.covariance) > 0, "levels")
    if isinstance(transform := centring.transform, LogRatios):
        _require_array(transform.floors, [(p,)], "log-ratios", above=0)
    elif transform is not None:
        for values in (transform.knots, transform.scores):
            _require_array(values, [(p, transform.knots.shape[1])], "normal scores")
            _require(np.diff(values) >= 0, "normal scores")


def _check_pattern(pattern: Pattern) -> None:
    if isinstance(weights := pattern.weights, Listed):
        cells, weights = weights
        _require(pattern.is_one_block and cells.dtype.kind == "i" and cells.shape == weights.shape, "weights")
        _require(np.diff(cells, prepend=-1, append=pattern.band.n_cells) > 0, "weights")
    _require(weights is None or weights >= 0, "weights")
    if (ties := pattern.ties) is not None:
        _require((ties >= 0) & (ties < pattern.band.n_cells), "ties")
        _require(ties.ravel()[ties] == ties, "ties")


def _check_solution(network: Network) -> None:
    solution, (n_blocks, p, _) = network.solution, network.band.shape
    _require(np.diff(solution.cells) > 0, "cells")
    _require(np.equal(*network.band.positions(solution.cells[solution.diagonal_places])), "cells")
    _require(np.isfinite(solution.values), "precision matrix")
    if solution.low_rank is not None:
        _require_array(solution.low_rank, [(1, p, p), (n_blocks, p, p)], "low-rank part")
    _require(solution.gap >= 0 and (np.isfinite(solution.gap) or not solution.converged), "certificate")
    # A solver that gave up may leave any matrix, and then its gap is infinite.
    if np.isfinite(solution.gap) and not _is_definite(solution):
        raise ValueError("its precision matrix is not positive definite")
    if (sure := network.uncertainty) is not None:
        _require(sure.lower.shape == sure.upper.shape == solution.values.shape, "intervals")
        _require(0 < sure.level < 1 and ~(sure.lower > sure.upper), "intervals")


def _check_evidence(network: Network) -> None:
    shape, chances = network.solution.values.shape, []
    if (tests := network.tests) is not None:
        _require([column.shape == shape for column in tests.columns().values()], "tests")
        _require(tests.method in METHODS and 0 < tests.level < 1 and ~(tests.lower > tests.upper), "tests")
        chances += [tests.p_value, tests.q_value]
    if (batches := network.replication) is not None:
        _require(batches.estimates.shape == (len(batches.parts), *shape) and batches.replicated.shape == shape, "tests")
        _require([0 <= batch < len(network.layout.batches) for part in batches.parts for batch in part], "batches")
        chances += [batches.replication_p, batches.heterogeneity_p]
    for values in chances:
        _require(values.shape == shape and ~((values < 0) | (values > 1)), "tests")


def _is_definite(solution: Solution) -> bool:
    process = solution.autoregression
    return bool(np.isfinite(solution.log_det) if process is None else np.linalg.eigvalsh(process.precision)[0] > 0)
