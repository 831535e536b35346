import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import joblib
import numba

from sparseggm.runtime import jit
from sparseggm.runtime.workers import run_each


def test_small_jobs_go_to_processes_and_large_ones_to_threads_unless_the_user_sets_a_backend():
    def places(n_jobs, is_large):
        return set(run_each(lambda _: (os.getpid(), threading.get_ident()), range(4), n_jobs, is_large))

    here = os.getpid(), threading.get_ident()
    assert places(None, is_large=False) == {here}
    assert os.getpid() not in dict(places(2, is_large=False))
    assert here not in places(2, is_large=True)
    assert set(dict(places(2, is_large=True))) == {os.getpid()}
    with joblib.parallel_config(backend="loky"):
        assert os.getpid() not in dict(places(2, is_large=True))


def test_other_code_can_still_compile_and_keeps_its_own_cache_folder():
    before, namespace = numba.config.CACHE_DIR, {}
    jit.kernel(shutil.which)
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
