"""Finding the operation that made a NaN."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from .. import graph as g
from ..errors import TraceError
from ..graph import Node
from .sites import Site, describe

DEBUGGING = ContextVar("debugging", default=False)


class NaNError(TraceError, FloatingPointError):
    """A NaN appeared under `debug_nans`."""


@contextmanager
def debug_nans() -> Iterator[None]:
    """Within this block, the first NaN in a transform raises an error with its op and its line.

    The error is both a `TraceError` and a `FloatingPointError`. `jit` does not compile here.

    >>> from pinnate import ad
    >>> with ad.debug_nans():
    ...     try:
    ...         ad.grad(lambda x: np.sqrt(x * x))(0.0)
    ...     except FloatingPointError as error:
    ...         print(str(error).splitlines()[0])
    NaN in the derivative of multiply
    """
    token = DEBUGGING.set(True)
    try:
        yield
    finally:
        DEBUGGING.reset(token)


class Origin(NamedTuple):
    op: str
    site: Site
    derivative: bool = False


class Origins:
    """The operation in the user's code that each node of one trace stems from."""

    def __init__(self) -> None:
        self._table: dict[Node, Origin] = {}

    def assign(self, node: Node, origin: Origin | None) -> None:
        """Give `origin` to `node`, and to all beneath it that have none yet."""
        if origin:
            for new in g.walk([node], lambda n: () if n in self._table else n.args):
                if new.args:
                    self._table.setdefault(new, origin)

    def note_derivative(self, source: Node, derived: Node) -> None:
        origin = self._table.get(source)
        self.assign(derived, origin and origin._replace(derivative=True))

    def follow(
        self,
        outputs: Sequence[Node],
        rewrite: Callable[[list[Node]], Sequence[Node]],
        into: "Origins",
    ) -> None:
        """Hand the origins under `outputs` on to the nodes that `rewrite` makes of them."""
        order = g.walk(outputs)
        for old, new in zip(order, rewrite(order), strict=True):
            into.assign(new, self._table.get(old))

    def check(self, node: Node, values: dict[Node, Any]) -> None:
        """Raise if `node`, whose operands are in `values` too, holds a NaN."""
        if not node.args or not np.isnan(values[node]).any():
            return
        # A NaN is often the echo of an earlier infinity, as in 0 * inf, whose source matters more.
        cause = node
        while wild := [a for a in cause.args if a.args and not np.isfinite(values[a]).all()]:
            cause = wild[0]
        message = f"NaN in {self._describe(node)}"
        if self._table.get(cause) != self._table.get(node):
            message += f"\nIt comes from an infinity in {self._describe(cause)}"
        raise NaNError(message)

    def _describe(self, node: Node) -> str:
        if node not in self._table:
            return node.op
        op, site, derivative = self._table[node]
        return f"{'the derivative of ' * derivative}{op}\n  at {describe(site)}"
