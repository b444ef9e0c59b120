"""Kovasznay's flow behind a grid: steady Navier-Stokes at Reynolds number 40."""

import numpy as np

import pinnate as pn

domain = pn.Box(x=(-0.5, 1), y=(-0.5, 1.5))
x, y = domain.coords
u, v, p = (pn.Field(name, x, y) for name in "uvp")
velocity = pn.vector(u, v)

reynolds = 40
rate = reynolds / 2 - np.sqrt(reynolds**2 / 4 + 4 * np.pi**2)
wake = {
    u: 1 - np.exp(rate * x) * np.cos(2 * np.pi * y),
    v: rate / (2 * np.pi) * np.exp(rate * x) * np.sin(2 * np.pi * y),
    p: (1 - np.exp(2 * rate * x)) / 2,
}

problem = pn.Problem(
    domain,
    [
        pn.Eq(
            pn.advect(velocity, velocity) + pn.grad(p),
            pn.laplacian(velocity) / reynolds,
            name="momentum",
        ),
        pn.Eq(pn.div(velocity), 0, name="continuity"),
        pn.Eq(velocity, pn.vector(wake[u], wake[v]), on=domain.boundary, name="boundary"),
        pn.Eq(p, wake[p], on=domain.at(x=1), name="outlet"),
    ],
    exact=wake,
    name="kovasznay",
)
