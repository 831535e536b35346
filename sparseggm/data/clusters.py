"""Cut many variables into clusters that can be modelled apart (Tan, Witten and Shojaie 2015)."""

import numpy as np

from sparseggm.linalg.band import Array


def bounded_clusters(similarity: Array, largest: int) -> Array:
    """A label for each variable. The most alike on average are joined first, for as long as they fit in `largest`."""
    labels, sizes, links = np.arange(len(similarity)), np.ones(len(similarity)), similarity.copy()
    np.fill_diagonal(links, -np.inf)
    while links.flat[best := links.argmax()] > -np.inf:
        kept, joined = divmod(best, len(links))
        merged = (sizes[kept] * links[kept] + sizes[joined] * links[joined]) / (sizes[kept] + sizes[joined])
        sizes[kept] += sizes[joined]
        links[kept] = links[:, kept] = np.where(sizes[kept] + sizes <= largest, merged, -np.inf)
        links[joined] = links[:, joined] = -np.inf
        labels[labels == joined] = kept
    return np.unique(labels, return_inverse=True)[1]
