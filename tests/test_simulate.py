import networkx as nx
import numpy as np
import oracle
import pytest
from scipy import sparse
from scipy.stats import wishart

from sparseggm import simulate
from sparseggm.simulate import complete, dynamic_truth, ground_truth, htf, ipf, kim, named_graph
from sparseggm.structures import EFFECTS, Dynamic, Lag

GRAPHS = {
    "lone node": nx.empty_graph(1),
    "empty": nx.empty_graph(5),
    "complete": nx.complete_graph(12),
    "tree": nx.random_labeled_tree(20, seed=0),
    "cycle": nx.cycle_graph(9),
    "disconnected": nx.gnm_random_graph(40, 42, seed=0),
    "dense": nx.gnp_random_graph(16, 0.6, seed=0),
    "too many cliques": nx.complete_multipartite_graph(*6 * [3]),
    "scale-free": nx.barabasi_albert_graph(130, 2, seed=0),
}


def kept(graph):
    return nx.to_numpy_array(graph) + np.eye(len(graph)) > 0


def draw(p, r=0.3):
    return np.atleast_2d(wishart.rvs(p + 2, ((1 - r) * np.eye(p) + r) / p, random_state=0))


@pytest.mark.parametrize(("method", "r"), [("kim", 0), ("ipf", 0), ("ipf", 0.9), ("htf", 0), ("htf", 0.99)])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_truth_has_exactly_its_graph(name, method, r):
    graph = GRAPHS[name]
    truth = ground_truth(graph, method, r, random_state=1)
    assert np.array_equal(truth.precision != 0, kept(graph))
    assert np.array_equal(truth.precision, truth.precision.T)
    assert np.allclose(truth.precision @ truth.covariance, np.eye(len(graph)), atol=1e-7)
    assert np.array_equal(truth.precision, ground_truth(graph, method, r, random_state=1).precision)
    assert nx.utils.edges_equal(truth.graph.edges, graph.edges)


@pytest.mark.parametrize("name", GRAPHS)
def test_kim_matches_its_definition(name):
    adjacency = nx.to_numpy_array(GRAPHS[name]) > 0
    Z = np.random.default_rng(0).standard_normal((len(adjacency) + 100, len(adjacency)))
    fast = kim.precision(np.linalg.qr(Z)[1], adjacency)
    for t in range(1, len(adjacency)):
        others = Z[:, :t][:, ~adjacency[t, :t]]
        Z[:, t] -= others @ np.linalg.lstsq(others, Z[:, t])[0]
    assert np.allclose(fast, Z.T @ Z, atol=1e-9)


def literal_ipf(W, graph):
    covariance, cliques = np.eye(len(W)), list(nx.find_cliques(graph))
    while np.abs(covariance - W)[kept(graph)].max() > 1e-10:
        for clique in cliques:
            slopes = np.linalg.solve(covariance[np.ix_(clique, clique)], covariance[clique])
            covariance += slopes.T @ (W - covariance)[np.ix_(clique, clique)] @ slopes
            covariance = (covariance + covariance.T) / 2
    return covariance


def literal_htf(W, graph):
    covariance, last = W.copy(), 0
    while np.abs(covariance - last).max() > 1e-11:
        last = covariance.copy()
        for j in graph:
            near = list(graph[j])
            covariance[j] = covariance[:, j] = covariance[:, near] @ np.linalg.solve(
                covariance[np.ix_(near, near)], W[near, j]
            )
            covariance[j, j] = W[j, j]
    return covariance


@pytest.mark.parametrize("name", GRAPHS)
def test_both_completions_match_their_definitions_and_each_other(name):
    graph = GRAPHS[name]
    W = draw(len(graph))
    by_ipf, by_htf = complete(W, graph, "ipf"), complete(W, graph, "htf")
    assert np.allclose(by_ipf, literal_ipf(W, graph), atol=1e-7)
    assert np.allclose(by_htf, literal_htf(W, graph), atol=1e-7)
    assert np.allclose(by_ipf, by_htf, atol=1e-7)


@pytest.mark.parametrize("algorithm", [ipf, htf])
def test_the_iterations_reach_the_closed_form_on_a_chordal_graph(algorithm):
    graph = nx.complete_to_chordal_graph(nx.connected_watts_strogatz_graph(20, 4, 0.3, seed=0))[0]
    W, tree, precision = draw(20), nx.junction_tree(graph), np.zeros((20, 20))
    for node, kind in tree.nodes(data="type"):
        precision[np.ix_(node, node)] += np.linalg.inv(W[np.ix_(node, node)]) * (
            1 if kind == "clique" else 1 - tree.degree(node)
        )
    adjacency = nx.to_numpy_array(graph) > 0
    assert np.allclose(algorithm.complete(W, adjacency, 1e-10)[0], np.linalg.inv(precision), atol=1e-7)
    assert np.allclose(complete(W, graph), np.linalg.inv(precision))


def test_the_wishart_draw_has_the_mean_that_r_says():
    mean = np.mean(
        [ground_truth(nx.complete_graph(5), r=0.6, random_state=seed).covariance for seed in range(600)], axis=0
    )
    assert np.allclose(mean, 0.6 + 0.4 * np.eye(5), atol=0.08)


