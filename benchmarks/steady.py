"""Solve the steady cases with no setting but the time, and print their errors as a Markdown table.

python benchmarks/steady.py [NAME ...] [--seconds 60]
"""

import argparse
import warnings

from accuracy import print_header, print_row
from steady_cases import CASES

import pinnate as pn


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pn.PinnateWarning)
    print_header("case", "relative errors", "estimated", "ansatz", "weights", "seconds", "verdict")
    for name in options.names:
        problem, errors = CASES[name]()
        solution = pn.solve(problem, seconds=options.seconds)
        report = solution.report
        print_row(
            f"`{name}`",
            ", ".join(f"{label} {error:.0e}" for label, error in errors(solution).items()),
            f"{max(report.estimated_error.values()):.0e}",
            report.ansatz.replace("cells", f"{report.cells} cells"),
            f"{report.weights:,}",
            f"{report.seconds:.0f}",
            report.verdict,
        )


if __name__ == "__main__":
    main()
