"""Make the groups of a table exchangeable: alike in all that is not their networks."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import lgamma, log
from typing import Any

import numpy as np
import pandas as pd

from sparseggm.data.design import Design
from sparseggm.data.latent import PAIRWISE_MARGINS
from sparseggm.data.margins import NormalScores
from sparseggm.data.observations import Layout, Observations
from sparseggm.data.polychoric import ordinal_columns
from sparseggm.data.screening import Screening, screened
from sparseggm.data.series import read_array, with_roles_as_columns
from sparseggm.data.tables import as_pandas_or_array, code_labels, numbers, split_columns
from sparseggm.estimators.base import GraphicalModel
from sparseggm.estimators.course import TimeCourseModel
from sparseggm.linalg.band import Array
from sparseggm.selection.parts import as_residuals
from sparseggm.selection.task import Task

# With fewer ways to deal out the units, no p-value could reach 0.05.
_FEWEST_ARRANGEMENTS = 20
_MOST_DESIGN_EFFECT = 1.3
_FEWEST_ROWS = 4


@dataclass(frozen=True)
class Groups:
    """The pooled data, and the units that a permutation moves: rows, or whole replicates.

    Attributes
    ----------
    labels, strata
        Each unit's group, and the subject within which it is permuted.
    owners
        The unit of each replicate of the task's data, which may be one segment of it.
    """

    task: Task
    layout: Layout
    names: tuple[Hashable, ...]
    labels: Array
    strata: Array
    owners: Array

    def permuted(self, rng: np.random.Generator) -> Array:
        labels = self.labels.copy()
        labels[np.argsort(self.strata, kind="stable")] = labels[np.lexsort([rng.random(len(labels)), self.strata])]
        return labels

    def split(self, labels: Array) -> list[Task]:
        data, own = self.task.observations("A permutation"), labels[self.owners]
        return [self.task.on(data.replicates(np.flatnonzero(own == group))) for group in range(len(self.names))]


def read_groups(X: Any, group: Any, paired: Hashable | None, model: GraphicalModel) -> Groups:
    """The group becomes part of the model's batch, so that it has its own means, and replicates' labels may restart."""
    named = [*model._roles.columns, *(name for name in (group, paired) if isinstance(name, str))]
    table, group = _as_table(as_pandas_or_array(X, named), group, model)
    own = model._roles
    subject = [] if paired is None or paired in own.columns else [paired]
    roles = replace(own, group=group, time=[*own.time, *subject])  # All that matters here is that it is no variable.
    table = with_roles_as_columns(table, roles)
    variables = split_columns(table, roles)[0]
    codes, names = code_labels(table, group, None)
    if len(names) < 2:
        raise ValueError(f"Column {group!r} must hold two or more groups, but every row has {names[0]!r}.")

    within = table[[group] if own.batch is None else [group, own.batch]].reset_index(drop=True)
    batches = within.groupby(list(within), observed=True).ngroup().to_numpy()
    units = np.arange(len(table))
    if isinstance(model, TimeCourseModel):
        keys = [batches] if own.replicate is None else [batches, table[own.replicate].to_numpy()]
        units = pd.Series(units).groupby(keys).ngroup().to_numpy()
    subjects = np.zeros(len(table), int) if paired is None else _subjects(table, paired, own.series, codes, units)

    values = numbers(variables)
    # Ordered levels and parts of a whole have no units, and would not survive centring.
    is_raw = model.margins == "clr" or (model.margins in PAIRWISE_MARGINS and bool(ordinal_columns(values).any()))
    pooled = table.drop(columns=subject + [own.batch] * (own.batch is not None))
    pooled[group] = [", ".join(map(str, row)) for row in within.itertuples(index=False)]
    pooled[list(variables)] = values if is_raw else _in_common_units(values, codes)
    design, data, screening = model.set_params(batch=group, standardize=True)._prepare(pooled)

    rows = np.maximum.reduceat((arranged := design.arrange(data)).source, arranged.first_rows[:-1])
    _, first, owners = np.unique(units[rows], return_index=True, return_inverse=True)
    labels, strata = codes[rows[first]], subjects[rows[first]]
    _refuse_too_few(np.bincount(codes[rows], np.diff(arranged.first_rows), len(names)), names, labels, strata, paired)
    design, plain = _alike(design.decided(arranged), arranged, screening, labels[owners], names, is_raw)
    task = model._task(design, design.moments(plain), plain, data.layout)
    return Groups(task, replace(data.layout, batches=plain.layout.batches), names, labels, strata, owners)


def _as_table(X: Any, group: Any, model: GraphicalModel) -> tuple[pd.DataFrame, Hashable]:
    """The data with a column of groups, which may have come as a label for each row or replicate."""
    is_cube = not isinstance(X, pd.DataFrame) and np.ndim(X) == 3 and isinstance(model, TimeCourseModel)
    if np.ndim(group) == 0:
        if is_cube:
            raise ValueError(f"An array has no column {group!r}: give group a label for each replicate.")
        return pd.DataFrame(X), group
    if np.shape(group) != (len(X),):
        raise ValueError(f"group has {np.size(group)} labels, but the data have {len(X)} rows or replicates.")
    if isinstance(group, pd.Series) and isinstance(X, pd.DataFrame) and not group.index.equals(X.index):
        raise ValueError("group and the table have different indexes. Align them, or give group as an array.")
    labels = pd.Series(group).array
    if is_cube:
        data = read_array(X, None, type(model).__name__)
        model.set_params(replicate="replicate")
        return pd.DataFrame(data.values).assign(replicate=data.replicate, group=labels[data.replicate]), "group"
    table, name = pd.DataFrame(X), "group"
    while name in table:
        name += "_"
    return table.assign(**{name: labels}), name


def _subjects(table: pd.DataFrame, paired: Hashable, series: list[Hashable], codes: Array, units: Array) -> Array:
    keys = table[series if paired in series[-1:] else [paired]].reset_index(drop=True)
    subjects = keys.groupby(list(keys), observed=True).ngroup().to_numpy()
    seen = pd.DataFrame({"subject": subjects, "group": codes, "unit": units}).drop_duplicates()
    for columns, fault in [(["unit"], "changes within one series"), (["subject", "group"], "is twice in one group")]:
        if (repeated := seen.duplicated(columns)).any():
            label = table[paired].tolist()[seen.index[repeated.argmax()]]
            raise ValueError(f"Column {paired!r} does not pair the groups: {label!r} {fault}.")
    return subjects


def _in_common_units(values: Array, codes: Array) -> Array:
    """Each group with the same means and spreads, so that screening can look at them all together."""
    by_group = pd.DataFrame(values).groupby(codes)
    means, spreads = by_group.mean(), by_group.std().where(by_group.max() > by_group.min())
    factors = (np.exp(np.log(spreads).mean()) / spreads).fillna(1.0).to_numpy()
    return (values - means.to_numpy()[codes]) * factors[codes] + means.mean().to_numpy()


def _refuse_too_few(n_rows: Array, names: tuple[Hashable, ...], labels: Array, strata: Array, paired: Any) -> None:
    if n_rows.min() < _FEWEST_ROWS:
        raise ValueError(f"Group {names[n_rows.argmin()]!r} has too few rows for a network: {n_rows.min():.0f}.")
    counts = pd.crosstab(strata, labels).to_numpy()

    def orders(sizes: Array) -> float:
        return sum(lgamma(size + 1) for size in sizes.ravel())

    # Groups that could swap their labels whole are the same arrangement.
    swaps = np.unique(counts, axis=1, return_counts=True)[1]
    if orders(counts.sum(axis=1)) - orders(counts) - orders(swaps) < log(_FEWEST_ARRANGEMENTS) - 1e-9:
        held = f"{len(labels)} replicates" if paired is None else f"{np.sum(counts.sum(axis=1) > 1)} pairs"
        raise ValueError(
            f"The {held} can be dealt to the groups in fewer than {_FEWEST_ARRANGEMENTS} ways, so no p-value could "
            "reach 0.05. Two groups need four replicates each, or six pairs."
        )


def _alike(
    design: Design, data: Observations, screening: Screening, labels: Array, names: tuple[Hashable, ...], is_raw: bool
) -> tuple[Design, Observations]:
    """Each group's own residuals, standardised. A column that is skewed in any group gets normal scores in each."""
    parts = [data.replicates(np.flatnonzero(labels == group)) for group in range(len(names))]
    found = [screened(design, part, screening, scores=True)[1] for part in parts]
    skewed = np.flatnonzero([any(name in each.skewed for each in found) for name in data.layout.variables])
    residuals = np.empty(data.values.shape)
    for group, (name, part, each) in enumerate(zip(names, parts, found, strict=True)):
        n_means = len(np.unique(part.batch))
        if each.is_serial or each.design_effect * (1 - n_means / len(part)) > _MOST_DESIGN_EFFECT:
            raise ValueError(
                f"The rows of group {name!r} are not independent ({each.design_effect:.1f} count as one), so they "
                "cannot be permuted. Drop copied rows, or name the time and replicate of a time course."
            )
        try:
            own = design.moments(part).centring.residuals(part)
        except ValueError as error:
            raise ValueError(f"In group {name!r}: {error}") from None
        if len(skewed):
            own[:, skewed] = NormalScores.learn(own[:, skewed]).forward(own[:, skewed])
            own[:, skewed] /= np.nanstd(own[:, skewed], axis=0)
        residuals[labels[data.replicate] == group] = own
    return (design, data) if is_raw else as_residuals(design, data, residuals)
