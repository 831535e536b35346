"""Refuse work that cannot fit in memory, before it starts."""

from pathlib import Path

import psutil

_ALWAYS_FITS = 2**28
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class TooLargeError(ValueError):
    """The work needs more memory than the machine has."""


def memory_limit() -> int:
    """The bytes this process may use: the machine's, its container's or its own limit."""
    limits = [psutil.virtual_memory().total]
    if _CONTAINER_LIMIT.exists() and (text := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        limits.append(int(text))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(n_numbers: float, purpose: str) -> None:
    """Raise unless `n_numbers` double-precision numbers fit in memory."""
    needed = 8 * n_numbers
    if needed > _ALWAYS_FITS and needed > (limit := memory_limit()):
        raise TooLargeError(
            f"{purpose} needs about {needed / 2**30:,.1f} GiB of memory, "
            f"and this machine allows {limit / 2**30:,.1f} GiB."
        )
