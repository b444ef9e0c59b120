"""A task as the terms that hold at each instant, and the values that they start from."""

import copy
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from .. import graph as g
from ..ad.derive import Derivation
from ..cells import layout
from ..expr import Axis, coordinate_node, names_read
from ..geometry import Region
from ..geometry.layers import Span, is_layered, layers, section
from ..graph import Node
from ..pde import Field, Residual, Task, field_node
from ..pde.checks import probe
from ..pde.switches import switches
from ..pde.symbols import readings
from .initial import Pieces, initial_values
from .memory import fault_of, memories_in
from .readings import Key, Obstacle, key_of, time_of

#: A cell's features grow as the degree to the power of the number of its axes.
_MOST_AXES = 3


@dataclass(frozen=True)
class Evolution:
    """The march's own time is the task's times `sign`, so that it rises from `start` to `end`.

    The `terms` have regions without time, and a row is zero while its term does not hold. What they
    read of the past has been replaced by the symbols in `memory`. `orders` has the highest
    derivative in time of each real part of each field.
    """

    task: Task
    clock: str
    sign: float
    start: float
    end: float
    terms: tuple[Residual, ...]
    memory: Mapping[Node, Node]
    orders: Mapping[tuple[str, int], int]
    initial: Mapping[Key, Pieces]
    #: The names of the conditions at the start that the march does not enforce.
    spare: set[str]

    @property
    def has_space(self) -> bool:
        return len(self.task.domain.axes) > 1

    @property
    def rows(self) -> list[Node]:
        return [row for term in self.terms for row in term.rows]

    @cached_property
    def is_algebraic(self) -> np.ndarray:
        """By field."""
        return np.array([not self.orders[name, 0] for name in self.task.fields])

    @cached_property
    def instant(self) -> Task:
        """The task of one instant, in space."""
        domain = section(self.task.domain, self.clock)
        regions = {
            name: domain if own == self.task.domain else next(iter(layers(own, self.clock)))
            for name, own in self.task.regions.items()
        }
        return Task(domain, unbounded(self.task.fields), regions, {}, self.terms)


def unbounded(fields: Mapping[str, Field]) -> dict[str, Field]:
    """Copies that may take any value. In a march a positive field stays so by its equation."""
    copies = {name: copy.copy(field) for name, field in fields.items()}
    for field in copies.values():
        field.positive = False
    return copies


def evolution_of(task: Task) -> Evolution | str:
    """The evolution, or why the task is none."""
    try:
        return _evolution(task, _time_axis(task))
    except Obstacle as obstacle:
        return str(obstacle)


def _time_axis(task: Task) -> Axis:
    if (time := task.time) is None or time.periodic:
        raise Obstacle("the domain has no Time")
    if task.unknowns or any(term.kind != "equation" for term in task.residuals):
        raise Obstacle("it has unknowns, data or an energy, which join all times")
    if task.lacks_terms:
        raise Obstacle("it seems to lack an equation or a condition")
    if len(task.domain.axes) > _MOST_AXES + 1:
        raise Obstacle(f"it has more than {_MOST_AXES} coordinates beside the time")
    for name, field in task.fields.items():
        if field.has_transform or field.network is not None:
            raise Obstacle(f"the field {name} has a transform or a network of its own")
        own = task.regions[name]
        spans = list(layers(own, time.name).values()) if is_layered(own, time.name) else []
        if time.name not in field.names or spans != [[(time.low, time.high)]]:
            raise Obstacle(f"the field {name} does not keep its place for all of the time")
    for term in task.residuals:
        if term.region is not None and not is_layered(term.region, time.name):
            raise Obstacle(f"the region of the term {term.name!r} moves")
    return time


def _apart(term: Residual, time: Axis) -> list[Residual]:
    """The term at each single time of its region, as in `initial | boundary`, and on the rest."""
    parts: dict[float | None, list[Region]] = {}
    for part in term.region.parts if term.region else ():
        parts.setdefault(part.fixed.get(time.name), []).append(part)
    if len(parts) < 2:
        return [term]
    return [replace(term, region=reduce(operator.or_, own)) for own in parts.values()]


