"""Time a derivative inside a loss, in all four orders of modes, beside JAX and HIPS autograd.

The loss is mean((cos x - ∂ₓ sum(model(x)))²) for a tanh network in float64, and the timed call is
its gradient for all the weights. Each library runs in a process of its own, in alternating rounds,
and all must give the same gradient.

    python benchmarks/nesting.py [--points 256] [--hidden 16 16] [--rounds 3] [--seconds 0.3]
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise, product

import numpy as np

#: The outer mode (for the weights), then the inner one (for x).
ORDERS = list(product(("reverse", "forward"), repeat=2))
#: For each column of the table, the module that it needs.
COLUMNS = {
    "pinnate": "pinnate",
    "autograd": "autograd",
    "JAX": "jax",
    "pinnate jit": "pinnate",
    "JAX jit": "jax",
}


def transforms(column):
    """The array module, and the library's grad, jvp, jacfwd and way to finish a call."""
    if column == "autograd":
        import autograd
        import autograd.numpy

        def jvp(f, primals, tangents):
            return autograd.make_jvp(f)(*primals)(*tangents)

        def jacfwd(f):  # autograd cannot batch, so this takes one pass a weight
            return lambda w: np.array([jvp(f, (w,), (v,))[1] for v in np.eye(len(w))])

        return autograd.numpy, autograd.grad, jvp, jacfwd, lambda f: f
    if column.startswith("JAX"):
        import jax as library
        import jax.numpy as xp

        library.config.update("jax_enable_x64", True)
    else:
        from pinnate import ad as library

        xp = np
    finish = library.jit if column.endswith("jit") else lambda f: f
    return xp, library.grad, library.jvp, library.jacfwd, finish


def loss(weights, xp, grad, jvp, x, shapes, inner):
    def total(x):
        start = 0
        for i, (m, n) in enumerate(shapes):
            middle, stop = start + m * n, start + m * n + n
            x = (xp.tanh(x) if i else x) @ weights[start:middle].reshape(m, n) + weights[
                middle:stop
            ]
            start = stop
        return xp.sum(x, axis=1, keepdims=True)

    if inner == "forward":  # the points are independent, so one tangent serves them all
        slope = jvp(total, (x,), (xp.ones_like(x),))[1]
    else:
        slope = grad(lambda x: xp.sum(total(x)))(x)
    return xp.mean((xp.cos(x) - slope) ** 2)


def measure(column, options):
    """For each order: the first call's time, the median of later calls, and the gradient."""
    xp, grad, jvp, jacfwd, finish = transforms(column)
    shapes = list(pairwise([1, *options.hidden, 1]))
    weights = xp.array(np.random.default_rng(0).normal(0, 0.3, sum(m * n + n for m, n in shapes)))
    points = xp.array(np.linspace(-3, 3, options.points)[:, None])
    results = []
    for outer, inner in ORDERS:

        def gradient(weights, x, outer=outer, inner=inner):
            f = partial(loss, xp=xp, grad=grad, jvp=jvp, x=x, shapes=shapes, inner=inner)
            return (grad if outer == "reverse" else jacfwd)(f)(weights)

        call, times = finish(gradient), []
        while len(times) < 4 or sum(times[1:]) < options.seconds:
            start = time.perf_counter()
            value = np.asarray(call(weights, points))
            times.append(time.perf_counter() - start)
        results.append([times[0], statistics.median(times[1:]), value.tolist()])
    return results


def run(column):
    with tempfile.TemporaryDirectory() as cache:  # so that first calls include the C compiler
        command = [sys.executable, __file__, *sys.argv[1:], "--only", column]
        environment = {**os.environ, "PINNATE_CACHE": cache}
        return json.loads(subprocess.check_output(command, env=environment))


def print_table(title, runs, which):
    print(f"\n| {title} | {' | '.join(runs)} |\n|---|{'---:|' * len(runs)}")
    for i, (outer, inner) in enumerate(ORDERS):
        medians = [statistics.median(r[i][which] for r in rounds) for rounds in runs.values()]
        cells = [
            np.format_float_positional(1e3 * t, 3, fractional=False, trim="-") for t in medians
        ]
        print(f"| {outer} over {inner} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=256)
    parser.add_argument("--hidden", type=int, nargs="+", default=[16, 16])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each cell, each round")
    parser.add_argument("--only", choices=COLUMNS, help="measure one column, and print JSON")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options.only, options)))
        return
    runs = {column: [] for column, module in COLUMNS.items() if importlib.util.find_spec(module)}
    for _, column in product(range(options.rounds), runs):
        runs[column].append(run(column))
    for rounds in runs.values():
        for *_, gradient in rounds[0]:
            np.testing.assert_allclose(gradient, runs["pinnate"][0][0][2], rtol=1e-9, atol=1e-13)
    print(f"Network {'-'.join(map(str, [1, *options.hidden, 1]))}, {options.points} points.")
    print_table("ms a call", runs, 1)
    print_table("ms for the first call", runs, 0)


if __name__ == "__main__":
    main()
