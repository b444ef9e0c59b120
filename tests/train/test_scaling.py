"""The same problem in other units reaches the same error."""

import numpy as np
import pytest

import pinnate as pn
from pinnate.ansatz.scaling import find_scales


class Units:
    """Random scales from 1e-9 to 1e9, and shifts of up to a thousand of them."""

    def __init__(self, seed):
        self.rng = None if seed is None else np.random.default_rng(seed)

    def factor(self):
        return 10 ** self.rng.uniform(-9, 9) if self.rng else 1.0

    def frame(self):
        scale = self.factor()
        return scale, scale * self.rng.uniform(-1e3, 1e3) if self.rng else 0.0

    def eq(self, lhs, rhs, **options):
        factor = self.factor()
        return pn.Eq(factor * lhs, factor * rhs, **options)

    def field(self, name, *coords):
        """A field in these units, and the same in the original ones."""
        field, (scale, shift) = pn.Field(name, *coords), self.frame()
        return (field - shift) / scale


def conduction(units):
    (length, left), (time, start) = units.frame(), units.frame()
    domain = pn.Box(x=(left, left + length)) * pn.Time(t=(start, start + time))
    x, t = domain.coords
    u, exact = units.field("u", x, t), np.exp((start - t) / time) * np.cos((x - left) / length)
    terms = [
        units.eq(time * u.d(t), length**2 * u.d(x, x)),
        units.eq(u, exact, on=domain.initial | domain.at(x=left + length)),
        units.eq(pn.dn(u), 0, on=domain.at(x=left)),
    ]
    return pn.Problem(domain, terms), [(u, exact)]


def bratu(units):
    length, left = units.frame()
    domain = pn.Box(x=(left, left + length))
    (x,) = domain.coords
    u, exact = units.field("u", x), -2 * np.log(np.cos((x - left) / length))
    terms = [units.eq(length**2 * u.d(x, x), 2 * np.exp(u)), units.eq(u, exact, on=domain.boundary)]
    return pn.Problem(domain, terms), [(u, exact)]


def coupled(units):
    time, start = units.frame()
    domain = pn.Time(t=(start, start + time))
    (t,) = domain.coords
    u, v, decay = units.field("u", t), units.field("v", t), 1 / (1 + (t - start) / time)
    terms = [
        units.eq(time * u.d(t), -(u**2)),
        units.eq(time * v.d(t), u**3),
        units.eq(u, 1, on=domain.initial),
        units.eq(v, 0, on=domain.initial),
    ]
    return pn.Problem(domain, terms), [(u, decay), (v, (1 - decay**2) / 2)]


def error(make, seed, network):
    """Down to rounding, which does depend on the units."""
    problem, pairs = make(Units(seed))
    solution, points = pn.solve(problem, steps=12, network=network), problem.domain.sample(200)
    least = 1e-9 if solution.report.ansatz == "marched" else 1e-12  # where each is content
    return max(least, *[np.std(solution(e - exact, points)) for e, exact in pairs])


@pytest.mark.parametrize("network", [None, "global"])
@pytest.mark.parametrize("make", [conduction, bratu, coupled])
def test_the_error_does_not_depend_on_the_units(make, network):
    plain = error(make, None, network)
    assert plain < 1e-4
    for seed in range(3):
        assert plain / 10 < error(make, seed, network) < plain * 10


def scales_of(domain, terms):
    return find_scales(pn.Problem(domain, terms).task)


def test_rounding_in_a_condition_is_not_taken_for_a_size():
    domain = pn.Box(x=(0, 1))
    (x,) = domain.coords
    u, v = pn.Field("u", x), pn.Field("v", x)
    ends = [pn.Eq(field, np.sin(np.pi * x), on=domain.boundary) for field in (u, v)]
    scales = scales_of(domain, [pn.Eq(u.d(x, x), 1e6), pn.Eq(v.d(x, x), 1e-3 * u), *ends])
    assert 1e4 < scales["u"].size < 1e6
    assert 0.1 < scales["v"].size < 1e2


def test_a_nonlinear_condition_gives_the_offset():
    domain = pn.Box(x=(0, 1))
    (x,) = domain.coords
    u = pn.Field("T", x)
    radiation = pn.Eq(-pn.dn(u), 5.67e-8 * (u**4 - 300.0**4), on=domain.boundary)
    scales = scales_of(domain, [pn.Eq(-u.d(x, x), 1), radiation])
    assert abs(scales["T"].offset[0]) == pytest.approx(300)


def test_growth_far_beyond_the_data_is_followed():
    domain = pn.Time(t=(0, 8))
    (t,) = domain.coords
    u = pn.Field("u", t)
    terms = [pn.Eq(u.d(t), u), pn.Eq(u, 1, on=domain.initial)]
    report = pn.solve(pn.Problem(domain, terms, exact={u: np.exp(t)}), steps=120).report
    assert report.relative_l2["u"] < 1e-5
