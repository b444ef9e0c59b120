"""Problems on which users of other libraries got stuck, solved with no settings.

By default each gets a small budget of steps and a loose bound. `pytest -m slow` solves them with no
limit given, to a relative error of 1e-5.
"""

import warnings

import numpy as np
import pytest

import pinnate as pn
from pinnate import nn


class Solver:
    def __init__(self, is_full):
        self.is_full = is_full
        self.bound = 1e-5 if is_full else 1e-3

    def __call__(self, problem, steps=30, **settings):
        return pn.solve(problem, steps=None if self.is_full else steps, **settings)

    def check(self, problem, steps=30, **settings):
        solution = self(problem, steps, **settings)
        assert solution.report.verdict == "converged"
        assert max(solution.report.relative_l2.values()) <= self.bound
        return solution


@pytest.fixture(params=["quick", pytest.param("full", marks=pytest.mark.slow)])
def solve(request):
    return Solver(request.param == "full")


def line(low, high):
    domain = pn.Box(x=(low, high))
    (x,) = domain.coords
    return domain, x, pn.Field("u", x)


def span(end):
    domain = pn.Time(t=(0, end))
    (t,) = domain.coords
    return domain, t, pn.Field("u", t)


def strip(low, high):
    domain = pn.Box(x=(low, high)) * pn.Time(t=(0, 1))
    x, t = domain.coords
    return domain, x, t, pn.Field("u", x, t)


@pytest.mark.filterwarnings("ignore:.*do not pin down u")
def test_a_column_of_values_fits_like_a_flat_array(solve):
    domain, x, u = line(0, 1)
    xs, between = np.linspace(0, 1, 20), np.linspace(0, 1, 77)
    values = np.sin(2 * np.pi * xs)
    flat, column = (
        solve(pn.Problem(domain, [pn.Data(u, v, x=xs)]))(u, x=between)
        for v in (values, values[:, None])
    )
    np.testing.assert_array_equal(flat, column)
    np.testing.assert_allclose(flat, np.sin(2 * np.pi * between), atol=1e-3)


def test_many_oscillations_between_two_values(solve):
    domain, x, u = line(0.5, 3.14)
    terms = [pn.Eq(u.d(x, x) + 400 * u), pn.Eq(u, np.sin(20 * x), on=domain.boundary)]
    solve.check(pn.Problem(domain, terms, exact={u: np.sin(20 * x)}), steps=100)


@pytest.mark.parametrize("order", [1, -1])
def test_robin_condition_on_a_pentagon(solve, order):
    xs = [3.92705, 2.42705, -2.42705, -3.92705, 0]
    ys = [0, -4.61653, -4.61653, 0, 2.85317]
    domain = pn.Polygon(x=xs[::order], y=ys[::order])
    x, y = domain.coords
    u, exact = pn.Field("u", x, y), x**2 - y**2
    robin = pn.Eq(pn.dn(u) + u, pn.normal @ pn.vector(2 * x, -2 * y) + exact, on=domain.boundary)
    solve.check(pn.Problem(domain, [pn.Eq(pn.laplacian(u)), robin], exact={u: exact}), steps=16)


def test_wave_with_an_initial_velocity(solve):
    domain, x, t, u = strip(0, 1)
    one, three = np.sin(np.pi * x), np.sin(3 * np.pi * x)
    terms = [
        pn.Eq(u.d(t, t), u.d(x, x)),
        pn.Eq(u, 0, on=domain.boundary),
        pn.Eq(u, one / 2, on=domain.initial),
        pn.Eq(u.d(t), np.pi * three, on=domain.initial),
    ]
    exact = one * np.cos(np.pi * t) / 2 + three * np.sin(3 * np.pi * t) / 3
    solve.check(pn.Problem(domain, terms, exact={u: exact}), steps=64)


@pytest.mark.parametrize("length", [6e-6, 6, 6000])
def test_bending_moment_at_any_length(solve, length):
    domain, x, u = line(0, length)
    terms = [pn.Eq(u.d(x, x), -1), pn.Eq(u, 0, on=domain.boundary)]
    solve.check(pn.Problem(domain, terms, exact={u: x * (length - x) / 2}), steps=16)


def test_clamped_beam(solve):
    domain, x, u = line(0, 1)
    ends = [pn.Eq(e, 0, on=domain.boundary) for e in (u, u.d(x))]
    exact = -(x**2) * (1 - x) ** 2 / 24
    solve.check(pn.Problem(domain, [pn.Eq(u.d(x, x, x, x), -1), *ends], exact={u: exact}))