@pytest.mark.parametrize("method", ["ipf", "htf"])
def test_what_lies_off_the_graph_does_not_matter_but_what_lies_on_it_can_forbid_a_completion(method):
    cycle = nx.cycle_graph(4)
    W = np.where(kept(cycle), 0.8, -9.0) + 0.2 * np.eye(4)
    assert np.allclose(np.linalg.inv(complete(W, cycle, method))[0, 2], 0, atol=1e-7)
    W[0, 1] = W[1, 0] = -0.8
    for graph in (cycle, nx.complete_graph(4)):
        with pytest.raises(ValueError, match="completion"):
            complete(W, graph, method)


def test_names_matrices_and_the_correlation_scale():
    graph = nx.cycle_graph("wxyz")
    named, unnamed = (
        ground_truth(form, random_state=0, standardize=True) for form in (graph, sparse.csr_array(kept(graph)))
    )
    assert list(named.graph) == list("wxyz")
    assert np.array_equal(named.precision, unnamed.precision)
    assert np.allclose(named.covariance.diagonal(), 1)
    assert np.allclose(np.cov(named.sample(50_000, random_state=0).T), named.covariance, atol=0.03)


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (nx.DiGraph([(0, 1)]), {}, "directed"),
        (np.eye(3, k=1), {}, "directed"),
        (np.eye(2), {"r": 1}, r"\[0, 1\)"),
        (np.eye(2), {"r": -0.1}, r"\[0, 1\)"),
        (np.eye(2), {"method": "x"}, "Unknown"),
    ],
)
def test_bad_requests(graph, options, message):
    with pytest.raises(ValueError, match=message):
        ground_truth(graph, **options)


@pytest.mark.parametrize(
    ("name", "asked", "expected"),
    [
        ("barabasi_albert", 3, 3),
        ("erdos_renyi", 2.5, 2.5),
        ("watts_strogatz", 6, 6),
        ("cluster", 4, 4),
        ("chain", 0, 2),
        ("grid", 0, 3.8),
        ("hub", 0, 1.8),
        ("empty", 0, 0),
    ],
)
def test_graphs_have_their_mean_degree(name, asked, expected):
    graph = named_graph(name, 400, asked, random_state=0)
    assert list(graph) == list(range(400)) or sorted(graph) == list(range(400))
    assert graph.number_of_edges() / 200 == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("seed", range(15))
def test_a_dynamic_truth_obeys_any_structure(seed):
    rng = np.random.default_rng(seed)
    effects = [(rng.choice(EFFECTS[1:]), rng.choice(EFFECTS)) for _ in range(rng.integers(2, 4))]
    truth = dynamic_truth(Dynamic(3, 5, [Lag(*pair) for pair in effects]), strength=0.7, random_state=seed)
    labels = oracle.chain_labels(3, 5, effects)
    assert oracle.obeys(truth.precision, labels)
    assert np.array_equal(truth.precision != 0, labels != 0)
    assert np.linalg.eigvalsh(2 * np.eye(15) - truth.partial_correlation)[0] == pytest.approx(0.3, abs=1e-4)


def test_a_network_that_changes_keeps_the_edges_that_stay():
    schedule = {0: nx.path_graph(3), 2: nx.Graph([(0, 1), (0, 2)])}
    truth = dynamic_truth(
        Dynamic(3, 4, [Lag("stationary", "free"), Lag("stationary", "zero")]), schedule, random_state=0
    )
    within = truth.edges().query("lag == 0").groupby(["source", "target"])
    assert within["time"].agg(set).to_dict() == {(0, 1): {0, 1, 2, 3}, (0, 2): {2, 3}, (1, 2): {0, 1}}
    assert (within["precision"].nunique() == 1).all()
    with pytest.raises(ValueError, match="ties an edge"):
        dynamic_truth(Dynamic(3, 4), schedule)


def test_a_long_series_is_drawn_from_the_band_alone():
    assert dynamic_truth(Dynamic(3, 20_000), random_state=0).sample(random_state=0).shape == (20_000, 5)


def test_the_analyses_of_a_small_truth():
    truth = ground_truth(nx.path_graph(4), r=0.3, random_state=0)
    values, correlations = (np.abs(matrix.diagonal(1)) for matrix in (truth.precision, truth.partial_correlation))
    assert simulate.consistency_score(truth) == pytest.approx(correlations.min())
    assert simulate.edge_distances(truth)["precision_median"] == pytest.approx(np.median(values))
    assert simulate.edge_strength(truth) == pytest.approx(np.median(correlations))
    assert simulate.edge_range(truth) == pytest.approx(values.max() - values.min())
    assert simulate.strength_by_degree_sum(truth)["precision"].to_dict() == pytest.approx(
        {3: values[::2].mean(), 4: values[1]}
    )
    assert simulate.recovery_by_degree_sum(truth, np.diag([1, 1, 0], k=1))["recovery"].to_dict() == {3: 0.5, 4: 1.0}
