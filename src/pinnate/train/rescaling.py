"""Correct the scales of the fields from what training has found."""

import math
from collections.abc import Mapping

from ..pde.lower.scaling import Scale
from ..pde.lower.task import Task
from ..pde.lower.trial import Trial
from .sampling import field_values, held_out, rms

Scales = Mapping[str, Scale]


def measure(trial: Trial, task: Task) -> dict[str, Scale]:
    """The mean and the spread of each field, before its transform."""
    scales = {}
    for name, points in held_out(task, 256).items():
        parts = field_values(trial, name, points, inner=True)
        mean = parts.mean(1, keepdims=True)
        scales[name] = Scale(tuple(mean.ravel().tolist()), rms(parts - mean))
    return scales


def corrected(assumed: Scales, now: Scales, before: Scales) -> dict[str, Scale]:
    """New scales for the fields that turn out far larger than assumed, or settle far smaller."""
    better = {}
    for name, seen in now.items():
        old = assumed[name]
        reach = math.hypot(seen.size, math.dist(seen.offset, old.offset))
        is_steady = name in before and abs(seen.size - before[name].size) <= 0.1 * seen.size
        if reach > (10 if is_steady else 100) * old.size and math.isfinite(reach):
            # The offset is known only roughly, and the network must be able to mend it.
            better[name] = Scale(seen.offset, max(seen.size, old.size, reach / 100))
        elif is_steady and 1e-5 * old.size < seen.size < old.size / 30:
            better[name] = seen
    return better
