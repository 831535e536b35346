"""Where samples are too few to find neighbours: shrink the correlations, and fit a null to the mass of the pairs.

That is the method of GeneNet (Schäfer and Strimmer 2005, in Bioinformatics and in Stat. Appl. Genet. Mol. Biol.).
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betainc, betaln

from sparseggm.linalg.band import Array
from sparseggm.selection.samples import Sample

FEWEST_PAIRS = 100
# This share of the pairs, the weakest, are taken to be null.
_NULL_SHARE = 0.95


def intensity(sample: Sample) -> float:
    """The weight of the diagonal: the correlations' summed variance over their summed squares."""
    if sample.rows is None:
        roots = np.sqrt(sample.covariance.diagonal())
        squares = (sample.covariance / np.outer(roots, roots))[~np.eye(len(roots), dtype=bool)] ** 2
        variance, total = np.sum((1 - squares) ** 2) / sample.n, squares.sum()
    else:
        rows = sample.rows / np.maximum(np.linalg.norm(sample.rows, axis=0), 1e-300)
        n, total = len(rows), np.sum((rows @ rows.T) ** 2) - np.sum(np.sum(rows**2, axis=0) ** 2)
        variance = (n * (np.sum(np.sum(rows**2, axis=1) ** 2) - np.sum(rows**4)) - total) / (n - 1)
    return float(np.clip(variance / max(total, 1e-300), 1e-3, 1 - 1e-3))


def null_df(ratios: Array) -> float:
    """The degrees of freedom of the partial correlations r that are null, from all the `ratios` r / √(1 - r²).

    A null r² is Beta(1/2, df/2). That is fitted to the smallest by truncated maximum likelihood (Strimmer 2008).
    """
    squares = (ratios**2 / (1 + ratios**2))[np.isfinite(ratios)]
    if len(squares) < FEWEST_PAIRS:
        return np.nan
    cut = np.quantile(squares, _NULL_SHARE)
    mean, start = np.log1p(-squares[squares <= cut]).mean(), -np.log(max(cut, 1e-300))

    def loss(log_half: float) -> float:
        half = np.exp(log_half)
        return float(betaln(0.5, half) + np.log(betainc(0.5, half, cut)) - half * mean)

    # At the lower bound every pair is null, and the cut is that quantile of the null itself.
    least = minimize_scalar(
        lambda x: (betainc(0.5, np.exp(x), cut) - _NULL_SHARE) ** 2, bounds=(start - 3, start + 2)
    ).x
    return float(2 * np.exp(minimize_scalar(loss, bounds=(least, least + 1)).x))
