import numpy as np
import pytest
from scipy import sparse

from sparseggm.linalg.band import Band
from sparseggm.linalg.blocks import blocks_of, one_block
from sparseggm.linalg.envelope import Envelope
from sparseggm.linalg.factor import Factor
from sparseggm.linalg.lasso import SPARE_ROWS, solve_lasso
from sparseggm.linalg.sparse import log_det_product_bound, sparse_log_det

BANDS = [
    Band(4),
    Band(3, 4, 0),
    Band(3, 5, 1),
    Band(2, 6, 2),
    Band(1, 4, 3),
    Band(2, 40, 1),
    Band(2, 30, 3),
    Band(40, 12, 2),
]


def banded(band, seed, shift=0.0):
    matrix = np.random.default_rng(seed).standard_normal((band.size, band.size))
    return (matrix + matrix.T) * band.holds(*np.indices(matrix.shape)) + shift * np.eye(band.size)


@pytest.mark.parametrize("band", BANDS, ids=str)
def test_banded_operations_match_dense_ones(band):
    precision, direction = banded(band, 0, shift=12 + band.width), banded(band, 1)
    covariance, factor = np.linalg.inv(precision), Factor(band, band.from_dense(precision))
    curved = band.from_dense(covariance @ direction @ covariance)

    assert factor.log_det == pytest.approx(np.linalg.slogdet(precision)[1])
    assert band.completion_log_det(factor.covariance) == pytest.approx(-factor.log_det)
    assert np.allclose(band.completion(factor.covariance), covariance)
    assert np.allclose(factor.hessian_product(band.from_dense(direction)), curved)
    assert np.allclose(factor.inverse_hessian_product(curved), band.from_dense(direction))
    root = factor.sample(np.eye(band.size).reshape(band.size, band.n_times, -1)).reshape(band.size, -1)
    assert np.allclose(root.T @ root, covariance)


@pytest.mark.parametrize("seed", range(5))
def test_an_envelope_solves_and_inverts_like_a_dense_matrix(seed):
    rng, rows = np.random.default_rng(seed), np.arange(30)
    ends = np.minimum(np.maximum.accumulate(rows + rng.integers(1, 6, 30)), 30)
    inside = (rows >= rows[:, None]) & (rows < ends[:, None])
    matrix, right = banded(Band(30), seed, shift=20) * (inside | inside.T), rng.standard_normal((30, 2))
    envelope = Envelope(np.append(0, (ends - rows).cumsum()), matrix[inside])
    assert envelope.log_det == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert np.allclose(envelope.solve(right), np.linalg.solve(matrix, right))
    assert np.allclose(envelope.inverse(), np.linalg.inv(matrix)[inside])


def sparse_precision(shift):
    links = sparse.random_array((900, 900), density=0.003, random_state=0).toarray() / 2
    return links + links.T + shift * np.eye(900)


@pytest.mark.parametrize("shift", [3.0, 0.9])
def test_sparse_log_determinant_knows_an_indefinite_matrix(shift):
    matrix = sparse_precision(shift)
    eigenvalues, cells = np.linalg.eigvalsh(matrix), np.nonzero(np.triu(matrix))
    assert (eigenvalues[0] > 0) == (shift == 3)
    expected = np.log(eigenvalues).sum() if shift == 3 else -np.inf
    assert sparse_log_det(900, *cells, matrix[cells]) == pytest.approx(expected)


@pytest.mark.parametrize("noise", [1e-6, 1e-4])
def test_the_bound_that_avoids_a_factorisation_is_true_and_tight(noise):
    precision = sparse_precision(3.0)
    cells = np.divmod(np.flatnonzero(np.triu(precision)), 900)
    entries = *cells, precision[cells]
    W = np.linalg.inv(precision) + noise * banded(Band(900), 1)
    exact, bound = np.linalg.slogdet(precision @ W)[1], log_det_product_bound(*entries, one_block(900), W.ravel())
    assert 0 <= exact - bound <= 1e7 * noise**2
    assert log_det_product_bound(*entries, one_block(900), -W.ravel()) == -np.inf


@pytest.mark.parametrize("seed", range(10))
def test_the_lasso_meets_its_optimality_conditions_when_ill_conditioned(seed):
    rng = np.random.default_rng(seed)
    design = rng.standard_normal((60, 40)).cumsum(axis=1).cumsum(axis=1)
    G, b, slopes, x = design.T @ design, design.T @ rng.standard_normal(60), rng.random(40), np.zeros(40)
    assert solve_lasso(G, b.copy(), slopes, slopes, x, 1e-20, np.empty((40 + SPARE_ROWS, 40)), np.empty(40, np.int64))
    pull = b - G @ x
    assert np.allclose(pull[x != 0], (slopes * np.sign(x))[x != 0], atol=1e-6)
    assert (np.abs(pull) <= slopes + 1e-6).all()


@pytest.mark.parametrize("seed", range(5))
def test_packing_keeps_what_lies_within_both_sets_of_blocks(seed):
    rng = np.random.default_rng(seed)
    matrix, labels = rng.standard_normal((30, 30)), [rng.permutation(np.arange(30) % k) for k in (3, 2 + seed)]
    (first, second), within = map(blocks_of, labels), [np.equal.outer(each, each) for each in labels]
    packed = second.repack(first.pack(matrix), first)
    assert np.array_equal(second.unpack(packed), matrix * within[0] * within[1])
    assert np.array_equal(packed[second.diagonal], matrix.diagonal())
    assert np.array_equal(first.squares(first.pack(matrix))[1], matrix[np.ix_(*2 * [labels[0] == 1])])


def test_sparse_log_determinant_of_a_graph_that_fills_in():
    links = sparse.random_array((2500, 2500), density=0.0008, random_state=1).toarray() / 4
    matrix = links + links.T + 3 * np.eye(2500)
    cells = np.divmod(np.flatnonzero(np.triu(matrix)), 2500)
    assert sparse_log_det(2500, *cells, matrix[cells]) == pytest.approx(np.linalg.slogdet(matrix)[1])
