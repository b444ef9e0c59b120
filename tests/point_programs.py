"""One-point programs for the tests of the backends."""

import math

import numpy as np

from pinnate import graph as g
from pinnate.ad.channels import Channels
from pinnate.ad.derive import pull_back
from pinnate.backends import Gradient, PointProgram, select


class Builder:
    """Hands out columns and weights, and makes a program of outputs built from them."""

    def __init__(self, n_columns, dtype=np.float64):
        self.dtype = np.dtype(dtype)
        self.columns = [g.variable((), dtype) for _ in range(n_columns)]
        self.channels = Channels(self.columns)
        self.weights = []

    def weight(self, *shape):
        self.weights.append(g.variable(shape, self.dtype))
        return self.weights[-1]

    def constant(self, value):
        return g.constant(value, self.dtype)

    def inputs(self):
        return g.concat([g.reshape(x, (1, 1)) for x in self.columns], 1)

    def dense(self, h, width):
        return g.add(g.matmul(h, self.weight(h.shape[1], width)), self.weight(width))

    def mlp(self, widths, activation="tanh"):
        """The scalar outputs of a network whose first layer is a sum of scaled rows."""
        first = self.weight(len(self.columns), widths[0])
        rows = [g.slice_(first, (range(i, i + 1), range(widths[0]))) for i in range(first.shape[0])]
        h = g.total([self.weight(widths[0]), *map(g.mul, self.columns, rows)])
        for width in widths[1:]:
            h = self.dense(g.apply(activation, h), width)
        return scalars(h)

    def d(self, u, *axes):
        orders = [axes.count(i) for i in range(len(self.columns))]
        return self.channels.partial(u, orders) or g.zeros_like(u)

    def laplacian(self, u):
        one = self.constant(1)
        return self.channels.combination(u, {(i, i): one for i in range(len(self.columns))})

    def program(self, outputs):
        offsets = np.cumsum([0, *[w.size for w in self.weights]]).tolist()
        theta = g.variable((offsets[-1],), self.dtype)
        views = [
            g.reshape(g.slice_(theta, [range(at, at + w.size)]), w.shape)
            for at, w in zip(offsets, self.weights, strict=False)
        ]
        to_views = dict(zip(self.weights, views, strict=True))

        def gradient():
            seeds = [g.variable((), self.dtype) for _ in outputs]
            found = zip(offsets, pull_back(outputs, seeds, self.weights), strict=False)
            pieces = {at: piece for at, piece in found if piece}
            nodes = g.substitute(pieces.values(), to_views)
            return Gradient(tuple(seeds), tuple(zip(pieces, nodes, strict=True)))

        residuals = tuple(g.substitute(outputs, to_views))
        return PointProgram(theta, tuple(self.columns), residuals, gradient)


def scalars(x):
    flat = g.reshape(x, (x.size,))
    return [g.reshape(g.slice_(flat, [range(i, i + 1)]), ()) for i in range(x.size)]


def burgers(widths=(20, 20, 20), dtype=np.float64, viscosity=0.01 / math.pi):
    b = Builder(2, dtype)
    (u,) = b.mlp([*widths, 1])
    return b.program([g.sub(g.add(b.d(u, 1), g.mul(u, b.d(u, 0))), g.mul(viscosity, b.d(u, 0, 0)))])


def poisson(dimension, widths, dtype=np.float64):
    b = Builder(dimension, dtype)
    (u,) = b.mlp([*widths, 1])
    return b.program([g.add(b.laplacian(u), g.apply("sin", b.columns[0]))])


def sample(program, n, seed=0, scale=0.4):
    """Parameters, columns and seeds for `n` points."""
    rng, dtype = np.random.default_rng(seed), program.parameters.dtype
    theta = scale * rng.standard_normal(program.parameters.size)
    columns = rng.uniform(-1, 1, (len(program.columns), n))
    seeds = rng.standard_normal((len(program.outputs), n))
    return theta.astype(dtype), columns.astype(dtype), seeds.astype(dtype)


def assert_kernels_agree(backend, program, n, scale=0.4):
    """Every method of `backend`'s kernel gives what the NumPy backend's does."""
    theta, columns, seeds = sample(program, n, scale=scale)

    def results(kernel):
        kernel.prepare("values", "pullback", "rows")
        wider = np.full((theta.size, n + 5), 7, theta.dtype)
        kernel.rows(theta, columns, seeds, wider[:, 2 : 2 + n])
        assert (wider[:, :2] == 7).all() and (wider[:, 2 + n :] == 7).all()
        pullbacks = [x for w in (seeds, None) for x in kernel.pullback(theta, columns, w)]
        return [kernel.values(theta, columns), *pullbacks, wider[:, 2 : 2 + n]]

    kernel = backend.kernel(program)
    expected = results(select("numpy").kernel(program))
    for found, wanted in zip(results(kernel), expected, strict=True):
        assert np.isfinite(wanted).all() and found.dtype == wanted.dtype == theta.dtype
        tolerance = 500 * np.finfo(theta.dtype).eps * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance)
    assert kernel.backend == backend.name
