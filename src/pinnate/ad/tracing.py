"""From a Python function to a graph, and from a graph back to arrays or traced values."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from .. import graph as g
from ..graph import Node
from .debug import Origins
from .leaves import role_of, with_role
from .memo import MEMO, memoised
from .replay import Replay, owned
from .scope import Scope, Traced, as_array
from .sites import trace_error, user_site
from .tracer import Tracer, innermost, is_weak
from .tree import flatten, replace_trained, trained, unflatten

Nodes = tuple[Node, ...]


def stand_in(leaf: Any, node: Node, scope: Scope) -> Any:
    """The traced value that a function gets in place of `leaf`."""
    return with_role(Tracer(node, scope, user_site(), is_weak(leaf)), role_of(leaf))


@memoised
def inputs_of(outputs: Nodes) -> Nodes:
    return tuple(node for node in g.walk(outputs) if node.op == "var")


@memoised
def _substituted(outputs: Nodes, old: Nodes, new: Nodes) -> Nodes:
    return tuple(g.substitute(outputs, dict(zip(old, new, strict=True))))


def realise(outputs: Nodes, source: Scope, extra: Mapping[Node, Any] | None = None) -> list[Any]:
    """The values of nodes of `source`, which has `extra` bindings for this call.

    They are arrays, unless they depend on the traced values of an outer transform: then the graph
    moves into that transform's scope.
    """
    bindings = {**source.bindings, **extra} if extra else source.bindings
    inputs = inputs_of(outputs)
    values = [bindings[x] for x in inputs]
    target = innermost(values)
    if target is None:
        arrays = dict(zip(inputs, values, strict=True))
        if source.origins:
            results = _checked(outputs, arrays, source.origins)
        else:
            results = MEMO.get((Replay, outputs), Replay, outputs)(arrays, source.values)
        MEMO.end_call()
        return results
    new = tuple(map(target.node, values))
    if source.origins and target.origins:
        move = partial(g.substitute, replacements=dict(zip(inputs, new, strict=True)))
        source.origins.follow(outputs, move, target.origins)
    site = user_site()
    return [Tracer(node, target, site) for node in _substituted(outputs, inputs, new)]


def _checked(outputs: Nodes, inputs: dict[Node, Any], origins: Origins) -> list[Any]:
    run = Scope("debug_nans")
    run.bindings = inputs
    for node in g.walk(outputs):
        run.value(node)
        origins.check(node, run.values)
    return [owned(run.values[node]) for node in outputs]


def closed(outputs: Sequence[Node], scope: Scope, inputs: Mapping[Node, Node]) -> list[Node]:
    """`outputs` with `inputs` replaced, and with a constant for each array that `scope` holds."""
    replacements = dict(inputs)
    for node in g.walk(outputs):
        if node.op == "var" and node not in inputs:
            if isinstance(scope.bindings[node], Traced):
                raise trace_error(
                    f"A traced value reached {scope.name} from outside. Pass it as an argument."
                )
            replacements[node] = g.constant(scope.bindings[node])
    return g.substitute(outputs, replacements)


def trace_module(model: Callable[[Any], Any], x: Node, leaves: Sequence[Node]) -> Node:
    """The graph of `model(x)`, with `leaves` for the model's trained arrays, in `ravel`'s order.

    Its frozen arrays, and any others that it uses, become constants.
    """
    own, structure = flatten(model)
    if [as_array(a).shape for a in trained(own)] != [node.shape for node in leaves]:
        raise ValueError("The nodes do not have the shapes of the model's trained arrays.")
    with Scope("a field's network") as scope:
        symbols = {scope.symbol(node.shape, node.dtype): node for node in (x, *leaves)}
        argument, *weights = [Tracer(symbol, scope, user_site()) for symbol in symbols]
        result = unflatten(structure, replace_trained(own, weights))(argument)
        if isinstance(result, tuple | list | dict | None):
            raise trace_error(f"A network must return one array, not a {type(result).__name__}.")
        return closed([scope.node(result)], scope, symbols)[0]
