"""A Fourier method for u_t = L u + N(u) on a periodic interval, with dense output."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Map = Callable[[np.ndarray], np.ndarray]
Interpolant = Callable[[np.ndarray, np.ndarray], np.ndarray]

_DEGREE = 9  # of the spline through the snapshots
_OVERLAP = 32  # grid points repeated past each end, which make the spline periodic to rounding


@dataclass(frozen=True)
class Evolution:
    """The equation u_t = L u + ∂ₓⁿ f(u) on [`low`, `high`], for 0 ≤ t ≤ `duration`.

    `linear` gives L at each wavenumber, `nonlinear` is f, and `order` is n.

    Initial data whose slopes differ at the two ends have a kink, which no grid resolves. On an
    interval centred on 0, `kink` is the a for which initial(x) - a x² has none. The Fourier
    coefficients of a x² are taken exactly, and `solve` leaves out exp(t L) a x², for the caller to
    add without truncation.
    """

    low: float
    high: float
    duration: float
    initial: Map
    linear: Map
    nonlinear: Map
    order: int = 0
    kink: float = 0.0

    def solve(self, points: int, snapshots: int, substeps: int) -> Interpolant:
        """A function of (x, t), from a grid of `points` and `snapshots` * `substeps` steps."""
        from scipy import fft

        x = np.linspace(self.low, self.high, points, endpoint=False)
        smooth = self.initial(x) - self.kink * x**2
        if np.iscomplexobj(smooth):
            forward, backward, frequencies = fft.fft, fft.ifft, fft.fftfreq
        else:
            forward, backward, frequencies = fft.rfft, fft.irfft, fft.rfftfreq
        k = 2 * np.pi * frequencies(points, (self.high - self.low) / points)
        linear, derivative = self.linear(k), (1j * k) ** self.order
        parabola = points * self.kink * np.r_[self.high**2 / 3, 2 / k[1:] ** 2]

        times = np.linspace(0, self.duration, snapshots + 1)
        step = _stepper(
            linear, lambda v: derivative * forward(self.nonlinear(backward(v))), times[1] / substeps
        )
        v = forward(smooth) + parabola
        values = [smooth]
        for t in times[1:]:
            for _ in range(substeps):
                v = step(v)
            values.append(backward(v - np.exp(t * linear) * parabola))
        return _spline(x, times, np.array(values))


def _stepper(linear: np.ndarray, nonlinear: Map, h: float) -> Map:
    """One step of the fourth-order exponential Runge-Kutta method of Cox and Matthews."""
    # The weights cancel badly near hL = 0, so each is taken as its mean over a circle around hL.
    z = h * linear + np.exp(2j * np.pi * (np.arange(32)[:, None] + 0.5) / 32)
    midway = h * np.mean((np.exp(z / 2) - 1) / z, axis=0)
    first = h * np.mean((np.exp(z) * (4 - 3 * z + z**2) - 4 - z) / z**3, axis=0)
    middle = 2 * h * np.mean((np.exp(z) * (z - 2) + 2 + z) / z**3, axis=0)
    last = h * np.mean((np.exp(z) * (4 - z) - 4 - 3 * z - z**2) / z**3, axis=0)
    half, whole = np.exp(h * linear / 2), np.exp(h * linear)

    def step(v: np.ndarray) -> np.ndarray:
        free, n1 = half * v, nonlinear(v)
        a = free + midway * n1
        n2 = nonlinear(a)
        n3 = nonlinear(free + midway * n2)
        n4 = nonlinear(half * a + midway * (2 * n3 - n1))
        return whole * v + first * n1 + middle * (n2 + n3) + last * n4

    return step


def _spline(grid: np.ndarray, times: np.ndarray, values: np.ndarray) -> Interpolant:
    """The tensor spline through values[time, grid point], periodic in space."""
    from scipy.interpolate import NdBSpline, make_interp_spline

    index = np.arange(-_OVERLAP, len(grid) + _OVERLAP)
    wide = grid[0] + index * (grid[-1] - grid[0]) / (len(grid) - 1)
    in_time = make_interp_spline(times, values.take(index, axis=1, mode="wrap"), _DEGREE)
    in_space = make_interp_spline(wide, in_time.c.T, _DEGREE)
    spline = NdBSpline((in_space.t, in_time.t), in_space.c, _DEGREE)
    return lambda x, t: spline(np.stack([x, t], axis=-1))
