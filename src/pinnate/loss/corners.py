"""Corners that are singular only in a higher derivative, where the residual gathers."""

import numpy as np

from ..backends.base import Array
from ..pde.corners import Corner
from ..pde.singular import MOST_CORNERS
from .loss import Loss
from .squares import Squares

#: A corner is suspect with the first share of the loss this close, in the domain's bounding box.
#: The suspects are singular if they have the second share between them, or if earlier ones had.
_CLOSE, _SUSPECT, _SINGULAR = 0.02, 0.02, 0.25
#: So that some fall that close, there are this many times the training points, up to a limit.
_DENSER, _MOST_POINTS = 8, 50_000


def revealed(loss: Loss, theta: Array, rng: np.random.Generator) -> list[Corner]:
    """The corners that the networks do not resolve yet, and at which the residual gathers."""
    known = next(iter(loss.ansatz.fields.values())).resolved(loss.task.corners)
    others = [corner for corner in loss.task.corners if corner not in known]
    if not others:
        return []
    close, total = np.zeros(len(others)), 0.0
    for part in loss.parts:
        if isinstance(part, Squares) and not part.sampler.is_fixed:
            inputs, count = part.sampler.even(min(_DENSER * part.count, _MOST_POINTS), rng)
            values = loss.machine.get(part.function.bind(inputs, count).values(theta))
            losses = ((values * part.factors[:, None]) ** 2).sum(0) / count
            for corner in known:  # its crowd of points would hide the others
                losses[np.hypot(*corner.steps(inputs)) < _CLOSE] = 0
            close += [losses[np.hypot(*c.steps(inputs)) < _CLOSE].sum() for c in others]
            total += losses.sum()
    order = np.argsort(-close)[: max(MOST_CORNERS - len(known), 0)]
    suspects = [int(i) for i in order if close[i] > _SUSPECT * total]
    is_shown = close[suspects].sum() > _SINGULAR * total or not all(c.is_certain for c in known)
    return [others[i] for i in loss.ranks.agree(suspects if is_shown else [])]
