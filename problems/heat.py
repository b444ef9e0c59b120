"""The heat equation: two sine modes decay in a rod with cold ends."""

import numpy as np

import pinnate as pn

domain = pn.Box(x=(0, 1)) * pn.Time(t=(0, 1))
x, t = domain.coords
u = pn.Field("u", x, t)
alpha = 0.1
decay = sum(np.exp(-alpha * k**2 * t) * np.sin(k * x) for k in (np.pi, 3 * np.pi))

problem = pn.Problem(
    domain,
    [
        pn.Eq(u.d(t), alpha * u.d(x, x)),
        pn.Eq(u, np.sin(np.pi * x) + np.sin(3 * np.pi * x), on=domain.initial),
        pn.Eq(u, 0, on=domain.boundary),
    ],
    exact={u: decay},
    name="heat",
)
