"""One method of a kernel: its schedule, its libraries, and the call into them."""

import ctypes
import struct
from functools import partial

import numpy as np

from ..schedule.plan import Schedule, Schedules
from ..threads import thread_count
from . import source
from .cache import request
from .compiler import Compiler
from .encode import Encoding
from .loops import Loops
from .memory import Scratch, address_of

#: A thread must get this many operations to be worth waking.
_LEAST_WORK = 400_000
#: One call into C does about this many operations at most, so that Ctrl-C is soon seen.
_MOST_WORK = 4_000_000_000
#: There are so many groups of tiles for each thread, which lets a fast one relieve a slow one.
_GROUPS = 4
#: The groups' sums hold at most this many numbers, beyond one set for each thread.
_SUMS_BUDGET = 1 << 22
#: The sinks read this many rows past the end of a value.
_OVERRUN = 3

#: The structures `program` and `call` of runtime.c.
_program = struct.Struct("7q").pack
_call = struct.Struct("11q").pack

#: All kernels share it, so it stays in cache and memory does not grow with their number.
_scratch = Scratch()


class Sweep:
    """Making one starts the compiler. `link` waits for it, and must come before a call."""

    def __init__(self, compiler: Compiler, schedules: Schedules, method: str) -> None:
        parameters = schedules.program.parameters
        self._width = parameters.dtype.itemsize
        self._rows = parameters.size if method == "rows" else None
        self._runtime = partial(request, compiler, source.runtime(parameters.dtype))
        self._runtime()
        self.plan: Schedule = getattr(schedules, method)
        bodies = [step.formula for step in self.plan.steps if step.formula]
        self._loops = Loops(compiler, parameters.dtype, bodies, source.tile_loop)
        self.linked = False

    def link(self) -> None:
        runtime, loops = self._runtime()[0].result(), self._loops.functions()
        self._encoding = words = Encoding(self.plan, runtime, loops, self._rows)
        self._tile = ctypes.c_int64.in_dll(runtime, "tile_points").value
        quad = ctypes.c_int64.in_dll(runtime, "quad_size").value
        self._sum_size = words.sum_targets.size // 4 * quad
        self._arena_rows = self.plan.height + _OVERRUN
        addresses = map(address_of, (words.code, words.table_index, words.sum_targets))
        sizes = (words.code.size, words.table_index.size, self._sum_size, self._arena_rows)
        self._run = partial(runtime["run"], _program(*addresses, *sizes))
        self.linked = True

    def _share(self, points: int, allowed: int) -> tuple[int, int]:
        """How many threads, and how many groups of tiles."""
        tiles = -(-points // self._tile)
        threads = min(allowed, tiles, points * self._encoding.cost // _LEAST_WORK)
        if threads < 2:
            return 1, 1
        affordable = _SUMS_BUDGET // (self._sum_size + 1)
        return threads, max(threads, min(_GROUPS * threads, affordable))

    def __call__(
        self,
        theta: np.ndarray,
        columns: np.ndarray,
        seeds: np.ndarray | None,
        outputs: np.ndarray | None,
        gradient: np.ndarray | None,
    ) -> None:
        """The arrays must be C-ordered, except that a gradient for each point may skip columns."""
        uniforms = self.plan.uniforms(theta)
        n, width, cost = columns.shape[1], self._width, self._encoding.cost
        stride = gradient.strides[0] // width if gradient is not None and self._rows else 0
        allowed = thread_count() if n * cost >= 2 * _LEAST_WORK else 1
        most = max(_MOST_WORK // (cost * self._tile + 1), allowed) * self._tile
        for start in range(0, n, most):
            points = min(most, n - start)
            threads, groups = self._share(points, allowed)
            size = groups * self._sum_size + threads * self._arena_rows * self._tile
            scratch = _scratch.address((size + self._encoding.table_index.size) * width)
            addresses = [
                0 if x is None else address_of(x) + (start * width if x.ndim == 2 else 0)
                for x in (uniforms, columns, seeds, outputs, gradient)
            ]
            self._run(_call(*addresses, scratch, points, n, stride, threads, groups))
