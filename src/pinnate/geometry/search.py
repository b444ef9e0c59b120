"""Find where a function is positive, however small that set is, by following its values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..errors import ProblemError
from .rules import Array, Mask, sequence

_SCAN = 1024
_REFINEMENT = 16
_MOST_DIPS = 256

_PILOT = 4096
_CENSUS = 32768
_ELITE = 64
_ENOUGH = 1 / 16
_MOST_ZOOMS = 80


def sign_changes(f: Callable[[Array], Array], spread: Callable[[Array], Array]) -> list[float]:
    """The places where `f` starts or stops being positive, on the image of [0, 1] by `spread`."""
    s = spread(np.linspace(0, 1, _SCAN + 1))
    values = f(s)
    for _ in range(16):
        cells = np.flatnonzero(_changes(values) | _dips(values))
        if len(cells) > 4 * _SCAN:
            raise ProblemError(
                "The condition cuts the region into thousands of pieces. Simplify it, or check "
                "that its two sides do not differ by rounding alone."
            )
        finer = np.setdiff1d(np.linspace(s[cells], s[cells + 1], _REFINEMENT + 1), s)
        if not len(finer):
            break
        order = np.argsort(np.concatenate([s, finer]))
        s, values = np.concatenate([s, finer])[order], np.concatenate([values, f(finer)])[order]
    i = np.flatnonzero(_changes(values))
    return np.where(np.abs(values[i]) <= np.abs(values[i + 1]), s[i], s[i + 1]).tolist()


def _changes(values: Array) -> Mask:
    return (values[1:] > 0) != (values[:-1] > 0)


def _dips(values: Array) -> Mask:
    """The cells beside a local minimum of |f| that is deep enough to hide two roots."""
    size = np.pad(np.abs(values), 1, mode="reflect")
    here, before, after = size[1:-1], size[:-2], size[2:]
    dip = (here <= np.minimum(before, after)) & (here < np.maximum(before, after) / 2)
    dip &= np.cumsum(dip) <= _MOST_DIPS
    return dip[1:] | dip[:-1]


class Window(NamedTuple):
    """A box in the unit cube, and the fraction of it that is wanted."""

    low: Array
    high: Array
    fraction: float = 1.0

    @property
    def volume(self) -> float:
        return self.fraction * float(np.prod(self.high - self.low))

    def fill(self, u: Array) -> Array:
        return self.low[:, None] + (self.high - self.low)[:, None] * u


def cover(margins: Callable[[Array], Array], grain: Array) -> list[Window]:
    """Boxes around the part of the unit cube where all `margins`, one a row, are positive.

    A box in which that part is rare shrinks to its best points. `grain` is the width below which
    a part is rounding error, along each dimension; it is 0 along those that do not matter.
    """
    free = grain > 0
    shift = np.full(len(free), 0.5**0.5)  # keeps the points off simple fractions
    pilot = sequence(_PILOT, shift)
    pending, settled = [Window(np.zeros(len(free)), np.ones(len(free)))], []
    for _ in range(_MOST_ZOOMS):
        if not pending:
            break
        window = pending.pop(0)
        u = window.fill(pilot)
        values = margins(u)
        hits = int((values > 0).all(axis=0).sum())
        smaller = []
        if hits < _ENOUGH * _PILOT:
            score = (values / (np.abs(values).mean(axis=1, keepdims=True) + 1e-300)).min(axis=0)
            best = u[:, np.argsort(-score, kind="stable")[: max(hits, _ELITE)]]
            smaller = _enclose(best, window, free)
        if 0 < sum(box.volume for box in smaller) < 0.7 * window.volume:
            pending += [box for box in smaller if (box.high - box.low > grain).all()]
        else:
            settled.append(window)
    census = sequence(_CENSUS, shift)
    counted = [_count(margins, box, census, grain) for box in settled + pending]
    return [box for box in counted if box.fraction]


def _count(margins: Callable[[Array], Array], box: Window, census: Array, grain: Array) -> Window:
    """The box with its fraction, which is 0 if most hits have no room around them."""
    u = box.fill(census)
    hits = u[:, (margins(u) > 0).all(axis=0)]
    steps = np.hstack([np.diag(grain)[:, grain > 0], -np.diag(grain)[:, grain > 0]])
    around = np.clip(hits[:, :_ELITE, None] + steps[:, None], 0, 1)
    least = margins(around.reshape(len(grain), -1)).min(axis=0).reshape(around.shape[1:])
    roomy = least.min(axis=1) > 0
    return box._replace(fraction=hits.shape[1] / _CENSUS if 2 * roomy.sum() > len(roomy) else 0.0)


def _enclose(u: Array, window: Window, free: Mask) -> list[Window]:
    """Padded boxes within `window` around the points: two if a wide gap parts them."""
    width = window.high - window.low
    ordered = np.sort(u, axis=1)
    gaps = np.diff(ordered, axis=1) * (free / width)[:, None]
    axis, k = np.unravel_index(gaps.argmax(), gaps.shape)
    groups = [(u, window)]
    if gaps[axis, k] > 0.25:
        middle = ordered[axis, k : k + 2].mean()
        parted = np.arange(len(free)) == axis
        groups = [
            (u[:, u[axis] < middle], window._replace(high=np.where(parted, middle, window.high))),
            (u[:, u[axis] > middle], window._replace(low=np.where(parted, middle, window.low))),
        ]
    boxes = []
    for group, limit in groups:
        low, high = group.min(axis=1), group.max(axis=1)
        # The fewer the points, the less they say about how far the set reaches.
        pad = np.where(free, 0.3 * (high - low) + width * (0.02 + 1 / group.shape[1]), 1)
        boxes.append(Window(np.maximum(low - pad, limit.low), np.minimum(high + pad, limit.high)))
    return boxes
