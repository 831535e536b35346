"""Refuse work that cannot fit in memory, before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_ALWAYS_FITS = 2**28
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class TooLargeError(ValueError):
    """The work needs more memory than the machine has."""


def memory_limit() -> int:
    """The bytes this process may use: the machine's, its container's, its batch job's or its own limit."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files():
        with suppress(OSError, ValueError):  # A cgroup with no limit has no file, or "max" in it.
            limits.append(int(file.read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def _limit_files() -> Iterator[Path]:
    """Of this process's cgroup and those above it, which bind it too. A container may see only its own, at the top."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers == "" or "memory" in controllers.split(","):  # Version 2 names none.
            name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / folder / name for folder in (own, *own.parents))


def require_memory(n_numbers: float, purpose: str, remedy: str = "") -> None:
    """Raise unless `n_numbers` double-precision numbers fit in memory."""
    needed = 8 * n_numbers
    if needed > _ALWAYS_FITS and needed > (limit := memory_limit()):
        raise TooLargeError(
            f"{purpose} needs about {needed / 2**30:,.1f} GiB of memory, "
            f"and this machine allows {limit / 2**30:,.1f} GiB. {remedy}".rstrip()
        )
