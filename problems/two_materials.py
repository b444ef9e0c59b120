"""Heat flows past a copper rod set in glass: two fields, joined at their interface."""

import pinnate as pn

domain = pn.Box(x=(-0.05, 0.05), y=(-0.05, 0.05))
radius, k_rod, k_glass = 0.02, 400, 1.38
rod = pn.Ball(x=0, y=0, radius=radius)
x, y = domain.coords
inside, outside = pn.Field("T_rod", x, y, on=rod), pn.Field("T_glass", x, y, on=domain - rod)

# A uniform gradient of 500 K/m, disturbed by a dipole.
contrast = (k_rod - k_glass) / (k_rod + k_glass)
far = 293.15 + 500 * x * (1 - contrast * radius**2 / (x**2 + y**2))

problem = pn.Problem(
    domain,
    [
        pn.Eq(pn.laplacian(inside), 0, name="rod"),
        pn.Eq(pn.laplacian(outside), 0, name="glass"),
        pn.Eq(inside, outside, on=rod.boundary, name="temperature"),
        pn.Eq(k_rod * pn.dn(inside), k_glass * pn.dn(outside), on=rod.boundary, name="flux"),
        pn.Eq(outside, far, on=domain.boundary, name="edges"),
    ],
    exact={inside: 293.15 + 500 * x * (1 - contrast), outside: far},
    name="two_materials",
)
