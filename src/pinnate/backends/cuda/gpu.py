"""What all the work on one GPU shares."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...errors import DeviceError
from ..base import Array

#: Arrays in the scratch memory start at multiples of this many bytes, as cuBLAS prefers.
_ALIGNMENT = 256


class Gpu:
    """Hold `lock` while queueing work on buffers that outlive a call."""

    def __init__(self, cupy: Any) -> None:
        self.xp = cupy
        self.lock = threading.RLock()
        self._modules: dict[str, Any] = {}
        self._scratch: Array = None

    def compiled(self, source: str, name: str) -> Callable[..., None]:
        """The kernel `name` of `source`, to call with a grid, a block and a tuple of arguments."""
        if source not in self._modules:
            self._modules[source] = self.xp.RawModule(code=source)
        try:
            return self._modules[source].get_function(name)
        except self.xp.cuda.compiler.CompileException as error:
            raise DeviceError(
                f"NVRTC refused a generated kernel: {str(error)[:500]}\nPlease report this, and "
                'use device="cpu" meanwhile.'
            ) from error

    def words(self, values: Any) -> Array:
        """Whole numbers on the device, as the kernels' type `word`."""
        return self.xp.asarray(np.asarray(values, np.int64))

    def scratch(self, sizes: Iterable[int], dtype: np.dtype) -> list[Array]:
        """Flat arrays of these sizes, in memory that the next call hands out again."""
        spans, end = [], 0
        for size in sizes:
            spans.append(slice(end, end + size * dtype.itemsize))
            end = spans[-1].stop + -spans[-1].stop % _ALIGNMENT
        if self._scratch is None or self._scratch.size < end:
            self._scratch = None  # so that the old and the new are never held at once
            self._scratch = self.xp.empty(end, np.uint8)
        return [self._scratch[span].view(dtype) for span in spans]
