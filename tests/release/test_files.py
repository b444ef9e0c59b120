"""The release's archives and checkpoints still open, and training goes on from them.

A later version may ignore a checkpoint's training state and keep only its solution, so no test here
asks for the bits of an unbroken run.
"""

import shutil

import numpy as np
import pytest
from matplotlib import pyplot as plt
from release import freeze
from release.cases import CASES, CHECKPOINTS, DATA, computed, frozen, stored

import pinnate as pn

pytestmark = pytest.mark.filterwarnings("ignore:The verdict is:pinnate.PinnateWarning")

#: Of the largest value. Another machine or backend rounds differently, and a correction's large
#: weights magnify that.
ROUNDING = 1e-9
#: A few more steps may leave the error this many times larger, as the points are new.
WORSE = 10
#: `start=` trains without the correction, which gains up to three digits and may not be repeated.
CORRECTED, CORRECTION = {"corrected", "windows_corrected", "corner"}, 1e3
#: A cold start by the release ended at least this many times above the bound.
MARGIN = 5
#: Over all three windows, the last of which is still to train. Untrained, it gives 0.05 or more.
ALL_WINDOWS = 1e-2
UNFINISHED = [name for name in CHECKPOINTS if name != "finished"]


def load(name):
    return pn.load(DATA / f"{name}.pinn")


def copied(name, folder):
    return shutil.copyfile(DATA / f"{name}.pinn", folder / "run.pinn")


def bound(name):
    """The error that training from this file must stay below."""
    return frozen(name)["error"] * WORSE * (CORRECTION if name in CORRECTED else 1)


def assert_as_frozen(solution, name):
    record = frozen(name)
    assert stored(solution) == record["stored"]
    found = computed(solution, record["points"])
    for key, wanted in record["computed"].items():
        slack = ROUNDING * np.abs(wanted).max()
        np.testing.assert_allclose(found[key], wanted, rtol=0, atol=slack, err_msg=key)


@pytest.mark.parametrize("name", CASES)
def test_a_file_gives_its_values(name):
    assert_as_frozen(load(name), name)


@pytest.mark.parametrize("name", CASES)
def test_a_file_survives_saving_again(name, tmp_path):
    load(name).save(tmp_path / "again.pinn")
    assert_as_frozen(pn.load(tmp_path / "again.pinn"), name)


@pytest.mark.parametrize("name", CASES)
def test_a_cold_start_was_far_from_the_bound(name):
    """So a run that meets the bound has gone on from the file."""
    assert frozen(name)["cold_error"] > MARGIN * bound(name)


@pytest.mark.parametrize("name", CASES)
def test_a_file_works_as_start(name):
    case, stated = CASES[name], CASES[name].state()
    # A start brings its own windows, which are fewer than were asked for if it is unfinished.
    options = case.options | {"steps": frozen(name)["further_steps"], "windows": None}
    solution = pn.solve(stated.problem, start=load(name), **options)
    assert stated.error(solution, case.until) < bound(name)


@pytest.mark.parametrize("name", ["subregions", "kinds", "stopped_corner"])
def test_a_file_exports(name, tmp_path):
    solution = load(name)
    solution.export(tmp_path / "values.npz")
    with np.load(tmp_path / "values.npz") as table:
        assert set(table) == {*solution.coords, *solution.fields}
        for field in solution.fields:
            is_inside = np.isfinite(table[field])
            assert is_inside.any()
            values = solution(field, {x: table[x][is_inside] for x in solution.coords})
            np.testing.assert_allclose(table[field][is_inside], values, rtol=0, atol=ROUNDING)


@pytest.mark.parametrize("picture", ["plot", "plot_error", "plot_residual", "plot_history"])
@pytest.mark.parametrize("name", ["windows_corrected", "stopped_unknowns"])
def test_a_file_plots(name, picture):
    plt.switch_backend("agg")
    figure = getattr(load(name), picture)()
    plt.close(figure)
    assert any(ax.has_data() for ax in figure.axes)


def resumed(name, path, **limits):
    """The solution from the call that wrote the checkpoint, and the steps that a callback saw."""
    case, seen = CHECKPOINTS[name], []
    solution = pn.solve(
        case.state().problem,
        checkpoint=path,
        callback=lambda progress: seen.append(progress.step),
        **case.options | limits,
    )
    return solution, seen


def assert_went_on(name, solution, seen, limit):
    case, saved = CHECKPOINTS[name], frozen(name)["stored"]["report"]["steps"]
    assert seen == list(range(saved + 1, limit + 1))
    assert (solution.report.steps, solution.report.stop_reason) == (limit, "step limit")
    assert case.state().error(solution, case.until) < bound(name)


@pytest.mark.parametrize("name", UNFINISHED)
def test_the_same_call_goes_on_from_a_checkpoint(name, tmp_path):
    case, path = CHECKPOINTS[name], copied(name, tmp_path)
    solution, seen = resumed(name, path)
    assert_went_on(name, solution, seen, case.options["steps"])
    assert stored(pn.load(path)) == stored(solution)
    if case.until:
        assert case.state().error(solution) < ALL_WINDOWS


@pytest.mark.parametrize("more", [0, freeze.FURTHER])
def test_a_finished_checkpoint_takes_only_the_steps_that_are_added(more, tmp_path):
    limit = CHECKPOINTS["finished"].options["steps"] + more
    solution, seen = resumed("finished", copied("finished", tmp_path), steps=limit)
    assert_went_on("finished", solution, seen, limit)


@pytest.mark.parametrize("change", ["coefficient", "seed"])
@pytest.mark.parametrize("name", CHECKPOINTS)
def test_another_call_is_refused_and_leaves_the_file(name, change, tmp_path):
    case, path = CHECKPOINTS[name], copied(name, tmp_path)
    problem = case.state(c=1.01 if change == "coefficient" else 1).problem
    options = case.options | ({"seed": 7} if change == "seed" else {})
    with pytest.raises(pn.ProblemError, match="another problem"):
        pn.solve(problem, checkpoint=path, **options)
    assert path.read_bytes() == (DATA / f"{name}.pinn").read_bytes()


def test_the_script_overwrites_nothing(tmp_path, monkeypatch):
    path = copied("finished", tmp_path)
    monkeypatch.setattr(freeze, "DATA", tmp_path)
    with pytest.raises(SystemExit, match="never regenerated"):
        freeze.main()
    assert list(tmp_path.iterdir()) == [path]


def test_a_checkpoint_goes_on_after_its_problem_has_dropped_its_windows(tmp_path):
    """Two bundled problems had `windows` among their settings."""
    case, path = CASES["stopped_window"], copied("stopped_window", tmp_path)
    report = pn.solve(
        case.state().problem, checkpoint=path, **case.options | {"windows": None}
    ).report
    assert report.steps == case.options["steps"]
    assert max(report.relative_l2.values()) < ALL_WINDOWS
