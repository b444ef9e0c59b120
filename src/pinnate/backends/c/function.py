"""A whole-array graph as compiled loops between NumPy's calls.

Every array is allocated once and used again by later calls. So views and addresses are fixed, and a
call is only a list of functions without arguments.
"""

import ctypes
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ... import graph as g
from ...errors import warn
from ...graph import Node, Shape
from ...graph.ops import window
from ..replay import VIEWS, computed_nodes, numpy_function
from ..schedule.arrays import array_steps, merged_axes, without_thin_products
from ..schedule.formula import Formula, Line
from ..schedule.fusion import Step
from ..schedule.plan import lifetimes
from ..schedule.values import Rows, Value
from . import source
from .compiler import CompileError, Compiler
from .loops import Loops
from .memory import CACHE_LINE, aligned_bytes

#: Beyond this many nodes, compiling takes longer than it is likely to save.
_MOST_NODES = 8000


def _assign(out: np.ndarray, function: Callable[..., Any], *args: np.ndarray) -> None:
    out[...] = function(*args)


class _Memory:
    """Lends out arrays with room behind them. One is free again once it and its views are."""

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []
        self._free: dict[int, list[int]] = defaultdict(list)
        self._users: dict[int, int] = defaultdict(int)
        self._block_of: dict[int, int] = {}

    def new(self, shape: Shape, dtype: np.dtype) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        if not self._free[size + CACHE_LINE]:
            self._free[size + CACHE_LINE].append(len(self._blocks))
            self._blocks.append(aligned_bytes(size + CACHE_LINE))
        block = self._free[size + CACHE_LINE].pop()
        return self._lend(self._blocks[block][:size].view(dtype).reshape(shape), block)

    def share(self, view: np.ndarray, of: np.ndarray) -> np.ndarray:
        return self._lend(view[...], self._block_of[id(of)])

    def _lend(self, array: np.ndarray, block: int) -> np.ndarray:
        self._block_of[id(array)] = block
        self._users[block] += 1
        return array

    def release(self, array: np.ndarray) -> None:
        block = self._block_of.pop(id(array))
        self._users[block] -= 1
        if not self._users[block]:
            self._free[self._blocks[block].size].append(block)


