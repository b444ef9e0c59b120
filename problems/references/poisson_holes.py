"""Δu = 0 on [-½, ½]² less four discs of radius 0.1 at (±0.3, ±0.3).

u is 1 on the square and 0 on the discs.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ._points import SLACK, at_points

__all__ = ["u"]

_CENTRE, _RADIUS = 0.3 + 0.3j, 0.1
# u continues across the sides by reflection, so its nearest singularities are in a disc and in the
# disc's mirror images.
_POLES = np.array([_CENTRE, 0.7 + 0.3j, 0.3 + 0.7j, 0.7 + 0.7j])


def u(*, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The solution at points (`x`, `y`), with an error below 1e-12 everywhere.

    >>> print(f"{u(x=0.5, y=0.1):.6f}")
    1.000000
    """
    return at_points(_solve(), (x, -0.5, 0.5), (y, -0.5, 0.5))


@cache
def _solve(terms: int = 24) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Fit a harmonic series to the boundary values. Its error is largest on the boundary."""
    s = np.linspace(0, 1, 20 * terms)
    side = 0.5 + 1j * (s - 0.5)
    circle = _CENTRE + _RADIUS * np.exp(2j * np.pi * s)
    values = np.r_[np.ones(len(side)), np.zeros(len(circle))]
    coefficients = np.linalg.lstsq(_harmonics(np.r_[side, circle], terms), values, rcond=1e-15)[0]

    def series(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        z = abs(x) + 1j * abs(y)
        solid = abs(z - _CENTRE) >= _RADIUS - SLACK
        result = np.full(len(z), np.nan)
        result[solid] = _harmonics(z[solid], terms) @ coefficients
        return result

    return series


def _harmonics(z: np.ndarray, terms: int) -> np.ndarray:
    """Columns of logarithms, powers and poles in z⁴, which has the square's rotational symmetry."""
    offsets = z[:, None] ** 4 - _POLES**4
    bases = [4 * z**4, *(3 * _RADIUS * abs(_POLES) ** 3 / offsets).T]
    powers = np.hstack([np.vander(base, terms) for base in bases])
    return np.hstack([np.log(abs(offsets)), powers.real, powers.imag])
