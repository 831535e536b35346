import _thread
import io
import threading
import time

import numpy as np
import pytest

import sparseggm as sg
from sparseggm.runtime import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def wait_for(stream, text):
    for _ in range(100):
        if text in stream.getvalue():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("kind", [Terminal, Notebook])
def test_a_slow_job_shows_its_stages_even_during_one_call(monkeypatch, kind):
    monkeypatch.setattr("sys.stderr", stream := kind())
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.0)
    with progress.Stage("fitting"):
        for item in progress.progress("ab", "folds", total=2):
            assert item == "a" or wait_for(stream, "fitting, folds 1/2")
    assert not stream.getvalue().split("\r")[-2].strip()


def test_a_quick_job_shows_nothing(monkeypatch):
    monkeypatch.setattr("sys.stderr", stream := Terminal())
    with progress.Stage("fitting"):
        time.sleep(0.6)
    assert stream.getvalue() == ""


def test_a_log_gets_lines_only_if_verbose(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0.0)
    X = np.random.default_rng(0).standard_normal((50, 4))
    with progress.Stage("waiting"):
        time.sleep(0.6)
    assert capsys.readouterr().err == ""
    sg.SparseGGM(verbose=1).fit(X)
    log = capsys.readouterr().err
    assert "] fitting, alphas\n" in log
    assert "\r" not in log


def test_ctrl_c_does_not_wait_for_a_compiled_call():
    release, finished = threading.Event(), threading.Event()

    def call():
        _thread.interrupt_main()
        release.wait(20)
        finished.set()

    with pytest.raises(KeyboardInterrupt), progress.Stage("fitting"):
        progress.interruptible(5000, call)
    assert not finished.is_set()
    assert not progress._display.stages
    release.set()


def test_a_call_in_a_thread_passes_on_its_error():
    with pytest.raises(ZeroDivisionError):
        progress.interruptible(5000, divmod, 1, 0)
