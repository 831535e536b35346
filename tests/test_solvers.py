import tracemalloc
from functools import cache

import cvxpy as cp
import numpy as np
import oracle
import pytest
from sklearn.covariance import graphical_lasso
from sklearn.exceptions import ConvergenceWarning

import sparseggm as sg
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.problem import Problem
from sparseggm.penalties import Fused, LowRank
from sparseggm.solvers import SOLVERS, coordinate
from sparseggm.structures import EFFECTS, Dynamic, KnownEdges, Labels, Lag, Support, Tied


def assert_optimal(solution, S, alpha, best, weights=1.0):
    value = oracle.objective(S, solution.precision, alpha, weights)
    assert solution.converged
    assert solution.objective == pytest.approx(value, abs=1e-8)
    assert -1e-6 <= value - best <= solution.gap + 1e-6 <= 1.1e-5
    assert np.allclose(solution.covariance @ solution.precision, np.eye(len(S)))


@cache
def contract_cases():
    """Options of `solve`, each with its optimum by CVXPY. Every penalty changes the answer."""
    S, labels = oracle.random_covariance(0, 30, 6), oracle.random_labels(0, 6)
    free, pooled = Dynamic(3, 2, 2 * [Lag("free", "free")]), oracle.chain_labels(3, 2, [2 * ["stationary"]])
    plain = oracle.optimum(S, 0.1)
    fused = oracle.optimum(S, 0.1, extra=lambda P: 0.1 * cp.sum(cp.abs(P[:3, :3] - P[3:, 3:])))
    hidden = oracle.hidden_optimum(S, 0.1, 0.05)
    assert hidden + 0.01 < plain < fused - 0.01
    return S, [
        ({"alpha": 0.0}, oracle.optimum(S, 0.0)),
        ({"alpha": 0.1}, plain),
        ({"alpha": 0.1, "structure": Labels(labels)}, oracle.optimum(S, 0.1, labels)),
        ({"alpha": 0.1, "structure": free, "penalty": Fused(0.1)}, fused),
        ({"alpha": 0.1, "penalty": LowRank(0.05)}, hidden),
        ({"alpha": 0.1, "structure": Dynamic(3, 2, order=0)}, oracle.optimum(S, 0.1, pooled)),
    ]


@pytest.mark.parametrize(
    "solver", [name for name in SOLVERS if name not in ("dual_newton", "clusters", "var")]
)  # test_stationary
def test_every_solver_reaches_the_optimum_of_what_it_takes_and_refuses_the_rest(solver):
    (S, cases), refusals = contract_cases(), []
    for options, best in cases:
        try:
            solution = sg.solve(S, solver=solver, **options)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert solution.converged
            assert solution.loss == pytest.approx(oracle.objective(S, solution.precision, 0.0))
            assert -1e-6 <= solution.objective - best <= solution.gap + 1e-6
    assert len(refusals) < len(cases)
    assert all("does not take" in refusal for refusal in refusals)


@pytest.mark.parametrize("solver", ["dense", "newton", "conic", "CLARABEL"])
@pytest.mark.parametrize("seed", range(6))
def test_random_ties_zeros_and_weights(seed, solver):
    rng = np.random.default_rng(seed)
    S, labels, weights = (
        oracle.random_covariance(seed, 6 + 5 * seed, 8),
        oracle.random_labels(seed, 8),
        rng.random((8, 8)),
    )
    weights += weights.T
    solution = sg.solve(S, 0.1, Labels(labels), weights, solver)
    assert_optimal(solution, S, 0.1, oracle.optimum(S, 0.1, labels, weights), weights)
    assert oracle.obeys(solution.precision, labels)
    assert solution.df == len(np.unique(labels[solution.precision != 0]))


@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.parametrize("seed", range(25))
def test_random_markov_structures(seed, solver):
    rng = np.random.default_rng(seed)
    effects = [(rng.choice(EFFECTS[h == 0 :]), rng.choice(EFFECTS)) for h in range(rng.integers(1, 4))]
    S, labels = oracle.random_covariance(seed, 8, 12), oracle.chain_labels(3, 4, effects)
    solution = sg.solve(S, 0.05, Dynamic(3, 4, [Lag(*pair) for pair in effects]), solver=solver)
    assert_optimal(solution, S, 0.05, oracle.optimum(S, 0.05, labels))
    assert oracle.obeys(solution.precision, labels)