def _moment(term: Residual, time: Axis) -> float | None:
    """The one time of which a term speaks, if it does."""
    if term.region is not None and time.name in term.region.fixed:
        return term.region.fixed[time.name]
    times = {time_of(jet, time.name) for jet in readings(term.rows)}
    if time.name not in names_read(term.rows) and len(times) == 1:
        (only,) = times
        if only.op == "const":
            return float(only.value)
    if term.region is None or time.name not in names_read(times):
        raise Obstacle(f"the term {term.name!r} joins several times")
    return None


def _mirrored(nodes: Sequence[Node], clock: str) -> list[Node]:
    """With the time's sign turned, also in the fields' arguments."""
    t = coordinate_node(clock)

    def rule(node: Node) -> Node:
        if node.op != "field":
            return node
        field, part, orders = node.attr
        k, args = field.names.index(clock), list(node.args)
        args[k] = t if args[k] is g.neg(t) else g.neg(args[k])
        return g.mul((-1.0) ** orders[k], field_node(field, part, orders, args))

    return g.rewrite(g.substitute(nodes, {t: g.neg(t)}), rule)


def _layered(
    task: Task, term: Residual, time: Axis, sign: float
) -> Iterator[tuple[Residual, list[Span]]]:
    """The term on each of its regions in space, in the march's time, and when it holds there."""

    def turned(nodes: Sequence[Node]) -> list[Node]:
        return list(nodes) if sign > 0 else _mirrored(nodes, time.name)

    fluxes = [
        [own._replace(factor=turned(own[:1])[0], operand=turned(own[1:2])[0]) for own in flux]
        for flux in term.fluxes
    ]
    in_space = set(names_read(term.rows)) - {time.name} or names_read(term.rows, "normal")
    for region, spans in layers(term.region or task.domain, time.name).items():
        own = replace(
            term,
            rows=tuple(turned(term.rows)),
            region=region if in_space else None,
            fluxes=tuple(filter(None, [[f for f in x if f.axis != time.name] for x in fluxes])),
        )
        yield own, [(min(sign * a, sign * b), max(sign * a, sign * b)) for a, b in spans]


def _during(term: Residual, spans: Sequence[Span], t: Node, whole: Span) -> Residual:
    """A span holds its end and not its start, as a window does."""
    if whole in spans:
        return term
    tests = [g.apply("and", g.apply("lt", low, t), g.apply("le", t, high)) for low, high in spans]
    holds = reduce(lambda a, b: g.apply("or", a, b), tests)
    fluxes = [[f._replace(factor=g.where(holds, f.factor, 0.0)) for f in x] for x in term.fluxes]
    rows = tuple(g.where(holds, row, 0.0) for row in term.rows)
    return replace(term, rows=rows, fluxes=tuple(fluxes))


def _evolution(task: Task, time: Axis) -> Evolution:
    moments = {own: _moment(own, time) for term in task.residuals for own in _apart(term, time)}
    given = [own for own in moments.values() if own is not None]
    sign = -1.0 if given and min(given) >= time.high - time.slack else 1.0
    if sign > 0 and max(given, default=time.low) > time.low + time.slack:
        raise Obstacle("its conditions are not all at the first time, nor all at the last")
    (start, end), t = sorted([sign * time.low, sign * time.high]), coordinate_node(time.name)
    conditions, first, terms = [], [], []
    for term, moment in moments.items():
        _require_plain(task, term, time.name)
        for own, spans in _layered(task, term, time, sign):
            if moment is not None:
                conditions.append(own)
                continue
            if any(high - low <= time.slack for low, high in spans):
                raise Obstacle(f"the term {term.name!r} holds at single times")
            if fault := fault_of(own, time.name, spans):
                raise Obstacle(f"the term {term.name!r} {fault}")
            first += [own] if min(spans)[0] <= start + time.slack else []
            terms.append(_during(own, spans, t, (start, end)))
    rows = [row for term in terms for row in term.rows]
    symbols = {own: g.variable() for own in memories_in(rows, time.name, len(task.domain.axes) > 1)}
    terms = [replace(own, rows=tuple(g.substitute(own.rows, symbols))) for own in terms]
    orders = _orders(task, time.name, [row for own in terms for row in own.rows], list(symbols))
    initial, spare = initial_values(task, time.name, start, orders, conditions, first)
    memory = {symbol: node for node, symbol in symbols.items()}
    evolution = Evolution(
        task, time.name, sign, start, end, tuple(terms), memory, orders, initial, spare
    )
    if evolution.has_space:
        _require_cells(evolution)
    return evolution


