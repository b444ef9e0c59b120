"""Random shapes at random scales, against a plain membership test that shares no code with them."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from matplotlib.path import Path

from pinnate.errors import ProblemError
from pinnate.geometry import Ball, Box, Domain, Polygon

OPERATIONS = [
    (operator.or_, operator.or_),
    (operator.sub, lambda a, b: a & ~b),
    (operator.and_, operator.and_),
]


class Frame(NamedTuple):
    """The map x = scale * (p + shift) from the unit-sized points p that the oracle takes."""

    names: str
    scale: np.ndarray
    shift: np.ndarray

    def place(self, p):
        return dict(zip(self.names, (self.scale * (p + self.shift)).T, strict=True))

    def unit(self, points):
        return np.column_stack([points[name] for name in self.names]) / self.scale - self.shift


class Shape(NamedTuple):
    domain: Domain
    inside: Callable[[np.ndarray], np.ndarray]


def primitive(rng, frame, on_grid):
    """On a grid, faces coincide, corners meet and balls touch far more often than by chance."""
    d = len(frame.names)

    def numbers(low, high, *shape):
        x = rng.uniform(low, high, shape)
        return np.round(x * 5) / 5 if on_grid else x

    kind = rng.choice(["box"] + ["ball"] * (len(set(frame.scale)) == 1) + ["polygon"] * (d == 2))
    center, size = numbers(-0.5, 0.5, d), numbers(0.15, 0.7, d)
    if kind == "box":
        box = Box(frame.place(np.array([center - size, center + size])))
        return Shape(box, lambda p: (np.abs(p - center) < size).all(axis=1))
    if kind == "ball":
        ball = Ball(frame.place(center), radius=size[0] * frame.scale[0])
        return Shape(ball, lambda p: np.linalg.norm(p - center, axis=1) < size[0])
    if on_grid:
        spokes = np.array([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]])
    else:
        angles = (np.arange(7) + rng.uniform(0, 0.9, 7)) * 2 * np.pi / 7
        spokes = np.column_stack([np.cos(angles), np.sin(angles)])
    corners = (center + spokes * numbers(0.15, 0.7, len(spokes), 1))[:: rng.choice([-1, 1])]
    return Shape(Polygon(frame.place(corners)), Path(corners).contains_points)


def random_shape(rng, frame, on_grid, leaves):
    if leaves == 1:
        return primitive(rng, frame, on_grid)
    left = rng.integers(1, leaves)
    a, b = (random_shape(rng, frame, on_grid, n) for n in (left, leaves - left))
    on_domains, on_masks = OPERATIONS[rng.integers(3)]

    def inside(p):
        return on_masks(a.inside(p), b.inside(p))

    try:
        return Shape(on_domains(a.domain, b.domain), inside)
    except ProblemError as error:
        assert "is empty" in str(error)
        assert not inside(rng.uniform(-1.3, 1.3, (5000, len(frame.names)))).any()
        return a


def random_case(seed, names):
    rng = np.random.default_rng(seed)
    d = len(names)
    scale = np.full(d, 10 ** rng.uniform(-9, 9)) if seed % 3 else 10 ** rng.uniform(-9, 9, d)
    shift = rng.choice([0, 0, 1, -1], d) * 10 ** rng.uniform(0, 5, d)
    frame = Frame(names, scale, shift)
    return rng, frame, random_shape(rng, frame, on_grid=seed % 2, leaves=rng.integers(1, 5))


def check_case(seed, names):
    rng, frame, (domain, inside) = random_case(seed, names)
    d = len(names)

    points = domain.sample(300, seed)
    assert inside(frame.unit(points)).all()

    samples = domain.boundary.draw(500, rng)
    p = frame.unit(samples.points)
    normal = np.column_stack([samples.normals[name] for name in names])
    np.testing.assert_allclose(np.linalg.norm(normal, axis=1), 1, rtol=1e-14)
    outward = normal * frame.scale
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    behind, ahead = inside(p - 1e-8 * outward), inside(p + 1e-8 * outward)
    # In the cusp where two shapes touch, the step may cross the gap.
    assert np.mean(behind & ~ahead) > (0.99 if seed % 2 else 0.999)
    assert domain.contains(samples.points).all()
    assert domain.boundary.contains(samples.points).all()

    trial = rng.uniform(-1.3, 1.3, (2000, d))
    np.testing.assert_array_equal(domain.contains(frame.place(trial)), inside(trial))

    # The divergence theorem fails if any piece of the boundary is missing or counted twice.
    rule = domain.boundary.quadrature(20_000)
    p, volume = frame.unit(rule.points), domain.measure / frame.scale.prod()
    exact = d < 3 or len(set(frame.scale)) > 1
    for k, name in enumerate(names):
        flux = rule.weights * rule.normals[name] * frame.scale[k] / frame.scale.prod()
        assert flux.sum() == pytest.approx(0, abs=1e-8 if exact else 2e-2)
        assert flux @ p[:, k] == pytest.approx(volume, abs=1e-8 if exact else 2e-2)


@pytest.mark.parametrize(
    ("names", "seed"),
    [(names, seed) for names, n in [("x", 30), ("yx", 240), ("xyz", 36)] for seed in range(n)],
)
def test_samples_lie_inside_or_on_the_boundary_and_normals_point_out(names, seed):
    check_case(seed, names)


def check_slices(seed, names):
    rng, frame, (domain, inside) = random_case(seed, names)
    trial = rng.uniform(-1.3, 1.3, (2000, len(names)))
    trial[:, 0] = frame.unit(domain.sample(1, seed))[0, 0]
    value = {names[0]: frame.place(trial)[names[0]][0]}
    cut, rim = domain.at(value), domain.boundary.at(value)
    assert (cut.dimension, rim.dimension) == (len(names) - 1, len(names) - 2)
    assert not cut.has_normal
    assert inside(frame.unit(cut.sample(100))).all()
    np.testing.assert_array_equal(cut.contains(frame.place(trial)), inside(trial))
    assert domain.boundary.contains(rim.sample(100)).all()

    for region in (domain, domain.boundary, cut):
        assert domain.embed(region) == region
    first, *_ = domain.coords
    left = domain.boundary.where(first < value[names[0]])
    right = domain.boundary - left
    assert (right.sample(100)[names[0]] >= value[names[0]]).all()
    whole = pytest.approx(domain.boundary.measure, rel=1e-8 if len(names) == 2 else 1e-2)
    assert left.measure + right.measure == whole
    assert (left | domain.boundary).measure == whole


@pytest.mark.parametrize(
    ("names", "seed"),
    [(names, seed) for names, n in [("xy", 60), ("xyz", 12)] for seed in range(n)],
)
def test_slices_and_subsets_agree_with_the_whole(names, seed):
    check_slices(seed, names)