@pytest.mark.parametrize(("n", "p", "alpha"), [(200, 700, 0.3), (200, 700, 0.17), (20, 150, 0.1)])
def test_large_fits_meet_the_optimality_conditions(n, p, alpha):
    S = np.corrcoef(oracle.random_data(1, n, p).T)
    solution = sg.solve(S, alpha, tol=1e-9)
    excess, edges = np.linalg.inv(solution.precision) - S, np.sign(solution.precision) * (1 - np.eye(p))
    assert np.abs(excess - alpha * edges)[solution.precision != 0].max() < 1e-4
    assert np.abs(excess).max() < alpha + 1e-4
    rough = sg.solve(S, alpha, tol=0.1)
    assert oracle.objective(S, rough.precision, alpha) - solution.objective <= rough.gap + 1e-8


def test_newton_by_conjugate_gradients_matches_coordinate_descent():
    S, structure = np.corrcoef(oracle.random_data(2, 30, 120).T), Dynamic(30, 4, 2 * [Lag("free", "free")])
    newton, descent = (sg.solve(S, 0.1, structure, solver=name) for name in ("newton", "coordinate"))
    assert newton.objective == pytest.approx(descent.objective, abs=1e-5)


def test_scikit_learn_solves_the_same_problem():
    S = oracle.random_covariance(3, 80, 15)
    expected = graphical_lasso(S, 0.1, tol=1e-9, enet_tol=1e-11, max_iter=500)[1]
    assert np.allclose(sg.solve(S, 0.1).precision, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_the_gap_bounds_the_excess_of_any_matrix(seed):
    S, structure = oracle.random_covariance(seed, 20, 9), Dynamic(3, 3)
    best, pattern = sg.solve(S, 0.1, structure, tol=1e-10), structure.compile(9)
    parameters = pattern.parameters(best.cells, best.values) + np.random.default_rng(seed).normal(
        0, 0.003, len(pattern.representatives)
    )
    spoiled = Problem(JointLikelihood(pattern.band, pattern.band.from_dense(S)), pattern, 0.1).certify(parameters)
    assert 1e-5 < oracle.objective(S, spoiled.precision, 0.1) - best.objective <= spoiled.gap < np.inf


def test_a_fit_that_is_cut_short_warns_and_is_not_converged(monkeypatch):
    monkeypatch.setattr(coordinate, "MAX_SWEEPS", 1)
    with pytest.warns(ConvergenceWarning, match="larger alpha"):
        solution = sg.solve(oracle.random_covariance(0, 10, 30), 0.05, solver="coordinate")
    assert not solution.converged
    assert solution.gap > 1e-5


@pytest.mark.parametrize("solver", ["auto", "conic"])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("budget", [0.0, 0.5, 4.0, 1e4])
def test_the_budget_form(budget, tied, solver):
    S, labels = oracle.random_covariance(4, 30, 7), oracle.random_labels(4, 7) if tied else None
    solution = sg.solve(S, budget=budget, structure=Labels(labels) if tied else None, solver=solver)
    best = oracle.optimum(S, 0, labels, constraints=lambda P: [cp.sum(cp.abs(cp.multiply(P, 1 - np.eye(7)))) <= budget])
    assert oracle.norm(solution.precision) <= budget
    assert_optimal(solution, S, 0, best)


@pytest.mark.parametrize(
    "constraints",
    [
        lambda P: [P[0, 1] <= 0.2, P[2, 3] >= 0.3],
        lambda P: [cp.multiply(P, 1 - np.eye(5)) <= 0],
        lambda P: [cp.diag(P) == 1],
        lambda P: [P >> 0.8 * np.eye(5)],
        lambda P: [cp.abs(P) <= 0.6],
    ],
)
def test_extra_constraints_are_certified(constraints):
    S = oracle.random_covariance(5, 30, 5)
    solution, best = (sg.solve(S, 0.05, constraints=constraints), oracle.optimum(S, 0.05, constraints=constraints))
    assert best > sg.solve(S, 0.05).objective + 1e-3
    assert_optimal(solution, S, 0.05, best)


def test_impossible_constraints_are_an_error():
    with pytest.raises(ValueError, match="infeasible"):
        sg.solve(np.eye(2), constraints=lambda P: [P[0, 0] <= -1])


@pytest.mark.parametrize("solver", ["coordinate", "newton", "conic"])
@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_non_negative_partial_correlations(alpha, solver):
    S = oracle.random_covariance(6, 6, 9)
    solution = sg.solve(S, alpha, non_negative=True, solver=solver)
    assert_optimal(solution, S, alpha, oracle.optimum(S, alpha, constraints=lambda P: [cp.upper_tri(P) <= 0]))
    assert np.triu(solution.precision, 1).max() == 0


@pytest.mark.parametrize("solver", ["dense", "newton"])
def test_non_negative_partial_correlations_with_ties(solver):
    S, labels = oracle.random_covariance(6, 10, 9), oracle.chain_labels(3, 3, 2 * [2 * ["stationary"]])
    solution = sg.solve(S, 0.02, Dynamic(3, 3), non_negative=True, solver=solver)
    assert_optimal(solution, S, 0.02, oracle.optimum(S, 0.02, labels, constraints=lambda P: [cp.upper_tri(P) <= 0]))


def test_a_small_tied_problem_with_no_optimum_is_an_error():
    with pytest.raises(sg.NoOptimumError, match="singular"):
        sg.solve(oracle.random_covariance(0, 2, 12), 0.0, Dynamic(6, 2))


def hard_covariances():
    rng = np.random.default_rng(0)
    X = oracle.random_data(7, 40, 14)
    signs = np.sign(np.triu(rng.standard_normal((14, 14)), 1))
    yield "wide", np.cov(X[:3].T), 0.05
    yield "duplicates", np.cov(np.hstack([X, X[:, :4]]).T), 0.01
    yield "strong factor", np.corrcoef((X + 30 * rng.standard_normal((40, 1))).T), 0.005
    yield "trends", np.corrcoef(X.cumsum(axis=0).cumsum(axis=0).T), 0.002
    yield "compositional", np.cov((X - X.mean(axis=1, keepdims=True)).T), 0.01
    yield "indefinite", np.eye(14) + 0.25 * (signs + signs.T), 0.15
    yield "single precision", np.corrcoef(X.T).astype(np.float32), 0.1
    yield "diagonal", np.diag(np.arange(1.0, 6)), 0.1


@pytest.mark.parametrize(
    ("name", "S", "alpha"), list(hard_covariances()), ids=lambda value: value if isinstance(value, str) else ""
)
def test_hard_inputs(name, S, alpha):
    assert sg.solve(S, alpha).objective == pytest.approx(oracle.optimum(S.astype(float), alpha), abs=3e-5)


@pytest.mark.parametrize("solver", ["coordinate", "newton", "conic"])
def test_units_from_tiny_to_huge_only_rescale_the_answer(solver):
    S, units = oracle.random_covariance(8, 30, 9), np.outer(*2 * [np.geomspace(1e-6, 1e5, 9)])
    rescaled = sg.solve(S * units, 0.1, weights=units, solver=solver)
    assert np.allclose(rescaled.precision * units, sg.solve(S, 0.1).precision, atol=3e-3)


@pytest.mark.parametrize("solver", ["dense", "newton"])
def test_units_only_rescale_a_tied_answer(solver):
    S, units = oracle.random_covariance(8, 30, 9), np.outer(*2 * [np.tile([1e-6, 1.0, 1e5], 3)])
    rescaled = sg.solve(S * units, 0.1, Dynamic(3, 3), units, solver)
    assert np.allclose(rescaled.precision * units, sg.solve(S, 0.1, Dynamic(3, 3)).precision, atol=3e-3)


def test_an_ill_conditioned_fit_without_a_penalty():
    basis = np.linalg.qr(oracle.random_data(9, 10, 10))[0]
    S = basis * np.geomspace(1e-8, 1, 10) @ basis.T
    assert sg.solve(S, 0.0).objective == pytest.approx(10 + np.log(np.geomspace(1e-8, 1, 10)).sum(), abs=1e-6)


@pytest.mark.parametrize("solver", ["auto", "coordinate", "newton", "conic"])
def test_a_problem_with_no_optimum_is_an_error(solver):
    with pytest.raises(sg.NoOptimumError, match="indefinite"):
        sg.solve(np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]), 0.1, solver=solver)
    with pytest.raises(sg.NoOptimumError, match="singular"):
        sg.solve(oracle.random_covariance(0, 3, 5), 0.0, solver=solver)


