"""Training near a point of the plane at which the solution is singular.

There the solution is a smooth function of the direction and of a root of the distance, though not
of the coordinates. So the networks get those as inputs, some points are spread evenly in the
logarithm of the distance, and a residual is multiplied by the power of it that keeps it finite.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import graph as g
from ..expr import Axis, coordinate_node
from ..geometry import Region
from ..graph import Node
from .symbols import readings

#: In a corner's units, residuals taper off within the first distance, and points crowd in down to
#: the second.
_REACH, _NEAREST = 0.15, 1e-7
#: The share of a term's points that crowd round corners.
_CROWD = 0.3
#: The singular point is put this far outside the domain, so that the corner has a direction.
_OFFSET = 1e-12


class Spoke(NamedTuple):
    """One coordinate as seen from a corner, which is `at` this value of it.

    `inward` is its part of the direction into the domain. A step of one `unit` counts as a distance
    of 1, and a step grows as this `power` of the distance: 2 for time under diffusion, or else 1.
    """

    axis: Axis
    at: float
    inward: float
    unit: float
    power: int

    def graphs(self) -> tuple[Node, Node]:
        """The step from the corner, and its part of the square of the distance."""
        step, length = g.sub(coordinate_node(self.axis.name), self.at), _length(self.axis)
        if self.axis.periodic:
            arc, half = length / (math.pi * self.unit), g.mul(step, math.pi / length)
            chord = g.mul(arc, g.apply("sin", half))
            return g.mul(chord, g.apply("cos", half)), g.mul(chord, chord)
        step = g.add(g.div(step, self.unit), _OFFSET**self.power * self.inward)
        return step, g.mul(step, step) if self.power == 1 else g.apply("abs", step)

    def steps(self, values: np.ndarray) -> np.ndarray:
        """The shortest steps from the corner to `values`, as shares of the axis."""
        steps = (values - self.at) / _length(self.axis)
        return steps - np.rint(steps) if self.axis.periodic else steps

    def values(self, steps: np.ndarray) -> np.ndarray:
        """Where `steps`, in units, lead."""
        values = self.at + steps * self.unit
        return values + _length(self.axis) * (self.axis.periodic & (values < self.axis.low))


def _length(axis: Axis) -> float:
    return axis.high - axis.low


@dataclass(frozen=True)
class Corner:
    spokes: tuple[Spoke, ...]
    #: Whether the values themselves jump here, and not only their derivatives.
    is_jump: bool
    #: Whether the terms show that it is singular. If not, only training can.
    is_certain: bool

    @property
    def point(self) -> dict[str, float]:
        return {spoke.axis.name: spoke.at for spoke in self.spokes}

    @cached_property
    def _square(self) -> Node:
        return g.add(*[spoke.graphs()[1] for spoke in self.spokes])

    @cached_property
    def features(self) -> tuple[Node, ...]:
        """The direction and the sixth root of the distance, as inputs for a network.

        The common singular powers, 1/2 and 2/3, are whole powers of that root. Unlike a logarithm
        it is bounded, so the value at the corner itself is finite.
        """
        inverse = g.power(self._square, -0.5)
        direction = [g.mul(s.graphs()[0], inverse) for s in self.spokes if s.power == 1]
        return (*direction, g.sub(g.mul(4.0, g.power(self._square, 1 / 12)), 3.0))

    def taper(self, row: Node) -> Node:
        """About 1 far away, and the distance to the power of the order of `row` nearby."""
        powers = {spoke.axis.name: spoke.power for spoke in self.spokes}
        orders = [
            sum(n * powers[x] for x, n in zip(jet.attr.field.names, jet.attr.orders, strict=True))
            for jet in readings([row])
        ]
        # Held in full, values that jump keep a network from finding the shape of the rest.
        order = max([self.is_jump, *orders])
        return g.power(g.div(self._square, g.add(self._square, _REACH**2)), order / 2)

    def steps(self, inputs: Mapping[Node, np.ndarray]) -> np.ndarray:
        """The steps to some points, as shares of the axes: a row for each axis."""
        return np.array([s.steps(inputs[coordinate_node(s.axis.name)]) for s in self.spokes])


def polar(corners: Iterable[Corner]) -> tuple[Node, ...]:
    return tuple(x for corner in corners for x in corner.features)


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
    """The points of `region`, with some moved towards the nearest of the `corners`.

    A point moves only along a ray that stays in the region, and so it keeps its normal.
    """
    powers = np.array([[spoke.power] for spoke in corners[0].spokes])
    steps = np.array([corner.steps(inputs) for corner in corners])
    distances = np.sqrt((np.abs(steps) ** (2 / powers)).sum(1))
    count, moved = distances.shape[1], {x: values.copy() for x, values in inputs.items()}
    wanted = _REACH * (_NEAREST / _REACH) ** rng.random(count)
    owners = np.where(rng.random(count) < _CROWD, distances.argmin(0), -1)
    for k, corner in enumerate(corners):
        (own,) = np.nonzero((owners == k) & (distances[k] > wanted))
        shrink = wanted[own] / distances[k, own]
        near, halfway = (
            {
                spoke.axis.name: spoke.values(step[own] * factor**spoke.power)
                for spoke, step in zip(corner.spokes, steps[k], strict=True)
            }
            for factor in (shrink, np.sqrt(shrink))
        )
        stays = region.contains(near) & region.contains(halfway)
        for name, values in near.items():
            moved[coordinate_node(name)][own[stays]] = values[stays]
    return moved
