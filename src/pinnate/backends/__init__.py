"""Run graphs on a device."""

import os
from functools import cache

from ..errors import DeviceError, warn
from .base import Array, Backend, Gradient, Kernel, PointProgram
from .reference import NumpyBackend
from .threads import thread_count

__all__ = [
    "Array",
    "Backend",
    "Gradient",
    "Kernel",
    "PointProgram",
    "describe",
    "select",
    "thread_count",
]


@cache
def _cpu_backend(chosen_compiler: str) -> Backend:
    from . import c  # it imports what only a compiling process needs

    try:
        return c.CBackend(c.find_compiler(chosen_compiler))
    except c.CompileError as reason:
        warn(
            f"Running on NumPy, several times slower than compiled C, because {reason}. Install "
            'GCC or Clang, or get a compiler with: pip install "pinnate[cc]"'
        )
        return NumpyBackend()


def select(device: str = "cpu") -> Backend:
    """The backend for `device`: "cpu" for generated C, or "numpy" for the reference.

    The environment variable CC names the compiler. Without one, "cpu" is NumPy, and warns once.
    """
    if device == "cpu":
        return _cpu_backend(os.environ.get("CC", ""))
    if device == "numpy":
        return NumpyBackend()
    if device == "cuda":
        raise DeviceError('This version of pinnate has no CUDA backend. Use device="cpu".')
    raise DeviceError(f'There is no device {device!r}. Use "cpu", or "numpy" for plain NumPy.')


def describe() -> dict[str, object]:
    """What the device "cpu" runs on."""
    from .c.cache import directory

    backend = select()
    return {
        "backend": backend.name,
        "compiler": str(getattr(backend, "compiler", "none")),
        "threads": thread_count(),
        "kernel cache": str(directory()),
    }