def test_two_layers_of_very_different_conductivity(solve):
    domain = pn.Box(x=(0, 1), y=(0, 1))
    x, y = domain.coords
    lower, upper = pn.Box(x=(0, 1), y=(0, 0.5)), pn.Box(x=(0, 1), y=(0.5, 1))
    a, b = pn.Field("a", x, y, on=lower), pn.Field("b", x, y, on=upper)
    terms = [
        pn.Eq(pn.div(1.38 * pn.grad(a))),
        pn.Eq(pn.div(400 * pn.grad(b))),
        pn.Eq(a, 293.15, on=domain.at(y=0)),
        pn.Eq(400 * pn.dn(b), 200, on=domain.at(y=1)),
        pn.Eq(pn.dn(a), 0, on=lower.at(x=0) | lower.at(x=1)),
        pn.Eq(pn.dn(b), 0, on=upper.at(x=0) | upper.at(x=1)),
        pn.Eq(a, b, on=domain.at(y=0.5)),
        pn.Eq(1.38 * a.d(y), 400 * b.d(y), on=domain.at(y=0.5)),
    ]
    solution = solve(pn.Problem(domain, terms), steps=48)
    below, above = lower.sample(200), upper.sample(200)
    np.testing.assert_allclose(
        solution(a, below) - 293.15, 200 * below["y"] / 1.38, atol=40 * solve.bound
    )
    rise = 100 / 1.38 + (above["y"] - 0.5) / 2
    np.testing.assert_allclose(solution(b, above) - 293.15, rise, rtol=solve.bound)


def decay_problem(folder, factor, energy):
    domain, t, u = span(2000)
    ts = np.linspace(0, 2000, 50)
    clean = 1 / (1e-3 + 7.8e8 * np.exp(-111000 / (8.314 * 371)) * ts)
    noisy = clean * (1 + 0.01 * np.random.default_rng(0).normal(size=50))
    path = folder / "decay.csv"
    path.write_text("t;D\n" + "".join(f"{a};{b}\n" for a, b in zip(ts, noisy, strict=True)))
    table = pn.read_table(path)
    terms = [
        pn.Eq(u.d(t), -factor * np.exp(-energy / (8.314 * 371)) * u**2),
        pn.Eq(u, 1000, on=domain.initial),
        pn.Data(u, table["D"], t=table["t"]),
    ]
    # The same fit with the closed form, linearised about the truth.
    slope = -(clean**2) * np.exp(-111000 / (8.314 * 371)) * ts
    return pn.Problem(domain, terms), np.std(noisy - clean) / np.linalg.norm(slope)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("guess", [1, 1e8])
def test_rate_constant_from_a_noisy_file(solve, tmp_path, guess, positive):
    factor = pn.Unknown("A", guess=guess, positive=positive)
    problem, spread = decay_problem(tmp_path, factor, 111000)
    solution = solve(problem, steps=140)
    assert abs(solution[factor] - 7.8e8) < 3 * solution.stderr(factor)
    assert solution.stderr("A") == pytest.approx(spread, rel=0.1)


def test_unknowns_that_cannot_be_told_apart(solve, tmp_path):
    problem, _ = decay_problem(tmp_path, pn.Unknown("A", guess=1e8), pn.Unknown("E", guess=1e5))
    with pytest.warns(pn.PinnateWarning, match="A and E cannot be told apart"):
        solution = solve(problem, steps=140)
    assert "cannot be told apart" in str(solution.report)
    assert solution.report.verdict != "converged"
    assert solution.stderr("A") == np.inf


def test_diffusivity_from_final_values_and_a_warm_start(solve):
    domain, x, t, u = strip(-1, 1)
    c, exact = pn.Unknown("C", guess=2), np.exp(-t) * np.sin(np.pi * x)

    def problem(xs):
        terms = [
            pn.Eq(u.d(t) - c * u.d(x, x), (np.pi**2 - 1) * exact),
            pn.Eq(u, 0, on=domain.boundary),
            pn.Eq(u, np.sin(np.pi * x), on=domain.initial),
            pn.Data(u, np.exp(-1) * np.sin(np.pi * xs), x=xs, t=1),
        ]
        return pn.Problem(domain, terms, exact={u: exact})

    first = solve.check(problem(np.linspace(-1, 1, 10)), steps=16)
    assert first[c] == pytest.approx(1, abs=solve.bound)
    second = pn.solve(problem(np.linspace(-0.7, 0.9, 12)), start=first, steps=0)
    points = domain.sample(50)
    np.testing.assert_array_equal(second(u, points), first(u, points))
    assert second[c] == first[c]


