"""A damped oscillator, solved for a whole range of damping ratios at once."""

import numpy as np

import pinnate as pn

domain = pn.Time(t=(0, 10)) * pn.Sweep(zeta=(0.05, 0.9))
t, zeta = domain.coords
u = pn.Field("u", t, zeta)

omega = np.sqrt(1 - zeta**2)
ringing = np.exp(-zeta * t) * (np.cos(omega * t) + zeta / omega * np.sin(omega * t))

problem = pn.Problem(
    domain,
    [
        pn.Eq(u.d(t, t) + 2 * zeta * u.d(t) + u, 0),
        pn.Eq(u, 1, on=domain.initial),
        pn.Eq(u.d(t), 0, on=domain.initial),
    ],
    exact={u: ringing},
    name="oscillator_sweep",
)
