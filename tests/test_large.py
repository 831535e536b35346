"""What lets large tables through: listed patterns, the screen, S kept as the data, and sparse input."""

import tracemalloc

import networkx as nx
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import sparse

import sparseggm as sg
from sparseggm.core.factored import FactoredLikelihood
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.pattern import Listed, Pattern
from sparseggm.core.problem import Problem
from sparseggm.linalg.band import Band
from sparseggm.linalg.blocks import blocks_of
from sparseggm.linalg.dense import dense_log_det
from sparseggm.linalg.sparse import log_det_by_blocks
from sparseggm.linalg.stepwise import ForwardSelection
from sparseggm.selection import pilots
from sparseggm.solvers import solve_problem
from sparseggm.structures import KnownEdges, KnownZeros


def modules(p, n, size=20, seed=0):
    rng = np.random.default_rng(seed)
    return np.repeat(rng.standard_normal((n, p // size)), size, axis=1) + rng.standard_normal((n, p))


@pytest.mark.parametrize("seed", range(4))
def test_forward_selection_takes_the_best_least_squares_step_each_time(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((40, 9)) @ rng.standard_normal((9, 9))
    y, costs = X @ rng.standard_normal(9) + rng.standard_normal(40), np.array([1, 1, 0, 1, np.inf, 1, 1, 1, 1.0])
    steps = ForwardSelection(X.T @ X, 5).run(X.T @ y, y @ y, costs, np.zeros(5))

    def left(columns):
        return np.linalg.lstsq(X[:, columns], y)[1][0]

    chosen = [2]
    for _ in range(4):
        chosen.append(min({0, 1, 3, 5, 6, 7, 8} - set(chosen), key=lambda k: left([*chosen, k])))
    assert steps.chosen.tolist() == chosen
    assert steps.variances[1:] == pytest.approx([left(chosen[: k + 1]) for k in range(5)])


@pytest.mark.parametrize(("p", "alpha", "non_negative"), [(20, 0.1, False), (200, 0.0, False), (200, 0.3, True)])
def test_a_listed_pattern_has_the_optimum_of_its_dense_weights(p, alpha, non_negative):
    rng, S = np.random.default_rng(p), np.corrcoef(modules(p, 80).T)
    near = np.arange(p)[:, None] // 20 == np.arange(p) // 20
    cells = np.flatnonzero(np.triu(rng.random((p, p)) < np.where(near, 0.3, 0.01 * (alpha > 0)), 1))
    listed = Pattern(Band(p)).reweighted(cells, rng.uniform(0.5, 2, len(cells)))
    assert isinstance(listed.weights, Listed)
    found, wanted = (
        solve_problem(Problem(JointLikelihood(Band(p), S[None]), pattern, alpha, non_negative), solver, 1e-9)
        for pattern, solver in [(listed, "coordinate"), (Pattern(Band(p), listed.cell_weights), "newton")]
    )
    assert found.converged
    assert found.objective == pytest.approx(wanted.objective, abs=1e-7)


@pytest.mark.parametrize("factor", [1e-3, 1.0, 30.0])
def test_the_search_finds_its_optimum_wherever_it_enters_the_grid(monkeypatch, factor):
    X = modules(200, 300)
    monkeypatch.setattr(pilots, "_EARLY_ENTRY", np.inf)
    whole = sg.SparseGGM().fit(X)
    monkeypatch.setattr(pilots, "_EARLY_ENTRY", factor)
    model = sg.SparseGGM().fit(X)
    assert whole.path_["n_edges"][0] == 0
    assert model.alpha_ == pytest.approx(whole.alpha_)
    assert model.path_["alpha"].is_monotonic_decreasing


def test_the_screen_keeps_known_edges_and_zeros():
    structure = KnownZeros([(0, k) for k in range(1, 20)]) & KnownEdges([(3, 150)])
    precision = sg.SparseGGM(structure=structure).fit(modules(200, 200)).precision_
    assert precision[3, 150] != 0
    assert not precision[0, 1:20].any()


def test_a_few_edges_let_in_few_false_ones():
    X = np.random.default_rng(0).standard_normal((60, 400))
    X[:, 1:20:2] += 1.5 * X[:, :20:2]
    edges = sg.SparseGGM().fit(X).edges()
    is_true = (edges["target"] == edges["source"] + 1) & (edges["target"] < 20)
    assert is_true.sum() == 10
    assert len(edges) <= 30  # EBIC alone would let in over 200.


def test_listed_weights_are_saved(tmp_path):
    model = sg.SparseGGM().fit(modules(40, 100))
    model.save(tmp_path / "model.npz")
    assert np.array_equal(sg.load(tmp_path / "model.npz").weights_, model.weights_)


@pytest.mark.parametrize("options", [{"alpha": 0.4}, {"alpha": 0.9}, {"alpha": 0.5, "standardize": False}])
def test_a_very_wide_table_is_fitted_without_its_covariance(monkeypatch, options):
    X = modules(1200, 150)
    wanted = sg.SparseGGM(**options).fit(X * np.sqrt(0.5))
    monkeypatch.setattr("sparseggm.data.design.FEWEST_FACTORED", 100)
    monkeypatch.setattr(FactoredLikelihood, "covariance", property(lambda self: pytest.fail("S was formed")))
    model = sg.SparseGGM(**options).fit(X * np.sqrt(0.5))
    assert model.converged_
    assert model.network_.facts.alpha_max == pytest.approx(wanted.network_.facts.alpha_max)
    S = np.corrcoef(X.T) if model.standardize else np.cov(X.T, bias=True) / 2
    objectives = [oracle.objective(S, each.network_.solution.precision, model.alpha) for each in (model, wanted)]
    assert objectives[0] == pytest.approx(objectives[1], abs=2e-5)


@pytest.mark.parametrize("alpha", [None, 0.1])
def test_its_covariance_is_formed_for_a_search_or_a_connected_graph(monkeypatch, alpha):
    X = modules(120, 80)
    wanted = sg.SparseGGM(alpha).fit(X).precision_
    monkeypatch.setattr("sparseggm.data.design.FEWEST_FACTORED", 100)
    assert sg.SparseGGM(alpha).fit(X).precision_ == pytest.approx(wanted, abs=1e-3)


def test_large_log_determinants():
    rng, sizes = np.random.default_rng(0), [1100, 700, 150, *[3] * 40]
    graph = nx.disjoint_union_all([nx.gnm_random_graph(size, 3 * size, seed=0) for size in sizes])
    order = rng.permutation(len(graph))
    matrix = (nx.laplacian_matrix(graph).toarray() + np.eye(len(graph)))[np.ix_(order, order)]
    rows, columns = np.nonzero(np.triu(matrix))
    blocks, wanted = blocks_of(np.repeat(range(len(sizes)), sizes)[order]), np.linalg.slogdet(matrix)[1]
    assert log_det_by_blocks(blocks, rows.copy(), columns.copy(), matrix[rows, columns]) == pytest.approx(wanted)
    assert dense_log_det(matrix) == pytest.approx(wanted)
    assert dense_log_det(matrix - 1.5 * np.eye(len(matrix))) == -np.inf


class Annotated:
    """The part of AnnData's interface that is read."""

    X = obs = obs_names = var_names = None

    def __init__(self, X, obs):
        self.X, self.obs, self.obs_names = X, obs, obs.index
        self.var_names = pd.Index([f"gene{k}" for k in range(X.shape[1])])


@pytest.fixture
def counts():
    return np.random.default_rng(0).poisson(np.exp(modules(12, 600, size=4) - 2)).astype(np.float32)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_matrix_is_its_dense_one(counts, kind):
    wanted, model = sg.SparseGGM().fit(counts), sg.SparseGGM().fit(kind(counts))
    assert np.array_equal(model.precision_, wanted.precision_)
    assert model.score(kind(counts)) == wanted.score(counts)


def test_anndata_lends_its_names_and_roles(counts):
    obs = pd.DataFrame({"donor": pd.Categorical(["a", "b"] * 300), "unused": 1.0}, index=map(str, range(600)))
    cells = Annotated(sparse.csr_array(counts), obs)
    table = pd.DataFrame(counts, columns=cells.var_names).assign(donor=obs["donor"].to_numpy())
    pd.testing.assert_frame_equal(*(sg.SparseGGM(batch="donor").fit(each).edges() for each in (cells, table)))


def test_a_tall_sparse_table_is_never_dense(monkeypatch, counts):
    wanted = sg.SparseGGM(0.05).fit(counts)
    monkeypatch.setattr("sparseggm.data.streaming.FEWEST_STREAMED", 100)
    monkeypatch.setattr("sparseggm.data.streaming._CHUNK", 100)
    monkeypatch.setattr("sparseggm.estimators.base.GraphicalModel._prepare", lambda *_: pytest.fail("made dense"))
    model = sg.SparseGGM(0.05).fit(sparse.csc_array(counts))
    assert model.precision_ == pytest.approx(wanted.precision_, abs=1e-6)
    assert model.score(counts) == pytest.approx(wanted.score(counts))
    named = sg.SparseGGM(0.05).fit(Annotated(sparse.csr_array(counts), pd.DataFrame(index=range(600))))
    assert named.feature_names_in_[3] == "gene3"
    counts[:, 5] = 0.1
    with pytest.raises(ValueError, match="5"):
        sg.SparseGGM(0.05).fit(sparse.csr_array(counts))


def test_a_sparse_table_too_large_to_screen_is_refused_with_a_remedy():
    with pytest.raises(ValueError, match="robust=False"):
        sg.SparseGGM().fit(sparse.coo_array((10**9, 1000)))


def spoiled(n, p):
    rng = np.random.default_rng(0)
    X = np.exp(rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) / 2)
    X[:, ::3] = rng.poisson(0.1, X[:, ::3].shape)
    X[5], X[7, 19] = 1e5, -1e7
    return X


@pytest.mark.parametrize("model", [sg.SparseGGM(), sg.GraphicalVAR()])
def test_screening_a_few_columns_at_a_time_changes_nothing(monkeypatch, model):
    found, precision = model.fit(spoiled(400, 21)).discounted_, model.precision_
    assert {5, 7} <= set(found["row"])
    monkeypatch.setattr("sparseggm.data.observations._BATCH", 1)
    pd.testing.assert_frame_equal(model.fit(spoiled(400, 21)).discounted_, found)
    np.testing.assert_allclose(model.precision_, precision, atol=1e-4)


def test_the_screening_keeps_within_its_stated_memory(monkeypatch):
    monkeypatch.setattr("sparseggm.data.observations._BATCH", 2**15)
    X = spoiled(8000, 200)
    sg.SparseGGM().fit(X[:500])
    tracemalloc.start()
    sg.SparseGGM().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert X.nbytes + peak < 6 * X.nbytes
