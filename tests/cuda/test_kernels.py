"""CUDA kernels against the NumPy backend."""

import numpy as np
import pytest
from point_programs import Builder, burgers, sample, scalars
from random_graphs import RandomGraph

from pinnate import backends
from pinnate import graph as g
from pinnate.backends import Gradient, PointProgram
from pinnate.errors import DeviceError


def results(backend, program, n):
    kernel = backend.kernel(program)
    theta, columns, seeds = map(backend.to_device, sample(program, n))
    wider = backend.xp.ones((theta.size, n + 5), theta.dtype)
    kernel.rows(theta, columns, seeds, wider[:, 2 : 2 + n])
    pullbacks = [x for w in (seeds, None) for x in kernel.pullback(theta, columns, w)]
    return [backend.to_host(x) for x in (kernel.values(theta, columns), *pullbacks, wider)]


def assert_matches_numpy(cuda, program, n):
    expected = results(backends.select("numpy"), program, n)
    for found, wanted in zip(results(cuda, program, n), expected, strict=True):
        assert np.isfinite(wanted).all()
        tolerance = 500 * np.finfo(wanted.dtype).eps * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_odd_counts_and_widths(cuda, either_route, dtype):
    for widths, n in [((2, 2), 0), ((2, 2), 1), ((3, 7), 16), ((6, 9), 49), ((35, 18), 301)]:
        assert_matches_numpy(cuda, burgers(widths, dtype), n)


@pytest.mark.parametrize(
    "seed", [0, 1, *[pytest.param(s, marks=pytest.mark.exhaustive) for s in range(2, 6)]]
)
def test_random_programs(cuda, either_route, seed):
    b = Builder(3)
    u, v = RandomGraph(seed, [b.dense(b.inputs(), 4)], b.weight).grow(19 if seed % 2 else 10)
    assert_matches_numpy(cuda, b.program([u, v if seed % 2 else b.d(v, 0)]), 53)


def test_shared_linear_and_factorised_layers_at_many_nodes(cuda, either_route):
    b = Builder(2)
    h = g.matmul(g.matmul(b.dense(b.inputs(), 5), b.weight(5, 4)), b.weight(4, 4))
    factorised = g.mul(b.weight(4), b.weight(4, 4))
    h = g.matmul(g.apply("sin", g.matmul(g.apply("sin", h), factorised)), factorised)
    (u,) = scalars(b.dense(h, 1))
    nodes = g.mul(b.columns[0], b.constant(np.linspace(0, 1, 5)))
    (many,) = g.batch([u], {b.columns[0]: nodes}, 5)
    assert_matches_numpy(cuda, b.program([*scalars(g.reduce("max", many, [0])), b.d(u, 1)]), 40)


def test_indices_that_vary_with_the_point(cuda):
    b = Builder(2)
    index = g.cast(g.mul(g.add(b.columns[0], b.constant(1)), b.constant(2)), np.int64)
    rows = g.reshape(b.dense(b.inputs(), 12), (4, 3))
    taken = g.mul(g.gather(rows, index), g.gather(b.weight(4, 3), index))
    program = b.program(scalars(taken))
    assert_matches_numpy(cuda, program, 37)
    theta = cuda.to_device(np.ones(program.parameters.size))
    outside = cuda.to_device(np.array([[np.nan, 7, 0], [0, 0, 0]]))
    r = cuda.kernel(program).values(theta, outside).get()
    np.testing.assert_array_equal(r, [[np.nan, np.nan, 1]] * 3)


def test_outputs_that_ignore_the_point_or_the_parameters(cuda):
    b = Builder(1)
    w, _unused = b.weight(), b.weight(3)
    assert_matches_numpy(cuda, b.program([g.mul(w, w), b.columns[0], b.constant(2), w]), 5)
    b = Builder(0)
    assert_matches_numpy(cuda, b.program([b.weight()]), 1)
    b = Builder(1)
    assert_matches_numpy(cuda, b.program([b.columns[0]]), 3)


def test_overlapping_pieces_add(cuda):
    theta, x, seed = g.variable((4,)), g.variable(), g.variable()
    piece = g.mul(g.mul(seed, x), g.constant([1.0, 10.0]))
    gradient = Gradient((seed,), ((0, piece), (1, piece)))
    assert_matches_numpy(cuda, PointProgram(theta, (x,), (x,), lambda: gradient), 60)


def test_what_has_no_kernel_is_refused_and_not_run_on_the_cpu(cuda):
    b = Builder(1)
    program = b.program([g.determinant("logabsdet", g.mul(b.columns[0], b.weight(2, 2)))])
    theta, columns, _ = map(cuda.to_device, sample(program, 4))
    with pytest.raises(DeviceError, match='logabsdet.*device="cpu"'):
        cuda.kernel(program).values(theta, columns)


def test_arrays_of_any_layout_are_taken_and_wrong_shapes_refused(cuda, cupy):
    program = burgers((3, 3))
    kernel = cuda.kernel(program)
    theta, columns, seeds = map(cuda.to_device, sample(program, 30))
    expected = kernel.pullback(theta, columns, seeds)[1].get()
    strided = cupy.repeat(seeds, 2, 1)[:, ::2]
    found = kernel.pullback(theta, cupy.asfortranarray(columns), strided)[1].get()
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="shape"):
        kernel.pullback(theta[1:], columns, seeds)
    with pytest.raises(ValueError, match="shape"):
        kernel.rows(theta, columns, seeds, cupy.empty((theta.size, 29)))
