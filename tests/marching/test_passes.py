"""The budget of a march, and what becomes of its solution."""

import os
import signal

import numpy as np
import pytest
from time_problems import IN_SPACE, LUMPED, scalar, span

import pinnate as pn
from pinnate.marching.marcher import Marcher
from pinnate.train import checkpoint, solver
from pinnate.train.passes import MarchPolicy
from pinnate.train.policy import Policy

pytestmark = pytest.mark.filterwarnings("ignore:The verdict is:pinnate.PinnateWarning")


def with_work(monkeypatch, work, **march):
    policy = Policy(default_work=work, march=MarchPolicy(**march))
    monkeypatch.setattr(solver, "Policy", lambda: policy)


def test_each_pass_is_a_step_and_is_finer_than_the_last():
    seen = []
    solution = pn.solve(pn.problems.get("heat"), steps=3, callback=lambda p: seen.append(p.step))
    assert seen == solution.history.step.tolist() == [1, 2, 3]
    assert (np.diff(np.log10(solution.history.errors["u"])) < -2).all()
    assert solution.report.trusted_until == 1 and "marched in" in str(solution.report)


def test_one_pass_alone_is_not_called_converged():
    report = pn.solve(LUMPED["spinning"](), steps=1).report
    assert report.verdict == "doubtful" and "only one pass" in report.notes[0]


@pytest.mark.parametrize("work", [1.5e10, 3e10])
def test_a_small_budget_reaches_the_end_with_an_honest_estimate(monkeypatch, work):
    with_work(monkeypatch, work)
    first, second = (pn.solve(pn.problems.get("convection")).report for _ in range(2))
    assert (first.stop_reason, first.trusted_until) == ("work budget", 1)
    assert first.relative_l2["u"] < 3 * first.estimated_error["u"] < 5e-2
    assert first.relative_l2 == second.relative_l2


def test_a_budget_that_ends_on_the_way_says_where(monkeypatch):
    with_work(monkeypatch, 1e9)
    report = pn.solve(pn.problems.get("convection")).report
    assert report.verdict == "failed" and "came to a stop" in report.notes[0]
    assert report.trusted_until < 1


def test_ctrl_c_within_a_pass_keeps_the_one_before(monkeypatch, ctrl_c):
    with_work(monkeypatch, 1e12, lot_work=1e8)
    advanced = Marcher.advanced

    def pressed(self, front, demand, work):
        if demand.tolerance < 1e-7:
            os.kill(os.getpid(), signal.SIGINT)
        return advanced(self, front, demand, work)

    monkeypatch.setattr(Marcher, "advanced", pressed)
    report = pn.solve(pn.problems.get("convection")).report
    assert (report.stop_reason, report.steps, report.verdict) == ("interrupted", 2, "converged")
    assert report.relative_l2["u"] < 1e-5


@pytest.mark.parametrize("make", [LUMPED["delayed"], IN_SPACE["travelling_front"]])
def test_a_march_resumes_from_within_a_pass(monkeypatch, tmp_path, make):
    with_work(monkeypatch, 1e12, lot_work=1e8)
    monkeypatch.setattr(checkpoint, "_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_SHARE", 1e9)
    path, advanced, starts = tmp_path / "run.pinn", Marcher.advanced, []

    def crashing(self, front, demand, work):
        starts.append(front.time)
        if front.time > 2 and starts.count(front.time) == 1 and sum(t > 2 for t in starts) == 1:
            raise OSError
        return advanced(self, front, demand, work)

    monkeypatch.setattr(Marcher, "advanced", crashing)
    with pytest.raises(OSError):
        pn.solve(make(), steps=2, checkpoint=path)
    count, saved = len(starts), pn.load(path).report
    assert (saved.stop_reason, saved.ansatz) == ("checkpoint", "marched")
    report = pn.solve(make(), steps=2, checkpoint=path).report
    assert starts[count] == starts[count - 1] > 2
    assert report.verdict == "converged" and report.relative_l2["u"] < 1e-4
    assert pn.solve(make(), steps=3, checkpoint=path).report.relative_l2["u"] < 1e-7


@pytest.mark.parametrize("make", [LUMPED["riccati_from_the_end"], IN_SPACE["rod_in_a_bath"]])
def test_a_saved_march_opens_whole(tmp_path, make):
    problem = make()
    solution, points = pn.solve(problem, steps=2), problem.domain.sample(50)
    solution.save(tmp_path / "a.pinn")
    loaded = pn.load(tmp_path / "a.pinn")
    np.testing.assert_array_equal(loaded("u", points), solution("u", points))
    assert str(loaded.report) == str(solution.report)
    assert loaded.report.trusted_until == solution.report.trusted_until


def test_a_thousand_windows_are_no_larger_a_graph_than_a_few():
    def marched(end):
        domain, t, u = span(end, complex=True)
        return pn.solve(scalar(domain, u, 1j * u, 1, np.exp(1j * t)), steps=1)

    few, many = marched(100), marched(3000)
    assert many.report.windows > 1000 and many.report.relative_l2["u"] < 1e-5
    short, long = (
        len(pn.graph.walk(own._contents.ansatz.fields["u"].parts)) for own in (few, many)
    )
    assert long < 1.5 * short


def test_a_march_can_start_another_or_a_network():
    first = pn.solve(pn.problems.get("heat"), steps=2)
    assert pn.solve(pn.problems.get("heat"), steps=2, start=first).report.ansatz == "marched"
    for network in ("global", "cells"):
        report = pn.solve(pn.problems.get("heat"), steps=2, start=first, network=network).report
        assert report.relative_l2["u"] < 1e-2
