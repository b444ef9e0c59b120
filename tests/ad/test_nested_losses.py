"""Losses that hold derivatives, as users write them. Each runs eagerly and under `jit`."""

import copy
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pinnate import ad, nn
from pinnate import graph as g
from pinnate.ad.recording import Recording
from pinnate.optim.first_order import SGD, Adam


@pytest.fixture(params=["eager", "jit"])
def finish(request):
    return ad.jit if request.param == "jit" else lambda f: f


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def flat(tree):
    return ad.ravel(tree)[0]


def assert_is_gradient(gradient, loss, params, rtol=1e-6):
    x, unravel = ad.ravel(params)
    for seed in range(2):
        step = 1e-6 * normal(x.size, seed=seed)
        difference = (loss(unravel(x + step)) - loss(unravel(x - step))) / 2
        assert difference != 0
        assert flat(gradient) @ step == pytest.approx(difference, rel=rtol, abs=0)


def check(finish, loss, params, trains=True, lr=1e-2):
    value_and_grad = finish(ad.value_and_grad(loss))
    first, gradient = value_and_grad(params)
    assert_is_gradient(gradient, loss, params)
    assert set(map(type, ad.tree.flatten(gradient)[0])) == {np.ndarray}
    if trains:
        assert loss(train(value_and_grad, params, lr)) < 0.7 * first


def train(value_and_grad, params, lr, steps=20):
    optimiser = Adam(lr=lr)
    state = optimiser.init(params)
    for _ in range(steps):
        params, state = optimiser.update(params, value_and_grad(params)[1], state)
    return params


@pytest.mark.parametrize("layer", [nn.Dense(3, 4, np.tanh, rng=0), nn.Maxout(3, 4, 3, rng=0)])
def test_a1_one_pullback_for_input_and_weights(finish, layer):
    primals, seed = (nn.Sequential(layer, nn.Dense(4, 2, rng=1)), normal(5, 3)), normal(5, 2)
    before = copy.deepcopy((primals, seed))
    gradients = finish(lambda m, x, w: ad.vjp(lambda m, x: m(x), m, x)[1](w))(*primals, seed)
    assert_is_gradient(gradients, lambda p: np.sum(p[0](p[1]) * seed), primals)
    ad.tree_map(lambda a, b: assert_array_equal(a.shape, b.shape), gradients, primals)
    ad.tree_map(assert_array_equal, before, (primals, seed))


def test_a2_convolution_with_batch_norm_in_mixed_precision(finish):
    model = nn.Sequential(
        nn.Conv(4, 2, 3, padding=1, rng=0, dtype=np.float32),
        nn.BatchNorm(2, dtype=np.float32),
        nn.relu,
    )
    image, target = normal(1, 7, 7, 4).astype(np.float32), normal(1, 7, 7, 2)
    weights, unravel = ad.ravel(model)

    def loss(weights):
        return np.mean((unravel(weights)(image) - target) ** 2)

    gradient = finish(ad.grad(loss))(weights)
    assert (gradient.dtype, gradient.shape) == (np.float32, (3 * 3 * 4 * 2 + 2 + 4,))
    assert_is_gradient(gradient, loss, weights.astype(float), rtol=1e-4)
    assert len(g.walk(Recording("test", ad.grad(loss), (weights,)).outputs)) < 200


