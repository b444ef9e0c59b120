"""Modules as a field's network, on the compiled path."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pinnate as pn
from pinnate import ad, backends, nn


def snake(x):
    return x + np.sin(x) ** 2


@ad.custom_jvp
def opaque_snake(x):
    return ad.stop_gradient(snake(x))  # so that every derivative must come from the rule


@opaque_snake.defjvp
def _(primals, tangents):
    (x,), (t,) = primals, tangents
    return opaque_snake(x), (1 + np.sin(2 * x)) * t


def network_with(activation):
    class Network(nn.Module):
        def __init__(self, n_in, n_out, rng):
            self.mix = nn.frozen(rng.normal(size=(n_in, 3)))
            self.inner, self.outer = nn.Dense(3, 12, rng=rng), nn.Dense(12, n_out, rng=rng)
            self.shift = rng.normal(size=12)

        def __call__(self, x):
            return self.outer(activation(self.inner(x @ self.mix) + self.shift))

    return Network


def oscillator():
    domain = pn.Box(x=(0, 1))
    (x,) = domain.coords
    u = pn.Field("u", x)
    return pn.Problem(
        domain, [pn.Eq(u.d(x, x), -4 * u), pn.Eq(u, np.sin(2 * x), on=domain.boundary)]
    )


def test_a_custom_rule_gives_the_same_residuals_and_jacobian():
    found, expected = (
        pn.Objective(oscillator(), network=network_with(f), points=33)
        for f in (opaque_snake, snake)
    )
    weights = expected.parameters + 0.1
    assert_allclose(found.residuals(weights), expected.residuals(weights), 1e-10, 1e-12)
    assert_allclose(found.jacobian(weights), expected.jacobian(weights), 1e-10, 1e-12)


@pytest.mark.filterwarnings("ignore::pinnate.PinnateWarning")
@pytest.mark.parametrize("network", [network_with(opaque_snake), nn.FourierMLP])
def test_a_module_solves_an_equation(network):
    solution = pn.solve(oscillator(), network=network, points=64, steps=40, progress=False)
    x = np.linspace(0, 1, 11)
    assert solution.report.backend == backends.describe()["backend"]
    assert_allclose(solution("u", x=x), np.sin(2 * x), atol=1e-4)
