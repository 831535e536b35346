"""Read a study from a TOML file."""

import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import networkx as nx
import sklearn.covariance

from sparseggm.estimators.dynamic import DynamicGGM
from sparseggm.estimators.static import SparseGGM
from sparseggm.estimators.var import GraphicalVAR
from sparseggm.runtime.seeds import generator
from sparseggm.simulate import dynamic_truth, ground_truth, named_graph, var_truth
from sparseggm.structures import Dynamic, Lag
from sparseggm.studies.trial import Truth

_ESTIMATORS: dict[str, Any] = {"SparseGGM": SparseGGM, "DynamicGGM": DynamicGGM, "GraphicalVAR": GraphicalVAR}
_ESTIMATORS |= {
    name: getattr(sklearn.covariance, name)
    for name in (
        "EmpiricalCovariance",
        "GraphicalLasso",
        "GraphicalLassoCV",
        "LedoitWolf",
        "MinCovDet",
        "OAS",
        "ShrunkCovariance",
    )
}


@dataclass(frozen=True)
class RandomTruth:
    """A new graph and a new truth for each seed. With more than one time, a stationary chain."""

    graph: str = "barabasi_albert"
    variables: int = 20
    mean_degree: float = 2
    method: str = "htf"
    r: float = 0.0
    times: int = 1
    order: int = 1
    # The mean number of other variables that each one affects, at each lag.
    lagged_degree: float = 0.5
    strength: float = 0.8
    likelihood: str = "auto"
    # A sparse VAR, with this spectral radius, in place of a sparse chain.
    var: bool = False
    persistence: float = 0.7

    def __call__(self, random_state: Any = None) -> Truth:
        rng = generator(random_state)
        graph = nx.relabel_nodes(
            named_graph(self.graph, self.variables, self.mean_degree, rng), lambda node: f"x{node + 1}"
        )
        if self.times == 1:
            if self.var:
                raise ValueError("A VAR needs more than one time.")
            return ground_truth(graph, self.method, self.r, rng)
        chance = self.lagged_degree / max(self.variables - 1, 1)
        across = [rng.random((self.variables, self.variables)) < chance for _ in range(self.order)]
        if self.var:
            return var_truth(graph, across or None, self.times, self.persistence, self.strength, rng)
        return dynamic_truth(
            Dynamic(self.variables, self.times, order=self.order),
            graph,
            across or None,
            self.strength,
            rng,
            likelihood=self.likelihood,
        )


def read_study(path: Path) -> dict[str, Any]:
    """The arguments of `study`."""
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    _require_keys(config, ["sample_sizes", "repeats", "seed", "truths", "estimators"], str(path))
    for key in ("sample_sizes", "truths", "estimators"):
        if not config.get(key) or isinstance(config[key], dict) == (key == "sample_sizes"):
            raise ValueError(f"{path} needs {'a list' if key == 'sample_sizes' else 'tables under'} {key}.")
    return {
        "truths": {name: _truth(name, options) for name, options in config["truths"].items()},
        "sample_sizes": config["sample_sizes"],
        "estimators": {name: _estimator(name, options) for name, options in config["estimators"].items()},
        "n_repeats": config.get("repeats", 10),
        "random_state": config.get("seed", 0),
    }


def _truth(name: str, options: Any) -> RandomTruth:
    _require_keys(options, [field.name for field in fields(RandomTruth)], f"truths.{name}")
    truth = RandomTruth(**options)
    try:
        truth(random_state=0)  # A mistake should stop the study now, not fail each of its runs.
    except (ValueError, TypeError) as error:
        raise ValueError(f"In truths.{name}: {error}") from None
    return truth


def _estimator(name: str, options: Any) -> Any:
    kind = options.get("class", "SparseGGM") if isinstance(options, dict) else "SparseGGM"
    if kind not in _ESTIMATORS:
        raise ValueError(f"In estimators.{name}: unknown class {kind!r}. Choose from {', '.join(_ESTIMATORS)}.")
    _require_keys(options, ["class", *_ESTIMATORS[kind]().get_params()], f"estimators.{name}")
    parameters = {key: value for key, value in options.items() if key != "class"}
    if "lags" in parameters:
        parameters["lags"] = [Lag.parse(text) for text in parameters["lags"]]
    return _ESTIMATORS[kind](**parameters)


def _require_keys(table: Any, known: list[str], place: str) -> None:
    if not isinstance(table, dict):
        raise ValueError(f"{place} must be a table.")
    if unknown := [key for key in table if key not in known]:
        raise ValueError(f"In {place}: unknown key {unknown[0]!r}. Choose from {', '.join(known)}.")