@pytest.mark.parametrize("optimiser", [Adam(lr=0.05), SGD(lr=0.1), SGD(lr=0.1, momentum=0.5)])
def test_a3_through_an_inner_training_loop(finish, optimiser, capsys):
    x = normal(8, 2)

    def outer(teacher):
        student = {"net": nn.Dense(2, 1, rng=1), "unused": np.ones(2)}
        state = optimiser.init(student)
        for _ in range(3):
            try:
                # The second term's gradient is zero, yet depends on the teacher.
                value, gradient = ad.value_and_grad(
                    lambda s: (
                        np.mean((s["net"](x) - teacher(x)) ** 2)
                        + np.sum(s["unused"] * (teacher.bias - teacher.bias))
                    )
                )(student)
                raise KeyError
            except KeyError:
                print("inner loss", value, f"{value:.3f}")
            student, state = optimiser.update(student, gradient, state)
        return np.sum((student["net"].bias - 0.15) ** 2) + 1e-3 * student["unused"].var()

    check(finish, outer, nn.Dense(2, 1, rng=0).replace(bias=np.array([-0.1])), lr=0.1)
    assert "inner loss Traced(" in capsys.readouterr().out


@pytest.mark.parametrize("batch", [1, 16])
def test_a4_fit_of_values_and_input_gradients(finish, batch):
    data, target = normal(batch, 4), normal(batch, 1, seed=1)
    data[:, 2:] = [0.5, -1.0]

    def loss(model):
        slopes = ad.grad(lambda rows: model(rows[:, :2]).sum())(data)
        misfit = (slopes[:, 0] - data[:, 2]) ** 2 + (slopes[:, 1:2][:, 0] - data[..., -1]) ** 2
        return 0.1 * np.mean((model(data[:, :2]) - target) ** 2) + misfit.mean()

    check(finish, loss, nn.MLP(2, 1, hidden=(50, 50), rng=0))


@pytest.mark.parametrize("jacobian", [ad.jacfwd, ad.jacrev])
def test_a5_squared_input_jacobian_of_a_convolution(finish, jacobian):
    image = normal(1, 28, 28, 1)
    model = nn.Sequential(nn.Conv(1, 2, 3, 5, rng=0), nn.relu, nn.flatten, nn.Dense(72, 2, rng=1))
    assert_allclose(jacobian(model)(image), ad.jacrev(model)(image), atol=1e-15)
    check(finish, lambda m: np.sum(jacobian(m)(image) ** 2), model)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (nn.MLP(3, 2, (8, 8), nn.elu, rng=0), (4, 3)),
        (
            nn.Sequential(
                nn.Conv(2, 3, (3,), activation=nn.elu, rng=0), nn.Conv(3, 1, (2,), rng=1)
            ),
            (2, 9, 2),
        ),
    ],
)
def test_a6_squared_jvp(finish, model, shape):
    x, v = normal(*shape), normal(*shape, seed=1)
    check(finish, lambda m: np.sum(ad.jvp(m, (x,), (v,))[1] ** 2), model)


def test_a7_jvp_through_a_gated_network(finish):
    model, x, v = nn.GatedMLP(2, 6, (8, 8), rng=0), normal(4, 2), normal(4, 2, seed=1)
    tangent = finish(lambda m: ad.jvp(m, (x,), (v,))[1])(model)
    assert_allclose(tangent, (model(x + 1e-6 * v) - model(x - 1e-6 * v)) / 2e-6, atol=1e-8)
    check(finish, lambda m: np.sum(ad.jvp(m, (x,), (v,))[1] ** 2), model, trains=False)


def test_a8_hessian_diagonal_by_forward_over_forward(finish):
    x = normal(3)

    def diagonal(model):
        def second(v):
            return ad.jvp(lambda x: ad.jvp(model, (x,), (v,))[1], (x,), (v,))[1]

        return ad.vmap(second, out_axes=-1)(np.eye(3)), ad.hessian_diagonal(model)(x)

    layer = nn.Dense(3, 2, np.sin, rng=0)
    for found in finish(diagonal)(layer):
        assert_allclose(found, -np.sin(x @ layer.weight)[:, None] * layer.weight.T**2)
    assert_array_equal(finish(diagonal)(nn.MLP(3, 2, (4,), None, rng=0)), np.zeros((2, 2, 3)))


