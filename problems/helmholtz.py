"""The Helmholtz equation, with a solution that oscillates faster in y than in x."""

import numpy as np

import pinnate as pn

domain = pn.Box(x=(-1, 1), y=(-1, 1))
x, y = domain.coords
u = pn.Field("u", x, y)
mode = np.sin(np.pi * x) * np.sin(4 * np.pi * y)

problem = pn.Problem(
    domain,
    [
        pn.Eq(pn.laplacian(u) + u, (1 - 17 * np.pi**2) * mode),
        pn.Eq(u, 0, on=domain.boundary),
    ],
    exact={u: mode},
    name="helmholtz",
)
