"""A whole-array graph as launches of loops.cu between CuPy's calls.

Every array is allocated once, so views and addresses are fixed. Loops that do not depend on each
other share a launch.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import graph as g
from ...graph import Node, Shape
from ..base import Array
from ..replay import VIEWS
from ..schedule.arrays import array_steps, merged_axes, without_thin_products
from ..schedule.formula import Formula
from ..schedule.fusion import Step
from ..schedule.plan import lifetimes
from ..schedule.values import Rows, Value
from . import enough_memory, source
from .gpu import Gpu

#: The most blocks for one loop, and the most loops in one launch.
_MOST_BLOCKS = _MOST_LOOPS = 1024


class _Held(NamedTuple):
    """An array that lies in the buffer of this number."""

    array: Array
    buffer: int


class _Loop(NamedTuple):
    size: int
    words: list[int]


def _assign(out: Array, function: Callable[..., Array], *args: Array) -> None:
    out[...] = function(*args)


def _require_within(index: Array, length: int) -> None:
    """CuPy would wrap the index around."""
    if bool(((index < -length) | (index >= length)).any()):
        raise IndexError(f"an index is out of bounds for an axis of size {length}")


class Workspace:
    """Calling it with the inputs' values fills the arrays `outputs`. Hold the GPU's lock."""

    def __init__(self, gpu: Gpu, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self._gpu, self._xp = gpu, gpu.xp
        self._calls: list[Callable[[], Any]] = []
        self._buffers: list[Array] = []
        self._users: Counter[int] = Counter()
        self._free: dict[tuple[int, np.dtype], list[int]] = defaultdict(list)
        self._bodies: dict[np.dtype, dict[Formula, int]] = defaultdict(dict)
        self._kernels: dict[np.dtype, Callable[..., None]] = {}
        #: The loops of the next launch, the buffers that they write, and those free after it.
        self._loops: dict[np.dtype, list[_Loop]] = defaultdict(list)
        self._written: set[int] = set()
        self._spent: list[_Held] = []

        steps, nodes = array_steps(inputs, g.rewrite(outputs, without_thin_products))
        constants = [node for node in nodes.values() if node.op == "const"]
        given = {node: self._new(node.shape, node.dtype) for node in (*constants, *inputs)}
        for node in constants:
            given[node].array.set(node.value)
        self._inputs = [given[node].array for node in inputs]

        held: dict[Value, _Held] = {}
        for step, dying in lifetimes(steps):
            first = step.results[0]
            args = [held[x.value] for x in step.operands if isinstance(x, Rows)]
            if first.op == "outputs":
                self.outputs = [x.array for x in args]
                break
            if first.op == "given":
                results = [self._lend(*given[nodes[first]])]
            elif step.formula:
                results = self._loop(step, args)
            else:
                results = [self._call(nodes[first], args)]
            held.update(zip(step.results, results, strict=True))
            self._spent += [held[value] for value in dying]
        self._launch()
        for dtype, bodies in self._bodies.items():
            self._kernels[dtype] = gpu.compiled(source.loops(dtype, bodies), "loops")

    def __call__(self, *values: Any) -> None:
        for slot, value in zip(self._inputs, values, strict=True):
            if isinstance(value, self._xp.ndarray):
                slot[...] = value
            else:
                slot.set(np.asarray(value, slot.dtype))
        for call in self._calls:
            call()

    def _lend(self, array: Array, buffer: int) -> _Held:
        self._users[buffer] += 1
        return _Held(array, buffer)

    def _new(self, shape: Shape, dtype: np.dtype) -> _Held:
        size = int(np.prod(shape))
        if not self._free[size, dtype]:
            self._free[size, dtype].append(len(self._buffers))
            self._buffers.append(self._xp.empty(size, dtype))
        buffer = self._free[size, dtype].pop()
        return self._lend(self._buffers[buffer].reshape(shape), buffer)

    def _launch(self) -> None:
        """Close the present group of loops. Only then may their operands be overwritten."""
        for dtype, loops in self._loops.items():
            places = np.cumsum([len(loops), *[len(loop.words) for loop in loops[:-1]]]).tolist()
            code = self._gpu.words([*places, *[word for loop in loops for word in loop.words]])
            blocks = min(-(-max(loop.size for loop in loops) // source.THREADS), _MOST_BLOCKS)
            self._calls.append(partial(_run, self._kernels, dtype, (blocks, len(loops)), code))
        for _, buffer in self._spent:
            self._users[buffer] -= 1
            if not self._users[buffer]:
                self._free[self._buffers[buffer].size, self._buffers[buffer].dtype].append(buffer)
        self._loops.clear()
        self._written.clear()
        self._spent.clear()

    def _call(self, node: Node, args: list[_Held]) -> _Held:
        arrays = [x.array for x in args]
        if node.op in VIEWS:
            view = g.function(node)(*arrays)
            if self._xp.may_share_memory(view, arrays[0]):
                return self._lend(view, args[0].buffer)
        self._launch()
        out = self._new(node.shape, node.dtype)
        if node.op in ("gather", "scatter") and node.args[1].op != "const":
            length = (node.args[0] if node.op == "gather" else node).shape[0]
            self._calls.append(partial(_require_within, arrays[1], length))
        if node.op == "matmul":
            self._calls.append(partial(self._xp.matmul, *arrays, out=out.array))
        else:
            self._calls.append(partial(_assign, out.array, g.function(node), *arrays))
        return out

    def _copy(self, x: _Held, dtype: np.dtype) -> _Held:
        self._launch()
        copy = self._new(x.array.shape, dtype)
        self._calls.append(partial(copy.array.__setitem__, ..., x.array))
        return copy

    def _loop(self, step: Step, args: list[_Held]) -> list[_Held]:
        assert step.formula and isinstance(step.results[0].attr, tuple)
        shape, dtype = step.results[0].attr
        if len(self._written) >= _MOST_LOOPS or any(x.buffer in self._written for x in args):
            self._launch()
        results = [self._new(shape, dtype) for _ in step.results]

        def arrays(operands: list[_Held]) -> list[Array]:
            return [self._xp.broadcast_to(x.array, shape) for x in operands + results]

        is_tangled = len(merged_axes(arrays(args))[0]) > 3
        copies = {
            i: self._copy(x, dtype)
            for i, x in enumerate(args)
            if x.array.dtype != dtype or is_tangled and not x.array.flags.c_contiguous
        }
        operands = arrays([copies.get(i, x) for i, x in enumerate(args)])
        lengths, strides = merged_axes(operands)
        places = np.ravel([[x.data.ptr for x in operands], *strides], "F").tolist()
        kind = self._bodies[dtype].setdefault(step.formula, len(self._bodies[dtype]))
        self._loops[dtype].append(_Loop(step.results[0].size, [kind, *lengths, *places]))
        self._written.update(x.buffer for x in results)
        self._spent += copies.values()
        return results


def _run(kernels: dict[np.dtype, Any], dtype: np.dtype, grid: tuple[int, int], code: Array) -> None:
    kernels[dtype](grid, (source.THREADS,), (code,))


class Function:
    """The results are CuPy arrays if any argument is one, and NumPy arrays otherwise."""

    @enough_memory()
    def __init__(self, gpu: Gpu, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self._gpu, self._workspace = gpu, Workspace(gpu, inputs, outputs)

    @enough_memory()
    def __call__(self, *values: Any) -> list[Any]:
        stays = any(isinstance(x, self._gpu.xp.ndarray) for x in values)
        with self._gpu.lock:
            self._workspace(*values)
            return [x.copy() if stays else x.get() for x in self._workspace.outputs]
