"""Tables with many more variables than samples."""

import resource
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from problems import HERE, expression, rscript
from timing import Row, Timing, against, best_of, limited

import sparseggm as sg


def _fit(p: int, alpha: float | None = None, n_factors: int = 3) -> Timing:
    """With its peak memory in GiB, and so for a process of its own."""
    timing = best_of(partial(sg.SparseGGM(alpha).fit, expression(p, 500, n_factors)), most=3, seconds=5)
    assert timing.value.converged_
    return Timing(timing.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def _inversion(p: int) -> Timing:
    matrix = np.corrcoef(expression(p, 500).T)
    matrix.flat[:: p + 1] += 1
    return Timing(best_of(partial(np.linalg.inv, matrix), most=3, seconds=5).seconds)


def _apart(job: Callable[..., Timing], *arguments: Any) -> Timing:
    timing = limited(partial(job, *arguments), 3600)
    assert not timing.failure, timing.failure
    return timing


def _against_inversions(p: int) -> Iterator[Row]:
    ours, case = _apart(_fit, p), f"p = {p:,}, n = 500"
    yield Row("wide default search", case, "5 inversions", ours.seconds, 5 * _apart(_inversion, p).seconds)
    if p > 10_000:
        yield Row("wide default search", "its memory, in GiB", "16 GiB", ours.value, 16)
        return
    for peer in ("huge", "GeneNet"):
        yield against("wide default search", case, peer, ours, _in_r(peer, expression(p, 500)))


def _in_r(peer: str, X: np.ndarray, seconds: float = 100) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        X.T.tofile(path := Path(folder, "X"))
        command = [rscript("RSCRIPT"), HERE / "wide.R", peer, path, str(len(X))]
        try:
            return Timing(float(subprocess.run(command, capture_output=True, timeout=seconds, check=True).stdout))
        except subprocess.TimeoutExpired:
            return Timing(seconds, failure="timed out")


def wide() -> Iterator[Row]:
    for p in (2000, 5000):
        yield from _against_inversions(p)


def widest() -> Iterator[Row]:
    """Takes about twenty minutes."""
    yield from _against_inversions(20_000)
    ours = _apart(_fit, 100_000, 0.3, 0)
    yield Row("given alpha", f"p = 100,000, n = 500 in {ours.seconds:.0f} s; memory in GiB", "8 GiB", ours.value, 8)
