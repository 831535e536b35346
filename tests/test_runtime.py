import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import joblib
import numba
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


def test_other_code_can_still_compile_and_keeps_its_own_cache_folder():
    before, namespace = numba.config.CACHE_DIR, {}
    jit.kernel(failing)
    exec("def twice(x): return 2 * x", namespace)
    assert numba.njit(namespace["twice"])(2) == 4
    assert before == numba.config.CACHE_DIR


def test_a_kernel_is_cached_outside_the_package_until_a_routine_that_it_calls_changes(tmp_path):
    package = shutil.copytree(
        Path(jit.__file__).parents[1], tmp_path / "sparseggm", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "outer.py").write_text(
        "from sparseggm.inner import value\nfrom sparseggm.runtime.jit import kernel\n"
        "@kernel\ndef answer(): return value()\n"
    )

    def answer(value):
        (package / "inner.py").write_text(
            f"from sparseggm.runtime.jit import subroutine\n@subroutine\ndef value(): return {value}\n"
        )
        code = "from sparseggm.outer import answer; print(answer(), len(answer.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, env=environment).split()

    assert [answer(1), answer(1), answer(2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]
    assert not list(package.rglob("*.nbi"))
