"""Steady problems as engineers state them, each with a measure of its error.

A case returns its problem, and a function from a solution to the relative errors by name.
"""

from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy import linalg, special
from scipy.sparse.linalg import LinearOperator, cg

import pinnate as pn
from pinnate import Eq, dn, laplacian, vector

CASES = {}
#: The errors of fields are measured at this many points.
POINTS = 6000


def case(function):
    CASES[function.__name__] = function
    return function


def relative(found, wanted):
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def field_error(field, domain, exact, offset=0.0):
    """The relative L2 error, of the rise above `offset`."""

    points = domain.sample(POINTS, seed=5)

    @cache
    def wanted():
        return domain.evaluate(exact, POINTS, 5) if hasattr(exact, "tree") else exact(**points)

    def errors(solution):
        return {field.name: relative(solution(field, points) - offset, wanted() - offset)}

    return errors


def square():
    domain = pn.Box(x=(0, 1), y=(0, 1))
    return domain, *domain.coords, pn.Field("u", *domain.coords)


def bundled(name, old="", new="", **reference):
    """A bundled problem with its own results, after the text `old` is replaced by `new`."""
    source, scope = Path(pn.problems.__file__).with_name(f"{name}.py").read_text("utf-8"), {}
    assert old in source
    exec(source.replace(old, new), scope)
    wanted = dict(zip(scope["reference"], reference.values(), strict=False)) or scope["reference"]

    def errors(solution):
        return {k: relative(x, wanted[k]) for k, x in scope["results"](solution).items()}

    return scope["problem"], errors


for _name in ("cylinder", "small_hole", "cantilever", "cooled_block"):
    CASES[_name] = partial(bundled, _name)


@case
def large_hole():
    return bundled("small_hole", "= 0.001,", "= 0.01,", peak=308.6e6)


@case
def many_holes():
    domain, x, y, u = square()
    exact = 0
    for i, j in np.ndindex(5, 5):
        cx = (i + 0.5) / 5 + 0.03 * np.sin(7 * i + 3 * j)
        cy = (j + 0.5) / 5 + 0.03 * np.cos(2 * i + 5 * j)
        domain -= pn.Ball(x=cx, y=cy, radius=0.03)
        exact += (-1) ** (5 * i + j) * np.log((x - cx) ** 2 + (y - cy) ** 2) / 2
    terms = [Eq(laplacian(u)), Eq(u, exact, on=domain.boundary)]
    return pn.Problem(domain, terms), field_error(u, domain, exact)


@case
def twenty_wavelengths():
    domain, x, y, u = square()
    k, radii = 40 * np.pi + 1, np.linspace(0.19, 1.4, 100_001)
    wave = pn.interpolate(special.y0(k * radii), r=radii).at(r=np.hypot(x + 0.2, y - 0.3))
    terms = [Eq(laplacian(u) + k**2 * u), Eq(u, wave, on=domain.boundary)]
    return pn.Problem(domain, terms), field_error(
        u, domain, lambda x, y: special.y0(k * np.hypot(x + 0.2, y - 0.3))
    )


@case
def thin_layer():
    domain, x, y, u = square()
    gx, gy = (s - np.exp((s - 1) / 1e-4) for s in (x, y))
    terms = [Eq(u.d(x) + u.d(y) - 1e-4 * laplacian(u), gx + gy), Eq(u, 0, on=domain.boundary)]
    return pn.Problem(domain, terms), field_error(u, domain, gx * gy)


@case
def cavity():
    problem = pn.problems.get("cavity1000")
    line, near = np.linspace(0.01, 0.99, 99), np.append(np.geomspace(1e-12, 0.1, 120), 0)

    def errors(solution):
        across = {"x": np.append(line, 0 * line + 0.5), "y": np.append(0 * line + 0.5, line)}
        found, wanted = (
            [f(name, across) for name in "uv"] for f in (solution, lambda n, p: problem.exact[n](p))
        )
        corners = {"x": np.append(near, 1 - near)[:, None], "y": 1 - near}
        speed = np.hypot(solution("u", corners), solution("v", corners)).max()
        return {
            "velocity": relative(np.array(found), np.array(wanted)),
            "excess speed": abs(speed - 1),
        }

    return problem, errors


