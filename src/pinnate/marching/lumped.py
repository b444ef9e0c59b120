"""The windows of a problem without space, by Newton's method on all stages at once.

Each field is held to a relative error, however small it gets, down to what rounding leaves of it.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .. import graph as g
from ..ad.derive import Derivation
from ..ad.rules import FORWARD
from ..ansatz.ansatz import Cell
from ..ansatz.pointwise import FLOAT64
from ..ansatz.program import point_program
from ..backends import select
from ..cells.atlas import Atlas
from ..expr import coordinate_node, evaluate_nodes
from ..graph import Node
from ..pde.symbols import readings
from .evolution import Evolution
from .memory import Recall, Sampler
from .newton import Matrix, Solver
from .radau import Step, truncation
from .readings import key_of
from .stepper import Attempt, Demand, Front

_EPS = float(np.finfo(float).eps)
#: Below this size a field is zero, lest its error underflow.
_TINY = 1e-280
#: A field that runs out, as a tank does, cannot keep its digits. So in a window shorter than this
#: share of the time so far, it need only keep those of its peak.
_CRAWL = 1e-6
#: The iteration ends at this share of the error that is allowed, and fails after so many rounds.
_SETTLED, _MOST_ROUNDS = 1e-3, 30
#: A correction that is more than this share of the last calls for new slopes. If this many in a row
#: are no smaller than the least so far, there is no solution nearby.
_SLOW, _MOST_SETBACKS = 0.2, 3
#: No error is asked for that is less than this many times the noise of rounding.
_NOISES = 10
#: A kink before the first stage shows only as a jump of the derivative. It costs about this share
#: of the jump times the time to that stage.
_KINK = 0.25
#: In operations of the same time: a node of a graph, and all else in a round.
_NODE_COST, _ROUND_COST = 6e4, 8e6


def _rounding(rows: Sequence[Node]) -> list[Node]:
    """For each row, how many roundings of 1 its own rounding comes to, at most."""
    bounds: dict[Node, Node] = {}
    for node in g.walk(rows):
        if node.dtype.kind != "f" or node.shape or node.op == "const":
            continue
        terms = [node]
        for k, arg in enumerate(node.args if g.is_elementwise(node) else ()):
            if arg in bounds and node.op in FORWARD:
                alone = [bounds[arg] if i == k else None for i in range(len(node.args))]
                terms += filter(None, [FORWARD[node.op](node, alone)])
        bounds[node] = g.total(g.apply("abs", term) for term in terms) or node
    return [bounds.get(row, row) for row in rows]


class Lumped:
    """A `Stepper` whose weights are the real parts of the fields themselves."""

    backend = "numpy"

    def __init__(self, evolution: Evolution) -> None:
        self._evolution, self.work, clock = evolution, 0.0, evolution.clock
        self._parts = {part: k for k, part in enumerate(evolution.orders)}
        self._orders = np.array(list(evolution.orders.values()))
        names = list(evolution.task.fields)
        fields = np.array([names.index(name) for name, _ in self._parts])
        self._firsts = np.searchsorted(fields, range(len(names)))
        slots = {jet: g.variable() for jet in readings(evolution.rows)}
        keys = [key_of(jet, clock) for jet in slots]
        self._slots = np.array([(key[2], self._parts[key[:2]]) for key in keys]).T
        rows, index = (
            g.substitute(evolution.rows, slots),
            {x: k for k, x in enumerate(slots.values())},
        )
        found = [
            (i, index[x], slope)
            for i, row in enumerate(rows)
            for x in g.walk([row])
            if x in index and (slope := Derivation({x: g.constant(1.0)})(row))
        ]
        owners, read, slopes = zip(*found, strict=True)
        orders, parts = self._slots[:, read]
        self._matrix = Matrix(np.array(owners), orders, parts, len(rows), len(self._parts))
        columns = [coordinate_node(clock), *index, *evolution.memory]
        self._rows, self._slopes = (
            self._compiled(columns, own) for own in (rows, [*_rounding(rows), *slopes])
        )
        self._drift = np.zeros(0)
        #: The error that any field may make in the present attempt.
        self._least: np.ndarray | float = _TINY

    def _compiled(
        self, columns: Sequence[Node], outputs: Sequence[Node]
    ) -> Callable[[np.ndarray], np.ndarray]:
        kernel = select("numpy").kernel(point_program(g.variable((1,)), columns, outputs, FLOAT64))
        cost = _ROUND_COST + _NODE_COST * len(g.walk(outputs))

        def values(table: np.ndarray) -> np.ndarray:
            self.work += cost
            return kernel.values(np.zeros(1), table).T

        return values

    def begun(self, demand: Demand) -> tuple[np.ndarray, tuple[Cell, ...]]:
        state = np.zeros((self._orders.max() + 1, len(self._parts)))
        for (name, part, order), ((_, formula),) in self._evolution.initial.items():
            (state[order, self._parts[name, part]],) = evaluate_nodes([formula], {})
        return state, ()

    def orders(self, front: Front) -> np.ndarray:
        return self._orders

    def sizes(self, front: Front, weights: np.ndarray) -> np.ndarray:
        return np.hypot.reduceat(np.abs(weights), self._firsts, axis=-1)

    def _largest(self, front: Front, stages: np.ndarray) -> np.ndarray:
        return self.sizes(front, np.abs(stages).max(0))

    def _sampler(self, jet: Node) -> Sampler:
        part = self._parts[key_of(jet, self._evolution.clock)[:2]]
        return lambda weights: weights[..., part, None]

    def attempt(
        self, front: Front, step: Step, guess: np.ndarray, demand: Demand
    ) -> Attempt | None:
        is_crawling = step.length < _CRAWL * (step.start - self._evolution.start)
        self._least = _TINY + (_EPS * front.peaks if is_crawling else 0.0)
        found = self._solved(front, step, guess, demand.tolerance)
        if found is None and front.time == self._evolution.start and not self._orders.all():
            # An algebraic field has no value yet, and its equation may be flat or singular at 0.
            found = self._solved(front, step, np.where(self._orders, guess, 1.0), demand.tolerance)
        if found is None:
            return None
        increments, noise, solver = found
        jets, modes = step.jets(increments), self.sizes(front, step.modes(increments))
        errors = truncation(modes, self._evolution.is_algebraic)
        if not demand.is_fresh:
            errors = np.maximum(errors, self._kinks(front, step, jets))
        sizes = self._largest(front, jets[0])
        allowed = self._allowed(front, sizes, noise, demand.tolerance)
        self._drift = self._drifted(front, step, solver, noise)
        drift = np.minimum(self.sizes(front, self._drift[0]), sizes)
        norms = np.hypot.reduce(modes / np.sqrt(2 * np.arange(len(modes)) + 1)[:, None])
        return Attempt(
            increments,
            float((errors / allowed).max()),
            errors / step.rule.peak + drift,
            norms,
            sizes,
        )

    def _allowed(
        self, front: Front, sizes: np.ndarray, noise: np.ndarray, tolerance: float
    ) -> np.ndarray:
        relative = tolerance * np.maximum(sizes, tolerance * front.hints)
        return np.maximum(relative, _NOISES * self._largest(front, noise)) + self._least

    def _solved(
        self, front: Front, step: Step, increments: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray, Solver] | None:
        """The increments, what rounding does to them, and the last factorisation."""
        times, clock = step.times, self._evolution.clock
        recalls = [
            Recall(node, clock, times, front.past, self._sampler, {})
            for node in self._evolution.memory.values()
        ]
        solver, least, last, setbacks = None, math.inf, math.inf, 0
        for _ in range(_MOST_ROUNDS):
            jets = step.jets(increments)
            given = [recall(step.modes(increments)).T for recall in recalls]
            table = np.vstack([times, jets[self._slots[0], :, self._slots[1]], *given])
            rows = self._rows(table)
            if solver is None:
                rounding, slopes = np.split(self._slopes(table), [rows.shape[1]], axis=1)
                # A root has no slope at zero, where its value may still be right.
                slopes = np.nan_to_num(slopes, posinf=0.0, neginf=0.0)
                solver, cost = self._matrix.factorised(step, slopes)
                self.work += cost
                if solver is None:
                    return None
                signs = np.random.default_rng(0).choice([-_EPS, _EPS], rows.shape)
                noise = solver.solve(np.nan_to_num(rounding, posinf=0.0) * signs)
            change = solver.solve(rows)
            increments = increments - change
            sizes = self._largest(front, step.state[0] + increments)
            allowed = self._allowed(front, sizes, noise, tolerance)
            floor = self._allowed(front, sizes, noise, _EPS)
            size = (self._largest(front, change) / np.maximum(_SETTLED * allowed, floor)).max()
            if size <= 1:
                return increments, noise, solver
            setbacks = 0 if size < least * (1 - 1e-6) else setbacks + 1
            if not np.isfinite(size) or setbacks > _MOST_SETBACKS:
                return None
            solver = None if size > _SLOW * last else solver
            least, last = min(least, size), size
        return None

    def _kinks(self, front: Front, step: Step, jets: np.ndarray) -> np.ndarray:
        own = jets[self._orders, :, np.arange(len(self._orders))]
        first = (-1.0) ** np.arange(len(step.rule.to_free_modes)) @ step.rule.to_free_modes
        jumps = own @ first - step.state[self._orders, np.arange(len(self._orders))]
        reach = _KINK * step.rule.nodes[0] * step.length**self._orders
        return self.sizes(front, np.where(self._orders, jumps * reach, 0.0))

    def _drifted(self, front: Front, step: Step, solver: Solver, noise: np.ndarray) -> np.ndarray:
        """The drift of the state, carried through the linearised window, with its `noise`."""
        old = np.zeros_like(step.state) if front.drift is None else front.drift
        twin = step._replace(state=old)
        drift = twin.jets(noise - solver.solve(solver.push(twin.jets(0 * noise))))[:, -1]
        growth = (self.sizes(front, drift[0]) / (front.peaks + _TINY)).max()
        return drift / growth if growth > 1 and front.peaks.all() else drift

    def amended(self, front: Front, demand: Demand) -> Front | None:
        return None

    def prepared(self, front: Front, demand: Demand) -> Front:
        return front._replace(drift=self._drift)

    def atlases(self, front: Front) -> tuple[Atlas, ...]:
        return ()
