"""What a reading of a field says of time."""

from collections.abc import Sequence

from .. import graph as g
from ..graph import Node

#: A field's name, its real part, and the order of a derivative in time.
Key = tuple[str, int, int]


class Obstacle(Exception):
    """Its words say why a task cannot be marched."""


def outermost(rows: Sequence[Node]) -> list[Node]:
    """The readings and integrals that lie within no other."""
    ops = "integral", "field"
    return [n for n in g.walk(rows, lambda n: () if n.op in ops else n.args) if n.op in ops]


def time_of(jet: Node, clock: str) -> Node:
    return jet.args[jet.attr.field.names.index(clock)]


def key_of(jet: Node, clock: str) -> Key:
    field, part, orders = jet.attr
    return field.name, part, orders[field.names.index(clock)]
