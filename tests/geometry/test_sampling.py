"""How points are spread and shared, and how well their weights integrate."""

from math import e, pi

import numpy as np
import pytest
from scipy.stats import qmc

from pinnate.geometry import Ball, Box, Polygon, Time

SQUARE = Box(x=(0, 1), y=(0, 1))
DISC = Ball(x=0, y=0, radius=1)
BALL = Ball(x=0, y=0, z=0, radius=1)
PLATE = Box(x=(-1, 1), y=(-1, 1)) - Ball(x=0, y=0, radius=0.5)


@pytest.mark.parametrize("n", [1, 3, 5, 1001])
def test_a_seed_gives_exactly_n_points_and_repeats(n):
    for region in (PLATE, PLATE.boundary, BALL - Box(x=(0, 1), y=(0, 1), z=(0, 1))):
        first, again, other = (region.sample(n, seed)["x"] for seed in (1, 1, 2))
        assert first.shape == (n,)
        np.testing.assert_array_equal(first, again)
        assert n == 1 or not np.array_equal(first, other)


def test_a_finite_set_gives_each_point_once_to_training():
    samples = Box(x=(2, 5)).boundary.draw(100, np.random.default_rng(0))
    assert samples.points["x"].tolist() == [2, 5]
    assert samples.normals["x"].tolist() == [-1, 1]
    assert samples.weights.tolist() == [1, 1]


@pytest.mark.parametrize("d", [1, 2, 5])
def test_points_have_low_discrepancy(d):
    points = Box({f"x{k}": (0, 1) for k in range(d)}).sample(1000)
    at_random = ((5 / 4) ** d - (13 / 12) ** d) / 1000  # the expected centred discrepancy
    assert qmc.discrepancy(np.column_stack(list(points.values()))) < at_random / 8


def test_coordinates_of_a_large_box_do_not_move_in_step():
    points = Box({f"x{k}": (0, 1) for k in range(100)}).sample(1000)
    assert np.abs(np.corrcoef(list(points.values())) - np.eye(100)).max() < 0.2


def test_units_do_not_change_the_share_of_a_face():
    domain = Box(x=(0, 1e-9), y=(0, 1e9)) * Time(t=(0, 1e4))
    samples = (domain.boundary | domain.initial).draw(500, np.random.default_rng(0))
    for name, end in [("x", 0), ("x", 1e-9), ("y", 0), ("y", 1e9), ("t", 0)]:
        assert (samples.points[name] == end).sum() == 100


INTEGRALS = {
    "interval": (Box(x=(0, 1)), lambda x: np.exp(x), e - 1),
    "box": (SQUARE * Time(t=(0, 1)), lambda x, y, t: np.exp(x + y + t), (e - 1) ** 3),
    "edges": (SQUARE.boundary, lambda x, y: np.exp(x), e + 1 + 2 * (e - 1)),
    "disc": (DISC, lambda x, y: np.exp(x * x + y * y), pi * (e - 1)),
    "circle": (DISC.boundary, lambda x, y: x**4, 3 * pi / 4),
    "ball": (BALL, lambda x, y, z: x**2 * z**2, 4 * pi / 105),
    "sphere": (BALL.boundary, lambda x, y, z: np.exp(z), 2 * pi * (e - 1 / e)),
    "sphere in 4-D": (Ball(x=0, y=0, z=0, w=0, radius=1).boundary, lambda z, **_: z**4, pi**2 / 4),
    "triangle": (Polygon(x=[0, 1, 0], y=[0, 0, 1]), lambda x, y: np.exp(x + y), 1),
    "plate with a hole": (PLATE, lambda x, y: x * x + y * y, 8 / 3 - pi / 32),
    "quarter disc": (DISC & SQUARE, lambda x, y: x * y, 1 / 8),
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_weights_integrate(name):
    region, f, exact = INTEGRALS[name]
    rule = region.quadrature(1000)
    assert 700 < len(rule.weights) < 1400
    assert region.contains(rule.points).all()
    assert rule.weights @ f(**rule.points) == pytest.approx(exact, rel=1e-11)
    drawn = region.draw(20_000, np.random.default_rng(0))
    assert drawn.weights @ f(**drawn.points) == pytest.approx(exact, rel=3e-3)


def test_a_filtered_region_integrates_roughly():
    octant = BALL & Box(x=(0, 2), y=(0, 2), z=(0, 2))
    rule = octant.quadrature(5000)
    assert rule.weights @ rule.points["z"] == pytest.approx(pi / 16, rel=5e-3)
    np.testing.assert_array_equal(rule.points["z"], octant.quadrature(5000).points["z"])
