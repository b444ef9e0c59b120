"""Scalar graphs as functions of the parameters at many points, integrals included."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .. import backends
from .. import graph as g
from ..ad.derive import Derivation
from ..backends.base import Array, Backend, Kernel
from ..errors import ProblemError
from ..graph import Node
from .program import fixed_scalars, point_program

#: The value of each coordinate, normal or data symbol at every point.
Inputs = Mapping[Node, np.ndarray]

FLOAT64 = np.dtype(np.float64)
MOST_QUADRATURE_POINTS = 50_000_000
#: The rows of an integrand are summed in blocks of this many numbers, which bounds their memory.
_BLOCK_ENTRIES = 1 << 22
#: What calling a kernel costs in Python, in floating-point operations of the same time.
_CALL_COST = 3e6


def integrals_in(nodes: Sequence[Node]) -> list[Node]:
    """The outermost integrals."""
    order = g.walk(nodes, lambda n: () if n.op == "integral" else n.args)
    return [node for node in order if node.op == "integral"]


class PointFunction:
    """Compiled `outputs` of the vector `parameters` and of whatever other symbols they read.

    An integral is a function of its own, at every pair of a point and a quadrature node. The outer
    kernel reads its value as a column, and the chain rule joins the two.
    """

    def __init__(
        self, outputs: Sequence[Node], parameters: Node, backend: Backend, dtype: np.dtype = FLOAT64
    ) -> None:
        self.backend, self.dtype, self.size = backend, dtype, len(outputs)
        self._parameters = parameters
        integrals = integrals_in(outputs)
        self._slots = [g.variable() for _ in integrals]
        self.integrals = [
            (node.attr, PointFunction(node.args, parameters, backend, dtype)) for node in integrals
        ]
        outputs = g.substitute(outputs, dict(zip(integrals, self._slots, strict=True)))
        self._fixed = fixed_scalars(outputs, [parameters, *self._slots])
        self._own_inputs = [n for n in g.walk(self._fixed) if n.op == "var"]
        inner = [x for rule, f in self.integrals for x in f.inputs if x not in rule.symbols]
        self.inputs: list[Node] = list(dict.fromkeys([*self._own_inputs, *inner]))

        stand_ins = [g.variable() for _ in self._fixed]
        factors = [g.variable() for _ in outputs]
        outputs = g.substitute(outputs, dict(zip(self._fixed, stand_ins, strict=True)))
        self._outputs = [g.mul(f, output) for f, output in zip(factors, outputs, strict=True)]
        self._columns = [*factors, *self._slots, *stand_ins]

    @cached_property
    def cost(self) -> float:
        """Roughly the floating-point operations of the values at one point."""
        order = g.walk(self._outputs)
        products = sum(2 * n.size * n.args[0].shape[-1] for n in order if n.op == "matmul")
        return products + sum(4 * n.size for n in order if g.is_elementwise(n))

    def prepare(self, *methods: str) -> None:
        """Start to compile the kernels that these methods of a batch will need."""
        self.kernel.prepare(*methods)
        for _, integrand in self.integrals:
            integrand.prepare(*methods)

    def _compile(self, outputs: Sequence[Node]) -> Kernel:
        return self.backend.kernel(
            point_program(self._parameters, self._columns, outputs, self.dtype)
        )

    @cached_property
    def kernel(self) -> Kernel:
        return self._compile(self._outputs)

    @cached_property
    def slopes(self) -> Kernel:
        """The derivative of each output for each integral, integral by integral."""
        along = [Derivation({slot: g.constant(1.0)}) for slot in self._slots]
        return self._compile([d(y) or g.constant(0.0) for d in along for y in self._outputs])

    @cached_property
    def _fixed_kernel(self) -> tuple[Backend, Kernel]:
        # Only a frozen network is worth compiling.
        heavy = any(node.op == "matmul" for node in g.walk(self._fixed))
        backend = self.backend if heavy else backends.select("numpy")
        program = point_program(g.variable((1,)), self._own_inputs, self._fixed, FLOAT64)
        return backend, backend.kernel(program)

    def fixed_columns(self, inputs: Inputs, count: int) -> Array:
        if not self._fixed:
            return self.backend.xp.empty((0, count), self.dtype)
        backend, kernel = self._fixed_kernel
        columns = backend.to_device(np.array([inputs[x] for x in self._own_inputs], float))
        return self.backend.to_device(kernel.values(backend.xp.zeros(1), columns), self.dtype)

    def bind(self, inputs: Inputs, count: int, level: int = 0) -> Batch:
        """The function at `count` points, with quadrature rules of the given level."""
        return Batch(self, inputs, count, level)


class _Integral:
    """One integral at the points of a batch; at one point only if it is the same at all."""

    def __init__(
        self, quadrature: Any, integrand: PointFunction, inputs: Inputs, count: int, level: int
    ) -> None:
        nodes, weights = quadrature.rule(level)
        outer = [x for x in integrand.inputs if x not in quadrature.symbols]
        self.count, self.nodes = count if outer else 1, len(weights)
        if self.count * self.nodes > MOST_QUADRATURE_POINTS:
            raise ProblemError(
                f"An integral needs {self.nodes:,} quadrature nodes at each of {count:,} points, "
                f"and the limit is {MOST_QUADRATURE_POINTS:,} in all. Pass fewer points=."
            )
        pairs = {x: np.repeat(inputs[x], self.nodes) for x in outer}
        pairs |= {s: np.tile(v, self.count) for s, v in zip(quadrature.symbols, nodes, strict=True)}
        self.batch = integrand.bind(pairs, self.count * self.nodes, level)
        self.weights = integrand.backend.to_device(weights, integrand.dtype)

    def values(self, theta: Array) -> Array:
        return self.batch.values(theta).reshape(self.count, self.nodes) @ self.weights

    def pullback(self, theta: Array, seeds: Array) -> Array:
        seeds = seeds.sum(keepdims=True) if self.count == 1 else seeds
        return self.batch.pullback(theta, (seeds[:, None] * self.weights).reshape(1, -1))[1]

    def add_rows(self, theta: Array, seeds: Array, start: int, out: Array) -> None:
        if self.count == 1:
            out += self.batch.pullback(theta, self.weights[None])[1][:, None] * seeds
            return
        step = max(1, _BLOCK_ENTRIES // (self.nodes * len(theta)))
        for i in range(0, len(seeds), step):
            inner = (seeds[i : i + step, None] * self.weights).reshape(1, -1)
            rows = self.batch.xp.empty((len(theta), inner.size), out.dtype)
            self.batch.rows(theta, inner, (start + i) * self.nodes, rows)
            out[:, i : i + step] += rows.reshape(len(theta), -1, self.nodes).sum(2)


class Batch:
    """A `PointFunction` at fixed points. Its methods are those of a `Kernel`.

    A `theta` passed in must not be changed afterwards: integrals are kept for the last one seen.
    """

    def __init__(self, function: PointFunction, inputs: Inputs, count: int, level: int) -> None:
        self.function, self.inputs, self.count = function, inputs, count
        self.xp = function.backend.xp
        self._integrals = [_Integral(*pair, inputs, count, level) for pair in function.integrals]
        leading = self.xp.ones((function.size + len(self._integrals), count), function.dtype)
        self._columns = self.xp.concatenate([leading, function.fixed_columns(inputs, count)])
        self._theta: Array = None

    @property
    def cost(self) -> float:
        """Roughly the time of `values`, in floating-point operations of a matrix product."""
        inner = sum(integral.batch.cost for integral in self._integrals)
        return _CALL_COST + 2 * self.count * self.function.cost + inner

    def scale(self, factors: np.ndarray) -> None:
        """From now on, multiply each output by its factor."""
        for row, factor in enumerate(factors):
            self._columns[row] = factor

    def _columns_at(self, theta: Array) -> Array:
        if theta is not self._theta:
            for row, integral in enumerate(self._integrals, self.function.size):
                self._columns[row] = integral.values(theta)
            self._theta = theta
        return self._columns

    def _integral_seeds(self, theta: Array, columns: Array, seeds: Array) -> Array:
        if not self._integrals:
            return []
        slopes = self.function.slopes.values(theta, columns).reshape(-1, *seeds.shape)
        return (slopes * seeds).sum(1)

    def values(self, theta: Array) -> Array:
        return self.function.kernel.values(theta, self._columns_at(theta))

    def pullback(self, theta: Array, seeds: Array | None) -> tuple[Array, Array]:
        columns = self._columns_at(theta)
        values, gradient = self.function.kernel.pullback(theta, columns, seeds)
        inner = self._integral_seeds(theta, columns, values if seeds is None else seeds)
        for integral, own in zip(self._integrals, inner, strict=True):
            gradient += integral.pullback(theta, own)
        return values, gradient

    def rows(self, theta: Array, seeds: Array, start: int, out: Array) -> None:
        """The Jacobian rows for as many points, from `start` on, as `seeds` has columns."""
        stop = start + seeds.shape[1]
        columns = self.xp.ascontiguousarray(self._columns_at(theta)[:, start:stop])
        self.function.kernel.rows(theta, columns, seeds, out)
        inner = self._integral_seeds(theta, columns, seeds)
        for integral, own in zip(self._integrals, inner, strict=True):
            integral.add_rows(theta, own, start, out)

    def unit_seeds(self) -> Iterator[Array]:
        """The seeds that pick out each output in turn."""
        for unit in self.xp.eye(self.function.size, dtype=self.function.dtype):
            yield self.xp.repeat(unit[:, None], self.count, 1)

    def jacobians(self, theta: Array) -> Iterator[Array]:
        """The Jacobian rows of each output in turn, in float64. For small batches."""
        for seeds in self.unit_seeds():
            rows = self.xp.empty((len(theta), self.count), theta.dtype)
            self.rows(theta, seeds, 0, rows)
            yield rows.astype(FLOAT64)

    def rms(self, array: Array) -> float:
        """The root mean square, over the points, of the length of an output or of its rows."""
        return math.sqrt(float((array * array).sum()) / self.count)
