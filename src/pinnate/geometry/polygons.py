"""Checks that a list of corners makes a simple polygon."""

import numpy as np

from ..errors import ProblemError
from .charts import SLIVER, Tolerance
from .rules import Array, Points


def anticlockwise_corners(columns: Points, plane: tuple[str, str], tolerance: Tolerance) -> Array:
    """The distinct corners, one a row, anticlockwise from the leftmost, in the axes `plane`."""
    corners = np.column_stack([columns[name] for name in plane])
    scaled = (corners - corners[0]) / [tolerance[name] + 1e-300 for name in plane]
    # As complex numbers, in tolerances. A repeated corner, as in a closed list, counts once.
    z = scaled[:, 0] + 1j * scaled[:, 1]
    distinct = np.flatnonzero(np.abs(z - np.roll(z, -1)) > SLIVER)
    z, corners = z[distinct], corners[distinct]
    farthest = z[np.abs(z).argmax()] if len(z) else 1
    if len(z) < 3 or np.abs(_cross(farthest, z)).max() <= SLIVER * abs(farthest):
        raise ProblemError("The corners of the Polygon lie on one line, so it has no area.")
    if (pair := _touching_edges(z)) is not None:
        first, second = (distinct[k] for k in pair)
        raise ProblemError(
            f"The Polygon crosses or touches itself: the edges from its corners {first} and "
            f"{second} (counted from 0) meet. List the corners in order around the shape, and make "
            "a hole by subtracting another shape."
        )
    if _cross(z, np.roll(z, -1)).sum() < 0:
        corners = corners[::-1]
    return np.roll(corners, -np.lexsort(corners.T[::-1])[0], axis=0)


def _cross(a: np.ndarray | complex, b: np.ndarray) -> Array:
    return (np.conj(a) * b).imag


def _touching_edges(z: np.ndarray) -> tuple[int, int] | None:
    """Two edges that meet other than at the corner they share, if there are any."""
    steps = np.roll(z, -1) - z
    for i, (start, step) in enumerate(zip(z, steps, strict=True)):
        offsets = z - start
        near = np.abs(offsets - np.clip((offsets / step).real, 0, 1) * step) <= SLIVER
        near[[i, (i + 1) % len(z)]] = False
        sides = _cross(step, offsets)
        sides = np.where(np.abs(sides) > abs(step), np.sign(sides), 0)
        straddled = np.sign(_cross(steps, -offsets)) * np.sign(_cross(steps, step - offsets)) < 0
        meeting = np.flatnonzero(near | (straddled & (sides * np.roll(sides, -1) < 0)))
        if len(meeting):
            return i, int(meeting[0])
    return None
