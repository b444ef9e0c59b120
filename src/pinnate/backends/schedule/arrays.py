"""A whole-array graph as fused loops and single array calls."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ... import graph as g
from ...graph import Node
from ..base import Array
from ..replay import computed_nodes, needed_operands
from .flatten import map_op
from .fusion import Step, fuse
from .values import Rows, Value

_REALS = (np.dtype(np.float32), np.dtype(np.float64))


def without_thin_products(node: Node) -> Node:
    """A product over an axis of length 1 is elementwise, and so can be fused."""
    return g.mul(*node.args) if node.op == "matmul" and node.args[0].shape[-1] == 1 else node


def merged_axes(arrays: Sequence[Array]) -> tuple[list[int], np.ndarray]:
    """The fewest axes, but three at least, that index all `arrays`; and their strides in bytes."""
    lengths, strides = [1, 1, 1], [np.zeros(len(arrays), int)] * 3
    for length, own in zip(arrays[0].shape, np.transpose([x.strides for x in arrays]), strict=True):
        if length == 1:
            continue
        if lengths[-1] == 1 or (strides[-1] == own * length).all():
            lengths[-1], strides[-1] = lengths[-1] * length, own
        else:
            lengths, strides = [*lengths, length], [*strides, own]
    skip = min(len(lengths) - 3, 2)
    return lengths[skip:], np.array(strides[skip:])


def _loop_dtypes(order: Sequence[Node], outputs: Sequence[Node]) -> dict[Node, np.dtype]:
    """The precision of the loop for each node that can be in one.

    Loops hold booleans as reals, so a boolean node can be in one only if nothing else reads it.
    """
    readers: dict[Node, set[np.dtype | None]] = defaultdict(set, {x: {None} for x in outputs})
    found = {}
    for node in reversed(order):
        dtype = None
        if g.is_elementwise(node) and node.size:
            if node.dtype in _REALS:
                dtype = node.dtype
            elif node.dtype == bool and len(readers[node]) == 1:
                (wanted,) = readers[node]
                if wanted is not None and all(a.dtype in (wanted, bool) for a in node.args):
                    dtype = wanted
        if dtype is not None:
            found[node] = dtype
        for arg in needed_operands(node):
            readers[arg].add(dtype)
    return found


def array_steps(
    inputs: Sequence[Node], outputs: Sequence[Node]
) -> tuple[list[Step], dict[Value, Node]]:
    """The steps, and the node for each value. The last step is the sink "outputs".

    A value in a loop has its shape and the loop's dtype as `attr`. The others are "given", which is
    an input or a constant, "product" or "array".
    """
    order = computed_nodes(inputs, outputs)
    dtypes = _loop_dtypes(order, outputs)
    values: dict[Node, Value] = {}

    def operand(node: Node) -> Rows:
        if node not in values:
            values[node] = Value("given", node.size)
        return Rows(values[node])

    for node in order:
        operands = list(map(operand, needed_operands(node)))
        if node in dtypes:
            values[node] = Value(map_op(node), node.size, [*operands], (node.shape, dtypes[node]))
        else:
            op = "product" if node.op == "matmul" else "array"
            values[node] = Value(op, node.size, [*operands], node)
    sink = Value("outputs", 0, [operand(node) for node in outputs])
    return fuse([*values.values(), sink]), {value: node for node, value in values.items()}
