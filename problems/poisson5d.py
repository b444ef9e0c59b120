"""Poisson's equation on the unit cube in five dimensions."""

import numpy as np

import pinnate as pn

domain = pn.Box({f"x{i}": (0, 1) for i in range(1, 6)})
u = pn.Field("u", *domain.coords)
waves = sum(np.sin(np.pi * x / 2) for x in domain.coords)

problem = pn.Problem(
    domain,
    [
        pn.Eq(-pn.laplacian(u), np.pi**2 / 4 * waves),
        pn.Eq(u, waves, on=domain.boundary),
    ],
    exact={u: waves},
    name="poisson5d",
)
