"""The Kuramoto-Sivashinsky equation, on its way into chaos."""

import numpy as np

import pinnate as pn
from pinnate.problems.references import kuramoto_sivashinsky

domain = pn.Box(x=(0, 2 * np.pi), periodic="x") * pn.Time(t=(0, 1))
x, t = domain.coords
u = pn.Field("u", x, t)
a, b, c = 100 / 16, 100 / 16**2, 100 / 16**4

problem = pn.Problem(
    domain,
    [
        pn.Eq(u.d(t) + a * u * u.d(x) + b * u.d(x, x) + c * u.d(x, x, x, x), 0),
        pn.Eq(u, np.cos(x) * (1 + np.sin(x)), on=domain.initial),
    ],
    exact={u: kuramoto_sivashinsky.u},
    name="kuramoto_sivashinsky",
)
