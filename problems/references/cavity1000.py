"""Steady Navier-Stokes flow in the unit square, with ν = 0.001 and the lid moving at speed 1.

This is the benchmark of Botella and Peyret (1998), whose centre-line tables it matches to 5e-5. The
velocity jumps in the two upper corners, where these functions give the wall's.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ._cavity import Corner, Flow
from ._points import at_points

__all__ = ["u", "v"]


def u(*, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The horizontal velocity at points (`x`, `y`), to a relative L2 error below 1e-3.

    >>> print(f"{u(x=0.5, y=0.5):.4f}")
    -0.0621
    """
    return at_points(_solve().u, (x, 0, 1), (y, 0, 1))


def v(*, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The vertical velocity at points (`x`, `y`), as accurate as `u`.

    >>> print(f"{v(x=0.5, y=0.5):.4f}")
    0.0258
    """
    return at_points(_solve().v, (x, 0, 1), (y, 0, 1))


@cache
def _solve(modes: int = 48) -> Flow:
    return Flow(_uniform_lid, [(0.01, 16), (0.004, 20), (0.002, 24), (0.001, 28), (0.001, modes)])


def _uniform_lid(x: np.ndarray, d: np.ndarray) -> Corner:
    """Taylor's scraping flow: the biharmonic ψ that has -ψ_d = 1 at d = 0, and no slip at x = 0."""
    right = np.pi / 2
    angle, square, blend = np.arctan2(d, x), x**2 + d**2, x + right * d
    scale = 1 / (right**2 - 1)
    return Corner(
        psi=scale * (angle * blend - right**2 * d),
        psi_x=scale * (angle - blend * d / square),
        psi_d=scale * (right * (angle - right) + blend * x / square),
        laplacian=2 * scale * (right * x - d) / square,
    )
