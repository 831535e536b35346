"""Second penalties and concave ones: against CVXPY, and on the data that each is for."""

import cvxpy as cp
import networkx as nx
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import sparseggm as sg
from sparseggm.metrics import edge_recovery, kl_divergence
from sparseggm.penalties import Fused, Group, LowRank, Penalty
from sparseggm.simulate import dynamic_truth
from sparseggm.structures import Dynamic, KnownZeros, Lag, Support

S = oracle.random_covariance(0, 20, 12)
FREE = Dynamic(3, 4, 2 * [Lag("free", "free")])
LABELS = oracle.chain_labels(3, 4, 2 * [("free", "free")])
OFF = 1 - np.eye(3)


def block(P, t, lag=0):
    return P[3 * t : 3 * t + 3, 3 * (t + lag) : 3 * (t + lag) + 3]


def steps(P, t):
    """The change from time t to the next, in each block of the band and its transpose."""
    return cp.hstack([block(P, t + 1, lag) - block(P, t, lag) for lag in (0, 1, 1) if t + 1 + lag < 4])


def group_norms(P):
    def across(lag):
        return cp.norm(cp.vstack([cp.vec(block(P, t, lag), order="C") for t in range(4 - lag)]), axis=0)

    return OFF.ravel() @ across(0) + 2 * cp.sum(across(1))


@pytest.mark.parametrize("solver", ["auto", "conic"])
@pytest.mark.parametrize(
    ("penalty", "definition"),
    [
        (Fused(0.1), lambda P: sum(cp.sum(cp.abs(steps(P, t))) for t in range(3))),
        (Fused(0.5, "network"), lambda P: sum(cp.norm(steps(P, t), "fro") for t in range(3))),
        (Group(0.1), group_norms),
    ],
)
def test_fused_and_group_penalties_match_their_definitions(penalty, definition, solver):
    solution = sg.solve(S, 0.05, FREE, penalty=penalty, solver=solver)
    best = oracle.optimum(S, 0.05, LABELS, extra=lambda P: penalty.strength * definition(P))
    value = (
        oracle.objective(S, solution.precision, 0.05)
        + penalty.strength * definition(cp.Constant(solution.precision)).value
    )
    assert solution.objective == pytest.approx(value)
    assert -1e-6 <= value - best <= solution.gap + 1e-6


@pytest.mark.parametrize("solver", ["alternation", "splitting", "conic"])
def test_hidden_variables_match_their_definition(solver):
    solution = sg.solve(S, 0.1, KnownZeros([(0, 1)]), penalty=LowRank(0.2), solver=solver)
    best = oracle.hidden_optimum(S, 0.1, 0.2, lambda P: [P[0, 1] == 0])
    assert -1e-6 <= solution.objective - best <= solution.gap + 1e-6
    cost = 0.1 * oracle.norm(solution.sparse_precision().toarray()) + 0.2 * np.trace(solution.low_rank[0])
    assert solution.objective == pytest.approx(oracle.objective(S, solution.precision, 0.0) + cost)
    assert 0 < np.linalg.matrix_rank(solution.low_rank[0], 1e-9) < 12


@pytest.mark.parametrize(
    ("structure", "penalty"),
    [(Dynamic(3, 4), LowRank(0.05)), (FREE, LowRank(0.2)), (FREE & KnownZeros([(3, 4)]), Fused(0.2))],
)
@pytest.mark.parametrize("options", [{"alpha": 0.1}, {"budget": 2.0}, {"alpha": 0.05, "non_negative": True}])
def test_second_penalties_compose(structure, penalty, options):
    native, conic = (
        sg.solve(S, structure=structure, penalty=penalty, solver=solver, **options) for solver in ("auto", "conic")
    )
    assert native.objective == pytest.approx(conic.objective, abs=2e-5)


class Ridge(Penalty):
    def value(self, z):
        return z @ z

    def prox(self, z, steps):
        return z / (1 + 2 * steps)

    def expression(self, z):
        return cp.sum_squares(z)


@pytest.mark.parametrize("solver", ["auto", "conic"])
@pytest.mark.parametrize("effect", [None, "free", "stationary"])
def test_a_users_own_penalty_is_solved_and_certified(effect, solver):
    structure = effect and Dynamic(3, 4, 2 * [Lag(effect, effect)])
    labels = effect and oracle.chain_labels(3, 4, 2 * [(effect, effect)])
    solution = sg.solve(S, 0.05, structure, penalty=Ridge(0.5), solver=solver)
    best = oracle.optimum(S, 0.05, labels, extra=lambda P: 0.5 * cp.sum_squares(cp.upper_tri(P)))
    value = oracle.objective(S, solution.precision, 0.05) + 0.5 * (np.triu(solution.precision, 1) ** 2).sum()
    assert solution.converged
    assert -1e-6 <= value - best <= solution.gap + 1e-6


