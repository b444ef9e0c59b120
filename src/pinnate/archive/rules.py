"""Custom derivative rules as graphs, so that they outlive the Python code that gave them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from .. import graph as g
from ..errors import TraceError
from ..graph import Node

#: A rule may call custom functions, itself included, whose rules serve the next order. They are
#: followed this deep, which is past the highest order of an expression, or until this many branch.
_DEPTH, _BRANCHES = 16, 256


class Slot(NamedTuple):
    """The key of a symbol in a rule: input number `position`, or its tangent."""

    role: str
    position: int


def slot(role: str, position: int, like: Node) -> Node:
    return g.symbol(Slot(role, position), like.shape, like.dtype)


@dataclass(frozen=True)
class Rule:
    """For each input, the tangent of the result if it alone varies; None where it is unknown."""

    partials: tuple[Node | None, ...]

    def __call__(self, inputs: Sequence[Node], tangents: Sequence[Node | None]) -> Node | None:
        terms = []
        for partial, tangent in zip(self.partials, tangents, strict=True):
            if tangent is None:
                continue
            if partial is None:
                raise TraceError(
                    "This derivative needs a custom_jvp rule that the archive could not hold. Take "
                    "it from the solution that solve returned, or lower the order."
                )
            if g.uniform_value(partial) != 0:
                terms.append(_applied(partial, inputs, tangent))
        return g.total(terms)


def _applied(partial: Node, inputs: Sequence[Node], tangent: Node) -> Node:
    def given(symbol: Node) -> Node:
        return tangent if symbol.attr.role == "tangent" else inputs[symbol.attr.position]

    def symbols() -> list[Node]:
        return [node for node in g.walk([partial]) if isinstance(node.attr, Slot)]

    if any(given(symbol).dtype != symbol.dtype for symbol in symbols()):  # training in float32
        (partial,) = g.with_precision([partial], tangent.dtype)
    return g.substitute([partial], {s: g.cast(given(s), s.dtype) for s in symbols()})[0]


def slots_for(inputs: Sequence[Node], position: int) -> set[Node]:
    """The symbols that the partial for one of `inputs` may read."""
    return {slot("tangent", position, inputs[position])} | {
        slot("input", i, x) for i, x in enumerate(inputs)
    }


#: A checkpoint stores the same graphs again and again.
_known: WeakKeyDictionary[Node, Rule] = WeakKeyDictionary()


def rule_of(node: Node) -> Rule:
    """The rule of a "custom" node as graphs, within which every rule is a `Rule` too."""
    if node not in _known:
        _known[node] = _traced(node, _DEPTH, _BRANCHES)
    return _known[node]


def _traced(node: Node, depth: int, branches: int) -> Rule:
    if isinstance(node.attr, Rule):
        return node.attr
    partials = [_probe(node, i) if depth and branches else None for i in range(len(node.args) - 1)]
    found = [partial for partial in partials if partial]
    nested = sum(n.op == "custom" for n in g.walk(found))

    def stored(n: Node) -> Node:
        if n.op != "custom":
            return n
        return g.custom(n.args[0], n.args[1:], _traced(n, depth - 1, branches // nested))

    new = dict(zip(found, g.rewrite(found, stored), strict=True))
    return Rule(tuple(partial and new[partial] for partial in partials))


def _probe(node: Node, position: int) -> Node | None:
    inputs = [slot("input", i, x) for i, x in enumerate(node.args[1:])]
    tangents = [slot("tangent", i, x) if i == position else None for i, x in enumerate(inputs)]
    try:
        partial = node.attr(inputs, tangents) or g.zeros_like(node)
    except Exception:  # then it fails for the solution in memory too, and only if it is needed
        return None
    read = {n for n in g.walk([partial]) if n.op == "var"}
    return g.cast(partial, node.dtype) if read <= slots_for(inputs, position) else None
