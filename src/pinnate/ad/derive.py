"""Differentiation as passes over a graph: forward rules, and reverse mode by transposing them."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from .. import graph as g
from ..errors import TraceError
from ..graph import Node
from .rules import CONSTANT_OPS, FORWARD, LINEAR_POSITIONS, TRANSPOSE, Tangent

#: Is shown each node, with the tangent or cotangent that its rule made.
Observer = Callable[[Node, Node], None] | None


def varying_operands(node: Node) -> Sequence[Node]:
    """The operands through which a derivative can reach `node`."""
    if node.op in CONSTANT_OPS or node.dtype.kind != "f":
        return ()
    return node.args[1:] if node.op == "custom" else node.args


class Derivation:
    """The derivative along one direction, given by the tangents of some nodes.

    Calling it gives a node's tangent, or None if that is zero. It remembers its results, so a
    call on one of them gives the next order and reuses the lower ones.
    """

    def __init__(self, seeds: Mapping[Node, Tangent], observer: Observer = None) -> None:
        self._tangents = dict(seeds)
        self._observer = observer

    def __call__(self, output: Node) -> Tangent:
        known = self._tangents
        if output not in known:
            for node in g.walk([output], lambda n: () if n in known else varying_operands(n)):
                if node not in known:
                    varies = any(map(known.get, varying_operands(node)))
                    known[node] = self._step(node) if varies else None
        return known[output]

    def _step(self, node: Node) -> Tangent:
        tangent = FORWARD[node.op](node, [self._tangents.get(a) for a in node.args])
        if self._observer and tangent:
            self._observer(node, tangent)
        return tangent


def push_forward(
    outputs: Iterable[Node], seeds: Mapping[Node, Tangent], observer: Observer = None
) -> list[Tangent]:
    """The tangents of `outputs`, given those of some nodes under them."""
    return list(map(Derivation(seeds, observer), outputs))


def transpose_linear(
    outputs: Sequence[Tangent],
    cotangents: Sequence[Tangent],
    inputs: Sequence[Node],
    observer: Observer = None,
) -> list[Tangent]:
    """The cotangents of `inputs`, in which `outputs` must be linear."""
    found: dict[Node, Node] = {}

    def accumulate(node: Node, cotangent: Tangent) -> None:
        if cotangent:
            found[node] = g.add(found[node], cotangent) if node in found else cotangent

    for output, cotangent in zip(outputs, cotangents, strict=True):
        if output:
            accumulate(output, cotangent)
    order = g.walk(found)
    linear = g.dependents(order, inputs)
    for node in reversed(order):
        if node.args and node in found and node in linear:
            positions = tuple([i for i, a in enumerate(node.args) if a in linear])
            allowed = LINEAR_POSITIONS.get(node.op, (positions,))
            if node.op not in TRANSPOSE or positions not in allowed:
                raise TraceError(
                    f"A custom_jvp rule is not linear in its tangents (it applies {node.op!r} to "
                    "them), so reverse mode cannot use it. Return slope(x) * tangent."
                )
            cotangent = found.pop(node)
            for i in positions:
                accumulate(node.args[i], TRANSPOSE[node.op](node, cotangent, i))
                if observer and node.args[i] in found:
                    observer(node, found[node.args[i]])
    return [found.get(node) for node in inputs]


def pull_back(
    outputs: Sequence[Node],
    cotangents: Sequence[Tangent],
    inputs: Sequence[Node],
    observer: Observer = None,
) -> list[Tangent]:
    """The cotangents of `inputs`, which may be any distinct nodes and count as independent."""
    directions = [g.variable(x.shape, x.dtype) for x in inputs]
    tangents = push_forward(outputs, dict(zip(inputs, directions, strict=True)), observer)
    return transpose_linear(tangents, cotangents, directions, observer)
