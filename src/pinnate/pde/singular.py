"""Find the corners at which a solution in two coordinates is singular.

The terms alone show where its gradient is unbounded: where the values that conditions ask for jump,
where the domain turns inward, and where a condition on values meets one on derivatives at a wide
angle. Any other end of a condition's curve may be singular in a higher derivative, and then the
residual gathers there.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .. import graph as g
from ..ad.derive import push_forward
from ..expr import coordinate_node
from ..graph import Node
from .checks import probe
from .corners import Corner, Spoke
from .residuals import Residual
from .symbols import readings
from .task import Task

#: Each corner adds inputs to the networks. With more than this many, the mildest are left out.
MOST_CORNERS = 8
#: The shares of a full turn from which an angle is wide, and from which it turns inward.
_WIDE, _REENTRANT = 0.3, 0.56
#: The share of their size by which values must differ to jump.
_JUMP = 1e-3


class _Side(NamedTuple):
    """A condition on a curve that ends at `end`, and a point of it just short of that."""

    term: Residual
    end: np.ndarray
    near: np.ndarray


def find_corners(task: Task) -> tuple[Corner, ...]:
    """The corners that are singular or may be, the sharpest first."""
    if not (powers := _powers(task)):
        return ()
    axes, units = task.domain.axes, _units(task)
    spots = [t.region for t in task.residuals if t.region is not None and not t.region.dimension]
    found: list[tuple[tuple[float, ...], Corner]] = []
    for sides in _meetings(task):
        share, inward = _opening(task, sides[0].end)
        if not inward or any(d <= 0 for d, k in zip(inward, powers, strict=True) if k == 2):
            continue
        is_mixed = len({_is_on_values(side.term.rows) for side in sides}) > 1
        is_sharp = max(powers) == 1 and share > (_WIDE if is_mixed else _REENTRANT)
        is_jump = _has_jump(task, sides)
        spokes = tuple(map(Spoke, axes, sides[0].end.tolist(), inward, units, powers))
        corner = Corner(spokes, is_jump, is_jump or is_sharp)
        # Tapering would cut a condition at this very point off from the rest.
        if not any(spot.contains(corner.point) for spot in spots) or corner.is_certain:
            found.append(((-is_jump, -is_sharp, -share), corner))
    corners = [corner for _, corner in sorted(found, key=lambda entry: entry[0])]
    return tuple(c for i, c in enumerate(corners) if i < MOST_CORNERS or not c.is_certain)


def _powers(task: Task) -> tuple[int, ...]:
    """How the coordinates scale at a corner. Empty unless the task is steady, or a diffusion."""
    axes = task.domain.axes
    if len(axes) != 2 or any(a.log or a.kind == "sweep" for a in axes):
        return ()
    if any(len(f.names) < 2 or task.regions[n] != task.domain for n, f in task.fields.items()):
        return ()
    rows = [row for term in task.residuals for row in term.rows]
    # A quadrature rule would not see what a network does close to the corner.
    if any(node.op == "integral" for node in g.walk(rows)):
        return ()
    orders = dict.fromkeys((axis.name for axis in axes), 0)
    for jet in readings(rows):
        for name, order in zip(jet.attr.field.names, jet.attr.orders, strict=True):
            orders[name] = max(orders[name], order)
    # In a problem of first order, or of waves, a jump travels on and is no point.
    powers = tuple(2 if axis.kind == "time" else 1 for axis in axes)
    scaled = [orders[axis.name] * k for axis, k in zip(axes, powers, strict=True)]
    return powers if scaled == [2, 2] else ()


def _units(task: Task) -> list[float]:
    """The lengths of the axes; under diffusion, a length and a time that it links."""
    axes = task.domain.axes
    lengths = {axis.kind: axis.high - axis.low for axis in axes}
    if "time" not in lengths or not (diffusivity := _diffusivity(task)):
        return [axis.high - axis.low for axis in axes]
    length = min(lengths["space"], 2 * math.sqrt(diffusivity * lengths["time"]))
    return [length if a.kind == "space" else length**2 / (4 * diffusivity) for a in axes]


def _diffusivity(task: Task) -> float | None:
    """The coefficient of a second derivative over that of a rate, unless it depends on a field."""
    (time,) = [axis.name for axis in task.domain.axes if axis.kind == "time"]
    values = probe.inputs(probe.draw(task.domain))
    for row in (row for term in task.residuals if task.is_interior(term) for row in term.rows):
        jets = readings([row])
        rates = [jet for jet in jets if jet.attr.orders[jet.attr.field.names.index(time)]]
        bends = [jet for jet in jets if max(jet.attr.orders) == 2]
        if rates and bends:
            ratio = g.div(_slope(row, bends[0]), _slope(row, rates[0]))
            size = float(np.median(np.abs(probe.attempt([ratio], values))))
            if 0 < size < math.inf:
                return size
    return None


def _slope(row: Node, jet: Node) -> Node:
    seeds = dict.fromkeys(readings([row])) | {jet: g.constant(1.0)}
    return push_forward([row], seeds)[0] or g.constant(0.0)


def _meetings(task: Task) -> Iterator[list[_Side]]:
    """For each point at which curves with conditions end, those conditions."""
    axes = task.domain.axes
    sides = [
        _Side(term, *[np.array([points[a.name] for a in axes]) for points in pair])
        for term in task.residuals
        if term.kind == "equation" and term.region is not None and term.region.dimension == 1
        for pair in term.region.ends
    ]
    for side in sides:
        for i, axis in enumerate(axes):
            if axis.periodic and side.end[i] > axis.high - axis.slack:
                side.end[i] = axis.low
    slack = np.array([1e3 * axis.slack for axis in axes])
    while sides:
        meets = [bool((abs(side.end - sides[0].end) <= slack).all()) for side in sides]
        yield [side for side, is_here in zip(sides, meets, strict=True) if is_here]
        sides = [side for side, is_here in zip(sides, meets, strict=True) if not is_here]


def _opening(task: Task, point: np.ndarray) -> tuple[float, tuple[float, ...]]:
    """The share of a small circle round `point` that is in the domain, and the direction of that.

    There is no direction for a point inside the domain.
    """
    turn = (np.arange(360) + 0.5) * np.pi / 180
    steps, axes = np.array([np.cos(turn), np.sin(turn)]), task.domain.axes
    circle = zip(axes, point, steps, strict=True)
    around = {a.name: x + 1e-5 * (a.high - a.low) * d for a, x, d in circle}
    inside = task.domain.contains(
        {
            a.name: around[a.name] + (a.high - a.low) * (a.periodic & (around[a.name] < a.low))
            for a in axes
        }
    )
    total = steps[:, inside].sum(1)
    length = float(np.linalg.norm(total))
    return float(inside.mean()), tuple((total / length).tolist()) if length > 0.5 else ()


def _is_on_values(rows: Sequence[Node]) -> bool:
    return all(
        not any(jet.attr.orders) and jet.args == tuple(map(coordinate_node, jet.attr.field.names))
        for jet in readings(rows)
    )


def _has_jump(task: Task, sides: Sequence[_Side]) -> bool:
    """Whether two linear conditions on one value ask for different ones."""
    asked: dict[Node, list[tuple[float, float]]] = {}
    for term, _, near in sides:
        assert term.region is not None
        # The other points of the region show how large the values are.
        points = probe.draw(term.region).points
        values = {
            coordinate_node(axis.name): np.append(x, points[axis.name])
            for axis, x in zip(task.domain.axes, near, strict=True)
        }
        for row in term.rows:
            if len(jets := readings([row])) == 1 and _is_on_values([row]):
                offset = g.substitute([row], {jets[0]: g.constant(0.0)})[0]
                (wanted,) = probe.attempt([g.div(offset, _slope(row, jets[0]))], values)
                if np.isfinite(wanted).all():
                    asked.setdefault(jets[0], []).append((wanted[0], np.abs(wanted).max()))
    return any(
        np.ptp([value for value, _ in pairs]) > _JUMP * max(size for _, size in pairs)
        for pairs in asked.values()
    )
