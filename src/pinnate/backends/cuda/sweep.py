"""One method of a kernel, as launches of sweep.cu between cuBLAS products."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from ... import graph as g
from ..base import Array
from ..schedule.plan import Epilogue, Schedule
from . import source
from .function import Workspace
from .gpu import Gpu
from .layout import Instruction, Layout
from .source import LANES, THREADS, TILE

#: A chunk of points takes about this much scratch memory at most.
_CHUNK_BYTES = 1 << 30
#: A product with more multiplications than this goes to cuBLAS. A smaller one is reckoned to take
#: less time within a generated kernel than the two further launches would.
_LARGE = 1 << 25
#: Fewer points than this leave part of a GPU idle, and so take no less time.
_FULL_LOAD = 512


class _Route:
    """The launches for one choice of the `large` products.

    A leg is a product, or the code of all the steps up to the next one. Outer products add into
    `size` sums, of which each tile has its own share of the first `entries`.
    """

    def __init__(
        self, gpu: Gpu, layout: Layout, method: str, large: Sequence[Instruction], targets: int
    ) -> None:
        steps: list[Instruction] = []
        sinks: list[np.ndarray] = []
        self.size = 0

        def reserve(x: Instruction) -> list[int]:
            assert x.targets is not None
            sinks.append(x.targets)
            self.size += x.targets.size
            return [*x.words, self.size - x.targets.size]

        for x in layout.instructions:
            if x.kind == "seeds" and method == "squares":
                steps.append(replace(x, kind="copy"))
            elif x.targets is not None and method == "rows":
                steps.append(Instruction("outer_rows", [*x.words, *x.targets.tolist()]))
            elif x.kind == "outer":
                steps += [] if x in large else [replace(x, words=reserve(x))]
            elif x.kind != "outputs" or method != "rows":
                steps.append(x)
        self.entries = self.size
        # Nothing waits for an outer product, so they all come last and cut no leg in two.
        self.outers = [reserve(x) for x in large if x.kind == "outer" and method != "rows"]
        self.legs: list[Instruction | Array] = []
        for is_large, run in groupby(steps, large.__contains__):
            own = list(run)
            self.legs += own if is_large else [gpu.words(layout.encoded(own))]

        wanted = np.concatenate([np.zeros(0, int), *sinks])
        order = np.argsort(wanted, kind="stable")
        self.starts = gpu.words(np.searchsorted(wanted[order], np.arange(targets + 1)))
        self.sources = gpu.words(order)


class _Uniforms:
    """Keeps the numbers that are the same at every point, and knows where each of `table` is."""

    def __init__(self, gpu: Gpu, theta: g.Node, nodes: Sequence[g.Node], table: np.ndarray) -> None:
        parts = [g.cast(node, theta.dtype) for node in (g.constant(0.0), *nodes)]
        self.update = Workspace(gpu, [theta], parts)
        addresses = [
            x.data.ptr + np.dot(np.array(x.strides, int), np.indices(x.shape).reshape(-1, x.size))
            for x in self.update.outputs
            if x.size
        ]
        self.addresses = gpu.words(np.concatenate(addresses)[table])


def _finishing(gpu: Gpu, theta: g.Node, epilogue: Epilogue) -> Workspace | None:
    """What turns the sums into the gradient, unless they are the gradient already."""
    if not epilogue.pieces:
        return None
    gradient = g.slice_(epilogue.total, [range(theta.size)])
    for at, node in epilogue.pieces:
        flat = g.reshape(node, (node.size,))
        gradient = g.add(gradient, g.embed(flat, [range(at, at + node.size)], theta.shape))
    return Workspace(gpu, [theta, epilogue.total], [gradient])


class Sweep:
    """`method` is "values", "pullback" or "rows", and `theta` stands for the parameters."""

    def __init__(self, gpu: Gpu, plan: Schedule, theta: g.Node, method: str) -> None:
        self._gpu, self._method, self._dtype = gpu, method, theta.dtype
        self._layout = layout = Layout(plan.steps)
        self._products = [x for x in layout.instructions if x.work]
        self._routes: dict[tuple[object, ...], _Route] = {}
        self._sweep = gpu.compiled(source.sweep(theta.dtype, layout.kinds), "sweep")
        self._fill_table = gpu.compiled(source.ends(theta.dtype), "fill_table")
        self._collect = gpu.compiled(source.ends(theta.dtype), "collect")
        self._uniforms = _Uniforms(gpu, theta, plan.uniforms.nodes, layout.table)
        self._finish = _finishing(gpu, theta, plan.epilogue)
        self._targets = plan.epilogue.total.size if method == "pullback" else 0
        at_a_point = (layout.height + self._targets // TILE + 1) * theta.dtype.itemsize
        self._most_points = max(_CHUNK_BYTES // at_a_point // TILE, 1) * TILE

    def _route(self, points: int, seeded: bool) -> _Route:
        method = "squares" if self._method == "pullback" and not seeded else self._method
        large = tuple(x for x in self._products if x.work * max(points, _FULL_LOAD) > _LARGE)
        if (method, large) not in self._routes:
            route = _Route(self._gpu, self._layout, method, large, self._targets)
            self._routes[method, large] = route
        return self._routes[method, large]

    def __call__(self, theta: Array, columns: Array, seeds: Array | None, results: Array) -> Array:
        """Fill `results` with the outputs, or add the rows to it. Returns any summed gradient.

        All the arrays must be C-ordered.
        """
        xp, count = self._gpu.xp, columns.shape[1]
        if not count:
            return xp.zeros(theta.size, self._dtype)
        total = xp.empty(self._targets, self._dtype)
        most = min(count, self._most_points)
        route = self._route(most, seeds is not None)
        addresses = self._uniforms.addresses
        sizes = (
            addresses.size,
            self._layout.height * most,
            most // TILE * route.entries + route.size,
        )
        given = columns, columns if seeds is None else seeds, results
        with self._gpu.lock:
            table, arena, sums = self._gpu.scratch(sizes, self._dtype)
            self._uniforms.update(theta)
            self._fill_table(
                (table.size // THREADS + 1,), (THREADS,), (addresses, table, table.size)
            )
            for start in range(0, count, most):
                n = min(most, count - start)
                tiles = -(-n // TILE)
                for leg in route.legs:
                    if isinstance(leg, Instruction):
                        self._product(leg.words, table, arena, n)
                    else:
                        chunk = table, arena, sums, *given, n, start, count, route.entries
                        self._sweep((tiles,), (TILE, LANES), (leg, leg.size, *chunk))
                for words in route.outers:
                    self._outer(words, arena, sums[(tiles - 1) * route.entries :], n)
                if total.size:
                    arrays = route.starts, route.sources, sums, total
                    numbers = total.size, tiles, route.entries, start
                    self._collect((-(-total.size // TILE),), (TILE, LANES), (*arrays, *numbers))
            if self._finish is None:
                return total
            self._finish(theta, total)
            return self._finish.outputs[0].copy()

    def _product(self, words: list[int], table: Array, arena: Array, n: int) -> None:
        k, m, channels, weights, x, y = words
        self._gpu.xp.matmul(
            _matrix(table, weights, k, m).T,
            _matrix(arena, x * n, k, channels * n),
            out=_matrix(arena, y * n, m, channels * n),
        )

    def _outer(self, words: list[int], arena: Array, sums: Array, n: int) -> None:
        k, m, channels, x, _, y, entry = words
        self._gpu.xp.matmul(
            _matrix(arena, x * n, k, channels * n),
            _matrix(arena, y * n, m, channels * n).T,
            out=_matrix(sums, entry, k, m),
        )


def _matrix(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)
