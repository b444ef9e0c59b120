"""Each contender in a process of its own, which is timed on request."""

import multiprocessing
import os
import resource
import sys
import time
import traceback
from contextlib import contextmanager

import numpy as np

TOLERANCE = {"float32": 2e-4, "float64": 1e-10}


def peak_megabytes():
    """The most memory that this process has held."""
    if sys.platform == "linux":  # whose getrusage counts the parent's peak too
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


class Contender:
    """What a worker holds. A subclass imports its library in `__init__`, which is not timed."""

    def make_step(self):
        """A function without arguments that does the work to be timed."""
        raise NotImplementedError

    def start(self):
        """The seconds that it takes to make the step and call it once."""
        self.baseline, start = peak_megabytes(), time.perf_counter()
        self.step = self.make_step()
        self.result = self.step()
        return time.perf_counter() - start

    def times(self, seconds):
        """The time of each call, for about that many `seconds`."""
        times = []
        while sum(times) < seconds:
            start = time.perf_counter()
            self.step()
            times.append(time.perf_counter() - start)
        return times

    def megabytes(self):
        return peak_megabytes() - self.baseline


def _serve(pipe, kind, args):
    try:
        contender = kind(*args)
        pipe.send((True, None))
        while True:
            method, args = pipe.recv()
            pipe.send((True, getattr(contender, method)(*args)))
    except Exception:
        pipe.send((False, traceback.format_exc()))


@contextmanager
def environment(**variables):
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


class Worker:
    """`kind(*args)` in a new process with these environment `variables`. Call it by method name."""

    def __init__(self, kind, *args, **variables):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, kind, args), daemon=True)
        with environment(**variables):
            self._process.start()
        theirs.close()

    def answer(self):
        """The next reply. The first says only that the imports are done."""
        worked, value = self._pipe.recv()
        if not worked:
            raise RuntimeError(f"a worker failed:\n{value}")
        return value

    def ask(self, method, *args):
        """Start a call, whose result `answer` waits for."""
        self._pipe.send((method, args))

    def __call__(self, method, *args):
        self.ask(method, *args)
        return self.answer()

    def close(self):
        self._process.terminate()
        self._process.join()


@contextmanager
def running(workers):
    """Wait until all of a dict of workers are idle, and end them afterwards."""
    try:
        for worker in workers.values():
            worker.answer()
        yield workers
    finally:
        for worker in workers.values():
            worker.close()


def interleaved(workers, rounds, seconds):
    """Each worker's times, from taking turns."""
    times = {name: [] for name in workers}
    for _ in range(rounds):
        for name, worker in workers.items():
            time.sleep(0.05)  # for the last one's threads to stop spinning
            times[name] += worker("times", seconds)
    return times


def require_agreement(workers, dtype):
    loss, gradient = workers["pinnate"]("loss_and_gradient")
    for name, worker in workers.items():
        own_loss, own = worker("loss_and_gradient")
        error = max(abs(own_loss / loss - 1), np.linalg.norm(own - gradient) / np.linalg.norm(own))
        if not error < TOLERANCE[dtype]:
            sys.exit(f"{name} differs from pinnate by {error:.1e}")
