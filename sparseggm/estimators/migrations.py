"""Bring the content of an older saved model up to date, one format version at a time."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from sparseggm.data.covariates import Indicator
from sparseggm.data.tables import Roles


def _from_version_1(content: dict[str, Any]) -> None:
    networks = {"SparseGGM": "Network", "JointGGM": "GroupNetwork", "DynamicGGM": "ChainNetwork"}
    content["network"] = networks[content["estimator"]]
    layout, facts = content["layout"], content["facts"]
    if content["estimator"] == "JointGGM":
        layout |= {"groups": layout["times"], "times": (0,)}
    if content["estimator"] == "DynamicGGM":
        content["parameters"]["likelihood"] = "joint"
        layout["is_labelled"] = content["parameters"]["time"] is not None
    columns = Roles.of(content["parameters"]).covariates
    layout["covariates"] = tuple(_covariate(name, columns) for name in layout["covariates"])
    content |= {"trend": None, "levels": None, "transform": content.pop("normal_scores")}
    content["parameters"]["robust"] = False
    facts |= {"screening": {}, "ridge": 0.0, "widening": 1.0}
    facts["n_series"] = int(sum(facts["sizes"]))
    del content["solution"]["log_det"]
    gamma = f" (gamma = {facts.pop('gamma'):g})" * (facts["criterion"] == "ebic")
    facts["criterion_label"] = facts["criterion"].upper() + gamma
    facts |= {"alpha_max": facts.pop("largest_alpha"), "links_blocks": facts["penalty"] in ("fused", "group")}


def _covariate(name: Hashable, columns: Sequence[Hashable]) -> Hashable:
    """Version 1 named an indicator "column=level"."""
    if name in columns:
        return name
    column = max((each for each in columns if str(name).startswith(f"{each}=")), key=lambda each: len(str(each)))
    return Indicator(column, str(name).removeprefix(f"{column}="), None)


# Each takes the content of that version to the next.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _from_version_1}
