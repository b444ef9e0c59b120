"""Where two pieces meet: on a face between cells, or on a seam where the equations switch."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from ..geometry.clipping import Nodes
from ..geometry.rules import lattice
from . import basis, traces
from .layout import Layout
from .pieces import Piece
from .space import Space
from .traces import Jumps

#: What lies beside a face is looked at this share of the cell away, or this many tolerances.
_ASIDE, _ASIDE_TOLERANCES = 1e-8, 8
#: A contact below this share of the face is a point, or rounding.
_TOUCH = 1e-5
#: A seam may be curved, so it gets this many times the nodes of a face.
_SEAM_SURPLUS = 1.3


class Face(NamedTuple):
    """The pieces `below` and `above` a plane across `axis`, with the rows of their `jumps`."""

    below: int
    above: int
    axis: int
    jumps: Jumps


class Seam(NamedTuple):
    """Nodes between two pieces whose equations differ. Their normals point to the second."""

    first: int
    second: int
    nodes: Nodes


class _Contact(NamedTuple):
    """Which of two pieces reach a face; and if both do, its rows or else its nodes as a seam."""

    reach: Sequence[bool]
    jumps: Jumps | None = None
    nodes: Nodes | None = None


def neighbours(layout: Layout, low: np.ndarray, high: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Each of some boxes, a box that follows it along an axis, and that axis."""
    for axis, own in enumerate(layout.axes):
        ends = np.where(own.periodic & (high[:, axis] == own.high), own.low, high[:, axis])
        others = np.arange(len(layout.axes)) != axis
        for plane in np.intersect1d(ends, low[:, axis]):
            below, above = np.flatnonzero(ends == plane), np.flatnonzero(low[:, axis] == plane)
            starts = np.maximum(low[below, None], low[above])
            overlap = np.minimum(high[below, None], high[above]) - starts
            for i, j in np.argwhere((overlap > layout.tolerance)[..., others].all(2)).tolist():
                yield int(below[i]), int(above[j]), axis


def _as_box(nodes: Nodes, axis: int) -> np.ndarray | None:
    """The ends of the box of which `nodes` are a rule, if they are. Its variance is width² / 12."""
    volume = nodes.weights.sum()
    center = nodes.points @ nodes.weights / volume
    widths = np.sqrt(12 * (nodes.points - center[:, None]) ** 2 @ nodes.weights / volume)
    is_box = abs(np.delete(widths, axis).prod() / volume - 1) < _TOUCH
    return np.array([center - widths / 2, center + widths / 2]).T if is_box else None


def _beside(
    space: Space, piece: Piece, box: np.ndarray, axis: int, end: int, counts: list[int]
) -> Nodes | None:
    """The nodes of a piece on the part `box` of its cell's side, looked at from just within."""
    layout, cell, (low, high) = space.layout, piece.cell, box.T.copy()
    step = max(
        _ASIDE * (cell.high[axis] - cell.low[axis]), _ASIDE_TOLERANCES * layout.tolerance[axis]
    )
    low[axis] = high[axis] = cell.high[axis] - step if end else cell.low[axis] + step
    if piece.is_whole and not layout.is_log.any():
        return Nodes(*lattice(low, high, counts))
    keep = space.test(piece.sides) if len(space.sides_in(cell)) > 1 else None
    return layout.clipper(layout.supports[piece.support].region).nodes(low, high, counts, keep)


