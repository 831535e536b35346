"""One meaning for `random_state` everywhere."""

from typing import Any

import numpy as np


def generator(random_state: Any) -> np.random.Generator:
    """A NumPy generator from a seed, a generator, or scikit-learn's `RandomState`."""
    seed = random_state.randint(2**31) if isinstance(random_state, np.random.RandomState) else random_state
    return np.random.default_rng(seed)