@case
def heater_strip():
    domain = pn.Box(x=(0, 0.1), y=(0, 0.03))
    x, y = domain.coords
    T, base = pn.Field("T", x, y), domain.at(y=0)
    strip = domain.at(y=0.03).where(abs(x - 0.05) < 0.005)
    terms = [
        Eq(laplacian(T)),
        Eq(T, 293.15, on=base),
        Eq(167 * dn(T), 2e4, on=strip),
        Eq(dn(T), 0, on=domain.boundary - base - strip),
    ]

    def exact(x, y):
        rise = 2e3 / 167 * y
        for k in np.split(np.arange(2, 400_002, 2)[:, None] * np.pi / 0.1, 400):
            flux = 4e5 * (np.sin(0.055 * k) - np.sin(0.045 * k)) / k
            own = (0.03 - y) * k[0] < 40
            depth = (np.exp(k * (y[own] - 0.03)) - np.exp(-k * (y[own] + 0.03))) / (
                1 + np.exp(-0.06 * k)
            )
            rise[own] += (flux / (167 * k) * np.cos(k * x[own]) * depth).sum(0)
        return 293.15 + rise

    return pn.Problem(domain, terms), field_error(T, domain, exact, 293.15)


@case
def dielectric_rod():
    domain, k = pn.Ball(x=0, y=0, radius=2), 2 * np.pi
    x, y = domain.coords
    E = pn.Field("E", x, y, complex=True)
    scattered, permittivity = E - np.exp(1j * k * x), np.where(np.hypot(x, y) < 0.5, 2.25, 1)
    terms = [
        Eq(laplacian(E) + k**2 * permittivity * E),
        Eq(dn(scattered), 1j * k * scattered, on=domain.boundary),
    ]

    def exact(x, y):
        r, total = np.hypot(x, y), 0
        J, Y, dJ, dY = special.jv, special.yv, special.jvp, special.yvp
        for n in range(40):
            a, b = k / 2, 2 * k
            rim = [dJ(n, b) - 1j * J(n, b), dY(n, b) - 1j * Y(n, b)]
            matrix = [
                [J(n, 1.5 * a), -J(n, a), -Y(n, a)],
                [1.5 * dJ(n, 1.5 * a), -dJ(n, a), -dY(n, a)],
                [0, *rim],
            ]
            inner, first, second = np.linalg.solve(matrix, [0, 0, rim[0]])
            outer = first * J(n, k * r) + second * Y(n, k * np.maximum(r, 0.5))
            radial = np.where(r < 0.5, inner * J(n, 1.5 * k * r), outer)
            total += (2 if n else 1) * 1j**n * radial * np.cos(n * np.arctan2(y, x))
        return total

    return pn.Problem(domain, terms), field_error(E, domain, exact)


@case
def narrow_source():
    domain, x, y, u = square()
    source = np.exp(-((x - 0.4) ** 2 + (y - 0.6) ** 2) / 2e-6) / (2e-6 * np.pi)

    def exact(x, y):
        """The square's Green's function, by images along y, less the core of the Gaussian."""
        z, total = np.pi * (x + 1j * y), x + 0.0
        for n in range(-8, 9):
            for sign, height in ((1, 0.6 + 2 * n), (-1, -0.6 + 2 * n)):
                ratio = np.sin((z - np.pi * (0.4 + 1j * height)) / 2) / np.sin(
                    (z - np.pi * (-0.4 + 1j * height)) / 2
                )
                total -= sign * np.log(np.abs(ratio)) / (2 * np.pi)
        return total - special.exp1(((x - 0.4) ** 2 + (y - 0.6) ** 2) / 2e-6) / (4 * np.pi)

    terms = [Eq(-laplacian(u), source), Eq(u, x, on=domain.boundary)]
    return pn.Problem(domain, terms), field_error(u, domain, exact)


