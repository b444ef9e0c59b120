"""Problems in time as scientists state them, each with a measure of its error.

A case returns its problem, and a function from a solution to the relative errors by name.
"""

from functools import cache, partial

import numpy as np
from scipy import fft, integrate, linalg, special
from steady_cases import relative

import pinnate as pn
from pinnate import Eq, div, dn, grad, laplacian, vector

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def with_exact(problem):
    return problem, lambda solution: solution.report.relative_l2


def bundled(name):
    return with_exact(pn.problems.get(name))


for _name in ("kuramoto_sivashinsky", "allen_cahn", "schrodinger", "burgers", "kdv"):
    CASES[_name] = partial(bundled, _name)


def pointwise(fields, times, wanted):
    """The largest error of each field against its own value at that time."""
    return lambda solution: {
        field.name: float(np.abs(solution(field, t=times) / own - 1).max())
        for field, own in zip(fields, wanted, strict=True)
    }


@case
def beltrami():
    """Ethier and Steinman's flow, with a = d = 1."""
    domain = pn.Box(x=(-1, 1), y=(-1, 1), z=(-1, 1)) * pn.Time(t=(0, 1))
    *places, t = domain.coords
    *speeds, p = (pn.Field(name, *domain.coords) for name in "uvwp")
    turns = [places[k:] + places[:k] for k in range(3)]
    flow = [
        -(np.exp(x) * np.sin(y + z) + np.exp(z) * np.cos(x + y)) * np.exp(-t) for x, y, z in turns
    ]
    pressure, velocity = -sum(own**2 for own in flow) / 2, vector(*speeds)
    terms = [
        *[
            Eq(
                u.d(t) + sum(v * u.d(y) for v, y in zip(speeds, places, strict=True)),
                laplacian(u) - p.d(x),
            )
            for u, x in zip(speeds, places, strict=True)
        ],
        Eq(div(velocity), 0),
        Eq(velocity, vector(*flow), on=domain.initial),
        Eq(velocity, vector(*flow), on=domain.boundary),
        Eq(p, pressure, on=domain.at(x=0, y=0, z=0)),
    ]
    exact = dict(zip([*speeds, p], [*flow, pressure], strict=True))
    return with_exact(pn.Problem(domain, terms, exact=exact))


@case
def pulse():
    """A tracer enters a column for half of the time. The solution is Ogata and Banks's."""
    domain, spread = pn.Box(x=(0, 2)) * pn.Time(t=(0, 1)), 0.01
    x, t = domain.coords
    c = pn.Field("c", x, t)
    terms = [
        Eq(c.d(t) + c.d(x), spread * c.d(x, x)),
        Eq(c, 0, on=domain.initial),
        Eq(c, np.where(t < 0.5, 1, 0), on=domain.at(x=0)),
        Eq(c.d(x), 0, on=domain.at(x=2)),
    ]

    def step(x, t):
        width = 2 * np.sqrt(spread * np.maximum(t, 1e-300))
        behind = special.erfcx(abs(x + t) / width) * np.exp(
            -(np.minimum(abs(x - t) / width, 1e3) ** 2)
        )
        return np.where(t > 0, special.erfc((x - t) / width) + behind, 0) / 2

    exact = {c: lambda x, t: step(x, t) - step(x, t - 0.5)}
    return with_exact(pn.Problem(domain, terms, exact=exact))


def kinetics(t, y):
    decay, back, fast = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return [back - decay, decay - back - fast, fast]


@case
def robertson():
    problem, times = pn.problems.get("robertson"), np.geomspace(1e-4, 4e5, 200)
    wanted = integrate.solve_ivp(
        kinetics, (0, 4e5), [1, 0, 0], "Radau", times, rtol=1e-13, atol=1e-26
    ).y
    return problem, pointwise(problem.task.fields.values(), times, wanted)


@case
def slow_passage():
    """The solution dips to 1e-8, and what is left of it then decides when it rises again."""
    domain = pn.Time(t=(0, 18))
    (t,) = domain.coords
    u = pn.Field("u", t)
    terms = [Eq(u.d(t), (t - 6) * u - u**3), Eq(u, 1, on=domain.initial)]
    times = np.linspace(0, 18, 400)
    start = np.exp(36 - (times - 6) ** 2) * (1 + 2 * special.dawsn(6))
    wanted = (start + 2 * special.dawsn(times - 6)) ** -0.5
    return pn.Problem(domain, terms), pointwise([u], times, [wanted])


