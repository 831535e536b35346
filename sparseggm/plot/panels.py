"""Choose which of a fit's views a figure shows."""

from typing import Any, get_args

import numpy as np

from sparseggm.data.times import time_text
from sparseggm.plot.views import Part, View, views

_MOST_PANELS = 16


def panels(model: Any, lag: int | None, when: Any, part: str | None) -> tuple[list[View], list[str]]:
    """The views that were asked for, and sentences on any that are left out."""
    if part not in (None, *get_args(Part)):
        raise ValueError(f"part must be one of {', '.join(map(repr, get_args(Part)))}, not {part!r}.")
    everything = views(model)
    chosen = [view for view in everything if part in (None, view.part)]
    if lag is not None:
        chosen = [view for view in chosen if view.lag == lag and (view.part != "between" or part)]
    if when is not None:
        wanted = _labels(model.network_, when)
        # One time has no differences, unless they are asked for.
        has = any if part == "differences" and len(wanted) == 1 else all
        chosen = [view for view in chosen if not view.when or has(label in wanted for label in view.when)]
    if not chosen:
        titles = "; ".join(view.title for view in everything[:8]) + "; ..." * (len(everything) > 8)
        raise ValueError(
            f"The model has no network with lag={lag!r}, when={when!r} and part={part!r}. It has: {titles}."
        )
    full = [view for view in chosen if view.when or len(view.edges)] or chosen[:1]
    notes = [f"{view.title}: no edges." for view in chosen if view not in full]
    if len(full) > _MOST_PANELS and when is None:
        notes.append(f"{_MOST_PANELS} of {len(full):,} networks, chosen around the largest differences.")
        full = _telling(full)
    return full, notes


def grid_columns(n_panels: int) -> int:
    return n_panels if n_panels <= 3 else 2 if n_panels == 4 else 3 if n_panels in (5, 6, 9) else 4


def _labels(network: Any, when: Any) -> list[Any]:
    labels, found = network.block_labels if network.block_name else [], []
    for wanted in when if isinstance(when, list | range | np.ndarray) else [when]:
        matches = [label for label in labels if label == wanted or time_text(label) == time_text(wanted)]
        if not matches:
            raise ValueError(f"The model has no time or group {wanted!r}.")
        found += matches
    return found


def _telling(chosen: list[View]) -> list[View]:
    """Those that hold throughout; the largest differences, with their two sides; and others at even steps."""
    networks = [view for view in chosen if view.part != "differences"]
    ranked = [view for view in networks if not view.when]
    differences = sorted(set(chosen) - set(networks), key=lambda view: (-(view.values**2).sum(), chosen.index(view)))
    for change in differences[: _MOST_PANELS // 4]:
        ranked += [view for view in networks if view.lag == change.lag and set(view.when) <= set(change.when)]
        ranked.append(change)
    others = [view for view in networks or differences if view not in ranked]
    room = min(max(_MOST_PANELS - len(set(ranked)), 0), len(others))
    places = np.linspace(0, len(others) - 1, room).astype(int) if networks else range(room)
    kept = list(dict.fromkeys([*ranked, *(others[k] for k in places), *differences]))[:_MOST_PANELS]
    return [view for view in chosen if view in kept]
