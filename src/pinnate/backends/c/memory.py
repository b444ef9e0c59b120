"""Memory for compiled code, which allocates none of its own."""

import ctypes
import threading

import numpy as np

#: In bytes. No vector is longer.
CACHE_LINE = 64


def address_of(array: np.ndarray) -> int:
    try:  # four times as fast as NumPy's way, but only for a writeable block
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    except (TypeError, ValueError):
        return array.ctypes.data


def aligned_bytes(size: int) -> np.ndarray:
    """Zeroed bytes that start on a cache line."""
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :][:size]


class Scratch(threading.local):
    """A block for each calling thread, as large as the largest that it has asked for."""

    _size = -1

    def address(self, size: int) -> int:
        if size > self._size:
            memory = aligned_bytes(size)
            self._memory, self._address, self._size = memory, memory.ctypes.data, size
        return self._address
