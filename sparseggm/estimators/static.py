"""The network of one table of independent samples."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from sparseggm.data.compositions import CompositionDesign
from sparseggm.data.design import Design
from sparseggm.data.margins import MARGINS
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.streaming import is_streamed, mean_and_covariance
from sparseggm.data.tables import is_anndata, read_rows, refuse_infinities
from sparseggm.estimators.base import ConvexModel
from sparseggm.estimators.parameters import COLUMN, NONE, estimator, one_of, parameter
from sparseggm.estimators.words import count
from sparseggm.selection.fitter import SHRINKAGES


@estimator
class SparseGGM(ConvexModel):
    """A sparse Gaussian graphical model, whose penalty is chosen from the data unless it is given.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Friedman, Hastie and Tibshirani (2008). Sparse inverse covariance estimation with the graphical lasso.
    Biostatistics 9, 432-441.

    Fan, Feng and Wu (2009). Network exploration via the adaptive LASSO and SCAD penalties. Annals of Applied
    Statistics 3, 521-541.

    Foygel and Drton (2010). Extended Bayesian information criteria for Gaussian graphical models. NIPS 23.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> chain = pd.DataFrame(rng.standard_normal((500, 3)).cumsum(axis=1), columns=["a", "b", "c"])
    >>> SparseGGM().fit(chain).edges()[["source", "target"]].to_numpy().tolist()
    [['b', 'c'], ['a', 'b']]
    """

    batch: Hashable | None = parameter(
        None, COLUMN | NONE, "A column of labels. Each batch is centred on its own means."
    )
    margins: str = parameter(
        "gaussian",
        one_of(*MARGINS),
        '"nonparanormal", "spearman" and "kendall" assume only that some increasing transform makes each variable '
        'Gaussian. "polychoric" is for ordinal, binary and mixed columns, and "clr" for parts of a whole. The matrices '
        "then describe the latent variables.",
    )
    shrinkage: str = parameter(
        "lasso",
        one_of(*SHRINKAGES, "elastic"),
        'The shape of the penalty. SCAD and MCP are concave. "elastic" is for prediction alone: a lasso and a ridge, '
        "both chosen by cross-validation.",
    )

    def fit_covariance(self, covariance: Any, n: float) -> Self:
        """Fit to a covariance matrix.

        Parameters
        ----------
        covariance : DataFrame or array-like of shape (p, p)
            A DataFrame lends its names.
        n : float
            The number of samples behind it.

        Returns
        -------
        self
        """
        return self._fit_covariance(covariance, n)

    def sample(self, n: int = 1, random_state: Any = None) -> Any:
        """Draw from the fitted distribution.

        Parameters
        ----------
        n : int, default=1
            The number of rows.
        random_state : int, Generator or None, default=None
            None is the estimator's own.

        Returns
        -------
        DataFrame or ndarray of shape (n, p)
            A DataFrame if the data had names.
        """
        rows, names = self._draw(n, random_state).reshape(n, -1), list(self.network_.layout.variables)
        return pd.DataFrame(rows, columns=names) if hasattr(self, "feature_names_in_") else rows

    def _fit(self, X: Any, groups: Any, started: float) -> None:
        matrix, names = (X.X, X.var_names) if is_anndata(X) else (X, None)
        if groups is not None or self._needs_rows or not is_streamed(matrix):
            return super()._fit(X, groups, started)
        means, covariance = mean_and_covariance(matrix)
        table = covariance if names is None else pd.DataFrame(covariance, names, names, copy=False)
        self._fit_covariance(table, matrix.shape[0], means=means)

    @property
    def _needs_rows(self) -> bool:
        """Whether the fit needs more of the data than their means and covariance."""
        is_resampled = self.criterion not in ("ebic", "bic", "aic", "icomp") or self.shrinkage == "elastic"
        is_adjusted = self._is_robust or self._roles.columns or self.margins != "gaussian"
        return bool(is_adjusted or is_resampled or self.intervals == "bootstrap")

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.shrinkage == "elastic" and not self._is_automatic:
            raise ValueError("shrinkage='elastic' chooses its own alpha.")

    def _design(self, layout: Layout, data: Observations | None) -> Design:
        pattern = self._declared().compile(len(layout.variables), layout.variables)
        if self.margins == "clr" and pattern.band.n_times > 1:
            raise ValueError("margins='clr' takes the parts of one whole, and so no Dynamic structure.")
        return (CompositionDesign if self.margins == "clr" else Design)(
            pattern, "time", bool(self.standardize), self.margins
        )

    def _describe(self, design: Design, layout: Layout) -> str:
        return "static"

    def _read(self, X: Any, known: Layout | None) -> Observations:
        if self._roles.columns or isinstance(X, pd.DataFrame):
            table = pd.DataFrame(X)
            if known is None:
                self._set_features(list(table.columns))
            data = read_rows(table, self._roles, known)
        else:
            values = validate_data(self, X, reset=known is None, dtype=np.float64, ensure_all_finite=False)
            refuse_infinities(values, names := tuple(range(values.shape[1])))
            data = Observations.of(values, Layout(names))
        n, p = data.values.shape
        if n < 1 + (known is None) or p == 0:
            raise ValueError(f"The data have {count(n, 'sample')} of {count(p, 'variable')}: too few.")
        return data
