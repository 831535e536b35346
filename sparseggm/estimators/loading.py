"""Turn a saved model back into its estimator."""

from os import PathLike

from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.dynamic import DynamicGGM
from sparseggm.estimators.joint import JointGGM
from sparseggm.estimators.static import SparseGGM
from sparseggm.estimators.storage import reading
from sparseggm.estimators.var import GraphicalVAR

_ESTIMATORS = {kind.__name__: kind for kind in (SparseGGM, DynamicGGM, GraphicalVAR, JointGGM)}


def load(path: str | PathLike[str]) -> GraphicalModel:
    """Read a model that `save` wrote, in this release or an earlier one. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    estimator
        Fitted, and with its parameters.

    Raises
    ------
    ValueError
        If the file is damaged, or comes from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     SparseGGM(0.1).fit([[0, 1], [1, 3], [2, 2]]).save(f"{folder}/model.npz")
    ...     load(f"{folder}/model.npz")
    SparseGGM(alpha=0.1)
    """
    with reading(path) as saved:
        model = _ESTIMATORS[saved.estimator](**saved.parameters)
        model._set_features(saved.features)
        model._adopt(saved.network)
    return model
