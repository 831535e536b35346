import numpy as np
import oracle
import pytest
from scipy import sparse
from scipy.stats import multivariate_normal
from sklearn.metrics import f1_score, matthews_corrcoef

import sparseggm as sg
from sparseggm import metrics

S = oracle.random_covariance(0, 40, 8)
TRUE, ESTIMATE = sg.solve(S, 0.3).precision, sg.solve(oracle.random_covariance(1, 40, 8), 0.2).precision


def test_kl_divergence_is_the_expected_log_ratio():
    truth, estimate = (multivariate_normal(cov=np.linalg.inv(precision)) for precision in (TRUE, ESTIMATE))
    draws = truth.rvs(200_000, random_state=0)
    assert metrics.kl_divergence(TRUE, ESTIMATE) == pytest.approx(
        (truth.logpdf(draws) - estimate.logpdf(draws)).mean(), rel=0.02
    )
    assert metrics.log_likelihood(ESTIMATE, draws[:9]) == pytest.approx(estimate.logpdf(draws[:9]).mean())
    with pytest.raises(ValueError, match="not positive definite"):
        metrics.kl_divergence(TRUE, -ESTIMATE)


def test_matrix_losses_of_a_doubled_identity():
    expected = {"frobenius": 2, "spectral": 1, "maximum": 1, "stein": 4 * (1 - np.log(2)), "quadratic": 4}
    assert metrics.matrix_losses(np.eye(4), 2 * np.eye(4)) == pytest.approx(expected)


def test_edge_recovery_matches_scikit_learn():
    true, found = (precision[np.triu_indices(8, 1)] != 0 for precision in (TRUE, ESTIMATE))
    scores = metrics.edge_recovery(TRUE, sparse.csr_array(ESTIMATE))
    assert (scores["f1"], scores["mcc"]) == pytest.approx((f1_score(true, found), matthews_corrcoef(true, found)))
    assert metrics.edge_recovery(np.eye(3), np.eye(3))["f1"] == 1


def test_recovery_by_lag_and_along_a_path():
    by_lag = metrics.edge_recovery_by_lag(np.eye(6) + np.eye(6, k=2), np.eye(6) + np.eye(6, k=2) + np.eye(6, k=4), 2)
    assert by_lag[["true_positives", "false_positives"]].to_numpy().tolist() == [[0, 0], [4, 0], [0, 2]]
    assert by_lag["false_positive_rate"][2] == 0.5
    assert metrics.recovery_curve(TRUE, sg.solve_path(S, [9, 0.3, 0.0]))["recall"].tolist() == [0, 1, 1]
