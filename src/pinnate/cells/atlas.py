"""The tables that lead from a point to its piece of one support, and to that piece's weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .space import Space


class Atlas(NamedTuple):
    """It holds one tree of cells or several, whose top nodes are the `roots`.

    The tables from `axes` to `bits` have a row for each node, as `Tree` and `Finder` define them.
    Those from `centers` on have one for each piece. `starts` are the places of the pieces' weights.
    """

    roots: np.ndarray
    depth: int
    nudges: np.ndarray
    axes: np.ndarray
    cuts: np.ndarray
    children: np.ndarray
    low: np.ndarray
    high: np.ndarray
    first: np.ndarray
    bits: np.ndarray
    table: np.ndarray
    centers: np.ndarray
    halves: np.ndarray
    degrees: np.ndarray
    starts: np.ndarray
    #: In the smallest cells a jump or nothing is left, and features would overshoot a jump.
    is_level: np.ndarray


def atlas_of(space: Space, support: int) -> Atlas:
    finder = space.finder(support)
    (axes, cuts, children), numbers = finder.tree.tables(), np.unique(finder.table)
    pieces = [space.pieces[k] for k in numbers]

    def by_node(table: np.ndarray) -> np.ndarray:
        return np.concatenate([table, table[:-1]])  # only the rows of the boxes are read

    return Atlas(
        np.array([len(axes) - 1]),
        finder.tree.depth,
        finder.nudges,
        axes,
        cuts,
        children.reshape(-1, 2),
        by_node(finder.low),
        by_node(finder.high),
        by_node(finder.first),
        by_node(finder.bits),
        np.searchsorted(numbers, finder.table),
        np.array([piece.center for piece in pieces]),
        np.array([piece.half for piece in pieces]),
        np.array([piece.degrees for piece in pieces], int),
        np.array(space.starts)[numbers],
        np.array([space.layout.is_smallest(own.cell) and own.is_whole for own in pieces]),
    )


def bound(atlases: Sequence[Atlas]) -> Atlas:
    """One with the trees of them all."""
    shifted, nodes, codes, pieces = [], 0, 0, 0
    for own in atlases:
        shifted.append(
            own._replace(
                roots=own.roots + nodes,
                children=own.children + nodes,
                first=own.first + codes,
                table=own.table + pieces,
            )
        )
        nodes, codes = nodes + len(own.axes), codes + len(own.table)
        pieces += len(own.starts)
    roots, depths, nudges, *tables = zip(*shifted, strict=True)
    return Atlas(
        np.concatenate(roots), max(depths), max(nudges, key=len), *map(np.concatenate, tables)
    )
