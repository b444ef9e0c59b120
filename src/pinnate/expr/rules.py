"""What the methods of an expression do to the tensors of its components."""

from collections.abc import Hashable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from .. import graph as g
from ..errors import ProblemError
from ..graph import Node
from .axis import Axis, coordinate_node, dummy_node, names_read
from .expansion import Expansion, describe_shape
from .scalar import Scalar, Tensor, call, each, nodes_of, select, with_nodes

HIGHEST_ORDER = 12


def leaf(_: Expansion, name: str, owner: Hashable, *parts: Node) -> Scalar:
    return Scalar(*parts)


def number(_: Expansion, *parts: Node) -> Tensor:
    return each(lambda *xs: Scalar(*map(g.constant, xs)), *[part.value for part in parts])


def elementwise(_: Expansion, *operands_and_name: Any) -> Tensor:
    *operands, name = operands_and_name
    return each(partial(call, name), *operands)


def matmul(_: Expansion, a: Tensor, b: Tensor) -> Any:
    if not a.ndim or not b.ndim:
        raise ProblemError("@ takes vectors and matrices. Multiply by a scalar with *.")
    return a @ b


def stack(_: Expansion, *entries: Tensor) -> Tensor:
    return np.stack(entries)


def index(_: Expansion, value: Tensor, key: tuple[Hashable, ...]) -> Any:
    """`key` holds each slice as a tuple, since a slice is not hashable before Python 3.12."""
    if not value.ndim:
        raise ProblemError(
            "a scalar has no components. For its value at a place, write e.at(x=...)."
        )
    parts: Any = [k.value if isinstance(k, Node) else k for k in key]
    return value[tuple(slice(*k) if isinstance(k, tuple) else k for k in parts)]


def require_dependence(value: Tensor, variables: Sequence[Node]) -> None:
    """Refuse to differentiate a field along what it does not depend on: zero is never meant."""
    order = g.walk(nodes_of(value))
    if set(order).isdisjoint(variables):
        names = " or ".join(variable.attr.name for variable in variables)
        if any(node.op == "field" for node in order):
            raise ProblemError(
                f"the expression does not depend on {names}, so its derivative is always zero. "
                f"List {names} among the Field's coordinates, or, for a derivative at one place, "
                "differentiate first, as in u.d(x).at(x=0)."
            )
        if names_read(order, "normal"):
            raise ProblemError(
                "the derivative of normal is not known. Write the curvature out as a formula."
            )


def require_order(order: int) -> None:
    if order > HIGHEST_ORDER:
        raise ProblemError(
            f"a derivative of order {order} is above the limit of {HIGHEST_ORDER}. Lower the order "
            "with a second field, as in Eq(v, u.d(x, x))."
        )


def derivative(expansion: Expansion, value: Tensor, *variables: Node) -> Tensor:
    require_order(len(variables))
    for variable in dict.fromkeys(variables):
        require_dependence(value, [variable])
    return reduce(expansion.derivative, variables, value)


def real_scalar(value: Tensor, what: str) -> Node:
    if value.size != 1 or value.item().im:
        kind = describe_shape(value.shape) if value.size != 1 else "a complex number"
        raise ProblemError(f"{what} must be one real number or scalar expression, not {kind}.")
    return value.item().pair[0]


def replaced(value: Tensor, replacements: dict[Node, Node]) -> Tensor:
    return with_nodes(value, g.substitute(nodes_of(value), replacements))


def at(expansion: Expansion, value: Tensor, *rest: Any) -> Tensor:
    """`rest` is a place for each name, then the value outside if there is one, then the names."""
    names = rest[-1]
    places, outside = rest[: len(names)], rest[len(names) : -1]
    present = g.walk(nodes_of(value))
    axes = {axis.name: axis for axis in expansion.axes}
    moves: dict[Node, Node] = {}
    for name, place in zip(names, places, strict=True):
        variable = dummy_node(name) if dummy_node(name) in present else coordinate_node(name)
        if axes and name not in axes and variable not in present:
            raise ProblemError(f"there is no coordinate {name!r}, only {', '.join(axes)}.")
        moves[variable] = real_scalar(place, f"The value of {name}")
    if not outside:
        return replaced(value, moves)

    inside, kept = g.constant(True), dict(moves)
    for variable, place in moves.items():
        for axis in _ranges(variable, axes, present):
            low, high = axis.low - axis.slack, axis.high + axis.slack
            within = g.apply("and", g.apply("le", low, place), g.apply("le", place, high))
            inside = g.apply("and", inside, within)
            # The branch that is not chosen is evaluated too, and must stay finite.
            kept[variable] = g.where(within, kept[variable], (axis.low + axis.high) / 2)
    return each(partial(select, Scalar(inside)), replaced(value, kept), replaced(outside[0], moves))


def _ranges(variable: Node, axes: dict[str, Axis], nodes: Sequence[Node]) -> list[Axis]:
    """The ranges beyond which `nodes` have no value: the domain's, a table's, a field's."""
    ranges = [axis for name, axis in axes.items() if coordinate_node(name) is variable]
    for node in nodes:
        if node.op in ("within", "field"):
            own = node.attr.ranges if node.op == "field" else [node.attr]
            ranges += [
                axis for axis, x in zip(own, node.args, strict=True) if axis and x is variable
            ]
    return [axis for axis in dict.fromkeys(ranges) if not axis.periodic]
