"""Levenberg-Marquardt, with steps that follow the curve of the residuals."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends.base import Array
from .base import Corrector, Linearization, Loss, Step, check_count

_TRIES = 12
#: A Cholesky factor of JᵀJ serves down to this many times eps · its largest entry.
_CHOLESKY_LIMIT = 10


class Damping(NamedTuple):
    """The damping, and the largest entry of JᵀJ at the last step."""

    value: float
    largest: float


@dataclass(frozen=True)
class LevenbergMarquardt:
    """Damped Gauss-Newton for sums of squares: the default, and by far the most accurate.

    `damping` is where the damping starts. A straight step leaves a curved valley early, so up to
    `corrections` further solves with the same factorisation bend it back. The first of them is
    geodesic acceleration, and the rest carry that on to higher orders.

    >>> LevenbergMarquardt(corrections=1)
    LevenbergMarquardt(damping=0.01, corrections=1)
    """

    damping: float = 1e-2
    corrections: int = 10

    def __post_init__(self) -> None:
        if not 0 < self.damping < math.inf:
            raise ValueError(f"damping must be a finite number above zero, not {self.damping!r}.")
        check_count("corrections", self.corrections, 0)

    def init(self, theta: Array) -> Damping:
        return Damping(self.damping, 1.0)

    def step(self, loss: Loss, theta: Array, state: Damping) -> Step:
        eps = float(np.finfo(theta.dtype).eps)
        model = loss.linearize(theta, state.value < _CHOLESKY_LIMIT * eps * state.largest)
        damping = max(state.value, 100 * eps**2 * model.largest)
        for attempt in range(_TRIES):
            corrector = model.damped(damping)
            if corrector is not None:
                new, value, gain = self._bent_step(model, corrector, theta, damping)
                if gain > 0:
                    damping *= 1 / 3 if gain > 0.75 else 1 if gain > 0.3 else 2
                    return Step(new, value, Damping(damping, model.largest))
            damping *= 4 if attempt < 3 else 16
        return Step(theta, model.loss, state)

    def _bent_step(
        self, model: Linearization, corrector: Corrector, theta: Array, damping: float
    ) -> tuple[Array, float, float]:
        """The best point found, its loss, and the share of the predicted fall that it achieves.

        This solves Jᵀr(θ + d) + λd = 0 for d with J held fixed, as a fixed-point iteration.
        """
        gradient, step = corrector(model.residuals, theta * 0)
        predicted = damping * float(step @ step) - float(gradient @ step)
        best, lowest, misses = theta, math.inf, 0
        mixer = Anderson()
        for left in range(self.corrections, -1, -1):
            candidate = theta + step
            value, residuals = model.evaluate(candidate)
            if value < lowest:
                best, lowest, misses = candidate, value, 0
            else:
                misses += 1
            enough = model.loss - lowest > 0.9 * predicted
            if not left or enough or misses == 2 or not math.isfinite(value):
                break
            step = mixer.next(step, *corrector(residuals, step))
        return best, lowest, (model.loss - lowest) / predicted if predicted > 0 else 0.0


class Anderson:
    """Mixes the iterates so far, so that the correction is least in the norm of JᵀJ + λ."""

    def __init__(self) -> None:
        self._iterates: list[Array] = []
        self._corrections: list[Array] = []
        self._products = np.zeros((0, 0))

    def next(self, step: Array, gradient: Array, correction: Array) -> Array:
        self._iterates.append(step + correction)
        self._corrections.append(correction)
        n = len(self._iterates)
        products = np.zeros((n, n))
        products[:-1, :-1] = self._products
        products[-1] = products[:, -1] = [-float(gradient @ c) for c in self._corrections]
        self._products = products
        if n == 1 or not np.isfinite(products).all() or products.diagonal().min() <= 0:
            return self._iterates[-1]
        scale = products.diagonal() ** -0.5
        balanced = products * np.outer(scale, scale) + 1e-10 * np.eye(n)
        shares = scale * np.linalg.lstsq(balanced, scale, rcond=None)[0]
        pairs = zip(shares / shares.sum(), self._iterates, strict=True)
        return sum(float(share) * iterate for share, iterate in pairs)
