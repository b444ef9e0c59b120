"""Delays, and integrals over the past."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .. import graph as g
from ..ad.derive import Derivation
from ..ansatz.pointwise import integrals_in
from ..expr import coordinate_node, evaluate_nodes, names_read
from ..geometry.layers import Span
from ..graph import Node
from ..pde import Residual
from ..pde.symbols import readings
from .radau import polynomials
from .readings import key_of, outermost, time_of

#: A kernel may be singular at an end of its integral. Towards both, panels shrink by this ratio
#: for so many levels. Between lie at least this many, each with so many Gauss points.
_RATIO, _LEVELS, _PANELS, _POINTS = 0.25, 12, 8, 12
#: The times at which a term is searched for readings of the future, and the share of the whole time
#: by which one may be ahead, which is rounding.
_SCAN, _AHEAD = 257, 1e-12


def memories_in(rows: Sequence[Node], clock: str, has_space: bool) -> list[Node]:
    """The outermost nodes that read another time. Without space, every integral counts."""
    t = coordinate_node(clock)
    return [
        node
        for node in outermost(rows)
        if any(time_of(jet, clock) is not t for jet in readings([node]))
        or (node.op == "integral" and not has_space)
    ]


def fault_of(term: Residual, clock: str, spans: Sequence[Span]) -> str | None:
    """Why a march cannot give what the term, which holds in these `spans`, reads of other times."""
    t, first = coordinate_node(clock), min(spans)[0]
    for node in memories_in(term.rows, clock, term.region is not None):
        is_integral = node.op == "integral"
        if is_integral and (node.attr.region is not None or integrals_in(node.args)):
            return "has an integral over a region of time, or within another"
        share = node.attr.symbols[0] if is_integral else g.variable()
        for jet in readings([node]):
            time, along = time_of(jet, clock), Derivation({share: g.constant(1.0)})
            if readings(jet.args) or set(names_read([time])) - {clock}:
                return "reads a time that depends on the place or on a field"
            slope, places = along(time), [x for x in jet.args if x is not time]
            if share in g.walk([*places, slope or t]):
                return "integrates along a curve"
            time = _where_read(time, term.rows, first)
            for low, high in spans:
                times = np.linspace(low, high, _SCAN)
                (read,) = evaluate_nodes([time], {t: times, share: np.array([[0.0], [1.0]])})
                if not (read <= times + _AHEAD * (high - low)).all():
                    return "reads the future"
    return None


def _where_read(time: Node, rows: Sequence[Node], instead: float) -> Node:
    """`outside=` reads at some fixed time where it discards the reading. This puts `instead`."""
    choices = [n.args for n in g.walk(rows) if n.op == "where"]
    guards = g.walk([test for test, a, b in choices if readings([a]) and not readings([b])])

    def rule(node: Node) -> Node:
        is_guarded = node.op == "where" and node.args[0] in guards and node.args[2].op == "const"
        return g.where(node.args[0], node.args[1], instead) if is_guarded else node

    return g.rewrite([time], rule)[0]


class Past(NamedTuple):
    """Windows, as the times that bound them, and their modes by window, mode and weight."""

    bounds: np.ndarray
    modes: np.ndarray

    def extended(self, end: float, modes: np.ndarray) -> "Past":
        return Past(np.append(self.bounds, end), np.concatenate([self.modes, modes[None]]))


@cache
def _fixed_cuts() -> np.ndarray:
    graded = _RATIO ** np.arange(1, _LEVELS + 1)
    return np.unique([*np.linspace(0, 1, _PANELS + 1), *graded, *1 - graded])


class Memory:
    """One delay or integral at some `times`, with panels that end at the `bounds` of the windows.

    Arrays are by time, node of the rule, and point in space. `wanted` has each reading's times.
    """

    def __init__(self, node: Node, clock: str, times: np.ndarray, bounds: np.ndarray) -> None:
        self._node, self._values = node, {coordinate_node(clock): times[:, None, None]}
        places = {jet: time_of(jet, clock) for jet in readings([node])}
        if node.op == "integral":
            (share,) = node.attr.symbols
            cuts = [np.tile(_fixed_cuts(), (len(times), 1))]
            for place in dict.fromkeys(places.values()):
                a, b = (self._times(place, {share: np.array(x)}) for x in (0.0, 1.0))
                cuts.append(np.clip((bounds - a) / np.where(a == b, np.inf, b - a), 0, 1))
            edges = np.sort(np.hstack(cuts))
            x, self._weights = np.polynomial.legendre.leggauss(_POINTS)
            self._middles, self._halves = (edges[:, 1:] + edges[:, :-1]) / 2, np.diff(edges) / 2
            nodes = self._middles[:, :, None] + self._halves[:, :, None] * x
            self._values[share] = nodes.reshape(len(times), -1, 1)
        self.wanted = {jet: self._times(place, {}) for jet, place in places.items()}

    def _times(self, place: Node, more: Mapping[Node, np.ndarray]) -> np.ndarray:
        (found,) = evaluate_nodes([place], {**self._values, **more})
        return (found + 0 * next(iter(self._values.values())))[:, :, 0]

    def values(self, given: Mapping[Node, np.ndarray]) -> np.ndarray:
        """By time and point, `given` the readings, and the coordinates of the points."""
        if self._node.op == "field":
            return given[self._node][:, 0]
        (found,) = evaluate_nodes(self._node.args, {**given, **self._values})
        found = found + 0 * self._values[self._node.attr.symbols[0]]
        sums = np.tensordot(self._weights, found.reshape(*self._halves.shape, _POINTS, -1), (0, 2))
        sums = np.where(self._halves[:, :, None] > 0, sums * self._halves[:, :, None], 0.0)
        return sums.sum(1) + self._tail(sums, self._middles) + self._tail(sums, 1 - self._middles)

    def _tail(self, sums: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """What the innermost level misses. Under a power law the levels are a geometric series."""
        ends = _RATIO ** np.arange(_LEVELS, _LEVELS - 3, -1)
        within = [np.where(distances[:, :, None] < end, sums, 0.0).sum(1) for end in ends]
        inner, last, before = np.diff(within, axis=0, prepend=0)
        is_singular = (_RATIO * np.abs(before) < np.abs(last)) & (np.abs(last) < np.abs(before))
        return np.where(is_singular, last**2 / (before - last) - inner, 0.0)


#: Takes modes, by mode and weight, to those of what a reading gives at some points.
Sampler = Callable[[np.ndarray], np.ndarray]


class Recall:
    """A `Memory` at the stages of a window, as a function of that window's modes."""

    def __init__(
        self,
        node: Node,
        clock: str,
        times: np.ndarray,
        past: Past,
        sampler: Callable[[Node], Sampler],
        inputs: Mapping[Node, np.ndarray],
    ) -> None:
        bounds, self._inputs = np.append(past.bounds, times[-1]), inputs
        self._memory, self._parts = Memory(node, clock, times, bounds), []
        for jet, wanted in self._memory.wanted.items():
            order, sample = key_of(jet, clock)[2], sampler(jet)
            windows = np.searchsorted(bounds[1:-1], wanted)
            lengths = np.diff(bounds)[windows]
            shares = np.clip((wanted - bounds[windows]) / lengths, 0, 1)
            table = polynomials(shares, len(times), order) / lengths[..., None] ** order
            is_old, known = windows < len(past.modes), sample(past.modes)
            values = np.zeros((*wanted.shape, known.shape[-1]))
            for mode in range(table.shape[-1]):
                values[is_old] += table[is_old, mode, None] * known[windows[is_old], mode]
            self._parts.append((jet, sample, values, ~is_old, table[~is_old]))

    def __call__(self, modes: np.ndarray) -> np.ndarray:
        """By stage and point."""
        given = dict(self._inputs)
        for jet, sample, values, is_new, table in self._parts:
            values[is_new] = table @ sample(modes)
            given[jet] = values
        return self._memory.values(given)
