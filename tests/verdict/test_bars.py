"""`Solution.error`, and the integrals of a solution."""

from functools import cache

import numpy as np
import pytest
from cell_problems import l_shape, line
from scipy import special

import pinnate as pn
from pinnate import Eq, dn, integral, laplacian

pytestmark = pytest.mark.filterwarnings("ignore:The verdict is:pinnate.PinnateWarning")


def waves():
    domain = pn.Box(x=(0, 1), y=(0, 1))
    x, y = domain.coords
    u, exact = pn.Field("u", x, y), np.sin(5 * x) * np.exp(y)
    return pn.Problem(
        domain, [Eq(laplacian(u), -24 * exact), Eq(u, exact, on=domain.boundary)]
    ), exact


def cooling():
    problem = pn.problems.get("heat")
    x, t = problem.domain.coords
    problem.exact = {}
    return problem, sum(np.exp(-0.1 * k**2 * t) * np.sin(k * x) for k in (np.pi, 3 * np.pi))


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (waves, {"steps": 2}),
        (waves, {"steps": 12, "network": "global"}),
        (cooling, {"steps": 2}),
        (cooling, {"steps": 24, "windows": 2}),
    ],
    ids=["cells", "network", "march", "windows"],
)
def test_a_bar_holds_its_error_and_survives_saving(tmp_path, make, settings):
    problem, exact = make()
    solution, points = pn.solve(problem, **settings), problem.domain.sample(200)
    u, x = problem.fields["u"], problem.domain.coords[0]
    for of in (lambda w: w, lambda w: w.d(x), lambda w: np.exp(w) * w.d(x, x)):
        bars, errors = solution.error(of(u), points), abs(solution(of(u) - of(exact), points))
        assert (errors < 3 * bars).mean() > 0.9 and np.median(bars / errors) < 30
    largest = abs(solution(u - exact, points)).max()
    assert largest / 5 < solution.report.largest_error["u"] < 50 * largest
    solution.save(tmp_path / "a.pinn")
    loaded = pn.load(tmp_path / "a.pinn")
    np.testing.assert_array_equal(loaded.error("u", points), solution.error(u, points))
    assert loaded.plot_error(x=0.5).axes[0].get_ylabel() == "estimated error of $u$"


def test_a_bar_has_the_shape_of_its_value():
    problem, _ = waves()
    solution, u = pn.solve(problem, steps=1), problem.fields["u"]
    grid = {"x": np.array([[0.2], [0.4], [0.6]]), "y": [0.1, 0.9]}
    assert solution.error(pn.grad(u), grid).shape == (3, 2, 2)
    assert solution.error(u, x=[], y=[]).shape == (0,)
    real, turned = (solution.error(e, grid) for e in (u, 1j * u))
    np.testing.assert_allclose(turned, real)


def test_the_largest_error_lies_at_the_singular_corner():
    place = pn.solve(l_shape(), steps=2).report.largest_error_at["u"]
    assert np.hypot(place["x"], place["y"]) < 0.1


def test_an_unknown_has_a_bar():
    domain, x, u = line()
    k = pn.Unknown("k", 1.0)
    terms = [Eq(u.d(x, x), k * np.exp(9 * x)), Eq(u, np.exp(9 * x), on=domain.boundary)]
    solution = pn.solve(
        pn.Problem(domain, [*terms, Eq(u.d(x).at(x=0), 9)]), steps=3, network="cells"
    )
    assert solution.error("k") == solution.error(k)
    assert abs(solution[k] - 81) < 3 * solution.error(k) < 1e-6


def test_a_solve_that_ended_too_early_says_so():
    solution = pn.solve(pn.problems.get("heat"), steps=1)
    with pytest.raises(pn.ProblemError, match="ended too early"):
        solution.error("u", x=0.5, t=0.5)


@cache
def plate():
    """Its field is 1 + x."""
    domain = pn.Box(x=(0, 1), y=(0, 1)) - pn.Ball(x=0.7, y=0.7, radius=0.1, name="hole")
    x, y = domain.coords
    u = pn.Field("u", x, y)
    terms = [Eq(laplacian(u), 0), Eq(u, 1 + x, on=domain.boundary)]
    return pn.solve(pn.Problem(domain, terms), steps=1), domain, u, x, y


def bump(x, width):
    return np.exp(-(((x - 0.3) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))


INTEGRALS = {
    "narrow": (lambda d, u, x, y: integral(u * bump(x, 1e-2), x, 0, 1).at(y=0.2), 1.3),
    "very narrow": (lambda d, u, x, y: integral(u * bump(x, 1e-6), x, 0, 1).at(y=0.2), 1.3),
    "pulse": (
        lambda d, u, x, y: integral(np.where((x > 0.4) & (x < 0.40001), 1e5 * u, 0), x, 0, 1).at(
            y=0.2
        ),
        1.400005,
    ),
    "singular": (lambda d, u, x, y: integral(u / np.sqrt(x), x, 0, 1).at(y=0.2), 8 / 3),
    "waves": (
        lambda d, u, x, y: integral(np.sinc(200 * x), x, 0, 1),
        special.sici(200 * np.pi)[0] / (200 * np.pi),
    ),
    "spot": (lambda d, u, x, y: integral(u * bump(x, 1e-3) * bump(y, 1e-3), over=d), 1.3),
    "area": (lambda d, u, x, y: integral(u, over=d), 1.5 - 1.7 * np.pi / 100),
    "edge": (lambda d, u, x, y: integral(u * bump(x, 1e-4), over=d.at(y=0)), 1.3),
    "hole": (lambda d, u, x, y: integral(u * dn(u), over=d.boundary["hole"]), -np.pi / 100),
    "nested": (lambda d, u, x, y: integral(integral(u * y, x, 0, 1), y, 0, 0.5), 0.1875),
}


@pytest.mark.filterwarnings("error:An integral")
@pytest.mark.parametrize("name", INTEGRALS)
def test_an_integral_adapts_to_its_integrand(name):
    (solution, *symbols), (make, wanted) = plate(), INTEGRALS[name]
    e = make(*symbols)
    assert solution(e) == pytest.approx(wanted, rel=1e-6)
    assert abs(solution(e) - wanted) < 3 * solution.error(e) + 1e-9 < 1e-5


def test_an_integral_adapts_at_many_points():
    (solution, _, u, x, _), s, ends = plate(), pn.Dummy("s"), np.linspace(0.35, 0.55, 7)
    found = solution(integral(u.at(x=s) * bump(s, 1e-3), s, 0, x), x=ends, y=0.2)
    np.testing.assert_allclose(found, 1.3, rtol=1e-8)


def test_an_integral_that_does_not_settle_is_warned_of():
    solution, _, u, x, _ = plate()
    with pytest.warns(pn.PinnateWarning, match="too rough"):
        solution(integral(u / x, x, 0, 1), y=0.2)
