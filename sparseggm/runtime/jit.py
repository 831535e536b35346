"""Compile the few loops that NumPy cannot express.

Most kernels allocate nothing: their callers hand them room to work in. That lets Numba leave out its reference
counting, which slows both compiling and the calls inside a hot loop.
"""

import gc
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation lets sums vectorise. Full fast-math would assume away the infinities that mark known zeros.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
# A later run that needs one more small kernel has no pause to explain.
_NOTICEABLE_SECONDS = 0.5


def kernel(function: Function, allocates: bool = False) -> Function:
    """Compile `function` at its first call, and keep the machine code on disk where that is possible."""
    options = {**_OPTIONS, "nogil": True, "_nrt": allocates}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no writable folder.
        return numba.njit(**options)(function)


def allocating_kernel(function: Function) -> Function:
    return kernel(function, allocates=True)


def subroutine(function: Function) -> Function:
    """Let kernels call `function`. It is compiled with them, and needs no entry from Python."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """As `subroutine`, but written out in its one caller, which spares optimising it twice."""
    return numba.njit(inline="always", **_OPTIONS)(function)


class _Compiling(event.Listener):
    """Explains the pause of a first run, and shortens it. Numba sends no event when it loads from its cache.

    Compiling makes millions of objects, so searching them for garbage as it goes would add a fifth to its time.
    Numba's own lock keeps these calls to one thread at a time.
    """

    said = was_collecting = False
    depth, seconds, since = 0, 0.0, 0.0

    def on_start(self, started: event.Event) -> None:
        if self._is_ours(started):
            if self.depth == 0:
                self.was_collecting, self.since = gc.isenabled(), time.monotonic()
                gc.disable()
            self.depth += 1
            self._count_time()

    def on_end(self, ended: event.Event) -> None:
        if self._is_ours(ended):
            self._count_time()
            self.depth -= 1
            if self.depth == 0 and self.was_collecting:
                gc.enable()

    def _count_time(self) -> None:
        now = time.monotonic()
        self.seconds, self.since = self.seconds + now - self.since, now
        if self.seconds > _NOTICEABLE_SECONDS and not self.said:
            self.said = True
            print("sparseggm: compiling for this machine; later runs skip this.", file=sys.stderr)

    @staticmethod
    def _is_ours(compilation: event.Event) -> bool:
        return compilation.data["dispatcher"].py_func.__module__.startswith("sparseggm.")


event.register("numba:compile", _Compiling())
