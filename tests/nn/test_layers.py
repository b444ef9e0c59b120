"""The values of layers, networks and activations."""

import numpy as np
import pytest
import scipy.signal
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from pinnate import ad, nn


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


NETWORKS = [nn.Dense, nn.Maxout, nn.MLP, nn.GatedMLP, nn.FourierMLP, nn.Siren]


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_network_maps_each_point_alone_and_repeats_with_its_seed(kind):
    model, x = kind(3, 2, rng=1), normal(5, 3)
    assert model(x).shape == (5, 2)
    assert_allclose(model(x), [model(row) for row in x])
    assert_array_equal(model(x), kind(3, 2, rng=np.random.default_rng(1))(x))
    assert not np.allclose(model(x), kind(3, 2, rng=2)(x))
    assert kind(3, 2, rng=1, dtype=np.float32)(x.astype(np.float32)).dtype == np.float32
    ad.check_grads(lambda m, x: m(x), (model, x))


@pytest.mark.parametrize("kind", NETWORKS[2:])
def test_default_networks_start_with_outputs_of_order_one(kind):
    x = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    assert all(0.02 < kind(2, 1, rng=seed)(x).std() < 2 for seed in range(5))


def test_layers_of_equal_shape_start_differently():
    model = nn.MLP(4, 4, (4, 4), rng=0)
    assert not np.allclose(model[0].weight, model[1].weight)


def test_gated_network_formula():
    m, x = nn.GatedMLP(2, 1, (4, 4), rng=0, features=3), normal(5, 2)
    phase = x @ m.embedding.frequencies
    h = features = np.hstack([np.cos(phase), np.sin(phase)])
    for layer in m.layers[:2]:
        h = (1 - layer(h)) * m.u(features) + layer(h) * m.v(features)
    assert_allclose(m(x), m.layers[2](h))


def test_maxout_takes_the_largest_piece():
    layer, x = nn.Maxout(3, 2, pieces=4, rng=0), normal(5, 3)
    assert_allclose(layer(x), np.maximum.reduce(np.split(x @ layer.dense.weight, 4, 1)))


@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "widths"),
    [
        (3, 1, 0, [(0, 0), (0, 0)]),
        ((2, 3), (2, 3), (1, 2), [(1, 1), (2, 2)]),
        (4, 1, "same", [(1, 2), (1, 2)]),
        (3, 2, "same", [(1, 1), (0, 1)]),
        ((3,), 2, 1, [(1, 1)]),
        ((7,), 1, "valid", [(0, 0)]),
    ],
)
def test_conv_is_a_correlation(kernel, stride, padding, widths):
    layer = nn.Conv(3, 2, kernel, stride, padding, rng=0).replace(bias=np.array([1.0, -1.0]))
    x = normal(2, *(7, 8)[: len(widths)], 3)
    padded = np.pad(x, [(0, 0), *widths, (0, 0)])
    maps = [scipy.signal.correlate(padded, layer.weight[None, ..., k], "valid") for k in range(2)]
    strided = (slice(None), *[slice(None, None, s) for s in layer.stride])
    assert_allclose(layer(x), np.concatenate(maps, -1)[strided] + layer.bias, atol=1e-13)
    assert_allclose(ad.vmap(layer)(x[:, None])[:, 0], layer(x), atol=1e-13)
    ad.check_grads(lambda m, x: np.sin(m(x)), (layer, x))


@pytest.mark.parametrize("finish", [lambda f: f, ad.jit])
def test_batch_norm_trains_and_infers_without_mutation(finish):
    x = 3 + 2 * normal(10, 4, 2)
    model = nn.Sequential(np.negative, nn.Sequential(nn.BatchNorm(2, momentum=0.5, eps=0)))
    assert_allclose(model(x), -(x - x.mean((0, 1))) / x.std((0, 1)))
    seen = finish(lambda m, x: m.updated(x))(model, x)
    mean, variance = -x.mean((0, 1)) / 2, (1 + x.var((0, 1), ddof=1)) / 2
    assert_allclose(
        finish(lambda m: m.inference()(x[0, 0]))(seen), (-x[0, 0] - mean) / variance**0.5
    )
    assert_allclose(seen.inference().inference(False)(x), model(x))
    assert_allclose(model.inference()(x), -x)
    assert_allclose(seen[1][0](-x, training=False), seen.inference()(x))
    assert ad.ravel(seen)[0].size == 4
    ad.check_grads(lambda m, x: m(x), (model, x))


@pytest.mark.parametrize(
    ("f", "formula"),
    [
        (nn.relu, lambda x: (x + abs(x)) / 2),
        (nn.elu, lambda x: np.where(x > 0, x, np.exp(x) - 1)),
        (nn.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
        (nn.softplus, lambda x: np.log(1 + np.exp(x))),
        (nn.silu, lambda x: x / (1 + np.exp(-x))),
        (nn.gelu, lambda x: x * scipy.stats.norm.cdf(x)),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_activations(f, formula):
    x = np.append(normal(9), np.nan)
    assert_allclose(f(x), formula(x))
    assert_allclose(ad.jit(f, device="numpy")(x), formula(x))
    assert (
        f(x.astype(np.float32)[:-1]).dtype == ad.vmap(f)(x.astype(np.float32)).dtype == np.float32
    )
    ad.check_grads(f, (x[:-1],), order=3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Dense(0, 1), "n_in"),
        (lambda: nn.Dense(2, 1, "tanh"), "np.tanh"),
        (lambda: nn.Dense(2, 1)(np.ones((2, 5))), "2 features"),
        (lambda: nn.MLP(2, 1, (4, 2.5)), "hidden"),
        (lambda: nn.GatedMLP(2, 1, (4, 5)), "one width"),
        (lambda: nn.Siren(2, 1, ()), "hidden layer"),
        (lambda: nn.Sequential([np.tanh]), "Unpack"),
        (lambda: nn.Conv(1, 1, 3, padding="full"), "padding"),
        (lambda: nn.Conv(1, 1, 3, stride=0), "stride"),
        (lambda: nn.Conv(1, 1, 3)(np.ones((1, 2, 2, 1))), "does not fit"),
        (lambda: nn.Conv(1, 1, 3)(np.ones((4, 9, 1))), r"kernel_size=\(3,\)"),
        (lambda: nn.BatchNorm(2)(np.ones((1, 2))), "inference"),
        (lambda: nn.BatchNorm(2, momentum=2), "momentum"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
