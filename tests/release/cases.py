"""The problems and calls behind the files in data/, and how a solution is compared with them.

A checkpoint holds a digest of its problem and settings, so these must stay exactly as they are.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import pinnate as pn

DATA = Path(__file__).with_name("data")
#: Enough points for an L2 error to within a few tens of percent.
ERROR_POINTS = 500
REPORT = (
    *("verdict", "notes", "stop_reason", "steps", "seconds", "backend", "residuals"),
    *("estimated_error", "relative_l2", "max_error", "unknowns", "stderr"),
)
HISTORY = ("step", "seconds", "loss", "terms", "errors")


@dataclass
class Stated:
    """A problem, with the region and the exact solution of each field."""

    problem: pn.Problem
    truth: dict

    def error(self, solution, until=None):
        """The worst field's relative L2 error; with `until`, up to that time."""
        errors = []
        for name, (region, exact) in self.truth.items():
            if until is not None:
                region = region.where(solution.coords["t"] < until)
            wanted = region.evaluate(exact, ERROR_POINTS)
            found = solution(name, region.sample(ERROR_POINTS))
            errors.append(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))
        return float(np.max(errors))


def stated(domain, terms, exact, regions=None):
    """Each row of `exact` has a field's name, its symbol and its solution."""
    problem = pn.Problem(domain, terms, exact={symbol: e for _, symbol, e in exact})
    return Stated(problem, {name: ((regions or {}).get(name, domain), e) for name, _, e in exact})


# Each problem takes `c`, a coefficient that is 1 in the files. Another value is another problem.


def plate(c=1):
    domain = pn.Box(x=(0, 1), y=(0, 1))
    x, y = domain.coords
    u = pn.Field("u", x, y)
    mode = np.sin(np.pi * x) * np.sin(2 * np.pi * y)
    terms = [pn.Eq(-pn.laplacian(u), c * 5 * np.pi**2 * mode), pn.Eq(u, 0, on=domain.boundary)]
    return stated(domain, terms, [("u", u, mode)])


def ring(c=1):
    """Periodic in space."""
    domain = pn.Box(x=(0, 2 * np.pi), periodic="x") * pn.Time(t=(0, 3))
    x, t = domain.coords
    u = pn.Field("u", x, t)
    terms = [
        pn.Eq(u.d(t) + u.d(x), c * 0.1 * u.d(x, x)),
        pn.Eq(u, np.sin(2 * x), on=domain.initial),
    ]
    return stated(domain, terms, [("u", u, np.exp(-0.4 * t) * np.sin(2 * (x - t)))])


def spring(c=1):
    """Of second order, so that a window takes a derivative from the one before."""
    domain = pn.Time(t=(0, 12))
    (t,) = domain.coords
    u = pn.Field("u", t)
    terms = [
        pn.Eq(u.d(t, t), -c * 4 * u),
        pn.Eq(u, 1, on=domain.initial),
        pn.Eq(u.d(t), 0, on=domain.initial),
    ]
    return stated(domain, terms, [("u", u, np.cos(2 * t))])


def ell(c=1):
    """Singular at the corner that turns inward."""
    domain = pn.Polygon(x=[0, 1, 1, -1, -1, 0], y=[0, 0, 1, 1, -1, -1])
    x, y = domain.coords
    u = pn.Field("u", x, y)
    # Measured from the bisector, the angle has its cut in the missing quarter.
    angle = np.arctan2(-x - y, y - x)
    wedge = (x**2 + y**2) ** (1 / 3) * np.cos(2 * angle / 3)
    terms = [pn.Eq(pn.laplacian(u), 0), pn.Eq(u, c * wedge, on=domain.boundary)]
    return stated(domain, terms, [("u", u, wedge)])


def rod(c=1):
    """Two materials, each with a field on its own region."""
    domain = pn.Box(x=(-1, 1), y=(-1, 1))
    x, y = domain.coords
    core = pn.Ball(x=0, y=0, radius=0.5)
    shell = domain - core
    inner, outer = pn.Field("inner", x, y, on=core), pn.Field("outer", x, y, on=shell)
    far = x * (1 - 0.125 / (x**2 + y**2))
    terms = [
        pn.Eq(pn.laplacian(inner), 0),
        pn.Eq(pn.laplacian(outer), 0),
        pn.Eq(inner, outer, on=core.boundary),
        pn.Eq(c * 3 * pn.dn(inner), pn.dn(outer), on=core.boundary),
        pn.Eq(outer, far, on=domain.boundary),
    ]
    exact = [("inner", inner, x / 2), ("outer", outer, far)]
    return stated(domain, terms, exact, {"inner": core, "outer": shell})


