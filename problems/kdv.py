"""The Korteweg-de Vries equation: a cosine breaks up into solitons."""

import numpy as np

import pinnate as pn
from pinnate.problems.references import kdv

domain = pn.Box(x=(-1, 1), periodic="x") * pn.Time(t=(0, 1))
x, t = domain.coords
u = pn.Field("u", x, t)

problem = pn.Problem(
    domain,
    [
        pn.Eq(u.d(t) + u * u.d(x) + 0.0025 * u.d(x, x, x), 0),
        pn.Eq(u, np.cos(np.pi * x), on=domain.initial),
    ],
    exact={u: kdv.u},
    name="kdv",
)
