"""Find a diffusivity from forty noisy temperatures."""

import numpy as np

import pinnate as pn

domain = pn.Box(x=(0, 1)) * pn.Time(t=(0, 1))
x, t = domain.coords
u = pn.Field("u", x, t)
k = pn.Unknown("k", guess=1.0, positive=True)

# Made-up measurements, for a diffusivity of 0.2. Real ones would come from pn.read_table.
rng = np.random.default_rng(0)
xs, ts = rng.uniform(0, 1, (2, 40))
measured = np.exp(-0.2 * np.pi**2 * ts) * np.sin(np.pi * xs) + rng.normal(0, 0.001, 40)

problem = pn.Problem(
    domain,
    [
        pn.Eq(u.d(t), k * u.d(x, x)),
        pn.Eq(u, np.sin(np.pi * x), on=domain.initial),
        pn.Eq(u, 0, on=domain.boundary),
        pn.Data(u, measured, x=xs, t=ts, sigma=0.001),
    ],
    exact={u: np.exp(-0.2 * np.pi**2 * t) * np.sin(np.pi * x)},
    name="inverse_diffusion",
)
