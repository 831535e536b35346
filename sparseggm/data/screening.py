"""Prepare a table for a search, so that what is wrong with it cannot pass for a network."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sparseggm.data.dependence import design_effects
from sparseggm.data.design import Design, Moments
from sparseggm.data.observations import Observations, by_columns, by_row, means_by
from sparseggm.data.outliers import find_outliers, likeliest_columns
from sparseggm.data.skew import give_normal_scores, mostly_one_value, noise_of_rare_values
from sparseggm.data.suspects import misfit
from sparseggm.runtime.memory import require_memory

# Of the table, at the peak.
_COPIES = 6


@dataclass(frozen=True)
class Screening:
    """What was found in the data. These fields are part of the saved format.

    Attributes
    ----------
    outliers
        Each one's row and column; the column is None for a whole row.
    skewed
        The columns that were given normal scores.
    design_effect
        How many rows count as one.
    is_serial
        Whether that is because neighbouring rows are alike.
    is_applied
        If not, the outliers were only seen, and are fitted like the rest.
    n_blanked
        The values that became gaps.
    fault
        Why the table as a whole may be no sample.
    """

    outliers: list[tuple[Hashable, Hashable | None]] = field(default_factory=list)
    skewed: list[Hashable] = field(default_factory=list)
    design_effect: float = 1.0
    is_serial: bool = False
    is_applied: bool = False
    n_blanked: int = 0
    fault: str | None = None


def without_outliers(
    design: Design, data: Observations, labels: pd.Index, apply: bool, keep_rows: bool
) -> tuple[Observations, Screening]:
    """Unless they are to `apply`, the findings are only noted. `labels` name the user's rows."""
    if design.margins == "clr":
        return data, Screening(is_applied=apply)
    if (fault := misfit(data.values)) and apply:
        raise ValueError(f"{fault} robust=False, or --no-robust, fits the table as it is.")
    if apply:
        require_memory(_COPIES * data.values.size, f"Screening {len(data):,} rows", "robust=False leaves that out.")
    searched = data if apply else likeliest_columns(data)
    outliers = find_outliers(searched)
    found = Screening([] if outliers is None else outliers.listed(searched, labels), is_applied=apply, fault=fault)
    if outliers is None or not apply:
        return data, found
    cleaned = outliers.without(data, keep_rows)
    return cleaned, replace(found, n_blanked=max(cleaned.n_missing - data.n_missing, 0))


def moments_of(design: Design, data: Observations, raw: Observations, found: Screening) -> Moments:
    """Of the screened data. A static table's also say which pairs rest on a few rare values of the `raw` data."""
    moments = design.moments(data)
    is_static = design.band.n_times == 1 and design.band.order == 0
    if not (found.is_applied and design.margins == "gaussian" and is_static):
        return moments
    if not (is_tied := mostly_one_value(raw.values)).any():
        return moments
    noise = noise_of_rare_values(moments.centring.residuals(data), moments.likelihood.covariance[0], is_tied)
    return moments if noise is None else replace(moments, noise=noise[None])


def screened(design: Design, data: Observations, found: Screening, scores: bool) -> tuple[Observations, Screening]:
    """The data and their design effect. With `scores`, a skewed column keeps only its ranks, mean and spread."""
    if not found.is_applied or data.values.shape[1] != len(data.layout.variables):
        return data, found
    centring = design.learn_centring(data)
    with np.errstate(all="ignore"):
        residuals = centring.residuals(data)
        variances = by_columns(lambda some: means_by(data.group, some**2, data.group.max() + 1), residuals)
        units = by_row(np.sqrt(variances), data.group)
    if not (np.isfinite(units) & (units > 0)).all():
        return data, found  # `moments` names the column.
    residuals /= units
    if scores and design.margins == "gaussian" and (columns := give_normal_scores(data, residuals)):
        values = centring.restore(residuals * units, data)
        np.copyto(values, data.values, where=~np.isin(np.arange(values.shape[1]), columns))
        data, found = replace(data, values=values), replace(found, skewed=[data.layout.variables[j] for j in columns])
    if not data.follows.any():
        # Each batch's means use up a row, whatever S is divided by.
        n_means = len(np.unique(data.strata)) - len(data.counts)
        spent = design.divisor(data) / max(design.size(data) - n_means - len(data.layout.covariates), 1)
        serial, clustered = design_effects(data, residuals)
        found = replace(found, design_effect=max(serial, clustered) * max(spent, 1.0), is_serial=serial > 1)
    return data, found
