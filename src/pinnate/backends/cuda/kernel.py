"""A `PointProgram` on the GPU."""

from dataclasses import replace
from functools import cache

from ...errors import DeviceError
from ..base import Array, PointProgram
from ..schedule.plan import Schedules
from ..schedule.values import Unsupported
from . import enough_memory
from .gpu import Gpu
from .sweep import Sweep


class CudaKernel:
    """Each method is compiled when it is first called. Nothing falls back to the CPU."""

    backend = "cuda"

    def __init__(self, gpu: Gpu, program: PointProgram) -> None:
        self._gpu, self._xp = gpu, gpu.xp
        self._program = replace(program, gradient=cache(program.gradient))
        self._dtype = program.parameters.dtype
        self._schedules = Schedules(self._program)
        self._sweeps: dict[str, Sweep] = {}

    def prepare(self, *methods: str) -> None:
        """CuPy compiles only in the foreground, so there is no time to save."""

    def _sweep(self, method: str) -> Sweep:
        if method not in self._sweeps:
            try:
                plan = getattr(self._schedules, method)
            except Unsupported as reason:
                raise DeviceError(
                    f'A term cannot run on the GPU, because {reason}. Use device="cpu".'
                ) from None
            self._sweeps[method] = Sweep(self._gpu, plan, self._program.parameters, method)
        return self._sweeps[method]

    def _checked(self, array: Array, *shape: int) -> Array:
        """A kernel sees only an address, so it would misread any other shape, order or dtype."""
        if array.shape != shape:
            raise ValueError(f"expected an array of shape {shape}, not {array.shape}")
        return self._xp.ascontiguousarray(array, self._dtype)

    def _inputs(self, theta: Array, columns: Array, seeds: Array) -> tuple[Array, Array, Array]:
        program, n = self._program, columns.shape[-1]
        return (
            self._checked(theta, *program.parameters.shape),
            self._checked(columns, len(program.columns), n),
            None if seeds is None else self._checked(seeds, len(program.outputs), n),
        )

    def _outputs(self, columns: Array) -> Array:
        return self._xp.empty((len(self._program.outputs), columns.shape[-1]), self._dtype)

    @enough_memory()
    def values(self, theta: Array, columns: Array) -> Array:
        r = self._outputs(columns)
        self._sweep("values")(*self._inputs(theta, columns, None), r)
        return r

    @enough_memory()
    def pullback(self, theta: Array, columns: Array, seeds: Array | None) -> tuple[Array, Array]:
        r = self._outputs(columns)
        return r, self._sweep("pullback")(*self._inputs(theta, columns, seeds), r)

    @enough_memory()
    def rows(self, theta: Array, columns: Array, seeds: Array, out: Array) -> None:
        rows = self._checked(out, theta.size, columns.shape[-1])
        rows.fill(0)
        self._sweep("rows")(*self._inputs(theta, columns, seeds), rows)
        if rows is not out:
            out[...] = rows