def test_a9_the_inner_function_closes_over_the_weights(finish):
    def loss(w):
        return ad.grad(lambda x: np.sin(w * x))(0.5) ** 2

    expected = 2 * (2 * np.cos(1)) * (np.cos(1) - np.sin(1))
    assert finish(ad.grad(loss))(2.0) == pytest.approx(expected, rel=1e-14)


def test_a10_all_four_orders_agree(finish):
    model, x = nn.MLP(1, 1, (6, 6), rng=0), np.linspace(-2, 2, 7)[:, None]

    def loss(model, inner):
        return np.mean((np.cos(x) - inner(lambda x: model(x).sum())(x)) ** 2)

    gradients = [
        finish(outer(lambda m, inner=inner: loss(m, inner)))(model)
        for outer, inner in itertools.product([ad.grad, ad.jacfwd], repeat=2)
    ]
    assert_is_gradient(gradients[0], lambda m: loss(m, ad.grad), model)
    for other in gradients[1:]:
        assert_allclose(flat(other), flat(gradients[0]), rtol=1e-12, atol=1e-15)


class Flow(nn.Module):
    """Affine couplings between a set X and a latent Z, over a Gaussian base."""

    def __init__(self):
        self.for_z, self.for_x = nn.Dense(2, 4, rng=0), nn.Dense(2, 4, rng=1)
        self.base = nn.frozen({"mean": np.array([0.5, -0.5]), "spread": 2.0})

    def __call__(self, x, z):
        log_scale, shift = np.split(self.for_z(ad.stop_gradient(x.mean(0))), 2)
        z, log_det = z * np.exp(log_scale) + shift, log_scale.sum()
        log_scale, shift = np.split(self.for_x(ad.stop_gradient(z)), 2)
        y, log_det = x * np.exp(log_scale) + shift, log_det + len(x) * log_scale.sum()
        standard = (np.vstack([y, z]) - self.base["mean"]) / self.base["spread"]
        return 0.5 * np.sum(standard**2) - log_det


def flow_gradient(flow, x, z):
    """In closed form: with the cuts, each coupling sees its own Gaussian terms only."""

    def coupling(layer, context, rows):
        log_scale, shift = np.split(layer(context), 2)
        out = rows * np.exp(log_scale) + shift
        pull = (out - [0.5, -0.5]) / 4
        bias = np.concatenate([(pull * (out - shift)).sum(0) - len(rows), pull.sum(0)])
        return out, np.concatenate([np.outer(context, bias).ravel(), bias])

    (z,), for_z = coupling(flow.for_z, x.mean(0), z[None])
    return np.concatenate([for_z, coupling(flow.for_x, z, x)[1]])


def test_a11_a_flow_with_stopped_gradients(finish):
    flow, x, z = Flow(), normal(5, 2), normal(2, seed=1)
    value_and_grad = finish(ad.value_and_grad(lambda flow: flow(x, z)))
    first, gradient = value_and_grad(flow)
    assert_allclose(flat(gradient), flow_gradient(flow, x, z), rtol=1e-12)
    assert flat(gradient).all()
    assert train(value_and_grad, flow, 0.03)(x, z) < first - 1


def test_a12_random_draws_and_a_frozen_base(finish):
    flow, x, rng, draws = Flow(), normal(5, 2), np.random.default_rng(0), []

    def loss(flow):
        draws.append(rng.normal(size=2))
        return flow(x, draws[-1])

    value_and_grad = finish(ad.value_and_grad(loss))
    for _ in range(3):
        gradient = value_and_grad(flow)[1]
        assert_allclose(flat(gradient), flow_gradient(flow, x, draws[-1]), rtol=1e-12)
        assert_array_equal(gradient.base["mean"], 0)
    assert len(draws) == (1 if finish is ad.jit else 3)
    trained = train(value_and_grad, flow, 0.03)
    assert (list(trained.base["mean"]), trained.base["spread"]) == ([0.5, -0.5], 2)
    assert (flat(trained) != flat(flow)).all()
