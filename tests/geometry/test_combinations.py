"""Differences, unions and intersections, above all where faces coincide or parts are tiny."""

from math import pi, sqrt

import numpy as np
import pytest

from pinnate.errors import ProblemError
from pinnate.expr import normal
from pinnate.geometry import Ball, Box, Polygon, Time

SQUARE = Box(x=(0, 1), y=(0, 1))
CUBE = Box(x=(0, 1), y=(0, 1), z=(0, 1))
DISC = Ball(x=0, y=0, radius=1)
TRIANGLE = Polygon(x=[0, 1, 0], y=[0, 0, 1])

SIZES = {
    "L": (lambda: SQUARE - Box(x=(0.5, 1), y=(0.5, 1)), 0.75, 4),
    "L in 3-D": (lambda: CUBE - Box(x=(0.5, 1), y=(0.5, 1), z=(0.5, 1)), 0.875, 6),
    "abutting": (lambda: SQUARE | Box(x=(1, 2), y=(0, 1)), 2, 6),
    "abutting in part": (lambda: SQUARE | Box(x=(1, 2), y=(0.5, 2)), 2.5, 8),
    "abutting but for rounding": (lambda: Box(x=(0, 0.3)) | Box(x=(0.1 + 0.2, 1)), 1, 2),
    "overlapping": (lambda: SQUARE | Box(x=(0.5, 2), y=(0, 1)), 2, 6),
    "apart": (lambda: Box(x=(0, 1)) | Box(x=(2, 3)), 2, 4),
    "same": (lambda: (DISC | DISC) & DISC, pi, 2 * pi),
    "minus a neighbour": (lambda: SQUARE - Box(x=(1, 2), y=(0, 1)), 1, 4),
    "quarter plate": (lambda: SQUARE - Ball(x=0, y=0, radius=0.5), 1 - pi / 16, 3 + pi / 4),
    "half disc": (lambda: DISC & Box(x=(-1, 1), y=(0, 1)), pi / 2, pi + 2),
    "inscribed hole": (lambda: SQUARE - Ball(x=0.5, y=0.5, radius=0.5), 1 - pi / 4, 4 + pi),
    "hole refilled": (lambda: (SQUARE - DISC) | (SQUARE & DISC), 1, 4),
    "lens": (lambda: DISC & Ball(x=1, y=0, radius=1), 2 * pi / 3 - sqrt(3) / 2, 4 * pi / 3),
    "two triangles": (lambda: TRIANGLE | Polygon(x=[1, 1, 0], y=[0, 1, 1]), 1, 4),
    "square less a triangle": (lambda: SQUARE - TRIANGLE, 0.5, 2 + sqrt(2)),
    "sliver": (lambda: SQUARE - Box(x=(2**-30, 1), y=(0, 1)), 2**-30, 2 + 2**-29),
}


@pytest.mark.parametrize("name", SIZES)
def test_sizes(name):
    build, volume, surface = SIZES[name]
    assert build().measure == pytest.approx(volume, rel=1e-12)
    assert build().boundary.measure == pytest.approx(surface, rel=1e-12)


def test_removed_faces_are_outside_and_shared_faces_are_interior():
    shape = SQUARE - Box(x=(0.5, 1), y=(0.5, 1))
    inside = shape.contains({"x": [1, 1, 0.75, 0.5, 1, np.nan], "y": [0.75, 1, 1, 0.5, 0.5, 0]})
    assert inside.tolist() == [False, False, False, True, True, False]
    assert shape.at(x=1).bounds == {"x": (1, 1), "y": (0, 0.5)}
    assert shape.boundary.at(x=0.5).evaluate(normal, 1).tolist() == [[1, 0]]
    assert shape.at(x=0.5).measure == 1
    assert not shape.at(x=0.5).has_normal
    pair = SQUARE | Box(x=(1, 2), y=(0, 1))
    assert pair.at(x=1).measure == 1
    assert not pair.at(x=1).has_normal
    assert not pair.boundary.contains({"x": 1, "y": 0.5})


def test_a_quarter_plate_with_a_hole():
    plate = Box(x=(0, 4), y=(0, 4), name="plate") - Ball(x=0, y=0, radius=1, name="hole")
    hole = plate.boundary["hole"]
    points = np.column_stack(list(hole.sample(50).values()))
    assert points.min() > 0
    np.testing.assert_allclose(hole.evaluate(normal, 50), -points, atol=1e-15)
    assert plate.at(x=0).bounds["y"] == pytest.approx((1, 4))
    assert plate.at(y=0).evaluate(normal, 1).tolist() == [[0, -1]]
    assert plate.at(y=0).fixed == {"y": 0}
    assert plate.boundary - hole == plate.boundary["plate"]
    assert [(axis.low, axis.high) for axis in plate.axes] == [(0, 4), (0, 4)]


