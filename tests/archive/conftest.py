"""Small solutions that between them use every kind of record in an archive."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import pinnate as pn
from pinnate import ad, nn


@ad.custom_jvp
def wobble(x):
    return np.sin(x)


@wobble.defjvp
def _(primals, tangents):
    # Not the derivative of the sine, so that a lost rule shows at every order.
    (x,), (t,) = primals, tangents
    return wobble(x), (2 + wobble(0.5 * x)) * t


class Wobbly(nn.Module):
    def __init__(self, n_in, n_out, rng):
        self.mix = nn.frozen(rng.normal(size=(n_in, 2)))
        self.inner, self.outer = nn.Dense(2, 3, rng=rng), nn.Dense(3, n_out, rng=rng)

    def __call__(self, x):
        return self.outer(wobble(self.inner(x @ self.mix)))


def plate_problem():
    core = pn.Ball(x=1.5, y=0.5, radius=0.25)
    outline = pn.Polygon(x=[0, 2, 2, 0], y=[0, 0, 1, 1.5]) & pn.Box(x=(0, 2), y=(0, 1.25))
    domain = outline - pn.Ball(x=0.5, y=0.5, radius=0.2, name="hole")
    x, y = domain.coords
    k = pn.Unknown("k", guess=2.0, positive=True)
    u = pn.Field("u", x, y, network=Wobbly, transform=lambda n: k + x * n)
    c = pn.Field("c", x, y, on=core, positive=True)
    source = pn.interpolate([1.0, 2.0, 4.0], x=[0, 1, 2], method="linear")
    edge = domain.boundary.at(x=2) | domain.boundary.where(y < 1e-9)
    terms = [
        pn.Eq(k * pn.laplacian(u), source),
        pn.Eq(pn.dn(u), 0, on=domain.boundary["hole"], name="insulated"),
        pn.Eq(u, y, on=edge, weight=2, points=20),
        pn.Eq(c, 1 + pn.integral(u, over=core.boundary), on=core),
        pn.Data(u, [1.0, 1.5, 1.2], x=[1.0, 1.2, 1.9], y=[0.1, 0.9, 0.2], sigma=0.1),
    ]
    return pn.Problem(domain, terms, name="plate")


def wave_problem():
    domain = pn.Box(x=(0, 2 * np.pi), periodic="x") * pn.Time(t=(0, 1))
    domain *= pn.Sweep(a=(0.1, 1), log=True)
    x, t, a = domain.coords
    h = pn.Field("h", x, t, a, complex=True)
    start = np.exp(1j * x) * pn.integral(2 * pn.Dummy("s"), pn.Dummy("s"), 0, 1)
    terms = [pn.Eq(h.d(t), -a * h.d(x)), pn.Eq(h, start, on=domain.initial)]
    return pn.Problem(domain, terms)


def solved(problem, **options):
    with warnings.catch_warnings(action="ignore", category=pn.PinnateWarning):
        defaults = {"steps": 2, "network": (3,), "points": 40, "device": "numpy", "progress": False}
        return pn.solve(problem, **(defaults | options))


@pytest.fixture(scope="session", name="solved")
def solved_fixture():
    return solved


@pytest.fixture(scope="session")
def problems():
    return {"plate": plate_problem(), "wave": wave_problem()}


@pytest.fixture(scope="session")
def solutions(problems):
    return {"plate": solved(problems["plate"]), "wave": solved(problems["wave"], windows=2)}


@pytest.fixture(scope="session")
def version1():
    """Archives of those two solutions in version 1 of the format. Never write them anew."""
    return {name: Path(__file__).with_name("data") / f"{name}.pinn" for name in ("plate", "wave")}
