"""Steady flow past a cylinder in a channel at Reynolds number 20: drag, lift and pressure drop."""

import pinnate as pn

viscosity, height, length = 1e-3, 0.41, 2.2
domain = pn.Box(x=(0, length), y=(0, height)) - pn.Ball(x=0.2, y=0.2, radius=0.05, name="cylinder")
x, y = domain.coords
u, v, p = (pn.Field(name, x, y) for name in "uvp")
velocity, inlet, outlet = pn.vector(u, v), domain.at(x=0), domain.at(x=length)
traction = viscosity * pn.dn(velocity) - p * pn.normal

problem = pn.Problem(
    domain,
    [
        pn.Eq(
            pn.advect(velocity, velocity) + pn.grad(p),
            viscosity * pn.laplacian(velocity),
            name="momentum",
        ),
        pn.Eq(pn.div(velocity), 0, name="continuity"),
        pn.Eq(velocity, pn.vector(1.2 * y * (height - y) / height**2, 0), on=inlet, name="inflow"),
        pn.Eq(traction, 0, on=outlet, name="outflow"),
        pn.Eq(velocity, 0, on=domain.boundary - inlet - outlet, name="walls"),
    ],
    name="cylinder",
)

# The published values for case 2D-1 of the Schäfer-Turek benchmark.
reference = {"drag": 5.57953523384, "lift": 0.010618948146, "pressure drop": 0.11752016697}


def results(solution: pn.Solution) -> dict[str, float]:
    drag, lift = -500 * solution(pn.integral(traction, over=domain.boundary["cylinder"]))
    front, back = solution(p, x=[0.15, 0.25], y=0.2)
    return {"drag": drag, "lift": lift, "pressure drop": front - back}
