"""Time a Gauss-Newton step of Burgers' problem on one rank and on several, one thread each.

python benchmarks/scaling.py [--ranks 1 2] [--points 1000 10000 100000]
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np

NETWORK = (20, 20, 20)


class Counting:
    """A communicator that counts the bytes of the arrays that this rank hands to MPI."""

    def __init__(self, comm):
        self.comm, self.sent = comm, 0

    def __getattr__(self, name):
        def call(*args):
            arrays = args[0] if name == "allgather" else args[:1]
            self.sent += sum(getattr(array, "nbytes", 0) for array in arrays)
            return getattr(self.comm, name)(*args)

        return call


def on_ranks(points, steps):
    from mpi4py import MPI

    import pinnate as pn

    comm, marks = Counting(MPI.COMM_WORLD), []
    warnings.simplefilter("ignore", pn.PinnateWarning)
    pn.solve(
        pn.problems.get("burgers"),
        network=NETWORK,
        points=points,
        steps=steps + 2,
        optimizer="lm",
        comm=comm,
        callback=lambda _: marks.append((time.perf_counter(), comm.sent)),
    )
    if MPI.COMM_WORLD.rank == 0:
        print(*np.subtract(marks[-1], marks[1]) / steps)


def measure(ranks, points, steps):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", ranks, sys.executable, __file__, "--worker", "--steps", steps]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    output = subprocess.check_output(map(str, [*command, "--points", points]), env=environment)
    return [float(word) for word in output.split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--points", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--steps", type=int, default=6, help="timed steps; even, as redraws are")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return on_ranks(options.points[0], options.steps)
    print(
        "| points | ranks | seconds a step | speed-up | MB a rank and step |\n|---|---|---|---|---|"
    )
    for points in options.points:
        results = {ranks: measure(ranks, points, options.steps) for ranks in options.ranks}
        for ranks, (seconds, sent) in results.items():
            gain, sent = results[options.ranks[0]][0] / seconds, sent * (ranks > 1) / 1e6
            print(
                f"| {points:,} | {ranks} | {seconds:.3f} | {gain:.2f}x | {sent:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
