"""Burgers' equation: a sine wave steepens into a thin viscous shock."""

import numpy as np

import pinnate as pn
from pinnate.problems.references import burgers

domain = pn.Box(x=(-1, 1)) * pn.Time(t=(0, 1))
x, t = domain.coords
u = pn.Field("u", x, t)

problem = pn.Problem(
    domain,
    [
        pn.Eq(u.d(t) + u * u.d(x), 0.01 / np.pi * u.d(x, x)),
        pn.Eq(u, -np.sin(np.pi * x), on=domain.initial),
        pn.Eq(u, 0, on=domain.boundary),
    ],
    exact={u: burgers.u},
    name="burgers",
)
