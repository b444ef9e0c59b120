"""The last stage of the default method: take the estimated error off the trained networks.

Near a solution, training crawls along a valley that curves in the weights. The change that the
error estimate solves for is linear in its coefficients, so one solve reaches the bottom. On a
smooth problem that gains two or three digits.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..pde.lower.system import System
from .estimate import Estimate
from .saving import trial_from, trial_record
from .stage import Stage

#: A correction is kept if it leaves at most this share of the residual.
_MOST_LEFT = 0.5
#: A larger relative error is too far from the solution for the linearised equations.
_MOST_ERROR = 1e-2


class Correction(NamedTuple):
    """A system on the corrected trial, and each term's loss at new points."""

    system: System
    losses: dict[str, float]


def is_correctable(stage: Stage) -> bool:
    """A network or an optimiser that the user chose gives its own result."""
    is_default = stage.is_gauss_newton and any(p.grows for p in stage.system.trial.perceptrons)
    return is_default and not stage.system.energies


def correct(stage: Stage, found: Estimate, rng: np.random.Generator) -> Correction | None:
    """The best trial of `stage` less its estimated error, if the terms bear that out."""
    if not (found.unexplained < _MOST_LEFT and found.worst < _MOST_ERROR):
        return None
    old, change = stage.system, found.change
    if old.team.size > 1:
        change = trial_from(old.team.agree(trial_record(change)))
    trial = stage.best.plus(change)
    # A transform is a constraint, so it acts on the corrected function.
    fields = {
        name: f._replace(parts=old.task.fields[name].apply_transform(f.inner))
        for name, f in trial.fields.items()
    }
    trial = replace(trial, fields=fields)
    system = System(old.task, trial, old.machine, rng, None, old.weights, old.trust)
    with np.errstate(all="ignore"):
        losses = system.redraw(old.machine.put(trial.theta), rng)
    is_better = sum(losses.values()) < _MOST_LEFT**2 * stage.score
    return Correction(system, losses) if is_better else None
