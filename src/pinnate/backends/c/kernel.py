"""A `PointProgram` on compiled C, a tile of points at a time."""

import threading
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ...errors import warn
from ..base import Array, PointProgram
from ..reference import NumpyKernel
from ..schedule.plan import Schedules
from ..schedule.values import Unsupported
from .compiler import CompileError, Compiler
from .sweep import Sweep


class CKernel:
    """Each method is compiled when it is first called. If one cannot be, NumPy takes over."""

    def __init__(self, compiler: Compiler, program: PointProgram) -> None:
        self._compiler = compiler
        self._program = replace(program, gradient=cache(program.gradient))
        self._dtype = program.parameters.dtype
        self._reference = NumpyKernel(self._program)
        self._schedules = Schedules(self._program)
        self._sweeps: dict[str, Sweep] = {}
        self._failed = False
        self._lock = threading.RLock()

    @property
    def backend(self) -> str:
        if not self._sweeps:
            self.prepare("values")
        return "numpy" if self._failed else "c"

    def prepare(self, *methods: str) -> None:
        for method in methods:
            self._sweep(method, wait=False)

    def _sweep(self, method: str, wait: bool = True) -> Sweep | None:
        with self._lock:
            if self._failed:
                return None
            try:
                if method not in self._sweeps:
                    self._sweeps[method] = Sweep(self._compiler, self._schedules, method)
                sweep = self._sweeps[method]
                if wait and not sweep.linked:
                    sweep.link()
                return sweep
            except (Unsupported, CompileError) as reason:
                self._failed = True
                warn(f"A term runs on NumPy, several times slower than compiled, because {reason}.")
                return None

    def _checked(self, array: Any, *shape: int) -> np.ndarray:
        """C would read past the end of an array of the wrong shape."""
        array = np.ascontiguousarray(array, self._dtype)
        if array.shape != shape:
            raise ValueError(f"expected an array of shape {shape}, not {array.shape}")
        return array

    def _inputs(self, theta: Any, columns: Any, seeds: Any) -> tuple[Array, Array, Array]:
        program, n = self._program, np.shape(columns)[-1]
        return (
            self._checked(theta, *program.parameters.shape),
            self._checked(columns, len(program.columns), n),
            None if seeds is None else self._checked(seeds, len(program.outputs), n),
        )

    def values(self, theta: Array, columns: Array) -> Array:
        theta, columns, _ = self._inputs(theta, columns, None)
        if not (sweep := self._sweep("values")):
            return self._reference.values(theta, columns)
        r = np.empty((len(self._program.outputs), columns.shape[1]), self._dtype)
        sweep(theta, columns, None, r, None)
        return r

    def pullback(self, theta: Array, columns: Array, seeds: Array | None) -> tuple[Array, Array]:
        theta, columns, seeds = self._inputs(theta, columns, seeds)
        if not (sweep := self._sweep("pullback")):
            return self._reference.pullback(theta, columns, seeds)
        r = np.empty((len(self._program.outputs), columns.shape[1]), self._dtype)
        total = np.zeros(sweep.plan.epilogue.total.size, self._dtype)
        sweep(theta, columns, seeds, r, total)
        return r, sweep.plan.epilogue(theta, total)

    def rows(self, theta: Array, columns: Array, seeds: Array, out: Array) -> None:
        theta, columns, seeds = self._inputs(theta, columns, seeds)
        if out.shape != (shape := (theta.size, columns.shape[1])):
            raise ValueError(f"expected `out` of shape {shape}, not {out.shape}")
        if not (sweep := self._sweep("rows")):
            self._reference.rows(theta, columns, seeds, out)
        elif out.dtype == self._dtype and out.strides[1] == out.itemsize and out.flags.behaved:
            sweep(theta, columns, seeds, None, out)
        else:
            sweep(theta, columns, seeds, None, in_order := np.empty(shape, self._dtype))
            out[...] = in_order
