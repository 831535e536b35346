import networkx as nx
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import sparse

import sparseggm as sg
from sparseggm.structures import Dynamic, KnownEdges, KnownZeros, Labels, Lag, Support, Tied

NAMES = list("abcd")
S = pd.DataFrame(oracle.random_covariance(0, 30, 4) + 0.3, NAMES, NAMES)


def weights_of(structure, size, names=None):
    pattern = structure.compile(size, names)
    return pattern.band.to_dense(pattern.cell_weights, outside=np.inf)


@pytest.mark.parametrize(
    "effects",
    [
        [("free", "free")] * 2,
        [("constant", "constant"), ("constant", "zero")],
        [("stationary", "by_time"), ("by_time", "stationary"), ("zero", "constant")],
    ],
)
def test_dynamic_has_the_parameters_of_its_definition(effects):
    pattern = Dynamic(3, 4, [Lag(*pair) for pair in effects]).compile(12)
    labels = oracle.chain_labels(3, 4, effects)
    matrix = pattern.band.to_dense(pattern.scatter(np.arange(1.0, len(pattern.representatives) + 1)))
    assert len(pattern.representatives) == labels.max()
    assert oracle.obeys(matrix, labels)


@pytest.mark.parametrize(
    "graph",
    [
        nx.Graph([("c", "a"), ("a", "b")]),
        nx.Graph([(0, 2), (0, 1)]),
        sparse.coo_array(([1, 1], ([0, 0], [1, 2])), shape=(4, 4)),
        nx.to_pandas_adjacency(nx.Graph({"d": [], "c": ["a"], "b": ["a"]})),
    ],
)
def test_a_support_in_any_form(graph):
    assert np.argwhere(np.triu(sg.solve(S, 0.0, Support(graph)).precision, 1)).tolist() == [[0, 1], [0, 2]]


def test_a_known_edge_survives_any_penalty():
    solution = sg.solve(S, 100.0, KnownEdges([("b", "d")]) & KnownZeros([(0, 1)]))
    assert solution.n_edges == 1
    assert solution.covariance[1, 3] == pytest.approx(S.loc["b", "d"])


def test_ties_join_and_pass_on_zeros_and_exemptions():
    ties = Tied([[(0, 1), (2, 3)], [(3, 2), (0, 2)]])
    precision = sg.solve(S, 0.0, ties).precision
    assert precision[0, 1] == precision[2, 3] == precision[0, 2] != 0
    assert weights_of(ties & KnownZeros([(0, 1)]), 4)[0, 2] == np.inf
    assert weights_of(ties & KnownEdges([(0, 1)]), 4)[0, 2] == 0


def test_names_in_a_dynamic_model():
    free = Dynamic(2, 3, 2 * [Lag("free", "free")])

    def zeros(pair):
        changed = weights_of(free & KnownZeros([pair]), 6, ["a", "b"]) != weights_of(free, 6)
        return np.argwhere(np.triu(changed)).tolist()

    assert zeros(("a", "b")) == [[0, 1], [2, 3], [4, 5]]
    assert zeros(("b", "a", 1)) == [[1, 2], [3, 4]]
    assert zeros((("a", 1), ("b", 2))) == zeros((2, 5)) == [[2, 5]]


def test_a_lag_can_exempt_its_diagonal():
    weights = weights_of(Dynamic(2, 2, [Lag(), Lag(penalize_diagonal=False)]), 4)
    assert weights[0].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (KnownZeros([("a", "b")]) & KnownEdges([("b", "a")]), r"\(a, b\) must be both"),
        (Support(nx.Graph([("a", "b")])) & KnownEdges([("c", "d")]), r"\(c, d\)"),
        (Tied([[(0, 1), (2, 3)]]) & KnownZeros([(0, 1)]) & KnownEdges([(2, 3)]), r"\(c, d\)"),
        (Dynamic(1, 4) & KnownEdges([(0, 3)]), r"\(a, d\) lie beyond order 1"),
        (KnownZeros([("c", "c")]), r"diagonal cannot be zero, but \(c, c\)"),
        (Tied([[(0, 0), (1, 2)]]), r"\(a, a\), \(b, c\)"),
        (KnownZeros([("a", "bb")]), "Unknown variable 'bb'. Did you mean 'b'"),
        (KnownZeros([(0, 4)]), "Unknown variable 4"),
        (KnownZeros(["ab"]), "Expected a pair"),
        (Labels(np.triu(np.ones((4, 4)))), r"not symmetric at \(a, b\)"),
        (Dynamic(3, 2), "6 in all, but the data have 4"),
    ],
)
def test_a_contradiction_names_its_cells(structure, message):
    with pytest.raises(ValueError, match=message):
        sg.solve(S, 0.1, structure)


def test_bad_dynamic_structures():
    with pytest.raises(ValueError, match="Order 2 is too high for 2 times"):
        Dynamic(3, 2, order=2)
    with pytest.raises(ValueError, match="Unknown effect 'tied'"):
        Lag("tied")
