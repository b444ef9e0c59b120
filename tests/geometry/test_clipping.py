"""Nodes for the part of a region in a box: those of a tiling add up to the region."""

from itertools import pairwise, product

import numpy as np
import pytest

import pinnate as pn
from pinnate.geometry.clipping import Clipper

PLATE = pn.Box(x=(0, 1), y=(0, 1))
HOLED = PLATE - pn.Ball(x=0.4, y=0.55, radius=0.2, name="hole")
PINHOLE = PLATE - pn.Ball(x=0.4, y=0.55, radius=1e-6, name="hole")
TRIANGLE = pn.Polygon(x=[0, 1, 0.2], y=[0, 0.3, 1])
CUBE = pn.Box(x=(0, 1), y=(0, 1), z=(0, 1))
BORED = CUBE - pn.Ball(x=0.5, z=0.5, radius=0.2) * pn.Box(y=(0, 1))


def tiled_nodes(region, count=3):
    spans, size = list(pairwise(np.linspace(0, 1, count + 1))), len(region.axes)
    clipper = Clipper(region)
    boxes = [np.transpose(box) for box in product(spans, repeat=size)]
    return [own for low, high in boxes if (own := clipper.nodes(low, high, [10] * size))]


@pytest.mark.parametrize(
    ("region", "measure", "tolerance"),
    [
        (HOLED, 1 - 0.04 * np.pi, 1e-4),
        (HOLED.boundary, 4 + 0.4 * np.pi, 1e-12),
        (PINHOLE.boundary["hole"], 2e-6 * np.pi, 1e-8),
        (TRIANGLE, 0.47, 1e-9),
        (PLATE.at(y=1).where(abs(PLATE.coords[0] - 0.5) < 0.05), 0.1, 1e-9),
        (BORED, 1 - 0.04 * np.pi, 1e-4),
        (BORED.boundary, 6 - 0.08 * np.pi + 0.4 * np.pi, 1e-4),
    ],
)
def test_the_nodes_lie_in_the_region_and_their_weights_add_up(region, measure, tolerance):
    nodes = tiled_nodes(region)
    assert sum(own.weights.sum() for own in nodes) == pytest.approx(measure, rel=tolerance)
    points = np.hstack([own.points for own in nodes])
    names = [axis.name for axis in region.axes]
    assert region.contains(dict(zip(names, points, strict=True))).all()


@pytest.mark.parametrize(("domain", "volume"), [(HOLED, 1 - 0.04 * np.pi), (TRIANGLE, 0.47)])
def test_the_normals_obey_the_divergence_theorem(domain, volume):
    nodes = tiled_nodes(domain.boundary)
    flux = sum(own.weights @ (own.points * own.normals).sum(0) for own in nodes)
    assert flux == pytest.approx(2 * volume, rel=1e-10)
