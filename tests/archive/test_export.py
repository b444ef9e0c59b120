"""Exported files hold the solution's values, on real cells."""

import math
import os
import sys

import meshio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import pinnate as pn


def measure(mesh, size):
    (block,) = mesh.cells
    corners = mesh.points[block.data][..., :size]
    volumes = np.linalg.det(corners[:, 1:] - corners[:, :1]) / math.factorial(size)
    assert (volumes > 0).all()
    return block.type, volumes.sum()


def test_the_three_formats_hold_the_same_exact_numbers(version1, tmp_path):
    solution = pn.load(version1["plate"])
    for name in ("a.csv", "a.NPZ", "a.vtu"):
        solution.export(tmp_path / name)
    arrays, mesh = dict(np.load(tmp_path / "a.NPZ")), meshio.read(tmp_path / "a.vtu")
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    assert list(arrays) == ["x", "y", "u", "c"]
    assert_equal({name: table[name] for name in table.dtype.names}, arrays)
    assert_equal(mesh.point_data, arrays)
    x, y = arrays["x"], arrays["y"]
    assert_allclose(arrays["u"], solution("u", x=x, y=y), 1e-13)
    in_core = np.hypot(x - 1.5, y - 0.5) <= 0.25 + 1e-12
    assert_equal(np.isfinite(arrays["c"]), in_core)
    assert measure(mesh, 2) == ("triangle", pytest.approx(2.375 - np.pi * 0.2**2, 1e-3))


def test_slices_of_a_complex_field(version1, tmp_path):
    solution = pn.load(version1["wave"])
    solution.export(tmp_path / "a.csv", {"a": 0.5}, t=[0.25, 1])
    table = pn.read_table(tmp_path / "a.csv")
    assert set(table["t"]) == {0.25, 1} and set(table["a"]) == {0.5}
    h = table.pop("h_real") + 1j * table.pop("h_imag")
    assert_allclose(h, solution("h", table), 1e-13)
    solution.export(tmp_path / "a.npz", a=0.5, t=[0.25, 1])
    assert_equal(np.load(tmp_path / "a.npz")["h"], h)
    solution.export(tmp_path / "a.vtu", a=0.5, t=1)
    assert measure(meshio.read(tmp_path / "a.vtu"), 1) == ("line", pytest.approx(2 * np.pi))


@pytest.mark.parametrize("name", ["file", 'θ <"&">, a'])
def test_four_dimensions_and_awkward_names(solved, tmp_path, name):
    domain = pn.Time(t=(0, 5)) * pn.Box(x=(0, 1), y=(0, 2), z=(0, 3))
    solution = solved(pn.Problem(domain, [pn.Eq(pn.Field(name, *domain.coords), 1)]), steps=0)
    with pytest.warns(pn.PinnateWarning, match="the slice t=5"):
        solution.export(tmp_path / "a.vtu")
    mesh = meshio.read(tmp_path / "a.vtu")
    assert measure(mesh, 3) == ("tetra", pytest.approx(6))
    assert_allclose(mesh.point_data.pop(name), solution(name, mesh.point_data), 1e-13)
    solution.export(tmp_path / "a.npz")
    arrays = dict(np.load(tmp_path / "a.npz"))
    assert_allclose(arrays.pop(name), solution(name, arrays), 1e-13)
    assert np.ptp(arrays["t"]) > 4.9
    solution.export(tmp_path / "a.csv", x=0, y=0, z=0)
    assert list(pn.read_table(tmp_path / "a.csv")) == ["t", "x", "y", "z", name]


@pytest.mark.parametrize(
    "name, fixed, error, fault",
    [
        ("a.xlsx", {}, pn.FormatError, ".csv, .npz or .vtu"),
        ("no/a.csv", {}, pn.ProblemError, "no folder"),
        ("a.csv", {"z": 0}, pn.ProblemError, "no coordinate z"),
        ("a.csv", {"x": 9}, pn.ProblemError, "outside"),
        ("a.csv", {"x": 1, "y": 1}, pn.ProblemError, "Leave a coordinate free"),
        ("a.vtu", {"x": [0, 1]}, pn.ProblemError, "one slice"),
        ("a.vtu", {"x": 1}, pn.FormatError, "pip install meshio"),
    ],
)
def test_a_refused_export_writes_nothing(
    version1, tmp_path, monkeypatch, name, fixed, error, fault
):
    monkeypatch.setitem(sys.modules, "meshio", None)
    with pytest.raises(error, match=fault):
        pn.load(version1["plate"]).export(tmp_path / name, fixed)
    assert not os.listdir(tmp_path)
