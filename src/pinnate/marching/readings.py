"""What a reading of a field says of time."""

from ..graph import Node

#: A field's name, its real part, and the order of a derivative in time.
Key = tuple[str, int, int]


class Obstacle(Exception):
    """Its words say why a task cannot be marched."""


def time_of(jet: Node, clock: str) -> Node:
    return jet.args[jet.attr.field.names.index(clock)]


def key_of(jet: Node, clock: str) -> Key:
    field, part, orders = jet.attr
    return field.name, part, orders[field.names.index(clock)]
