"""The cells' outputs as graphs of the coordinates, which is how a solution holds them.

A point descends the tree by comparisons, and gathers its piece's frame and weights from tables. So
values, derivatives, pictures and archives need to know nothing of cells.
"""

import numpy as np

from .. import graph as g
from ..ansatz import Ansatz
from ..graph import Node
from . import basis
from .equations import Equations
from .finder import Finder
from .forms import ansatz_of
from .layout import Layout
from .space import Space

#: Beyond its frame, which is outside the domain, a piece is constant from this many half-widths on.
_FURTHEST = 2.0


def _taken(table: np.ndarray, index: Node) -> Node:
    return g.gather(g.constant(table), index)


def _box(finder: Finder, points: list[Node]) -> Node:
    """The index of the cell: of the nudged points' cells, one that answers for its point."""
    (axes, cuts, children), count = finder.tree.tables(), len(finder.low)
    moved = [
        g.add(x, g.constant(nudges)) for x, nudges in zip(points, finder.nudges.T, strict=True)
    ]
    node = g.constant(np.full(len(finder.nudges), len(axes) - 1))
    for _ in range(finder.tree.depth):
        along, x = _taken(axes, node), moved[0]
        for axis in range(1, len(points)):
            x = g.where(g.apply("eq", along, g.constant(axis)), moved[axis], x)
        is_above = g.apply("lt", _taken(cuts, node), x)
        node = g.where(is_above, _taken(children[1::2], node), _taken(children[::2], node))
    if len(finder.nudges) == 1:
        return g.reshape(node, ())
    rank = g.add(node, g.constant(count))
    for x, low, high in zip(moved, finder.low.T, finder.high.T, strict=True):
        holds = g.apply(
            "and", g.apply("le", _taken(low, node), x), g.apply("le", x, _taken(high, node))
        )
        rank = g.where(holds, rank, node)
    return _taken(np.tile(np.arange(count), 2), g.reshape(g.reduce("max", rank, [0]), ()))


def _wrapped(layout: Layout) -> list[Node]:
    points = []
    for x, axis in zip(layout.coordinates, layout.axes, strict=True):
        length = axis.high - axis.low
        turns = g.apply("floor", g.div(g.sub(x, axis.low), length))
        points.append(g.sub(x, g.mul(length, turns)) if axis.periodic else x)
    return points


def _legendre(x: Node, degree: int) -> Node:
    """The polynomials up to `degree` as a vector, by (n + 1) Pₙ₊₁ = (2n + 1) x Pₙ - n Pₙ₋₁."""
    values = [g.constant(1.0), x]
    for n in range(1, degree):
        ahead = g.mul((2 * n + 1) / (n + 1), g.mul(x, values[-1]))
        values.append(g.sub(ahead, g.mul(n / (n + 1), values[-2])))
    return g.concat([g.reshape(value, (1,)) for value in values[: degree + 1]], 0)


def _outputs(space: Space, theta: np.ndarray, support: int) -> list[Node]:
    layout, finder = space.layout, space.finder(support)
    numbers = np.unique(finder.table)
    pieces, points = [space.pieces[k] for k in numbers], _wrapped(layout)
    if len(pieces) == 1:
        index = g.constant(0)
    else:
        box = _box(finder, points)
        code = _taken(finder.first, box)
        for switch, bits in zip(layout.switches, finder.bits.T, strict=True):
            if bits.any():
                (holds,) = g.substitute(
                    [switch], dict(zip(layout.coordinates, points, strict=True))
                )
                code = g.add(code, g.where(holds, _taken(bits, box), g.constant(0)))
        index = _taken(np.searchsorted(numbers, finder.table), code)
    highest = np.max([piece.degrees for piece in pieces], axis=0)
    tables = np.zeros((pieces[0].parts, len(pieces), *highest + 1))
    for row, (number, piece) in enumerate(zip(numbers, pieces, strict=True)):
        exponents = basis.exponents(piece.degrees)
        norms = np.sqrt(2 * exponents + 1).prod(1)
        weights = space.weights(theta, number)
        if layout.is_smallest(piece.cell) and piece.is_whole:
            # What is left there is a jump or nothing, and features would overshoot a jump.
            weights = np.where(exponents.any(1), 0.0, weights)
        for table, own in zip(tables, weights, strict=True):
            table[row][tuple(exponents.T)] = own * norms
    outputs = [_taken(table, index) for table in tables]
    for k, axis in reversed(list(enumerate(pieces[0].axes))):
        x = g.apply("log", points[axis]) if layout.is_log[axis] else points[axis]
        center, half = (
            np.array([getattr(p, name)[k] for p in pieces]) for name in ("center", "half")
        )
        own = g.div(g.sub(x, _taken(center, index)), _taken(half, index))
        own = g.apply("minimum", g.apply("maximum", own, -_FURTHEST), _FURTHEST)
        features = _legendre(own, int(highest[k]))
        outputs = [
            g.reshape(g.reduce("sum", g.mul(y, features), [k]), y.shape[:k]) for y in outputs
        ]
    return outputs


def frozen_ansatz(equations: Equations, space: Space, theta: np.ndarray) -> Ansatz:
    outputs: dict[str, list[Node]] = {name: [] for name in equations.task.fields}
    for index, support in enumerate(space.layout.supports):
        for (name, _), node in zip(support.parts, _outputs(space, theta, index), strict=True):
            outputs[name].append(node)
    numbers = list(map(g.constant, theta[space.starts[-2] :]))
    return ansatz_of(equations.task, equations.scales, equations.base, outputs, numbers)