def naca2412():
    s = (1 - np.cos(np.linspace(0, np.pi, 100))) / 2
    half = 0.6 * (0.2969 * s**0.5 - 0.126 * s - 0.3516 * s**2 + 0.2843 * s**3 - 0.1015 * s**4)
    camber = np.where(s < 0.4, 0.125 * (0.8 * s - s**2), (0.2 + 0.8 * s - s**2) / 18)
    return np.append(s[::-1], s[1:]), np.append((camber + half)[::-1], (camber - half)[1:])


@case
def aerofoil():
    xs, ys = naca2412()
    domain = pn.Box(x=(-1, 2), y=(-1, 1), name="far") - pn.Polygon(x=xs, y=ys, name="wing")
    x, y = domain.coords
    psi = pn.Field("psi", x, y)
    terms = [
        Eq(laplacian(psi)),
        Eq(psi, 0, on=domain.boundary["wing"]),
        Eq(psi, y, on=domain.boundary["far"]),
    ]

    def panels(z):
        """ψ - y as a layer of sources, constant on panels that shrink towards each vertex."""
        ends = []
        for loop, count in (
            (xs + 1j * ys, 12),
            (np.array([-1 - 1j, 2 - 1j, 2 + 1j, -1 + 1j]), 150),
        ):
            share = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2
            ends.append(loop[:, None] + (np.roll(loop, -1) - loop)[:, None] * share)
        a, b = (
            np.concatenate([own[:, part].ravel() for own in ends])
            for part in (slice(-1), slice(1, None))
        )

        def layer(z):
            local = (z[:, None] - a) / ((b - a) / abs(b - a)) + 1e-300j
            return (
                local * np.log(local) - (local - abs(b - a)) * np.log(local - abs(b - a))
            ).real - abs(b - a)

        middles = (a + b) / 2
        wanted = np.where(np.arange(len(a)) < 12 * len(xs), -middles.imag, 0)
        return z.imag + layer(z) @ np.linalg.solve(layer(middles), wanted)

    known = {}

    def errors(solution):
        even, wing = domain.sample(2000), domain.boundary["wing"].sample(2000)
        if not known:
            known["psi"] = panels(even["x"] + 1j * even["y"])
        found = solution(psi, even)
        worst = max(np.abs(found - known["psi"]).max(), np.abs(solution(psi, wing)).max())
        return {"psi": relative(found, known["psi"]), "largest": worst}

    return pn.Problem(domain, terms), errors


@case
def spherical():
    domain = pn.Box(r=(0, 1), theta=(0, np.pi), phi=(0, 2 * np.pi), periodic="phi")
    r, theta, phi = domain.coords
    u, sin = pn.Field("u", r, theta, phi), np.sin(theta)
    exact = r * sin * np.cos(phi) + r**2 * (3 * np.cos(theta) ** 2 - 1) / 2
    angular = (sin * u.d(theta)).d(theta) / sin + u.d(phi, phi) / sin**2
    terms = [
        Eq(((r**2 * u.d(r)).d(r) + angular) / r**2),
        Eq(u, exact, on=domain.at(r=1)),
        Eq(u, 0, on=domain.at(r=0)),
    ]
    return pn.Problem(domain, terms), field_error(u, domain, exact)


@case
def charges():
    domain = pn.Box(x=(0, 1), y=(0, 1), z=(0, 1))
    u, here = pn.Field("u", *domain.coords), vector(*domain.coords)
    places = [(1, [-0.05, 0.3, 0.4]), (-1, [0.7, 1.05, 0.6]), (1, [0.4, 0.6, -0.05])]
    exact = sum(q / np.linalg.norm(here - np.array(place)) for q, place in places)
    terms = [Eq(laplacian(u)), Eq(u, exact, on=domain.boundary)]
    return pn.Problem(domain, terms), field_error(u, domain, exact)