class _Workspace:
    """The arrays, and the calls that fill them, for one caller at a time."""

    def __init__(
        self,
        compiler: Compiler,
        inputs: Sequence[Node],
        steps: list[Step],
        nodes: Mapping[Value, Node],
    ) -> None:
        self.calls: list[Any] = []
        self._memory = memory = _Memory()
        self._copies: list[np.ndarray] = []
        self._loops: dict[np.dtype, list[tuple[int, Formula, Any]]] = defaultdict(list)
        constants = [node for node in nodes.values() if node.op == "const"]
        given = {node: memory.new(node.shape, node.dtype) for node in (*constants, *inputs)}
        for node in constants:
            given[node][...] = node.value
        self.inputs = [given[node] for node in inputs]

        arrays: dict[Value, np.ndarray] = {}
        for step, dying in lifetimes(steps):
            first = step.results[0]
            args = [arrays[x.value] for x in step.operands if isinstance(x, Rows)]
            if first.op == "outputs":
                self.outputs = args
                break
            if first.op == "given":
                results = [memory.share(given[nodes[first]], given[nodes[first]])]
            else:
                results = (
                    self._loop(step, args) if step.formula else [self._call(nodes[first], args)]
                )
            arrays.update(zip(step.results, results, strict=True))
            for array in (*self._copies, *[arrays[value] for value in dying]):
                memory.release(array)
            self._copies.clear()

        for dtype, loops in self._loops.items():
            bodies = [body for _, body, _ in loops]
            functions = Loops(compiler, dtype, bodies, source.array_loop).functions()
            for at, body, words in loops:
                self.calls[at] = partial(functions[body], words)

    def _copy(self, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """A C-ordered copy, which lasts for the present step."""
        self._copies.append(self._memory.new(array.shape, dtype))
        self.calls.append(partial(np.copyto, self._copies[-1], array, "unsafe"))
        return self._copies[-1]

    def _call(self, node: Node, args: list[np.ndarray]) -> np.ndarray:
        if node.op in VIEWS:
            view = g.function(node)(*args)
            if isinstance(view, np.ndarray) and np.may_share_memory(view, args[0]):
                return self._memory.share(view, args[0])
        out = self._memory.new(node.shape, node.dtype)
        if node.op == "matmul":
            a, b = (x if x.flags.forc or x.ndim > 2 else self._copy(x, x.dtype) for x in args)
            self.calls.append(partial(np.matmul, a, b, out))
        elif node.op == "sum" and node.ndim == 2 and node.dtype.kind == "f" and node.size > 1:
            # BLAS is several times faster than NumPy's sum where an axis is short.
            ones = np.ones(args[0].shape[node.attr[0]], node.dtype)
            x = args[0] if args[0].flags.forc else self._copy(args[0], node.dtype)
            self.calls.append(partial(np.matmul, x if node.attr[0] else x.T, ones, out.ravel()))
        elif node.op == "embed":
            part = out[window(node.attr)]
            self.calls += [partial(out.fill, 0), partial(np.copyto, part, args[0])]
        else:
            self.calls.append(partial(_assign, out, g.function(node), *args))
        return out

    def _loop(self, step: Step, args: list[np.ndarray]) -> list[np.ndarray]:
        assert step.formula and isinstance(step.results[0].attr, tuple)
        shape, dtype = step.results[0].attr
        results = [self._memory.new(shape, dtype) for _ in step.results]
        args = [
            np.broadcast_to(x if x.dtype == dtype else self._copy(x, dtype), shape) for x in args
        ]
        inner = merged_axes(args + results)[1][-1]
        pairs = zip(args, inner, strict=False)
        args = [x if stride in (0, dtype.itemsize) else self._copy(x, dtype) for x, stride in pairs]
        if len(merged_axes(args + results)[0]) > 3:
            args = [x if x.flags.c_contiguous else self._copy(x, dtype) for x in args]
        lengths, strides = merged_axes(args + results)

        loads = (Line("vector" if stride else "scalar") for stride in strides[-1])
        body = tuple(next(loads) if line.op == "vector" else line for line in step.formula)
        addresses = [x.ctypes.data for x in args + results]
        words = [*lengths, *np.ravel([addresses, *strides[:2]], "F").tolist()]
        self._loops[dtype].append((len(self.calls), body, (ctypes.c_int64 * len(words))(*words)))
        self.calls.append(None)  # until the loops are compiled
        return results


class _Function:
    """Keeps a workspace for each thread that calls it at the same time."""

    def __init__(self, make: Callable[[], _Workspace]) -> None:
        self._make = make
        self._idle = [make()]

    def __call__(self, *arrays: Any) -> list[Any]:
        try:
            space = self._idle.pop()
        except IndexError:
            space = self._make()
        try:
            for slot, array in zip(space.inputs, arrays, strict=True):
                slot[...] = array
            for call in space.calls:
                call()
            return [x.copy() for x in space.outputs]
        finally:
            self._idle.append(space)


def fused_function(
    compiler: Compiler, inputs: Sequence[Node], outputs: Sequence[Node]
) -> Callable[..., list[Any]]:
    """The graph as a function. It is plain NumPy where there is nothing to fuse."""
    if len(computed_nodes(inputs, outputs)) <= _MOST_NODES:
        steps, nodes = array_steps(inputs, g.rewrite(outputs, without_thin_products))
        if any(sum(bool(line.args) for line in step.formula or ()) > 2 for step in steps):
            try:
                return _Function(partial(_Workspace, compiler, inputs, steps, nodes))
            except CompileError as reason:
                warn(f"A function runs on NumPy, without fused loops, because {reason}.")
    return numpy_function(inputs, outputs)
