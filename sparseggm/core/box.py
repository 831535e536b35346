"""The dual of a problem without ties: a box around S, |W_ij - S_ij| ≤ alpha · w_ij.

Where the box holds zero for every pair between two sets of variables, the best W is zero there too. So the
components of the graph |S_ij| > alpha · w_ij are independent problems, and only their blocks are stored.
"""

from typing import NamedTuple

import numpy as np

from sparseggm.linalg.band import Array
from sparseggm.linalg.blocks import Blocks
from sparseggm.runtime.jit import kernel, subroutine

_CHUNK = 64


class Box(NamedTuple):
    """`centre` and `limits` are packed, or `limits` is one row that serves for all.

    If `cells` lists some places of the packed matrix, they hold just those, and W is free everywhere else. The
    rows' lists then begin at `starts`. `two_sided` is 1, or 0 if W may lie any distance above the centre.
    """

    blocks: Blocks
    centre: Array
    limits: Array
    two_sided: float
    cells: Array = np.empty(0, np.int64)
    starts: Array = np.empty(0, np.int64)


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


@kernel
def shift_into(box: Box, W: Array, rows: Array, columns: Array, values: Array) -> float:
    """Move W to the nearest point of the box that is on the right face for each of these entries of Θ.

    Returns tr(SΘ).
    """
    blocks, centre, limits, two_sided, listed, starts = box
    shared, extra = len(limits) < len(centre), 0.0 if two_sided else np.inf
    for k in range(len(listed)):
        W[listed[k]] = min(max(W[listed[k]], centre[k] - limits[k]), centre[k] + limits[k] + extra)
    for j in range(0 if len(listed) else len(blocks.order)):
        start = blocks.rows[j]
        w, s, limit = W[start:], centre[start:], limits[0 if shared else start :]
        for i in range(blocks.sides[j]):
            w[i] = min(max(w[i], s[i] - limit[i]), s[i] + limit[i] + extra)
    trace = 0.0
    for k in range(len(values)):
        i, j = rows[k], columns[k]
        offset = blocks.places[j] - blocks.places[i]
        cell = place = blocks.diagonal[i] + offset
        if len(listed):
            place = starts[blocks.places[i]]
            while listed[place] < cell:
                place += 1
        slope = 0.0 if i == j else limits[0 if shared else place]
        W[cell] = W[blocks.diagonal[j] - offset] = centre[place] + (slope if values[k] > 0 else -slope)
        trace += (1 + (i != j)) * values[k] * centre[place]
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