@case
def fichera():
    domain = pn.Box(x=(-1, 1), y=(-1, 1), z=(-1, 1)) - pn.Box(x=(0, 1), y=(0, 1), z=(0, 1))
    u = pn.Field("u", *domain.coords)
    terms = [Eq(-laplacian(u), 1), Eq(u, 0, on=domain.boundary)]
    return pn.Problem(domain, terms), field_error(u, domain, fichera_by_elements)


@cache
def _fichera_elements(degree=4, levels=7):
    """Tensor-product finite elements, graded towards 0, by conjugate gradients."""
    half = np.append(0.3 ** np.arange(1, levels)[::-1], [0.7, 1])
    ends = np.concatenate([-half[::-1], [0], half])
    lobatto = (1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2
    nodes = np.append((ends[:-1, None] + np.diff(ends)[:, None] * lobatto[:-1]).ravel(), 1)

    def shapes(x, order=0):
        cells = np.clip(np.searchsorted(ends, x) - 1, 0, len(ends) - 2)
        widths, powers = np.diff(ends)[cells], np.linalg.inv(np.vander(lobatto, increasing=True))
        own = (
            polynomial.polyval((x - ends[cells]) / widths, polynomial.polyder(powers, order))
            / widths**order
        )
        table = np.zeros((len(x), len(nodes)))
        table[np.arange(len(x)), degree * cells + np.arange(degree + 1)[:, None]] = own
        return table[:, 1:-1]

    gauss, weights = legendre.leggauss(degree + 1)
    x = (ends[:-1, None] + np.diff(ends)[:, None] * (gauss + 1) / 2).ravel()
    w = np.outer(np.diff(ends), weights / 2).ravel()
    mass, stiffness = (shapes(x, k).T * w @ shapes(x, k) for k in (0, 1))
    values, modes = linalg.eigh(stiffness, mass)
    sums, free = values[:, None, None] + values[:, None] + values, nodes[1:-1] < 0
    is_free = free[:, None, None] | free[:, None] | free

    def along_all(matrix, u):
        return np.einsum("ai,bj,ck,ijk->abc", matrix, matrix, matrix, u, optimize=True)

    def masked(outer, factors):
        def apply(u):
            return (
                is_free
                * along_all(outer, factors * along_all(outer.T, is_free * u.reshape(sums.shape)))
            ).ravel()

        return LinearOperator((sums.size,) * 2, apply, dtype=float)

    load = np.einsum("i,j,k->ijk", *[w @ shapes(x)] * 3) * is_free
    u, failed = cg(masked(mass @ modes, sums), load.ravel(), rtol=1e-9, M=masked(modes, 1 / sums))
    assert not failed
    return shapes, u.reshape(sums.shape)


def fichera_by_elements(x, y, z):
    shapes, u = _fichera_elements()
    return np.einsum(
        "ni,nj,nk,ijk->n",
        shapes(x),
        shapes(y),
        shapes(z),
        u,
        optimize=["einsum_path", (2, 3), (1, 2), (0, 1)],
    )


@case
def l_shape():
    domain = pn.Box(x=(-1, 1), y=(-1, 1)) - pn.Box(x=(0, 1), y=(-1, 0))
    x, y = domain.coords
    u, angle = pn.Field("u", x, y), np.arctan2(-(x + y), y - x) + 0.75 * np.pi
    exact = (x**2 + y**2) ** (1 / 3) * np.sin(2 * angle / 3)
    terms = [Eq(laplacian(u)), Eq(u, exact, on=domain.boundary)]
    return pn.Problem(domain, terms), field_error(u, domain, exact)
