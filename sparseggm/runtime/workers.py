"""Spread work over threads and joblib's workers, with a progress bar once it proves slow."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from threading import Event
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from tqdm import tqdm

from sparseggm.runtime.threads import one_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

_PATIENCE_SECONDS = 3
# A new process spends about two seconds on its imports.
_SECONDS_WORTH_PROCESSES = 6


def progress(items: Iterable[Item], label: str, verbose: int = 0, total: int | None = None) -> Any:
    """Iterate with a bar on standard error: at once if `verbose`, else on a terminal after a few seconds."""
    if verbose:
        return tqdm(items, desc=label, total=total)
    return tqdm(items, desc=label, total=total, delay=_PATIENCE_SECONDS, leave=False, disable=None)


def run_each(
    job: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None, is_large: bool
) -> Iterator[Result]:
    """Yield `job(item)` in order. Each job has one BLAS thread, so results do not depend on `n_jobs`.

    Large jobs run in threads, which share their data. Small ones would only queue for the interpreter's lock, so
    they go to processes if the first shows that the rest will take long enough. A joblib backend that the user
    has set takes all of them.
    """
    job, n_jobs = partial(_on_one_thread, job), effective_n_jobs(n_jobs)
    if n_jobs > 1 and getattr(get_active_backend(prefer="threads")[0], "uses_threads", False):
        if is_large:
            with ThreadPoolExecutor(n_jobs) as threads:  # joblib's own threads are polled, which costs a tenth.
                yield from threads.map(job, items)
            return
        started = time.perf_counter()
        yield job(items[0])
        items = items[1:]
        if (time.perf_counter() - started) * len(items) < _SECONDS_WORTH_PROCESSES:
            n_jobs = 1
    # joblib would hand processes their large arrays read-only, but a warm start is written to.
    yield from Parallel(n_jobs=n_jobs, return_as="generator", max_nbytes=None)(map(delayed(job), items))


def _on_one_thread(job: Callable[[Item], Result], item: Item) -> Result:
    with one_thread:
        return job(item)


def one_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Yield `items`, while a second thread works on the next."""
    with ThreadPoolExecutor(1) as thread:
        following = thread.submit(list, islice(items, 1))
        while ready := following.result():
            following = thread.submit(list, islice(items, 1))
            yield ready[0]


def on_last(items: Iterable[Item], job: Callable[[Item, Event], Result]) -> Result:
    """The `job` for the last of `items`, without waiting to learn which is the last.

    A second thread begins on each as it arrives. The job should give up once its event is set.
    """
    overtaken, result = Event(), Future[Result]()
    with ThreadPoolExecutor(1) as thread:
        try:
            for item in items:
                result.cancel()
                overtaken.set()
                overtaken = Event()
                result = thread.submit(job, item, overtaken)
            return result.result()
        finally:
            overtaken.set()
