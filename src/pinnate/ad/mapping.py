"""`vmap`: a function of one example as a function of many."""

from typing import Any

import numpy as np

from .derivatives import Function, named_like
from .leaves import role_of, with_role
from .scope import Scope, as_array
from .sites import ArgumentError, user_site
from .tracer import Tracer
from .tracing import batched, inputs_of, realise
from .tree import flatten, spread, unflatten


def _moved(x: Any, source: int, destination: int, what: str) -> Any:
    axis = source or destination
    if not -x.ndim <= axis < x.ndim:
        raise ArgumentError(
            f"{what} names axis {axis} of an array of shape {x.shape}. Use None to share it."
        )
    return np.moveaxis(x, source, destination) if axis else x


def vmap(
    fun: Function, in_axes: Any = 0, out_axes: Any = 0, axis_size: int | None = None
) -> Function:
    """`fun` over an axis of its arguments, as array operations and with no Python loop.

    `in_axes` is the axis to map, None for an argument that is shared, or a tuple or tree of these.
    `out_axes` says likewise where the axis goes in the results. Keywords are mapped along axis 0.

    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

    @named_like(fun)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten((args, kwargs))
        axes = spread((in_axes, 0), (args, kwargs), "in_axes")
        stacks = {
            i: _moved(as_array(leaves[i]), axis, 0, "in_axes")
            for i, axis in enumerate(axes)
            if axis is not None
        }
        sizes = {len(stack) for stack in stacks.values()} | ({axis_size} - {None})
        if len(sizes) != 1:
            raise ArgumentError(
                f"vmap needs one length for the mapped axis, and in_axes gives {sorted(sizes)}."  # type: ignore[type-var]
            )
        with Scope("vmap") as scope:
            inputs = tuple(scope.symbol(x.shape[1:], x.dtype) for x in stacks.values())
            for i, node in zip(stacks, inputs, strict=True):
                leaves[i] = Tracer(node, scope, user_site())
            args, kwargs = unflatten(structure, leaves)
            result = fun(*args, **kwargs)
            results, structure = flatten(result)
            outputs = tuple(map(scope.node, results))
        stacked, symbols = batched(outputs, inputs, sizes.pop() or 0, scope)
        places = spread(out_axes, result, "out_axes")
        for i, node in enumerate(outputs):
            if places[i] is None and not set(inputs).isdisjoint(inputs_of((node,))):
                if not role_of(results[i]):
                    raise ArgumentError("out_axes is None for a result that varies along the axis.")
                places[i] = 0
        nodes = [a if p is None else b for a, b, p in zip(outputs, stacked, places, strict=True)]
        values = realise(tuple(nodes), scope, dict(zip(symbols, stacks.values(), strict=True)))
        return unflatten(
            structure,
            [
                with_role(x if place is None else _moved(x, 0, place, "out_axes"), role_of(old))
                for x, place, old in zip(values, places, results, strict=True)
            ],
        )

    return mapped
