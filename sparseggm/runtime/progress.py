"""Say what a long job is doing, and keep it open to Ctrl-C.

Jobs open stages, one inside another. A thread shows them on one line of standard error, so that the line also moves
during a single long call. Only the main thread of the main process has stages: workers would all write at once.
"""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import Any, Self, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

PATIENCE_SECONDS = 2.0
_TICK_SECONDS, _LOG_SECONDS = 0.25, 5.0
# No single call on a smaller matrix takes long enough to hold up Ctrl-C.
SMALLEST_SLOW_SIDE = 1000


class Stage:
    """A context for one part of a job. `done` counts its items, out of any `total`, and `detail` says more."""

    def __init__(
        self, label: str, verbose: int = 0, total: int | None = None, detail: Callable[[], str] | None = None
    ) -> None:
        self.label, self.verbose, self.total, self.detail = label, verbose, total, detail
        self.done, self.started = 0, time.monotonic()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread() and multiprocessing.parent_process() is None:
            _display.open(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self in _display.stages:
            _display.close(self)

    def __str__(self) -> str:
        text = self.label + (f" {self.detail()}" if self.detail else "")
        if self.total is None:
            return f"{text} {self.done}" if self.done else text
        left = (time.monotonic() - self.started) * (self.total - self.done) / max(self.done, 1)
        return f"{text} {self.done:,}/{self.total:,}" + f" ({tqdm.format_interval(left)} left)" * (self.done > 0)


def progress(items: Iterable[Item], label: str, verbose: int = 0, total: int | None = None) -> Iterator[Item]:
    """Iterate within a stage that counts the items."""
    with Stage(label, verbose, total) as stage:
        for item in items:
            yield item
            stage.done += 1


class _Display:
    """Rewrites one line in a terminal or a notebook. With `verbose`, it starts at once, and in a log it adds lines."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._lock = threading.RLock()
        self._ticker: threading.Thread | None = None
        self._line: Any = None
        self._logged = 0.0

    def open(self, stage: Stage) -> None:
        with self._lock:
            self.stages.append(stage)
            if stage.verbose:
                self._show(is_news=True)
            if self._ticker is None or not self._ticker.is_alive():
                self._ticker = threading.Thread(target=self._tick, name="sparseggm progress", daemon=True)
                self._ticker.start()

    def close(self, stage: Stage) -> None:
        with self._lock:
            del self.stages[self.stages.index(stage) :]  # An abandoned loop may have left its own inside.
            if not self.stages and self._line is not None:
                self._line.close()
                self._line = None

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not self.stages:
                    self._ticker = None
                    return
                self._show()

    def _show(self, is_news: bool = False) -> None:
        now, is_verbose = time.monotonic(), any(stage.verbose for stage in self.stages)
        if sys.stderr is None or not (is_verbose or now - self.stages[0].started > PATIENCE_SECONDS):
            return
        text = f"[{tqdm.format_interval(now - self.stages[0].started)}] {', '.join(map(str, self.stages))}"
        if sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"):
            if self._line is None:
                self._line = tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True)
            self._line.set_description_str(text)
        elif is_verbose and (is_news or now - self._logged > _LOG_SECONDS):
            self._logged = now
            print(text, file=sys.stderr, flush=True)


_display = _Display()


def interruptible(side: int, call: Callable[..., Item], *arguments: Any) -> Item:
    """`call(*arguments)`, for compiled code on a matrix of this side.

    Python sees Ctrl-C only between such calls. So a long one gets a thread, which is left to finish alone.
    """
    if side < SMALLEST_SLOW_SIDE or threading.current_thread() is not threading.main_thread():
        return call(*arguments)
    outcome: Future[Item] = Future()

    def work() -> None:
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    # An executor would wait for its thread at exit, and Windows interrupts no endless wait.
    threading.Thread(target=work, daemon=True).start()
    while not wait([outcome], _TICK_SECONDS).done:
        pass
    return outcome.result()
