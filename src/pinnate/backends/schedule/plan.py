"""A `PointProgram` as a list of steps over the rows of one scratch arena."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ... import graph as g
from ...graph import Node
from ..base import Gradient, PointProgram
from ..replay import numpy_function
from .flatten import Flattener, Uniforms
from .fusion import Step, fuse
from .sinks import Pieces, defer, split
from .values import Indices, Rows, Value


class Epilogue:
    """Turns `total`, the sum of the sinks over the points, into the gradient by adding `pieces`."""

    def __init__(self, parameters: Node, total: Node, pieces: Pieces) -> None:
        self.total, self.pieces = total, pieces
        self._places = [slice(at, at + node.size) for at, node in pieces]
        self._compute = numpy_function([parameters, total], [node for _, node in pieces])

    def __call__(self, theta: np.ndarray, total: np.ndarray) -> np.ndarray:
        if not self.pieces:
            return total
        gradient = total[: theta.size].copy()
        with np.errstate(all="ignore"):
            for place, value in zip(self._places, self._compute(theta, total), strict=True):
                gradient[place] += value.ravel()
        return gradient


@dataclass
class Schedule:
    """`steps` keep each value in an arena of `height` rows, from row `places[value]` on."""

    steps: list[Step]
    places: dict[Value, int]
    height: int
    uniforms: Uniforms
    epilogue: Epilogue


def lifetimes(steps: Sequence[Step]) -> Iterator[tuple[Step, list[Value]]]:
    """Each step, with the values that it is the last to touch."""
    last: dict[Value, int] = {}
    for i, step in enumerate(steps):
        last.update({x.value: i for x in step.operands if isinstance(x, Rows)})
        last.update(dict.fromkeys(step.results, i))
    dying = defaultdict(list)
    for value, i in last.items():
        dying[i].append(value)
    return ((step, dying[i]) for i, step in enumerate(steps))


def _allocate(steps: Sequence[Step]) -> tuple[dict[Value, int], int]:
    """Reuse the rows that were freed last, since they are the likeliest to be in cache."""
    places: dict[Value, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    height = 0
    for step, dying in lifetimes(steps):
        for value in step.results:
            if not free[value.size]:
                free[value.size].append(height)
                height += value.size | 1  # odd, or wide values would share their cache sets
            places[value] = free[value.size].pop()
        for value in dying:
            free[value.size].append(places[value])
    return places, height


def _add_sinks(flat: Flattener, pieces: Pieces, inputs: Sequence[Node]) -> None:
    for sink in split(pieces, inputs):
        if total := g.total(sink.vectors):
            op, parts = "total", flat.entries([total])
        else:
            op, parts = "outer", []
            for a, b in map(flat.entries, sink.factors):
                parts += [part for pair in zip(a.T, b, strict=True) for part in pair]
        flat.add(op, 0, list(map(flat.rows, parts)), Indices(sink.targets))


def _schedule(program: PointProgram, gradient: Gradient | None, summed: bool) -> Schedule:
    flat = Flattener(program.parameters)
    flat.add_inputs("columns", program.columns)
    outputs = flat.rows(np.array(flat.entries(program.outputs), int))
    flat.add("outputs", 0, [outputs], len(program.outputs))
    total = g.variable(program.parameters.shape, program.parameters.dtype)
    after: Pieces = ()
    if gradient and gradient.seeds:
        flat.add_inputs("seeds", gradient.seeds, [outputs])
        pieces: Pieces = gradient.pieces
        inputs = [*program.columns, *gradient.seeds]
        if summed:
            pieces, total, after = defer(pieces, inputs, total.size)
        _add_sinks(flat, pieces, inputs)
    steps = fuse(flat.values)
    epilogue = Epilogue(program.parameters, total, after)
    return Schedule(steps, *_allocate(steps), flat.uniforms(), epilogue)


class Schedules:
    """The schedule for each method of a kernel. Each raises `Unsupported` if there is none."""

    def __init__(self, program: PointProgram) -> None:
        self.program = program

    @cached_property
    def values(self) -> Schedule:
        return _schedule(self.program, None, summed=False)

    @cached_property
    def pullback(self) -> Schedule:
        return _schedule(self.program, self.program.gradient(), summed=True)

    @cached_property
    def rows(self) -> Schedule:
        if self.pullback.epilogue.pieces:
            return _schedule(self.program, self.program.gradient(), summed=False)
        return self.pullback