def _require_plain(task: Task, term: Residual, clock: str) -> None:
    """No switch may move through the inside, and nothing that jumps in time is differentiated."""
    operands = [own for flux in term.fluxes for own in flux]
    if any(own.axis == clock and clock in names_read(switches([own.operand])) for own in operands):
        raise Obstacle(f"the term {term.name!r} differentiates a jump in time")
    moving = [own for own in switches(term.rows) if {clock} < set(names_read([own]))]
    if moving and task.is_interior(term):
        raise Obstacle(f"the term {term.name!r} has a switch that moves")
    for jet in readings(term.rows):
        places = [x for x in jet.args if x is not time_of(jet, clock)]
        if clock in names_read(places):
            raise Obstacle(f"the term {term.name!r} reads a field at a place that moves")


def _order_in_space(jet: Node, clock: str) -> int:
    return sum(jet.attr.orders) - key_of(jet, clock)[2]


def _orders(
    task: Task, clock: str, rows: Sequence[Node], memories: Sequence[Node]
) -> dict[tuple[str, int], int]:
    orders = dict.fromkeys(task.fields, -1)
    for name, _, order in (key_of(jet, clock) for jet in readings(rows)):
        orders[name] = max(orders[name], order)
    past = [key_of(jet, clock) for jet in readings(memories)]
    if min(orders.values()) < 0 or any(order > orders[name] for name, _, order in past):
        raise Obstacle("a field's highest derivative in time is read only at other times")
    for jet in readings(memories):
        rivals = [own for own in readings(rows) if own.attr.field is jet.attr.field]
        if _order_in_space(jet, clock) > max(_order_in_space(own, clock) for own in rivals):
            raise Obstacle("a field's highest derivative in space is read only at other times")
    if not past and not any(orders.values()):
        raise Obstacle("no term has a derivative in time")
    return {(name, k): orders[name] for name, f in task.fields.items() for k in range(f.part_count)}


def _require_cells(evolution: Evolution) -> None:
    instant = evolution.instant
    if not any(len(f.names) > len(instant.domain.axes) for f in instant.fields.values()):
        raise Obstacle("no field depends on all the coordinates")
    if fault := layout.obstacle(evolution.task, evolution.clock):
        raise Obstacle(fault)
    for term in filter(instant.is_interior, evolution.terms):
        if any(_amplifies(row, term.region, evolution) for row in term.rows):
            raise Obstacle(f"the term {term.name!r} makes fine detail grow without bound")


def _amplifies(row: Node, region: Region | None, evolution: Evolution) -> bool:
    """Whether a ∂ᵐu/∂tᵐ + b ∂ⁿu/∂xⁿ lets waves grow the faster the shorter they are.

    For an even n they go as exp(λt), with λᵐ = -(b / a) (-k²)^(n/2).
    """
    assert region is not None
    values, clock = probe.inputs(probe.draw(region)), evolution.clock
    values[coordinate_node(clock)] = np.full(probe.length(values), evolution.end)
    jets = readings([row])
    late = [jet for jet in jets if key_of(jet, clock)[2]]
    if len(late) != 1 or np.count_nonzero(late[0].attr.orders) > 1:
        return False
    own = [jet for jet in jets if jet.attr[:2] == late[0].attr[:2] and jet is not late[0]]
    top = max((sum(jet.attr.orders) for jet in own), default=0)
    for jet in own:
        if top and not top % 2 and top in jet.attr.orders:
            slopes = [Derivation({x: g.constant(1.0)})(row) for x in (late[0], jet)]
            a, b = probe.attempt([slope or g.constant(0.0) for slope in slopes], values)
            if (a * b * (-1) ** (top // 2) < 0).all():
                return True
    return False
