"""Singular corners: which are found, and that solutions near them are right."""

import numpy as np
import pytest

import pinnate as pn
from pinnate.expr import coordinate_node
from pinnate.pde.corners import crowded
from pinnate.pde.singular import find_corners
from pinnate.pde.task import draw_inputs

pytestmark = pytest.mark.filterwarnings("ignore::pinnate.PinnateWarning")

ODD = np.pi * np.arange(1, 2000, 2)[:, None]


def hot_plate(top_value=1.0, width=1.0):
    domain = pn.Box(x=(0, width), y=(0, width))
    u, top = pn.Field("u", *domain.coords), domain.boundary.at(y=width)

    def exact(x, y):
        def image(distance):
            return np.arctan2(np.sin(np.pi * x / width), np.sinh(np.pi * distance))

        series = sum(image(m - y / width) - image(m + y / width) for m in range(1, 16, 2))
        return top_value * 2 / np.pi * series

    terms = [
        pn.Eq(pn.laplacian(u), 0),
        pn.Eq(u, top_value, on=top),
        pn.Eq(u, 0, on=domain.boundary - top),
    ]
    return pn.Problem(domain, terms, exact={u: exact})


def l_shape():
    domain = pn.Box(x=(-1, 1), y=(-1, 1)) - pn.Box(x=(0, 1), y=(-1, 0))
    x, y = domain.coords
    u, angle = pn.Field("u", x, y), np.arctan2(-x - y, y - x) + 0.75 * np.pi
    exact = (x**2 + y**2) ** (1 / 3) * np.sin(2 * angle / 3) + np.exp(x) * np.sin(y)
    terms = [pn.Eq(pn.laplacian(u), 0), pn.Eq(u, exact, on=domain.boundary)]
    return pn.Problem(domain, terms, exact={u: exact})


def half_insulated():
    domain = pn.Box(x=(-1, 1), y=(0, 1))
    x, y = domain.coords
    u, insulated = pn.Field("u", x, y), domain.boundary.at(y=0).where(x > 0)
    exact = (x**2 + y**2) ** 0.25 * np.cos(np.arctan2(y, x) / 2) + np.exp(x) * np.cos(y)
    terms = [
        pn.Eq(pn.laplacian(u), 0),
        pn.Eq(u, exact, on=domain.boundary - insulated),
        pn.Eq(u.d(y), 0, on=insulated),
    ]
    return pn.Problem(domain, terms, exact={u: exact})


def rod(time_order=1, diffusivity=1.0):
    domain = pn.Box(x=(0, 1)) * pn.Time(t=(0, 0.2))
    x, t = domain.coords
    u = pn.Field("u", x, t)
    terms = [
        pn.Eq(u.d(*[t] * time_order), diffusivity * u.d(x, x)),
        pn.Eq(u, 1, on=domain.initial),
        pn.Eq(u, 0, on=domain.boundary),
        *[pn.Eq(u.d(t), 0, on=domain.initial)] * (time_order - 1),
    ]

    def exact(x, t):
        return (4 / ODD * np.sin(ODD * x) * np.exp(-diffusivity * ODD**2 * t)).sum(0)

    return pn.Problem(domain, terms, exact={u: exact})


def sawtooth_ring():
    domain = pn.Box(x=(0, 1), periodic="x") * pn.Time(t=(0, 0.05))
    x, t = domain.coords
    u, k = pn.Field("u", x, t), 2 * np.pi * np.arange(1, 1000)[:, None]
    terms = [pn.Eq(u.d(t), u.d(x, x)), pn.Eq(u, 0.5 - x, on=domain.initial)]
    exact = {u: lambda x, t: (2 / k * np.sin(k * x) * np.exp(-(k**2) * t)).sum(0)}
    return pn.Problem(domain, terms, exact=exact)


def certain(problem):
    return sorted(tuple(c.point.values()) for c in find_corners(problem.task) if c.is_certain)


@pytest.mark.parametrize(
    ("make", "points"),
    [
        (hot_plate, [(0, 1), (1, 1)]),
        (lambda: hot_plate(1e-9, 1e-6), [(0, 1e-6), (1e-6, 1e-6)]),
        (l_shape, [(0, 0)]),
        (half_insulated, [(0, 0)]),
        (rod, [(0, 0), (1, 0)]),
        (sawtooth_ring, [(0, 0)]),
        (lambda: rod(time_order=2), []),
    ],
)
def test_the_terms_show_the_singular_corners(make, points):
    assert certain(make()) == points


def test_of_the_bundled_problems_only_the_uniform_lid_has_such_corners():
    assert [name for name in pn.problems.names() if certain(pn.problems.get(name))] == [
        "cavity1000"
    ]


def test_a_corner_that_fixes_the_pressure_is_left_alone():
    corners = find_corners(pn.problems.get("cavity").task)
    assert sorted(tuple(c.point.values()) for c in corners) == [(0, 1), (1, 0), (1, 1)]


def test_a_corner_is_as_wide_as_diffusion_reaches():
    space, time = find_corners(rod(diffusivity=5e-6).task)[0].spokes
    assert (space.unit, time.unit) == pytest.approx((2e-3, 0.2))


@pytest.mark.parametrize("make", [hot_plate, l_shape, half_insulated, rod, sawtooth_ring])
def test_crowded_points_stay_in_their_regions(make):
    task, rng = make().task, np.random.default_rng(0)
    for term in task.residuals:
        corners = [c for c in find_corners(task) if c.is_certain and term.region.contains(c.point)]
        inputs = crowded(draw_inputs(term, 2000, rng)[0], term.region, corners, rng)
        points = {axis.name: inputs[coordinate_node(axis.name)] for axis in task.domain.axes}
        assert term.region.contains(points).all()
        assert all(np.hypot(*corner.steps(inputs)).min() < 1e-5 for corner in corners)


@pytest.mark.parametrize("make", [hot_plate, l_shape, rod, sawtooth_ring])
def test_singular_problems_are_solved_to_many_digits(make):
    report = pn.solve(make(), steps=130).report
    assert report.verdict == "converged"
    assert report.relative_l2["u"] < 4e-4


def test_the_value_at_the_corner_is_right_and_survives_an_archive(tmp_path):
    solution = pn.solve(half_insulated(), steps=130)
    solution.save(tmp_path / "corner.pinn")
    loaded = pn.load(tmp_path / "corner.pinn")
    assert loaded("u", x=0, y=0) == solution("u", x=0, y=0) == pytest.approx(1, abs=2e-3)
    assert pn.solve(half_insulated(), start=loaded, steps=4).report.relative_l2["u"] < 1e-5


def test_the_residual_reveals_milder_corners():
    domain = pn.Box(x=(-1, 1), y=(-1, 1))
    u = pn.Field("u", *domain.coords)
    problem = pn.Problem(domain, [pn.Eq(-pn.laplacian(u), 1), pn.Eq(u, 0, on=domain.boundary)])
    solution = pn.solve(problem, steps=170)
    k = ODD[:10, 0] / 2
    centre = 0.5 - (2 * np.sin(k) / k**3 / np.cosh(k)).sum()
    assert len(solution._contents.ansatz.components[0].inputs) > 2
    assert solution("u", x=0, y=0) == pytest.approx(centre, abs=1e-7)


def test_a_chosen_network_gets_no_further_inputs():
    solution = pn.solve(hot_plate(), network=(6,), steps=2)
    assert len(solution._contents.ansatz.components[0].inputs) == 2
