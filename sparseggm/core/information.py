"""The Hessian of -logdet Θ(β) as an explicit matrix: tr(Σ T_a Σ T_b). Times n/2, the Fisher information."""

import numpy as np
from scipy import sparse

from sparseggm.core.pattern import Entries, Pattern
from sparseggm.core.precision import Precision
from sparseggm.linalg.band import Array
from sparseggm.linalg.dense import in_place
from sparseggm.linalg.factor import Factor
from sparseggm.runtime.jit import kernel
from sparseggm.runtime.memory import require_memory


def hessian(pattern: Pattern, factor: Factor, representatives: Array) -> Array:
    """The Hessian in the parameters with these representatives, by whichever route is cheaper."""
    band = pattern.band
    require_memory(2.2 * len(representatives) ** 2, f"The information matrix of {len(representatives):,} parameters")
    table = pattern.table_of(representatives)
    if _direct_cost(pattern, len(table.rows)) <= len(representatives) * product_cost(pattern):
        matrix = np.empty((len(representatives), len(representatives)))
        covariance = np.ascontiguousarray(band.completion(factor.covariance))
        write_hessian(covariance, table, np.arange(len(representatives)), matrix, hessian_workspace(band.size, table))
        return matrix
    numbers = pattern.labels.ravel()[representatives]
    directions = (pattern.strips(representatives[[k]], np.ones(1)) for k in range(len(representatives)))
    matrix = np.array([pattern.gather(factor.hessian_product(each))[numbers] for each in directions])
    return (matrix + matrix.T) / 2


def inverse_root(information: Array, matrix: Precision) -> Array | None:
    """L⁻¹, where L Lᵀ is the `information` in the matrix's distinct parameters; None if that is singular."""
    H = information
    if matrix.classes is not None:
        merge = sparse.csr_array((np.ones(len(H)), (matrix.distinct, np.arange(len(H)))))
        H = np.ascontiguousarray(merge @ (merge @ H).T)
    lower = np.asfortranarray(H.T)
    return None if in_place("dpotrf", b"L", lower) or in_place("dtrtri", b"LN", lower) else np.tril(lower)


def product_cost(pattern: Pattern) -> float:
    """Rough nanoseconds for one Hessian-vector product."""
    band = pattern.band
    return 3e4 + band.n_times * (2e3 + 0.1 * band.n_variables * band.width**2 + 5 * band.width**2)


def hessian_cost(pattern: Pattern, n_parameters: int, n_cells: float) -> float:
    """Rough nanoseconds to build the Hessian and factorise it a few times."""
    return min(_direct_cost(pattern, n_cells), n_parameters * product_cost(pattern)) + 0.2 * n_parameters**3


def _direct_cost(pattern: Pattern, n_cells: float) -> float:
    return n_cells**2 + 10 * pattern.band.size**2


def hessian_workspace(side: int, entries: Entries) -> Array:
    require_memory(2 * side * len(entries.rows), "The information matrix")
    return np.empty((2 * side + 1, len(entries.rows)))


@kernel
def write_hessian(covariance: Array, entries: Entries, chosen: Array, out: Array, workspace: Array) -> None:
    """For as many `chosen` parameters as `out` has rows, sum 2(Σ_ik Σ_jl + Σ_il Σ_jk) over pairs of their entries.

    The columns of Σ at each entry's two ends are first copied into `workspace`, so that the sums run along rows.
    """
    rows, columns, factors, starts = entries
    side = len(covariance)
    at_rows, at_columns, products, n_entries = workspace[:side], workspace[side:], workspace[2 * side], 0
    for a in range(len(out)):
        start, end = starts[chosen[a]], starts[chosen[a] + 1]
        for d in range(start, end):
            first, second, place = covariance[rows[d]], covariance[columns[d]], np.uint64(n_entries)
            for i in range(side):
                at_rows[i, place], at_columns[i, place] = factors[d] * first[i], second[i]
            products[place] = 0.0
            n_entries += 1
        for c in range(start, end):
            ik, il, jk, jl = at_rows[rows[c]], at_columns[rows[c]], at_rows[columns[c]], at_columns[columns[c]]
            factor = 2 * factors[c]
            for d in range(n_entries):
                products[d] += factor * (ik[d] * jl[d] + il[d] * jk[d])
        d = 0
        for b in range(a + 1):
            total, stop = 0.0, d + starts[np.uint64(chosen[b] + 1)] - starts[np.uint64(chosen[b])]
            while d < stop:
                total, products[np.uint64(d)] = total + products[np.uint64(d)], 0.0
                d += 1
            out[a, b] = out[b, a] = total
