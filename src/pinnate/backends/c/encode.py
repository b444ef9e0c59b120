"""A schedule as the words that runtime.c steps through."""

import ctypes
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..schedule.formula import Formula
from ..schedule.fusion import Step
from ..schedule.plan import Schedule
from ..schedule.values import Indices, Operand, RowLists, Rows

Words = Sequence[Any]


def address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _joined(parts: Words) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *map(np.ravel, parts)]).astype(np.int64)


def _panels(matrix: np.ndarray) -> np.ndarray:
    """The entries of `matrix` in the order that `step_product` reads them."""
    k, n = matrix.shape
    fours, twos = n - n % 4, n - n % 2
    panels = matrix[:, :fours].reshape(k, fours // 4, 4).swapaxes(0, 1)
    return _joined([panels, matrix[:, fours:twos], matrix[:, twos:]])


class Encoding:
    """`code`, the uniforms that make up the table, and the gradient's entry for each sum.

    The gradient is one for each point if `rows` is its length, and summed if that is None. `cost`
    is about the number of operations a point.
    """

    def __init__(
        self, plan: Schedule, runtime: ctypes.CDLL, loops: Mapping[Formula, Any], rows: int | None
    ) -> None:
        self._places = plan.places
        self._table: list[np.ndarray] = []
        self._table_places: dict[Hashable, int] = {}
        self._table_size = self._quads = self.cost = 0
        self._targets: list[np.ndarray] = []
        self._written = np.zeros(rows or 0, bool)

        calls = []
        for step in plan.steps:
            name = step.results[0].op
            if step.formula:
                calls.append((loops[step.formula], self._loop(step, step.formula)))
            elif name in ("total", "outer") and rows is not None:
                calls.append((runtime[f"step_{name}_rows"], self._sink_rows(step)))
            else:
                calls.append((runtime[f"step_{name}"], self._shared(step)))
        if (cleared := np.flatnonzero(~self._written)).size:
            calls.insert(0, (runtime["step_clear_rows"], [cleared.size, 2 * cleared]))
        arguments = [(address(function), _joined(words)) for function, words in calls]
        self.code = _joined([part for at, words in arguments for part in ([at, words.size], words)])
        self.table_index = _joined(self._table)
        self.sum_targets = _joined(self._targets)

    def _place(self, x: Operand, order: Callable[[np.ndarray], np.ndarray] = np.ravel) -> int:
        if isinstance(x, Rows):
            return self._places[x.value] + x.start
        if (x, order) not in self._table_places:
            self._table_places[x, order] = self._table_size
            self._table.append(order(x.array))
            self._table_size += x.array.size
        return self._table_places[x, order]

    def _loop(self, step: Step, body: Formula) -> Words:
        size = step.results[0].size
        self.cost += size * len(body)
        return [[size, *map(self._place, step.operands), *[self._places[v] for v in step.results]]]

    def _shared(self, step: Step) -> Words:
        value, operands = step.results[0], list(map(self._place, step.operands))
        place, attr = self._places[value], value.attr
        self.cost += value.size
        if isinstance(attr, RowLists):
            rows = np.array(operands, int)[attr.owners] + attr.rows
            return [value.size, place, attr.counts, rows]
        if isinstance(attr, tuple):
            return [attr, isinstance(step.operands[0], Indices), place, operands]
        if not isinstance(attr, Indices):
            return [attr, operands] if value.op == "outputs" else [value.size, place, operands]
        self.cost += attr.array.size * len(operands)
        if value.op != "product":
            return self._sink_sum(attr.array, operands)
        k, n = attr.array.shape
        results = [self._places[v] + i for v in step.results for i in range(0, v.size, n)]
        return [k, n, self._place(attr, _panels), len(results), np.transpose([operands, results])]

    def _sink_sum(self, targets: np.ndarray, operands: list[int]) -> Words:
        pairs = np.reshape(operands, (-1, targets.ndim))
        if targets.ndim == 2 and _padded(*targets.T.shape) < _padded(*targets.shape):
            targets, pairs = targets.T, pairs[:, ::-1]
        padding = np.full((*targets.shape[:-1], -targets.shape[-1] % 4), -1)
        self._targets.append(np.concatenate([targets, padding], -1))
        first, self._quads = self._quads, self._quads + self._targets[-1].size // 4
        return [targets.shape, first, [len(pairs)] * (targets.ndim - 1), pairs]

    def _sink_rows(self, step: Step) -> Words:
        attr, operands = step.results[0].attr, list(map(self._place, step.operands))
        assert isinstance(attr, Indices)
        targets = attr.array
        self.cost += targets.size * (len(operands) + 4)
        used = targets >= 0
        adds = used & self._written[targets]
        self._written[targets[used]] = True
        pairs = [len(operands) // 2] * (targets.ndim - 1)
        return [targets.shape, pairs, operands, 2 * targets + adds]


def _padded(k: int, n: int) -> int:
    return k * (n + -n % 4)
