"""The Hessian of -logdet Θ(β) as an explicit matrix: tr(Σ T_a Σ T_b). Times n/2, the Fisher information."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from sparseggm.core.pattern import Entries, Pattern
from sparseggm.core.solution import Solution
from sparseggm.linalg.band import Array
from sparseggm.linalg.factor import Factor
from sparseggm.runtime.jit import kernel
from sparseggm.runtime.memory import require_memory


def hessian(pattern: Pattern, factor: Factor, leaders: Array) -> Array:
    """The Hessian in the parameters with these leaders, by whichever route is cheaper."""
    band = pattern.band
    require_memory(2 * len(leaders) ** 2, f"The information matrix of {len(leaders):,} parameters")
    table = pattern.table_of(leaders)
    if _direct_cost(pattern, len(table.rows)) <= len(leaders) * product_cost(pattern):
        matrix = np.empty((len(leaders), len(leaders)))
        write_hessian(np.ascontiguousarray(band.completion(factor.covariance)), table, np.arange(len(leaders)), matrix)
        return matrix
    numbers = pattern.labels.ravel()[leaders]
    directions = (pattern.strips(leaders[[k]], np.ones(1)) for k in range(len(leaders)))
    matrix = np.array([pattern.gather(factor.hessian_product(each))[numbers] for each in directions])
    return (matrix + matrix.T) / 2


def inverse_root(solution: Solution, shares: Array | None = None) -> Array | None:
    """L⁻¹, where L Lᵀ is the Hessian in a solution's distinct parameters; None if that is singular."""
    pattern = solution.pattern
    H = hessian(pattern, solution.factor(), solution.cells)
    if shares is not None:  # The blocks are independent, so scaling the rows keeps H symmetric.
        H *= shares[pattern.band.positions(solution.cells)[0] // pattern.band.n_variables, None]
    if solution.classes is not None:
        merge = sparse.csr_array((np.ones(len(H)), (solution.distinct, np.arange(len(H)))))
        H = np.ascontiguousarray(merge @ (merge @ H).T)
    lower, failed = lapack.dpotrf(H.T, lower=True, overwrite_a=True)
    return None if failed else lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]


def product_cost(pattern: Pattern) -> float:
    """Rough nanoseconds for one Hessian-vector product."""
    band = pattern.band
    return 3e4 + band.n_times * (2e3 + 0.1 * band.n_variables * band.width**2 + 5 * band.width**2)


def hessian_cost(pattern: Pattern, n_parameters: int, n_cells: float) -> float:
    """Rough nanoseconds to build the Hessian and factorise it a few times."""
    return min(_direct_cost(pattern, n_cells), n_parameters * product_cost(pattern)) + 0.2 * n_parameters**3


def _direct_cost(pattern: Pattern, n_cells: float) -> float:
    return n_cells**2 + 10 * pattern.band.size**2


@kernel
def write_hessian(covariance: Array, entries: Entries, chosen: Array, out: Array) -> None:
    """For as many `chosen` parameters as `out` has rows, sum 2(Σ_ik Σ_jl + Σ_il Σ_jk) over pairs of their entries."""
    rows, columns, shares, starts = entries
    for a in range(len(out)):
        sums = out[a]
        for b in range(a + 1):
            sums[b] = 0.0
        for c in range(starts[chosen[a]], starts[chosen[a] + 1]):
            first, second = covariance[rows[c]], covariance[columns[c]]
            for b in range(a + 1):
                total, other = 0.0, np.uint64(chosen[b])
                for d in range(np.uint64(starts[other]), np.uint64(starts[other + np.uint64(1)])):
                    k, m = np.uint64(rows[d]), np.uint64(columns[d])
                    total += shares[d] * (first[k] * second[m] + first[m] * second[k])
                sums[b] += 2 * shares[c] * total
        for b in range(a):
            out[b, a] = sums[b]
