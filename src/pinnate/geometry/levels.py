"""Nodes on the surface where a function vanishes, within a box."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from .rules import Array, LineRule, gauss, lattice

#: A function of points, which have a row for each axis.
Function = Callable[[Array], Array]

#: A scan has this many points along each axis: in one or two dimensions, and in more.
_SCAN, _SCAN_IN_SPACE = 24, 11
#: A scan stays this share of the box inside it, so that what only touches the box is not in it.
_INSET = 1e-9
#: A root is narrowed so often to one of so many parts. A secant then gives it to rounding.
_ROUNDS, _PARTS = 5, 16
#: A line with less than this share of a place on the surface grazes it, and leaves it to others.
_GRAZING = 0.02


@cache
def scan_rule(count: int) -> tuple[Array, Array]:
    """Chebyshev's extreme points, which come close to the ends and so find slivers."""
    nodes = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    return np.clip(nodes, _INSET, 1 - _INSET), np.gradient(nodes) / np.gradient(nodes).sum()


def scan_counts(dimension: int) -> list[int]:
    return [_SCAN if dimension < 3 else _SCAN_IN_SPACE] * dimension


def hull_of(points: Array, low: Array, high: Array, counts: Sequence[int]) -> tuple[Array, Array]:
    """The part of a box around some `points` of its scan, out to the next points of that."""
    low, high, (least, most) = low.copy(), high.copy(), (points.min(1), points.max(1))
    for k, count in enumerate(counts):
        width = high[k] - low[k]
        marks = low[k] + width * scan_rule(count)[0]
        before, after = marks[marks < least[k]], marks[marks > most[k]]
        low[k], high[k] = before[1:].max(initial=low[k]), after[:-1].min(initial=high[k])
    return low, high


def _roots(
    f: Function, axis: int, low: Array, high: Array, counts: Sequence[int], rule: LineRule
) -> tuple[Array, Array]:
    """Where lines along `axis` cross the surface, and the weight of each one's line."""
    flat = high.copy()
    flat[axis] = low[axis]
    bases, weights = lattice(low, flat, counts, rule)
    marks = low[axis] + (high - low)[axis] * scan_rule(_SCAN)[0]
    places, lines = np.tile(marks, (len(weights), 1)), np.arange(len(weights))
    for _ in range(_ROUNDS + 1):
        points = np.repeat(bases[:, lines], places.shape[1], axis=1)
        points[axis] = places.ravel()
        values = f(points).reshape(places.shape)
        i, j = np.nonzero((values[:, 1:] > 0) != (values[:, :-1] > 0))
        lines = lines[i]
        a = places[i, j]
        b = places[i, j + 1]
        fa = values[i, j]
        fb = values[i, j + 1]
        if not len(lines):
            break
        places = np.linspace(a, b, _PARTS + 1, axis=1)
    points = bases[:, lines]
    points[axis] = a + (b - a) * np.nan_to_num(fa / (fa - fb))
    return points, weights[lines]


def level_rule(
    f: Function, gradient: Function, low: Array, high: Array, counts: Sequence[int]
) -> tuple[Array, Array, Array]:
    """Nodes where `f` changes its sign in a box, their weights, and the unit gradient there.

    Lines along every axis find the nodes. With n the normal in units of the box, those along the
    axis k answer for the share nₖ⁴ / Σ n⁴ of the surface.
    """
    axes, scan = range(len(low)), scan_counts(len(low))
    found = np.hstack([_roots(f, k, low, high, scan, scan_rule)[0] for k in axes])
    if not found.size:
        return found, np.empty(0), found
    low, high = hull_of(found, low, high, scan)
    rules = []
    for k in axes:
        points, weights = _roots(f, k, low, high, counts, gauss)
        slopes = gradient(points) if len(weights) else points
        with np.errstate(all="ignore"):
            normals = slopes / np.linalg.norm(slopes, axis=0)
            powers = (normals * ((high - low) / (high - low).max())[:, None]) ** 4
            shares = powers[k] / powers.sum(0)
            kept, weights = shares > _GRAZING, weights * shares / np.abs(normals[k])
        rules.append((points[:, kept], weights[kept], normals[:, kept]))
    points, weights, normals = (np.concatenate(own, -1) for own in zip(*rules, strict=True))
    return points, weights, normals