def test_a_users_own_penalty_is_tuned_named_and_must_be_whole():
    model = sg.SparseGGM(penalty=Ridge(), criterion="cv").fit(oracle.random_data(0, 30, 6))
    assert model.path_["strength"].nunique() > 2
    assert "a ridge penalty" in " ".join(model.summary().split())
    with pytest.raises(NotImplementedError, match="must define prox"):
        sg.solve(S, penalty=Penalty(0.1))


def test_strong_fusion_is_the_stationary_model_exactly():
    fused, stationary = sg.solve(S, 0.05, FREE, penalty=Fused(50.0)), sg.solve(S, 0.05, Dynamic(3, 4))
    assert oracle.obeys(fused.precision, oracle.chain_labels(3, 4, 2 * [("stationary", "stationary")]))
    assert (fused.df, fused.objective) == (stationary.df, pytest.approx(stationary.objective, abs=2e-5))


def test_fusion_is_weaker_across_a_longer_gap():
    rows = oracle.random_data(0, 20, 12)
    table = pd.DataFrame(rows.reshape(80, 3)).assign(replicate=np.repeat(range(20), 4), time=np.tile([0, 1, 2, 6], 20))
    model = sg.DynamicGGM(0.05, penalty=Fused(0.2), time="time", replicate="replicate", standardize=False).fit(table)
    best = oracle.optimum(
        S, 0.05, LABELS, extra=lambda P: sum(0.2 / gap * cp.sum(cp.abs(steps(P, t))) for t, gap in enumerate([1, 1, 4]))
    )
    assert model.network_.solution.objective == pytest.approx(best, abs=2e-5)


def test_a_fused_search_finds_what_changed_when():
    before, after = nx.path_graph(6), nx.path_graph(6)
    after.remove_edge(2, 3)
    truth = dynamic_truth(
        Dynamic(6, 8, [Lag("stationary", "free"), Lag("stationary", "zero")]),
        {0: before, 4: after},
        strength=0.9,
        random_state=0,
    )
    data = truth.draw(80, random_state=0)
    fused, free = (sg.DynamicGGM(penalty=Fused()).fit(data), sg.DynamicGGM(lags=2 * [Lag("free", "free")]).fit(data))
    assert kl_divergence(truth.precision, fused.precision_) < 0.7 * kl_divergence(truth.precision, free.precision_)
    largest = fused.changes().eval("size = abs(after - before)").nlargest(1, "size").iloc[0]
    assert largest[["source", "target", "from_time", "to_time", "change"]].tolist() == [2, 3, 3, 4, "lost"]
    assert fused.path_["strength"].nunique() > 2


@pytest.fixture(scope="module")
def cases_and_controls():
    precisions = np.array(2 * [np.eye(8) + 0.35 * nx.to_numpy_array(nx.path_graph(8))])
    precisions[0, 0, 7] = precisions[0, 7, 0] = -0.45
    rng = np.random.default_rng(0)
    parts = [
        pd.DataFrame(rng.multivariate_normal(np.full(8, n), np.linalg.inv(P), n))
        for P, n in zip(precisions, (90, 200), strict=True)
    ]
    return precisions, pd.concat([parts[0].assign(group="case"), parts[1].assign(group="control")]).sample(
        frac=1, random_state=0
    )


@pytest.mark.parametrize("solver", ["auto", "conic"])
def test_groups_count_by_their_sizes(cases_and_controls, solver):
    table = cases_and_controls[1]
    model = sg.JointGGM(0.05, penalty=Fused(0.03), standardize=False, solver=solver).fit(table)
    blocks, cost, log_density = [cp.Variable((8, 8), symmetric=True) for _ in range(2)], 0, 0
    for P, fitted, (_, rows) in zip(blocks, model.precisions_, table.set_index("group").groupby("group"), strict=True):
        cost += len(rows) / 145 * (cp.trace(rows.cov(ddof=0).to_numpy() @ P) - cp.log_det(P)) + 0.1 * cp.sum(
            cp.abs(cp.upper_tri(P))
        )
        log_density += multivariate_normal(rows.mean(), np.linalg.inv(fitted)).logpdf(rows).sum()
    cp.Problem(cp.Minimize(cost + 0.03 * cp.sum(cp.abs(blocks[0] - blocks[1])))).solve("CLARABEL")
    assert np.allclose(model.precisions_, [P.value for P in blocks], atol=3e-3)
    assert model.score(table) == pytest.approx(log_density / 290)


