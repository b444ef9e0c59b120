"""The flat form of a program: vectors of features, each feature a row that spans the points."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...graph.ops import ELEMENTWISE

#: The elementwise ops of the flat form, where booleans and integers are held as reals.
MAP_OPS = frozenset({*ELEMENTWISE, "trunc", "truth"})


class Unsupported(Exception):
    """The graph holds something that has no compiled form. The message says what."""


@dataclass(eq=False)
class Value:
    """`size` rows, computed by one of `MAP_OPS` or by one of these:

    - "columns", "seeds": the caller's arrays. The operand of "seeds" stands in for absent ones.
    - "product": each operand times the matrix `attr`, one result after the other.
    - "sum", "max": each row combines the rows of its list in `attr`, a `RowLists`.
    - "take": for each row i of the second operand, block i of the first. `attr` is the number of
      those rows, the number of blocks and their length. "put" is its transpose.

    The sinks have no rows. "outputs" hands `attr` rows of its operand to the caller. "total" adds
    its operand, and "outer" the outer products of its pairs of operands, into the gradient at the
    `Indices` `attr`.
    """

    op: str
    size: int
    operands: list[Operand] = field(default_factory=list)
    attr: Hashable = None

    @property
    def sources(self) -> list[Value]:
        return [x.value for x in self.operands if isinstance(x, Rows)]


class Rows(NamedTuple):
    """The rows of `value` from `start` on if `step` is 1, or that one row repeated if it is 0."""

    value: Value
    start: int = 0
    step: int = 1


@dataclass(eq=False)
class Indices:
    """An array of positions, hashed by identity."""

    array: np.ndarray


@dataclass(eq=False)
class RowLists:
    """Lists of `counts` rows, end to end. Entry j is row `rows[j]` of operand `owners[j]`."""

    counts: np.ndarray
    owners: np.ndarray
    rows: np.ndarray


#: `Indices` point into the uniforms, the numbers that are the same at every point.
Operand = Rows | Indices
