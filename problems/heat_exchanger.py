"""A cold plate warms up around 17 pipes. It is Heat2d-CG of PINNacle (Hao et al., 2023)."""

import pinnate as pn

large = [(x, y) for x in (-4, 4) for y in (-9, -3, 3, 9)] + [(0, -6), (0, 0), (0, 6)]
small = [(x, y) for x in (-3.2, 3.2) for y in (-6, 0, 6)]
plate = pn.Box(x=(-8, 8), y=(-12, 12))
for name, radius, centres in (("hot", 1, large), ("warm", 0.4, small)):
    for a, b in centres:
        plate -= pn.Ball(x=a, y=b, radius=radius, name=name)
domain = plate * pn.Time(t=(0, 3))
x, y, t = domain.coords
u, hot, warm = pn.Field("u", x, y, t), domain.boundary["hot"], domain.boundary["warm"]

problem = pn.Problem(
    domain,
    [
        pn.Eq(u.d(t), pn.laplacian(u), name="conduction"),
        pn.Eq(u, 0, on=domain.initial, name="start"),
        pn.Eq(pn.dn(u), 5 - u, on=hot, name="hot pipes"),
        pn.Eq(pn.dn(u), 1 - u, on=warm, name="warm pipes"),
        pn.Eq(pn.dn(u), 0.1 - u, on=domain.boundary - hot - warm, name="edges"),
    ],
    name="heat_exchanger",
)

# By multipoles, through the Laplace transform in time.
reference = {"between the pipes": 2.11955, "in a corner": 0.173968}


def results(solution: pn.Solution) -> dict[str, float]:
    return {
        "between the pipes": float(solution(u, x=2, y=1.5, t=3)),
        "in a corner": float(solution(u, x=8, y=12, t=3)),
    }
