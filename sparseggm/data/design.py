"""From observations to what they say: their centring, their number, and the likelihood of a pattern."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sparseggm.core.factored import FEWEST_FACTORED, FactoredLikelihood
from sparseggm.core.joint import JointLikelihood
from sparseggm.core.likelihood import Likelihood
from sparseggm.core.pattern import Pattern
from sparseggm.core.solution import Solution
from sparseggm.data.centring import Centring, at_rows
from sparseggm.data.density import Density, deviance, gram
from sparseggm.data.groups import unexplained_shares
from sparseggm.data.latent import PAIRWISE_MARGINS, latent_correlation
from sparseggm.data.margins import NormalScores
from sparseggm.data.observations import Observations, sums_by
from sparseggm.data.polychoric import ordinal_columns
from sparseggm.linalg.band import Array, Band
from sparseggm.runtime.memory import require_memory

# S is divided by n, unless the means use up this share of the replicates.
_COSTLY_MEANS = 0.2


@dataclass(frozen=True, eq=False)
class Moments:
    """The likelihood on the penalised scale, the n by which its moments were divided, and the centring behind them."""

    likelihood: Likelihood
    n: float
    centring: Centring
    # For each cell, its variance over the usual one, where pairs rest on different numbers of rows or on few levels.
    noise: Array | None = field(default=None, kw_only=True)

    def parts(self) -> list[Array]:
        """The covariance matrices that EM moves, if its steps are to be extrapolated."""
        return []

    def with_parts(self, parts: list[Array]) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class Design:
    """How to get moments from independent rows. Every fold and subsample applies it afresh."""

    pattern: Pattern
    center: str = "time"
    standardize: bool = True
    margins: str = "gaussian"
    # So many times at the start of each series are left out of held-out losses, to match a model of higher order.
    given: int = 0

    # Whether a variable has one scale for all blocks.
    common_scale: ClassVar[bool] = False

    @property
    def band(self) -> Band:
        return self.pattern.band

    @property
    def uses_ranks(self) -> bool:
        return self.margins in PAIRWISE_MARGINS

    def arrange(self, data: Observations) -> Observations:
        """The rows as the other methods take them."""
        return data.cut_into(self.band.n_times)

    def decided(self, data: Observations) -> Self:
        """This design, with any choice that it leaves to the data made."""
        return self

    def size(self, data: Observations) -> float:
        """What the loss is a mean over: rows, replicates or windows."""
        return float(data.counts.mean())

    def n_values(self, data: Observations | None, n: float) -> float:
        """How many numbers the data hold, once they are centred."""
        return n * self.band.size - (0 if data is None else data.n_missing)

    def held_out_deviance(self, solution: Solution, centring: Centring, data: Observations) -> float:
        return deviance(solution, centring, data, self.n_given)

    def held_out_size(self, data: Observations) -> float:
        return float(np.count_nonzero(data.before >= self.n_given)) if self.n_given else self.size(data)

    @property
    def n_given(self) -> int:
        return self.given

    def locate(self, data: Observations, row: int) -> str:
        return f"row {data.source[row]}"

    def needs_em(self, data: Observations) -> bool:
        return data.n_missing > 0 and not self.uses_ranks

    def learn_centring(self, data: Observations) -> Centring:
        return Centring.learn(data, self.center, self.margins)

    def moments(self, data: Observations, whole: Moments | None = None) -> Moments:
        """Learn the moments. For part of the data, `whole` lends its scale to variables that are flat there."""
        is_factored = self._is_factored(data, whole)
        if not is_factored:
            require_memory(2 * self.band.n_cells, f"The covariance of {self.band.size:,} variables")
        centring = self.learn_centring(data)
        residuals, n = centring.residuals(data), self.divisor(data)
        if n <= 0:
            raise ValueError(f"{data.n_replicates} samples are too few: the means and covariates use them all up.")
        with np.errstate(over="ignore"):
            variances = self._variances(residuals, data, n)
        variances, flat = self._checked(variances, centring, data, whole)
        centring = replace(centring, scale=self._scale(variances) * self._adjustments(residuals, data))
        residuals /= centring.units(data)
        if self.uses_ranks:
            centring = replace(centring, scale=self.standard_deviations(variances))
            return self._pairwise(data, residuals, centring, n)
        if is_factored:
            return Moments(FactoredLikelihood(self.band, residuals.T / np.sqrt(n)), n, centring)
        if data.n_missing:
            np.nan_to_num(residuals, copy=False)
        covariance = gram(residuals, data, data.block, self.band.shape)
        covariance /= n
        if data.n_missing or flat.any():
            self.band.diagonal(covariance)[:] = variances / centring.scale**2
        return Moments(self._likelihood(covariance, data), n, centring)

    def _is_factored(self, data: Observations, whole: Moments | None) -> bool:
        is_plain = whole is None and self.pattern.is_one_block and not (self.needs_em(data) or self.uses_ranks)
        return is_plain and self.band.size >= max(FEWEST_FACTORED, len(data))

    def _pairwise(self, data: Observations, residuals: Array, centring: Centring, n: float) -> Moments:
        rows, others = data.values.reshape(data.n_replicates, -1), None
        if not ordinal_columns(rows).any():
            rows = residuals.reshape(rows.shape)
        else:  # Centring would blur the levels, so batches and covariates are taken out of the correlations.
            rows = NormalScores.learn(rows).forward(rows)
            batches = data.batch[data.first_rows[:-1], None] == np.unique(data.batch)[1:]
            others = np.hstack([batches, *([] if data.covariates is None else [data.covariates])]).astype(float)
        S, noise = latent_correlation(rows, self.margins, others if others is not None and others.size else None)
        likelihood = JointLikelihood(self.band, self.band.from_dense(S))
        return Moments(
            likelihood, n, centring, noise=np.maximum(self.band.from_dense(noise), 1) if noise.max() > 1 else None
        )

    def from_covariance(self, covariance: Array, n: float) -> Moments:
        strips = self.band.from_dense(covariance)
        scale = self._scale(self.band.diagonal(strips))
        units = self.band.outer(np.broadcast_to(scale, self.band.shape[:2]))
        centring = Centring("none", np.zeros((1, 1, self.band.n_variables)), scale)
        return Moments(JointLikelihood(self.band, strips / np.where(units > 0, units, 1.0)), n, centring)

    def expected(self, data: Observations, moments: Moments, solution: Solution) -> tuple[Moments, float]:
        """The E step: the moments expected under a solution, with better means, and its loss on what was observed."""
        centring, size = moments.centring, self.size(data)
        posterior = Density.of(solution, centring, data).posterior(centring.residuals(data))
        shift = np.nan_to_num(centring.means(posterior.residuals, data))
        covariance = gram(posterior.residuals - at_rows(shift, data), data, data.block, self.band.shape) / moments.n
        likelihood = self._likelihood(covariance + posterior.covariance / size, data)
        centring = replace(centring, location=centring.location + shift * centring.scale)
        loss = likelihood.value(solution).loss + (posterior.cost - data.n_missing) / size
        return Moments(likelihood, moments.n, centring), loss

    def completed(self, data: Observations, centring: Centring, solution: Solution) -> Array:
        """The residuals, with the conditional mean of whatever was not seen."""
        residuals = centring.residuals(data)
        return Density.of(solution, centring, data).posterior(residuals).residuals if data.n_missing else residuals

    def scores(self, data: Observations, moments: Moments, solution: Solution) -> Array:
        """For each replicate, the gradient of its own loss in the distinct parameters, up to a common term."""
        residuals = self.completed(data, moments.centring, solution)
        cells, owners = self.pattern.entries(solution.cells)
        (rows, columns), owners = self.band.positions(cells), solution.distinct[owners]
        entries = (1 + (rows != columns)) * data.n_replicates / moments.n
        replicates = residuals.reshape(data.n_replicates, -1)
        return np.array([np.bincount(owners, x[rows] * x[columns] * entries) for x in replicates])

    def divisor(self, data: Observations) -> float:
        """The n of S and of the likelihood."""
        share = len(np.unique(data.batch)) * self._has_costly_means(data) / data.n_replicates
        n = self.size(data) * (1 - share * (share >= _COSTLY_MEANS))
        return float(n - len(data.layout.covariates) / len(data.counts))

    def _has_costly_means(self, data: Observations) -> bool:
        return len(data.layout.batches) > 1

    def _likelihood(self, covariance: Array, data: Observations) -> Likelihood:
        return JointLikelihood(self.band, covariance)

    def _variances(self, residuals: Array, data: Observations, n: float) -> Array:
        """The diagonal of S, from whichever values were seen."""
        n_blocks, counts = len(data.counts), data.counts[:, None]
        if not data.n_missing:
            return sums_by(data.block, residuals**2, n_blocks) / n
        seen = sums_by(data.block, np.isfinite(residuals), n_blocks)
        sums = sums_by(data.block, np.nan_to_num(residuals) ** 2, n_blocks)
        overall = sums.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        return np.where(seen > 0, sums / np.maximum(seen, 1), overall * self.pattern.is_stationary) * counts / n

    def _checked(
        self, variances: Array, centring: Centring, data: Observations, whole: Moments | None
    ) -> tuple[Array, Array]:
        """The variances, with those of the `whole` data where they are flat; and where that is."""
        flat = self._flat(variances, centring)
        if whole is None:
            self._refuse(flat, variances, data)
            return variances, flat
        return np.where(
            flat, self.band.diagonal(whole.likelihood.covariance) * whole.centring.scale**2, variances
        ), flat

    def _flat(self, variances: Array, centring: Centring) -> Array:
        """Where a parameter of the diagonal has no variance at all to go on."""
        if self.pattern.ties is not None:
            classes = self.band.diagonal(self.pattern.ties)
            own = variances.sum(axis=0) > 0
            variances = np.bincount(classes.ravel(), variances.ravel())[classes] * own
        rounding = 1e-15 * np.nan_to_num(np.fmax.reduce(np.abs(centring.location), axis=0))
        rounding = rounding if len(rounding) == len(variances) else rounding.max(axis=0)
        # A block's one value may equal a mean that all blocks share, which is rounded by the size of its terms.
        shared = 1e-14 * np.sqrt(variances.mean(axis=0)) * (centring.location.shape[1] < len(variances))
        return np.sqrt(variances) <= rounding * (centring.is_regressed or self.center == "both") + shared

    def _refuse(self, flat: Array, variances: Array, data: Observations) -> None:
        # A static table that its structure cuts into times has a name for each time and variable.
        names = data.layout.variables
        if not np.isfinite(variances).all():
            name = names[np.flatnonzero(~np.isfinite(variances))[0] % len(names)]
            raise ValueError(f"Column {name!r} is too large to square: rescale it.")
        if not flat.any():
            return
        block, variable = np.argwhere(flat)[0]
        everywhere = self.common_scale and flat[:, variable].all()
        seen = data.values[everywhere | (data.block == block), variable]
        if np.isnan(seen).all():
            fault = "is never observed"
        elif seen.size == 1:
            fault = "has one value, which equals its mean"
        else:
            fault = "is constant" if np.nanmin(seen) == np.nanmax(seen) else "is constant once it is centred"
        where, remedy = ("", "") if everywhere else self._where(data.layout.blocks[block])
        name = names[np.flatnonzero(flat)[0] % len(names)]
        raise ValueError(f"Column {name!r} {fault}{where}, so it has no variance to model. Remove it{remedy}.")

    def _where(self, block: object) -> tuple[str, str]:
        """Words for a block in which a variable is flat, and any remedy besides removing it."""
        return "", ""

    def _adjustments(self, residuals: Array, data: Observations) -> Array | float:
        """Factors on the standard deviations, which give the scale."""
        return 1.0

    def _scale(self, variances: Array) -> Array:
        return self.standard_deviations(variances) if self.standardize else np.ones((1, variances.shape[1]))

    def standard_deviations(self, variances: Array) -> Array:
        """The root of each variable's variance, pooled where variables or blocks must share a scale."""
        groups = self._scale_groups
        pooled = np.bincount(groups, variances.ravel()) / np.bincount(groups)
        return np.sqrt(pooled[groups]).reshape(variances.shape)[: 1 if self.common_scale else None]

    @cached_property
    def _scale_groups(self) -> Array:
        """Rows of Θ that must share a scale, so that ties are the same in the data's units."""
        band, representatives = self.band, self.pattern.representatives if self.pattern.ties is not None else None
        groups = np.arange(band.size) % (band.n_variables if self.common_scale else band.size)
        if representatives is None:
            return groups
        cells, owners = self.pattern.entries(representatives)
        ends = groups[np.concatenate(band.positions(cells)) % band.size]
        partners = np.concatenate([groups[end % band.size][owners] for end in band.positions(representatives)])
        differ = ends != partners
        if not differ.any():
            return groups
        links = coo_array((np.ones(differ.sum()), (ends[differ], partners[differ])), shape=2 * (groups.max() + 1,))
        return connected_components(links, directed=False)[1][groups]


