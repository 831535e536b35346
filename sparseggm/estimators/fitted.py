"""Everything that can be asked of a fitted estimator."""

from collections.abc import Hashable, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sparseggm.data.density import deviance, squared_distances
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.tables import Roles, as_pandas_or_array, is_matched_by_position, refuse_other_variables
from sparseggm.estimators.centrality import centrality
from sparseggm.estimators.network import Network
from sparseggm.estimators.storage import SavedModel
from sparseggm.estimators.summary import Summary, as_html, summarise
from sparseggm.linalg.band import Array
from sparseggm.runtime.seeds import generator


class FittedModel(BaseEstimator):
    """The results, all read from one `Network`."""

    _network: Network
    missing: str
    random_state: Any

    def _read(self, X: Any, known: Layout | None) -> Observations:
        """The rows of X, for a fit or, with the `known` layout, for a fitted model."""
        raise NotImplementedError

    def _read_new(self, X: Any) -> Observations:
        """The rows of X for the fitted model. Where both name their columns, the names decide."""
        X, known = as_pandas_or_array(X, self._roles.columns), self.network_.layout
        if isinstance(X, pd.DataFrame) and not self._roles.columns:
            names = list(X.columns)
            if not is_matched_by_position(names, known.variables):
                refuse_other_variables(names, known.variables)
        return self._read(X, known)

    @property
    def _roles(self) -> Roles:
        return Roles.of(vars(self))

    def _set_features(self, columns: Sequence[Hashable]) -> None:
        self.n_features_in_ = len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = np.array(columns, dtype=object)

    def _adopt(self, network: Network) -> None:
        """Set the fitted attributes that are cheap. Matrices are properties, built when first asked for."""
        self._network, solution = network, network.solution
        self.alpha_, self.strength_ = network.facts.alpha, network.facts.strength
        self.dual_gap_, self.converged_ = solution.gap, solution.converged
        self.n_iter_, self.df_ = solution.n_iter, solution.df
        self.__dict__.pop("path_", None)
        if network.path:
            self.path_ = pd.DataFrame(network.path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = self.missing == "fit", True
        return tags

    @property
    def network_(self) -> Network:
        """The whole fit, as the plots, the report and `save` read it."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._network

    @property
    def location_(self) -> Array:
        return self.network_.location

    @property
    def precision_(self) -> Array:
        return self.network_.precision

    @property
    def covariance_(self) -> Array:
        return self.network_.covariance

    @property
    def partial_correlation_(self) -> Array:
        return self.network_.partial_correlation

    @property
    def sparse_precision_(self) -> Any:
        """`precision_` as a SciPy sparse matrix. Where `low_rank_` is not zero, its sparse part."""
        return self.network_.sparse_part.sparse_precision()

    @property
    def low_rank_(self) -> Array:
        """L in `precision_ = sparse_precision_ - L`: what hidden variables, and the times beyond a series, take."""
        return self.sparse_precision_.toarray() - self.precision_

    @property
    def weights_(self) -> Array:
        """The weights that chose the edges, on the penalised scale. Infinity marks a cell held at zero."""
        return self.network_.weights

    @property
    def discounted_(self) -> pd.DataFrame:
        found = self.network_.facts.screening
        rows = [(row, name, "bad row" if name is None else "wild cell") for row, name in found.outliers]
        rows = rows * found.is_applied + [(None, name, "skewed column") for name in found.skewed]
        return pd.DataFrame(rows, columns=["row", "column", "reason"], dtype=object)

    def edges(self, expand: bool = False) -> pd.DataFrame:
        """The edges, strongest first.

        Parameters
        ----------
        expand : bool, default=False
            List a tied edge once for each of its cells, and not once in all.

        Returns
        -------
        DataFrame
            With `source`, `target`, `partial_correlation` and `precision`; `lag` and `time` for a time course, whose
            earlier node is the source, and its lagged coefficient as `effect`, on the standardised scale; `group` for
            several groups; `tied_pairs` where one row stands for several; and any intervals.
        """
        return self.network_.edges(expand)

    def centrality(self, groups: Any = None, paths: bool | None = None) -> pd.DataFrame:
        """How central each variable is. An edge weighs its partial correlation, and its length is 1 over that size.

        Parameters
        ----------
        groups : mapping or None, default=None
            Groups of variables, such as a questionnaire's scales: from each name to its variables, or the reverse.
        paths : bool or None, default=None
            Whether to find the shortest paths, without which `closeness` and `betweenness` are NaN. None does so
            until a connected part has about 500 variables and 1,000 edges.

        Returns
        -------
        DataFrame
            A row for each `variable`, and for each `group` or `time` that has a network of its own. From the edges
            within a time: `degree`, `strength`, `expected_influence` (strength with signs), `closeness`, `betweenness`
            and, with `groups`, `bridge_strength` to the other groups. From lagged edges between different variables:
            `in_strength` and `out_strength`. From all edges: `predictability`, the model's R², and `community`,
            counted from 1 for the largest, with 0 for a variable that has no edge to another.
        """
        return centrality(self.network_, groups, paths)

    def to_networkx(self) -> Any:
        """The network as a graph of the variables.

        Returns
        -------
        networkx.Graph
            With the columns of `edges` as attributes, and |partial correlation| as `weight`. It is a `MultiDiGraph`
            for a time course, and a `MultiGraph` for groups.
        """
        return self.network_.to_networkx()

    def summary(self) -> Summary:
        """What was read, what was done to it, what came out, and how far to trust it.

        Returns
        -------
        str
        """
        return summarise(self.network_)

    def score(self, X: Any, y: None = None) -> float:
        """The mean log-likelihood of the samples or replicates in X.

        Parameters
        ----------
        X : DataFrame or array-like
            As for `fit`. Missing values are left out of the density.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        network, data = self.network_.matched(self._read_new(X))
        return -deviance(network.solution, network.centring, data) / 2 / data.n_replicates

    def mahalanobis(self, X: Any) -> Array:
        """The squared Mahalanobis distance of each sample or replicate from its fitted mean, as in scikit-learn.

        Parameters
        ----------
        X : DataFrame or array-like
            As for `fit`. A distance covers the values that were observed, after any transform of the margins.

        Returns
        -------
        ndarray of shape (samples,) or (replicates,)
            Rows in their own order, and the replicates of a table in the order of their batches and labels. Under the
            model each is χ², with a degree of freedom for each observed value.
        """
        given = self._read_new(X)
        network, data = self.network_.matched(given)
        distances = squared_distances(network.solution, network.centring, data)
        # The joint likelihood makes a replicate of each segment, and those of one replicate add up.
        sources = np.maximum.reduceat(data.source, data.first_rows[:-1])
        return np.bincount(given.replicate[np.argsort(given.source)][sources], distances)

    def get_precision(self) -> Array:
        """The precision matrix, by scikit-learn's name for it.

        Returns
        -------
        ndarray
            `precision_`.
        """
        return self.precision_

    def error_norm(self, comp_cov: Any, norm: str = "frobenius", scaling: bool = True, squared: bool = True) -> float:
        """The distance of `covariance_` from another covariance matrix, as in scikit-learn.

        Parameters
        ----------
        comp_cov : DataFrame or array-like
            Of the shape of `covariance_`. A DataFrame whose columns are the variables is matched by their names.
        norm : {"frobenius", "spectral"}, default="frobenius"
            The norm of the difference.
        scaling : bool, default=True
            Divide the squared norm by the side of the matrix.
        squared : bool, default=True
            Return the squared norm, and not its root.

        Returns
        -------
        float
        """
        if norm not in ("frobenius", "spectral"):
            raise ValueError(f"norm must be 'frobenius' or 'spectral', not {norm!r}.")
        other, names = as_pandas_or_array(comp_cov), list(self.network_.layout.variables)
        if np.shape(other) != self.covariance_.shape:
            raise ValueError(f"comp_cov must have the shape {self.covariance_.shape}, not {np.shape(other)}.")
        if isinstance(other, pd.DataFrame) and len(other) == len(names) and set(other.columns) == set(names):
            order = other.columns.get_indexer(names)
            other = other.iloc[order, order]
        error = np.asarray(other, dtype=float) - self.covariance_
        square = np.linalg.norm(error, 2 if norm == "spectral" else "fro") ** 2 / (len(error) if scaling else 1)
        return float(square if squared else np.sqrt(square))

    def impute(self, X: Any) -> tuple[Any, Any]:
        """Replace each missing value by its conditional mean.

        Parameters
        ----------
        X : DataFrame or array-like
            As for `fit`.

        Returns
        -------
        filled, standard_errors : DataFrame or ndarray
            Both like X, and pandas DataFrames if X is an Arrow table or a Polars frame. An observed value stays as it
            is, with a standard error of 0.
        """
        X, n_variables = as_pandas_or_array(X, self._roles.columns), len(self.network_.layout.variables)
        is_matrix = not isinstance(X, pd.DataFrame) and np.ndim(X) == 2
        if is_matrix and self._roles.columns and np.shape(X)[1] > n_variables:  # Some columns hold the roles.
            filled, errors = self.impute(pd.DataFrame(X))
            return filled.to_numpy(), errors.to_numpy()
        network, data = self.network_.matched(self._read_new(X))
        means, above, below = network.fill(data, [0, 1, -1])
        missing, rows = np.isnan(data.values), np.argsort(data.source, kind="stable")[np.sum(data.source < 0) :]
        results = np.where(missing, means, data.values)[rows], np.where(missing, (above - below) / 2, 0.0)[rows]
        if not isinstance(X, pd.DataFrame):
            return results[0].reshape(np.shape(X)), results[1].reshape(np.shape(X))
        tables = X.copy(), X.copy()
        names = list(network.layout.variables) if set(network.layout.variables) <= set(X.columns) else X.columns
        for table, values in zip(tables, results, strict=True):
            table[names] = values.reshape(len(X), -1)
        return tables

    def _draw(self, n: int, random_state: Any) -> Array:
        return self.network_.draw(n, generator(self.random_state if random_state is None else random_state))

    @property
    def _repr_html_(self) -> Any:
        """In a notebook: the summary and the strongest edges once fitted, and scikit-learn's diagram before."""
        return (lambda: as_html(self.network_)) if self.__sklearn_is_fitted__() else super()._repr_html_

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**kwargs)
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model, without pickle, for `sparseggm.load`.

        Parameters
        ----------
        path : str or path
            Any earlier file there stays whole until the new one is.
        """
        network = self.network_
        # A user's subclass is saved as the estimator that it extends.
        kind: Any = next(each for each in type(self).__mro__ if each.__module__.startswith(f"{__package__}."))
        parameters = {name: getattr(self, name) for name in kind().get_params()}
        features = list(getattr(self, "feature_names_in_", range(self.n_features_in_)))
        SavedModel(kind.__name__, parameters, features, network).write(path)
