"""Small steady problems with exact solutions, one for each thing that cells must handle."""

import numpy as np
from scipy import special

import pinnate as pn
from pinnate import Eq, div, dn, grad, laplacian, vector

PROBLEMS = {}
ODD = np.pi * np.arange(1, 2000, 2)[:, None]


def problem(function):
    PROBLEMS[function.__name__] = function
    return function


def square(**options):
    domain = pn.Box(x=(0, 1), y=(0, 1))
    return domain, *domain.coords, pn.Field("u", *domain.coords, **options)


def line(**options):
    domain = pn.Box(x=(0, 1))
    return domain, *domain.coords, pn.Field("u", *domain.coords, **options)


def manufactured(domain, u, operator, exact):
    terms = [Eq(operator(u), operator(exact)), Eq(u, exact, on=domain.boundary)]
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def layer_on_a_line():
    domain, x, u = line()
    terms = [Eq(u.d(x) - 1e-6 * u.d(x, x), 1), Eq(u, 0, on=domain.boundary)]
    return pn.Problem(domain, terms, exact={u: x - np.exp((x - 1) / 1e-6)})


@problem
def wall_of_two_materials():
    domain, x, u = line()
    k, flux = np.where(x < 0.3, 400, 1), 1 / (0.3 / 400 + 0.7)
    terms = [Eq((k * u.d(x)).d(x)), Eq(u, x, on=domain.boundary)]
    exact = flux * np.where(x < 0.3, x / 400, 0.3 / 400 + x - 0.3)
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def round_inclusion():
    domain = pn.Box(x=(-1, 1), y=(-1, 1))
    x, y = domain.coords
    u, squared, dipole = pn.Field("u", x, y), x**2 + y**2, 399 / 401
    exact = np.where(squared < 0.16, 1 - dipole, 1 - dipole * 0.16 / np.maximum(squared, 0.16)) * x
    k = np.where(squared < 0.16, 400, 1)
    terms = [Eq(div(k * grad(u))), Eq(u, x - dipole * 0.16 * x / squared, on=domain.boundary)]
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def slanted_interface():
    domain, x, y, u = square()
    across, along = y - 0.3 - 0.4 * x, x + 0.4 * y
    k = np.where(across < 0, 50, 1)
    exact = across / k + along
    return pn.Problem(
        domain, [Eq(div(k * grad(u))), Eq(u, exact, on=domain.boundary)], exact={u: exact}
    )


@problem
def heated_patch():
    domain, x, u = line()
    terms = [Eq(-u.d(x, x), np.where(x > 0.6, 2, 0)), Eq(u, 0, on=domain.boundary)]
    return pn.Problem(domain, terms, exact={u: 0.16 * x - np.maximum(x - 0.6, 0) ** 2})


@problem
def complex_wave():
    domain, x, y, u = square(complex=True)
    wave = np.exp(1j * (8 * x + 6 * y))
    terms = [Eq(laplacian(u) + 100 * u), Eq(dn(u - wave), 10j * (u - wave), on=domain.boundary)]
    return pn.Problem(domain, terms, exact={u: wave})


@problem
def positive_field():
    domain, x, y, u = square(positive=True)
    return manufactured(domain, u, lambda u: laplacian(u) - np.log(u), np.exp(3 * x * y - 2))


@problem
def built_in_walls():
    domain, x, y, _ = square()
    u = pn.Field("u", x, y, transform=lambda n: x * (1 - x) * y * (1 - y) * n)
    exact = np.sin(np.pi * x) * np.sin(2 * np.pi * y)
    return pn.Problem(domain, [Eq(laplacian(u), laplacian(exact))], exact={u: exact})


@problem
def periodic_strip():
    domain = pn.Box(x=(0, 2 * np.pi), y=(0, 1), periodic="x")
    x, y = domain.coords
    return manufactured(domain, pn.Field("u", x, y), laplacian, np.exp(np.sin(2 * x + 1) + y))


