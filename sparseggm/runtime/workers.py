"""Spread work over joblib's workers."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from joblib import Parallel, delayed

from sparseggm.runtime.threads import one_thread

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_each(
    job: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None, is_large: bool
) -> Iterator[Result]:
    """Yield `job(item)` in order. Each job has one BLAS thread, so results do not depend on `n_jobs`.

    Large jobs run in threads, which share their data. Small ones would only queue for the interpreter's lock, so
    they go to processes. A joblib backend that the user has set takes all of them.
    """
    # joblib would hand processes their large arrays read-only, but a warm start is written to.
    workers = Parallel(n_jobs, return_as="generator", prefer="threads" if is_large else None, max_nbytes=None)
    return workers(delayed(_on_one_thread)(job, item) for item in items)


def _on_one_thread(job: Callable[[Item], Result], item: Item) -> Result:
    with one_thread:
        return job(item)
