"""Immutable, interned nodes, and the walk over them."""

from __future__ import annotations

import math
import threading
import weakref
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

Shape = tuple[int, ...]


class Node:
    """One operation on earlier nodes. Equal nodes are one object, so `is` compares them.

    `digest` summarises the structure, leaving out names and the values of constants. It is the
    same in every process, which makes it fit to order the operands of a sum or a product.
    """

    __slots__ = ("op", "args", "attr", "shape", "dtype", "digest", "_rival", "__weakref__")
    op: str
    args: tuple[Node, ...]
    attr: Any
    shape: Shape
    dtype: np.dtype
    digest: int
    _rival: Node | None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def value(self) -> np.ndarray:
        """The read-only array of a "const" node."""
        return np.frombuffer(self.attr, self.dtype).reshape(self.shape)

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype}{list(self.shape)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, for any depth. What two copied graphs have in common is joined again by interning.
        place = {node: i for i, node in enumerate(walk([self]))}
        steps = [(n.op, [place[a] for a in n.args], n.attr, n.shape, n.dtype.str) for n in place]
        return _rebuilt, (steps,)


def _rebuilt(steps: Iterable[tuple[Any, ...]]) -> Node:
    nodes: list[Node] = []
    for op, args, attr, shape, dtype in steps:
        nodes.append(intern(op, tuple(nodes[i] for i in args), attr, shape, np.dtype(dtype)))
    return nodes[-1]


class _Entry(weakref.ref[Node]):
    """As in a `WeakValueDictionary`, which is several times slower to fill."""

    __slots__ = ("key",)
    key: int


#: Keyed on hashes, since the parts can lead back to their node (through a field) and keep it alive.
_table: dict[int, _Entry] = {}
_lock = threading.RLock()


def _forget(entry: _Entry, table: dict[int, _Entry] = _table, lock: Any = _lock) -> None:
    # The defaults outlive the module's globals when Python shuts down.
    with lock:
        if table.get(entry.key) is entry:
            del table[entry.key]


@cache
def _op_digest(op: str) -> int:
    return zlib.crc32(op.encode())


def intern(op: str, args: tuple[Node, ...], attr: Hashable, shape: Shape, dtype: np.dtype) -> Node:
    """The one node with these parts. Nothing is checked or simplified."""
    parts = (op, args, attr, shape, dtype)
    key, rival = hash(parts), None
    while (seen := _table.get(key)) is not None and (node := seen()) is not None:
        if (node.op, node.args, node.attr, node.shape, node.dtype) == parts:
            return node
        key, rival = key + 1, node
    node = Node()
    node.op, node.args, node.attr, node.shape, node.dtype = parts
    node.digest = hash((_op_digest(op), *[a.digest for a in args]))
    node._rival = rival  # if the holder of the key before this one died, searches would stop short
    with _lock:
        if _table.get(key) is seen:  # or another thread came first
            entry = _table[key] = _Entry(node, _forget)
            entry.key = key
            return node
    return intern(*parts)


def symbol(key: Hashable, shape: Shape = (), dtype: Any = np.float64) -> Node:
    """An input of a graph. Equal keys give the same input."""
    return intern("var", (), key, tuple(shape), np.dtype(dtype))


def variable(shape: Shape = (), dtype: Any = np.float64) -> Node:
    """An input that differs from every other."""
    return symbol(object(), shape, dtype)


def constant(value: Any, dtype: Any = None) -> Node:
    """A copy of `value`. It is keyed on its bytes, so 0.0, -0.0, 0 and False stay distinct."""
    array = np.asarray(value, dtype)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a graph holds real numbers, not values of type {array.dtype}")
    return intern("const", (), array.tobytes(), array.shape, array.dtype)


def walk(
    outputs: Iterable[Node], children: Callable[[Node], Sequence[Node]] | None = None
) -> list[Node]:
    """Every node under `outputs`, operands first, in an order that the structure alone decides.

    `children` chooses the operands to descend into; all of them by default.
    """
    order: list[Node] = []
    seen: set[Node] = set()
    # None on the stack says that all the operands of the node beneath it are done.
    stack: list[Any] = list(outputs)[::-1]
    while stack:
        node = stack.pop()
        if node is None:
            order.append(stack.pop())
        elif node not in seen:
            seen.add(node)
            stack += node, None
            stack += (node.args if children is None else children(node))[::-1]
    return order


def dependents(order: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """`sources`, and the nodes of a `walk` that depend on one of them."""
    found = set(sources)
    for node in order:
        if not found.isdisjoint(node.args):
            found.add(node)
    return found
