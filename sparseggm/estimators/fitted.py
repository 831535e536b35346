"""Everything that can be asked of a fitted estimator."""

from collections.abc import Hashable, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sparseggm.data.missing import complete
from sparseggm.data.sample import Layout, Sample
from sparseggm.estimators.network import Network
from sparseggm.estimators.summary import Summary, as_html, summarise
from sparseggm.linalg.band import Array
from sparseggm.runtime.seeds import generator
from sparseggm.selection.task import held_out_loss


class FittedModel(BaseEstimator):
    """The results, all read from one `Network`."""

    _axis: str | None = None
    _network: Network
    missing: str
    random_state: Any

    def _read(self, X: Any, known: Layout | None) -> tuple[Sample, Array]:
        """The sample, and the replicate and time of each row of X: shape (2, rows)."""
        raise NotImplementedError

    def _set_features(self, columns: Sequence[Hashable]) -> None:
        self.n_features_in_ = len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = np.array(columns, dtype=object)

    def _adopt(self, network: Network) -> None:
        """Set the fitted attributes that are cheap. Matrices are properties, built when first asked for."""
        self._network, solution = network, network.solution
        self.alpha_, self.strength_ = network.facts["alpha"], network.facts["strength"]
        self.dual_gap_, self.converged_ = solution.gap, solution.converged
        self.n_iter_, self.df_ = solution.n_iter, solution.df
        location = network.centring.location
        means = (
            location[0]
            if len(location) == 1
            else np.nanmean(np.repeat(location, network.facts["sizes"], axis=0), axis=0)
        )
        self.location_ = np.broadcast_to(means, network.band.shape[:2]).flatten()
        self.__dict__.pop("path_", None)
        if network.path:
            self.path_ = pd.DataFrame(network.path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "fit"
        return tags

    @property
    def network_(self) -> Network:
        """The whole fit, as the plots, the report and `save` read it."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._network

    @property
    def precision_(self) -> Array:
        return self.network_.in_data_units.precision

    @property
    def covariance_(self) -> Array:
        return self.network_.in_data_units.covariance

    @property
    def partial_correlation_(self) -> Array:
        return self.network_.partial_correlation

    @property
    def sparse_precision_(self) -> Any:
        """`precision_` as a SciPy sparse matrix. With hidden variables, its sparse part."""
        return self.network_.in_data_units.sparse_precision()

    @property
    def low_rank_(self) -> Array:
        """L in `precision_ = sparse_precision_ - L`: zero without hidden variables."""
        return self.sparse_precision_.toarray() - self.precision_

    @property
    def weights_(self) -> Array:
        """The weights that chose the edges, on the penalised scale. Infinity marks a cell held at zero."""
        pattern = self.network_.penalised
        return pattern.band.to_dense(pattern.cell_weights, outside=np.inf).copy()

    def edges(self, expand: bool = False) -> pd.DataFrame:
        """The edges, strongest first. A tied edge is listed once, or with `expand` once for each of its cells."""
        return self.network_.edges(expand)

    def to_networkx(self) -> Any:
        """A graph of the variables, with the columns of `edges` as attributes and |partial correlation| as weight."""
        return self.network_.to_networkx()

    def summary(self) -> Summary:
        return summarise(self.network_)

    def _network_over(self, times: Any) -> Network:
        return self.network_.spanning(times) if self._axis == "time" else self.network_

    def score(self, X: Any, y: None = None) -> float:
        """The mean log-likelihood of the samples or replicates in X."""
        sample = self._read(X, self.network_.layout)[0]
        network = self._network_over(sample.layout.times)
        loss = held_out_loss(network.solution, network.centring, sample.cut_into(network.band.n_times))
        return -loss / 2 / (network.band.n_times if self._axis == "group" else 1)

    def impute(self, X: Any) -> tuple[Any, Any]:
        """X with each missing value replaced by its conditional mean, and the standard errors, 0 where observed."""
        given, (replicates, times) = self._read(X, self.network_.layout)
        network = self._network_over(given.layout.times)
        sample, centring = given.cut_into(network.band.n_times), network.centring
        completion = complete(network.band, network.solution.strips(), centring.residuals(sample))
        means, above, below = (
            centring.restore(completion.residuals + side * np.sqrt(completion.variances), sample).reshape(
                given.values.shape
            )
            for side in (0, 1, -1)
        )
        missing = np.isnan(given.values)
        filled, errors = np.where(missing, means, given.values), np.where(missing, (above - below) / 2, 0.0)
        if not isinstance(X, pd.DataFrame):
            return filled.reshape(np.shape(X)), errors.reshape(np.shape(X))
        tables = X.copy(), X.copy()
        names = list(network.layout.variables) if set(network.layout.variables) <= set(X.columns) else X.columns
        for table, cube in zip(tables, (filled, errors), strict=True):
            table[names] = cube[replicates, times]
        return tables

    def _draw(self, n: int, random_state: Any) -> Array:
        """Shape (n, times, variables): draws for an average batch, at covariates of zero."""
        network, (n_times, p, _) = self.network_, self.network_.band.shape
        noise = generator(self.random_state if random_state is None else random_state).standard_normal((n, n_times, p))
        draws = network.solution.factor().sample(noise) * network.centring.scale + self.location_.reshape(n_times, p)
        return draws if network.centring.normal_scores is None else network.centring.normal_scores.backward(draws)

    @property
    def _repr_html_(self) -> Any:
        """In a notebook: the summary and the strongest edges once fitted, and scikit-learn's diagram before."""
        return (lambda: as_html(self.network_)) if self.__sklearn_is_fitted__() else super()._repr_html_

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**kwargs)
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model, without pickle, for `sparseggm.load`."""
        from sparseggm.estimators.storage import save

        save(self, path)
