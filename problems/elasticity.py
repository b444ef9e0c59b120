"""A quarter of a plate with a hole, under tension: plane stress, in pascals and metres."""

import numpy as np

import pinnate as pn

radius, side, tension, young, poisson = 0.01, 0.04, 1e7, 2e11, 0.3
domain = pn.Box(x=(0, side), y=(0, side)) - pn.Ball(x=0, y=0, radius=radius, name="hole")
x, y = domain.coords
u, v = pn.Field("u", x, y), pn.Field("v", x, y)
displacement = pn.vector(u, v)

shear = young / (2 * (1 + poisson))
strain = (pn.grad(displacement) + pn.grad(displacement).T) / 2
stress = 2 * shear * (strain + poisson / (1 - poisson) * np.trace(strain) * np.eye(2))
traction = stress @ pn.normal

# Kirsch's displacements for an infinite plate, which also hold the two outer edges.
r, angle = np.hypot(x, y) / radius, np.arctan2(y, x)
kappa, unit = (3 - poisson) / (1 + poisson), tension * radius / (8 * shear)
triple = 2 / r - 2 / r**3
kirsch = {
    u: unit * ((kappa + 1) * (r + 2 / r) * np.cos(angle) + triple * np.cos(3 * angle)),
    v: unit
    * (((kappa - 3) * r + (1 - kappa) * 2 / r) * np.sin(angle) + triple * np.sin(3 * angle)),
}
outer = domain.at(x=side) | domain.at(y=side)

problem = pn.Problem(
    domain,
    [
        pn.Eq(pn.div(stress), 0, name="equilibrium"),
        pn.Eq(traction, 0, on=domain.boundary["hole"], name="free hole"),
        pn.Eq(pn.vector(u, traction[1]), 0, on=domain.at(x=0), name="symmetry in x"),
        pn.Eq(pn.vector(traction[0], v), 0, on=domain.at(y=0), name="symmetry in y"),
        pn.Eq(displacement, pn.vector(kirsch[u], kirsch[v]), on=outer, name="far field"),
    ],
    exact=kirsch,
    name="elasticity",
)
