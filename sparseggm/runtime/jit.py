"""Compile the few loops that NumPy cannot express, and keep the machine code in the user's cache."""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import register_jitable
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation lets sums vectorise. Full fast-math would assume away the infinities that mark known zeros.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
    # A call that is left standing counts references to each of its arrays.
    "forceinline": True,
}


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the machine code on disk where that is possible."""
    folder, theirs = cache_folder(), numba.config.CACHE_DIR  # type: ignore[attr-defined]
    # Numba has one setting for the whole process, which it reads as it decorates.
    numba.config.CACHE_DIR = folder  # type: ignore[attr-defined]
    try:
        return numba.njit(cache=folder is not None, nogil=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = theirs  # type: ignore[attr-defined]


def subroutine(function: Function) -> Function:
    """Let kernels call `function`. It is compiled with them, and needs no entry from Python."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """As `subroutine`, but written out in its caller before compiling, which spares optimising it twice."""
    return numba.njit(inline="always", **_OPTIONS)(function)


@cache
def cache_folder() -> str | None:
    """A folder for this version of the kernels; None if it cannot be written.

    Numba notices a change only in a kernel's own file, so the name is a digest of every file that has one.
    """
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    digest = hashlib.sha256(b"".join(source for source in sources if b"runtime.jit" in source)).hexdigest()
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path(), "sparseggm", digest[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return str(folder) if os.access(folder, os.W_OK) else None


class _Compiling(event.Listener):
    """Explains the pause of a first run. Numba sends no event when it loads from its cache."""

    is_first_run: bool | None = None

    def on_end(self, ended: event.Event) -> None:
        pass

    def on_start(self, started: event.Event) -> None:
        # Everybody's compilations come here, and a function made by `exec` has no module.
        if not str(started.data["dispatcher"].py_func.__module__).startswith("sparseggm."):
            return
        if self.is_first_run is None:
            self.is_first_run = (folder := cache_folder()) is None or not any(Path(folder).rglob("*.nbi"))
            if self.is_first_run:
                print("sparseggm: compiling for this machine; later runs skip most of this.", file=sys.stderr)


event.register("numba:compile", _Compiling())
