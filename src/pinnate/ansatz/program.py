"""Prepare a graph at one point for a backend."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from .. import graph as g
from ..ad.derive import pull_back
from ..backends.base import Gradient, PointProgram
from ..graph import Node


def _view_offset(node: Node, offsets: dict[Node, int]) -> int | None:
    """Where `node` starts in the parameters, if it is a contiguous stretch of them."""
    if node.op not in ("reshape", "slice") or node.args[0] not in offsets:
        return None
    source = node.args[0]
    if node.op == "reshape":
        return offsets[source]
    first = node.attr[0]
    if first.step != 1 or node.attr[1:] != tuple(map(range, source.shape[1:])):
        return None
    return offsets[source] + first.start * (source.size // source.shape[0])


def _gradient(parameters: Node, outputs: Sequence[Node]) -> Gradient:
    # Differentiating for the views spares the backend a full-length gradient from each of them.
    order = g.walk(outputs)
    offsets = {parameters: 0}
    for node in order:
        if (offset := _view_offset(node, offsets)) is not None:
            offsets[node] = offset
    read = [a for node in order if node not in offsets for a in node.args]
    views = [a for a in dict.fromkeys([*read, *outputs]) if a in offsets]
    seeds = tuple(g.variable((), parameters.dtype) for _ in outputs)
    pieces = zip(views, pull_back(outputs, seeds, views), strict=True)
    return Gradient(seeds, tuple((offsets[view], piece) for view, piece in pieces if piece))


def point_program(
    parameters: Node, columns: Sequence[Node], outputs: Sequence[Node], dtype: np.dtype
) -> PointProgram:
    """The program for float64 graphs, in the precision `dtype`."""
    nodes = g.with_precision([parameters, *columns, *outputs], dtype)
    own_columns, own_outputs = tuple(nodes[1 : 1 + len(columns)]), tuple(nodes[1 + len(columns) :])
    gradient = cache(lambda: _gradient(nodes[0], own_outputs))
    return PointProgram(nodes[0], own_columns, own_outputs, gradient)


def fixed_scalars(outputs: Sequence[Node], changing: Sequence[Node]) -> list[Node]:
    """The largest scalar parts of `outputs` that vary with the point but not with `changing`.

    Forcing terms, coefficients and frozen networks are such parts. They are computed once for a
    set of points, which also lets problems that differ only in them share their compiled code.
    """
    order = g.walk(outputs)
    moving = g.dependents(order, changing)
    pointwise = g.dependents(order, [n for n in order if n.op == "var"]) - moving

    def is_column(node: Node) -> bool:
        return node in pointwise and not node.shape and node.dtype.kind == "f"

    return [n for n in g.walk(outputs, lambda n: () if is_column(n) else n.args) if is_column(n)]
