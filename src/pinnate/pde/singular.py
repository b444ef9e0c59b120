"""Points in two coordinates at which the values that conditions ask for jump."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .. import graph as g
from ..ad.derive import push_forward
from ..expr import coordinate_node
from ..graph import Node
from .checks import probe
from .residuals import Residual
from .symbols import readings
from .task import Task

#: The share of their size by which values must differ to jump.
_JUMP = 1e-3


class _Side(NamedTuple):
    """A condition on a curve that ends at `end`, and a point of it just short of that."""

    term: Residual
    end: np.ndarray
    near: np.ndarray


def has_singular_point(task: Task) -> bool:
    """Whether values jump at a point, or kink where a period closes, and the equations smooth that.

    They do if they are steady and of second order, or a diffusion. In a problem of first order, or
    of waves, a jump travels on and is no point.
    """
    axes, orders = task.domain.axes, dict[str, int]()
    for jet in readings(row for term in task.residuals for row in term.rows):
        for name, order in zip(jet.attr.field.names, jet.attr.orders, strict=True):
            orders[name] = max(orders.get(name, 0), order)
    is_smoothing = all(orders.get(a.name) == (1 if a.kind == "time" else 2) for a in axes)
    if len(axes) != 2 or not is_smoothing:
        return False
    drawn = {term.name: probe.draw(term.region).points for term in task.residuals if term.region}
    return any(_has_jump(task, sides, drawn) for sides in _meetings(task))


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


def _is_on_values(rows: Sequence[Node]) -> bool:
    return all(
        not any(jet.attr.orders) and jet.args == tuple(map(coordinate_node, jet.attr.field.names))
        for jet in readings(rows)
    )


def _has_jump(
    task: Task, sides: Sequence[_Side], drawn: Mapping[str, Mapping[str, np.ndarray]]
) -> bool:
    """Whether two linear conditions on one value ask for different ones, or different slopes
    along a periodic axis.

    The points that were `drawn` for each term show how large the values are.
    """
    asked: dict[tuple[Node, int], list[tuple[float, float]]] = {}
    periodic = [coordinate_node(axis.name) for axis in task.domain.axes if axis.periodic]
    for term, _, near in sides:
        values = {
            coordinate_node(axis.name): np.append(x, drawn[term.name][axis.name])
            for axis, x in zip(task.domain.axes, near, strict=True)
        }
        for row in term.rows:
            if len(jets := readings([row])) == 1 and _is_on_values([row]):
                offset = g.substitute([row], {jets[0]: g.constant(0.0)})[0]
                value = g.div(offset, _slope(row, jets[0]))
                slopes = [push_forward([value], {x: g.constant(1.0)})[0] for x in periodic]
                for k, wanted in enumerate(probe.attempt([value, *filter(None, slopes)], values)):
                    if np.isfinite(wanted).all():
                        asked.setdefault((jets[0], k), []).append((wanted[0], np.abs(wanted).max()))
    return any(
        np.ptp([value for value, _ in pairs]) > _JUMP * max(size for _, size in pairs)
        for pairs in asked.values()
    )
