"""Correct the scales of the fields from what training has found."""

import math
from dataclasses import replace

import numpy as np

from ..ansatz import Ansatz
from ..ansatz.scaling import Scale
from ..ansatz.values import field_values, held_out, rms
from ..estimate.error import estimate
from ..loss import Loss
from ..pde import Task
from .state import Scales

#: A scale is needed only roughly, so this many points do.
_POINTS = 256
#: From one window to the next, a scale shrinks by no more than this, lest a lull starve a field.
_MOST_SHRINKING = 10
#: A size that changed by less than this share since the last look has settled.
_SETTLED = 0.1
#: A network copes with a field up to this many times its scale: once settled, and before.
_TOO_LARGE, _TOO_LARGE_EARLY = 10, 100
#: And with one this many times smaller. Below this share, the field is more likely zero.
_TOO_SMALL, _ZERO = 30, 1e-5
#: A linear solve is believed if it leaves less than this share of the residual, and if a second
#: one gives between these multiples of its size.
_MOST_UNEXPLAINED, _AGREEMENT = 0.1, (0.3, 3)


def measure(ansatz: Ansatz, task: Task) -> dict[str, Scale]:
    """The mean and the spread of each field, before its transform."""
    scales = {}
    for name, points in held_out(task, _POINTS).items():
        parts = field_values(ansatz, name, points, inner=True)
        mean = parts.mean(1, keepdims=True)
        scales[name] = Scale(tuple(mean.ravel().tolist()), rms(parts - mean))
    return scales


def carried(assumed: Scales, ansatz: Ansatz, task: Task, end: float) -> dict[str, Scale]:
    """Scales for the next time window: the values at the `end` of this one, and its spread."""
    assert task.time is not None
    last = {name: region.at({task.time.name: end}) for name, region in task.regions.items()}
    final, whole = measure(ansatz, replace(task, regions=last)), measure(ansatz, task)
    return {
        name: Scale(final[name].offset, max(whole[name].size, assumed[name].size / _MOST_SHRINKING))
        for name in final
    }


def corrected(assumed: Scales, now: Scales, before: Scales) -> dict[str, Scale]:
    """New scales for the fields that turn out far larger than assumed, or settle far smaller."""
    better = {}
    for name, seen in now.items():
        old = assumed[name]
        reach = math.hypot(seen.size, math.dist(seen.offset, old.offset))
        is_steady = name in before and abs(seen.size - before[name].size) <= _SETTLED * seen.size
        if reach > (_TOO_LARGE if is_steady else _TOO_LARGE_EARLY) * old.size and math.isfinite(
            reach
        ):
            # The offset is known only roughly, and the network must be able to mend it.
            better[name] = Scale(seen.offset, max(seen.size, old.size, reach / _TOO_LARGE_EARLY))
        elif is_steady and _ZERO * old.size < seen.size < old.size / _TOO_SMALL:
            better[name] = seen
    return better


def foreseen(
    assumed: Scales, loss: Loss, trained: Ansatz, rng: np.random.Generator
) -> dict[str, Scale]:
    """New scales from one undamped linear solve.

    A field whose scale is far too small creeps for thousands of steps, and this shows where it is
    heading. A nonlinear problem can mislead it, so the solves from the untrained and the `trained`
    weights must agree.
    """

    def solved(ansatz: Ansatz) -> tuple[float, Scales]:
        found = estimate(loss.task, ansatz, loss, rng)
        return found.unexplained, measure(ansatz.frozen().plus(found.change), loss.task)

    unexplained, target = solved(loss.ansatz)
    if unexplained > _MOST_UNEXPLAINED or not (better := corrected(assumed, target, target)):
        return {}
    second, (low, high) = solved(trained)[1], _AGREEMENT
    agree = all(low < second[name].size / max(target[name].size, 1e-300) < high for name in better)
    return better if agree else {}
