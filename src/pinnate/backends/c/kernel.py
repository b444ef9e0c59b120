"""A `PointProgram` on compiled C, a tile of points at a time."""

import ctypes
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ...errors import warn
from ..base import Array, PointProgram
from ..reference import NumpyKernel
from ..schedule.plan import schedule
from ..schedule.values import Unsupported
from ..threads import thread_count
from . import source
from .cache import request
from .compiler import CompileError, Compiler
from .encode import Encoding
from .memory import Scratch

#: A thread must get this many operations to be worth waking.
_LEAST_WORK = 400_000
#: One call into C does about this many operations at most, so that Ctrl-C is soon seen.
_MOST_WORK = 4_000_000_000
#: Each thread's share comes in so many groups, which lets a fast thread relieve a slow one.
_GROUPS = 4
#: The groups' sums hold at most this many numbers, beyond one set for each thread.
_SUMS_BUDGET = 1 << 22
#: The sinks read this many rows past the end of a value.
_OVERRUN = 3

_Program = ctypes.c_int64 * 7
_Call = ctypes.c_int64 * 11


#: All kernels share it, so it stays in cache and memory does not grow with their number.
_scratch = Scratch()


class _Method:
    """One method of a kernel. Making it starts the compiler, and the first call waits for that."""

    def __init__(self, compiler: Compiler, program: PointProgram, name: str) -> None:
        self._compiler, self._dtype = compiler, program.parameters.dtype
        self._rows = program.parameters.size if name == "rows" else None
        self._runtime = source.runtime(self._dtype)
        request(compiler, self._runtime)
        gradient = None if name == "values" else program.gradient()
        self.plan = schedule(program, gradient, summed=name == "pullback")
        self._bodies = list(dict.fromkeys(s.formula for s in self.plan.steps if s.formula))
        self._loops = source.loops(self._dtype, self._bodies, source.tile_loop)
        request(compiler, self._loops)
        self.linked = False

    def link(self) -> None:
        runtime = request(self._compiler, self._runtime).result()
        library = request(self._compiler, self._loops).result()
        loops = {body: library[f"loop{i}"] for i, body in enumerate(self._bodies)}
        self._encoding = words = Encoding(self.plan, runtime, loops, self._rows)
        self._tile = ctypes.c_int64.in_dll(runtime, "tile_points").value
        quad = ctypes.c_int64.in_dll(runtime, "quad_size").value
        self._sum_size = words.sum_targets.size // 4 * quad
        self._arena_rows = self.plan.height + _OVERRUN
        self._program = _Program(
            *[x.ctypes.data for x in (words.code, words.table_index, words.sum_targets)],
            *(words.code.size, words.table_index.size, self._sum_size, self._arena_rows),
        )
        self._run = runtime["run"]
        self.linked = True

    def __call__(
        self, theta: Array, columns: Array, seeds: Array, outputs: Array, gradient: Array
    ) -> None:
        """The arrays but for the first two may be None. All have rows of consecutive numbers."""
        uniforms = self.plan.uniforms(theta)
        n, width, cost = columns.shape[1], self._dtype.itemsize, self._encoding.cost + 1
        arrays = (uniforms, columns, seeds, outputs, gradient)
        addresses = [0 if x is None else x.ctypes.data for x in arrays]
        moving = [False, True, seeds is not None, outputs is not None, self._rows is not None]
        stride = gradient.strides[0] // width if self._rows else 0
        allowed = thread_count() if n * cost > 2 * _LEAST_WORK else 1
        most = max(_MOST_WORK // (cost * self._tile), allowed) * self._tile
        for start in range(0, n, most):
            points = min(most, n - start)
            tiles = -(-points // self._tile)
            threads = max(1, min(allowed, tiles, points * cost // _LEAST_WORK))
            groups = max(threads, min(_GROUPS * threads, _SUMS_BUDGET // (self._sum_size + 1)))
            groups = min(groups, tiles) if threads > 1 else 1
            size = groups * self._sum_size + threads * self._arena_rows * self._tile
            scratch = _scratch.address((size + self._encoding.table_index.size + 1) * width)
            moved = [at + start * width * m for at, m in zip(addresses, moving, strict=True)]
            self._run(self._program, _Call(*moved, scratch, points, n, stride, threads, groups))


class CKernel:
    """Each method is compiled when it is first called. If one cannot be, NumPy takes over."""

    def __init__(self, compiler: Compiler, program: PointProgram) -> None:
        self._compiler = compiler
        self._program = replace(program, gradient=cache(program.gradient))
        self._dtype = program.parameters.dtype
        self._methods: dict[str, _Method] = {}
        self._fallback: NumpyKernel | None = None
        self._lock = threading.RLock()

    @property
    def backend(self) -> str:
        if not self._methods:
            self.prepare("values")
        return "numpy" if self._fallback else "c"

    def _attempt(self, action: Callable[[], Any]) -> None:
        try:
            action()
        except (Unsupported, CompileError) as reason:
            self._fallback = NumpyKernel(self._program)
            warn(f"A residual runs on NumPy, several times slower than compiled, because {reason}.")

    def _start(self, name: str) -> None:
        self._methods[name] = _Method(self._compiler, self._program, name)

    def prepare(self, *methods: str) -> None:
        with self._lock:
            for name in methods:
                if name not in self._methods and not self._fallback:
                    self._attempt(lambda name=name: self._start(name))  # type: ignore[misc]

    def _method(self, name: str) -> _Method | None:
        with self._lock:
            self.prepare(name)
            if not self._fallback and not self._methods[name].linked:
                self._attempt(self._methods[name].link)
            return None if self._fallback else self._methods[name]

    def _checked(self, theta: Array, columns: Array, seeds: Array) -> tuple[Array, Array, Array]:
        """C would read past the end of an array of the wrong shape."""
        program, n = self._program, np.shape(columns)[-1]
        shapes = (program.parameters.shape, (len(program.columns), n), (len(program.outputs), n))
        arrays = []
        for array, shape in zip((theta, columns, seeds), shapes, strict=True):
            array = None if array is None else np.ascontiguousarray(array, self._dtype)
            if array is not None and array.shape != shape:
                raise ValueError(f"expected an array of shape {shape}, not {array.shape}")
            arrays.append(array)
        return arrays[0], arrays[1], arrays[2]

    def _reference(self) -> NumpyKernel:
        assert self._fallback
        return self._fallback

    def values(self, theta: Array, columns: Array) -> Array:
        theta, columns, _ = self._checked(theta, columns, None)
        if not (method := self._method("values")):
            return self._reference().values(theta, columns)
        r = np.empty((len(self._program.outputs), columns.shape[1]), self._dtype)
        method(theta, columns, None, r, None)
        return r

    def pullback(self, theta: Array, columns: Array, seeds: Array | None) -> tuple[Array, Array]:
        theta, columns, seeds = self._checked(theta, columns, seeds)
        if not (method := self._method("pullback")):
            return self._reference().pullback(theta, columns, seeds)
        r = np.empty((len(self._program.outputs), columns.shape[1]), self._dtype)
        total = np.zeros(method.plan.epilogue.size, self._dtype)
        method(theta, columns, seeds, r, total)
        return r, method.plan.epilogue(theta, total)

    def rows(self, theta: Array, columns: Array, seeds: Array, out: Array) -> None:
        theta, columns, seeds = self._checked(theta, columns, seeds)
        if out.shape != (shape := (theta.size, columns.shape[1])):
            raise ValueError(f"expected `out` of shape {shape}, not {out.shape}")
        if not (method := self._method("rows")):
            return self._reference().rows(theta, columns, seeds, out)
        fits = out.dtype == self._dtype and out.strides[1] == out.itemsize and out.flags.behaved
        target = out if fits else np.empty(shape, self._dtype)
        method(theta, columns, seeds, None, target)
        if not fits:
            out[...] = target
        return None