def _contact(space: Space, pair: tuple[Piece, Piece], axis: int) -> _Contact:
    layout, (a, b) = space.layout, pair
    orders = layout.supports[a.support].orders[:, axis].tolist()
    box = np.array([np.maximum(a.cell.low, b.cell.low), np.minimum(a.cell.high, b.cell.high)]).T
    planes = a.cell.high[axis], b.cell.low[axis]

    def framed(points: np.ndarray) -> list[np.ndarray]:
        is_normal = (np.arange(len(points)) == axis)[:, None]
        return [p.framed(np.where(is_normal, x, points)) for p, x in zip(pair, planes, strict=True)]

    def rows(found: traces.Traces) -> Jumps:
        return traces.jump_rows(pair, found, axis, orders, layout.has_shear)

    if a.is_whole and b.is_whole and a.sides == b.sides:
        jumps = rows(traces.on_box(pair, framed(box), axis, max(orders))) if any(orders) else None
        return _Contact((True, True), jumps)
    counts = basis.node_counts(tuple(np.maximum(a.degrees, b.degrees).tolist()))
    found = [_beside(space, a, box, axis, 1, counts), _beside(space, b, box, axis, 0, counts)]
    least = _TOUCH * np.delete(np.diff(layout.mapped(box)), axis).prod()
    areas = [0.0 if nodes is None else nodes.weights.sum() for nodes in found]
    reach, side = [area > least for area in areas], int(np.argmin(areas))
    nodes, other = found[side], found[1 - side]
    if not (all(reach) and any(orders) and nodes and other):
        return _Contact(reach)
    if layout.switches:  # keep the nodes that have the other piece behind them
        behind = nodes.points.copy()
        behind[axis] = other.points[axis, 0]
        nodes = nodes.where(space.test(pair[1 - side].sides)(behind))
    if nodes.weights.sum() <= least:
        return _Contact(reach)
    if a.sides != b.sides and planes[0] == planes[1]:
        nodes.points[axis], normals = planes[0], np.zeros_like(nodes.points)
        normals[axis] = 1.0
        return _Contact(reach, nodes=nodes._replace(normals=normals))
    if (ends := _as_box(nodes, axis)) is not None:
        return _Contact(reach, rows(traces.on_box(pair, framed(ends), axis, max(orders))))
    cut = traces.on_nodes(pair, framed(nodes.points), nodes.weights, axis, max(orders))
    return _Contact(reach, rows(cut))


def _inner_seams(layout: Layout, pieces: Sequence[Piece]) -> list[tuple[Piece, Piece, Nodes]]:
    """Those between the pieces of one support in one cell."""
    cell, sides, seams = pieces[0].cell, np.array([piece.sides for piece in pieces]), []
    low, high = np.array(cell.low), np.array(cell.high)
    counts = [math.ceil(_SEAM_SURPLUS * count) for count in basis.node_counts(cell.degrees)]
    step = max(_ASIDE * (high - low).min(), _ASIDE_TOLERANCES * layout.tolerance.max())
    for k in np.flatnonzero((sides != sides[0]).any(0)):
        points, weights, normals = layout.level_rule(layout.switches[k], low, high, counts)
        if len(weights):
            region = layout.supports[pieces[0].support].region
            is_inside = region.contains(dict(zip(layout.names, points, strict=True)))
            before, after = (layout.sides(points + sign * step * normals).T for sign in (-1, 1))
            for a, b in permutations(pieces, 2):
                if (
                    kept := is_inside & (before == a.sides).all(1) & (after == b.sides).all(1)
                ).any():
                    seams.append((a, b, Nodes(points, weights, normals).where(kept)))
    return seams


def meetings(space: Space) -> tuple[list[Face], list[Seam]]:
    """All of them. It also notes in `space` which sides of cells are closed by walls."""
    faces, seams, reached = [], [], dict[tuple[int, int, int, int], bool]()
    for below, above, axis in neighbours(space.layout, space.low, space.high):
        for pair in product(space.held[below], space.held[above]):
            if (support := pair[0].support) == pair[1].support:
                found = space.remembered((pair, axis), partial(_contact, space, pair, axis))
                first, second = space.numbers[pair[0]], space.numbers[pair[1]]
                faces += [Face(first, second, axis, found.jumps)] if found.jumps else []
                seams += [Seam(first, second, found.nodes)] if found.nodes else []
                sides = (below, support, axis, 1), (above, support, axis, 0)
                for side, reach in zip(sides, found.reach, strict=True):
                    reached[side] = reached.get(side, False) or reach
    space.closed = {side for side, reach in reached.items() if not reach}
    for held, support in product(space.held, range(len(space.layout.supports))):
        if len(own := tuple(piece for piece in held if piece.support == support)) > 1:
            for a, b, nodes in space.remembered(own, partial(_inner_seams, space.layout, own)):
                seams.append(Seam(space.numbers[a], space.numbers[b], nodes))
    return faces, seams
