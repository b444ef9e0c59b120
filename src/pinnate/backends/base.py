"""What every backend offers. Nothing above this layer knows which one it has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..graph import Node

#: An array on a backend's device.
Array = Any


@dataclass(frozen=True)
class Gradient:
    """The gradient of Σₖ seeds[k] · outputs[k] for the parameters, at one point.

    It is the sum of `pieces`: each node, flattened, adds into the vector from its offset on.
    Pieces may overlap, and parameters that none covers have a zero gradient.
    """

    seeds: tuple[Node, ...]
    pieces: tuple[tuple[int, Node], ...]


@dataclass(frozen=True)
class PointProgram:
    """Scalar `outputs` at one point, from a flat `parameters` vector and scalar `columns`.

    All floating-point nodes have the dtype of `parameters`. `gradient` is a function because
    deriving it takes time, and a program that is only evaluated never needs it.
    """

    parameters: Node
    columns: tuple[Node, ...]
    outputs: tuple[Node, ...]
    gradient: Callable[[], Gradient]


class Kernel(Protocol):
    """A `PointProgram` over n points, for P parameters and m outputs.

    `theta` has shape (P,), `columns` (len(program.columns), n) and `seeds` (m, n). Results are new
    arrays. NaN and inf pass through without a warning.
    """

    @property
    def backend(self) -> str:
        """The name of the backend that really runs it, which may be the fallback."""

    def prepare(self, *methods: str) -> None:
        """Start to compile the methods of these names, and return at once. This only saves time."""

    def values(self, theta: Array, columns: Array) -> Array:
        """The outputs r, of shape (m, n)."""

    def pullback(self, theta: Array, columns: Array, seeds: Array | None) -> tuple[Array, Array]:
        """r and Jᵀw, of shape (P,), in one sweep. w is `seeds`, or r itself if that is None."""

    def rows(self, theta: Array, columns: Array, seeds: Array, out: Array) -> None:
        """Set `out[:, i]` to the gradient of Σₖ seeds[k, i] · r[k, i].

        `out` has shape (P, n), and may be a range of the columns of a wider C-ordered array.
        """


class Backend(Protocol):
    """Runs graphs on one device."""

    name: str
    #: NumPy, or the module that stands for it on the device.
    xp: Any

    def to_device(self, array: Any, dtype: Any = None) -> Array: ...

    def to_host(self, array: Array) -> Any: ...

    def kernel(self, program: PointProgram) -> Kernel:
        """Each of the kernel's methods is compiled when it is first called."""

    def function(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> Callable[..., list[Any]]:
        """A whole-array graph as a function of its inputs' values. The caller owns the results."""
