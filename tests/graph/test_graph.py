"""Interning, simplification and the passes."""

import gc
import itertools
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_graphs import RandomGraph

from pinnate import graph as g
from pinnate.graph.ops import ELEMENTWISE

SPECIAL = np.array([0.0, -0.0, 1.0, -1.0, 2.0, -3.5, 1e300, np.inf, -np.inf, np.nan])


def test_equal_nodes_are_one_object():
    x, y = g.symbol("x"), g.apply("sin", g.symbol("y"))
    assert g.mul(x, y) is g.mul(y, g.symbol("x"))
    assert g.sub(x, y) is not g.sub(y, x)
    assert g.variable() is not g.variable()


def test_constants_are_distinct_copies():
    assert len({g.constant(v) for v in (0.0, -0.0, 0, False, 1, 1.0, True, [1.0])}) == 8
    array = np.ones(2)
    node = g.constant(array)
    array[0] = 5
    assert node.value.tolist() == [1, 1] and not node.value.flags.writeable
    with pytest.raises(TypeError, match="real"):
        g.constant(1j)


def test_a_long_chain_is_walked_and_freed_without_recursion():
    node = x = g.variable()
    for _ in range(20_000):
        node = g.apply("sin", node)
    order = g.walk([node])
    assert (len(order), order[0], order[-1]) == (20_001, x, node)
    first = weakref.ref(order[1])
    del node, order
    gc.collect()
    assert first() is None


def test_threads_intern_the_same_nodes():
    def build(_):
        node = g.symbol("shared")
        for i in range(1000):
            node = g.add(g.apply("cos", node), i)
        return node

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(build, range(8)))) == 1


def test_the_order_of_a_walk_is_the_same_in_every_process():
    code = (
        "from pinnate import graph as g\n"
        "terms = [g.apply(op, g.symbol(op)) for op in ('sin', 'cos', 'exp', 'log', 'tanh')]\n"
        "print([n.op for n in g.walk([g.total(terms)])])"
    )
    seeds = [{**os.environ, "PYTHONHASHSEED": seed} for seed in "12"]
    assert len({subprocess.check_output([sys.executable, "-c", code], env=e) for e in seeds}) == 1


@pytest.mark.parametrize("op", ["add", "sub", "mul", "div", "pow"])
def test_simplification_keeps_nans_infinities_and_signed_zeros(op):
    x = g.variable(SPECIAL.shape)
    operands = [(x, SPECIAL), (g.neg(x), -SPECIAL), (g.neg(g.neg(x)), SPECIAL)]
    operands += [(c, c) for c in (0.0, -0.0, 1.0, -1.0, 2.0, 3.0)]
    operands += [(g.full(x.shape, c, float), np.full(x.shape, c)) for c in (0.0, 1.0)]
    for (a, a_value), (b, b_value) in itertools.product(operands, repeat=2):
        with np.errstate(all="ignore"):
            (found,) = g.evaluate([g.apply(op, a, b)], {x: SPECIAL})
            expected = np.asarray(ELEMENTWISE[op](a_value, b_value))
        assert_array_equal(found, expected, strict=True)
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("other", [1, 2.5, True, np.float32, np.float64, np.int64, np.bool_])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("op", ["add", "mul", "div", "lt"])
def test_promotion_is_numpys(op, dtype, other):
    x, values = g.variable((2, 1), dtype), np.ones((2, 1), dtype)
    y, y_values = (
        (g.variable((3,), other), np.ones(3, other)) if callable(other) else (other, other)
    )
    node, expected = g.apply(op, x, y), ELEMENTWISE[op](values, y_values)
    assert (node.shape, node.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(g.evaluate([node], {x: values, y: y_values})[0], expected, strict=True)


def test_rearrangements_that_cancel_leave_no_node():
    x = g.variable((2, 3))
    assert g.reshape(g.reshape(x, (6,)), (2, 3)) is x
    assert g.matrix_transpose(g.matrix_transpose(x)) is x
    assert g.slice_(x, (range(2), range(3))) is x
    assert g.mul(x, g.add(0.5, 0.5)) is x


@pytest.mark.parametrize(
    "build",
    [
        lambda x: g.reshape(x, (4,)),
        lambda x: g.broadcast(x, (3,)),
        lambda x: g.matmul(x, x),
        lambda x: g.add(x, g.matrix_transpose(x)),
        lambda x: g.concat([x, g.matrix_transpose(x)], 0),
    ],
)
def test_shapes_that_do_not_fit_are_refused(build):
    with pytest.raises(ValueError, match="shape"):
        build(g.variable((2, 3)))


def test_substitution_is_simultaneous_and_simplifies():
    x, y = g.variable(), g.variable()
    assert g.substitute([g.sub(x, y)], {x: y, y: x}) == [g.sub(y, x)]
    assert g.substitute([g.power(x, y)], {y: g.constant(2.0)}) == [g.mul(x, x)]
    assert g.rewrite([g.neg(x)], lambda n: g.neg(y) if n is x else n) == [y]


@pytest.mark.parametrize("seed", range(10))
def test_batching_and_precision_keep_the_values_of_random_graphs(seed):
    rng, x, values = np.random.default_rng(seed), g.variable((1, 3)), {}

    def weight(*shape):
        node = g.variable(shape)
        values[node] = rng.normal(size=shape)
        return node

    outputs, points = RandomGraph(seed, [x], weight).grow(20), rng.normal(size=(4, 1, 3))
    expected = np.transpose([g.evaluate(outputs, {**values, x: point}) for point in points])
    many = g.variable(points.shape)
    values[many] = points
    batched = g.batch(outputs, {x: many}, 4)
    assert_allclose(g.evaluate(batched, values), expected, 1e-11, 1e-12)
    single = [a.astype(np.float32) for a in values.values()]
    inputs = dict(zip(g.with_precision(values, np.float32), single, strict=True))
    found = np.stack(g.evaluate(g.with_precision(batched, np.float32), inputs))
    assert_allclose(found, expected.astype(np.float32), 1e-3, 1e-3, strict=True)
