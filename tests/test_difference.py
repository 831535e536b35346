import io

import joblib
import numpy as np
import oracle
import pandas as pd
import pytest
from click.testing import CliRunner

import sparseggm as sg
from sparseggm.cli import main
from sparseggm.structures import KnownZeros

NAMES = list("abcd")


def table(seed=0, n=150, link=0.0):
    """A chain a - b - c in both groups. The second has a link c - d too."""
    values = np.random.default_rng(seed).standard_normal((2 * n, 4))
    values[:, :3] = values[:, :3].cumsum(axis=1)
    values[n:, 3] += link * values[n:, 2]
    return pd.DataFrame(values, columns=NAMES).assign(g=np.repeat(["first", "second"], n))


def run(X, group="g", estimator=None, n=39, **options):
    return sg.difference_test(X, group, estimator, n_permutations=n, **options)


def test_one_changed_edge_is_found_with_few_permutations():
    data = table(link=1.0)
    result = run(data, n=99)
    top = result.edges.iloc[0]
    assert (result.p_value < 0.05, top["source"], top["target"]) == (True, "c", "d")
    assert top["p_value"] < 0.002
    assert top["q_value"] < 0.05
    precision = np.linalg.inv(data.query("g == 'second'")[NAMES].cov())
    expected = -precision[2, 3] / np.sqrt(precision[2, 2] * precision[3, 3])
    assert top["partial_correlation_second"] == pytest.approx(expected, abs=0.01)
    assert result.strength["second"] > result.strength["first"]


def test_means_units_and_workers_change_nothing():
    data, other = table(), table()
    other.loc[other["g"] == "second", NAMES] = other[NAMES] * [1000, 0.01, 3, 1] + [5, -300, 0, 40]
    with joblib.parallel_config("threading"):
        first, second = run(data), run(other, n_jobs=2)
    pd.testing.assert_frame_equal(first.edges, second.edges, atol=1e-6)
    assert (first.p_value, first.strength_p_value) == (second.p_value, second.strength_p_value)
    assert first.p_value > 0.05


def test_p_values_are_uniform_between_alike_groups():
    results = [run(table(seed, 40), estimator=sg.SparseGGM(0.2), n=19) for seed in range(24)]
    assert 0.4 < np.mean([each.p_value for each in results]) < 0.65
    assert 0.43 < np.mean([each.edges["p_value"] for each in results]) < 0.57


def test_pairs_show_a_change_that_is_lost_between_subjects():
    before = table(n=100).iloc[:100].assign(id=[f"s{k}" for k in range(100)])
    after = before.assign(g="second", d=before["d"] + 0.1 * before["c"])
    after[NAMES] += 0.05 * np.random.default_rng(1).standard_normal((100, 4))
    data = pd.concat([before, after]).sample(frac=1, random_state=0)
    assert run(data, paired="id").p_value <= 0.05 < run(data.drop(columns="id")).p_value


@pytest.mark.parametrize("kind", [sg.DynamicGGM, sg.GraphicalVAR])
def test_time_courses_are_permuted_by_whole_replicates(kind):
    effects = 0.5 * np.eye(2)
    cubes = [oracle.autoregression(k, effects + k * 0.6 * np.eye(2, k=-1), 240)[0].reshape(8, 30, 2) for k in (0, 1)]
    result = run(np.concatenate(cubes), np.repeat([0, 1], 8), kind(), n=19)
    assert result.p_value == 0.05
    assert result.edges.loc[0, ["source", "target", "lag"]].tolist() == [0, 1, 1]
    assert result.method.startswith("replicates of 0 (8), 1 (8)")
    # The same as a table, in which the replicates' labels restart.
    tidy = pd.DataFrame(np.concatenate(cubes).reshape(-1, 2)).assign(
        g=np.repeat([0, 1], 240), id=np.arange(480) // 30 % 8
    )
    pd.testing.assert_frame_equal(result.edges, run(tidy, "g", kind(replicate="id"), n=19).edges)


def test_three_groups_with_known_zeros_and_gaps():
    data = pd.concat([table(link=0.8), table(1).assign(g="third")], ignore_index=True)
    data.loc[::9, "a"] = np.nan
    edges = run(data, None, sg.JointGGM(group="g", structure=KnownZeros([("a", "d")])), n=19).edges
    assert (len(edges), edges.loc[0, "source"], edges.loc[0, "target"]) == (5, "c", "d")
    assert edges.loc[0, "difference"] == pytest.approx(np.ptp(edges.filter(like="partial_correlation").iloc[0]))


def test_compositions_are_compared_by_their_own_moments():
    values = np.random.default_rng(0).standard_normal((400, 6))
    values[200:, 1] = 0.9 * values[200:, 0] + 0.44 * values[200:, 1]
    top = run(np.exp(values), np.arange(400) // 200, sg.SparseGGM(0.1, margins="clr"), n=19).edges.iloc[0]
    assert (top["source"], top["target"]) == (0, 1)
    assert top["difference"] > 0.3


def test_a_small_group_with_long_tails_is_not_thereby_different():
    p_values = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        values = rng.standard_normal((1000, 12))
        values[:200] *= rng.choice([0.4, 1.6], (200, 1), p=[0.7, 0.3])  # Each correlation has 2.5 times the variance.
        p_values += run(values, np.arange(1000) < 200, sg.SparseGGM(0.3), n=19).edges["p_value"].tolist()
    assert np.mean(np.array(p_values) <= 0.05) < 0.09


SERIAL = pd.DataFrame(oracle.autoregression(0, 0.8 * np.eye(4), 300)[0]).assign(g=np.arange(300) // 150)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (table(), {"group": "G"}, "no column 'G'"),
        (table().assign(g=1), {}, "two or more groups"),
        (table().iloc[:152], {}, "'second' has too few rows"),
        (table().assign(d=lambda t: t["d"] * (t["g"] == "first")), {}, "group 'second'.*'d' is constant"),
        (table().assign(id=np.arange(300) // 2), {"paired": "id"}, "twice in one group"),
        (table(), {"group": [0, 1]}, "2 labels"),
        (SERIAL, {}, "not independent"),
        (SERIAL, {"estimator": sg.GraphicalVAR()}, "four replicates each"),
    ],
)
def test_refusals(data, options, words):
    with pytest.raises(ValueError, match=words):
        run(data, **options)


def test_the_command(tmp_path):
    data = table(link=0.7).assign(id=np.arange(300) % 150)
    data.to_csv(path := tmp_path / "data.csv", index=False)
    done = CliRunner().invoke(main, ["difference", str(path), "--group", "G", "--paired", "id", "--permutations", "39"])
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(done.stdout)), run(data, paired="id").edges, atol=1e-5)
    assert "p = 0.025" in done.stderr
    assert "--group" in CliRunner().invoke(main, ["difference", str(path)]).stderr
