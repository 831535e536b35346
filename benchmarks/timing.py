"""Clocks, and the row that every suite reports."""

import multiprocessing
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# A peer whose objective exceeds ours by more than this has not solved the problem.
EQUAL_OBJECTIVE = 1e-4


@dataclass
class Timing:
    seconds: float = float("nan")
    value: Any = None
    failure: str = ""


@dataclass
class Row:
    """`ratio` is the baseline's cost over ours. With a remark, the baseline did not do the same job."""

    work: str
    case: str
    baseline: str
    ours: float
    theirs: float
    remark: str = ""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def best_of(job: Callable[[], Any], most: int = 5, seconds: float = 1.0) -> Timing:
    """The least time of up to `most` runs, which stop once they have taken `seconds` in all."""
    times: list[float] = []
    while len(times) < most and sum(times) < seconds:
        start = time.perf_counter()
        value = job()
        times.append(time.perf_counter() - start)
    return Timing(min(times), value)


def in_turn(ours: Callable[[], Timing], theirs: Callable[[], Timing]) -> tuple[Timing, Timing]:
    """The best of each over up to three rounds, so that a slow spell of the machine cannot fall on one alone."""
    rounds, start = [], time.perf_counter()
    while len(rounds) < 3 and time.perf_counter() - start < 20:
        rounds.append((ours(), theirs()))
    return tuple(min(timings, key=lambda timing: timing.seconds) for timings in zip(*rounds, strict=True))


def limited(job: Callable[[], Timing], seconds: float) -> Timing:
    """Run a peer in a process of its own, so that it can time out or fail."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def child() -> None:
        try:
            sender.send(job())
        except Exception as error:
            sender.send(Timing(failure=f"failed: {type(error).__name__}"))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    timing = receiver.recv() if receiver.poll(seconds) else Timing(seconds, failure="timed out")
    process.kill()
    process.join()
    return timing


def against(
    work: str, case: str, baseline: str, ours: Timing, theirs: Timing, excess: Callable[[Any], float] | None = None
) -> Row:
    remark = theirs.failure
    if not remark and excess is not None and not (shortfall := excess(theirs.value)) <= EQUAL_OBJECTIVE:
        remark = f"short by {shortfall:.0e}"
    return Row(work, case, baseline, ours.seconds, theirs.seconds, remark)
