"""Labels and parameters as JSON, with their arrays kept aside. Decoding builds only the types listed here."""

import dataclasses
import datetime
import inspect
import warnings
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from sparseggm import penalties, structures
from sparseggm.core.pattern import Listed
from sparseggm.data.covariates import Indicator
from sparseggm.linalg.band import Array
from sparseggm.structures.base import Combined

_CLASSES: dict[str, Any] = {
    name: getattr(module, name) for module in (structures, penalties) for name in module.__all__ if name != "EFFECTS"
}
_CLASSES |= {"Combined": Combined, "Indicator": Indicator}


@dataclasses.dataclass(frozen=True)
class Unsaved:
    """Stands for a parameter that was code. The fit is whole, but a refit needs the parameter again."""

    description: str

    def __call__(self, *_: Any) -> NoReturn:
        raise ValueError(f"The saved model does not hold {self.description}. Set that parameter again before fitting.")

    split = get_n_splits = __call__


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """JSON for `value`. Anything but a string, a finite number, None or a list is {"type": ..., "value": ...}."""

    def tagged(kind: str, content: Any) -> dict[str, Any]:
        return {"type": kind, "value": encode(content, arrays)}

    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    match value:
        case float() if not np.isfinite(value):
            return tagged("float", str(value))
        case None | bool() | int() | float() | str():
            return value
        case list() | range():
            return [encode(each, arrays) for each in value]
        case Listed():
            return tagged("listed", list(value))
        case tuple():
            return tagged("tuple", list(value))
        case dict():
            return tagged("dict", [[key, each] for key, each in value.items()])
        case np.ndarray() if value.dtype.kind in "biuf":
            arrays[key := f"array_{len(arrays)}"] = value
            return tagged("array", key)
        case np.ndarray() | pd.Index() | pd.Series() | set():
            return encode(list(value), arrays)
        case pd.DataFrame():
            return tagged("frame", [value.to_numpy(), value.index, value.columns])
        case datetime.datetime() | np.datetime64():
            return tagged("timestamp", pd.Timestamp(value).isoformat())
        case datetime.date():
            return tagged("date", value.isoformat())
        case datetime.time():
            return tagged("time", value.isoformat())
        case datetime.timedelta() | np.timedelta64():
            return tagged("timedelta", pd.Timedelta(value).isoformat())
        case pd.Period():
            return tagged("period", [str(value), value.freqstr])
        case Unsaved():
            return tagged("unsaved", value.description)
    # Every fit imports this file, and few need these libraries.
    import networkx as nx

    name = type(value).__name__
    if isinstance(value, nx.Graph):
        return tagged("graph", [list(value), list(value.edges())])
    if sparse.issparse(value):
        matrix = sparse.coo_array(value)
        return tagged("sparse", [matrix.data, matrix.row, matrix.col, matrix.shape])
    if _CLASSES.get(name) is type(value) and dataclasses.is_dataclass(value):
        return tagged(
            name, {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
        )
    if _splitters().get(name) is type(value):
        keys = inspect.signature(type(value)).parameters
        if all(hasattr(value, key) for key in keys):
            return tagged(name, {key: getattr(value, key) for key in keys})
    description = getattr(value, "__name__", name)
    warnings.warn(
        f"{description} cannot be saved without pickle. The fit is saved whole; set it again to refit.", stacklevel=2
    )
    return tagged("unsaved", description)


def decode(encoded: Any, arrays: Any) -> Any:
    if isinstance(encoded, list):
        return [decode(each, arrays) for each in encoded]
    if not isinstance(encoded, dict):
        return encoded
    kind, value = encoded["type"], decode(encoded["value"], arrays)
    if kind == "array":
        return arrays[value]
    return _DECODERS[kind](value) if kind in _DECODERS else (_CLASSES.get(kind) or _splitters()[kind])(**value)


def _splitters() -> dict[str, Any]:
    from sklearn import model_selection

    kinds = vars(model_selection).items()
    return {name: kind for name, kind in kinds if inspect.isclass(kind) and hasattr(kind, "get_n_splits")}


def _graph(parts: list[Any]) -> Any:
    import networkx as nx

    graph = nx.empty_graph(parts[0])
    graph.add_edges_from(parts[1])
    return graph


_DECODERS: dict[str, Any] = {
    "float": float,
    "tuple": tuple,
    "listed": lambda parts: Listed(*parts),
    "dict": dict,
    "frame": lambda parts: pd.DataFrame(*parts),
    "graph": _graph,
    "sparse": lambda parts: sparse.csr_array((parts[0], (parts[1], parts[2])), shape=parts[3]),
    "timestamp": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": pd.Timedelta,
    "period": lambda parts: pd.Period(*parts),
    "unsaved": Unsaved,
}
