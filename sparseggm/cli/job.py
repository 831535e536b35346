"""From the command line's options to a table and an estimator."""

import warnings
from collections.abc import Hashable, Sequence
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.data.suspects import SuspectColumnWarning, suspect_columns
from sparseggm.data.tables import numbers
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.dynamic import DynamicGGM
from sparseggm.estimators.joint import JointGGM
from sparseggm.estimators.static import SparseGGM
from sparseggm.estimators.var import GraphicalVAR
from sparseggm.io import read_pairs, read_table, read_ties
from sparseggm.io.samples import find_column
from sparseggm.penalties import Fused, Group, LowRank
from sparseggm.runtime.progress import Stage
from sparseggm.structures import KnownEdges, KnownZeros, Lag, Tied

_READING = ("samples", "transpose", "sheet", "header", "decimal", "missing", "not_missing", "encoding")
_PENALTIES: dict[str, Any] = {
    "fused": Fused,
    "shift": lambda strength: Fused(strength, "network"),
    "group": Group,
    "hidden": LowRank,
}


def prepare(
    options: dict[str, Any], is_matrix: bool = False, apart: Sequence[str] = ()
) -> tuple[pd.DataFrame, Any, list[str]]:
    """The table to fit, its estimator, and notes on how the file was read.

    The options in `apart` name columns that the table keeps, under `attrs["apart"]`, and the estimator never sees.
    """
    options = dict(options)
    if options["alpha"] is not None and options["criterion"] and not options["penalty"] and not options["group"]:
        raise ValueError("Give --alpha or --criterion, not both.")
    wanted = {role: options.pop(role) for role in ("segment", "replicate", "batch", "group", *apart) if role in options}
    labels = [*_split(options["time"]), *filter(None, wanted.values())]
    reading = {key: options.pop(key) for key in _READING}
    with Stage("reading", options["verbose"] or 0):
        table = read_table(options.pop("file"), labels=labels, covariates=_split(options["covariates"]), **reading)
    notes = table.attrs["notes"]
    if is_matrix:
        if (
            labels
            or options["covariates"]
            or any(options.get(key) is not None for key in ("order", "likelihood"))
            or options.get("var")
        ):
            raise ValueError("--covariance takes the matrix of one static table, with no times, groups or covariates.")
        table = _square(table)

    named = {
        key: [find_column(table.columns, name) for name in _split(options.pop(key), table.columns)]
        for key in ("time", "covariates", "columns", "drop", "keep")
    }
    roles: dict[str, Any] = {role: find_column(table.columns, name) for role, name in wanted.items() if name}
    others = [*named["time"], *roles.values(), *named["covariates"]]
    candidates = named["columns"] or list(table.columns)
    variables = [name for name in dict.fromkeys(candidates) if name not in others + named["drop"]]
    if is_matrix:
        return table.loc[variables, variables], _estimator({}, [], variables, options), notes
    _refuse_labels(table[[name for name in variables if name not in named["keep"] + named["columns"]]])
    warnings.simplefilter("ignore", SuspectColumnWarning)
    table = table[list(dict.fromkeys(others)) + variables]
    table.attrs["apart"] = [roles.pop(role, None) for role in apart]
    if named["time"]:
        roles["time"] = named["time"] if len(named["time"]) > 1 else named["time"][0]
    return table, _estimator(roles, named["covariates"], variables, options), notes


def _square(table: pd.DataFrame) -> pd.DataFrame:
    """With its rows named like its columns, and whole if only one triangle was given."""
    if table.shape[1] == len(table) + 1:
        table = table.set_index(table.columns[0])
    if table.shape[1] != len(table):
        raise ValueError(f"--covariance needs a square matrix, not {len(table)} rows of {table.shape[1]} columns.")
    if set(names := table.index.map(str)) == set(table.columns.map(str)):
        table = table.iloc[names.get_indexer(table.columns.map(str))]
    table = pd.DataFrame(numbers(table), table.columns, table.columns)
    return table.fillna(table.T)


def _split(values: Sequence[str], columns: Any = ()) -> list[str]:
    """Names given one to an option or separated by commas; a name may itself hold a comma."""
    return [name for value in values for name in ([value] if value in columns else filter(None, value.split(",")))]


def _refuse_labels(variables: pd.DataFrame) -> None:
    numeric = variables.select_dtypes("number")
    if suspects := suspect_columns(list(numeric.columns), numeric.to_numpy(dtype=float, na_value=np.nan)):
        listed = ",".join(map(str, suspects))
        raise ValueError(
            f"{', '.join(map(repr, suspects))}: time or identifier, by the look of it. "
            f"Give its role with --time, --replicate or --batch, leave it out with --drop {listed}, "
            f"or fit it with --keep {listed}."
        )


def _estimator(
    roles: dict[str, Any], covariates: list[Hashable], variables: list[Hashable], options: dict[str, Any]
) -> GraphicalModel:
    readers: Any = {"zeros": (KnownZeros, read_pairs), "edges": (KnownEdges, read_pairs), "ties": (Tied, read_ties)}
    parts = [kind(read(path, variables)) for key, (kind, read) in readers.items() if (path := options.pop(key))]
    penalty, strength, lags = options.pop("penalty"), options.pop("strength"), options.pop("lags", ())
    penalty = penalty or ("fused" if "group" in roles else None)
    if strength is not None and penalty is None:
        raise ValueError("--strength needs --penalty.")
    if lags and options.get("order") not in (None, len(lags) - 1):
        raise ValueError(f"--order {options['order']} needs {options['order'] + 1} --lag options, from lag 0, or none.")
    options |= roles | {"covariates": covariates or None, "structure": reduce(and_, parts) if parts else None}
    options |= {
        "penalty": penalty and _PENALTIES[penalty](strength),
        "lags": [Lag.parse(text) for text in lags] or None,
    }
    is_var = options.pop("var", False)
    parameters = {key: value for key, value in options.items() if value is not None}

    is_dynamic = parameters.keys() & {"time", "time_format", "segment", "replicate", "order", "lags", "likelihood"}
    kind: Any = GraphicalVAR if is_var else JointGGM if "group" in roles else DynamicGGM if is_dynamic else SparseGGM
    if stray := parameters.keys() - kind().get_params().keys():
        flag = "--" + min(stray).removesuffix("s").replace("_", "-")
        clash = (
            "does not go with --var" if is_var else "does not go with --group" if "group" in roles else "needs --time"
        )
        raise ValueError(f"{flag} {clash}.")
    return kind(**parameters)
