"""Run a whole-array graph again and again, as a flat list of calls."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import graph as g
from ..graph import Node

#: Ops whose NumPy result may share its memory with the operand.
VIEWS = frozenset({"broadcast", "reshape", "transpose", "slice", "custom", "stop_gradient"})


class Step(NamedTuple):
    """`call` takes the values of `operands`. It returns a value, or a list if `results` is one."""

    call: Callable[..., Any]
    operands: Sequence[Node]
    results: Node | list[Node]


def needed_operands(node: Node) -> Sequence[Node]:
    """The operands that the value of `node` is computed from."""
    return node.args[:1] if node.op == "custom" else node.args


def computed_nodes(inputs: Iterable[Node], outputs: Iterable[Node]) -> list[Node]:
    """The nodes that must be computed to get from `inputs` to `outputs`, operands first."""
    given = set(inputs)
    order = g.walk(outputs, lambda n: () if n in given else needed_operands(n))
    return [node for node in order if node not in given and node.op != "const"]


def numpy_step(node: Node) -> Step:
    return Step(g.function(node), needed_operands(node), node)


class Replay:
    """`steps` as a function of `inputs`. Each value is dropped after its last use."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], steps: Sequence[Step]):
        self._dtypes = [x.dtype for x in inputs]
        self._initial: list[Any] = [None] * len(inputs)
        slots = {node: i for i, node in enumerate(inputs)}

        def slot(node: Node) -> int:
            if node not in slots:
                slots[node] = len(self._initial)
                self._initial.append(node.value if node.op == "const" else None)
            return slots[node]

        live = set(outputs)
        self._steps = []
        for call, operands, results in reversed(steps):
            dead = [slot(a) for a in operands if a not in live]
            live.update(operands)
            target = slot(results) if isinstance(results, Node) else [slot(r) for r in results]
            self._steps.append((call, [slot(a) for a in operands], target, dead))
        self._steps.reverse()

        shared = set(inputs)
        self._outputs = []
        for node in outputs:
            fresh = node not in shared and node.op != "const" and node.op not in VIEWS
            self._outputs.append((slot(node), np.asarray if fresh else np.array))
            shared.add(node)

    def __call__(self, *arrays: Any) -> list[Any]:
        values = self._initial.copy()
        values[: len(self._dtypes)] = [
            np.asarray(x, dtype) for x, dtype in zip(arrays, self._dtypes, strict=True)
        ]
        for call, operands, target, dead in self._steps:
            result = call(*[values[i] for i in operands])
            if isinstance(target, int):
                values[target] = result
            else:
                for i, value in zip(target, result, strict=True):
                    values[i] = value
            for i in dead:
                values[i] = None
        return [own(values[i]) for i, own in self._outputs]


def numpy_function(inputs: Sequence[Node], outputs: Sequence[Node]) -> Replay:
    return Replay(inputs, outputs, [numpy_step(n) for n in computed_nodes(inputs, outputs)])
