"""The device, the precision and the ranks of a solve."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..backends.base import Array, Backend
from .ranks import Ranks

#: A step may take this share of the memory, which is taken to be this where it cannot be asked for.
_MEMORY_SHARE, _ASSUMED_BYTES = 0.5, 8 << 30


@dataclass(frozen=True)
class Machine:
    backend: Backend
    dtype: np.dtype
    ranks: Ranks = field(default_factory=Ranks)

    def memory(self) -> float:
        """The bytes that a step may take: a share of the host's, or of a container's."""
        limits = [_ASSUMED_BYTES]
        with suppress(AttributeError, ValueError, OSError):
            limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        with suppress(ValueError, OSError):
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return min(self.ranks.gather(_MEMORY_SHARE * min(limits)))

    def put(self, array: np.ndarray) -> Array:
        """A copy on the device, in the working precision."""
        return self.backend.to_device(np.array(array, self.dtype, order="C"))

    def get(self, array: Array) -> np.ndarray:
        """A copy on the host, in float64."""
        return np.array(self.backend.to_host(array), float)
