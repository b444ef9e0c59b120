"""u_t + u u_x + 0.0025 u_xxx = 0, periodic on [-1, 1], with u = cos πx at t = 0."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ._points import at_points
from ._spectral import Evolution, Interpolant

__all__ = ["u"]

_EQUATION = Evolution(
    low=-1,
    high=1,
    duration=1,
    initial=lambda x: np.cos(np.pi * x),
    linear=lambda k: 0.0025j * k**3,
    nonlinear=lambda u: -0.5 * u * u,
    order=1,
)


def u(*, x: ArrayLike, t: ArrayLike) -> np.ndarray:
    """The solution at points `x` and times 0 ≤ `t` ≤ 1, to a relative L2 error below 1e-9.

    >>> print(f"{u(x=0.0, t=0.0):.6f}")
    1.000000
    """
    return at_points(_solve(), (x, -1, 1), (t, 0, 1))


@cache
def _solve(points: int = 512, snapshots: int = 500) -> Interpolant:
    return _EQUATION.solve(points, snapshots, substeps=10)
