"""Find, from the terms alone, the corners at which a solution in two coordinates is singular.

They are where the values that conditions ask for jump, where the domain turns inward, and where a
condition on values meets one on derivatives at a wide angle. At each, the gradient is unbounded.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ... import graph as g
from ...ad.derive import push_forward
from ...expr import coordinate_node
from ...graph import Node
from ..checks import probe
from ..residuals import Residual
from ..symbols import readings
from .corners import Corner
from .task import Task

#: Each corner adds inputs to the networks. With more than this many, the mildest are left out.
_MOST_CORNERS = 8
#: The shares of a full turn from which an angle is wide, and from which it turns inward.
_WIDE, _REENTRANT = 0.3, 0.56
#: The share of their size by which values must differ to jump.
_JUMP = 1e-3


class _Side(NamedTuple):
    """A condition on a curve that ends at `end`, and a point of it just short of that."""

    term: Residual
    end: np.ndarray
    near: np.ndarray


def singular_corners(task: Task) -> tuple[Corner, ...]:
    if not (powers := _powers(task)):
        return ()
    axes, found = task.domain.axes, []
    for sides in _meetings(task):
        share, inward = _opening(task, sides[0].end)
        kinds = {_is_on_values(side.term.rows) for side in sides}
        has_jump = _has_jump(task, sides)
        is_sharp = max(powers) == 1 and share > (_WIDE if len(kinds) > 1 else _REENTRANT)
        if inward and (has_jump or is_sharp):
            corner = Corner(axes, tuple(sides[0].end.tolist()), inward, powers, has_jump)
            is_start = all(d > 0 for d, k in zip(inward, powers, strict=True) if k == 2)
            found += [(-has_jump, -share, corner.point, corner)] if is_start else []
    return tuple(entry[-1] for entry in sorted(found)[:_MOST_CORNERS])


def _powers(task: Task) -> tuple[int, ...]:
    """How the coordinates scale at a corner. Empty unless the task is steady, or a diffusion."""
    axes = task.domain.axes
    if len(axes) != 2 or any(a.periodic or a.log or a.kind == "sweep" for a in axes):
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


def _meetings(task: Task) -> Iterator[list[_Side]]:
    """For each point at which curves with conditions end, those conditions."""
    axes = task.domain.axes
    sides = [
        _Side(term, *[np.array([points[a.name] for a in axes]) for points in pair])
        for term in task.residuals
        if term.kind == "equation" and term.region is not None and term.region.dimension == 1
        for pair in term.region.ends
    ]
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
    inside = task.domain.contains({a.name: x + 1e-5 * (a.high - a.low) * d for a, x, d in circle})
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
                slope = push_forward([row], {jets[0]: g.constant(1.0)})[0] or g.constant(0.0)
                offset = g.substitute([row], {jets[0]: g.constant(0.0)})[0]
                (wanted,) = probe.attempt([g.div(offset, slope)], values)
                if np.isfinite(wanted).all():
                    asked.setdefault(jets[0], []).append((wanted[0], np.abs(wanted).max()))
    return any(
        np.ptp([value for value, _ in pairs]) > _JUMP * max(size for _, size in pairs)
        for pairs in asked.values()
    )
