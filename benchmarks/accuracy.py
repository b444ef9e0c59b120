"""Solve bundled problems, and print their errors as a Markdown table.

    python benchmarks/accuracy.py [NAME ...] [--seconds 60] [--seeds 3]
    python benchmarks/accuracy.py --seconds 0 --seeds 1     # no limit: each stops by itself

The error is the relative L2 error at points that were not trained on, of the worst field. A problem
that has settings of its own is also solved without them. `--archives DIR` keeps the solutions, and
`--figure FILE` draws error against time.
"""

import argparse
import warnings
from pathlib import Path
from statistics import median

import numpy as np

import pinnate as pn

HARD = (
    *("poisson", "poisson5d", "kovasznay", "helmholtz", "burgers", "wave", "convection"),
    *("allen_cahn", "kdv", "schrodinger", "poisson_holes", "cavity"),
)


def runs(name, options):
    """For the problem's own settings, and for none if that differs: a solution for each seed."""
    own = {k: v for k, v in pn.problems.get(name).settings.items() if k != "seconds"}
    for label, settings in [(name, own), (f"{name}, no settings", {})][: 1 + bool(own)]:
        problem = pn.problems.get(name)
        problem.settings = settings
        seconds = options.seconds or None
        yield label, [pn.solve(problem, seconds=seconds, seed=k) for k in range(options.seeds)]


def row(label, solutions):
    reports = [solution.report for solution in solutions]
    errors = [max(report.relative_l2.values()) for report in reports]
    estimates = [max(r.estimated_error[name] for name in r.relative_l2) for r in reports]
    cells = [
        f"`{label}`",
        f"{median(errors):.1e}",
        f"{max(errors):.1e}",
        f"{median(estimates):.1e}",
    ]
    cells += [
        f"{median(r.seconds for r in reports):.0f}",
        ", ".join({r.verdict: 0 for r in reports}),
    ]
    if len(reports) == 1:
        del cells[2]
    return f"| {' | '.join(cells)} |"


def draw(histories, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7.5, 4.2), layout="constrained").subplots()
    for i, (label, history) in enumerate(histories.items()):
        worst = np.max(list(history.errors.values()), 0)
        axes.loglog(history.seconds, worst, "-" if i < 10 else "--", label=label)
    axes.set(xlabel="seconds", ylabel="relative L2 error")
    axes.figure.legend(loc="outside right center", frameon=False)
    axes.figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=HARD)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--archives", type=Path)
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pn.PinnateWarning)
    errors = ["median error", "worst error"] if options.seeds > 1 else ["error"]
    header = ["problem", *errors, "estimated", "seconds", "verdict"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    histories = {}
    for name in options.names:
        for label, solutions in runs(name, options):
            print(row(label, solutions), flush=True)
            histories[label] = solutions[0].history
            if options.archives and label == name:
                solutions[0].save(options.archives / f"{name}.pinn")
    if options.figure:
        draw(histories, options.figure)


if __name__ == "__main__":
    main()
