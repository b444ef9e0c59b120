"""pinnate's side of the benchmark, and BLAS as a yardstick."""

import time
import warnings
from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np

from .peers import Field
from .workers import Contender


def _problem(pn, workload):
    domain = pn.Box({f"x{i}": (-1, 1) for i in range(workload.widths[0])})
    x = domain.coords
    unknowns = [pn.Field(f"u{k}", *x) for k in range(workload.widths[-1])]
    fields = [
        Field(
            u, [u.d(xi) for xi in x], sum(u.d(x[i], x[i]) for i in workload.space), u.d(*[x[0]] * 4)
        )
        for u in unknowns
    ]
    with warnings.catch_warnings(action="ignore"):  # that it has no boundary conditions
        return pn.Problem(domain, [pn.Eq(r) for r in workload.residuals(np, x, fields)])


class Gradient(Contender):
    """`Objective.loss_and_grad`."""

    def __init__(self, workload, dtype, device="cpu", multiple=1):
        import pinnate

        self._pn, self._workload, self._model = pinnate, workload, None
        self._settings = {"dtype": dtype, "device": device, "points": multiple * workload.points}

    def _gated(self, n_in, n_out, rng):
        hidden, features = self._workload.widths[1:-1], self._workload.fourier_features
        self._model = self._pn.nn.GatedMLP(n_in, n_out, hidden, rng=rng, features=features)
        return self._model

    def make_step(self):
        workload = self._workload
        chosen = self._gated if workload.fourier_features else workload.widths[1:-1]
        self._objective = self._pn.Objective(_problem(self._pn, workload), chosen, **self._settings)
        self._backend = self._objective._loss.machine.backend
        theta = self._backend.to_device(self._objective.parameters)

        def step():
            loss, gradient = self._objective.loss_and_grad(theta)
            float(gradient[0])  # waits for a GPU to finish
            return loss, gradient

        return step

    def loss_and_gradient(self):
        return self.result[0], self._backend.to_host(self.result[1])

    def export(self):
        """The points, weights and scaling with which a peer computes the same loss."""
        from pinnate.ansatz.scaling import find_scales
        from pinnate.expr import coordinate_node

        dtype, theta = self._settings["dtype"], self._objective.parameters
        (block,) = self._objective._loss.parts
        names = [f"x{i}" for i in range(self._workload.widths[0])]
        x = np.stack([block.batch.inputs[coordinate_node(name)] for name in names], 1)
        assert len(x) == self._settings["points"]

        shapes = list(pairwise(self._workload.widths))
        frequencies = None
        if self._model:
            frequencies = np.asarray(self._model.embedding.frequencies)
            shapes[:1] = [self._model.u.weight.shape] * 3
        ends = np.cumsum([size for m, n in shapes for size in (m * n, n)])
        weights = np.split(theta, ends[:-1])
        weights[::2] = [w.reshape(shape) for w, shape in zip(weights[::2], shapes, strict=True)]

        found = find_scales(self._objective._loss.task)
        scales = [found[f"u{k}"] for k in range(self._workload.widths[-1])]
        return {
            "points": x.astype(dtype),
            "weights": [w.astype(dtype) for w in weights],
            "frequencies": None if frequencies is None else frequencies.astype(dtype),
            "scales": [float(scale.size) for scale in scales],
            "offsets": [float(scale.offset[0]) for scale in scales],
            "factors": (block.factors / np.sqrt(len(x))).tolist(),
        }


class Gemm(Contender):
    """A product of square matrices, large enough for BLAS to reach its best rate."""

    SIZE = 1536
    FLOPS = 2 * SIZE**3

    def __init__(self, dtype):
        self._arrays = np.random.default_rng(0).random((3, self.SIZE, self.SIZE), dtype)

    def make_step(self):
        return partial(np.matmul, *self._arrays)


class _Enough(Exception):
    pass


class GaussNewton(Contender):
    """Levenberg-Marquardt steps on the bundled Burgers problem."""

    def __init__(self, workload, multiple=1, device="cpu"):
        import scipy.linalg  # noqa: F401 - so that its memory is not counted as a step's

        import pinnate
        from pinnate.backends import linalg

        self._in_blas, routine = 0.0, linalg._routine
        linalg._routine = lambda *which: partial(self._timed, routine(*which))
        self._solve = partial(
            pinnate.solve,
            pinnate.problems.get("burgers"),
            network=workload.widths[1:-1],
            points=multiple * workload.points,
            optimizer="lm",
            device=device,
            progress=False,
        )

    def _timed(self, routine, *args, **keywords):
        start = time.perf_counter()
        result = routine(*args, **keywords)
        self._in_blas += time.perf_counter() - start
        return result

    def make_step(self):
        return partial(self.steps, 2)

    def steps(self, count):
        """The mean time of that many steps after the first, and the part of it spent in BLAS."""
        clocks = []

        def record(_):
            clocks.append((time.perf_counter(), self._in_blas))
            if len(clocks) > count:
                raise _Enough  # which spares the error estimate at the end of a solve

        with suppress(_Enough):
            self._solve(callback=record)
        return np.diff(clocks, axis=0).mean(0)
