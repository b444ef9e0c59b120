"""Quasi-Newton methods, which need only gradients."""

import math
import warnings
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ..backends.base import Array
from .base import Loss, Step, check_count


class _Move(NamedTuple):
    """A step of `length` times the direction: s in position, y in gradient."""

    theta: Array
    loss: float
    length: float
    s: Array
    y: Array


def _search(loss: Loss, theta: Array, value: float, gradient: Array, along: Array) -> _Move | None:
    """A step that meets the strong Wolfe conditions, if one can be found."""
    from scipy.optimize import line_search

    slope = float(gradient @ along)
    if not slope < 0:
        return None

    @cache
    def probe(length: float) -> tuple[Array, float, Array]:
        point = theta + length * along
        return point, *loss.loss_and_grad(point)

    def height(length: np.ndarray) -> float:
        found = probe(float(length[0]))[1]
        return found if math.isfinite(found) else abs(value) * 1e3 - slope

    def tilt(length: np.ndarray) -> np.ndarray:
        return np.array([float(probe(float(length[0]))[2] @ along)])

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        start = np.zeros(1), np.ones(1), np.array([slope]), value
        length = line_search(height, tilt, *start, maxiter=30)[0]
    if length is None:
        return None
    point, lower, new_gradient = probe(float(length))
    move = _Move(point, lower, float(length), point - theta, new_gradient - gradient)
    return move if lower < value and float(move.s @ move.y) > 0 else None


def _downhill(gradient: Array) -> Array:
    """The first direction: steepest descent, at most 1 long."""
    return gradient * (-1 / max(1.0, math.sqrt(float(gradient @ gradient))))


Pairs = tuple[tuple[Array, Array], ...]


@dataclass(frozen=True)
class LBFGS:
    """Limited-memory BFGS, which keeps the last `memory` steps. It suits any size of network.

    >>> LBFGS(memory=20)
    LBFGS(memory=20)
    """

    memory: int = 50

    def __post_init__(self) -> None:
        check_count("memory", self.memory, 1)

    def init(self, theta: Array) -> Pairs:
        return ()

    def step(self, loss: Loss, theta: Array, state: Pairs) -> Step:
        value, gradient = loss.loss_and_grad(theta)
        along = self._direction(gradient, state) if state else _downhill(gradient)
        move = _search(loss, theta, value, gradient, along)
        if move is None:
            return self.step(loss, theta, ()) if state else Step(theta, value, state)
        # Scaled so that s · y = 1, a pair needs no further numbers.
        scale = float(move.s @ move.y) ** -0.5
        return Step(
            move.theta, move.loss, (*state, (scale * move.s, scale * move.y))[-self.memory :]
        )

    @staticmethod
    def _direction(gradient: Array, pairs: Pairs) -> Array:
        q, shares = -gradient, []
        for s, y in reversed(pairs):
            shares.append(s @ q)
            q -= shares[-1] * y
        q /= pairs[-1][1] @ pairs[-1][1]
        for (s, y), share in zip(pairs, reversed(shares), strict=True):
            q += (share - y @ q) * s
        return q


@dataclass(frozen=True)
class SSBroyden:
    """The self-scaled Broyden method of Al-Baali. It keeps a dense inverse Hessian.

    On networks of a few thousand weights it gets several more digits than L-BFGS.

    >>> SSBroyden()
    SSBroyden()
    """

    def init(self, theta: Array) -> Array | None:
        return None

    def step(self, loss: Loss, theta: Array, state: Array | None) -> Step:
        value, gradient = loss.loss_and_grad(theta)
        along = _downhill(gradient) if state is None else -(state @ gradient)
        move = _search(loss, theta, value, gradient, along)
        if move is None:
            return Step(theta, value, None) if state is None else self.step(loss, theta, None)
        sy = float(move.s @ move.y)
        if state is None:
            return Step(move.theta, move.loss, np.diag(theta * 0 + sy / float(move.y @ move.y)))
        hy = state @ move.y
        yhy = float(move.y @ hy)
        if not yhy > 0:
            return Step(move.theta, move.loss, None)
        b = -move.length * float(move.s @ gradient) / sy
        phi, tau = _broyden_parameters(b, yhy / sy, len(theta))
        v = move.s / sy - hy / yhy
        left = np.stack([hy * (-1 / (tau * yhy)), v * (phi * yhy / tau), move.s / sy], 1)
        inverse = left @ np.stack([hy, v, move.s])
        inverse += state / tau
        return Step(move.theta, move.loss, inverse)


def _broyden_parameters(b: float, h: float, size: int) -> tuple[float, float]:
    """The member φ of Broyden's family and the scale τ, from b = sᵀBs / sᵀy and h = yᵀHy / sᵀy."""
    a = b * h - 1
    if a < 1e-12:
        return 1.0, min(1.0, 1 / b)
    lowest = min(1.0, h * (1 - math.sqrt(a / (1 + a))))
    theta = max((lowest - 1) / a, min(1 / lowest, (1 - b) / b))
    sigma = 1 + a * theta
    ratio, root = min(1.0, 1 / b), sigma ** (1 / (1 - max(size, 2)))
    tau = ratio * min(root, 1 / theta) if theta > 0 else min(ratio * root, sigma)
    return (1 - theta) / sigma, tau
