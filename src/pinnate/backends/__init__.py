"""Run graphs on a device."""

from ..errors import DeviceError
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


def select(device: str = "cpu") -> Backend:
    """The backend for `device`: "cpu" for generated C, or "numpy" for the reference."""
    if device in ("cpu", "numpy"):
        return NumpyBackend()
    if device == "cuda":
        raise DeviceError('This version of pinnate has no CUDA backend. Use device="cpu".')
    raise DeviceError(f'There is no device {device!r}. Use "cpu", or "numpy" for plain NumPy.')


def describe() -> dict[str, object]:
    """What the CPU backend runs on."""
    return {"backend": "numpy", "threads": thread_count()}
