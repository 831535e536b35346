"""The dual of a problem without ties: a box around S, |W_ij - S_ij| ≤ alpha · w_ij.

Where the box holds zero for every pair between two sets of variables, the best W is zero there too. So the
components of the graph |S_ij| > alpha · w_ij are independent problems, and only their blocks are stored.
"""

from typing import NamedTuple

import numpy as np

from sparseggm.linalg.band import Array
from sparseggm.linalg.blocks import Blocks, blocks_of, one_block
from sparseggm.runtime.jit import kernel, subroutine

# Copying the blocks out costs more than it saves for fewer variables, or where one holds this share of them.
_FEWEST_SPLIT = 32
_LARGEST_SHARE = 0.9
_CHUNK = 64


class Box(NamedTuple):
    """`centre` and `limits` are packed, or `limits` is one row that serves for all.

    `two_sided` is 1, or 0 if W may lie any distance above the centre.
    """

    blocks: Blocks
    centre: Array
    limits: Array
    two_sided: float


class Links(NamedTuple):
    """The graph |S_ij| > limit: each variable's component, the greatest |S_ij| / limit, and the mean degree."""

    components: Array
    greatest_ratio: float
    mean_degree: float


def find_links(S: Array, limits: Array, two_sided: float) -> Links:
    p = len(S)
    components, queue, near = np.full((3, p + 1), -1)
    greatest_ratio, n_links = _search(S, limits, two_sided, np.zeros(p), components, queue, near)
    return Links(components[:p], greatest_ratio, n_links / p)


def box_around(S: Array, limits: Array, two_sided: float, links: Links | None) -> Box:
    """The box, split into the components of `links` where that pays."""
    if links is None or len(S) < _FEWEST_SPLIT or np.bincount(links.components).max() > _LARGEST_SHARE * len(S):
        return Box(one_block(len(S)), S.ravel(), limits.ravel(), two_sided)
    blocks = blocks_of(links.components)
    return Box(blocks, blocks.pack(S), blocks.pack(limits) if len(limits) > 1 else limits[0], two_sided)


@kernel
def shift_into(box: Box, W: Array, rows: Array, columns: Array, values: Array) -> float:
    """Move W to the nearest point of the box that is on the right face for each of these entries of Θ.

    Returns tr(SΘ).
    """
    blocks, centre, limits, two_sided = box
    shared, extra = len(limits) < len(centre), 0.0 if two_sided else np.inf
    for j in range(len(blocks.order)):
        start = blocks.rows[j]
        w, s, limit = W[start:], centre[start:], limits[0 if shared else start :]
        for i in range(blocks.sides[j]):
            w[i] = min(max(w[i], s[i] - limit[i]), s[i] + limit[i] + extra)
    trace = 0.0
    for k in range(len(values)):
        i, j = rows[k], columns[k]
        offset = blocks.places[j] - blocks.places[i]
        cell = blocks.diagonal[i] + offset
        slope = 0.0 if i == j else limits[0 if shared else cell]
        W[cell] = centre[cell] + (slope if values[k] > 0 else -slope)
        W[blocks.diagonal[j] - offset] = W[cell]
        trace += (1 + (i != j)) * values[k] * centre[cell]
    return trace


@subroutine
def outside_limits(s: Array, w: Array, limit: Array, two_sided: float, found: Array, n: int) -> int:
    """Append to the first n of `found` each i with |s_i - w_i| > limit_i, and return the new length."""
    for first in range(0, len(s), _CHUNK):
        # Counting is vectorised and listing is not, so only chunks that hold something are listed.
        start, stop, count = np.uint64(first), np.uint64(min(first + _CHUNK, len(s))), 0
        for i in range(start, stop):
            count += max(s[i] - w[i], two_sided * (w[i] - s[i])) > limit[i]
        for i in range(start, stop if count else start):
            found[np.uint64(n)] = i
            n += max(s[i] - w[i], two_sided * (w[i] - s[i])) > limit[i]
    return n


@kernel
def _search(
    S: Array, limits: Array, two_sided: float, zeros: Array, components: Array, queue: Array, near: Array
) -> tuple[float, int]:
    """Number the `components` breadth first. Returns the greatest |S_ij| / limit, and the number of links."""
    head = tail = n_components = n_links = 0
    greatest = 1.0
    for seed in range(len(S)):
        if components[seed] >= 0:
            continue
        components[seed], queue[tail] = n_components, seed
        tail += 1
        while head < tail:
            j = queue[head]
            s, limit, head = S[j], limits[min(j, len(limits) - 1)], head + 1
            zeros[j] = s[j]
            for a in range(outside_limits(s, zeros, limit, two_sided, near, 0)):
                i = near[a]
                n_links += 1
                if abs(s[i]) > greatest * limit[i] > 0:
                    greatest = abs(s[i]) / limit[i]
                if components[i] < 0:
                    components[i], queue[tail] = n_components, i
                    tail += 1
            zeros[j] = 0.0
        n_components += 1
    return greatest, n_links
