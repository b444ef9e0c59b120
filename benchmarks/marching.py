"""Solve the cases in time with no setting but the seconds, and print Markdown tables.

python benchmarks/marching.py cases [NAME ...]    errors
python benchmarks/marching.py odes                the time to 1e-8, beside SciPy's solve_ivp
python benchmarks/marching.py span                time and memory over longer spans
"""

import argparse
import tempfile
import time
import timeit
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from accuracy import print_header, print_row
from scipy.integrate import solve_ivp
from time_cases import CASES, RING, kinetics

import pinnate as pn
from pinnate.marching.marcher import Marcher

SECONDS = {"kuramoto_sivashinsky": 300, "gray_scott": 600, "ring": 10}
SECONDS |= dict.fromkeys(["heat_exchanger", "copper_in_epoxy", "drum"], 120)
GOAL = 1e-8
#: With so much time, the budget has no say in their tolerances.
TWO_PASSES = {"steps": 2, "seconds": 1e4}


def cases(names):
    print_header("case", "relative errors", "estimated", "windows", "cells", "seconds", "verdict")
    for name in names or CASES:
        problem, errors = CASES[name]()
        solution = pn.solve(problem, seconds=SECONDS.get(name, 60))
        report = solution.report
        print_row(
            f"`{name}`",
            ", ".join(f"{label} {error:.0e}" for label, error in errors(solution).items()),
            f"{max(report.estimated_error.values()):.0e}",
            str(report.windows),
            str(report.cells),
            f"{report.seconds:.1f} of {SECONDS.get(name, 60)}",
            report.verdict,
        )


def fastest(run, errors):
    """The seconds of the loosest tolerance that meets the goal."""
    for tolerance in 10.0 ** -np.arange(4, 14):
        if max(errors(run(tolerance)).values()) < GOAL:
            return min(timeit.repeat(partial(run, tolerance), number=1, repeat=3))
    return np.inf


def kinetics_slopes(t, y):
    decay, back = np.array([0.04, 0, 0]), 1e4 * np.array([0, y[2], y[1]])
    fast = np.array([0, 6e7 * y[1], 0])
    return [back - decay, decay - back - fast, fast]


def odes(_):
    """The peer gets its Jacobian, and its best method and tolerance. Both give a function of t."""
    matrix, first = RING
    peers = {
        "robertson": (kinetics, kinetics_slopes, [1, 0, 0], ["LSODA", "Radau", "BDF"], 1e-12),
        "ring": (lambda t, y: matrix @ y, lambda t, y: matrix, first, ["DOP853", "LSODA"], 1),
    }
    print_header("case", "pinnate, seconds", "solve_ivp, seconds", "its method", "ratio")
    for name, (rates, slopes, start, methods, floor) in peers.items():
        problem, errors = CASES[name]()
        span, names = (0, problem.task.time.high), sorted(problem.fields, key=lambda x: (len(x), x))

        def peer(
            method, tolerance, given=(rates, span, start), slopes=slopes, names=names, floor=floor
        ):
            options = {"rtol": tolerance, "atol": floor * tolerance, "jac": slopes}
            path = solve_ivp(*given, method, dense_output=True, **options).sol
            return lambda field, t: path(t)[names.index(field.name)]

        ours = fastest(lambda tolerance, own=problem: pn.solve(own, tolerance=tolerance), errors)
        theirs, method = min((fastest(partial(peer, own), errors), own) for own in methods)
        print_row(f"`{name}`", f"{ours:.2f}", f"{theirs:.4f}", method, f"{ours / theirs:.0f}")


def working_memory(problem):
    """The most bytes that a lot of windows takes, beyond what was held before it."""
    peaks, advanced = [], Marcher.advanced

    def traced(*arguments):
        tracemalloc.start()
        found = advanced(*arguments)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return found

    Marcher.advanced = traced
    pn.solve(problem, **TWO_PASSES)
    Marcher.advanced = advanced
    return max(peaks)


def timed(action):
    began = time.perf_counter()
    return action(), time.perf_counter() - began


def span(_):
    """The drum, at the same tolerances whatever the span."""
    pn.solve(CASES["drum"](1)[0], **TWO_PASSES)
    heads = "seconds", "error / span", "working MB", "stored MB", "10⁵ values, s", "save, open, s"
    print_header("span", "windows", *heads)
    for length in (10, 100):
        problem, _ = CASES["drum"](length)
        solution, points = pn.solve(problem, **TWO_PASSES), problem.domain.sample(100_000)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "drum.pinn")
            times = timed(partial(solution.save, path))[1], timed(partial(pn.load, path))[1]
        report = solution.report
        print_row(
            str(length),
            f"{report.windows:,}",
            f"{report.seconds:.1f}",
            f"{report.relative_l2['u'] / length:.0e}",
            f"{working_memory(problem) / 1e6:.0f}",
            f"{8 * report.weights / 1e6:.0f}",
            f"{timed(partial(solution, 'u', points))[1]:.1f}",
            "{:.1f}, {:.1f}".format(*times),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["cases", "odes", "span"])
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    {"cases": cases, "odes": odes, "span": span}[options.table](options.names)


if __name__ == "__main__":
    main()
