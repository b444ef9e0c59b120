"""The six workloads. Each residual is written once, for pinnate and its peers alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Workload:
    """A tanh network on [-1, 1] in every coordinate, of which the last is time if `timed`.

    `residuals(xp, x, u)` takes an array module, the coordinates and the fields. A field has a
    `value`, `slope(axis)`, a `laplacian` over space, and a `fourth` derivative if `order` is 4.
    `channels` is the fewest values and derivatives that must cross the network.
    """

    title: str
    widths: tuple[int, ...]
    points: int
    residuals: Callable
    channels: int
    timed: bool = False
    order: int = 2
    fourier_features: int = 0

    @property
    def space(self):
        return range(self.widths[0] - self.timed)

    @property
    def network(self):
        n_in, *hidden, n_out = self.widths
        return f"{'gated ' * bool(self.fourier_features)}{n_in}-{hidden[0]}x{len(hidden)}-{n_out}"

    @property
    def flops(self):
        """Those of the matrix products of one step: forward, backward, and for the weights."""
        products = 3 * sum(m * n for m, n in pairwise(self.widths[1:]))
        # Three layers read the Fourier features, which need no gradient themselves.
        products += 2 * 3 * 2 * self.fourier_features * self.widths[1]
        return 2 * products * self.channels * self.points


def burgers(xp, x, fields):
    (u,) = fields
    return [u.slope(1) + u.value * u.slope(0) - 0.01 / math.pi * u.laplacian]


def poisson(xp, x, fields):
    (u,) = fields
    return [u.laplacian + math.pi**2 * sum(xp.sin(math.pi * xi) for xi in x)]


def navier_stokes(xp, x, fields):
    u, v, p = fields
    momentum = [
        u.value * w.slope(0) + v.value * w.slope(1) + p.slope(i) - w.laplacian / 40
        for i, w in enumerate((u, v))
    ]
    return [*momentum, u.slope(0) + v.slope(1)]


def kuramoto_sivashinsky(xp, x, fields):
    (u,) = fields
    return [u.slope(1) + 6.25 * u.value * u.slope(0) + 0.39 * u.laplacian + 0.0015 * u.fourth]


def allen_cahn(xp, x, fields):
    (u,) = fields
    return [u.slope(1) - 1e-4 * u.laplacian + 5 * u.value**3 - 5 * u.value]


WORKLOADS = {
    "burgers": Workload("Burgers", (2, 20, 20, 20, 1), 2540, burgers, 3, timed=True),
    "poisson": Workload("Poisson 2-D", (2, *[64] * 4, 1), 4096, poisson, 4),
    "navier-stokes": Workload("Navier-Stokes", (2, *[50] * 4, 3), 2600, navier_stokes, 4),
    "kuramoto": Workload(
        "Kuramoto-Sivashinsky", (2, *[64] * 3, 1), 2048, kuramoto_sivashinsky, 6, True, order=4
    ),
    "poisson10": Workload("Poisson 10-D", (10, *[64] * 3, 1), 1024, poisson, 12),
    "allen-cahn": Workload(
        "Allen-Cahn", (2, *[128] * 4, 1), 4096, allen_cahn, 3, True, fourier_features=64
    ),
}
