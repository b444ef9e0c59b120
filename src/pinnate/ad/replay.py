"""Runs a graph with NumPy, for eager transforms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import graph as g
from ..graph import Node


class Replay:
    """A graph as a list of calls. Each value is dropped after its last use."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self._order = order = g.walk(outputs)
        slot = {node: i for i, node in enumerate(order)}
        self._outputs = [slot[node] for node in outputs]
        self._inputs = [(slot[node], node) for node in order if node.op == "var"]
        self._start: list[Any] = [node.value[()] if node.op == "const" else None for node in order]
        self._steps = []
        needed = set(self._outputs)
        for node in reversed(order):
            if node.args:
                args = [slot[a] for a in node.args]
                last_uses = [i for i in args if i not in needed]
                needed.update(args)
                self._steps.append((slot[node], g.function(node), args, last_uses))
        self._steps.reverse()

    def __call__(self, inputs: Mapping[Node, Any], known: Mapping[Node, Any]) -> list[Any]:
        """New arrays for the outputs. Nodes in `known` are not computed again."""
        values = list(self._start)
        if known:
            values = [known.get(node, x) for node, x in zip(self._order, values, strict=True)]
        for i, node in self._inputs:
            values[i] = inputs[node]
        # One input on a device takes the whole computation there.
        like = next((x for x in inputs.values() if not isinstance(x, np.ndarray | None)), None)
        if like is not None:
            values = [x if x is None else np.asarray(x, like=like) for x in values]
        with np.errstate(all="ignore"):
            for i, function, args, last_uses in self._steps:
                if values[i] is None:
                    values[i] = function(*[values[j] for j in args])
                for j in last_uses:
                    values[j] = None
        return [owned(values[i]) for i in self._outputs]


def owned(value: Any) -> Any:
    return np.array(value) if isinstance(value, np.generic) else value.copy()
