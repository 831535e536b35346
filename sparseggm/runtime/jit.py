"""Compile the few loops that NumPy cannot express."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation lets sums vectorise. Full fast-math would assume away the infinities that mark known zeros.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the machine code on disk where that is possible."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no writable folder.
        return numba.njit(**_OPTIONS)(function)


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
