"""Compile the few loops that NumPy cannot express.

Most kernels allocate nothing: their callers hand them room to work in. That lets Numba leave out its reference
counting, which slows both compiling and the calls inside a hot loop.
"""

import sys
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


class _CompilingNotice(event.Listener):
    """Explains the pause of a first run. Numba sends no event when it loads from its cache."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("sparseggm."):
            self.said = True
            print("sparseggm: compiling for this machine; later runs skip this.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilingNotice())
