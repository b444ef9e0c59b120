"""Order values into steps, with as many elementwise ops as possible in each loop.

Matrix products cut a program into phases, and every value is computed in the first phase that can.
Within a phase it is computed as late as can be, which brings the channels of a layer into one loop.
The backward sweep recomputes cheap forward values, as that is faster than storing them.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from .formula import Formula, formula
from .values import MAP_OPS, Operand, Rows, Value

SINKS = ("outputs", "total", "outer")
#: These end a phase, in this order.
_CLOSING = (*SINKS, "product", "seeds")
_CHEAP = frozenset({"add", "sub", "mul", "neg", "abs", "where", "stop_gradient"})
#: A recomputed value may round differently, so the operands of these ops are computed only once.
_DISCONTINUOUS = frozenset({"lt", "le", "eq", "ne", "sign", "floor", "ceil", "rint", "trunc"})


@dataclass
class Step:
    """A fused loop if it has a `formula`, else products with one matrix or a single other value."""

    results: list[Value]
    operands: list[Operand]
    formula: Formula | None = None


def _fuses(value: Value, operand: Rows) -> bool:
    """Whether one loop can compute the operand and `value`."""
    source = operand.value
    same_loop = source.size == value.size and source.attr == value.attr
    whole = operand.step == 1 or source.size == 1
    return value.op in MAP_OPS and source.op in MAP_OPS and same_loop and whole


def _edges(value: Value) -> list[tuple[Value, bool]]:
    return [(x.value, _fuses(value, x)) for x in value.operands if isinstance(x, Rows)]


def _phases(values: Sequence[Value], backward: set[Value]) -> dict[Value, int]:
    phase: dict[Value, int] = {}
    for value in sorted(values, key=backward.__contains__):
        ready = [phase[x] + (x.op in _CLOSING) for x in value.sources]
        phase[value] = max(phase.values() if value.op == "seeds" else ready, default=0)
    return phase


def _connected(members: list[Value]) -> Iterable[list[Value]]:
    """Split a loop's values into the sets that share no vector, such as those of two networks."""
    parent: dict[Value, Value] = {}

    def root(value: Value) -> Value:
        while (above := parent.setdefault(value, value)) is not value:
            parent[value], value = parent[above], above
        return value

    for value in members:
        for x in value.operands:
            if isinstance(x, Rows) and x.step:
                parent[root(x.value)] = root(value)
    parts: dict[Value, list[Value]] = {}
    for value in members:
        parts.setdefault(root(value), []).append(value)
    return parts.values()


def _groups(values: Sequence[Value], backward: set[Value], cheap: set[Value]) -> list[list[Value]]:
    """The values that the sinks need, but for those only ever recomputed, grouped and in order."""
    phase = _phases(values, backward)
    # A value's height is the number of steps of its phase that must follow it.
    height = {value: 0 for value in values if value.op in SINKS}
    recomputed: set[Value] = set()
    for value in reversed(values):
        if value.op in _CLOSING and value in height:
            height[value] = -1 - _CLOSING.index(value.op)
        for source, fuses in _edges(value) if value in height or value in recomputed else ():
            if fuses and source in cheap and (value in backward or value not in height):
                recomputed.add(source)
            else:
                after = value in height and phase[source] == phase[value]
                least = height[value] + (not fuses) if after else 0
                height[source] = max(height.get(source, 0), least)

    groups: dict[Hashable, list[Value]] = {}
    for value in sorted((v for v in values if v in height), key=lambda v: (phase[v], -height[v])):
        shared = value.op in MAP_OPS or value.op == "product"
        key = (phase[value], height[value], value.size, value.attr) if shared else value
        groups.setdefault(key, []).append(value)
    return [
        part
        for group in groups.values()
        for part in (_connected(group) if group[0].op in MAP_OPS and group[0].size > 1 else [group])
    ]


def fuse(values: Sequence[Value]) -> list[Step]:
    """The steps that compute the sinks among `values`, which come operands first."""
    backward: set[Value] = set()
    for value in values:
        if value.op == "seeds" or not backward.isdisjoint(value.sources):
            backward.add(value)
    cheap = {v for v in values if v.op in _CHEAP} - backward
    cheap -= {x for v in values if v.op in _DISCONTINUOUS for x in v.sources}

    stored: set[Value] = set()
    loops = []
    for group in _groups(values, backward, cheap):
        inside, pending = set(group), list(group)
        while pending:
            for source, fuses in _edges(pending.pop()):
                if source in inside:
                    continue
                if fuses and group[0] in backward and source in cheap and source not in stored:
                    inside.add(source)
                    pending.append(source)
                else:
                    stored.add(source)
        loops.append((group, inside))

    steps = []
    for group, inside in loops:
        if group[0].op in MAP_OPS:
            body, results, operands = formula([v for v in group if v in stored], inside)
            steps.append(Step(results, operands, body))
        else:
            steps.append(Step(group, [x for value in group for x in value.operands]))
    return steps
