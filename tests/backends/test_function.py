"""Whole-array graphs: the replay and the fused loops against the graph's own interpreter."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from random_graphs import RandomGraph

from pinnate import backends
from pinnate import graph as g
from pinnate.ad.derive import pull_back

pytestmark = pytest.mark.usefixtures("compiled")


def check(inputs, outputs, arrays, rtol=1e-12):
    expected = g.evaluate(outputs, dict(zip(inputs, arrays, strict=True)))
    for device in ("numpy", "cpu"):
        function = backends.select(device).function(inputs, outputs)
        function(*[np.ones_like(x) for x in arrays])  # must leave nothing behind
        for found, wanted, node in zip(function(*arrays), expected, outputs, strict=True):
            assert (found.shape, found.dtype) == (node.shape, node.dtype)
            scale = np.abs(np.asarray(wanted, float)).max(initial=1)
            np.testing.assert_allclose(found, wanted, rtol=0, atol=rtol * scale)


@pytest.mark.parametrize(("seed", "dtype"), [(0, "f8"), (1, "f8"), (2, "f8"), (3, "f4")])
def test_random_graphs_and_their_gradients(seed, dtype):
    inputs = [g.variable((3, 5), dtype)]

    def weight(*shape):
        inputs.append(g.variable(shape, dtype))
        return inputs[-1]

    outputs = RandomGraph(seed, inputs, weight).grow(19)
    gradients = pull_back(outputs, [g.constant(1, dtype)] * 2, inputs)
    rng = np.random.default_rng(seed)
    arrays = [(0.5 * rng.standard_normal(x.shape)).astype(dtype) for x in inputs]
    check(inputs, outputs + [x for x in gradients if x], arrays, 1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("last", [(), (2, 1, 5, 1)])
def test_broadcasts_over_many_axes_and_strided_operands(last):
    shapes = [(3, 1, 7), (5, 1), (7, 5, 3), last]
    a, b, c, d = inputs = [g.variable(shape) for shape in shapes]
    backwards = g.slice_(b, [range(5)[::-1], range(1)])
    y = g.add(g.mul(g.apply("sin", g.mul(a, backwards)), g.transpose(c, (2, 1, 0))), d)
    rng = np.random.default_rng(0)
    check(
        inputs,
        [y, g.reshape(g.matrix_transpose(y), (y.size,))],
        [rng.random(s) for s in shapes],
    )


def test_booleans_integers_mixed_precision_and_empty_arrays():
    x, n, none = g.variable((9,), "f4"), g.variable((9,), int), g.variable((0, 2))
    low = g.apply("lt", x, 0.5)
    y = g.where(g.apply("and", low, g.apply("ne", n, 2**60)), g.mul(g.apply("exp", x), x), 3)
    outputs = [low, y, g.add(g.cast(y, "f8"), 1e-12), g.mul(n, n), g.apply("sin", none)]
    arrays = [np.linspace(0, 1, 9, dtype="f4"), 2**60 + np.arange(9), np.empty((0, 2))]
    check([x, n, none], outputs, arrays, 1e-6)


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_the_caller_owns_the_results(device):
    x = g.variable((2, 3))
    y = g.mul(g.add(x, 1), x)
    outputs = [x, y, y, g.reshape(y, (6,)), g.constant([1.0, 2.0]), g.broadcast(y, (2, 2, 3))]
    function = backends.select(device).function([x], outputs)
    given = np.ones((2, 3))
    arrays = [given, *function(given), *function(given)]
    for i, array in enumerate(arrays):
        assert array.flags.writeable
        assert not any(np.shares_memory(array, other) for other in arrays[:i])


def test_threads_call_one_function_at_once():
    x = g.variable((20_000,))
    function = backends.select().function([x], [g.mul(g.add(x, 1), x)])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: function(np.full(x.shape, i))[0], range(100)))
    assert all((result == i * (i + 1)).all() for i, result in enumerate(results))


def test_a_chain_too_long_to_compile_still_runs():
    y = x = g.variable()
    for _ in range(20_000):
        y = g.add(y, 1)
    assert backends.select().function([x], [y])(0.5) == [20_000.5]
