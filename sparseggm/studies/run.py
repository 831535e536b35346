"""Run every trial of a study through joblib, and gather the rows."""

from collections.abc import Mapping, Sequence
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from sparseggm.runtime.progress import progress
from sparseggm.studies.journal import Journal
from sparseggm.studies.trial import Trial, TruthSource

COLUMNS = [
    *["truth", "n", "estimator", "repeat", "kl", "precision", "recall", "f1", "mcc"],
    *[
        "true_positives",
        "false_positives",
        "false_negatives",
        "false_positive_rate",
        "transition_kl",
        "alpha",
        "seconds",
        "warning",
        "error",
    ],
]


def study(
    truths: Mapping[str, TruthSource],
    sample_sizes: Sequence[int],
    estimators: Mapping[str, Any],
    n_repeats: int = 10,
    *,
    random_state: int = 0,
    n_jobs: int | None = None,
    checkpoint: str | PathLike[str] | None = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Simulate, fit and score, for each truth, sample size, estimator and repeat.

    Parameters
    ----------
    truths : mapping
        By name: a truth, or a function of `random_state` that makes a new one for each repeat.
    sample_sizes : sequence of int
        The numbers of rows, or of a dynamic truth's replicates.
    estimators : mapping
        By name: an estimator of this package, or any scikit-learn covariance estimator. All see the same data. A static
        estimator sees each replicate of a dynamic truth as one long row.
    n_repeats : int, default=10
        The runs of each combination.
    random_state : int, default=0
        The seed. A run's data depend on it, the truth's name, the size and the repeat alone.
    n_jobs : int or None, default=None
        As in joblib. Inside `joblib.parallel_config(backend="dask")` the runs go to the cluster.
    checkpoint : str, path or None, default=None
        A file to which each finished run is added. The same call then resumes, and a larger study extends it.
    verbose : int, default=0
        Show progress from the start.

    Returns
    -------
    DataFrame
        A row for each run: `truth`, `n`, `estimator`, `repeat`, `kl`, the measures of `metrics.edge_recovery`,
        `transition_kl` (of a stationary process), `alpha`, `seconds`, the first `warning`, and the `error` of a run
        that failed.

    Examples
    --------
    >>> from sparseggm import SparseGGM
    >>> from sparseggm.simulate import ground_truth, named_graph
    >>> chain = ground_truth(named_graph("chain", 6), r=0.6, random_state=0)
    >>> study({"chain": chain}, [50, 500], {"default": SparseGGM()}, n_repeats=3).shape[0]
    6
    """
    if not all(isinstance(part, Mapping) and part for part in (truths, estimators)):
        raise ValueError("truths and estimators must be dictionaries, by name, and not empty.")
    sizes = np.atleast_1d(sample_sizes).tolist()
    if not sizes or not all(isinstance(count, int | np.integer) and count > 0 for count in [*sizes, n_repeats]):
        raise ValueError("The sample sizes and the number of repeats must be positive whole numbers.")
    if not isinstance(random_state, int | np.integer) or random_state < 0:
        raise ValueError(f"random_state must be a non-negative whole number, not {random_state!r}.")
    trials = [
        Trial(truth, truths[truth], n, estimator, estimators[estimator], repeat, int(random_state))
        for truth, n, estimator, repeat in product(truths, sizes, estimators, range(n_repeats))
    ]
    journal = None if checkpoint is None else Journal(Path(checkpoint))
    rows = [journal and journal.find(trial) for trial in trials]
    pending = [number for number, row in enumerate(rows) if row is None]
    finished = Parallel(n_jobs=n_jobs, return_as="generator_unordered")(
        delayed(_run)(number, trials[number]) for number in pending
    )
    for number, row in progress(finished, "study", verbose, len(pending)):
        rows[number] = row
        if journal is not None:
            journal.add(trials[number], row)
    return pd.DataFrame(rows, columns=COLUMNS)


def _run(number: int, trial: Trial) -> tuple[int, dict[str, Any]]:
    return number, trial.run()


def summarize_study(results: pd.DataFrame, measures: Sequence[str] = ("kl", "f1", "seconds")) -> pd.DataFrame:
    """Average a study over its repeats.

    Parameters
    ----------
    results : DataFrame
        From `study`.
    measures : sequence of str, default=("kl", "f1", "seconds")
        Its columns to average.

    Returns
    -------
    DataFrame
        For each truth, sample size and estimator: each measure's mean, its standard error (as in `kl_se`), and the
        number of runs that `failed`.

    Examples
    --------
    >>> from sparseggm import SparseGGM
    >>> from sparseggm.simulate import ground_truth, named_graph
    >>> chain = ground_truth(named_graph("chain", 6), r=0.6, random_state=0)
    >>> results = study({"chain": chain}, [50], {"default": SparseGGM()}, n_repeats=3)
    >>> summarize_study(results, ["kl"]).columns.tolist()
    ['kl', 'kl_se', 'failed']
    """
    groups = results.groupby(["truth", "n", "estimator"], sort=False)
    columns = {
        f"{measure}{suffix}": (measure, how) for measure in measures for suffix, how in [("", "mean"), ("_se", "sem")]
    }
    return groups.agg(**columns, failed=("error", "count"))
