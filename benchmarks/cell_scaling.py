"""The time and the memory of a round on cells, for Poisson's equation on ever more of them.

    python benchmarks/cell_scaling.py [--weights 20000 200000]

A round lays out the cells, factorises, solves and estimates the error. Each size runs in a new
process, and its memory is the rise of that process's peak.
"""

import argparse
import math
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise, product
from multiprocessing import get_context

import numpy as np
from accuracy import print_header, print_row

import pinnate as pn
from pinnate.ansatz.ansatz import Cell
from pinnate.ansatz.scaling import find_scales
from pinnate.cells import basis
from pinnate.cells.equations import Equations
from pinnate.cells.fit import Fit, Weighing
from pinnate.train.refinement import CellPolicy
from pinnate.train.settings import Settings

DEGREES = (10, 10)


def round_on(equations, machine, side):
    spans = list(pairwise(np.linspace(0, 1, side + 1).tolist()))
    cells = [Cell((a, c), (b, d), DEGREES) for (a, b), (c, d) in product(spans, spans)]
    fit = Fit(equations, cells, machine)
    zero, weighing = np.zeros(fit.space.size), Weighing([np.ones(1)], 1.0, CellPolicy.damping)
    return fit.space.size, fit.step(zero, zero, 1.0, weighing, 1e-10).survey.error


def measured(weights):
    task, machine = pn.problems.get("poisson").task, Settings().machine()
    equations = Equations(task, find_scales(task), None, machine.backend)
    round_on(equations, machine, 2)
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    side = round(math.sqrt(weights / len(basis.exponents(DEGREES))))
    size, error = round_on(equations, machine, side)
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    return size, time.perf_counter() - began, megabytes, error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=int, nargs="+", default=[20_000, 200_000])
    print_header("weights", "seconds", "MB", "estimated error")
    for weights in parser.parse_args().weights:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            size, seconds, megabytes, error = pool.submit(measured, weights).result()
        print_row(f"{size:,}", f"{seconds:.1f}", f"{megabytes:,.0f}", f"{error:.0e}")


if __name__ == "__main__":
    main()
