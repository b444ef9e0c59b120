"""The exact solution serves the report, and nothing else."""

import gc
import time
import types

import numpy as np
import pytest

import pinnate as pn
from pinnate.train.trainer import Trainer

pytestmark = pytest.mark.filterwarnings("ignore:The verdict is")


def decay(exact):
    domain = pn.Time(t=(0, 1))
    (t,) = domain.coords
    u = pn.Field("u", t)
    return pn.Problem(domain, [pn.Eq(u.d(t), -u), pn.Eq(u, 1, on=domain.initial)], {u: exact})


class Secret:
    def __call__(self, t):
        return np.exp(-t)


def reaches_secret(*roots):
    """Whether a chain of attributes, entries and closures leads from `roots` to a `Secret`."""
    stack, seen = list(roots), set()
    while stack:
        thing = stack.pop()
        if isinstance(thing, Secret):
            return True
        if id(thing) not in seen and not isinstance(thing, type | types.ModuleType):
            seen.add(id(thing))
            is_function = isinstance(thing, types.FunctionType)
            stack += (thing.__closure__ or ()) if is_function else gc.get_referents(thing)
    return False


def test_no_reference_leads_from_training_to_it(monkeypatch):
    problem, perform, reached = decay(Secret()), Trainer.perform, []
    start = pn.solve(problem, steps=2)
    assert reaches_secret(problem) and reaches_secret(start)

    def watched(trainer, action, state):
        reached.append(reaches_secret(trainer, action, state))
        return perform(trainer, action, state)

    monkeypatch.setattr(Trainer, "perform", watched)
    pn.solve(problem, steps=2, start=start, callback=lambda _: problem is None)
    assert len(reached) > 3 and not any(reached)


def test_its_time_does_not_count(monkeypatch):
    lost, read = [0.0], time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: read() + lost[0])

    def slow(t):
        lost[0] += 1e6
        return np.exp(-t)

    report = pn.solve(decay(slow), seconds=1e5, steps=8, windows=2).report
    assert lost[0] >= 3e6
    assert (report.stop_reason, report.steps) == ("step limit", 8) and report.seconds < 1e5


def test_a_nan_in_it_is_named_and_left_out():
    with pytest.warns(pn.PinnateWarning, match=r"u is not finite at \d+ of 8192 points.*t = 0.9"):
        solution = pn.solve(decay(lambda t: np.where(t < 0.9, np.exp(-t), np.nan)), steps=20)
    assert solution.report.verdict == "converged" and solution.report.relative_l2["u"] < 1e-6
    assert np.isfinite(solution.history.errors["u"]).all()
    with pytest.warns(pn.PinnateWarning, match="8192 of 8192"):
        assert pn.solve(decay(lambda t: t * np.nan), steps=2).report.relative_l2 == {}


def test_an_exception_in_it_is_raised_only_while_nothing_would_be_lost():
    def fragile(t):
        if len(t) > most:
            raise MemoryError("too many")
        return np.exp(-t)

    most = 1000
    with pytest.warns(pn.PinnateWarning, match="left out: MemoryError"):
        assert pn.solve(decay(fragile), steps=20).report.verdict == "converged"
    most = 0
    with pytest.raises(MemoryError):
        pn.solve(decay(fragile), callback=pytest.fail)
