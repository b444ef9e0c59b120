"""Robertson's three reactions, whose rates lie nine orders apart: a stiff system."""

import pinnate as pn

domain = pn.Time(t=(0, 4e5))
(t,) = domain.coords
a, b, c = (pn.Field(name, t) for name in "abc")
decay, back, fast = 0.04 * a, 1e4 * b * c, 3e7 * b**2

problem = pn.Problem(
    domain,
    [
        pn.Eq(a.d(t), back - decay),
        pn.Eq(b.d(t), decay - back - fast),
        pn.Eq(c.d(t), fast),
        pn.Eq(pn.vector(a, b, c), pn.vector(1, 0, 0), on=domain.initial, name="start"),
    ],
    name="robertson",
)

# By SciPy's Radau method, at a relative tolerance of 1e-13.
reference = {"b at t = 0.4": 3.3863953790e-05, "a at the end": 4.9382745210e-03}


def results(solution: pn.Solution) -> dict[str, float]:
    return {"b at t = 0.4": float(solution(b, t=0.4)), "a at the end": float(solution(a, t=4e5))}
