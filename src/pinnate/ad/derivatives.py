"""The transforms that differentiate."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np

from .. import graph as g
from ..graph import Node
from .memo import memoised
from .recording import Recording, seed_symbols
from .sites import ArgumentError
from .tracer import innermost
from .tracing import Nodes, batched, realise

Function = Callable[..., Any]
Argnums = int | Sequence[int]
F = TypeVar("F", bound=Function)


def named_like(function: Function) -> Callable[[F], F]:
    """`functools.wraps`, less the attributes: a module's would be its weights."""
    if not callable(function):
        raise ArgumentError(f"Expected a function, not a {type(function).__name__}.")
    return wraps(function, updated=())  # type: ignore[return-value]


def _record(
    name: str, fun: Function, argnums: Argnums, has_aux: bool, args: Any, kwargs: Any
) -> Recording:
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    positions = [i % len(args) for i in numbers if -len(args) <= i < len(args)]
    if len(set(positions)) != len(numbers):
        raise ArgumentError(
            f"argnums={argnums} must name distinct positional arguments, of which {name} got "
            f"{len(args)}."
        )

    def of_chosen(*values: Any) -> Any:
        chosen = dict(zip(positions, values, strict=True))
        return fun(*[chosen.get(i, arg) for i, arg in enumerate(args)], **kwargs)

    return Recording(name, of_chosen, [args[i] for i in positions], has_aux)


def _for_argnums(call: Recording, argnums: Argnums, values: Sequence[Any]) -> Any:
    trees = call.gradients(values)
    return trees if isinstance(argnums, Sequence) else trees[0]


def _gradient(call: Recording) -> Nodes:
    if call.result_structure is not None or call.outputs[0].shape:
        found = "no array" if call.result_structure else f"shape {call.outputs[0].shape}"
        raise ArgumentError(
            f"grad needs a function with one scalar result, and got {found}. Sum the result, use "
            "jacrev or vmap(grad(f)), or return (loss, aux) with has_aux=True."
        )
    if call.outputs[0].dtype.kind != "f":
        raise ArgumentError(f"grad needs a floating-point result, not {call.outputs[0].dtype}.")
    return call.backward(call.outputs, (g.constant(1, call.outputs[0].dtype),))