@case
def copper_in_epoxy():
    domain, room = pn.Box(x=(0, 0.02), y=(0, 0.01)) * pn.Time(t=(0, 200)), 293.15
    x, y, t = domain.coords
    T, is_copper = pn.Field("T", x, y, t), (x < 0.01) & (y > 0.005)
    k, heat = np.where(is_copper, 400, 1), np.where(is_copper, 3.45e6, 1.8e6)
    bottom = domain.at(y=0)
    terms = [
        Eq(heat * T.d(t), div(k * grad(T)) + np.where(is_copper, 1e6, 0)),
        Eq(T, room, on=domain.initial),
        Eq(T, room, on=bottom),
        Eq(dn(T), 0, on=domain.boundary - bottom),
    ]

    def errors(solution):
        return {"rise": relative(solution(T, x=0.005, y=0.0075, t=200) - room, 15.29)}

    return pn.Problem(domain, terms), errors


def _dose(as_two):
    domain, start, end = pn.Time(t=(0, 240)), 100, 100 + 1 / 60
    (t,) = domain.coords
    c, is_dosed = pn.Field("c", t), (t > start) & (t < end)
    terms = [Eq(c.d(t), -0.02 * c + np.where(is_dosed, 600, 0))]
    if as_two:
        during = domain.where(is_dosed)
        terms = [Eq(c.d(t), 600 - 0.02 * c, on=during), Eq(c.d(t), -0.02 * c, on=domain - during)]

    def exact(t):
        until = np.clip(t, start, end)
        dosed = -3e4 * np.expm1(-0.02 * (until - start)) * np.exp(-0.02 * (t - until))
        return 10 * np.exp(-0.02 * t) + dosed

    return with_exact(pn.Problem(domain, [*terms, Eq(c, 10, on=domain.initial)], exact={c: exact}))


CASES["dose"], CASES["dose_as_two_terms"] = partial(_dose, False), partial(_dose, True)

RING = np.roll(np.eye(30), 1, 0) - np.eye(30), 1 + np.sin(np.arange(30))


@case
def ring():
    domain, (matrix, first) = pn.Time(t=(0, 20)), RING
    (t,) = domain.coords
    c, times = [pn.Field(f"c{i}", t) for i in range(len(first))], np.linspace(0, 20, 200)
    terms = [Eq(c[i].d(t), c[i - 1] - c[i]) for i in range(len(c))]
    terms += [Eq(own, value, on=domain.initial) for own, value in zip(c, first, strict=True)]
    wanted = np.array([linalg.expm(matrix * time) @ first for time in times]).T

    def errors(solution):
        return {"c": relative(np.array([solution(own, t=times) for own in c]), wanted)}

    return pn.Problem(domain, terms), errors


@case
def drum(span=30):
    domain = pn.Box(x=(0, 1), y=(0, 1)) * pn.Time(t=(0, span))
    x, y, t = domain.coords
    u, mode = pn.Field("u", x, y, t), np.sin(2 * np.pi * x) * np.sin(3 * np.pi * y)
    terms = [
        Eq(u.d(t, t), laplacian(u)),
        Eq(u, mode, on=domain.initial),
        Eq(u.d(t), 0, on=domain.initial),
        Eq(u, 0, on=domain.boundary),
    ]
    return with_exact(pn.Problem(domain, terms, exact={u: mode * np.cos(13**0.5 * np.pi * t)}))


