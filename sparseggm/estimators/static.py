"""The network of one table of independent samples."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from sparseggm.data.sample import Layout, Sample
from sparseggm.data.tables import Roles, code_batches, numbers, refuse_infinities, split_columns
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.summary import count
from sparseggm.linalg.band import Array
from sparseggm.penalties import Penalty
from sparseggm.structures import Structure


class SparseGGM(GraphicalModel):
    """A sparse Gaussian graphical model, whose penalty is chosen from the data unless it is given.

    Parameters
    ----------
    alpha
        A number fits that penalty. A sequence, or None for an automatic grid, is searched by `criterion`.
    batch
        A column of labels. Each batch is centred on its own means.
    budget
        The constraint Σ w_ij |Θ_ij| ≤ budget, in place of `alpha`.
    criterion
        "ebic", "bic", "aic", "icomp", "cv", "klcv", "stars", or a function to minimise. The function gets a
        fit with `log_likelihood`, `n`, `df`, `n_edges`, `precision` and `solution`.
    gamma
        EBIC's γ: by default 0.25 with a refit, and 0.5 without.
    cv
        A number of folds, or a scikit-learn splitter.
    adaptive
        Reweight the penalty from a pilot fit. "auto": when alpha is chosen on the automatic grid.
    refit
        Remove the penalty's shrinkage from the chosen edges. "auto": after an automatic adaptive search.
    shrinkage
        "lasso", or the concave "scad" and "mcp".
    penalty
        A second penalty from `sparseggm.penalties`, such as `LowRank()` for hidden variables.
    structure, weights, non_negative, constraints, solver, tol
        As in `sparseggm.solve`. Constraints are on the precision in the data's units.
    standardize
        Penalise on the correlation scale. Results are in the data's units either way.
    margins
        "gaussian", "nonparanormal", "spearman" or "kendall". The last three assume only that some
        increasing transform makes each variable Gaussian; their matrices describe the transformed variables.
    covariates
        Columns to regress out, numeric or categorical.
    missing
        "fit" handles missing values by EM; "error" refuses them.
    intervals, n_resamples, level
        "bootstrap" or "wald" adds intervals for the partial correlations to `edges()`.
    n_jobs, random_state, verbose
        For searches and the bootstrap, as in scikit-learn.

    Attributes
    ----------
    precision_, covariance_, partial_correlation_, location_
        In the data's units.
    alpha_, weights_, strength_
        The penalty that chose the edges, and the second penalty's strength.
    dual_gap_, converged_, n_iter_, df_
        The certificate of `precision_`, and its number of distinct non-zero parameters.
    path_
        After a search, a table with a row for each alpha.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> chain = pd.DataFrame(rng.standard_normal((500, 3)).cumsum(axis=1), columns=["a", "b", "c"])
    >>> SparseGGM().fit(chain).edges()[["source", "target"]].to_numpy().tolist()
    [['b', 'c'], ['a', 'b']]
    """

    def __init__(
        self,
        alpha: Any = None,
        *,
        batch: Hashable | None = None,
        budget: float | None = None,
        criterion: Any = "ebic",
        gamma: float | None = None,
        cv: Any = 5,
        adaptive: bool | str = "auto",
        refit: bool | str = "auto",
        shrinkage: str = "lasso",
        penalty: Penalty | None = None,
        structure: Structure | None = None,
        weights: Any = None,
        non_negative: bool = False,
        constraints: Any = None,
        standardize: bool = True,
        margins: str = "gaussian",
        covariates: Sequence[Hashable] | None = None,
        missing: str = "fit",
        intervals: str | None = None,
        n_resamples: int = 200,
        level: float = 0.95,
        solver: str = "auto",
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def fit_covariance(self, covariance: Any, n: float) -> Self:
        """Fit to a covariance matrix that came from n samples."""
        return self._fit_covariance(covariance, n)

    def sample(self, n: int = 1, random_state: Any = None) -> Any:
        """Draw n rows from the fitted distribution; a DataFrame if the data had names."""
        rows = self._draw(n, random_state).reshape(n, -1)
        return (
            pd.DataFrame(rows, columns=list(self.network_.layout.variables))
            if hasattr(self, "feature_names_in_")
            else rows
        )

    def _blocks(self, layout: Layout) -> tuple[Structure, str]:
        return Structure(), "static"

    def _read(self, X: Any, known: Layout | None) -> tuple[Sample, Array]:
        roles = Roles.of(batch=self.batch, covariates=self.covariates)
        labels, covariates = None, None
        if roles.columns or isinstance(X, pd.DataFrame):
            table = pd.DataFrame(X)
            validate_data(self, table, reset=known is None, skip_check_array=True)
            if roles.columns:
                labels, (table, covariates) = table.get(self.batch), split_columns(table, roles, known)
            values, names = numbers(table), tuple(table.columns)
        else:
            values = validate_data(self, X, reset=known is None, dtype=np.float64, ensure_all_finite=False)
            refuse_infinities(values, names := tuple(range(values.shape[1])))
        if len(values) < 1 + (known is None) or not names:
            raise ValueError(
                f"The data have {count(len(values), 'sample')} of {count(len(names), 'variable')}: too few."
            )
        batches, batch_labels = code_batches(labels, len(values), known)
        layout = Layout(names, (0,), batch_labels, () if covariates is None else tuple(covariates.columns))
        design = numbers(covariates)[:, None] if roles.covariates else None
        return Sample(values[:, None], layout, batches, design), np.indices((len(values), 1)).reshape(2, -1)
