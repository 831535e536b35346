"""Keep BLAS threads from slowing small matrices down."""

import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

# NumPy and SciPy each bring a thread pool. Below this side the two pools cost more than they save.
_SMALLEST_THREADED_SIDE = 2500


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _SharedLimit:
    """The limit is process-wide, so the first thread in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limiter: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limiter = _blas().limit(limits=1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limiter.restore_original_limits()


one_thread = _SharedLimit()


def threads_for(side: int) -> AbstractContextManager[None]:
    """Run BLAS on one thread unless the matrices, of this side, are large enough to gain from more."""
    return one_thread if side < _SMALLEST_THREADED_SIDE else nullcontext()
