"""Training near a point of the plane at which the solution is singular.

There the solution is a smooth function of the direction and of a root of the distance, though not of
the coordinates. So the networks get those as inputs, some points are spread evenly in the logarithm
of the distance, and a residual is multiplied by the power of the distance that keeps it finite.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ... import graph as g
from ...expr import Axis, coordinate_node
from ...geometry import Region
from ...graph import Node
from ..symbols import readings

#: Distances are in units of the domain's bounding box. Residuals taper off within the first, and
#: points crowd in down to the second.
_REACH, _NEAREST = 0.15, 1e-7
#: The share of a term's points that crowd round corners.
_CROWD = 0.3
#: The singular point is put this far outside the domain, so that the corner has a direction.
_OFFSET = 1e-12


@dataclass(frozen=True)
class Corner:
    """A point by its two `axes`, and a unit vector that points from it into the domain.

    `powers` says how each coordinate scales with the distance: 1, or 2 for time under diffusion.
    """

    axes: tuple[Axis, ...]
    point: tuple[float, ...]
    inward: tuple[float, ...]
    powers: tuple[int, ...]
    #: Whether the values themselves jump here, and not only their derivatives.
    is_jump: bool

    @cached_property
    def _offsets(self) -> list[Node]:
        return [
            g.add(g.div(g.sub(coordinate_node(a.name), x), a.high - a.low), _OFFSET**k * step)
            for a, x, step, k in zip(self.axes, self.point, self.inward, self.powers, strict=True)
        ]

    @cached_property
    def square(self) -> Node:
        """The square of the distance."""
        pairs = zip(self._offsets, self.powers, strict=True)
        return g.add(*[g.mul(d, d) if k == 1 else g.apply("abs", d) for d, k in pairs])

    @cached_property
    def features(self) -> tuple[Node, ...]:
        """The direction and the sixth root of the distance, as inputs for a network.

        The common singular powers, 1/2 and 2/3, are whole powers of that root. Unlike a logarithm
        it is bounded, so the value at the corner itself is as good as those beside it.
        """
        inverse = g.power(self.square, -0.5)
        pairs = zip(self._offsets, self.powers, strict=True)
        direction = [g.mul(d, inverse) for d, k in pairs if k == 1]
        return (*direction, g.sub(g.mul(4.0, g.power(self.square, 1 / 12)), 3.0))

    def touches(self, region: Region) -> bool:
        return bool(region.contains({a.name: x for a, x in zip(self.axes, self.point, strict=True)}))

    def taper(self, row: Node) -> Node:
        """About 1 far away, and the distance to the power of the order of `row` nearby."""
        scaling = {axis.name: k for axis, k in zip(self.axes, self.powers, strict=True)}
        order = max(
            (
                sum(n * scaling[x] for x, n in zip(j.attr.field.names, j.attr.orders, strict=True))
                for j in readings([row])
            ),
            default=0,
        )
        # Held in full, values that jump keep a network from finding the shape of the rest.
        order = max(order, self.is_jump)
        return g.power(g.div(self.square, g.add(self.square, _REACH**2)), order / 2)


def tapered(row: Node, corners: Sequence[Corner]) -> Node:
    for corner in corners:
        row = g.mul(corner.taper(row), row)
    return row


def crowded(
    inputs: Mapping[Node, np.ndarray],
    region: Region,
    corners: Sequence[Corner],
    rng: np.random.Generator,
) -> dict[Node, np.ndarray]:
    """The points of `region`, with some moved towards the `corners`, which it holds.

    A point moves only along a ray that stays in the region, and so it keeps its normal.
    """
    axes = corners[0].axes
    old = np.array([inputs[coordinate_node(axis.name)] for axis in axes])
    extent = np.array([[axis.high - axis.low] for axis in axes])
    powers, count = np.array(corners[0].powers)[:, None], old.shape[1]

    def holds(points: np.ndarray) -> np.ndarray:
        return region.contains({axis.name: x for axis, x in zip(axes, points, strict=True)})

    centres = np.array([corner.point for corner in corners])[:, :, None]
    distances = np.sqrt((np.abs((old - centres) / extent) ** (2 / powers)).sum(1))
    centre = centres[distances.argmin(0), :, 0].T
    wanted = _REACH * (_NEAREST / _REACH) ** rng.random(count)
    shrink = wanted / np.maximum(distances.min(0), wanted)
    new = centre + (old - centre) * shrink**powers
    moves = (rng.random(count) < _CROWD) & holds(new) & holds((old + new) / 2)
    moved = np.where(moves, new, old)
    return {**inputs, **{coordinate_node(a.name): x for a, x in zip(axes, moved, strict=True)}}
