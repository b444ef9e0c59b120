"""The rows that make two pieces agree on a face.

A field whose equations have n derivatives across the face must be continuous there with its first
n - 1. Each of those is expanded in orthonormal modes on the face, and each mode's jump is a row.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ..geometry.rules import gauss
from . import basis
from .pieces import Piece

#: In space, a face's modes stop this many degrees short of the cells'. The cost of a step grows as
#: the cube of their number, and the roughest jumps are no larger than the cells' own error.
_SHORT_IN_SPACE = 2


class Traces(NamedTuple):
    """For each piece, by derivative in the units of its frame, the modes of each of its features.

    The columns of `moments` are the affine functions in modes. `halves` are the face's half-widths.
    """

    sides: Sequence[np.ndarray]
    moments: np.ndarray
    halves: np.ndarray


class Jumps(NamedTuple):
    """For each of two pieces: by part, the matrix from its weights to its share of the rows; and
    the one to the modes of its values. `area` is that of the box around the face.
    """

    rows: list[list[np.ndarray]]
    values: list[np.ndarray]
    area: float


def _degrees(pair: Sequence[Piece], axis: int) -> basis.Degrees:
    return tuple(np.delete(np.maximum(pair[0].degrees, pair[1].degrees), axis).tolist())


@cache
def mode_counts(degrees: basis.Degrees, count: int) -> list[int]:
    """How many modes each of `count` derivatives keeps, on a face with these degrees."""
    top = max((1, *degrees)) - (_SHORT_IN_SPACE if len(degrees) > 1 else 0)
    reaches = basis.reaches(degrees)
    return [int(np.searchsorted(reaches, max(top - order, 1) + 0.3)) for order in range(count)]


@lru_cache(maxsize=8192)
def _transfer(degree: int, modes: int, low: float, high: float) -> np.ndarray:
    """From the features along one axis to the modes on its part from `low` to `high`."""
    nodes, weights = gauss(modes + 1)
    own = basis.polynomials(np.array([2 * nodes - 1, low + (high - low) * nodes]), modes)
    return (own[0].T * weights) @ own[1, :, : degree + 1]


def on_box(pair: Sequence[Piece], boxes: Sequence[np.ndarray], axis: int, count: int) -> Traces:
    """For a face that is a box, as most are. `boxes` has its two ends in each piece's frame."""
    highest, others = _degrees(pair, axis), np.delete(np.arange(len(boxes[0])), axis)
    modes, sides = basis.exponents(highest), []
    for piece, box in zip(pair, boxes, strict=True):
        own, ends = basis.exponents(piece.degrees), box.round(14).tolist()
        trace = basis.derivatives_at(ends[axis][0], piece.degrees[axis], count)[
            :, None, own[:, axis]
        ]
        for j, k in enumerate(others):
            line = _transfer(piece.degrees[k], highest[j], *ends[k])
            trace = trace * line[modes[:, j, None], own[:, k]]
        sides.append(trace)
    halves = np.diff(boxes[0])[:, 0] / 2 * pair[0].half
    return Traces(sides, np.eye(len(modes))[:, modes.sum(1) <= 1], halves)


def on_nodes(
    pair: Sequence[Piece], points: Sequence[np.ndarray], weights: np.ndarray, axis: int, count: int
) -> Traces:
    """For any other face, from its nodes in each piece's frame."""
    across, roots = np.delete(points[0], axis, 0), np.sqrt(weights / weights.sum())[:, None]
    least, most = across.min(1, keepdims=True), across.max(1, keepdims=True)
    own = (2 * across - least - most) / np.maximum(most - least, 1e-300)
    plain = basis.features(own, _degrees(pair, axis), [(0,) * len(own)])[:, 0]
    modes = np.linalg.qr(roots * plain)[0]
    moments = roots * np.vstack([np.ones(len(weights)), np.sqrt(3) * (own - own @ roots**2)]).T
    orders = [tuple(k if a == axis else 0 for a in range(len(own) + 1)) for k in range(count)]
    sides = [
        (modes * roots).T @ basis.features(x, piece.degrees, orders).transpose(1, 0, 2)
        for piece, x in zip(pair, points, strict=True)
    ]
    return Traces(sides, modes.T @ moments, np.ptp(points[0], axis=1) / 2 * pair[0].half)


def jump_rows(
    pair: Sequence[Piece], traces: Traces, axis: int, orders: Sequence[int], has_shear: bool
) -> Jumps:
    """`orders` has for each part how many of its derivatives across the face are to agree.

    A flux may hold derivatives along the face, as a stress does. If it `has_shear`, the moments of
    their jumps are rows too, or force would leak there.
    """
    kept, found = mode_counts(_degrees(pair, axis), max(orders)), []
    pitch = max(basis.pitch(piece.degrees)[axis] / piece.size[axis] for piece in pair)
    others = [k for k in range(len(pair[0].degrees)) if k != axis and has_shear]
    for piece, side, sign in zip(pair, traces.sides, (1.0, -1.0), strict=True):
        lower, rows = [side[0, :0]], {0: side[0, :0]}
        for order, count in enumerate(kept):
            modes = side[order] * (sign / (pitch * piece.half[axis]) ** order)
            own = basis.stressed(modes[:count], traces.moments[:count])
            rows[order + 1] = np.vstack([*lower, own])
            lower.append(own)
            for k in others if order + 1 < len(kept) else ():
                size = (
                    basis.STRESS
                    * traces.halves[k]
                    / piece.half[k]
                    / max(p.degrees[k] for p in pair)
                )
                lower.append(
                    size * traces.moments.T @ modes @ basis.differentiation(piece.degrees, k)
                )
        found.append([rows[order] for order in orders])
    area = np.delete(2 * traces.halves, axis).prod()
    return Jumps(found, [side[0].copy() for side in traces.sides], float(area))
