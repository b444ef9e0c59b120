"""The wave equation: a string with fixed ends, released from rest in two modes."""

import numpy as np

import pinnate as pn

domain = pn.Box(x=(0, 1)) * pn.Time(t=(0, 1))
x, t = domain.coords
u = pn.Field("u", x, t)
slow, fast = np.sin(np.pi * x), np.sin(4 * np.pi * x) / 2

problem = pn.Problem(
    domain,
    [
        pn.Eq(u.d(t, t), 4 * u.d(x, x)),
        pn.Eq(u, slow + fast, on=domain.initial),
        pn.Eq(u.d(t), 0, on=domain.initial),
        pn.Eq(u, 0, on=domain.boundary),
    ],
    exact={u: slow * np.cos(2 * np.pi * t) + fast * np.cos(8 * np.pi * t)},
    name="wave",
)