def test_known_edges_that_the_samples_cannot_carry():
    clique = KnownEdges([(i, j) for i in range(5) for j in range(i)])
    with pytest.raises(sg.NoOptimumError, match="unpenalised"):
        sg.solve(oracle.random_covariance(0, 4, 8), 0.2, clique)
    assert sg.solve(oracle.random_covariance(0, 3, 8), 0.0, Support(np.eye(8, k=1))).converged


@pytest.mark.parametrize(
    ("S", "options", "message"),
    [
        ([[1, 0.5], [0, 1]], {}, r"not symmetric: at \(0, 1\)"),
        ([[1, np.inf], [np.inf, 1]], {}, "infinite"),
        ([[1, 0], [0, np.nan]], {}, "missing"),
        ([[1, 0], [0, 0]], {}, "Variable 1"),
        (np.ones((2, 3)), {}, "square"),
        (np.eye(2), {"alpha": -1}, "alpha"),
        (np.eye(2), {"alpha": 1, "budget": 1}, "not both"),
        (np.eye(2), {"tol": 0}, "tol"),
        (np.eye(2), {"solver": "magic"}, "Unknown solver"),
        (np.eye(2), {"weights": -np.ones((2, 2))}, "non-negative"),
    ],
)
def test_bad_input_names_its_cause(S, options, message):
    with pytest.raises(ValueError, match=message):
        sg.solve(S, **options)