def test_integro_differential_equation(solve):
    domain, x, t, u = strip(0, np.pi / 2)
    exact = np.exp(-t) * np.sin(x)
    terms = [
        pn.Eq(u.d(t), u.d(x, x) + pn.integral(u, x, 0, np.pi / 2) - np.exp(-t)),
        pn.Eq(u, exact, on=domain.boundary | domain.initial),
    ]
    solve.check(pn.Problem(domain, terms, exact={u: exact}), steps=12)


@pytest.mark.filterwarnings("ignore:The verdict is 'doubtful'")
def test_unknown_coefficient_field(solve):
    domain, x, u = line(0, 1)
    q, xs = pn.Field("q", x), np.linspace(0, 1, 50)
    terms = [
        pn.Eq(-u.d(x, x) + q * u, (np.pi**2 + x**2) * np.sin(np.pi * x)),
        pn.Eq(u, 0, on=domain.boundary),
        pn.Data(u, np.sin(np.pi * xs), x=xs),
    ]
    inner = np.linspace(0.1, 0.9, 81)
    np.testing.assert_allclose(
        solve(pn.Problem(domain, terms), steps=100)(q, x=inner), inner**2, atol=1e-2
    )


def test_eigenvalue(solve):
    domain, x, u = line(0, 1)
    value = pn.Unknown("lambda", guess=8)
    terms = [pn.Eq(u.d(x, x) + value * u), pn.Eq(u, 0, on=domain.boundary)]
    solution = solve(pn.Problem(domain, [*terms, pn.Eq(pn.integral(u**2, x, 0, 1), 1)]), steps=64)
    assert solution[value] == pytest.approx(np.pi**2, abs=1e-6)
    assert np.isnan(solution.stderr(value))
    xs = np.linspace(0, 1, 21)
    np.testing.assert_allclose(abs(solution(u, x=xs)), 2**0.5 * np.sin(np.pi * xs), atol=1e-5)
    with pytest.warns(pn.PinnateWarning, match="u = 0 was found"):
        solve(pn.Problem(domain, terms))


def test_vector_laplacian():
    domain = pn.Box(x=(0, 1), y=(0, 1))
    x, y = domain.coords
    values = domain.evaluate(pn.laplacian(pn.vector(x**2 + y**2, x**2 - y**2)), 3)
    assert values.tolist() == [[4, 0]] * 3


def test_delay_equation(solve):
    domain, t, u = span(2)
    start = pn.Eq(u, 1, on=domain.initial)
    exact = 1 - t + np.where(t > 1, (t - 1) ** 2 / 2, 0)
    problem = pn.Problem(
        domain, [pn.Eq(u.d(t), -u.at(t=t - 1, outside=1)), start], exact={u: exact}
    )
    assert solve(problem).report.relative_l2["u"] <= 1e-3
    with pytest.raises(pn.ProblemError, match="outside"):
        pn.Problem(domain, [pn.Eq(u.d(t), -u.at(t=t - 1)), start])


def test_volterra_equation(solve):
    domain, t, u = span(2)
    s = pn.Dummy("s")
    terms = [pn.Eq(u, 1 + pn.integral((t - s) * u.at(t=s), s, 0, t))]
    solve.check(pn.Problem(domain, terms, exact={u: np.cosh(t)}), steps=12)


def test_second_order_on_a_relu_network_is_refused():
    domain, x, u = line(0, 1)
    terms = [pn.Eq(u.d(x, x), 1, name="rod"), pn.Eq(u, 0, on=domain.boundary)]

    def network(n_in, n_out, rng):
        return nn.MLP(n_in, n_out, activation=nn.relu, rng=rng)

    with pytest.raises(pn.ProblemError, match="'rod'.*smooth activation"):
        pn.solve(pn.Problem(domain, terms), network=network)


def test_a_field_that_was_in_no_term_is_refused():
    domain, x, u = line(0, 1)
    solution = pn.solve(pn.Problem(domain, [pn.Eq(u, x)]), steps=10)
    for stranger in (pn.Field("w", x), u + pn.Field("w", x).d(x), "w", pn.Unknown("w") * u):
        with pytest.raises(pn.ProblemError, match="w was in no term.*Add a term"):
            solution(stranger, x=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_the_root_of_a_field_that_goes_negative_is_reported(seed):
    domain, t, u = span(3)
    terms = [pn.Eq(u.d(t), -1 - np.sqrt(u), name="tank"), pn.Eq(u, 1, on=domain.initial)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            solution = pn.solve(pn.Problem(domain, terms), steps=30, seed=seed)
        except pn.TrainingError as error:
            message = str(error)
        else:
            message = str(caught[-1].message)
            assert solution.report.verdict == "failed"
            assert np.isfinite(solution(u, t=np.linspace(0, 3, 50))).all()
    assert "'tank'" in message and "positive=True" in message
