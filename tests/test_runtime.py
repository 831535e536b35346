import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import joblib
import numba
import numpy as np
import pandas as pd
import pytest

import sparseggm as sg
from sparseggm.runtime import jit, memory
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


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": 2**29}),
        (
            "0::/job/step/task",
            {"job/memory.max": 2**29, "job/step/memory.max": 2**30, "job/step/task/memory.max": "max"},
        ),
        ("0::/job", {"job/memory.max": 2**29, "other/memory.max": 2**20}),
        ("5:cpu:/other\n4:memory:/docker/a1\n0::/", {"memory/memory.limit_in_bytes": 2**29}),
        (
            "4:memory:/job:1",
            {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/job:1/memory.limit_in_bytes": 2**29},
        ),
    ],
)
def test_the_least_limit_of_any_cgroup_above_the_process(own, files, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.memory_limit() > 2**29
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert memory.memory_limit() == 2**29


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sg.JointGGM(group="label"), "every pair of the 5,000 groups in column 'label'"),
        (sg.SparseGGM(covariates="label"), "4,999 covariates and levels"),
        (sg.GraphicalVAR(covariates="label"), "4,999 covariates and levels"),
    ],
)
def test_too_many_labels_are_refused_before_they_take_the_memory(model, message, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 2**30)
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((15000, 3)))
    table["label"] = 3 * [f"s{k}" for k in range(5000)]
    tracemalloc.start()
    try:
        with pytest.raises(memory.TooLargeError, match=message):
            model.fit(table)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()
