"""The cells of a march in space: the first ones, finer and coarser ones, and the fronts on them."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ..ansatz.ansatz import Cell
from ..ansatz.scaling import Scale
from ..backends.triangles import one_thread
from ..cells import misfits
from ..cells.coarsening import coarsened
from ..cells.equations import Equations
from ..cells.errors import Marks, roughness_of
from ..cells.fields import fitted, transferred
from ..cells.fit import Fit
from ..cells.forecast import forecast
from ..cells.landmarks import Landmarks
from ..cells.layout import Instant
from ..cells.linearization import Cost
from ..cells.refinement import Refiner
from ..cells.roughness import spectrum
from ..cells.seeds import first_cells
from ..parallel import Machine
from ..pde import Residual
from .evolution import Evolution
from .gauge import Gauge
from .initial import initial_at
from .stepper import Demand, Front

#: A field is level if it varies by less than this share of its mean, at so many points.
_LEVEL, _POINTS = 0.1, 512
#: At so many times the terms are searched for narrow features.
_SCANNED_TIMES = 9
#: The first cells are refined for the initial values at most this often. A jump that no cut can
#: follow gains less than the factor in a round, which may happen so many times.
_FIRST_ROUNDS, _LEAST_GAIN, _MOST_STALLS = 8, 2.0, 3
#: Features that decay more slowly than this hold a jump. By the number of axes, these many nodes
#: along each then fit it.
_JUMP_DECAY, _DENSE = 0.6, {1: 200, 2: 64, 3: 20}
#: By the number of axes, the degrees that a march adds to the most of a steady cell. It has no
#: network to turn to for smooth fields.
_BEYOND = {3: 4}
#: The degrees that a cell there may fall to when it is cut.
_THINNER = 9, 7, 5
#: Finer cells should leave this share of the error that is allowed.
AIM = 0.25
#: A proposal that costs too much is made again, for an allowed error this many times larger.
_RELAXATION = 2.5
#: Coarser cells are worth a new factorisation if they cost at most this share.
_THRIFT = 0.75
#: In operations of the same time, what it costs to set up a piece, for each of its features.
_SETUP_COST = 2e6
#: The same for a round, each block of rows in it, and each byte of the factor.
_ROUND_COST, _BLOCK_COST, _BYTE_COST = 2.5e7, 1.8e6, 5.0
#: A window takes about this many rounds.
_ROUNDS = 12


def levelled(evolution: Evolution, scales: Mapping[str, Scale]) -> dict[str, Scale]:
    """With offsets of zero, but for a field in space that starts out nearly level."""
    found = {name: own._replace(offset=(0.0,) * len(own.offset)) for name, own in scales.items()}
    for (name, part, order), pieces in evolution.initial.items() if evolution.has_space else ():
        points = evolution.instant.regions[name].draw(_POINTS, np.random.default_rng(0)).points
        values, offset = initial_at(pieces, points), list(found[name].offset)
        if not order and values.std() < _LEVEL * abs(values.mean()):
            offset[part] = float(np.median(values))
            found[name] = found[name]._replace(offset=tuple(offset))
    return found


class Tilings:
    """It keeps the `fit` and the `gauge` of the cells that it was last asked for."""

    fit: Fit
    gauge: Gauge

    def __init__(self, evolution: Evolution, scales: Mapping[str, Scale], machine: Machine) -> None:
        self._evolution, self._scales, self._machine = evolution, scales, machine
        task = evolution.instant
        initial = [
            Residual(
                name, "equation", (formula,), region or task.regions[name], {}, False, 1.0, None
            )
            for (name, _, _), pieces in evolution.initial.items()
            for region, formula in pieces
        ]
        times = np.linspace(evolution.start, evolution.end, _SCANNED_TIMES).tolist()
        instant = Instant(evolution.clock, list(evolution.memory), times, initial)
        self.equations = Equations(task, scales, None, machine.backend, instant)
        self.layout, self.work = self.equations.layout, 0.0
        self._landmarks = Landmarks(self.layout)
        self._seeds = first_cells(self.layout, self._landmarks)
        self._fit: Fit | None = None

    @cached_property
    def _lasting_seeds(self) -> list[Cell]:
        """Those that the terms call for at all times, whatever the fields start from."""
        layout = copy.copy(self.layout)
        layout.initial = ()
        return first_cells(layout, Landmarks(layout))

    def use(self, cells: Sequence[Cell]) -> tuple[Cell, ...]:
        """Returns those of the cells that hold something."""
        if self._fit is None or self._fit.space.cells != list(cells):
            self._fit = self.fit = Fit(self.equations, cells, self._machine, self._fit)
            with one_thread():
                self.gauge = Gauge(self.fit.space, self._scales)
            self.work += self._setup_cost()
        return tuple(self.fit.space.cells)

    def round_cost(self) -> float:
        """That of one round of the iteration in a window."""
        fit = self.fit
        return (
            _ROUND_COST + _BLOCK_COST * len(fit.loss.blocks) + _BYTE_COST * fit.structure.cost.bytes
        )

    def _setup_cost(self) -> float:
        return _SETUP_COST * sum(piece.count for piece in self.fit.space.pieces)

    def first(self, demand: Demand) -> tuple[np.ndarray, tuple[Cell, ...]]:
        """The first state, on cells that hold it."""
        cells, last, stalls = self.use(self._seeds), math.inf, 0
        for _ in range(_FIRST_ROUNDS):
            error, marks = max(
                map(self._roughness, self._initial()[:-1]),
                key=lambda own: own[0],
                default=(0.0, None),
            )
            stalls += 1 if error * _LEAST_GAIN > last else 0
            if marks is None or not error > AIM * demand.tolerance or stalls > _MOST_STALLS:
                break
            if not (finer := self.finer(marks, error / (AIM * demand.tolerance), demand.cost)):
                break
            cells, last = self.use(finer), error
        return self._initial(), cells

    def _roughness(self, weights: np.ndarray) -> tuple[float, Marks]:
        space, gauge = self.fit.space, self.gauge
        gauge.judge_by(gauge.variations(weights[None]))
        sizes = np.ones((len(space.pieces), len(gauge.fields)))
        stiffness = np.ones((len(space.pieces), len(self.layout.axes)))
        marks, missing, _ = roughness_of(space, weights, gauge, sizes, sizes[:, 0], stiffness)
        return float((np.sqrt(missing) / gauge.references).max()), marks

    def _initial(self) -> np.ndarray:
        """The state at the start. What no condition gives is 0."""
        evolution, layout = self._evolution, self.layout
        rows = max(evolution.orders.values()) + 1

        def outputs(support: int, points: np.ndarray) -> np.ndarray:
            parts = layout.supports[support].parts
            values = np.zeros((rows, len(parts), points.shape[1]))
            for (name, part, order), pieces in evolution.initial.items():
                if (name, part) in parts:
                    offsets, size = self._scales[name]
                    own = initial_at(pieces, dict(zip(layout.names, points, strict=True))) - (
                        0.0 if order else offsets[part]
                    )
                    values[order, parts.index((name, part))] = own / size
            return values

        with one_thread():
            state = fitted(self.fit.space, outputs, set(), (rows,))
            for k in range(len(self.fit.space.pieces)):
                self._refit(state, k, outputs)
            state[0] = misfits.tied(self.fit.loss, state[0])
        return state

    def _refit(
        self, state: np.ndarray, index: int, outputs: Callable[[int, np.ndarray], np.ndarray]
    ) -> None:
        """A piece that holds a jump is fitted on many more nodes, or its mean would be wrong."""
        space, piece = self.fit.space, self.fit.space.pieces[index]
        weights, sizes = space.weights(state, index), np.ones(piece.parts)
        if (
            len(piece.axes) < len(self.layout.axes)
            or spectrum(piece, weights, sizes).decay < _JUMP_DECAY
        ):
            return
        clipper = self.layout.clipper(self.layout.supports[piece.support].region)
        counts = [_DENSE[len(piece.axes)]] * len(piece.axes)
        keep = space.test(piece.sides) if len(space.sides_in(piece.cell)) > 1 else None
        if nodes := clipper.nodes(
            np.array(piece.cell.low), np.array(piece.cell.high), counts, keep
        ):
            features = piece.values(nodes.points)
            missed = outputs(piece.support, nodes.points) - weights @ features.T
            if piece.root is not None:
                features = np.linalg.solve(piece.root.T, features.T).T
            weights += piece.plain((missed * nodes.weights / piece.volume) @ features)

    def finer(self, marks: Marks, gain: float, most: Cost) -> list[Cell] | None:
        """Cells that should divide the error by `gain`, as far as they cost at `most` so much."""
        cells, layout = self.fit.space.cells, self.layout
        refiner = Refiner(
            cells,
            marks,
            self._landmarks,
            self.equations.is_linear,
            _BEYOND.get(len(layout.axes), 0),
        )
        allowed = float(np.linalg.norm(refiner.errors)) / gain / math.sqrt(len(cells))
        factors = np.divide(self.fit.structure.cost, forecast(layout, cells))
        while 0 < allowed < refiner.errors.max():
            for proposal in self._thinned(refiner.refined(allowed)):
                work, size = factors * forecast(layout, proposal)
                work += _ROUNDS * self.round_cost() * size / self.fit.structure.cost.bytes
                if work <= most.work and size <= most.bytes:
                    return proposal if proposal != cells else None
            allowed *= _RELAXATION
        return None

    def _thinned(self, cells: list[Cell]) -> Iterator[list[Cell]]:
        """The cells; and in three dimensions, the same with lower degrees in those just cut."""
        yield cells
        old = {cell[:2] for cell in self.fit.space.cells}
        for most in _THINNER if len(self.layout.axes) in _BEYOND else ():
            yield [
                c if c[:2] in old else c._replace(degrees=tuple(min(n, most) for n in c.degrees))
                for c in cells
            ]

    def coarser(self, weights: np.ndarray, marks: Marks, allowed: float) -> list[Cell] | None:
        """Cheaper cells that hold the stack of `weights` to the `allowed` relative error."""
        space = self.fit.space
        allowed /= math.sqrt(len(space.cells))
        busy = {
            cell for cell, own in zip(space.cells, marks.errors, strict=True) if own > AIM * allowed
        }
        with one_thread():
            cells = coarsened(space, weights, self.gauge, self._lasting_seeds, busy, allowed)
        self.work += self._setup_cost()
        now, then = (forecast(self.layout, own)[0] for own in (space.cells, cells))
        return cells if then <= _THRIFT * now else None

    def moved(self, front: Front, cells: Sequence[Cell]) -> Front:
        """The front on other cells. At the start it goes back to the formulas."""
        old, kept = self.fit.space, self.use(cells)
        new, modes = self.fit.space, front.past.modes
        with one_thread():
            if front.time == self._evolution.start:
                state, modes = self._initial(), np.zeros((*modes.shape[:2], new.size))
            else:
                state, modes = (transferred(old, own, new) for own in (front.state, modes))
        return front._replace(state=state, cells=kept, past=front.past._replace(modes=modes))
