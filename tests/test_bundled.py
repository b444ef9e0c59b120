"""Each bundled problem beats a stated error after a fixed number of steps.

Each bound is 5 to 10 times the release's error, so that it holds on other machines. For a quick row
that is the worst of two or three seeds. `pytest -m slow` runs the problems that need more time.
"""

from pathlib import Path

import numpy as np
import pytest

import pinnate as pn

pytestmark = pytest.mark.filterwarnings("ignore:The verdict is:pinnate.PinnateWarning")

FOLDER = Path(__file__).parents[1] / "problems"
#: The steps, and the bound on the worst field's relative L2 error.
QUICK = {
    "burgers": (120, 7e-4),
    "convection": (120, 8e-5),
    "elasticity": (30, 2e-4),
    "heat": (30, 1.5e-6),
    "helmholtz": (50, 3e-5),
    "inverse_diffusion": (30, 5e-3),
    "kovasznay": (30, 3e-5),
    "oscillator_sweep": (30, 3e-5),
    "poisson": (20, 4e-7),
    "poisson5d": (20, 1e-4),
    "ritz_poisson": (30, 8e-3),
    "two_materials": (30, 4e-6),
    "wave": (70, 4e-4),
}
SLOW = {
    "allen_cahn": (100, 4e-2),
    "cavity": (100, 1.3e-2),
    "cavity1000": (400, 4e-2),
    "kdv": (100, 1.5e-2),
    "kuramoto_sivashinsky": (240, 8e-7),
    "poisson_holes": (150, 4e-2),
    "schrodinger": (200, 3e-3),
}
ROWS = QUICK | SLOW
#: The whole of kuramoto_sivashinsky takes ten minutes, and with fewer steps for each window even
#: the first is wrong. So its bound is for the first three of its 24 windows, before chaos sets in.
EARLY = {"kuramoto_sivashinsky": {"t=(0, 1)": "t=(0, 0.125)", '"windows": 24': '"windows": 3'}}


def edited(name, changes):
    """The problem that a user gets by copying the file and replacing these pieces of its text."""
    source, scope = (FOLDER / f"{name}.py").read_text("utf-8"), {}
    for old, new in changes.items():
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    exec(source, scope)
    return scope["problem"]


def error(name, problem):
    steps, _ = ROWS[name]
    return np.max(list(pn.solve(problem, steps=steps).report.relative_l2.values()))


def test_every_bundled_problem_has_a_row():
    assert sorted([*QUICK, *SLOW]) == pn.problems.names()


@pytest.mark.parametrize(
    "name", [*QUICK, *[pytest.param(name, marks=pytest.mark.slow) for name in SLOW]]
)
def test_a_bundled_problem_beats_its_bound(name):
    problem = edited(name, EARLY[name]) if name in EARLY else pn.problems.get(name)
    _, bound = ROWS[name]
    assert error(name, problem) < bound


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        pytest.param("heat", "on=domain.boundary", "on=domain.boundary, weight=1e-12", id="weight"),
        pytest.param("poisson", "2 * np.pi**2", "2.0002 * np.pi**2", id="scale"),
    ],
)
def test_a_spoiled_problem_misses_its_bound(name, old, new):
    _, bound = ROWS[name]
    assert error(name, edited(name, {old: new})) > bound