def test_a_name_may_be_shared_and_so_may_a_face():
    left, right = (Ball(x=x, y=0.5, radius=0.1, name="holes") for x in (0.3, 0.7))
    assert (SQUARE - left - right).boundary["holes"].measure == pytest.approx(0.4 * pi)
    both = Box(x=(0, 2), y=(0, 1), name="a") | Box(x=(1, 3), y=(0, 1), name="b")
    assert both.boundary["a"].measure == both.boundary["b"].measure == 5
    assert (SQUARE | left).boundary["holes"].is_empty
    with pytest.raises(ProblemError, match="'c'.*'a', 'b'"):
        both.boundary["c"]


@pytest.mark.parametrize("center", [(0.5, 0.5), (0.37, 0), (0.5, 0.5, 0.5), (0.37, 0.2, 0)])
def test_a_tiny_hole_gets_its_share_of_points(center):
    middle = dict(zip("xyz", center, strict=False))
    domain = (SQUARE if len(center) == 2 else CUBE) - Ball(middle, radius=1e-8)
    points = np.column_stack(list(domain.boundary.sample(1000).values()))
    distance = np.linalg.norm(points - center, axis=1)
    assert distance.min() == pytest.approx(1e-8, rel=1e-6)
    assert (distance < 2e-8).sum() > 20


def test_a_tiny_cap_of_a_large_sphere_is_found():
    dented = CUBE - Ball(x=0.4, y=0.3, z=11 - 1e-6, radius=10, name="dent")
    assert dented.boundary["dent"].measure == pytest.approx(2 * pi * 10 * 1e-6, rel=1e-2)
    assert dented.boundary["dent"].sample(100)["z"].max() <= 1 + 1e-11


@pytest.mark.parametrize("names", ["xy", "xyz"])
def test_a_thin_shell_is_sampled(names):
    center = dict.fromkeys(names, 0)
    shell = Ball(center, radius=1) - Ball(center, radius=1 - 1e-6)
    radii = np.linalg.norm(list(shell.sample(2000).values()), axis=0)
    assert (1 - radii).mean() == pytest.approx(0.5e-6, rel=0.02)
    assert shell.contains(shell.sample(2000)).all()
    assert shell.measure == pytest.approx(shell.boundary.measure / 2 * 1e-6, rel=1e-2)


def test_a_small_ball_in_a_box_of_many_dimensions():
    names = [f"x{k}" for k in range(8)]
    box, ball = Box(dict.fromkeys(names, (0, 1))), Ball(dict.fromkeys(names, 0.5), radius=0.01)
    assert (box & ball).measure == pytest.approx(ball.measure)
    assert not (box - ball).contains(dict.fromkeys(names, 0.5))


def test_holes_may_be_cut_before_or_after_a_product():
    time, hole = Time(t=(0, 2)), Ball(x=0.5, y=0.5, radius=0.25, name="hole")
    first = (SQUARE - hole) * time
    assert first == SQUARE * time - hole * time == SQUARE * time - hole
    assert (SQUARE * time - hole).boundary["hole"] == first.boundary["hole"]
    drilled = CUBE - hole * Box(z=(0, 1))
    assert drilled.measure == pytest.approx(1 - pi / 16, rel=1e-12)
    assert drilled.at(z=1).measure == pytest.approx(1 - pi / 16, rel=1e-3)
    assert drilled.at(z=1).evaluate(normal, 1).tolist() == [[0, 0, 1]]
    blind = CUBE - hole * Box(z=(0.5, 2))
    assert blind.boundary.at(z=0.5).measure == pytest.approx(pi / 16)
    assert blind.boundary.at(z=0.5).evaluate(normal, 1).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SQUARE - SQUARE, "is empty"),
        (lambda: SQUARE - Ball(x=0, y=0, radius=2), "is empty"),
        (lambda: SQUARE & Box(x=(1, 2), y=(0, 1)), "is empty"),
        (lambda: DISC & Ball(x=2, y=0, radius=1), "is empty"),
        (lambda: CUBE - Ball(x=0, y=0, z=0, radius=2), "is empty"),
        (lambda: SQUARE - Ball(x=0, z=0, radius=1), "same names"),
        (lambda: CUBE - DISC, r"multiply it by Box\(z=\(0, 1\)\)"),
        (lambda: Box(t=(0, 1)) | Time(t=(0, 2)), "space coordinate in one"),
        (lambda: SQUARE - Ball(x=0, y=0, radius=1e-15), "too small"),
    ],
)
def test_bad_combinations_are_refused(build, message):
    with pytest.raises(ProblemError, match=message):
        build()


def test_a_ball_that_touches_a_plane_shares_only_a_point_with_it():
    inscribed = CUBE & Ball(x=0.5, y=0.5, z=0.5, radius=0.5)
    assert len(inscribed.boundary.parts) == 1
    assert inscribed.at(z=1).dimension == 0
    assert inscribed.at(z=1).evaluate(normal, 1).tolist() == [[0, 0, 1]]


def test_shapes_that_share_only_a_curved_edge_have_nothing_in_common():
    ring = Ball(x=0, y=0, radius=2) - DISC
    x, y = ring.coords
    assert ring.where(x**2 + y**2 <= 1).is_empty
    assert (ring.where(x > 0) & DISC).is_empty
