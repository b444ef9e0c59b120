"""A schedule as the instructions of sweep.cu, on rows that suit cuBLAS.

The channels of a layer are interleaved in a stack, row by row. Read as a matrix with a row for each
feature, a stack then holds all the channels side by side, and one product serves them all.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..schedule.fusion import Step
from ..schedule.values import Indices, Operand, RowLists, Rows, Value
from .source import Kind


class Place(NamedTuple):
    """A vector's first row in the arena, and the step to its next one."""

    row: int
    step: int


@dataclass(eq=False)
class Instruction:
    """A step of sweep.cu, or a loop. An "outer" adds into the gradient at `targets`."""

    kind: Kind
    words: list[int]
    targets: np.ndarray | None = None

    @property
    def work(self) -> int:
        """The multiplications at each point, if cuBLAS could do them."""
        is_product = self.kind == "product" or self.kind == "outer" and self.words[5] >= 0
        return self.words[0] * self.words[1] * self.words[2] if is_product else 0


class _Copy(NamedTuple):
    """`size` rows that belong in a stack at `place`, but live elsewhere."""

    size: int
    rows: Rows
    place: Place


def _flat(*parts: Any) -> list[int]:
    return [int(word) for part in parts for word in np.ravel(part).tolist()]


class Layout:
    """The `instructions` over an arena of `height` rows, and the uniforms in the `table`.

    No row is used twice: a backward sweep reads nearly all that the forward sweep wrote.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        self.height = 0
        self._places: dict[Value, Place] = {}
        self._stacks: dict[tuple[Rows, ...], dict[int, int]] = defaultdict(dict)
        self._orders: dict[frozenset[Rows], dict[Rows, int]] = {}
        self._table: dict[Indices, int] = {}
        self._table_size = 0
        # Stacks choose first, so that loops write straight into them.
        stacked = {i: self._stacked(s) for i, s in enumerate(steps) if _is_product(s)}
        self.instructions: list[Instruction] = []
        for i, step in enumerate(steps):
            before, main, after = stacked.get(i) or ([], self._plain(step), [])
            self.instructions += [
                *[Instruction("copy", [n, *to, *self._place(x)]) for n, x, to in before],
                main,
                *[Instruction("copy", [n, *self._place(x), *at]) for n, x, at in after],
            ]
        # Every sweep of a gradient has the same kinds, so that they share their compiled module.
        used = [x.kind for x in self.instructions]
        self.kinds = list(dict.fromkeys([*used, "copy", *["outer_rows"] * ("outer" in used)]))
        self.table = np.concatenate([np.zeros(0, int), *[x.array.ravel() for x in self._table]])

    def encoded(self, instructions: Iterable[Instruction]) -> list[int]:
        """The code that the kernel steps through."""
        kinds = {kind: i for i, kind in enumerate(self.kinds)}
        return [word for x in instructions for word in (kinds[x.kind], len(x.words), *x.words)]

    def _reserve(self, rows: int) -> int:
        self.height += rows
        return self.height - rows

    def _place(self, x: Operand) -> Place:
        if isinstance(x, Indices):
            if x not in self._table:
                self._table[x] = self._table_size
                self._table_size += x.array.size
            return Place(self._table[x], 1)
        if x.value not in self._places:
            self._places[x.value] = Place(self._reserve(x.value.size), 1)
        row, step = self._places[x.value]
        return Place(row + x.start * step, step * x.step)

    def _stack(self, members: tuple[Rows, ...], size: int) -> tuple[int, list[_Copy]]:
        """The first row of a stack of vectors, and those of them that it does not house."""
        if size in self._stacks[members]:
            return self._stacks[members][size], []
        first = self._stacks[members][size] = self._reserve(size * len(members))
        self._orders.setdefault(frozenset(members), {x: i for i, x in enumerate(members)})
        copies = []
        for channel, x in enumerate(members):
            place = Place(first + channel, len(members))
            if x.value.size == size and x.value not in self._places:
                self._places[x.value] = place
            else:
                copies.append(_Copy(size, x, place))
        return first, copies

    def _stacked(self, step: Step) -> tuple[list[_Copy], Instruction, list[_Copy]]:
        value, given = step.results[0], [x for x in step.operands if isinstance(x, Rows)]
        assert isinstance(value.attr, Indices)
        k, m = value.attr.array.shape
        if value.op == "outer":
            pairs = list(zip(given[::2], given[1::2], strict=True))
        else:
            results = [Rows(v, start) for v in step.results for start in range(0, v.size, m)]
            pairs = list(zip(given, results, strict=True))
        # The channels may come in any order, so take that of a stack which exists already.
        for side in (1, 0):
            if order := self._orders.get(frozenset(pair[side] for pair in pairs)):
                pairs = [pairs[i] for i in np.argsort([order[pair[side]] for pair in pairs])]
        left, right = zip(*pairs, strict=True)
        (x, first), (y, second), channels = self._stack(left, k), self._stack(right, m), len(pairs)
        if value.op == "outer":
            words = [k, m, channels, x, channels, y]
            return first + second, Instruction("outer", words, value.attr.array.ravel()), []
        words = [k, m, channels, self._place(value.attr).row, x, y]
        return first, Instruction("product", words), second

    def _plain(self, step: Step) -> Instruction:
        value, operands = step.results[0], list(map(self._place, step.operands))
        results, attr = [self._place(Rows(v)) for v in step.results], value.attr
        if step.formula:
            return Instruction(step.formula, _flat(value.size, operands, results))
        if isinstance(attr, Indices):  # a total, which is an outer product with 1
            targets = attr.array.ravel()
            return Instruction("outer", [targets.size, 1, 1, *operands[0], -1], targets)
        if isinstance(attr, RowLists):
            firsts, steps = np.array(operands, int).reshape(-1, 2)[attr.owners].T
            words = _flat(value.size, results, 0, attr.counts.cumsum(), firsts + attr.rows * steps)
        elif isinstance(attr, tuple):
            words = _flat(attr, results, operands, isinstance(step.operands[0], Indices))
        elif value.op == "outputs":
            words = _flat(attr, operands)
        else:
            words = _flat(value.size, results, operands)
        return Instruction(value.op, words)


def _is_product(step: Step) -> bool:
    return step.results[0].op in ("product", "outer")
