"""Faces, slices, subsets, their unions, and regions given for a larger domain."""

from math import pi

import numpy as np
import pytest

from pinnate.errors import ProblemError
from pinnate.expr import normal
from pinnate.geometry import Ball, Box, Polygon, Time

SQUARE = Box(x=(0, 1), y=(0, 1))
DISC = Ball(x=0, y=0, radius=1)
HEATED = SQUARE * Time(t=(0, 2))
x, y, t = HEATED.coords


def normals(region):
    return np.unique(region.evaluate(normal, 40).round(12), axis=0).tolist()


def test_a_face_keeps_its_normal_however_it_is_reached():
    assert HEATED.at(x=0) == HEATED.boundary.at(x=0) == HEATED.at({x: 0.1 + 0.2 - 0.3})
    for region in (
        HEATED.at(x=0),
        HEATED.initial.at(x=0),
        HEATED.at(x=0, t=2),
        HEATED.at(y=0.5).at(x=0),
        HEATED.at(x=0).at(y=0),
        HEATED.where(y > 0.5).at(x=0),
        HEATED.between("t", 0, 1).at(x=0),
        (HEATED - HEATED.where(y > 0.5)).at(x=0),
    ):
        assert normals(region) == [[-1, 0]]


def test_interior_slices_and_corners_have_no_normal():
    for region in (SQUARE, SQUARE.at(x=0.5), SQUARE.at(x=0, y=0), SQUARE.boundary.at(x=0, y=0)):
        assert not region.has_normal
        with pytest.raises(ProblemError, match="normal"):
            region.evaluate(normal, 1)
    assert SQUARE.boundary.at(x=0, y=0).measure == 1


def test_a_slice_of_a_curved_boundary_is_points_or_curves():
    assert normals(DISC.boundary.at(x=0.6)) == [[0.6, -0.8], [0.6, 0.8]]
    assert DISC.boundary.at(y=0).measure == 2
    assert normals(DISC.at(x=1)) == normals(DISC.boundary.at(x=1)) == [[1, 0]]
    assert DISC.at(x=0.6).measure == pytest.approx(1.6)
    sphere = Ball(x=0, y=0, z=0, radius=1).boundary
    assert sphere.at(z=0.6).measure == pytest.approx(2 * pi * 0.8)
    np.testing.assert_allclose(sphere.at(z=0.6).evaluate(normal[2], 9), 0.6)
    assert normals(sphere.at(z=0.6, y=0)) == [[-0.8, 0, 0.6], [0.8, 0, 0.6]]
    notched = Polygon(x=[0, 2, 2, 1, 0], y=[0, 0, 2, 1, 2])
    assert (notched.at(y=1.5).measure, notched.boundary.at(y=1.5).measure) == (1, 4)


def test_a_slice_outside_is_empty():
    line = Box(x=(0.5, 3.14))
    assert line.at(x=3.14).has_normal
    assert line.at(x=3.2).is_empty and line.boundary.at(x=1).is_empty
    assert (SQUARE - DISC).at(x=0.1, y=0.1).is_empty
    assert SQUARE.where(x > 2).is_empty
    with pytest.raises(ProblemError, match="'x = 3.2' is empty"):
        line.at(x=3.2).sample(1)


def test_unions_and_differences():
    boundary = SQUARE.boundary
    assert normals(boundary - boundary.at(x=0)) == [[0, -1], [0, 1], [1, 0]]
    assert boundary - SQUARE.at(x=0) - SQUARE.at(x=1) == SQUARE.at(y=1) | SQUARE.at(y=0)
    assert (boundary | boundary.where(x > 0.5)) == boundary
    assert (boundary - boundary).is_empty
    assert SQUARE - boundary == SQUARE
    assert boundary - SQUARE.at(x=0.5) == boundary
    assert (boundary - DISC).measure == pytest.approx(2)
    assert (SQUARE & DISC.boundary).measure == pytest.approx(pi / 2)
    assert (HEATED.boundary - SQUARE.at(x=0)).measure == 6
    assert (DISC.boundary - DISC.boundary.where(y > 0.5)).measure == pytest.approx(4 * pi / 3)
    assert DISC.boundary * Time(t=(0, 1)) == (DISC * Time(t=(0, 1))).boundary


