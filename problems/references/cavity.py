"""Steady Navier-Stokes flow in the unit square, with ν = 0.01 and the lid moving at 4x(1 - x)."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from ._cavity import Corner, Flow, corners, gauss
from ._points import at_points

__all__ = ["p", "u", "v"]

_NU = 0.01


def u(*, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The horizontal velocity at points (`x`, `y`), to a relative L2 error below 1e-7.

    >>> print(f"{u(x=0.5, y=1.0):.6f}")
    1.000000
    """
    return at_points(_solve().u, (x, 0, 1), (y, 0, 1))


def v(*, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The vertical velocity at points (`x`, `y`), as accurate as `u`.

    >>> print(f"{v(x=0.5, y=0.5):.4f}")
    0.0544
    """
    return at_points(_solve().v, (x, 0, 1), (y, 0, 1))


def p(*, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The pressure at points (`x`, `y`), with p(0, 0) = 0, to a relative L2 error below 1e-4.

    It grows without bound, like a logarithm, towards the two upper corners.

    >>> print(f"{p(x=0.5, y=0.5):.4f}")
    -0.0276
    """
    return at_points(_pressure(_solve()), (x, 0, 1), (y, 0, 1))


@cache
def _solve(modes: int = 48) -> Flow:
    return Flow(_parabolic_lid, [(_NU, 16), (_NU, modes)])


def _parabolic_lid(x: np.ndarray, d: np.ndarray) -> Corner:
    """The biharmonic ψ that has -ψ_d = 4x(1 - x) at d = 0, and no slip at x = 0."""
    angle = np.arctan2(d, x)
    return Corner(
        psi=np.pi * d**2 - 2 * x * d - 2 * (x**2 + d**2) * angle + 4 * x**2 * d,
        psi_x=8 * x * d - 4 * x * angle,
        psi_d=2 * np.pi * d - 4 * d * angle - 4 * x * (1 - x),
        laplacian=2 * np.pi - 8 * angle + 8 * d,
    )


def _corner_pressure(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The Stokes pressure of the two corner flows, kept finite in the corners themselves."""
    left, right = (np.maximum(np.hypot(s, 1 - y), np.finfo(float).eps) for s in (x, 1 - x))
    return 8 * _NU * (np.log(left / right) - 2 * x)


@cache
def _pressure(flow: Flow) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Solve ∇H = ν (w_y, -w_x) + Δψ ∇ψ for H = p + |u|²/2, by least squares.

    Here w = Δψ. The corner flows are taken out of w and p, so that polynomials fit the rest.
    """
    size = len(flow.coefficients)
    s, weights = gauss(2 * size)
    x, y = np.meshgrid(s, s, indexing="ij")
    psi_x, psi_y, laplacian = flow.derivatives(x.ravel(), y.ravel()).reshape(3, *x.shape)
    w = laplacian - sum(corner.laplacian for corner in corners(flow.lid, x, y))
    value, slope = _legendre(s, size), _legendre(s, size, 1)
    test, test_slope = weights * value.T, weights * slope.T
    derivative = slope @ test
    head_x = _NU * w @ derivative.T + laplacian * psi_x
    head_y = -_NU * derivative @ w + laplacian * psi_y
    load = test_slope @ head_x @ test.T + test @ head_y @ test_slope.T
    # The normal equations are K H + H K = load, which the eigenvectors of K make diagonal.
    rates, shapes = np.linalg.eigh(test_slope @ slope)
    rates = rates[:, None] + rates
    rates[0, 0] = np.inf  # the constant is free
    head = shapes @ (shapes.T @ load @ shapes / rates) @ shapes.T

    def pressure(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        x, y = np.r_[0, x], np.r_[0, y]
        psi_x, psi_y, _ = flow.derivatives(x, y)
        p = np.sum(_legendre(x, size) @ head * _legendre(y, size), axis=1)
        p += _corner_pressure(x, y) - (psi_x**2 + psi_y**2) / 2
        return p[1:] - p[0]

    return pressure


def _legendre(s: np.ndarray, size: int, order: int = 0) -> np.ndarray:
    """A derivative of the first `size` orthonormal polynomials on [0, 1], a column each."""
    series = legendre.legder(np.diag(np.sqrt(2 * np.arange(size) + 1)), order, scl=2)
    return legendre.legvander(2 * s - 1, size - 1 - order) @ series
