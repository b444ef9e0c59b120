"""Problems that solve in a moment."""

import numpy as np

import pinnate as pn


def decay(exact=np.exp, settings=None):
    domain = pn.Time(t=(0, 1))
    (t,) = domain.coords
    u = pn.Field("u", t)
    terms = [pn.Eq(u.d(t), -u), pn.Eq(u, 1, on=domain.initial)]
    return pn.Problem(domain, terms, exact=exact and {u: exact(-t)}, settings=settings)


def oscillator(rate):
    domain = pn.Time(t=(0, 1))
    (t,) = domain.coords
    u = pn.Field("u", t)
    start = [pn.Eq(u, 1, on=domain.initial), pn.Eq(u.d(t), 0, on=domain.initial)]
    return pn.Problem(
        domain, [pn.Eq(u.d(t, t), -(rate**2) * u), *start], exact={u: np.cos(rate * t)}
    )


def rod():
    domain = pn.Box(x=(0, 1))
    (x,) = domain.coords
    u = pn.Field("u", x)
    terms = [pn.Eq(u.d(x, x), 4 * u), pn.Eq(u, np.cosh(2 * x), on=domain.boundary)]
    return pn.Problem(domain, terms, exact={u: np.cosh(2 * x)})
