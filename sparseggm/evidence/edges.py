"""A test of every pair of variables."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.data.edges import as_array
from sparseggm.data.observations import Layout
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.network import Network
from sparseggm.evidence.models import unfitted
from sparseggm.linalg.band import Array
from sparseggm.runtime.progress import Stage
from sparseggm.selection.significance import AllTests
from sparseggm.selection.task import Task


def edge_tests(X: Any, estimator: GraphicalModel | None = None) -> pd.DataFrame:
    """Test every edge that a model could have, whether or not a fit would choose it.

    Each pair is tested given all the other variables, or where samples are fewer, given the neighbours of its two
    ends. No penalty enters, so the tests hold for chosen edges too. With under 30 samples the pairs are ranked by
    shrinkage, as in GeneNet: they have no intervals, and an indirect edge may have a small q value too.

    Parameters
    ----------
    X : DataFrame or array-like
        As for the estimator's `fit`.
    estimator : estimator, default=None
        It gives the model, the columns' roles, the structure, the margins, the screening and the intervals' `level`,
        and is not changed. None is `SparseGGM()`.

    Returns
    -------
    DataFrame
        A row for each pair that is no known zero, or for each set of tied pairs, surest first. It has `source`,
        `target`, `partial_correlation` and its interval from `lower` to `upper`, `p_value`, and Benjamini and
        Hochberg's `q_value`; `group`, `lag`, `time`, `effect` and `tied_pairs` as `edges` has them; and the `method`,
        which is "full", "neighbours" or "shrinkage".

    Raises
    ------
    ValueError
        Where the tests would not hold their level.

    References
    ----------
    Belloni, Chernozhukov and Hansen (2014). Inference on treatment effects after selection among high-dimensional
    controls. Review of Economic Studies 81, 608-650.

    Schäfer and Strimmer (2005). A shrinkage approach to large-scale covariance matrix estimation and implications for
    functional genomics. Statistical Applications in Genetics and Molecular Biology 4, 32.

    Examples
    --------
    >>> chain = np.random.default_rng(0).standard_normal((500, 3)).cumsum(axis=1)
    >>> edge_tests(chain).query("q_value < 0.05")[["source", "target"]].to_numpy().tolist()
    [[1, 2], [0, 1]]
    """
    model = unfitted(estimator)
    model._begin()
    with Stage("testing edges", model.verbose):
        task, layout = model._pose(*model._prepare(X))
        tests = model._test_edges(task, may_rank=True)
    if tests.method == "shrinkage":
        warnings.warn(
            "The samples are too few to tell direct edges from indirect ones, so the pairs are ranked by shrinkage. "
            "The p and q values say how far a pair stands out from the rest, and bound no share of false edges.",
            stacklevel=2,
        )
    return _table(tests, task, layout, model._network_type(task.design), model.level)


def _table(tests: AllTests, task: Task, layout: Layout, kind: type[Network], level: float) -> pd.DataFrame:
    value, error, _ = tests.estimates
    order = np.lexsort([-np.abs(value), -np.nan_to_num(np.abs(value / error)), tests.p_value])
    cells = tests.cells[order]
    (rows, columns), names = tests.pattern.band.positions(cells), pd.Series(as_array(layout.variables)).infer_objects()
    table = {"source": names.array.take(rows % len(names)), "target": names.array.take(columns % len(names))}
    table |= {"partial_correlation": tests.estimates.correlation[order]}
    table |= kind.places(tests.pattern, layout, rows, columns, _effects(tests, task, cells))
    table |= {name: column[order] for name, column in tests.at(tests.cells, level).columns().items()}
    return pd.DataFrame(table).infer_objects().assign(method=tests.method)


def _effects(tests: AllTests, task: Task, cells: Array) -> Array | None:
    """A stationary model's lagged coefficients, on the standardised scale."""
    centring, block, (rows, columns) = task.moments.centring, tests.blocks[0], tests.pattern.band.positions(cells)
    if centring.deviations is None:
        return None
    units, effects = centring.deviations / centring.scale[0], np.full(len(cells), np.nan)
    if (is_lagged := columns >= len(units)).any():
        effects[is_lagged] = block.effects(np.column_stack(block.ends(cells[is_lagged])))[0]
    return effects * units[rows] / units[columns % len(units)]
