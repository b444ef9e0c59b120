"""The `pinnate` command."""

import argparse
import dataclasses
import json
import math
import platform
import runpy
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from . import __version__, backends, problems
from .errors import PinnateError, PinnateWarning, ProblemError, TrainingError
from .pde import Problem
from .train import solve

_FAILED, _BAD_INPUT = 1, 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pinnate", description="Solve differential equations with neural networks."
    )
    parser.add_argument("--version", action="version", version=f"pinnate {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("list", help="list the bundled problems").set_defaults(run=_list)
    commands.add_parser("info", help="show versions, compiler and devices").set_defaults(run=_info)

    command = commands.add_parser("solve", help="solve a problem, and save its results")
    command.set_defaults(run=_solve)
    add = command.add_argument
    add("problem", metavar="NAME|FILE.py", help="a bundled problem, or a file defining `problem`")
    add("--seconds", type=float, metavar="S", help="stop after this many seconds")
    add("--steps", type=int, metavar="N", help="stop after this many steps")
    add("--seed", type=int, metavar="K", help="the random seed (default 0)")
    add("--device", metavar="D", help="cpu (the default) or cuda")
    add("--optimizer", metavar="O", help="lm, adam, lbfgs or ssbroyden; or several, with commas")
    add("--out", type=Path, metavar="DIR", help="the folder for the results (default: this one)")
    add("--json", action="store_true", help="print the report as one JSON object")
    return parser


def _list(_: argparse.Namespace) -> int:
    for name in problems.names():
        with Path(problems.__file__).with_name(f"{name}.py").open(encoding="utf-8") as file:
            summary = file.readline().strip().strip('"')
        print(f"{name:22}{summary}")
    return 0


def _info(_: argparse.Namespace) -> int:
    facts = {"pinnate": __version__, "python": platform.python_version()}
    facts |= {name: metadata.version(name) for name in ("numpy", "scipy", "matplotlib")}
    for name, value in (facts | backends.describe()).items():
        print(f"{name:14}{value}")
    return 0


def _problem_in(path: Path) -> Problem:
    if not path.is_file():
        raise ProblemError(f"There is no file {path}. For the bundled problems, run: pinnate list")
    sys.path.insert(0, str(path.resolve().parent))  # as when Python runs the file
    try:
        names = runpy.run_path(str(path), run_name=path.stem)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise ProblemError(
            f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}"
        ) from None
    if not isinstance(names.get("problem"), Problem):
        raise ProblemError(f"{path} defines no `problem`. End it with: problem = pn.Problem(...)")
    return names["problem"]


def _plain(value: Any) -> Any:
    """`value` for strict JSON, which has no NaN or inf."""
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _solve(args: argparse.Namespace) -> int:
    path = Path(args.problem)
    is_file = path.suffix == ".py" or len(path.parts) > 1
    problem = _problem_in(path) if is_file else problems.get(args.problem)
    folder = args.out or Path()
    folder.mkdir(parents=True, exist_ok=True)
    solution = solve(
        problem,
        seconds=args.seconds,
        steps=args.steps,
        seed=args.seed,
        device=args.device,
        optimizer=args.optimizer and args.optimizer.split(","),
        progress=True,
    )
    report = solution.report
    print(json.dumps(_plain(dataclasses.asdict(report))) if args.json else report)
    return _FAILED if report.verdict == "failed" else 0


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    label = "warning" if issubclass(category, PinnateWarning) else category.__name__
    print(f"pinnate: {label}: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0, 1 for a solve that failed, or 2 for bad input."""
    args = _parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            return args.run(args)
        except (PinnateError, OSError) as error:
            print(f"pinnate: {error}", file=sys.stderr)
            return _FAILED if isinstance(error, TrainingError) else _BAD_INPUT
