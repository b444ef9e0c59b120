"""u_t + u u_x = (0.01/π) u_xx on [-1, 1], with u = -sin πx at t = 0 and zero ends."""

import numpy as np
from numpy.typing import ArrayLike

from ._points import at_points

__all__ = ["u"]

_NU = 0.01 / np.pi


def u(*, x: ArrayLike, t: ArrayLike) -> np.ndarray:
    """The solution at points `x` and times 0 ≤ `t` ≤ 10, exact to rounding.

    >>> print(f"{u(x=0.5, t=0.0):.6f}")
    -1.000000
    """
    return at_points(_cole_hopf, (x, -1, 1), (t, 0, 10))


def _cole_hopf(x: np.ndarray, t: np.ndarray, nodes: int = 321) -> np.ndarray:
    # u is the mean of -sin πy, y = x - sqrt(4νt) z, under the weight exp(-z² - cos(πy) / 2πν).
    # Beyond |z| = 12 the weight is below rounding, so the trapezoid rule converges geometrically.
    z = np.linspace(-12, 12, nodes)
    y = x[:, None] - np.sqrt(4 * _NU * t)[:, None] * z
    weight = np.exp(-(z**2) - np.cos(np.pi * y) / (2 * np.pi * _NU))
    return -(np.sin(np.pi * y) * weight).sum(axis=1) / weight.sum(axis=1)
