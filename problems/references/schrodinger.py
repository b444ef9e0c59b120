"""i h_t + ½ h_xx + |h|² h = 0, periodic on [-5, 5], with h = 2 sech x at t = 0."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ._points import at_points
from ._spectral import Evolution, Interpolant

__all__ = ["h"]

# The kink sends out short waves that never decay, too fast for any time step. They feel only twice
# the mean of |h|², which is conserved, so that much moves into L, where it is integrated exactly.
_SHIFT = 2 * 0.8 * np.tanh(5)
_EQUATION = Evolution(
    low=-5,
    high=5,
    duration=np.pi / 2,
    initial=lambda x: 2 / np.cosh(x) + 0j,
    linear=lambda k: 1j * (_SHIFT - k**2 / 2),
    nonlinear=lambda h: 1j * (h.real**2 + h.imag**2 - _SHIFT) * h,
    kink=-np.tanh(5) / np.cosh(5) / 5,
)


def h(*, x: ArrayLike, t: ArrayLike) -> np.ndarray:
    """The solution at points `x` and times 0 ≤ `t` ≤ π/2, to a relative L2 error below 1e-6.

    >>> print(f"{abs(h(x=0.0, t=0.0)):.5f}")
    2.00000
    """
    return at_points(_solve(), (x, -5, 5), (t, 0, np.pi / 2))


@cache
def _solve(points: int = 512, snapshots: int = 2000) -> Interpolant:
    rest = _EQUATION.solve(points, snapshots, substeps=3)
    return lambda x, t: rest(x, t) + _EQUATION.kink * _dispersed_parabola(x, t, 4 * points)


def _dispersed_parabola(x: np.ndarray, t: np.ndarray, terms: int) -> np.ndarray:
    """exp(t L) x², from x² = 25/3 + Σ (4 / k²) cos k(x + 5) over k = nπ/5."""
    k = np.pi / 5
    # Recurrences give cos nk(x + 5) and exp(-i (nk)² t / 2) far faster than cos and exp would.
    turn, ratio = np.exp(1j * k * (x + 5)), np.exp(-0.5j * k**2 * t)
    wave, phase, growth = np.ones_like(turn), np.ones_like(turn), ratio**2
    total = np.full_like(turn, 25 / 3)
    for n in range(1, terms + 1):
        wave *= turn
        phase *= ratio
        ratio *= growth
        total += 4 / (n * k) ** 2 * wave.real * phase
    return np.exp(1j * _SHIFT * t) * total