@problem
def clamped_plate():
    domain, x, y, u = square()
    exact = (np.sin(np.pi * x) * np.sin(np.pi * y)) ** 2
    terms = [
        Eq(laplacian(laplacian(u - exact))),
        Eq(u, 0, on=domain.boundary),
        Eq(dn(u), 0, on=domain.boundary),
    ]
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def fixed_mean():
    domain, x, y, u = square()
    exact = np.cos(np.pi * x) * np.cos(2 * np.pi * y) + 3
    terms = [
        Eq(laplacian(u), laplacian(exact)),
        Eq(dn(u), 0, on=domain.boundary),
        Eq(pn.integral(u, over=domain), 3),
    ]
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def integral_in_the_equation():
    domain, x, y, u = square()
    exact = np.sin(np.pi * x) * np.sin(np.pi * y)
    terms = [
        Eq(-laplacian(u) + 5 * pn.integral(u, over=domain), 2 * np.pi**2 * exact + 20 / np.pi**2),
        Eq(u, 0, on=domain.boundary),
    ]
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def fredholm():
    domain, x, u = line()
    s = pn.Dummy("s")
    terms = [Eq(u - pn.integral(x * s * u.at(x=s), s, 0, 1), np.exp(x) - x)]
    return pn.Problem(domain, terms, exact={u: np.exp(x)})


@problem
def field_of_one_coordinate():
    domain, x, y, u = square()
    wall, exact = pn.Field("wall", x), np.exp(x) * np.cos(y)
    terms = [
        Eq(laplacian(u)),
        Eq(u, exact, on=domain.boundary),
        Eq(wall, u, on=domain.at(y=0)),
    ]
    return pn.Problem(domain, terms, exact={u: exact, wall: np.exp(x)})


@problem
def swept_reaction():
    domain = pn.Box(x=(0, 1)) * pn.Sweep(k=(1, 100), log=True)
    x, k = domain.coords
    u = pn.Field("u", x, k)
    terms = [Eq(u.d(x, x), k**2 * u), Eq(u, 1, on=domain.at(x=0)), Eq(u.d(x), 0, on=domain.at(x=1))]
    return pn.Problem(domain, terms, exact={u: np.cosh(k * (1 - x)) / np.cosh(k)})


@problem
def bratu():
    domain, x, u = line()
    theta = 3.3735077642858915  # the lower root of θ = √6 cosh(θ / 4)
    exact = -2 * np.log(np.cosh((x - 0.5) * theta / 2) / np.cosh(theta / 4))
    terms = [Eq(u.d(x, x) + 3 * np.exp(u)), Eq(u, 0, on=domain.boundary)]
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def radiating_wall():
    domain, x, y, u = square()
    exact = 900 - 500 * x + 50 * (x**2 - y**2)

    def loss(T):
        return 2 * dn(T) + 5.67e-8 * T**4

    side = domain.at(x=1)
    terms = [
        Eq(laplacian(u)),
        Eq(loss(u), loss(exact), on=side),
        Eq(u, exact, on=domain.boundary - side),
    ]
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def stokes():
    domain, x, y, u = square()
    w, p = pn.Field("w", x, y), pn.Field("p", x, y)
    v = vector(u, w)
    stream, pressure = np.sin(2 * x) * np.exp(y), 1e3 * np.cos(3 * x * y)
    flow = vector(stream.d(y), -stream.d(x))
    terms = [
        Eq(1e3 * laplacian(v - flow), grad(p - pressure)),
        Eq(div(v)),
        Eq(v, flow, on=domain.boundary),
        Eq(p, 1e3, on=domain.at(x=0, y=0)),
    ]
    return pn.Problem(domain, terms, exact={u: flow[0], w: flow[1], p: pressure})


