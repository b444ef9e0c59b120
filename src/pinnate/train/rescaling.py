"""Correct the scales of the fields from what training has found."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..pde.lower.scaling import Scale
from ..pde.lower.system import System
from ..pde.lower.task import Task
from ..pde.lower.trial import Trial
from .estimate import estimate
from .sampling import field_values, held_out, rms
from .windows import time_axis

Scales = Mapping[str, Scale]


def measure(trial: Trial, task: Task) -> dict[str, Scale]:
    """The mean and the spread of each field, before its transform."""
    scales = {}
    for name, points in held_out(task, 256).items():
        parts = field_values(trial, name, points, inner=True)
        mean = parts.mean(1, keepdims=True)
        scales[name] = Scale(tuple(mean.ravel().tolist()), rms(parts - mean))
    return scales


def carried(assumed: Scales, trial: Trial, task: Task, end: float) -> dict[str, Scale]:
    """Scales for the next time window: the values at the `end` of this one, and its spread."""
    time = time_axis(task.domain.axes)
    assert time is not None
    last = {name: region.at({time.name: end}) for name, region in task.regions.items()}
    final, whole = measure(trial, replace(task, regions=last)), measure(trial, task)
    return {
        name: Scale(final[name].offset, max(whole[name].size, assumed[name].size / 10))
        for name in final
    }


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


def foreseen(
    assumed: Scales, system: System, trained: Trial, rng: np.random.Generator
) -> dict[str, Scale]:
    """New scales from one undamped linear solve.

    A field whose scale is far too small creeps for thousands of steps, and this shows where it is
    heading. A nonlinear problem can mislead it, so the solves from the untrained and the `trained`
    weights must agree.
    """
    first = estimate(system.task, system.trial, system, rng)
    target = measure(first.corrected, system.task)
    if first.unexplained > 0.1 or not (better := corrected(assumed, target, target)):
        return {}
    second = measure(estimate(system.task, trained, system, rng).corrected, system.task)
    agree = all(0.3 < second[name].size / max(target[name].size, 1e-300) < 3 for name in better)
    return better if agree else {}