@pytest.mark.parametrize(
    "options", [{"alpha": 0.0}, {"alpha": 0.1}, {"budget": 1.0}, {"structure": Tied([[(0, 1), (2, 3)]])}]
)
def test_the_callers_array_is_left_alone(options):
    S = oracle.random_covariance(0, 30, 5)
    before = S.copy()
    sg.solve(S, **options).precision[:] = 0
    assert np.array_equal(S, before)


def test_one_long_series_never_builds_the_whole_matrix():
    series = oracle.autoregression(0, 0.5 * np.eye(4), 3000)[0]
    sg.DynamicGGM(0.1).fit(series[:50])
    tracemalloc.start()
    model = sg.DynamicGGM(0.1).fit(series)
    model.edges(), model.summary(), model.score(series), model.sample()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.converged_
    assert peak < 8 * 12_000**2 / 20


def test_a_nearly_unstable_chain_is_still_certified():
    walk = oracle.autoregression(1, np.eye(3), 200)[0].cumsum(axis=0)
    assert sg.DynamicGGM(0.0).fit(walk).dual_gap_ <= 1e-5


def test_a_problem_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"needs about [\d,.]+ GiB"):
        sg.SparseGGM(0.5).fit(np.random.default_rng(0).standard_normal((3, 600_000)))


def test_maxdet_matches_a_closed_form_and_cvxpy():
    # Water-filling: the most of Σ log(noise + power), for non-negative powers that sum to 2.
    units = np.array([np.diag(row) for row in np.eye(3)])
    filled = sg.maxdet(np.zeros(3), [np.diag([0.5, 1.0, 4.0]), *units], [np.zeros((3, 3)), *units], ([[1, 1, 1]], [2]))
    assert filled.converged
    assert np.allclose(filled.parameters, [1.25, 0.75, 0], atol=1e-4)
    assert -1e-7 <= filled.objective + np.log(1.75 * 1.75 * 4) <= filled.gap + 1e-9

    rng = np.random.default_rng(0)
    G, F = (terms + terms.mT for terms in rng.standard_normal((2, 4, 4, 4)))
    G[0], F[0], c, beta = 3 * np.eye(4), 0.3 * np.eye(4), rng.standard_normal(3), cp.Variable(3)
    precision, slack = (terms[0] + sum(beta[k] * terms[k + 1] for k in range(3)) for terms in (G, F))
    best = cp.Problem(cp.Minimize(c @ beta - cp.log_det(precision)), [slack >> 0]).solve("CLARABEL")
    assert sg.maxdet(c, G, F).objective == pytest.approx(best, abs=1e-5)
