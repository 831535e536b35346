"""The copy of a user's estimator that a test works with."""

from typing import Any

from sklearn.base import clone

from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.static import SparseGGM


def unfitted(estimator: Any) -> GraphicalModel:
    if not isinstance(estimator, GraphicalModel | None):
        raise ValueError(f"estimator must be one of sparseggm's, such as SparseGGM(), not {estimator!r}.")
    return SparseGGM() if estimator is None else clone(estimator)


def for_resampling(estimator: Any, random_state: Any, n_jobs: int | None) -> GraphicalModel:
    """With this seed and these workers, and no intervals of its own."""
    model = unfitted(estimator)
    n_jobs = model.n_jobs if n_jobs is None else n_jobs
    return model.set_params(intervals=None, random_state=random_state, n_jobs=n_jobs)
