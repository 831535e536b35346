"""The recipes of docs/migrating.md, as written there, give what the other packages gave."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import block_diag

import sparseggm as sg
from sparseggm.penalties import Fused, Group
from sparseggm.structures import Dynamic, Lag

PAGE = (Path(__file__).parents[1] / "docs" / "migrating.md").read_text(encoding="utf-8")
COVARIANCES = [
    [[2, 0.8, 0.1], [0.8, 1, 0.4], [0.1, 0.4, 1.5]],
    [[1, 0.2, 0.5], [0.2, 1.2, 0.5], [0.5, 0.5, 1]],
    [[1.5, -0.6, 0.3], [-0.6, 1, 0.1], [0.3, 0.1, 2]],
]


def precision_by(row, **names):
    recipe = re.search(rf"^\| {re.escape(row)}[^|]*\| `(solve[^`]*)`", PAGE, re.MULTILINE)[1]
    names |= {
        "np": np,
        "Fused": Fused,
        "Group": Group,
        "solve": lambda *args, **more: sg.solve(*args, tol=1e-11, **more),
    }
    return eval(recipe, names).precision


def test_glasso_with_a_matrix_of_penalties():
    rho = np.array([[0.3, 0.1, 0.02], [0.1, 0.2, 0.05], [0.02, 0.05, 0.1]])
    # From glasso 1.11.
    expected = [[0.52996, -0.31783, 0.02978], [-0.31783, 1.08073, -0.21257], [0.02978, -0.21257, 0.66927]]
    assert np.allclose(precision_by("the same with a matrix", S=COVARIANCES[0], rho=rho), expected, atol=1e-4)


# The first row of each matrix, from GGLasso 0.3.1 with N = (20, 40, 160), and from regain 0.4.1.
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (
            'GGLasso\'s `reg="GGL"',
            [0.65733, -0.46186, 0.02661, 1.16098, -0.00682, -0.42964, 0.81842, 0.41045, -0.10237],
        ),
        ('GGLasso\'s `reg="FGL"', [0.64494, -0.43722, 0.01327, 1.09489, -0.05315, -0.2997, 0.83197, 0.41236, -0.16408]),
        ("regain's", [0.63908, -0.39509, 0.01138, 0.91309, -0.05285, -0.22916, 0.82937, 0.37512, -0.15449]),
    ],
)
def test_several_matrices(row, expected):
    names = {"lambda1": 0.05, "lambda2": 0.08, "alpha": 0.3, "beta": 0.4, "n": 6, "K": 3, "p": 3}
    precision = precision_by(row, S=block_diag(*COVARIANCES), blocks=Dynamic(3, 3, [Lag("free", "free")]), **names)
    assert np.allclose(precision[::3].sum(axis=0), expected, atol=1e-4)


def test_the_edges_of_a_var_are_its_partial_directed_and_contemporaneous_correlations():
    series = np.random.default_rng(0).standard_normal((300, 3)) @ np.array(COVARIANCES[0])
    series[1:, 1] += 2 * series[:-1, 0]
    model = sg.GraphicalVAR(0.0).fit(series)
    B, K = model.coefficients_[0], model.innovation_precision_
    assert B[1, 0] > 1.5 > abs(B[0, 1])
    assert len(model.edges()) == 12
    for edge in model.edges().itertuples():
        i, j = edge.source, edge.target
        directed = B[j, i] / np.sqrt(np.linalg.inv(K)[j, j] * K[i, i] + B[j, i] ** 2)
        assert edge.partial_correlation == pytest.approx(
            directed if edge.lag else -K[i, j] / np.sqrt(K[i, i] * K[j, j])
        )
