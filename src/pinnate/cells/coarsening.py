"""Fewer features where a solution has become smooth: neighbours merge, and degrees fall."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..ansatz.ansatz import Cell
from .errors import Yardstick
from .fields import transferred
from .refinement import DEGREES
from .roughness import spectrum
from .space import Space

#: A coarser cell may move the fields by the first share of the error that is allowed in a cell, and
#: its roughest features may be the second. With more it would be refined at once.
_MOVE, _TAIL = 0.2, 0.7
#: Symmetry may skip every other degree, so they fall by this many.
_FALL = 2
#: Each round takes one level off a graded tiling.
_MOST_ROUNDS = 12


def _within(cell: Cell, other: Cell) -> bool:
    return bool(
        np.less_equal(other.low, cell.low).all() and np.less_equal(cell.high, other.high).all()
    )


def _merged(a: Cell, b: Cell) -> Cell | None:
    """None unless the two make a box."""
    apart = np.not_equal(a.low, b.low) | np.not_equal(a.high, b.high)
    if np.count_nonzero(apart) != 1 or a.high[apart.argmax()] != b.low[apart.argmax()]:
        return None
    return Cell(a.low, b.high, tuple(map(max, a.degrees, b.degrees)))


def _proposals(
    space: Space, seeds: Sequence[Cell], busy: set[Cell], refused: set[Cell]
) -> Iterator[tuple[Cell, tuple[Cell, ...]]]:
    """Coarser cells, each with those that it would replace. No cell comes twice."""
    cells, taken = space.cells, set(busy)
    for pair in ((cells[a], cells[b]) for a, b in space.tree.children if max(a, b) < len(cells)):
        both = _merged(*pair) if busy.isdisjoint(pair) else None
        if both and both not in refused and any(_within(both, seed) for seed in seeds):
            taken.update(pair)
            yield both, pair
    least = DEGREES[len(space.layout.axes)][0]
    for cell in (own for own in cells if own not in taken):
        lower = cell._replace(degrees=tuple(max(n - _FALL, min(n, least)) for n in cell.degrees))
        if lower != cell and lower not in refused:
            yield lower, (cell,)


def _losses(
    old: Space, theta: np.ndarray, new: Space, judged: set[Cell], by: Yardstick
) -> dict[Cell, float]:
    """For each of the `judged` cells of `new`, what it loses as a multiple of what it may."""
    moved, squares = transferred(old, theta, new), dict.fromkeys(judged, 0.0)
    known = set(new.pieces)
    for k, piece in enumerate(old.pieces):
        if piece in known or old.homes[k] < 0:
            continue
        points, parts = piece.nodes.points, by.parts(piece.support)
        after = new.evaluate(moved, piece.support, points)
        change = (after - old.weights(theta, k) @ piece.values(points).T) ** 2
        units = by.gains[k, parts] / by.references[parts]
        move = change.mean(0) @ (piece.nodes.weights / piece.volume) @ units**2
        home = int(new.finder(piece.support).locate(points[:, :1])[0])
        tail = spectrum(new.pieces[home], new.weights(moved, home), 1 / units).tail * units
        if (cell := new.cells[new.homes[home]]) in squares:
            squares[cell] += by.shares[k] * max(move / _MOVE**2, tail @ tail / _TAIL**2)
    return {cell: float(np.sqrt(own)) for cell, own in squares.items()}


def coarsened(
    space: Space,
    theta: np.ndarray,
    yardstick: Yardstick,
    seeds: Sequence[Cell],
    busy: set[Cell],
    allowed: float,
) -> list[Cell]:
    """Cells that hold the stack `theta` with at most the `allowed` relative error in each.

    The `busy` cells stay as they are, and none comes to lie across two `seeds`.
    """
    now, refused, extra = space, set[Cell](), space.sizes[-1]

    def replaced(changes: dict[Cell, tuple[Cell, ...]], earlier: Space) -> Space:
        gone = {cell for own in changes.values() for cell in own}
        return Space(
            space.layout, [*[c for c in now.cells if c not in gone], *changes], extra, earlier
        )

    for _ in range(_MOST_ROUNDS):
        if not (changes := dict(_proposals(now, seeds, busy, refused))):
            break
        trial = replaced(changes, now)
        losses = _losses(space, theta, trial, set(changes), yardstick)
        refused |= {cell for cell in changes if not losses[cell] <= allowed}
        now = replaced({cell: own for cell, own in changes.items() if cell not in refused}, trial)
    return now.cells