def kinds(c=1):
    """A complex field, a positive one and one with a transform, over a sweep."""
    domain = pn.Time(t=(0, 2)) * pn.Sweep(a=(1, 2), log=True)
    t, a = domain.coords
    h, p = pn.Field("h", t, a, complex=True), pn.Field("p", t, a, positive=True)
    w = pn.Field("w", t, a, transform=lambda n: t * n)
    terms = [
        pn.Eq(h.d(t), 1j * a * h),
        pn.Eq(p.d(t), -c * a * p**2),
        pn.Eq(w.d(t), h.real),
        pn.Eq(h, 1, on=domain.initial),
        pn.Eq(p, 1, on=domain.initial),
    ]
    exact = [("h", h, np.exp(1j * a * t)), ("p", p, 1 / (1 + a * t)), ("w", w, np.sin(a * t) / a)]
    return stated(domain, terms, exact)


def decay(c=1):
    """Two unknowns, one of them positive, from data."""
    domain = pn.Time(t=(0, 10))
    (t,) = domain.coords
    u = pn.Field("u", t)
    k, source = pn.Unknown("k", guess=1, positive=True), pn.Unknown("source", guess=0.5)
    times = np.arange(1, 21) / 2
    # Rounding is the noise, and is the same on every machine.
    measured = np.round(1 + 4 * np.exp(-0.3 * times), 3)
    terms = [
        pn.Eq(u.d(t), source - k * u),
        pn.Eq(u, 5, on=domain.initial),
        pn.Data(u, c * measured, t=times, sigma=3e-4),
    ]
    return stated(domain, terms, [("u", u, 1 + 4 * np.exp(-0.3 * t))])


def string(c=1):
    """An energy."""
    domain = pn.Box(x=(0, 1))
    (x,) = domain.coords
    u = pn.Field("u", x, transform=lambda n: x * (1 - x) * n)
    mode = np.sin(3 * np.pi * x)
    energy = pn.integral(u.d(x) ** 2 / 2 - c * 9 * np.pi**2 * mode * u, over=domain)
    return stated(domain, [pn.Minimize(energy)], [("u", u, mode)])


@dataclass
class Case:
    """A call of `solve`.

    For a checkpoint, a callback ended the run at the step `stop`, or copied the file as it was
    after the step `copy`. Time windows had got as far as `until`.
    """

    state: Callable
    options: dict = field(default_factory=dict)
    stop: int | None = None
    copy: int | None = None
    until: float | None = None


SMALL = (10, 10)
ARCHIVES = {
    "corrected": Case(plate, {"steps": 50}),
    "windows": Case(ring, {"steps": 90, "windows": 3, "network": SMALL}),
    "windows_corrected": Case(spring, {"steps": 100, "windows": 2}),
    "corner": Case(ell, {"steps": 50}),
    "subregions": Case(rod, {"steps": 50, "network": SMALL}),
    "kinds": Case(kinds, {"steps": 40, "network": SMALL}),
    "unknowns": Case(decay, {"steps": 40, "network": SMALL}),
    "energy": Case(string, {"steps": 30, "network": SMALL}),
}
#: A checkpoint holds its points, so few of them keep it small.
FEW = {"network": SMALL, "points": 160}
CHECKPOINTS = {
    "stopped_corner": Case(ell, {"steps": 52, "points": 400}, stop=48),
    "stopped_unknowns": Case(decay, {"steps": 42, **FEW}, stop=40),
    "stopped_window": Case(ring, {"steps": 75, "windows": 3, **FEW}, stop=48, until=2),
    "stopped_optimizers": Case(
        plate,
        {"steps": 600, "optimizer": ["adam", "ssbroyden"], **FEW, "network": (6, 6)},
        stop=590,
    ),
    "running": Case(kinds, {"steps": 44, **FEW}, copy=40),
    "running_window": Case(ring, {"steps": 75, "windows": 3, **FEW}, copy=47, until=2),
    "finished": Case(rod, {"steps": 80, "seed": 3, **FEW}),
}
CASES = ARCHIVES | CHECKPOINTS


def plain(value):
    """As strict JSON holds it: arrays as lists, and NaN and inf as text."""
    if isinstance(value, dict):
        return {key: plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(own) for own in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    return repr(value) if isinstance(value, float) and not np.isfinite(value) else value


def stored(solution):
    """What a solution reads from its file, and so must give exactly."""
    names = solution.report.unknowns
    return plain(
        {
            "fields": list(solution.fields),
            "coords": list(solution.coords),
            "unknowns": {name: [solution[name], solution.stderr(name)] for name in names},
            "report": {name: getattr(solution.report, name) for name in REPORT},
            "history": {name: getattr(solution.history, name) for name in HISTORY},
        }
    )


def computed(solution, points):
    """Each field and some derivatives at that field's `points`, as real and imaginary parts."""
    found = {}
    for name, own in points.items():
        u, names = solution.fields[name], list(own)
        for along in [[], *[[x] for x in names], [names[0], names[-1]], [names[0], names[0]]]:
            e = u.d(*[solution.coords[x] for x in along]) if along else u
            values = solution(e, own)
            found[" ".join([name, *along])] = plain([values.real, values.imag])
    return found


def frozen(name):
    return json.loads((DATA / f"{name}.json").read_text("utf-8"))
