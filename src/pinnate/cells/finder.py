"""From a point to the piece that holds it."""

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from .tree import tree_of

if TYPE_CHECKING:
    from .space import Space

#: In tolerances: how far a point is moved to find its cell, and how far a wall pushes a cell back.
_NUDGE, _WALL = 2.0, 4.0


class Finder:
    """Finds the piece of one support that holds a point.

    A point on a wall may lie on a cut, with nothing of the support behind that. So a cell answers
    only for the box from `low` to `high`, and other points are tried again with small `nudges`.
    A cell's pieces are `table[first + Σ bits · sides]`.
    """

    def __init__(self, space: "Space", support: int) -> None:
        layout = self._layout = space.layout
        mine = [k for k, piece in enumerate(space.pieces) if piece.support == support]
        by_cell: dict[int, list[int]] = {}
        for k in mine:
            by_cell.setdefault(space.homes[k], []).append(k)
        boxes = [space.pieces[own[0]].cell for own in by_cell.values()]
        low, high = (np.array([cell[end] for cell in boxes]) for end in (0, 1))
        self.tree = space.tree if len(low) == len(space.cells) else tree_of(low, high)
        self.low, self.high = low.copy(), high.copy()
        is_plain = np.isclose(
            np.prod((high - low) / (high.max(0) - low.min(0)), 1).sum(), 1, 1e-13, 0
        )
        rows = {cell: row for row, cell in enumerate(by_cell)}
        for cell, _, axis, end in (own for own in space.closed if own[1] == support):
            push, is_plain = _WALL * layout.tolerance[axis], False
            (self.low, self.high)[end][rows[cell], axis] += (push, -push)[end]
        signs = (
            [(0,) * len(layout.axes)]
            if is_plain
            else list(product((-1, 1), repeat=len(layout.axes)))
        )
        self.nudges = _NUDGE * np.array(signs) * layout.tolerance
        self.bits = np.zeros((len(by_cell), len(layout.switches)), int)
        first, table = [], list[int]()
        for row, own in enumerate(by_cell.values()):
            sides = np.array([space.pieces[k].sides for k in own], bool)
            (active,) = np.nonzero((sides != sides[0]).any(0))
            self.bits[row, active] = 1 << np.arange(len(active))
            first.append(len(table))
            for way in product((False, True), repeat=len(active)):  # the nearest, if none has it
                table.append(own[np.count_nonzero(sides[:, active] != way[::-1], axis=1).argmin()])
        self.first, self.table = np.array(first), np.array(table)

    def _holds(self, boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
        return ((self.low[boxes] <= points.T) & (self.high[boxes] >= points.T)).all(1)

    def locate(self, points: np.ndarray) -> np.ndarray:
        boxes = self.tree.descend(points)
        lost = np.flatnonzero(~self._holds(boxes, points))
        for nudge in self.nudges:
            moved = points[:, lost] + nudge[:, None]
            found = self.tree.descend(moved)
            holds = self._holds(found, moved)
            boxes[lost[holds]], lost = found[holds], lost[~holds]
        codes = self.first[boxes]
        if self.bits.any():
            codes = codes + np.where(self._layout.sides(points).T, self.bits[boxes], 0).sum(1)
        return self.table[codes]