@cache
def _plate_transform(s):
    """The Laplace transform of the heat exchanger, as multipoles in the pipes and sources outside.

    It is even in x and in y, so each term comes with its three mirror images.
    """
    rate, turns = np.sqrt(s), np.exp(2j * np.pi * (np.arange(60) + 0.5) / 60)
    hot, warm = (4 + 3j, 4 + 9j, 6j, 0j), (3.2 + 6j, 3.2 + 0j)
    pipes = [(z, 1.0, 5.0) for z in hot] + [(z, 0.4, 1.0) for z in warm]
    along, near = np.cos(np.linspace(0, np.pi / 2, 400)), np.cos(np.linspace(0, np.pi / 2, 60))
    gaps = 0.01 + 0.8 * np.sqrt(1 - near)
    walls = [(z + r * turns, -turns, c) for z, r, c in pipes]
    walls += [(8 + 12j * along, 1 + 0 * along, 0.1), (8 * along + 12j, 1j + 0 * along, 0.1)]
    sources = np.append(8 + gaps + 12j * near, 8 * near + (12 + gaps) * 1j)
    orders = np.arange(-16, 17)

    def terms(z):
        total = 0
        for image in (z, -z, z.conj(), -z.conj()):
            offsets = [image[:, None] - centre for centre, _, _ in pipes]
            poles = [special.kv(orders, rate * abs(d)) * (d / abs(d)) ** orders for d in offsets]
            total += np.hstack([*poles, special.kv(0, rate * abs(image[:, None] - sources))])
        return total

    step = 1e-5
    rows = [(terms(z + step * n), terms(z - step * n)) for z, n, _ in walls]
    matrix = np.vstack([(a - b) / (2 * step) + (a + b) / 2 for a, b in rows])
    # By its symmetry, a pipe on an axis has terms that cancel.
    own = [np.abs(special.kv(orders, rate * r)) for _, r, _ in pipes]
    units = np.concatenate([*own, np.abs(special.kv(0, rate * np.tile(gaps, 2)))])
    values = np.concatenate([np.full(len(z), c / s) for z, _, c in walls])
    weights = linalg.lstsq(matrix / units, values, 1e-11)[0] / units
    return lambda z: terms(z) @ weights


@case
def heat_exchanger():
    """Its error is measured from t = 0.3, by the inverse transform along a hyperbola."""
    problem, times = pn.problems.get("heat_exchanger"), np.linspace(0.3, 3, 10)[:, None]
    points = problem.domain.sample(400, seed=5)
    angles, width = 1j * 0.21 * np.arange(17) - 1.02, 4.7
    contour, slopes = width * (1 + np.sin(angles)), width * 0.21 / np.pi * np.cos(angles)
    slopes[0] /= 2

    def errors(solution):
        x, y = points["x"], points["y"]
        transforms = np.array([_plate_transform(s)(x + 1j * y) for s in contour])
        wanted = (np.exp(contour * times) * slopes @ transforms).real
        return {"u": relative(solution(problem.fields["u"], x=x, y=y, t=times), wanted)}

    return problem, errors


@case
def gray_scott():
    """PINNacle's case. The reference is by Fourier series, with Strang's splitting."""
    domain = pn.Box(x=(-1, 1), y=(-1, 1), periodic=("x", "y")) * pn.Time(t=(0, 200))
    x, y, t = domain.coords
    u, v, spreads = pn.Field("u", x, y, t), pn.Field("v", x, y, t), (1e-5, 5e-6)

    def first(x, y):
        bumps = [np.exp(-80 * ((x + k * 0.05) ** 2 + (y + k * 0.02) ** 2)) for k in (1, -1)]
        return 1 - bumps[0], bumps[1]

    def rates(u, v):
        return 0.04 * (1 - u) - u * v**2, u * v**2 - 0.1 * v

    terms = [
        Eq(own.d(t), spread * laplacian(own) + rate)
        for own, spread, rate in zip((u, v), spreads, rates(u, v), strict=True)
    ]
    terms.append(Eq(vector(u, v), vector(*first(x, y)), on=domain.initial))

    def errors(solution, count=384, step=0.1):
        grid = np.meshgrid(*[np.linspace(-0.75, 0.75, count, endpoint=False)] * 2, indexing="ij")
        k = 2 * np.pi * np.fft.fftfreq(count, 1.5 / count)
        squares = k[:, None] ** 2 + k[: count // 2 + 1] ** 2
        half = np.exp(-np.multiply.outer(spreads, squares) * step / 2)
        state, frames = np.array(first(*grid)), []
        for n in range(1, round(200 / step) + 1):
            state = fft.irfft2(half * fft.rfft2(state))
            slopes = [np.array(rates(*state))]
            for share in (0.5, 0.5, 1):
                slopes.append(np.array(rates(*(state + share * step * slopes[-1]))))
            state = state + step * np.average(slopes, 0, [1, 2, 2, 1])
            state = fft.irfft2(half * fft.rfft2(state))
            frames += [] if n % round(10 / step) else [state[:, ::8, ::8]]
        places = {"x": grid[0][::8, ::8], "y": grid[1][::8, ::8]}
        times = np.arange(10, 201, 10)[:, None, None]
        wanted = np.swapaxes(frames, 0, 1)
        return {
            own.name: relative(solution(own, **places, t=times), values)
            for own, values in zip((u, v), wanted, strict=True)
        }

    return pn.Problem(domain, terms), errors
