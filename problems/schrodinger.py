"""The nonlinear Schrödinger equation: a pulse focuses and spreads again."""

import numpy as np

import pinnate as pn
from pinnate.problems.references import schrodinger

domain = pn.Box(x=(-5, 5), periodic="x") * pn.Time(t=(0, np.pi / 2))
x, t = domain.coords
h = pn.Field("h", x, t, complex=True)

problem = pn.Problem(
    domain,
    [
        pn.Eq(1j * h.d(t) + h.d(x, x) / 2 + abs(h) ** 2 * h, 0),
        pn.Eq(h, 2 / np.cosh(x), on=domain.initial),
    ],
    exact={h: schrodinger.h},
    name="schrodinger",
    # The start has a kink where the ends meet. Short windows keep more of the waves that it sheds.
)
