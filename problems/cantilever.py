"""A slender steel cantilever in plane stress, clamped at one end and sheared at the other."""

import numpy as np

import pinnate as pn

length, half, shear, young, poisson = 0.2, 0.005, 1e6, 210e9, 0.3
domain = pn.Box(x=(0, length), y=(-half, half))
x, y = domain.coords
u = pn.vector(pn.Field("ux", x, y), pn.Field("uy", x, y))
strain = (pn.grad(u) + pn.grad(u).T) / 2
stress = young / (1 + poisson) * (strain + poisson / (1 - poisson) * np.trace(strain) * np.eye(2))
traction, root, tip = stress @ pn.normal, domain.at(x=0), domain.at(x=length)

problem = pn.Problem(
    domain,
    [
        pn.Eq(pn.div(stress), 0, name="equilibrium"),
        pn.Eq(u, 0, on=root, name="clamp"),
        pn.Eq(traction, pn.vector(0, -1.5 * shear * (1 - (y / half) ** 2)), on=tip, name="load"),
        pn.Eq(traction, 0, on=domain.boundary - root - tip, name="free edges"),
    ],
    name="cantilever",
)

# The deflection is by finite elements. Far from the ends, beam theory gives the stress exactly.
reference = {"deflection": 1.52549e-3, "stress at mid-span": 60e6}


def results(solution: pn.Solution) -> dict[str, float]:
    return {
        "deflection": -float(solution(u[1], x=length, y=0)),
        "stress at mid-span": float(solution(stress[0, 0], x=length / 2, y=half)),
    }
