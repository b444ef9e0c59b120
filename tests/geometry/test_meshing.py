import math

import numpy as np
import pytest

import pinnate as pn
from pinnate.geometry.meshing import is_extruded, mesh

SQUARE = pn.Box(x=(0, 1), y=(0, 1))
X, Y = SQUARE.coords
CUBE = pn.Box(x=(0, 1), y=(0, 1), z=(0, 1))
BALL = pn.Ball(x=0, y=0, z=0, radius=1)


def volumes(grid, names):
    corners = np.transpose([grid.points[name] for name in names])[grid.cells]
    return np.linalg.det(corners[:, 1:] - corners[:, :1]) / math.factorial(len(names))


@pytest.mark.parametrize(
    ("region", "names", "fixed", "measure", "tolerance"),
    [
        (pn.Box(x=(2, 5)), "x", {}, 3, 1e-12),
        (pn.Box(x=(0, 1)) | pn.Box(x=(2.5, 3)), "x", {}, 1.5, 1e-12),
        (SQUARE, "yx", {}, 1, 1e-12),
        (pn.Box(x=(0, 1)) * pn.Sweep(nu=(1e-4, 1), log=True), ["x", "nu"], {}, 0.9999, 1e-12),
        (pn.Box(x=(1e6, 1e6 + 2), y=(0, 1e-3)), "xy", {}, 2e-3, 1e-9),
        (pn.Polygon(x=[0, 2, 2, 0.7, 0.7, 0], y=[0, 0, 0.9, 0.9, 2, 2]), "xy", {}, 2.57, 1e-7),
        (pn.Polygon(x=[0, 3, 0.1], y=[0, 0.2, 0.5]), "xy", {}, 0.74, 1e-7),
        (SQUARE - pn.Ball(x=0.4, y=0.5, radius=0.2), "xy", {}, 1 - 0.04 * np.pi, 1e-3),
        (SQUARE - pn.Ball(x=0.4, y=0.5, radius=0.2), "x", {"y": 0.5}, 0.6, 1e-8),
        (SQUARE.where(Y > X**2), "xy", {}, 2 / 3, 1e-3),
        (BALL, "xz", {"y": 0.6}, 0.64 * np.pi, 1e-3),
        (CUBE, "xyz", {}, 1, 1e-12),
        (BALL, "xyz", {}, 4 / 3 * np.pi, 2e-2),
        (CUBE - pn.Ball(x=0.5, y=0.5, z=0.5, radius=0.3), "xyz", {}, 1 - 0.036 * np.pi, 5e-3),
        ((SQUARE - pn.Ball(x=0, y=0, radius=0.5)) * pn.Box(z=(0, 1)), "xyz", {}, 0.80365, 5e-3),
    ],
)
def test_cells_fill_the_region(region, names, fixed, measure, tolerance):
    grid = mesh(region, list(names), fixed, 3000)
    sizes = volumes(grid, names)
    assert sizes.min() > 0
    assert sizes.sum() == pytest.approx(measure, rel=tolerance)
    assert region.contains(grid.points).all()
    assert len(np.unique(grid.cells)) == len(grid.points[names[0]])


def test_a_hole_smaller_than_a_cell_is_kept():
    grid = mesh(SQUARE - pn.Ball(x=0.412, y=0.533, radius=0.002), ["x", "y"], count=400)
    assert 1 - volumes(grid, "xy").sum() == pytest.approx(np.pi * 0.002**2, rel=0.01)


def test_a_slice_without_thickness_has_no_cells():
    assert mesh(SQUARE.boundary, ["x", "y"]).cells.shape == (0, 3)
    assert mesh(BALL, ["x", "y"], {"z": 1}).cells.shape == (0, 3)


def test_only_a_product_is_extruded():
    assert is_extruded(pn.Ball(x=0, y=0, radius=1) * pn.Time(t=(0, 1)), "t")
    assert not is_extruded(BALL, "z")
    assert not is_extruded(SQUARE.where(Y > X**2), "y")
