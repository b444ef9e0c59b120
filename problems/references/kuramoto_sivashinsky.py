"""u_t + (100/16) u u_x + (100/16²) u_xx + (100/16⁴) u_xxxx = 0, periodic on [0, 2π].

At t = 0, u = cos x (1 + sin x). The solution turns chaotic after t = 0.4 or so.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ._points import at_points
from ._spectral import Evolution, Interpolant

__all__ = ["u"]

_EQUATION = Evolution(
    low=0,
    high=2 * np.pi,
    duration=1,
    initial=lambda x: np.cos(x) * (1 + np.sin(x)),
    linear=lambda k: 100 * ((k / 16) ** 2 - (k / 16) ** 4),
    nonlinear=lambda u: -100 / 32 * u * u,
    order=1,
)


def u(*, x: ArrayLike, t: ArrayLike) -> np.ndarray:
    """The solution at points `x` and times 0 ≤ `t` ≤ 1, to a relative L2 error below 1e-6.

    >>> print(f"{u(x=0.0, t=0.0):.6f}")
    1.000000
    """
    return at_points(_solve(), (x, 0, 2 * np.pi), (t, 0, 1))


@cache
def _solve(points: int = 512, snapshots: int = 500) -> Interpolant:
    return _EQUATION.solve(points, snapshots, substeps=20)
