"""Poisson's equation as the least value of its energy: the Ritz method."""

import numpy as np

import pinnate as pn

domain = pn.Box(x=(0, 1), y=(0, 1))
x, y = domain.coords
u = pn.Field("u", x, y)
mode = np.sin(np.pi * x) * np.sin(np.pi * y)
source = 2 * np.pi**2 * mode

problem = pn.Problem(
    domain,
    [
        pn.Minimize(pn.integral(pn.grad(u) @ pn.grad(u) / 2 - source * u, over=domain)),
        pn.Eq(u, 0, on=domain.boundary),
    ],
    exact={u: mode},
    name="ritz_poisson",
)