def grad(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives the gradient of the scalar `fun` for its argument `argnums`.

    The gradient has the argument's structure, shapes and dtypes. A tuple of `argnums` gives a
    tuple of gradients. With `has_aux`, `fun` returns (scalar, aux) and the result is
    (gradient, aux).

    >>> grad(grad(lambda x: x**3))(2.0)
    array(12.)
    """

    @named_like(fun)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        call = _record("grad", fun, argnums, has_aux, args, kwargs)
        values, aux = call.evaluate(_gradient(call))
        result = _for_argnums(call, argnums, values)
        return (result, aux) if has_aux else result

    return gradient


def value_and_grad(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Like `grad`, but the result is (value, gradient), or ((value, aux), gradient).

    >>> value_and_grad(lambda x: x**3)(2.0)
    (array(8.), array(12.))
    """

    @named_like(fun)
    def value_and_gradient(*args: Any, **kwargs: Any) -> Any:
        call = _record("value_and_grad", fun, argnums, has_aux, args, kwargs)
        (value, *values), aux = call.evaluate(call.outputs + _gradient(call))
        return (value, aux) if has_aux else value, _for_argnums(call, argnums, values)

    return value_and_gradient


def jvp(fun: Function, primals: Any, tangents: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)` and its derivative along `tangents`, in forward mode; then aux, if any.

    `primals` and `tangents` are tuples with an entry for each argument.

    >>> jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (array(6.), array(3.))
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise ArgumentError("jvp takes tuples of primals and tangents: jvp(f, (x,), (v,)).")
    call = Recording("jvp", fun, primals, has_aux)
    seeds, n = call.tangents(tangents), len(call.outputs)
    values, aux = call.evaluate(call.outputs + call.forward(call.inputs, tuple(seeds)), seeds)
    return call.like_result(values[:n]), call.like_result(values[n:]), *[aux] * has_aux


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)` and its pullback; then aux, if any.

    The pullback takes a cotangent like the result, and returns a tuple of one for each primal.

    >>> value, pullback = vjp(lambda x, y: x * y, 2.0, 3.0)
    >>> pullback(1.0)
    (array(3.), array(2.))
    """
    call = Recording("vjp", fun, primals, has_aux)
    if innermost(list(call.scope.bindings.values())) is None:
        for output in call.outputs:
            call.scope.value(output)  # keeps the forward pass for the pullback
    values, aux = call.evaluate(call.outputs)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        seeds = call.cotangents(cotangent)
        return call.gradients(realise(call.backward(call.outputs, tuple(seeds)), call.scope, seeds))

    return call.like_result(values), pullback, *[aux] * has_aux


def taylor(f: Function, x: Any, v: Any, order: int) -> list[Any]:
    """The derivatives of t ↦ f(x + t v) at t = 0, of orders 0 to `order`, with no factorials.

    >>> taylor(lambda x: x**2, 3.0, 1.0, 3)
    [array(9.), array(6.), array(2.), array(0.)]
    """
    if operator.index(order) < 0:
        raise ArgumentError(f"order cannot be negative, but is {order}.")
    call = Recording("taylor", f, (x,))
    seeds, n = call.tangents((v,)), len(call.outputs)
    nodes = [call.forward(call.inputs, tuple(seeds), k) for k in range(order + 1)]
    values, _ = call.evaluate(sum(nodes, ()), seeds)
    return [call.like_result(values[k * n : (k + 1) * n]) for k in range(order + 1)]


def _along_each_entry(
    call: Recording, node: Node, derivative: Callable[[Nodes], Nodes], bases: dict[Node, Any]
) -> Nodes:
    """`derivative(seed)` for each unit seed of `node`, stacked. The unit seeds join `bases`."""
    seeds = seed_symbols((node,))
    stacks, (basis,) = batched(derivative(seeds), seeds, node.size, call.scope)
    bases[basis] = np.eye(node.size, dtype=node.dtype).reshape(basis.shape)
    return stacks


@memoised
def _block(stack: Node, shape: tuple[int, ...], last: bool) -> Node:
    return g.reshape(g.move_axis(stack, 0, stack.ndim - 1) if last else stack, shape)


def _forward_blocks(call: Recording, bases: dict[Node, Any], order: int) -> list[list[Node]]:
    """For each output and each input, the derivatives of that order along its single entries."""
    blocks: list[list[Node]] = [[] for _ in call.outputs]
    for x in call.inputs:
        stacks = _along_each_entry(call, x, partial(call.forward, (x,), order=order), bases)
        for row, y, stack in zip(blocks, call.outputs, stacks, strict=True):
            row.append(_block(stack, y.shape + x.shape, True))
    return blocks


def _reverse_blocks(call: Recording, bases: dict[Node, Any]) -> list[list[Node]]:
    def row(y: Node) -> list[Node]:
        stacks = _along_each_entry(call, y, partial(call.backward, (y,)), bases)
        pairs = zip(stacks, call.inputs, strict=True)
        return [_block(stack, y.shape + x.shape, False) for stack, x in pairs]

    return [row(y) for y in call.outputs]


def _jacobian(
    name: str, blocks: Function, fun: Function, argnums: Argnums, has_aux: bool
) -> Function:
    @named_like(fun)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = _record(name, fun, argnums, has_aux, args, kwargs)
        bases: dict[Node, Any] = {}
        rows, n = blocks(call, bases), len(call.inputs)
        values, aux = call.evaluate(tuple(node for row in rows for node in row), bases)
        parts = [values[i * n : (i + 1) * n] for i in range(len(rows))]
        result = call.like_result([_for_argnums(call, argnums, part) for part in parts])
        return (result, aux) if has_aux else result

    return jacobian


def jacfwd(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives the Jacobian of `fun`, column by column. Best for few inputs.

    Its shape is the result's followed by the argument's. For trees, it is a tree like the result
    whose leaves are trees like the argument.

    >>> jacfwd(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    return _jacobian("jacfwd", partial(_forward_blocks, order=1), fun, argnums, has_aux)


def jacrev(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The same Jacobian as `jacfwd`, row by row. Best for few outputs.

    >>> jacrev(lambda x: x @ x)(np.array([2.0, 3.0]))
    array([4., 6.])
    """
    return _jacobian("jacrev", _reverse_blocks, fun, argnums, has_aux)


def hessian(fun: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives all second derivatives of `fun`: `jacfwd(jacrev(fun))`.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacfwd(jacrev(fun, argnums, has_aux), argnums, has_aux)


def hessian_diagonal(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives ∂²f/∂xᵢ² for each entry of x, shaped as `jacfwd` shapes ∂f/∂xᵢ.

    >>> hessian_diagonal(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([6., 0.])
    """
    return _jacobian("hessian_diagonal", partial(_forward_blocks, order=2), f, argnums, False)


@memoised
def _summed(blocks: Nodes, y: Node) -> Node:
    sums = [g.reshape(g.reduce("sum", b, range(y.ndim, b.ndim)), y.shape) for b in blocks]
    return g.total(sums) or g.zeros_like(y)


def laplacian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives Σᵢ ∂²f/∂xᵢ² over all entries of x, shaped like the result of `f`.

    For a batch of points, write `vmap(laplacian(f))`.

    >>> laplacian(lambda x: x @ x)(np.ones(3))
    array(6.)
    """

    @named_like(f)
    def summed(*args: Any, **kwargs: Any) -> Any:
        call = _record("laplacian", f, argnums, False, args, kwargs)
        bases: dict[Node, Any] = {}
        rows = map(tuple, _forward_blocks(call, bases, 2))
        return call.like_result(call.evaluate(tuple(map(_summed, rows, call.outputs)), bases)[0])

    return summed
