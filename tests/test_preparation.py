"""Data that are not Gaussian, or that depend on covariates."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

import sparseggm as sg
from sparseggm.metrics import edge_recovery

PRECISION = np.eye(10) + 0.4 * nx.to_numpy_array(nx.path_graph(10))
X = np.random.default_rng(0).multivariate_normal(np.zeros(10), np.linalg.inv(PRECISION), 300)


def f1(model):
    return edge_recovery(PRECISION, model.precision_)["f1"]


@pytest.mark.parametrize("criterion", ["ebic", "cv"])
@pytest.mark.parametrize("margins", ["nonparanormal", "spearman", "kendall"])
def test_ranks_see_through_any_increasing_transform(margins, criterion):
    skewed = sg.SparseGGM(margins=margins, criterion=criterion).fit(np.exp(2 * X))
    assert f1(skewed) > f1(sg.SparseGGM(criterion=criterion, robust=False).fit(np.exp(2 * X))) + 0.2
    model = sg.SparseGGM(0.1, margins=margins)
    assert np.allclose(model.fit(np.exp(2 * X)).partial_correlation_, model.fit(X).partial_correlation_)


def test_kendalls_tau_with_ties_and_gaps_matches_scipy():
    data = X[:, :2].round(1)
    data[:30, 0] = data[20:50, 1] = np.nan
    covariance = sg.SparseGGM(0.0, margins="kendall").fit(data).covariance_
    tau = kendalltau(*data.T, nan_policy="omit").statistic
    assert covariance[0, 1] / np.sqrt(covariance.diagonal().prod()) == pytest.approx(np.sin(np.pi / 2 * tau))


def test_samples_and_imputations_return_to_the_datas_own_margins():
    skewed = np.exp(X)
    model = sg.SparseGGM(0.05, margins="nonparanormal").fit(skewed)
    assert np.allclose(np.median(model.sample(5000, random_state=0), axis=0), np.median(skewed, axis=0), rtol=0.15)
    assert model.impute(np.where(np.eye(10), np.nan, skewed[:10]))[0].min() > 0


def test_covariates_are_regressed_out():
    rng = np.random.default_rng(1)
    age, site = rng.uniform(20, 70, 300), rng.choice(["north", "south", "west"], 300)
    design = np.column_stack([np.ones(300), age, site == "south", site == "west"])
    confounded = X + design @ (rng.standard_normal((4, 10)) * [[1], [0.1], [2], [2]])
    table = pd.DataFrame(confounded).add_prefix("x").assign(age=age, site=site)
    residuals = confounded - design @ np.linalg.lstsq(design, confounded)[0]
    adjusted = sg.SparseGGM(0.0, covariates=["age", "site"]).fit(table)
    assert np.allclose(adjusted.covariance_, residuals.T @ residuals / 297)
    assert np.isfinite(adjusted.score(table[table["site"] == "west"]))
    assert f1(sg.SparseGGM(covariates=["age", "site"]).fit(table)) > f1(sg.SparseGGM().fit(confounded)) + 0.2


def test_static_batches_are_centred_apart():
    batch = np.arange(300) % 3
    table = pd.DataFrame(X + 5 * batch[:, None]).add_prefix("x").assign(plate=batch)
    assert f1(sg.SparseGGM(batch="plate").fit(table)) > 0.9


@pytest.mark.parametrize("center", ["replicate", "both"])
def test_each_replicates_own_level_can_be_removed(center):
    series, model = X.reshape(10, 30, 10), sg.DynamicGGM(0.1, center=center)
    assert np.allclose(model.fit(series + 9 * X[:10, None]).precision_, model.fit(series).precision_)
