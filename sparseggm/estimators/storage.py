"""The file of a fitted model. docs/files.md describes the format; a change to it needs a new version."""

import json
import zipfile
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any

import numpy as np

from sparseggm import __version__
from sparseggm.core.pattern import Listed, Pattern
from sparseggm.core.solution import Solution
from sparseggm.core.var import VarSolution
from sparseggm.data.centring import Centring, Levels, Trend
from sparseggm.data.margins import LogRatios, NormalScores
from sparseggm.data.observations import Layout
from sparseggm.data.screening import Screening
from sparseggm.estimators.chain import ChainNetwork
from sparseggm.estimators.encoding import decode, encode
from sparseggm.estimators.facts import Facts
from sparseggm.estimators.integrity import check_network
from sparseggm.estimators.migrations import MIGRATIONS
from sparseggm.estimators.network import GroupNetwork, Network
from sparseggm.estimators.stationary import StationaryNetwork, VarNetwork
from sparseggm.linalg.band import Band, Toeplitz
from sparseggm.runtime.files import replacing
from sparseggm.runtime.memory import TooLargeError, require_memory
from sparseggm.selection.replication import Replication
from sparseggm.selection.significance import EdgeTests
from sparseggm.selection.uncertainty import Uncertainty

FORMAT_VERSION = 2
_NETWORKS = {kind.__name__: kind for kind in (Network, GroupNetwork, ChainNetwork, StationaryNetwork, VarNetwork)}
# Spelled out, so that a new field of a class cannot change the format unnoticed.
_FIELDS = {
    Band: "n_variables n_times order",
    Pattern: "weights ties",
    Solution: "cells values alpha objective gap loss norm converged n_iter solver low_rank classes",
    Centring: "center location scale slopes noise deviations",
    Trend: "origin slopes ridges",
    Levels: "covariance n",
    NormalScores: "knots scores",
    LogRatios: "floors",
    Layout: "variables times groups batches covariates is_labelled time_columns step time_format segment_format",
    Uncertainty: "method level lower upper frequency",
    EdgeTests: "method level n_tests widening fdr lower upper p_value q_value",
    Replication: "parts estimates replication_p heterogeneity_p replicated",
}
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError),
    *(LookupError, TypeError, ValueError, RuntimeError, AttributeError, ArithmeticError),
)


class NewerFormatError(ValueError):
    """The file comes from a later release."""


@dataclass(frozen=True)
class SavedModel:
    """`features` are the columns that the estimator was fitted on."""

    estimator: str
    parameters: dict[str, Any]
    features: list[Hashable]
    network: Network

    def write(self, path: str | PathLike[str]) -> None:
        content = {"estimator": self.estimator, "parameters": self.parameters, "features": self.features}
        arrays: dict[str, Any] = {}
        header = {"format": "sparseggm", "version": FORMAT_VERSION, "written_by": __version__}
        header |= {key: encode(value, arrays) for key, value in (content | _content(self.network)).items()}
        with replacing(path) as (draft,), draft.open("wb") as file:
            np.savez_compressed(file, header=np.frombuffer(json.dumps(header).encode(), dtype=np.uint8), **arrays)


@contextmanager
def reading(path: str | PathLike[str]) -> Iterator[SavedModel]:
    """Yield the file's model. Whatever goes wrong with it in the block is reported as damage to the file."""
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
                content = {key: decode(value, arrays) for key, value in header.items()}
            for version in range(content["version"], FORMAT_VERSION):
                MIGRATIONS[version](content)
            check_network(network := _network(content))
            yield SavedModel(content["estimator"], content["parameters"], content["features"], network)
        except (NewerFormatError, TooLargeError):
            raise
        except _DAMAGE as error:
            reason = f"{type(error).__name__}: {error}"
            raise ValueError(f"{path} is damaged, or is not a sparseggm model ({reason}).") from None


def _content(network: Network) -> dict[str, Any]:
    parts = ("band", "solution", "centring", "layout", "declared", "penalised", "uncertainty", "tests", "replication")
    return {name: _fields(getattr(network, name)) for name in parts} | {
        "network": type(network).__name__,
        "transform": _fields(network.centring.transform),
        "trend": _fields(network.centring.trend),
        "levels": _fields(network.centring.levels),
        "facts": asdict(network.facts),
        "path": network.path,
    }


def _fields(part: Any) -> dict[str, Any] | None:
    names = next((names for kind, names in _FIELDS.items() if isinstance(part, kind)), None)
    return None if names is None else {name: getattr(part, name) for name in names.split()}


def _network(content: dict[str, Any]) -> Network:
    kind = _NETWORKS[content["network"]]
    band = (Toeplitz if issubclass(kind, StationaryNetwork) else Band)(**content["band"])
    require_memory(4 * band.size, "The saved model")
    declared, penalised = (Pattern(band, **content[key]) for key in ("declared", "penalised"))
    solution = (VarSolution if kind.has_effects else Solution)(pattern=penalised, **content["solution"])
    weights = None if isinstance(penalised.weights, Listed) else penalised.weights
    _check_shapes(solution, [declared.weights, declared.ties, weights, penalised.ties])
    transform = LogRatios if content["facts"]["margins"] == "clr" else NormalScores
    kinds = {"transform": transform, "trend": Trend, "levels": Levels}
    parts: dict[str, Any] = {name: content[name] and part(**content[name]) for name, part in kinds.items()}
    return kind(
        solution,
        Centring(**content["centring"], **parts),
        Layout(**content["layout"]),
        declared,
        penalised,
        Facts(**content["facts"] | {"screening": Screening(**content["facts"]["screening"])}),
        content["path"],
        content["uncertainty"] and Uncertainty(**content["uncertainty"]),
        EdgeTests(**content["tests"]) if content.get("tests") else None,
        Replication(**content["replication"]) if content.get("replication") else None,
    )


def _check_shapes(solution: Solution, strips: list[Any]) -> None:
    band, cells = solution.band, solution.cells
    consistent = cells.shape == solution.values.shape and cells.min() >= 0 and cells.max() < band.n_cells
    if not (
        consistent
        and all(each is None or each.shape == band.shape for each in strips)
        and (solution.diagonal > 0).all()
    ):
        raise ValueError("its arrays do not fit together")