@problem
def axis_as_on_paper():
    domain = pn.Box(r=(0, 1), z=(0, 1))
    r, z = domain.coords
    u, axis = pn.Field("u", r, z), domain.at(r=0)
    bessel = np.polyval([1 / special.factorial(n) ** 2 for n in range(14, -1, -1)], r**2)
    exact = bessel * np.cos(2 * z)
    terms = [
        Eq(u.d(r, r) + u.d(r) / r + u.d(z, z)),
        Eq(u.d(r), 0, on=axis),
        Eq(u, exact, on=domain.boundary - axis),
    ]
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def small_hole():
    domain, x, y, u = square()
    domain -= pn.Ball(x=0.4, y=0.55, radius=1e-3)
    exact = np.log(np.hypot(x - 0.4, y - 0.55))
    return pn.Problem(
        domain, [Eq(laplacian(u)), Eq(u, exact, on=domain.boundary)], exact={u: exact}
    )


@problem
def narrow_source():
    domain, x, u = line()
    s, width = x - 0.37, 1e-4

    def bent(s):
        return s * special.erf(s / width) + width / np.sqrt(np.pi) * np.exp(-((s / width) ** 2))

    source = 2 / (width * np.sqrt(np.pi)) * np.exp(-((s / width) ** 2))
    exact = bent(s) - 0.37 * (1 - x) - 0.63 * x
    return pn.Problem(
        domain, [Eq(u.d(x, x), source), Eq(u, 0, on=domain.boundary)], exact={u: exact}
    )


@problem
def ball():
    domain = pn.Ball(x=0, y=0, z=0, radius=1)
    x, y, z = domain.coords
    return manufactured(
        domain, pn.Field("u", x, y, z), laplacian, np.exp(x / 2) * np.cos(y * z / 4)
    )


@problem
def hot_plate(top_value=1.0, width=1.0):
    domain = pn.Box(x=(0, width), y=(0, width))
    u, top = pn.Field("u", *domain.coords), domain.boundary.at(y=width)

    def exact(x, y):
        def image(distance):
            return np.arctan2(np.sin(np.pi * x / width), np.sinh(np.pi * distance))

        series = sum(image(m - y / width) - image(m + y / width) for m in range(1, 16, 2))
        return top_value * 2 / np.pi * series

    terms = [
        pn.Eq(pn.laplacian(u), 0),
        pn.Eq(u, top_value, on=top),
        pn.Eq(u, 0, on=domain.boundary - top),
    ]
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def l_shape():
    domain = pn.Box(x=(-1, 1), y=(-1, 1)) - pn.Box(x=(0, 1), y=(-1, 0))
    x, y = domain.coords
    u, angle = pn.Field("u", x, y), np.arctan2(-x - y, y - x) + 0.75 * np.pi
    exact = (x**2 + y**2) ** (1 / 3) * np.sin(2 * angle / 3) + np.exp(x) * np.sin(y)
    terms = [pn.Eq(pn.laplacian(u), 0), pn.Eq(u, exact, on=domain.boundary)]
    return pn.Problem(domain, terms, exact={u: exact})


@problem
def half_insulated():
    domain = pn.Box(x=(-1, 1), y=(0, 1))
    x, y = domain.coords
    u, insulated = pn.Field("u", x, y), domain.boundary.at(y=0).where(x > 0)
    exact = (x**2 + y**2) ** 0.25 * np.cos(np.arctan2(y, x) / 2) + np.exp(x) * np.cos(y)
    terms = [
        pn.Eq(pn.laplacian(u), 0),
        pn.Eq(u, exact, on=domain.boundary - insulated),
        pn.Eq(u.d(y), 0, on=insulated),
    ]
    return pn.Problem(domain, terms, exact={u: exact})


def rod(time_order=1, diffusivity=1.0):
    domain = pn.Box(x=(0, 1)) * pn.Time(t=(0, 0.2))
    x, t = domain.coords
    u = pn.Field("u", x, t)
    terms = [
        pn.Eq(u.d(*[t] * time_order), diffusivity * u.d(x, x)),
        pn.Eq(u, 1, on=domain.initial),
        pn.Eq(u, 0, on=domain.boundary),
        *[pn.Eq(u.d(t), 0, on=domain.initial)] * (time_order - 1),
    ]

    def exact(x, t):
        return (4 / ODD * np.sin(ODD * x) * np.exp(-diffusivity * ODD**2 * t)).sum(0)

    return pn.Problem(domain, terms, exact={u: exact})