def test_a_point_joined_to_a_face_gets_points():
    points = (SQUARE.at(x=0) | SQUARE.at(x=0.5, y=0.5) | SQUARE.at(x=0, y=1)).sample(100)
    assert 5 < (points["x"] == 0.5).sum() < 20
    assert points["y"].max() < 1


def test_conditions_cut_curves_exactly():
    assert SQUARE.where((x > 0.25) & ~(y >= 0.5)).bounds == {"x": (0.25, 1), "y": (0, 0.5)}
    assert SQUARE.boundary.where((x < 0.25) | (y < 0.25)).measure == 2.5
    assert DISC.boundary.where(y > x).measure == pytest.approx(pi, rel=1e-14)
    assert DISC.boundary.where(normal[0] > 0.5).measure == pytest.approx(2 * pi / 3, rel=1e-14)
    assert normals(SQUARE.boundary.where(normal[1] > 0)) == [[0, 1]]
    assert SQUARE.where(np.sin(100 * pi * x) > 0).measure == pytest.approx(0.5, rel=1e-12)
    assert SQUARE.where(np.sqrt(x - 0.5) < 0.5).measure == pytest.approx(0.25)
    assert Box(x=(0, 1)).boundary.where(x > 0).sample(2)["x"].tolist() == [1, 1]


def test_rounding_does_not_decide_a_condition_along_a_face():
    assert DISC.boundary.where(x**2 + y**2 < 1).is_empty
    assert DISC.boundary.where(x**2 + y**2 >= 1) == DISC.boundary
    assert Box(x=(0, 0.1 + 0.2)).boundary.where(x > 0.3).is_empty


def test_a_face_picked_with_a_margin_comes_without_stubs_of_its_neighbours():
    assert SQUARE.boundary.where(x > 1 - 1e-9) == SQUARE.at(x=1)
    assert normals(SQUARE.boundary.where(x > 0.99)) == [[0, -1], [0, 1], [1, 0]]


def test_tiny_subsets_are_found():
    bottom = SQUARE.at(y=0)
    assert bottom.where(abs(x - 0.3141) < 1e-9).measure == pytest.approx(2e-9, rel=1e-6)
    rest = bottom - bottom.where(abs(x - 0.3141) > 1e-9)
    assert rest.measure == pytest.approx(2e-9, rel=1e-6)
    spot = SQUARE.where(np.hypot(x - 0.3, y - 0.8) < 1e-6)
    assert spot.measure == pytest.approx(pi * 1e-12, rel=1e-2)
    assert spot.evaluate(np.hypot(x - 0.3, y - 0.8), 500).max() < 1e-6
    pair = SQUARE.where(np.hypot(abs(x - 0.5) - 0.3, y - 0.8) < 1e-4)
    assert (pair.sample(100)["x"] < 0.5).sum() == pytest.approx(50, abs=2)


def test_a_subset_is_closed():
    lower = SQUARE.where(x + y < 1)
    inside = lower.contains({"x": [0.5, 0.5, 0.5, 1], "y": [0.4, 0.5, 0.5001, 0]})
    assert inside.tolist() == [True, True, False, True]


