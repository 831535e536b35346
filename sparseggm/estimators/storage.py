"""Save and load fitted models. docs/files.md describes the format; a change to it needs a new version."""

import json
import zipfile
import zlib
from os import PathLike
from typing import Any

import numpy as np

from sparseggm import __version__
from sparseggm.core.pattern import Pattern
from sparseggm.core.solution import Solution
from sparseggm.data.centring import Centring
from sparseggm.data.margins import NormalScores
from sparseggm.data.sample import Layout
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.dynamic import DynamicGGM
from sparseggm.estimators.encoding import decode, encode
from sparseggm.estimators.fitted import FittedModel
from sparseggm.estimators.joint import JointGGM
from sparseggm.estimators.network import Network
from sparseggm.estimators.static import SparseGGM
from sparseggm.linalg.band import Array, Band
from sparseggm.runtime.files import replacing
from sparseggm.runtime.memory import TooLargeError, require_memory
from sparseggm.selection.uncertainty import Uncertainty

FORMAT_VERSION = 1
_ESTIMATORS = {kind.__name__: kind for kind in (SparseGGM, DynamicGGM, JointGGM)}
# Spelled out, so that a new field of a class cannot change the format unnoticed.
_FIELDS = {
    Band: "n_variables n_times order",
    Pattern: "weights ties",
    Solution: "cells values alpha objective gap loss log_det norm converged n_iter solver low_rank classes",
    Centring: "center location scale slopes",
    NormalScores: "knots scores",
    Layout: "variables times batches covariates",
    Uncertainty: "method level lower upper frequency",
}


class NewerFormatError(ValueError):
    """The file comes from a later release."""


def save(model: FittedModel, path: str | PathLike[str]) -> None:
    network = model.network_
    name = next(name for name, kind in _ESTIMATORS.items() if isinstance(model, kind))
    content = {
        "estimator": name,
        "parameters": {key: getattr(model, key) for key in _ESTIMATORS[name]().get_params()},
        "features": list(getattr(model, "feature_names_in_", range(model.n_features_in_))),
        "band": _fields(network.band),
        "solution": _fields(network.solution),
        "centring": _fields(network.centring),
        "normal_scores": _fields(network.centring.normal_scores),
        "layout": _fields(network.layout),
        "declared": _fields(network.declared),
        "penalised": _fields(network.penalised),
        "uncertainty": _fields(network.uncertainty),
        "facts": network.facts,
        "path": network.path,
    }
    arrays: dict[str, Any] = {}
    header = {"format": "sparseggm", "version": FORMAT_VERSION, "written_by": __version__}
    header |= {key: encode(value, arrays) for key, value in content.items()}
    with replacing(path) as (draft,), draft.open("wb") as file:
        np.savez_compressed(file, header=np.frombuffer(json.dumps(header).encode(), dtype=np.uint8), **arrays)


def _fields(part: Any) -> dict[str, Any] | None:
    return None if part is None else {name: getattr(part, name) for name in _FIELDS[type(part)].split()}


def load(path: str | PathLike[str]) -> GraphicalModel:
    """Read a model that `save` wrote. Nothing in the file is run as code."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                require_memory(sum(part.file_size for part in archive.infolist()) / 4, f"The model in {path}")
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["format"] == "sparseggm" and header["version"] > FORMAT_VERSION:
                    raise NewerFormatError(
                        f"{path} has format version {header['version']}, "
                        f"from the newer sparseggm {header.get('written_by')}. "
                        f"This release reads up to version {FORMAT_VERSION}: upgrade sparseggm."
                    )
                return _build({key: decode(value, arrays) for key, value in header.items()})
        except (NewerFormatError, TooLargeError):
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            LookupError,
            TypeError,
            ValueError,
            RuntimeError,
            AttributeError,
        ) as error:
            raise ValueError(
                f"{path} is damaged, or is not a sparseggm model ({type(error).__name__}: {error})."
            ) from None


def _build(content: dict[str, Any]) -> GraphicalModel:
    model = _ESTIMATORS[content["estimator"]](**content["parameters"])
    band = Band(**content["band"])
    declared, penalised = (Pattern(band, **content[key]) for key in ("declared", "penalised"))
    solution = Solution(pattern=penalised, **content["solution"])
    _check_shapes(solution, [declared.weights, declared.ties, penalised.weights, penalised.ties])
    scores = content["normal_scores"] and NormalScores(**content["normal_scores"])
    centring = Centring(**content["centring"], normal_scores=scores)
    uncertainty = content["uncertainty"] and Uncertainty(**content["uncertainty"])
    layout = Layout(**content["layout"])
    model._set_features(content["features"])
    model._adopt(
        Network(
            solution, centring, layout, declared, penalised, model._axis, content["facts"], content["path"], uncertainty
        )
    )
    return model


def _check_shapes(solution: Solution, strips: list[Array | None]) -> None:
    band, cells = solution.pattern.band, solution.cells
    consistent = cells.shape == solution.values.shape and cells.min() >= 0 and cells.max() < band.n_cells
    if not (
        consistent
        and all(each is None or each.shape == band.shape for each in strips)
        and (solution.diagonal > 0).all()
    ):
        raise ValueError("its arrays do not fit together")
