"""Passes that make a new graph from an old one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .arithmetic import apply, cast
from .node import Node, intern, walk
from .ops import ARRAY, ELEMENTWISE
from .shapes import broadcast, folded, reshape


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """`node` on other operands of the same shapes, simplified."""
    args = tuple(args)
    if args == node.args:
        return node
    if node.op in ELEMENTWISE:
        return apply(node.op, *args)
    if node.op == "cast":
        return cast(args[0], node.dtype)
    if node.op == "broadcast":
        return broadcast(args[0], node.shape)
    if node.op == "reshape":
        return reshape(args[0], node.shape)
    # The layers above add ops of their own, which have no value to fold.
    make = folded if node.op in ARRAY else intern
    return make(node.op, args, node.attr, node.shape, node.dtype)


def rewrite(outputs: Iterable[Node], rule: Callable[[Node], Node]) -> list[Node]:
    """Apply `rule` to every node, from the leaves up, after its operands were rewritten."""
    outputs = list(outputs)
    new: dict[Node, Node] = {}
    for node in walk(outputs):
        new[node] = rule(rebuild(node, [new[a] for a in node.args]))
    return [new[node] for node in outputs]


def substitute(outputs: Iterable[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """Replace nodes, all at once, by others of the same shapes."""
    outputs = list(outputs)
    new = dict(replacements)
    for node in walk(outputs, lambda n: () if n in replacements else n.args):
        if node not in new:
            new[node] = rebuild(node, [new[a] for a in node.args])
    return [new[node] for node in outputs]


def with_precision(outputs: Iterable[Node], dtype: Any) -> list[Node]:
    """The same graph with every floating-point node, inputs included, in `dtype`."""
    outputs, dtype = list(outputs), np.dtype(dtype)
    new: dict[Node, Node] = {}
    for node in walk(outputs):
        args = tuple(new[a] for a in node.args)
        own = dtype if node.dtype.kind == "f" else node.dtype
        if node.op in ("const", "cast"):
            new[node] = cast(args[0] if args else node, own)
        else:
            new[node] = intern(node.op, args, node.attr, node.shape, own)
    return [new[node] for node in outputs]
