"""Adam and SGD on trees."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pinnate import ad, nn
from pinnate.optim.first_order import SGD, Adam

GRADIENTS = np.array([[1.0, -2.0, 0.0], [3.0, 0.5, 0.0], [-1.0, 1e-9, 0.0]])


def run(optimiser, gradients):
    params = {"w": np.zeros(3)}
    state = optimiser.init(params)
    for gradient in gradients:
        params, state = optimiser.update(params, {"w": gradient}, state)
    return params["w"]


def test_adam_steps_by_weighted_means():
    expected = 0
    for t in (1, 2, 3):
        age = np.arange(t)[::-1]
        mean = np.average(GRADIENTS[:t], 0, 0.9**age)
        square = np.average(GRADIENTS[:t] ** 2, 0, 0.999**age)
        expected -= 0.1 * mean / (np.sqrt(square) + 1e-8)
    assert_allclose(run(Adam(lr=0.1), GRADIENTS), expected, 1e-12)


def test_sgd_with_and_without_momentum():
    assert_allclose(run(SGD(lr=0.1), GRADIENTS), -0.1 * GRADIENTS.sum(0))
    assert_allclose(run(SGD(lr=0.1, momentum=0.5), GRADIENTS), [-0.175, -0.15, -0.1] @ GRADIENTS)


@pytest.mark.parametrize("kind", [Adam, SGD])
def test_derivatives_for_the_rate_and_the_gradients(kind):
    ad.check_grads(lambda lr, a: run(kind(lr=lr), a), (0.1, GRADIENTS + 0.3))
    assert np.isfinite(ad.hessian(lambda a: run(kind(lr=0.1), a).sum())(GRADIENTS)).all()


@pytest.mark.parametrize("optimiser", [Adam(lr=0.05), SGD(lr=0.1, momentum=0.5)])
@pytest.mark.parametrize("finish", [lambda f: f, partial(ad.jit, device="numpy")])
def test_a_whole_step_keeps_float32_and_fits_a_line(optimiser, finish):
    x, traces = np.linspace(-1, 1, 9, dtype=np.float32)[:, None], []

    @finish
    def step(model, state):
        traces.append(1)
        return optimiser.update(
            model, ad.grad(lambda m: np.mean((m(x) - 2 * x - 1) ** 2))(model), state
        )

    model = nn.Dense(1, 1, rng=0, dtype=np.float32)
    state = optimiser.init(model)
    for _ in range(200):
        model, state = step(model, state)
    assert_allclose(ad.ravel(model)[0], np.float32([2, 1]), 1e-3, strict=True)
    assert len(traces) in (1, 200)


def test_bad_settings_and_gradients_are_refused():
    for make in (lambda: Adam(lr=-1), lambda: Adam(b1=1), lambda: SGD(lr=np.nan)):
        with pytest.raises(ValueError, match="must lie in"):
            make()
    with pytest.raises(ValueError, match="shape"):
        run(Adam(), np.ones((1, 1)))
