"""Laplace's equation in a warm square with four cold holes."""

import pinnate as pn
from pinnate.problems.references import poisson_holes

domain = pn.Box(x=(-0.5, 0.5), y=(-0.5, 0.5), name="square")
for cx in (-0.3, 0.3):
    for cy in (-0.3, 0.3):
        domain -= pn.Ball(x=cx, y=cy, radius=0.1, name="holes")
u = pn.Field("u", *domain.coords)

problem = pn.Problem(
    domain,
    [
        pn.Eq(pn.laplacian(u), 0),
        pn.Eq(u, 1, on=domain.boundary["square"]),
        pn.Eq(u, 0, on=domain.boundary["holes"]),
    ],
    exact={u: poisson_holes.u},
    name="poisson_holes",
)
