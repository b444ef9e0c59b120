"""Fast convection: a sine wave goes round a periodic domain more than six times."""

import numpy as np

import pinnate as pn

domain = pn.Box(x=(0, 2 * np.pi), periodic="x") * pn.Time(t=(0, 1))
x, t = domain.coords
u = pn.Field("u", x, t)
speed = 40

problem = pn.Problem(
    domain,
    [
        pn.Eq(u.d(t) + speed * u.d(x), 0),
        pn.Eq(u, np.sin(x), on=domain.initial),
    ],
    exact={u: np.sin(x - speed * t)},
    name="convection",
)
