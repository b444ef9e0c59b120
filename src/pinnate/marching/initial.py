"""The values that a march starts from, as formulas.

They are solved from the conditions, and not fitted beside the equations. So no window can trade its
initial values for a smaller residual.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .. import graph as g
from ..ad.derive import Derivation
from ..expr import coordinate_node, evaluate_nodes
from ..geometry import Region
from ..geometry.layers import layers
from ..graph import Node
from ..pde import Residual, Task
from ..pde.symbols import readings
from .readings import Key, Obstacle, key_of, time_of

#: Formulas of the coordinates, each with the region where it holds; None is everywhere.
Pieces = list[tuple[Region | None, Node]]

#: Regions cover a field's own if their measures fall short by less than this share.
_UNCOVERED = 1e-3


class _Row(NamedTuple):
    node: Node
    region: Region | None


class _Elimination:
    """Takes rows one at a time, and solves each for a reading in which it is linear."""

    def __init__(self, task: Task, clock: str) -> None:
        self._task, self._clock = task, clock
        #: Formulas that hold everywhere. They may read fields that are still to be found.
        self.whole: dict[Key, Node] = {}
        self.partial: dict[Key, Pieces] = {}

    def _home(self, name: str) -> Region:
        return next(iter(layers(self._task.regions[name], self._clock)))

    def filled(self, node: Node) -> Node:
        def rule(jet: Node) -> Node:
            if jet.op != "field" or (own := self.whole.get(key_of(jet, self._clock))) is None:
                return jet
            own, places = self.filled(own), {}
            for name, order, place in zip(
                jet.attr.field.names, jet.attr.orders, jet.args, strict=True
            ):
                if name != self._clock:
                    places[x := coordinate_node(name)] = place
                    for _ in range(order):
                        own = Derivation({x: g.constant(1.0)})(own) or g.constant(0.0)
            return g.substitute([own], places)[0]

        return g.rewrite([node], rule)[0]

    def _is_plain(self, jet: Node) -> bool:
        pairs = zip(jet.attr.field.names, jet.attr.orders, jet.args, strict=True)
        return all(x == self._clock or not n and at is coordinate_node(x) for x, n, at in pairs)

    def take(self, row: _Row, wanted: Sequence[Key], may_defer: bool) -> bool:
        """Whether the row gave a `wanted` value; one that reads others, only if it `may_defer`."""
        node = self.filled(row.node)
        jets = readings([node])
        keys = [key_of(jet, self._clock) for jet in jets]
        outer = g.walk([node], lambda n: () if n.op == "integral" else n.args)
        inner = readings(n for n in outer if n.op == "integral")
        for jet, key in zip(jets, keys, strict=True):
            if key not in wanted or keys.count(key) > 1 or jet in inner or not self._is_plain(jet):
                continue
            slope = Derivation({jet: g.constant(1.0)})(node)
            if slope is None or jet in g.walk([slope]) or len(jets) > 1 and not may_defer:
                continue
            value = g.div(g.neg(g.substitute([node], {jet: g.constant(0.0)})[0]), slope)
            home = self._home(key[0])
            if row.region in (None, home):
                self.whole[key] = value
            elif len(jets) == 1 and row.region and row.region.dimension == home.dimension:
                self.partial.setdefault(key, []).append((row.region, value))
            else:
                continue
            return True
        return False

    def pieces(self, key: Key) -> Pieces:
        """Empty unless they cover the field."""
        if key in self.whole:
            formula = self.filled(self.whole[key])
            return [] if readings([formula]) else [(None, formula)]
        own = self.partial.get(key, [])
        covered = sum(region.measure for region, _ in own if region)
        return own if own and covered > (1 - _UNCOVERED) * self._home(key[0]).measure else []


def initial_at(pieces: Pieces, points: Mapping[str, np.ndarray]) -> np.ndarray:
    """The values at flat arrays of `points`. Where regions overlap, the first one counts."""
    values = np.zeros(len(next(iter(points.values()))))
    for region, formula in reversed(pieces):
        (own,) = evaluate_nodes([formula], {coordinate_node(x): v for x, v in points.items()})
        values = np.where(region.contains(points) if region else True, own, values)
    return values


def initial_values(
    task: Task,
    clock: str,
    start: float,
    orders: Mapping[tuple[str, int], int],
    conditions: Sequence[Residual],
    equations: Sequence[Residual],
) -> tuple[dict[Key, Pieces], set[str]]:
    """For each derivative below a field's order, and for any algebraic field that has one.

    What the `conditions` leave open may follow from the `equations` that hold at the `start`, or
    from their derivatives in time: so it is with the history of a delay. Also returns the names of
    the conditions that have no say, since the others and the equations fix the start.
    """
    t, found = coordinate_node(clock), _Elimination(task, clock)
    needed = [(name, part, k) for (name, part), order in orders.items() for k in range(order)]
    wanted = needed + [(name, part, 0) for (name, part), order in orders.items() if not order]

    def at_start(node: Node, region: Region | None) -> _Row:
        return _Row(g.substitute([node], {t: g.constant(start)})[0], region)

    rows = [(at_start(row, term.region), term.name) for term in conditions for row in term.rows]
    algebraic = {name for name, _, _ in wanted[len(needed) :]}
    spare = {
        own
        for row, own in rows
        if any(jet.attr.field.name in algebraic for jet in readings([row.node]))
    }
    for may_defer in (False, True):
        rows = [(row, name) for row, name in rows if not found.take(row, wanted, may_defer)]
    implied = [
        (row, term.region)
        for term in equations
        for row in term.rows
        if all(time_of(jet, clock) is t for jet in readings([row]))
    ]
    for _ in range(max(orders.values())):
        if missing := [key for key in needed if not found.pieces(key)]:
            for row, region in implied:
                found.take(at_start(row, region), missing, may_defer=False)
            along = Derivation({t: g.constant(1.0)})
            implied = [(along(row) or g.constant(0.0), region) for row, region in implied]
    if missing := [key for key in needed if not found.pieces(key)]:
        raise Obstacle(f"its conditions do not give the initial values of {missing[0][0]} outright")
    values = {key: own for key in wanted if (own := found.pieces(key))}
    return values, spare | {name for _, name in rows}
