"""The times at which the statement jumps, bends or peaks, found before the first window."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from .. import graph as g
from ..expr import coordinate_node, evaluate_nodes, names_read
from ..graph import Node
from ..pde.checks import probe
from ..pde.switches import bumps, gap
from .evolution import Evolution
from .radau import Radau, polynomials
from .readings import time_of

#: The times of the first scan, and how often each extreme of it is closed in on, by this factor.
_SCAN, _ZOOMS, _ZOOM = 4097, 12, 16
#: Beyond this many marks, the rest are left to the control of the error.
_MOST_MARKS = 200_000
#: Times within this many roundings of each other are one.
CLOSEST = 64
#: A jump comes back after each delay, one derivative higher. It is followed this often, up to this
#: many times in all.
_ECHOES, _MOST_ECHOES = 6, 500
#: A window may pass over marks if its stages show the statement to this share of the tolerance.
_SHOWN = 0.1
_ROUNDINGS = ("floor", "ceil", "rint", "sign")


def _tests(node: Node) -> Iterator[Node]:
    """What changes in steps where `node` jumps or bends."""
    if node.dtype.kind in "bi" or node.op in _ROUNDINGS:
        yield node
    elif node.op == "abs":
        yield g.apply("lt", node.args[0], 0.0)
    elif node.op in ("maximum", "minimum"):
        yield g.apply("lt", *node.args)


class Stops:
    """`jumps` and `marks` are last times before a change. A window must end at each of the first.

    It may pass over the second, which are where a table has a knot or a pulse has its peak, as long
    as the `signals`, the functions of time alone in the statement, show no more than its stages do.
    """

    def __init__(self, evolution: Evolution) -> None:
        self._t, self._span = coordinate_node(evolution.clock), (evolution.start, evolution.end)
        order = g.walk(evolution.rows)
        others = [n for n in order if n.op in ("var", "field", "integral") and n is not self._t]
        timed = g.dependents(order, [self._t]) - g.dependents(order, others)
        outer = g.walk(evolution.rows, lambda n: () if n in timed or n.op == "field" else n.args)
        self._signals = [n for n in outer if n in timed and not n.shape and n is not self._t]
        inner = [n for n in g.walk(self._signals) if n in timed and not n.shape]
        tests = [test for node in inner for test in _tests(node)]
        levels = [gap(n) for n in tests if n.op in ("lt", "le") and n.args[0].dtype.kind == "f"]
        peaks = [n.args[1] for n in inner if n.op == "div" and n.args[1] in timed]
        own, mixed = self._bumps(evolution, timed)
        scan = np.linspace(*self._span, _SCAN)
        tops, forced = self._extremes([*peaks, *own], scan), self._extremes(mixed, scan)
        scan = np.unique([*scan, *tops, *self._extremes(levels, scan)])
        changes = self._changes(tests, scan)
        self.marks = self._distinct(np.append(changes, tops))
        self._ranges = np.ptp(
            np.nan_to_num(self._values(self._signals, np.append(scan, self.marks))), axis=1
        )
        jumps = self._jumps(changes)
        self.jumps = self._distinct(np.concatenate([jumps, forced, self._echoes(evolution, jumps)]))

    def _values(self, nodes: Sequence[Node], times: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            found = evaluate_nodes(nodes, {self._t: times})
        return np.array([np.broadcast_to(x, times.shape) for x in found], float).reshape(
            len(nodes), *times.shape
        )

    def _bumps(self, evolution: Evolution, timed: set[Node]) -> tuple[list[Node], list[Node]]:
        """Functions that peak where a pulse acts: those of time alone, and those of space too."""
        own, mixed, times = [], [], np.linspace(*self._span, probe.COUNT)[:, None]
        for term in evolution.terms:
            for argument, is_peak in bumps(term.rows):
                level = argument if is_peak else g.neg(g.apply("abs", argument))
                if argument in timed:
                    own.append(level)
                elif term.region is not None and evolution.clock in names_read([level]):
                    points = probe.inputs(probe.draw(term.region))
                    with np.errstate(all="ignore"):
                        (values,) = evaluate_nodes([level], {**points, self._t: times})
                    best = int(np.nan_to_num(values, nan=-np.inf).max(0).argmax())
                    there = {x: g.constant(column[best]) for x, column in points.items()}
                    mixed += g.substitute([level], there)
        return own, mixed

    def _extremes(self, nodes: Sequence[Node], scan: np.ndarray) -> np.ndarray:
        found = [np.empty(0)]
        for node, values in zip(nodes, self._values(nodes, scan), strict=True):
            for sign in (1, -1):
                rises = np.diff(sign * values) > 0
                (tops,) = np.nonzero(rises[:-1] & ~rises[1:])
                best, reach = scan[tops + 1], scan[1] - scan[0]
                for _ in range(_ZOOMS if len(tops) else 0):
                    times = best[:, None] + reach * np.linspace(-1, 1, 2 * _ZOOM + 1)
                    highest = (sign * self._values([node], times)[0]).argmax(1)
                    best, reach = times[np.arange(len(best)), highest], reach / _ZOOM
                found.append(best)
        return np.concatenate(found)

    def _changes(self, tests: Sequence[Node], scan: np.ndarray) -> np.ndarray:
        """Halve each interval whose ends differ, until no number lies between them."""
        low, high, found = scan[:-1], scan[1:], [np.empty(0)]
        least = np.spacing(scan[-1] - scan[0]) ** 2 / (scan[-1] - scan[0])
        while len(low):
            a, b = np.nan_to_num(self._values(tests, np.array([low, high]))).swapaxes(0, 1)
            low, high = (x[(a != b).any(0)][:_MOST_MARKS] for x in (low, high))
            middle = (low + high) / 2
            is_open = (low < middle) & (middle < high) & (high - low > least)
            found.append(low[~is_open])
            low, middle, high = low[is_open], middle[is_open], high[is_open]
            low, high = np.append(low, middle), np.append(middle, high)
        return np.concatenate(found)

    def _jumps(self, changes: np.ndarray) -> np.ndarray:
        """Those at which a signal changes more than it does just before."""
        gaps = 2 * CLOSEST * np.spacing(np.abs(changes))
        values = self._values(self._signals, changes + np.outer([-3, -1, 1], gaps))
        before, across = np.abs(np.diff(values, axis=1)).swapaxes(0, 1)
        rounding = np.sqrt(np.finfo(float).eps) * self._ranges[:, None]
        return changes[(across > 10 * before + rounding).any(0)]

    def _echoes(self, evolution: Evolution, jumps: np.ndarray) -> np.ndarray:
        delays = [node for node in evolution.memory.values() if node.op == "field"]
        ends = np.array(self._span)
        lags = ends - self._values([time_of(jet, evolution.clock) for jet in delays], ends)
        steady = sorted({a for a, b in lags.tolist() if np.isclose(a, b, atol=0)})
        found: list[float] = []
        for count in range(1, _ECHOES + 1):
            sums = [sum(own) for own in combinations_with_replacement(steady, count)]
            if len(found) + len(sums) * (len(jumps) + 1) <= _MOST_ECHOES:
                found += np.add.outer([ends[0], *jumps], sums).ravel().tolist()
        return np.array(found)

    def _distinct(self, times: np.ndarray) -> np.ndarray:
        times = np.unique([*self._span, *times])
        gaps = CLOSEST * np.spacing(np.abs(times))
        is_kept = (np.diff(times, prepend=-np.inf) > gaps) & (times < self._span[1] - gaps)
        return times[is_kept & (times > self._span[0])]

    def interval(self, time: float) -> tuple[float, float]:
        """The jumps before and after a window that starts at `time`."""
        k = int(np.searchsorted(self.jumps, time, "right"))
        before = self.jumps[k - 1] if k else self._span[0]
        return float(before), float(self.jumps[k] if k < len(self.jumps) else self._span[1])

    def end(self, start: float, wish: float, rule: Radau, tolerance: float) -> float:
        """Where a window ends that would, but for the marks, end at `wish`."""
        gap = CLOSEST * np.spacing(abs(start))
        first, last = np.searchsorted(self.marks, [start + gap, wish - gap], "right").tolist()
        while last > first and not self._shows(
            start, wish, self.marks[first:last], rule, tolerance
        ):
            last = (first + last - 1) // 2
            wish = float(self.marks[last])
        return wish

    def _shows(
        self, start: float, end: float, marks: np.ndarray, rule: Radau, tolerance: float
    ) -> bool:
        marks = np.append(marks, (np.append(start, marks) + np.append(marks, end)) / 2)
        times = np.append(start + (end - start) * rule.nodes[:-1], end)
        table = polynomials((marks - start) / (end - start), len(times)) @ rule.to_free_modes
        misses = self._values(self._signals, times) @ table.T - self._values(self._signals, marks)
        return not (np.abs(misses).max(1, initial=0) > _SHOWN * tolerance * self._ranges).any()
