"""Worker threads: the same answers however the work is shared, and no hangs."""

import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from point_programs import assert_kernels_agree, burgers, sample

from pinnate.backends.c import sweep


@pytest.fixture
def gradient(compiled, monkeypatch):
    """A function that computes one gradient on five threads."""
    monkeypatch.setattr(sweep, "thread_count", lambda: 5)
    program = burgers()
    kernel, arrays = compiled.kernel(program), sample(program, 3001)
    return lambda *_: kernel.pullback(*arrays)[1]


@pytest.mark.parametrize("most_work", [10**7, 10**10])
def test_many_threads_and_calls_in_parts_agree_with_numpy(compiled, monkeypatch, most_work):
    monkeypatch.setattr(sweep, "thread_count", lambda: 3)
    monkeypatch.setattr(sweep, "_MOST_WORK", most_work)
    assert_kernels_agree(compiled, burgers(), 2003)


def test_callers_at_once_get_the_same_bits(gradient):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(gradient, range(60)))
    assert len({result.tobytes() for result in results}) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_workers_of_its_own(gradient):
    expected = gradient()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(gradient(), expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_kernel_works_after_ctrl_c(gradient):
    expected = gradient()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            while True:
                gradient()
    finally:
        signal.signal(signal.SIGALRM, previous)
    np.testing.assert_array_equal(gradient(), expected)
