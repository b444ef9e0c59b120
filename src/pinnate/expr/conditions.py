"""What a region needs to know about the condition that selects it."""

from typing import Any

from ..errors import ProblemError
from ..graph import Node, walk
from .axis import Frame
from .expression import as_expr


def is_equality(e: Any) -> bool:
    """Whether `e` is `a == b`, or joins one to other conditions."""
    joined = ("logical_and", "logical_or")
    parts = walk([as_expr(e).tree], lambda node: node.args if node.op in joined else ())
    return any(node.op == "equal" for node in parts)


def condition_node(e: Any, axes: Frame) -> Node:
    """The boolean graph of `e`, which must be one condition."""
    value = as_expr(e).components(axes)
    if value.size != 1 or value.item().re.dtype != bool:
        raise ProblemError(f"{e} is not a condition. Write a comparison, such as x > 0.5.")
    return value.item().re
