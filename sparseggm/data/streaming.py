"""The moments of a sparse table, a few rows at a time, so that it is never dense."""

from typing import Any

import numpy as np
from scipy import sparse

from sparseggm.linalg.band import Array
from sparseggm.runtime.memory import require_memory
from sparseggm.runtime.progress import progress

# A smaller table takes under a gigabyte when dense, and then loses none of the checks on its rows.
FEWEST_STREAMED = 2**27
_CHUNK = 2**22


def is_streamed(matrix: Any) -> bool:
    """Whether it is a large sparse matrix, with more rows than columns and no gaps."""
    if not sparse.issparse(matrix) or matrix.ndim != 2:
        return False
    n, p = matrix.shape
    return n > p and n * p >= FEWEST_STREAMED and bool(np.isfinite(matrix.sum()))


def mean_and_covariance(matrix: Any) -> tuple[Array, Array]:
    (n, p), rows = matrix.shape, sparse.csr_array(matrix)
    require_memory(2 * p * p, f"The covariance of {p:,} variables")
    # Moments about the first row make a constant column's variance exactly zero.
    origin, total, products = rows[[0]].toarray()[0].astype(float), np.zeros(p), np.zeros((p, p))
    firsts = range(0, n, max(_CHUNK // p, 256))
    for first in progress(firsts, "blocks of rows", total=len(firsts)):
        part = rows[first : first + firsts.step].toarray() - origin
        total += part.sum(axis=0)
        products += part.T @ part
    return origin + total / n, products / n - np.outer(total / n, total / n)
