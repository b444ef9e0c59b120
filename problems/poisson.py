"""Poisson's equation on the unit square, with a smooth source."""

import numpy as np

import pinnate as pn

domain = pn.Box(x=(0, 1), y=(0, 1))
x, y = domain.coords
u = pn.Field("u", x, y)
mode = np.sin(np.pi * x) * np.sin(np.pi * y)

problem = pn.Problem(
    domain,
    [
        pn.Eq(-pn.laplacian(u), 2 * np.pi**2 * mode),
        pn.Eq(u, 0, on=domain.boundary),
    ],
    exact={u: mode},
    name="poisson",
)
