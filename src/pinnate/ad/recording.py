"""One call of a function that is to be differentiated, and the graphs of its derivatives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .. import graph as g
from ..graph import Node
from .derive import Observer, Tangent, pull_back, push_forward
from .leaves import blank, role_of, with_role
from .memo import memoised
from .scope import Scope, Traced, as_array
from .sites import ArgumentError
from .tracing import Nodes, realise, stand_in
from .tree import Structure, branches_at, flatten, replace_trained, trained, unflatten


def _filled(derivatives: Iterable[Tangent], like: Nodes) -> Nodes:
    return tuple(d or g.zeros_like(x) for d, x in zip(derivatives, like, strict=True))


@memoised
def _forward(outputs: Nodes, inputs: Nodes, seeds: Nodes, order: int, observer: Observer) -> Nodes:
    derivatives = outputs
    for _ in range(order):
        tangents = push_forward(derivatives, dict(zip(inputs, seeds, strict=True)), observer)
        derivatives = _filled(tangents, outputs)
    return derivatives


@memoised
def _backward(outputs: Nodes, inputs: Nodes, seeds: Nodes, observer: Observer) -> Nodes:
    return _filled(pull_back(outputs, seeds, inputs, observer), inputs)


def seed_symbols(nodes: Nodes) -> Nodes:
    """Inputs for the tangents or cotangents of `nodes`."""
    return tuple(g.symbol(("seed", i), x.shape, x.dtype) for i, x in enumerate(nodes))


def floating_leaves(leaves: Iterable[Any], name: str) -> list[Any]:
    """The trained ones of `leaves`, as arrays."""
    arrays = [as_array(leaf) for leaf in trained(leaves)]
    for a in arrays:
        if a.dtype.kind != "f":
            raise ArgumentError(
                f"{name} differentiates for floating-point arguments only, and got {a.dtype}. "
                "Write 1.0 for 1, use x.astype(float), leave the argument out of argnums, or mark "
                "it with nn.frozen."
            )
    return arrays


class Recording:
    """The graph of `function(*primals)`, from their trained leaves to the leaves of the result."""

    def __init__(
        self, name: str, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool = False
    ) -> None:
        self._leaves, self._structure = flatten(tuple(primals))
        arrays = floating_leaves(self._leaves, name)
        with Scope(name) as scope:
            self.inputs = tuple(map(scope.bind, arrays))
            pairs = zip(trained(self._leaves), self.inputs, strict=True)
            result = function(*self.like_primals([stand_in(*pair, scope) for pair in pairs]))
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise ArgumentError("With has_aux=True the function must return (result, aux).")
            result, aux = result if has_aux else (result, None)
            outputs, self.result_structure = flatten(result)
            self.outputs = tuple(map(scope.node, outputs))
            self._aux, self._aux_structure = flatten(aux)
            self._aux_nodes = tuple(scope.node(x) for x in self._aux if isinstance(x, Traced))
        self.scope = scope
        self._observer = scope.origins.note_derivative if scope.origins else None

    def forward(self, inputs: Nodes, seeds: Nodes, order: int = 1) -> Nodes:
        """The derivatives of the outputs, of that order, along the `seeds` of some inputs."""
        return _forward(self.outputs, inputs, seeds, order, self._observer)

    def backward(self, outputs: Nodes, seeds: Nodes) -> Nodes:
        """The cotangents of the inputs, from the `seeds` of some outputs."""
        return _backward(outputs, self.inputs, seeds, self._observer)

    def like_primals(self, values: Iterable[Any]) -> Any:
        return unflatten(self._structure, replace_trained(self._leaves, values))

    def gradients(self, values: Iterable[Any]) -> Any:
        """A tree like the primals, with zeros for the frozen leaves."""
        blanks = [blank(leaf) if role_of(leaf) else leaf for leaf in self._leaves]
        return unflatten(self._structure, replace_trained(blanks, values))

    def like_result(self, values: Iterable[Any]) -> Any:
        return unflatten(self.result_structure, values)

    def tangents(self, tree: Any) -> dict[Node, Any]:
        """Seeds for the inputs, bound to the leaves of `tree`."""
        given = branches_at(self._structure, tuple(tree), "The primals and the tangents")
        own = [t for t, leaf in zip(given, self._leaves, strict=True) if not role_of(leaf)]
        return _bound(self.inputs, own, "tangent")

    def cotangents(self, tree: Any) -> dict[Node, Any]:
        """Seeds for the outputs, bound to the leaves of `tree`."""
        given = branches_at(self.result_structure, tree, "The result and the cotangents")
        return _bound(self.outputs, given, "cotangent")

    def evaluate(
        self, nodes: Nodes, seeds: Mapping[Node, Any] | None = None
    ) -> tuple[list[Any], Any]:
        """The values of `nodes`, and the function's auxiliary result."""
        values = realise(nodes + self._aux_nodes, self.scope, seeds)
        return values[: len(nodes)], _refill(self._aux_structure, self._aux, values[len(nodes) :])


def _refill(structure: Structure, leaves: list[Any], values: list[Any]) -> Any:
    """The tree with `values` in place of its traced leaves."""
    supply = iter(values)
    return unflatten(
        structure, [with_role(next(supply), x.role) if isinstance(x, Traced) else x for x in leaves]
    )


def _bound(nodes: Nodes, values: Sequence[Any], what: str) -> dict[Node, Any]:
    bindings = {}
    for seed, value in zip(seed_symbols(nodes), map(as_array, values), strict=True):
        if value.shape != seed.shape:
            raise ArgumentError(f"Expected a {what} of shape {seed.shape}, not {value.shape}.")
        bindings[seed] = value if value.dtype == seed.dtype else value.astype(seed.dtype)
    return bindings
