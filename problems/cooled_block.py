"""A chip gives 100 W to an aluminium block, which water cools through a bore: three dimensions."""

import pinnate as pn

conductivity, transfer, water, power = 167, 5000, 293.15, 100
bore = pn.Ball(x=0.02, z=0.01, radius=0.005, name="bore") * pn.Box(y=(0, 0.04))
domain = pn.Box(x=(0, 0.04), y=(0, 0.04), z=(0, 0.02)) - bore
x, y, z = domain.coords
T, wall = pn.Field("T", x, y, z), domain.boundary["bore"]
chip = domain.at(z=0.02).where((abs(x - 0.02) < 0.01) & (abs(y - 0.02) < 0.01))
inflow = conductivity * pn.dn(T)

problem = pn.Problem(
    domain,
    [
        pn.Eq(pn.laplacian(T), 0, name="conduction"),
        pn.Eq(inflow, transfer * (water - T), on=wall, name="cooling"),
        pn.Eq(inflow, power / 0.02**2, on=chip, name="chip"),
        pn.Eq(inflow, 0, on=domain.boundary - wall - chip, name="insulation"),
    ],
    name="cooled_block",
)

# The rise is by finite elements. All the power must leave with the water.
reference = {"peak rise": 27.82, "power to the water": power}


def results(solution: pn.Solution) -> dict[str, float]:
    return {
        "peak rise": float(solution(T, x=0.02, y=0.02, z=0.02)) - water,
        "power to the water": float(solution(pn.integral(transfer * (T - water), over=wall))),
    }