@pytest.mark.parametrize(
    ("penalty", "criterion"), [(Fused(), "ebic"), (Fused(), "bic"), (Fused([0.02, 0.1]), "cv"), (Fused(0.05), "icomp")]
)
def test_joint_fits_beat_separate_ones_and_find_the_difference(cases_and_controls, penalty, criterion):
    precisions, table = cases_and_controls
    model = sg.JointGGM(penalty=penalty, criterion=criterion).fit(table)
    separate = [sg.SparseGGM().fit(rows).precision_ for _, rows in table.set_index("group").groupby("group")]
    assert sum(map(kl_divergence, precisions, model.precisions_)) < sum(map(kl_divergence, precisions, separate))
    assert model.differences().iloc[0][["source", "target", "from_group"]].tolist() == [0, 7, "case"]


def test_a_group_penalty_finds_shared_edges_that_separate_fits_miss():
    rng, links = np.random.default_rng(0), np.triu(nx.to_numpy_array(nx.path_graph(12)))
    halves = 0.35 * links * rng.choice([-1, 1], (5, 12, 12))
    precisions = np.eye(12) + halves + halves.mT
    parts = [pd.DataFrame(rng.multivariate_normal(np.zeros(12), np.linalg.inv(P), 50)) for P in precisions]
    joint = (
        sg.JointGGM(penalty=Group()).fit(pd.concat(part.assign(group=k) for k, part in enumerate(parts))).precisions_
    )
    separate = [sg.SparseGGM().fit(part).precision_ for part in parts]
    f1 = [
        np.mean([edge_recovery(*pair)["f1"] for pair in zip(precisions, fits, strict=True)])
        for fits in (joint, separate)
    ]
    assert f1[0] > f1[1]


def test_a_hidden_cause_is_told_apart_from_the_network():
    sparse_part = np.eye(20) + 0.3 * nx.to_numpy_array(nx.path_graph(20))
    rng = np.random.default_rng(0)
    data = rng.multivariate_normal(
        np.zeros(20), np.linalg.inv(sparse_part - 0.7 / 20 * np.outer(*2 * [np.sign(rng.standard_normal(20))])), 2000
    )
    hidden, plain = sg.SparseGGM(penalty=LowRank()).fit(data), sg.SparseGGM().fit(data)
    assert edge_recovery(sparse_part, hidden.sparse_precision_)["f1"] > max(
        0.9, edge_recovery(sparse_part, plain.precision_)["f1"]
    )
    assert np.linalg.matrix_rank(hidden.low_rank_, 1e-8) >= 1


@pytest.mark.parametrize("shrinkage", ["scad", "mcp"])
def test_concave_penalties_leave_strong_edges_unshrunk(shrinkage):
    precision = np.eye(10) - 0.45 * nx.to_numpy_array(nx.path_graph(10))
    data = np.random.default_rng(0).multivariate_normal(np.zeros(10), np.linalg.inv(precision), 2000)
    concave, on_true_graph = (
        sg.SparseGGM(0.08, shrinkage=shrinkage).fit(data),
        sg.SparseGGM(0.0, structure=Support(precision)).fit(data),
    )
    assert np.allclose(concave.precision_, on_true_graph.precision_, atol=1e-3)
    searched, lasso = sg.SparseGGM(shrinkage=shrinkage).fit(data), sg.SparseGGM(adaptive=False).fit(data)
    assert kl_divergence(precision, searched.precision_) < kl_divergence(precision, lasso.precision_)


@pytest.mark.parametrize("alpha", [0.0, 0.02])
def test_a_fused_chain_of_persistent_series_takes_few_steps(alpha):
    walks = (np.random.default_rng(0).standard_normal((30, 6, 2)) * [[5], *[[1]] * 5]).cumsum(axis=1).reshape(30, -1)
    structure = Dynamic(2, 6, 2 * [Lag("free", "free")])
    ours, conic = (
        sg.solve(np.corrcoef(walks.T), alpha, structure, penalty=Fused(0.01), solver=solver)
        for solver in ("auto", "conic")
    )
    assert ours.converged
    assert ours.n_iter < 40
    assert ours.objective == pytest.approx(conic.objective, abs=2e-5)
