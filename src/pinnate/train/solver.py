"""`solve`."""

import os
import time
from collections.abc import Callable
from typing import Any

from ..backends.cuda import enough_memory
from ..errors import ProblemError, warn
from ..pde import Problem
from ..pde.lower.task import Task
from ..pde.lower.team import Ranks, Team
from .budget import Context
from .checkpoint import fingerprint
from .course import Course
from .settings import Settings
from .solution import Solution


@enough_memory()
def solve(
    problem: Problem,
    *,
    seconds: float | None = None,
    steps: int | None = None,
    tolerance: float | None = None,
    seed: int | None = None,
    network: Any = None,
    points: int | None = None,
    optimizer: Any = None,
    windows: int | None = None,
    device: str | None = None,
    dtype: Any = None,
    start: Solution | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool | None = None,
    comm: Any = None,
) -> Solution:
    """Train networks to meet the terms of `problem`, and return the `Solution`.

    An argument left at None comes from the problem's settings, or else is chosen for you.

    - `seconds`, `steps` and `tolerance` (an estimated relative L2 error) each end the solve. With
      none, it ends by a rule that does not read the clock, so that a `seed` (0 by default) repeats.
    - `network` is a tuple of hidden widths, or a callable `(n_in, n_out, rng=...)` that returns a
      module. `points` is the number of interior points.
    - `optimizer` is "lm", "adam", "lbfgs", "ssbroyden", an object from `pinnate.optim`, or a list.
    - `windows` is the number of time windows to solve one after the other.
    - `device` is "cpu" (the default) or "cuda", and `dtype` "float64" (the default) or "float32".
    - `start` is an earlier solution to begin from. `checkpoint` is a file to save to as
      training goes, and to resume from.
    - `callback` is called after each step with an object that has `step`, `seconds`, `loss` and
      `losses`, and ends the solve by returning True.
    - `progress` shows a bar; by default, in terminals and notebooks. `comm` is an MPI communicator.

    >>> import pinnate as pn
    >>> domain = pn.Box(x=(0, 1))
    >>> (x,) = domain.coords
    >>> u = pn.Field("u", x)
    >>> problem = pn.Problem(domain, [pn.Eq(u.d(x, x), -2), pn.Eq(u, 0, on=domain.boundary)])
    >>> pn.solve(problem, steps=20).report.verdict
    'converged'
    """
    given = {name: value for name, value in locals().items() if name not in ("problem", "comm")}
    started = time.perf_counter()
    team = Team() if comm is None else Ranks(comm)
    with team.together():
        settings = Settings.of(problem, given)
        if team.size > 1:
            _require_same_call(problem, settings, team)
        solution = Course(problem, Context(settings, settings.machine(team), started)).run()
    report = solution.report
    if report.notes and team.rank == 0:
        warn(f"The verdict is {report.verdict!r}. {' '.join(report.notes)}")
    return solution


def _require_same_call(problem: Problem, settings: Settings, team: Team) -> None:
    limits = settings.seconds, settings.steps, settings.tolerance, settings.device
    files = settings.start is None, settings.checkpoint is None
    if len(set(team.gather((fingerprint(Task.of(problem), settings), limits, files)))) > 1:
        raise ProblemError(
            "The MPI ranks called solve with different problems or arguments. Give every rank the "
            "same call, with all of the data and one seed: solve shares the points out itself."
        )
