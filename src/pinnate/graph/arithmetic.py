"""Elementwise nodes: promotion, broadcasting and simplification.

Rewrites keep NaN, overflow and the sign of a zero. Only whole powers may round differently.
"""

from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

import numpy as np

from .node import Node, Shape, constant, intern
from .ops import FLOATING, PREDICATES
from .shapes import broadcast, fold, folded

Operand = Node | float

_BOOL = np.dtype(bool)
_LARGEST_UNROLLED_POWER = 16
#: Every simplification but that of "where" needs an operand with one of these ops.
_SIMPLIFIABLE = frozenset({"const", "broadcast", "neg"})


def full(shape: Shape, value: float, dtype: Any) -> Node:
    return broadcast(constant(value, dtype), shape)


def zeros_like(x: Node) -> Node:
    return full(x.shape, 0, x.dtype)


def _scalar_or_self(x: Node) -> Node:
    if x.op == "broadcast" and x.args[0].op == "const" and x.args[0].size == 1:
        return constant(x.args[0].value.reshape(()))
    return x


def uniform_value(x: Node) -> float | None:
    """The number that fills `x`, if `x` is a scalar constant or a broadcast of one."""
    x = _scalar_or_self(x) if x.op == "broadcast" else x
    return x.value.item() if x.op == "const" and not x.shape else None


def cast(x: Node, dtype: Any) -> Node:
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    source = _scalar_or_self(x)
    return broadcast(folded("cast", (source,), None, source.shape, dtype), x.shape)


def _common_dtype(op: str, operands: tuple[Operand, ...]) -> np.dtype:
    dtype = np.result_type(*[x.dtype if isinstance(x, Node) else x for x in operands])
    return np.dtype(float) if op in FLOATING and dtype.kind != "f" else dtype


def _as_node(x: Operand, dtype: np.dtype) -> Node:
    return cast(x, dtype) if isinstance(x, Node) else constant(x, dtype)


def _simplified(op: str, args: list[Node]) -> Node | None:
    """A simpler node with the same value (before broadcasting), if there is one."""
    a, b = args[0], args[-1]
    if op == "neg":
        return a.args[0] if a.op == "neg" else None
    if op == "where":
        choice = uniform_value(a)
        return b if args[1] is b else None if choice is None else args[1 if choice else 2]
    if op == "mul":
        for x, factor in ((a, uniform_value(b)), (b, uniform_value(a))):
            if factor in (1, -1):
                return x if factor == 1 else neg(x)
    elif op == "div" and uniform_value(b) == 1:
        return a
    elif op == "pow":
        n = uniform_value(b)
        if n is not None and 0 <= n <= _LARGEST_UNROLLED_POWER and n == int(n):
            return _whole_power(a, int(n))
    elif op in ("add", "sub") and b.op == "neg":
        return apply("sub" if op == "add" else "add", a, b.args[0])
    elif op == "add" and a.op == "neg":
        return sub(b, a.args[0])
    elif op == "sub" and b.op == "const" and not b.shape and not any(b.attr):
        return a
    return None


def _whole_power(x: Node, n: int) -> Node:
    """Products in place of `pow`: they are faster, and their derivatives end in an exact zero."""
    if n < 2:
        return x if n else constant(1, x.dtype)
    half = _whole_power(x, n // 2)
    return mul(mul(half, half), x) if n % 2 else mul(half, half)


def _node(op: str, args: tuple[Any, ...], shape: Shape, dtype: np.dtype) -> Node:
    if op in ("add", "mul") and args[0].digest > args[1].digest:
        args = args[::-1]
    return intern(op, args, None, shape, _BOOL if op in PREDICATES else dtype)


def apply(op: str, *operands: Operand) -> Node:
    """The elementwise `op`, with NumPy's promotion and broadcasting. Python numbers are weak."""
    first, last = operands[0], operands[-1]
    if (
        type(first) is type(last) is Node
        and first.shape == last.shape
        and first.dtype is last.dtype
        and first.dtype.kind == "f"
        and first.op not in _SIMPLIFIABLE
        and last.op not in _SIMPLIFIABLE
        and op != "where"
    ):  # most nodes: nothing to promote, broadcast or simplify
        return _node(op, operands, first.shape, first.dtype)
    condition = (_as_node(operands[0], _BOOL),) if op == "where" else ()
    operands = operands[len(condition) :]
    dtype = _common_dtype(op, operands)
    args = [*condition, *[_as_node(x, dtype) for x in operands]]
    shapes = {x.shape for x in args if x.shape}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    args = [_scalar_or_self(x) for x in args]
    node = _simplified(op, args)
    if node is not None:
        return broadcast(node, shape)
    if all(x.op == "const" for x in args):
        own_shape = np.broadcast_shapes(*[x.shape for x in args])
        return broadcast(fold(_node(op, tuple(args), own_shape, dtype)), shape)
    args = [x if x.op == "const" and not x.shape else broadcast(x, shape) for x in args]
    return _node(op, tuple(args), shape, dtype)


add = partial(apply, "add")
sub = partial(apply, "sub")
mul = partial(apply, "mul")
div = partial(apply, "div")
neg = partial(apply, "neg")
power = partial(apply, "pow")
where = partial(apply, "where")


def total(terms: Iterable[Node | None]) -> Node | None:
    """The sum of `terms`. None stands for a symbolic zero, in the terms and in the result."""
    present = [term for term in terms if term is not None]
    return reduce(add, present) if present else None
