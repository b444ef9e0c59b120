"""The device, the precision and the ranks of a solve."""

from dataclasses import dataclass, field

import numpy as np

from ..backends.base import Array, Backend
from .ranks import Ranks


@dataclass(frozen=True)
class Machine:
    backend: Backend
    dtype: np.dtype
    ranks: Ranks = field(default_factory=Ranks)

    def put(self, array: np.ndarray) -> Array:
        """A copy on the device, in the working precision."""
        return self.backend.to_device(np.array(array, self.dtype, order="C"))

    def get(self, array: Array) -> np.ndarray:
        """A copy on the host, in float64."""
        return np.array(self.backend.to_host(array), float)
