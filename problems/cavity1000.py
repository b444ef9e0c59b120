"""The lid-driven cavity at Reynolds number 1000, with a uniform lid."""

import pinnate as pn
from pinnate.problems.references import cavity1000

domain = pn.Box(x=(0, 1), y=(0, 1))
x, y = domain.coords
u, v, p = (pn.Field(name, x, y) for name in "uvp")
velocity = pn.vector(u, v)
lid = domain.boundary.at(y=1)

problem = pn.Problem(
    domain,
    [
        pn.Eq(
            pn.advect(velocity, velocity) + pn.grad(p),
            pn.laplacian(velocity) / 1000,
            name="momentum",
        ),
        pn.Eq(pn.div(velocity), 0, name="continuity"),
        pn.Eq(velocity, pn.vector(1, 0), on=lid, name="lid"),
        pn.Eq(velocity, 0, on=domain.boundary - lid, name="walls"),
        pn.Eq(p, 0, on=domain.at(x=0, y=0), name="pressure level"),
    ],
    exact={u: cavity1000.u, v: cavity1000.v},
    name="cavity1000",
)
