"""Each reference is converged, meets its own conditions, and agrees with published data."""

import numpy as np
import pytest
from published import published
from scipy.io import loadmat

from pinnate.problems.references import (
    allen_cahn,
    burgers,
    cavity,
    cavity1000,
    kdv,
    kuramoto_sivashinsky,
    poisson_holes,
    schrodinger,
)
from pinnate.tables import read_table

A, B = np.random.default_rng(0).random((2, 5000))
EDGE = np.linspace(0, 1, 201)


def distance(values, expected):
    return np.linalg.norm(np.subtract(values, expected)) / np.linalg.norm(expected)


def derivatives(function, name, step, **points):
    """The first and second derivative along one coordinate, by central differences."""
    before, at, after = (
        function(**{**points, name: points[name] + shift}) for shift in (-step, 0, step)
    )
    return (after - before) / (2 * step), (after - 2 * at + before) / step**2


def test_points_broadcast_and_the_outside_is_nan():
    values = burgers.u(x=[[-1.5], [0.5], [np.nan]], t=[-0.1, 0.0])
    np.testing.assert_allclose(values, [[np.nan, np.nan], [np.nan, -1], [np.nan, np.nan]])
    assert burgers.u(x=0.5, t=0).shape == ()
    assert burgers.u(x=[], t=0).shape == (0,)
    assert np.isnan(poisson_holes.u(x=[0.3, -0.35], y=0.3)).all()


def test_a_boundary_point_in_single_precision_is_inside():
    end = np.float32(2 * np.pi)
    assert float(end) > 2 * np.pi
    assert kuramoto_sivashinsky.u(x=end, t=0) == pytest.approx(1)


@pytest.mark.parametrize("duration", [1, 10])
def test_burgers_is_converged(duration):
    x, t = 2 * A[:1000] - 1, duration * B[:1000]
    assert distance(burgers.u(x=x, t=t), burgers._cole_hopf(x, t, nodes=1000)) < 1e-14


def test_burgers_solves_its_equation():
    points = {"x": 0.1 + 0.8 * A[:100], "t": 0.1 + B[:100]}
    u_t, _ = derivatives(burgers.u, "t", 1e-5, **points)
    u_x, u_xx = derivatives(burgers.u, "x", 1e-5, **points)
    np.testing.assert_allclose(u_t + burgers.u(**points) * u_x, 0.01 / np.pi * u_xx, atol=1e-6)
    np.testing.assert_allclose(burgers.u(x=EDGE, t=0), -np.sin(np.pi * EDGE), atol=1e-14)
    np.testing.assert_allclose(burgers.u(x=[[-1], [1]], t=EDGE), 0, atol=1e-14)


@pytest.mark.parametrize(
    ("module", "function", "finer", "tolerance"),
    [
        (allen_cahn, allen_cahn.u, (3072, 750), 1e-8),
        (kdv, kdv.u, (640, 750), 1e-9),
        (kuramoto_sivashinsky, kuramoto_sivashinsky.u, (640, 750), 1e-6),
        (schrodinger, schrodinger.h, (768, 3000), 1e-6),
    ],
    ids=["allen_cahn", "kdv", "kuramoto_sivashinsky", "schrodinger"],
)
def test_an_evolution_is_converged_from_its_initial_data(module, function, finer, tolerance):
    equation = module._EQUATION
    x, t = equation.low + (equation.high - equation.low) * A, equation.duration * B
    assert 0 < distance(function(x=x, t=t), module._solve(*finer)(x, t)) < tolerance
    assert distance(function(x=x, t=0), equation.initial(x)) < tolerance
    assert distance(function(x=equation.low, t=t), function(x=equation.high, t=t)) < 1e-10


def test_schrodinger_keeps_its_mass():
    h = schrodinger.h(x=np.linspace(-5, 5, 1000, endpoint=False), t=[[0.3], [np.pi / 4], [1.5]])
    np.testing.assert_allclose(10 * np.mean(abs(h) ** 2, axis=1), 8 * np.tanh(5), rtol=1e-7)


# Each tolerance is a little above the error of the file itself, or of the reference if larger.
@pytest.mark.parametrize(
    ("function", "name", "time", "field", "tolerance"),
    [
        (burgers.u, "burgers_shock.mat", "t", "usol", 1e-11),
        (allen_cahn.u, "AC.mat", "tt", "uu", 1.5e-5),
        (kdv.u, "KdV.mat", "tt", "uu", 1e-10),
        (kuramoto_sivashinsky.u, "ks_chaotic.mat", "t", "usol", 3e-7),
        (schrodinger.h, "NLS.mat", "tt", "uu", 2e-5),
    ],
)
def test_an_evolution_agrees_with_published_data(function, name, time, field, tolerance):
    data = loadmat(published(name))
    values = function(x=data["x"].reshape(-1, 1), t=data[time].ravel())
    expected = data[field] if data[field].shape == values.shape else data[field].T
    assert distance(values, expected) < tolerance


