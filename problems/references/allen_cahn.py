"""u_t = 1e-4 u_xx + 5u - 5u³, periodic on [-1, 1], with u = x² cos πx at t = 0."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ._points import at_points
from ._spectral import Evolution, Interpolant

__all__ = ["u"]

_DIFFUSIVITY = 1e-4
_EQUATION = Evolution(
    low=-1,
    high=1,
    duration=1,
    initial=lambda x: x**2 * np.cos(np.pi * x),
    linear=lambda k: -_DIFFUSIVITY * k**2,
    nonlinear=lambda u: 5 * u * (1 - u * u),
    kink=-1,
)


def u(*, x: ArrayLike, t: ArrayLike) -> np.ndarray:
    """The solution at points `x` and times 0 ≤ `t` ≤ 1, to a relative L2 error below 1e-8.

    >>> print(f"{u(x=1.0, t=0.0):.6f}")
    -1.000000
    """
    return at_points(_solve(), (x, -1, 1), (t, 0, 1))


@cache
def _solve(points: int = 2048, snapshots: int = 500) -> Interpolant:
    rest = _EQUATION.solve(points, snapshots, substeps=2)
    return lambda x, t: rest(x, t) + _EQUATION.kink * _diffused_parabola(x, t)


def _diffused_parabola(x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """exp(t L) x². Near an end the periodic x² is x² - 4 max(|x| - 1, 0), and the ramp diffuses."""
    from scipy.special import erfc

    width = np.sqrt(_DIFFUSIVITY * t)
    z = (1 - abs(x)) / np.maximum(2 * width, 1e-100)
    ramp = width * (np.exp(-(z**2)) / np.sqrt(np.pi) - z * erfc(z))
    return x**2 + 2 * width**2 - 4 * ramp
