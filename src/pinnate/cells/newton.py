"""One factorisation's worth of Gauss-Newton steps.

Progress is judged by the size of the next correction to the fields, and not by the loss, which a
few singular cells may hold up (Deuflhard's natural monotonicity).
"""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..backends import linalg
from ..optim.levenberg import Anderson
from .linearization import TreeLinearization

#: A factor serves for at most this many solves, and while each second one at least halves the next.
_MOST_SOLVES, _CONTRACTION = 14, 0.5
#: Corrections that stop shrinking at this share of the first are as small as rounding lets them be.
_STAGNANT = 1e-4
#: A step that does not bring the solution nearer is halved this often.
_HALVINGS = 5


class Progress(Enum):
    SETTLED = auto()
    NEARER = auto()
    STUCK = auto()


class Descent(NamedTuple):
    """`left` is the correction that remains, and `solves` counts those that it took."""

    theta: np.ndarray
    residuals: np.ndarray
    left: np.ndarray
    progress: Progress
    solves: int = 1


def descend(
    model: TreeLinearization,
    solve: linalg.Solver,
    theta: np.ndarray,
    first: np.ndarray,
    size: Callable[[np.ndarray], float],
    enough: float,
) -> Descent:
    """Solve Jᵀr(θ + d) = 0 for d with J held fixed, until a correction's `size` is small `enough`.

    `first` is the Gauss-Newton step. For a linear problem, the further solves mend the rounding of
    the first.
    """

    def tried(step: np.ndarray) -> tuple[float, np.ndarray, Descent]:
        loss, residuals = model.evaluate(theta + step)
        gradient = model.gradient(
            theta + step, np.nan_to_num(residuals, nan=0.0, posinf=0.0, neginf=0.0)
        )
        left = -solve(gradient)
        found = Descent(theta + step, residuals, left, Progress.NEARER)
        return size(left) if math.isfinite(loss) else math.inf, gradient, found

    start = least = size(step := first)
    best, mixer, misses = Descent(theta, model.residuals, first, Progress.STUCK), Anderson(), 0
    for solves in range(2, _MOST_SOLVES):  # noqa: B007
        left, gradient, found = tried(step)
        misses = 0 if left < _CONTRACTION * least else misses + 1
        if left < least or left <= enough:
            best, least = found, left
        if least <= enough or misses == 2 or not math.isfinite(left):
            break
        step = mixer.next(step, gradient, found.left)
    if least <= max(enough, _STAGNANT * start):
        return best._replace(progress=Progress.SETTLED, solves=solves)
    for share in 0.5 ** np.arange(1, _HALVINGS + 1) if least > _CONTRACTION * start else ():
        (left, _, found), solves = tried(share * first), solves + 1
        if left < min(least, (1 - share / 2) * start):
            return found._replace(solves=solves)
    return best._replace(solves=solves)
