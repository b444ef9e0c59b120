"""The Allen-Cahn equation: two phases separate, with thin fronts between them."""

import numpy as np

import pinnate as pn
from pinnate.problems.references import allen_cahn

domain = pn.Box(x=(-1, 1), periodic="x") * pn.Time(t=(0, 1))
x, t = domain.coords
u = pn.Field("u", x, t)

problem = pn.Problem(
    domain,
    [
        pn.Eq(u.d(t), 1e-4 * u.d(x, x) + 5 * u - 5 * u**3),
        pn.Eq(u, x**2 * np.cos(np.pi * x), on=domain.initial),
    ],
    exact={u: allen_cahn.u},
    name="allen_cahn",
)
