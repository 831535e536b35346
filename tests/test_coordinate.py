"""Coordinate descent on what it treats specially: components, warm starts, large supports and stalls."""

import numpy as np
import oracle
import pytest

import sparseggm as sg
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.pattern import Pattern
from sparseggm.core.problem import Problem
from sparseggm.linalg.band import Band
from sparseggm.solvers import coordinate, solve_problem
from sparseggm.solvers.boxes import boxes_of, split
from sparseggm.structures import Dynamic, Lag


def assert_stationary(solution, S, weights=1.0):
    """The optimality conditions, from a dense inverse."""
    precision, limits = solution.precision, solution.alpha * weights * (1 - np.eye(len(S)))
    excess, support = np.linalg.inv(precision) - S, precision != 0
    assert solution.converged
    assert solution.solver == "coordinate"
    assert solution.objective == pytest.approx(oracle.objective(S, precision, solution.alpha, weights), abs=1e-8)
    assert np.abs(excess[support] - limits[support] * np.sign(precision[support])).max() < 2e-4
    assert (np.abs(excess) <= limits + 2e-4).all()


def clustered(seed, p=120):
    """Clusters of unequal strength, scattered among the columns, which merge as alpha falls."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((80, 15)) * rng.uniform(0, 2, 15)
    return np.corrcoef((factors[:, rng.integers(15, size=p)] + rng.standard_normal((80, p))).T)


@pytest.mark.parametrize("largest_kept", [0, 2**25])
@pytest.mark.parametrize("seed", range(4))
def test_every_fit_of_an_uneven_path_is_optimal_as_components_merge(seed, largest_kept, monkeypatch):
    monkeypatch.setattr(coordinate, "_LARGEST_KEPT", largest_kept)
    rng, S = np.random.default_rng(seed), clustered(seed)
    weights = rng.choice([0.7, 1.0, 50.0], S.shape) if seed % 2 else None
    weights = None if weights is None else np.maximum(weights, weights.T)
    for solution in sg.solve_path(S, rng.uniform(0.1, 0.9, 15), weights=weights, tol=1e-9):
        assert_stationary(solution, S, 1.0 if weights is None else weights)


def test_a_path_over_a_band_matches_cold_fits_by_newtons_method():
    S, structure = clustered(0, 60), Dynamic(15, 4, 2 * [Lag("free", "free")])
    for solution in sg.solve_path(S, structure=structure, n_alphas=8):
        best = sg.solve(S, solution.alpha, structure, solver="newton")
        assert solution.solver == "coordinate"
        assert solution.objective == pytest.approx(best.objective, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_the_gap_of_a_split_problem_bounds_the_excess_of_any_matrix(seed):
    S = clustered(seed)
    best = sg.solve(S, 0.5, tol=1e-10)
    problem = Problem(JointLikelihood(best.band, S[None]), best.pattern, 0.5)
    box = boxes_of(problem).box(split(len(S), boxes_of(problem).links()))
    assert len(box.blocks.bounds) > 10
    values = best.values * np.random.default_rng(seed).normal(1, 0.003, len(best.values))
    spoiled = coordinate.certify(problem, box, *np.divmod(best.cells, len(S)), values, box.blocks.pack(best.covariance))
    assert 1e-5 < oracle.objective(S, spoiled.precision, 0.5) - best.objective <= spoiled.gap + 1e-9 < 1


def test_a_hub_with_hundreds_of_neighbours_outgrows_the_first_work_arrays():
    X = np.random.default_rng(0).standard_normal((3000, 400))
    X[:, 7] = X.sum(axis=1) + 5 * X[:, 7]
    S = np.corrcoef(X.T)
    solution = sg.solve(S, 0.005, tol=1e-9)
    assert np.count_nonzero(solution.precision[7]) > 300
    assert_stationary(solution, S)


def test_a_warm_start_survives_a_fit_that_outgrew_it():
    S = clustered(0)
    start = solve_problem(Problem(JointLikelihood(Band(len(S)), S[None]), Pattern(Band(len(S))), 0.5))
    problem, regressions = start.warm_start.last.problem, start.warm_start.regressions
    assert solve_problem(problem.at(0.01), start=start).warm_start.regressions.starts[-1] > len(regressions.neighbours)
    assert (regressions.starts + regressions.counts <= len(regressions.neighbours)).all()
    assert_stationary(solve_problem(problem.at(0.3), tol=1e-9, start=start), S)


def test_a_dense_ill_conditioned_path_does_not_stall():
    rng = np.random.default_rng(1)
    S = np.corrcoef((rng.standard_normal((60, 260)) + 20 * rng.standard_normal((60, 1))).T)
    path = sg.solve_path(S, np.geomspace(0.6, 0.005, 12), non_negative=True, solver="coordinate")
    assert max(solution.n_iter for solution in path) < 100