def test_materials_and_their_interface():
    lower, upper = Box(x=(0, 1), y=(0, 0.5)), Box(y=(0.5, 1), x=(0, 1))
    assert HEATED.embed(lower).measure == 1
    interface = HEATED.embed(lower.at(y=0.5))
    assert (interface.axes, interface.measure, interface.fixed) == (HEATED.axes, 2, {"y": 0.5})
    assert normals(interface) == normals(lower.boundary & upper.boundary) == [[0, 1]]
    assert normals(HEATED.embed(upper.boundary.at(y=0.5))) == [[0, -1]]
    assert SQUARE.embed(lower.boundary - SQUARE.boundary) == SQUARE.embed(lower.at(y=0.5))
    assert not (lower.boundary | upper.boundary).has_normal
    assert (lower.boundary | upper.boundary).measure == 5
    assert HEATED.embed(SQUARE) == HEATED
    assert HEATED.embed(SQUARE.boundary) == HEATED.boundary


def test_a_region_over_fewer_coordinates_takes_the_rest_from_the_domain():
    cylinder = DISC * Time(t=(0, 2))
    assert cylinder.embed(Time(t=(0, 1))).measure == pytest.approx(pi)
    assert cylinder.embed(Box(x=(0, 1))).measure == pytest.approx(pi, rel=1e-2)
    assert cylinder.embed(Box(x=(0, 1)).at(x=0.6)).measure == pytest.approx(3.2)


def test_time_windows():
    assert HEATED.between("t", 0.5, 1).bounds["t"] == (0.5, 1)
    assert HEATED.boundary.between("t", 0.5, 1).measure == 2
    assert HEATED.initial.between("t", 0, 1) == HEATED.initial
    assert HEATED.initial.between("t", 0.5, 1).is_empty
    assert HEATED.where(t < 1).between("t", 1, 2).is_empty


def test_regions_are_values_with_readable_names():
    plate = Box(x=(0, 1), y=(0, 1)) - Ball(x=0.5, y=0.5, radius=0.1, name="hole")
    assert len({SQUARE.where(x + y < 1), Box(x=(0, 1), y=(0, 1)).where(x + y < 1)}) == 1
    assert SQUARE.where(x + y < 1) != SQUARE.where(x + y > 1)
    assert SQUARE.boundary != SQUARE
    assert str(HEATED.initial) == "t = 0"
    assert str(plate.boundary["hole"]) == "boundary['hole']"
    assert str(plate.boundary - plate.boundary.at(x=0)) == "boundary - (boundary at x = 0)"
    assert str(Box(x=(-2, 2)).embed(Box(x=(0, 1)).boundary)) == "boundary of Box(x=(0, 1))"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SQUARE.at(), "x, y"),
        (lambda: SQUARE.at(z=0), "got z"),
        (lambda: SQUARE.at(x=[0, 1]), "one finite number"),
        (lambda: SQUARE.at(x=y), "one finite number"),
        (lambda: SQUARE.where(x == 0), r"at\(x=0\)"),
        (lambda: SQUARE.where((x == 0) & (y > 0)), r"at\(x=0\)"),
        (lambda: SQUARE.where(x), "not a condition"),
        (lambda: SQUARE.where(lambda x, y: x > 0), "domain.coords"),
        (lambda: SQUARE.where(t > 1), "not a coordinate"),
        (lambda: SQUARE.where(normal[0] > 0), "normal"),
        (lambda: SQUARE.where(np.sin(1e7 * x) > 0), "thousands of pieces"),
        (lambda: SQUARE.sample(0), "positive integer"),
        (lambda: SQUARE.sample(2.5), "positive integer"),
        (lambda: SQUARE.embed(x > 0), "takes a region"),
        (lambda: SQUARE.embed(HEATED.initial), "coordinate t"),
        (lambda: SQUARE.embed(DISC), "reaches outside"),
        (lambda: SQUARE.embed(Box(x=(0, 1 + 1e-9), y=(0, 1))), "reaches outside"),
        (lambda: DISC.embed(Box(x=(0, 2))), "reaches outside"),
        (lambda: (SQUARE - Ball(x=0.3, y=0.6, radius=1e-3)).embed(SQUARE), "reaches outside"),
    ],
)
def test_bad_regions_are_refused(build, message):
    with pytest.raises(ProblemError, match=message):
        build()
