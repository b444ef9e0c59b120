"""`solve`: one search for the whole problem, or one for each window of time."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ProblemError, warn
from ..pde import Problem
from ..pde.lower.scaling import Scale, find_scales
from ..pde.lower.task import Task
from ..pde.lower.trial import Trial
from . import verdict, windows
from .budget import Budget
from .estimate import Estimate, estimate, estimate_work
from .exact import Comparison
from .monitor import Monitor
from .report import History, Report
from .search import Context, Search, measure
from .settings import Settings
from .solution import Solution, starting_point
from .windows import Piece

#: One window gets this many steps and this share of the budget before it is given up.
_PATIENCE_STEPS, _PATIENCE_SHARE = 250, 0.2
_HOPELESS = 0.03
_FIRST_CUT, _SHORTEST_WINDOW = 4, 1 / 64
_CUT = "cut into windows"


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
    - `start` is an earlier solution to begin from. `checkpoint` is a file to save to and resume from.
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
    given = {name: value for name, value in locals().items() if name != "problem"}
    started = time.perf_counter()
    settings = Settings.of(problem, given)
    context = Context(settings, settings.machine(), Budget(settings, started))
    solution = _Solve(problem, context).run()
    if solution.report.notes:
        warn(f"The verdict is {solution.report.verdict!r}. {' '.join(solution.report.notes)}")
    return solution


class _Solve:
    def __init__(self, problem: Problem, context: Context) -> None:
        self._problem, self._context = problem, context
        self._settings, self._budget = context.settings, context.budget
        self._task = Task.of(problem)
        self._rng = np.random.default_rng(self._settings.seed)
        self._starts, guesses = starting_point(self._settings.start, problem)
        self._scales = find_scales(self._task, guesses)
        self._pieces: list[Piece] = []
        self._outcomes: list[verdict.Outcome] = []
        #: The last estimate, and the score of the weights that it was made for.
        self._known: tuple[float, Estimate] | None = None

    def run(self) -> Solution:
        ends = self._planned_ends()
        self._monitor = Monitor(self._problem, self._context)
        try:
            reason = self._march(ends, may_cut=False) if ends else self._whole()
        finally:
            self._monitor.close()
        history = self._monitor.history
        return conclude(self._problem, self._pieces, self._outcomes, self._context, reason, history)

    def _planned_ends(self) -> list[float]:
        """The ends of the windows that were asked for, or that `start` has."""
        count, axis = self._settings.windows, windows.time_axis(self._task.domain.axes)
        if len(self._starts) < 2 and count in (None, 1):
            return []
        if fault := windows.obstacle(self._task):
            raise ProblemError(
                f"This problem cannot be solved in time windows, because {fault}. Leave out "
                "windows=, and any start= that was solved in windows."
            )
        assert axis is not None
        if len(self._starts) < 2:
            return np.linspace(axis.low, axis.high, (count or 1) + 1)[1:].tolist()
        if count not in (None, len(self._starts)):
            raise ProblemError(
                f"start= has {len(self._starts)} windows. Leave out windows={count}."
            )
        cuts = [
            p.end for p in self._starts if axis.low + axis.slack < p.end < axis.high - axis.slack
        ]
        return [*cuts, axis.high]

    def _start_at(self, moment: float) -> Trial | None:
        return next((piece.trial for piece in self._starts if moment <= piece.end), None)

    def _whole(self) -> str:
        search = Search(
            self._task, self._scales, self._context, self._rng, self._start_at(math.inf)
        )
        may_cut = self._settings.windows is None and not windows.obstacle(self._task)
        reason = self._train(search, may_cut and not self._starts)
        if reason == _CUT:
            axis = windows.time_axis(self._task.domain.axes)
            assert axis is not None
            ends = np.linspace(axis.low, axis.high, _FIRST_CUT + 1)[1:].tolist()
            return self._march(ends, may_cut=True)
        self._keep(search, search.task, math.inf, 1.0)
        return reason

    def _march(self, ends: list[float], may_cut: bool) -> str:
        axis = windows.time_axis(self._task.domain.axes)
        assert axis is not None
        low, length, reason = axis.low, axis.high - axis.low, ""
        scales: Mapping[str, Scale] = self._scales
        while ends:
            high, used = ends[0], self._budget.used()
            until = used + (1 - used) * (high - low) / (axis.high - low)
            previous = self._pieces[-1].trial.frozen() if self._pieces else None
            task = windows.window(self._task, low, high, previous)
            start = self._start_at((low + high) / 2)
            search = Search(
                task, scales, self._context, self._rng, start and start.renamed(), until
            )
            reason = self._train(search, may_cut and high - low > 1.5 * _SHORTEST_WINDOW * length)
            if reason == _CUT:
                ends = [
                    x for a, b in zip([low, *ends], ends, strict=False) for x in ((a + b) / 2, b)
                ]
                continue
            if self._outcomes:  # so that the estimate inherits the error of the earlier windows
                task = windows.window(self._task, low, high, self._outcomes[-1].estimate.corrected)
                self._known = None
            self._keep(search, task, high if ends[1:] else math.inf, (high - low) / length)
            low, ends = high, ends[1:]
            seen = measure(self._pieces[-1].trial, task)
            scales = {
                n: s._replace(size=max(s.size, search.scales[n].size / 10)) for n, s in seen.items()
            }
        return reason

    def _train(self, search: Search, may_cut: bool) -> str:
        self._known = None
        tolerance, budget = self._settings.tolerance, self._budget
        first_step, first_share = budget.steps, budget.used()
        # The error is expected to fall with the residual, at the ratio that was last seen.
        ratio, next_step = 1.0, 0

        def pause() -> str | None:
            nonlocal may_cut, ratio, next_step
            residual = math.sqrt(abs(search.leader.score))
            is_near = bool(search.leader.system.energies) or ratio * residual < (tolerance or 0)
            if tolerance and (is_near or search.trust < 1) and budget.steps >= next_step:
                error = self._estimate(search).worst
                if error <= min(tolerance, verdict.CONVERGED) / 2 and not search.is_biased:
                    return "tolerance reached"
                ratio = error / (residual or 1.0)
                next_step = budget.steps + max(12, (budget.steps - first_step) // 5)
            spent = (budget.used() - first_share) / max(search.until - first_share, 1e-9)
            if may_cut and budget.steps - first_step >= _PATIENCE_STEPS and spent > _PATIENCE_SHARE:
                may_cut = False
                if spent < 0.6 and residual > 1e-5 and self._estimate(search).worst > _HOPELESS:
                    return _CUT
            return None

        return self._monitor.run(search, pause)

    def _estimate(self, search: Search, task: Task | None = None) -> Estimate:
        leader = search.leader
        if self._known is None or self._known[0] != leader.score:
            size = len(leader.best.theta)
            # With no time left for the full estimate, a small correcting network has to do.
            is_late = self._settings.seconds and self._budget.used(estimate_work(size)) > 1.1
            found = estimate(
                task or search.task, leader.best, leader.system, self._rng, bool(is_late)
            )
            self._budget.spend(estimate_work(size), None)
            self._known = leader.score, found
        return self._known[1]

    def _keep(self, search: Search, task: Task, end: float, share: float) -> None:
        system, trial = search.leader.system, search.leader.best
        found = verdict.misfits(system, trial, self._rng)
        self._pieces.append(Piece(end, trial))
        self._outcomes.append(verdict.Outcome(share, found, self._estimate(search, task), system))


def _advice(reason: str, task: Task, settings: Settings) -> str:
    if reason not in ("no further progress", "residuals at rounding", "loss not finite"):
        cures = ["a larger budget (seconds= or steps=)"]
    else:
        cures = ["another seed=", "a check that the terms agree with each other"]
    if settings.network is not None or settings.points is not None or settings.optimizer:
        cures.append("the default network, points and optimizer")
    if not windows.obstacle(task):
        cures.append("more windows=")
    cures.append("start= from the solution of an easier case")
    return f"Try {', '.join(cures[:-1])}, or {cures[-1]}."


def conclude(
    problem: Problem,
    pieces: Sequence[Piece],
    outcomes: Sequence[verdict.Outcome],
    context: Context,
    reason: str,
    history: History,
) -> Solution:
    """The solution made of `pieces`, with its report."""
    task, whole = Task.of(problem), windows.joined(pieces, problem.domain.axes)
    advice = _advice(reason, task, context.settings)
    judgement, notes = verdict.judge(outcomes, context.settings.tolerance, advice)
    pooled = verdict.pooled_estimate(outcomes)
    relative, largest = Comparison(problem, task, 8192).errors(whole)
    names = {part.function.kernel.backend for part in outcomes[-1].system.parts}
    report = Report(
        verdict=judgement,
        stop_reason=reason,
        steps=context.budget.steps,
        seconds=context.budget.seconds,
        backend=names.pop() if len(names) == 1 else "numpy",
        residuals=verdict.residuals(outcomes),
        estimated_error=verdict.estimated_errors(pooled),
        relative_l2=relative,
        max_error=largest,
        unknowns={name: whole.value(name) for name in whole.unknowns},
        stderr=dict(pooled.stderr),
        notes=tuple(notes),
    )
    return Solution(problem, pieces, report, history)