def test_poisson_holes_is_harmonic_and_meets_its_boundary_values():
    # By the maximum principle, the error on the boundary bounds the error everywhere.
    walls = [[-0.5], [0.5]]
    np.testing.assert_allclose(poisson_holes.u(x=EDGE - 0.5, y=walls), 1, rtol=0, atol=1e-12)
    np.testing.assert_allclose(poisson_holes.u(x=walls, y=EDGE - 0.5), 1, rtol=0, atol=1e-12)
    turn = np.exp(2j * np.pi * EDGE[:-1])
    rims = (0.3 + 0.3j) * 1j ** np.arange(4)[:, None] + 0.1 * turn
    np.testing.assert_allclose(poisson_holes.u(x=rims.real, y=rims.imag), 0, atol=1e-12)
    circle = 0.1 + 0.05j + 0.18 * turn
    mean = poisson_holes.u(x=circle.real, y=circle.imag).mean()
    assert mean == pytest.approx(poisson_holes.u(x=0.1, y=0.05), abs=1e-12)


def test_poisson_holes_is_converged():
    finer = poisson_holes._solve(32)(A - 0.5, B - 0.5)
    np.testing.assert_allclose(poisson_holes.u(x=A - 0.5, y=B - 0.5), finer, rtol=0, atol=1e-12)


def test_poisson_holes_agrees_with_published_data():
    table = read_table(published("poisson1_cg_data.dat"))
    assert distance(poisson_holes.u(x=table["X"], y=table["Y"]), table["u (1)"]) < 5e-5


@pytest.mark.parametrize(("module", "lid"), [(cavity, 4 * EDGE * (1 - EDGE)), (cavity1000, 1)])
def test_a_cavity_meets_its_boundary_values(module, lid):
    zero, one = np.zeros_like(EDGE), np.ones_like(EDGE)
    x, y = np.array([EDGE, zero, one, EDGE]), np.array([zero, EDGE, EDGE, one])
    u = module.u(x=x, y=y)
    np.testing.assert_allclose(u[:3], 0, atol=1e-12)
    np.testing.assert_allclose((u[3] - lid)[1:-1], 0, atol=1e-12)
    np.testing.assert_allclose(module.v(x=x, y=y), 0, atol=1e-12)


def test_the_cavity_solves_navier_stokes():
    points = {"x": 0.1 + 0.8 * A[:100], "y": 0.1 + 0.8 * B[:100]}
    u, v = cavity.u(**points), cavity.v(**points)
    for component, along in [(cavity.u, "x"), (cavity.v, "y")]:
        (f_x, f_xx), (f_y, f_yy) = (derivatives(component, name, 1e-4, **points) for name in "xy")
        slope, _ = derivatives(cavity.p, along, 1e-4, **points)
        np.testing.assert_allclose(u * f_x + v * f_y + slope, 0.01 * (f_xx + f_yy), atol=1e-4)
    assert cavity.p(x=0, y=0) == pytest.approx(0, abs=1e-14)


def test_the_cavity_is_converged():
    finer = cavity._solve(58)
    assert distance(cavity.u(x=A, y=B), finer.u(A, B)) < 1e-7
    assert distance(cavity.v(x=A, y=B), finer.v(A, B)) < 1e-7
    assert distance(cavity.p(x=A, y=B), cavity._pressure(finer)(A, B)) < 1e-4


def test_the_cavity_agrees_with_published_data():
    x, y, u, v, p = read_table(published("lid_driven_a4.dat")).values()
    assert distance([cavity.u(x=x, y=y), cavity.v(x=x, y=y)], [u, v]) < 2.5e-4
    below = y < 0.95  # the pressure is unbounded in the upper corners
    assert distance(cavity.p(x=x, y=y)[below], p[below]) < 1e-3


def test_the_cavity_at_reynolds_1000_is_converged():
    finer = cavity1000._solve(58)
    assert distance(cavity1000.u(x=A, y=B), finer.u(A, B)) < 1e-3
    assert distance(cavity1000.v(x=A, y=B), finer.v(A, B)) < 1e-3


def test_the_cavity_at_reynolds_1000_agrees_with_botella_and_peyret():
    y, u, x, v = read_table(published("botella_peyret1998_Re1000.csv")).values()
    np.testing.assert_allclose(cavity1000.u(x=0.5, y=y), u, rtol=0, atol=5e-5)
    np.testing.assert_allclose(cavity1000.v(x=x, y=0.5), v, rtol=0, atol=5e-5)
