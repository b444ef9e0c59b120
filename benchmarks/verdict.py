"""Hold the error estimate and the verdict against the true error.

    python benchmarks/verdict.py [NAME ...] [--steps 24 72 200]

Each bundled problem that has a reference is stopped after each number of steps, or after 20
seconds, with no settings.
Then come runs that are made to fail.
The exit status is 1 if a run with an error above 1e-2 is called "converged".
"""

import argparse
import sys
import warnings

import numpy as np

import pinnate as pn


def bundled(name):
    problem = pn.problems.get(name)
    problem.settings = {}
    return problem


def convection(duration):
    domain = pn.Box(x=(0, 2 * np.pi), periodic="x") * pn.Time(t=(0, duration))
    x, t = domain.coords
    u = pn.Field("u", x, t)
    terms = [pn.Eq(u.d(t) + 40 * u.d(x), 0), pn.Eq(u, np.sin(x), on=domain.initial)]
    return pn.Problem(domain, terms, exact={u: np.sin(x - 40 * t)})


def poisson_with_one_side():
    domain = pn.Box(x=(0, 1), y=(0, 1))
    x, y = domain.coords
    u, mode = pn.Field("u", x, y), np.sin(np.pi * x) * np.sin(np.pi * y)
    terms = [pn.Eq(-pn.laplacian(u), 2 * np.pi**2 * mode), pn.Eq(u, 0, on=domain.at(x=0))]
    return pn.Problem(domain, terms, exact={u: mode})


def heat_with_one_end():
    domain = pn.Box(x=(0, 1)) * pn.Time(t=(0, 1))
    x, t = domain.coords
    u, start = pn.Field("u", x, t), np.sin(np.pi * x)
    terms = [
        pn.Eq(u.d(t), u.d(x, x)),
        pn.Eq(u, start, on=domain.initial),
        pn.Eq(u, 0, on=domain.at(x=0)),
    ]
    return pn.Problem(domain, terms, exact={u: start * np.exp(-(np.pi**2) * t)})


def doomed():
    """A label, a problem and the arguments of `solve`."""
    for name in ("burgers", "helmholtz", "convection", "allen_cahn"):
        yield f"{name}, 16 points", bundled(name), {"points": 16, "network": (16, 16)}
        yield f"{name}, 4 units", bundled(name), {"network": (4,)}
    yield "convection to t = 20, one window", convection(20), {"windows": 1}
    yield "kuramoto_sivashinsky, one window", bundled("kuramoto_sivashinsky"), {"windows": 1}
    yield "poisson, held on one side", poisson_with_one_side(), {}
    yield "heat, held at one end", heat_with_one_end(), {}


def measure(label, problem, **arguments):
    """The true and the estimated error of the worst field, and the verdict."""
    report = pn.solve(problem, seconds=20, **arguments).report
    true = max(report.relative_l2.values())
    estimated = max(report.estimated_error[name] for name in report.relative_l2)
    print(f"{label:40} {true:8.1e} {estimated:9.1e}  {report.verdict}", flush=True)
    return true, estimated, report.verdict


def summary(label, runs):
    factors = np.array([max(true / guess, guess / true) for true, guess, _ in runs])
    wrong = [verdict for true, _, verdict in runs if true > 1e-2]
    cells = [len(runs), (factors <= 3).sum(), (factors <= 10).sum(), len(wrong)]
    print(f"| {label} | {' | '.join(map(str, cells))} | {wrong.count('converged')} |")
    return wrong.count("converged")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=[k for k in pn.problems.names() if bundled(k).exact]
    )
    parser.add_argument("--steps", type=int, nargs="+", default=[24, 72, 200])
    options = parser.parse_args()
    warnings.simplefilter("ignore", pn.PinnateWarning)
    print(f"{'':40} {'error':>8} {'estimated':>9}")
    groups = {
        f"after {n} steps": [measure(f"{k}, {n} steps", bundled(k), steps=n) for k in options.names]
        for n in options.steps
    }
    groups["all of these"] = [run for runs in groups.values() for run in runs]
    groups["made to fail"] = [measure(*case, steps=120, **more) for *case, more in doomed()]
    print('\n| runs | count | within 3x | within 10x | error above 1e-2 | of those, "converged" |')
    print("|---" * 6 + "|")
    return any([summary(label, runs) for label, runs in groups.items()])


if __name__ == "__main__":
    sys.exit(main())
