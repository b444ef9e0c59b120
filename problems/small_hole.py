"""A steel plate under tension, with a hole of a hundredth of its width: the peak stress."""

import numpy as np

import pinnate as pn

radius, side, tension, young, poisson = 0.001, 0.1, 100e6, 210e9, 0.3
domain = pn.Box(x=(0, side), y=(0, side)) - pn.Ball(x=0, y=0, radius=radius)
x, y = domain.coords
u = pn.vector(pn.Field("ux", x, y), pn.Field("uy", x, y))
strain = (pn.grad(u) + pn.grad(u).T) / 2
stress = young / (1 + poisson) * (strain + poisson / (1 - poisson) * np.trace(strain) * np.eye(2))
traction, mirrors, end = stress @ pn.normal, domain.at(x=0) | domain.at(y=0), domain.at(x=side)

problem = pn.Problem(
    domain,
    [
        pn.Eq(pn.div(stress), 0, name="equilibrium"),
        pn.Eq(u @ pn.normal, 0, on=mirrors, name="symmetry"),
        pn.Eq(np.cross(pn.normal, traction), 0, on=mirrors, name="no shear"),
        pn.Eq(traction, [tension, 0], on=end, name="load"),
        pn.Eq(traction, 0, on=domain.boundary - mirrors - end, name="free edges"),
    ],
    name="small_hole",
)

# By finite elements. In an infinite plate it would be three times the tension.
reference = {"peak stress": 300.08e6}


def results(solution: pn.Solution) -> dict[str, float]:
    return {"peak stress": float(solution(stress[0, 0], x=0, y=radius))}