class GroupDesign(Design):
    """Independent rows in groups of any size, each of which has a block and counts by its size.

    Each group has its own scale, on which equal entries of Θ are equal partial correlations.
    """

    def _adjustments(self, residuals: Array, data: Observations) -> Array | float:
        if not self.standardize or self.pattern.ties is not None:
            return 1.0
        weights = data.counts[:, None] / data.counts.mean()
        shares = unexplained_shares([np.nan_to_num(residuals[data.group == group]) for group in range(len(weights))])
        return np.sqrt(shares / np.exp(np.mean(weights * np.log(shares), axis=0)) / weights)

    def arrange(self, data: Observations) -> Observations:
        return data

    def _likelihood(self, covariance: Array, data: Observations) -> Likelihood:
        return JointLikelihood(self.band, covariance, data.counts / data.counts.mean())

    def _where(self, block: object) -> tuple[str, str]:
        return f" in group {block}", ""


class ChainDesign(Design):
    """Replicates that share their times, each of which has a block. Here the means cost degrees of freedom."""

    common_scale = True

    def arrange(self, data: Observations) -> Observations:
        if 2 * len(data) < np.count_nonzero(~data.follows) * len(data.layout.times):
            raise ValueError(
                "Most rows are absent. With the joint likelihood the series must share their times: check the time "
                "and replicate columns, or make all effects stationary."
            )
        require_memory(6 * len(data) * self.band.n_variables, "The table")
        return data.at_every_time(data.layout.times)

    def locate(self, data: Observations, row: int) -> str:
        return f"replicate {data.replicate[row]} at time {data.layout.times[data.time[row]]}"

    def _has_costly_means(self, data: Observations) -> bool:
        return self.center in ("time", "both")

    def _where(self, block: object) -> tuple[str, str]:
        return f" at time {block}", ", or make the diagonal of lag 0 stationary"
