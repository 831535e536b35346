"""Forward selection from second moments (Efroymson 1960). Each step adds a row to a Cholesky factor."""

from typing import NamedTuple

import numpy as np

from sparseggm.linalg.band import Array
from sparseggm.runtime.jit import kernel

# A predictor of which only this share is left is a copy of those already chosen.
_COLLINEAR = 1e-10


class Steps(NamedTuple):
    """The predictors in the order chosen, and the response's variance before each step and after the last.

    `scores` has, for every other predictor, the share of that last variance which it would explain, over its cost.
    """

    chosen: Array
    variances: Array
    scores: Array


class ForwardSelection:
    """Regressions on the variables whose second moments are G, each with up to `most` of them."""

    def __init__(self, G: Array, most: int) -> None:
        self.G, self.most = np.ascontiguousarray(G), most
        self._diagonal, self._workspace = G.diagonal().copy(), np.empty((most + 3, len(G)))

    def run(self, products: Array, variance: float, costs: Array, least: Array) -> Steps:
        """For a response with these `products` with the predictors. Step k needs a score above `least[k]`.

        A cost of 0 forces a predictor in, and infinity keeps it out. The next run overwrites the scores.
        """
        chosen, variances = np.empty(min(len(least), self.most), np.int64), np.full(self.most + 1, variance)
        self._workspace[0], self._workspace[1] = products, self._diagonal
        n = _select(self.G, self._diagonal, costs, least, self._workspace, chosen, variances)
        return Steps(chosen[:n], variances[: n + 1], self._workspace[2])


@kernel
def _select(G: Array, diagonal: Array, costs: Array, least: Array, work: Array, chosen: Array, variances: Array) -> int:
    """c and d are the predictors' covariances with the response, and their variances, given those chosen."""
    c, d, scores, L, k = work[0], work[1], work[2], work[3:], 0
    while True:
        best, top = 0, 0.0
        for i in range(len(c)):
            score = (c[i] * c[i] + 1e-200) / (d[i] * variances[k] * costs[i])
            scores[i] = score if d[i] > _COLLINEAR * diagonal[i] else 0.0
        for i in range(len(c)):
            if scores[i] > top:
                best, top = i, scores[i]
        if k == len(chosen) or not top > least[k] or variances[k] <= _COLLINEAR * variances[0]:
            return k
        row, new, scale = G[best], L[k], 1 / np.sqrt(d[best])
        for i in range(len(c)):
            new[i] = row[i]
        for m in range(k):
            earlier, factor = L[m], L[m, best]
            for i in range(len(c)):
                new[i] -= factor * earlier[i]
        explained = c[best] * scale
        for i in range(len(c)):
            new[i] *= scale
            c[i] -= explained * new[i]
            d[i] -= new[i] * new[i]
        d[best], chosen[k] = 0.0, best
        variances[k + 1] = max(variances[k] - explained * explained, _COLLINEAR * variances[0])
        k += 1
