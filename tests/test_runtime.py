import gc
import os
import threading

import joblib
import pytest

from sparseggm.runtime import jit
from sparseggm.runtime.workers import on_last, one_ahead, run_each


def failing(count):
    yield from range(count)
    raise KeyError("the items ran out")


def test_quick_small_jobs_stay_in_this_thread_unless_the_user_sets_a_backend():
    def places(is_large):
        return set(run_each(lambda _: (os.getpid(), threading.get_ident()), range(4), 2, is_large))

    here = os.getpid(), threading.get_ident()
    assert places(is_large=False) == {here}
    assert here not in places(is_large=True)
    with joblib.parallel_config(backend="loky"):
        assert os.getpid() not in dict(places(is_large=False))


def test_one_ahead_yields_everything_before_an_error():
    seen = []
    with pytest.raises(KeyError, match="ran out"):
        seen.extend(one_ahead(failing(3)))
    assert seen == [0, 1, 2]


def test_on_last_abandons_earlier_jobs_and_ignores_their_errors():
    begun = threading.Semaphore(0)

    def items():
        for item in range(3):
            yield item
            assert begun.acquire(timeout=30)

    def job(item, overtaken):
        begun.release()
        if item < 2:
            raise ValueError(overtaken.wait(30))
        return item, overtaken.is_set()

    assert on_last(items(), job) == (2, False)


def test_on_last_leaves_no_thread_behind_when_the_items_fail():
    before, outcomes = threading.active_count(), []
    with pytest.raises(KeyError):
        on_last(failing(2), lambda item, overtaken: outcomes.append(overtaken.wait(30)))
    assert all(outcomes)
    assert threading.active_count() <= before


@pytest.mark.parametrize("collecting", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was_even_if_it_fails(collecting):
    def untypable(x):
        return x.missing

    untypable.__module__ = jit.__name__
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(Exception, match="missing"):
            jit.kernel(untypable)(1.0)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
