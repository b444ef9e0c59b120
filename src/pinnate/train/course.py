"""The course of a solve: one search for the whole problem, or one for each window of time."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from ..pde import Problem
from ..pde.lower.scaling import Scale, find_scales
from ..pde.lower.task import Task
from ..pde.lower.trial import Trial
from . import verdict, windows
from .budget import Context
from .checkpoint import Checkpoint
from .estimate import Estimate, estimate, estimate_work
from .monitor import Monitor
from .rescaling import measure
from .saving import trial_from, trial_record
from .search import Search, scales_from
from .solution import Solution, starting_point
from .windows import Piece

#: A window gets this many steps and this share of its budget before it may be given up.
_PATIENCE_STEPS, _PATIENCE_SHARE = 250, 0.1
#: It is given up if its estimated error is then above this.
_HOPELESS = 0.01
_FIRST_CUT, _SHORTEST_WINDOW = 4, 1 / 64
_CUT = "cut into windows"


@dataclass
class _Window:
    """What is noted while one window trains."""

    first_step: int = 0
    first_share: float = 0.0
    may_cut: bool = False
    #: The estimated error over the residual, as last seen, and when to look again.
    ratio: float = 1.0
    next_estimate: int = 0
    last_work: float = 0.0


@dataclass
class _Plan:
    """`times` are the start of the present window and the ends of it and of those to come.

    They are empty for a problem that is solved whole.
    """

    times: list[float]
    is_adaptive: bool
    scales: dict[str, Scale] = field(default_factory=dict)


class Course:
    def __init__(self, problem: Problem, context: Context) -> None:
        self._problem, self._context = problem, context
        self._settings, self._budget = context.settings, context.budget
        self._team, self._task = context.machine.team, Task.of(problem)
        self._starts, guesses = starting_point(self._settings.start, problem)
        times = windows.planned(self._task, self._settings.windows, self._starts)
        is_free = self._settings.windows is None and not self._starts
        scales = self._team.agree(find_scales(self._task, guesses))
        self._plan = _Plan(times, is_free and not windows.obstacle(self._task), scales)
        self._pieces: list[Piece] = []
        self._outcomes: list[verdict.Outcome] = []
        #: The last piece less its estimated error.
        self._corrected: Trial | None = None
        self._monitor = Monitor(problem, context)
        self._checkpoint = Checkpoint(self._task, context)

    def run(self) -> Solution:
        with self._monitor.watching():
            self._checkpoint.resume(self._restore, otherwise=self._open)
            while True:
                reason = self._train()
                self._checkpoint.hold(self._state, frozen=bool(self._monitor.stop_reason))
                if reason == _CUT:
                    self._cut()
                elif not self._close():
                    break
                self._open()
            history = self._monitor.history
            solution = verdict.conclude(
                self._problem, self._pieces, self._outcomes, self._context, reason, history
            )
            self._checkpoint.save_held(solution)
        return solution

    def _window_task(self, previous: Trial | None) -> Task:
        times = self._plan.times
        return windows.window(self._task, times[0], times[1], previous) if times else self._task

    def _open(self, saved: dict[str, Any] | None = None) -> None:
        """Begin the search for the next window."""
        plan, used, share, moment = self._plan, self._budget.used(), 1.0, math.inf
        if times := plan.times:
            share, moment = (
                (times[1] - times[0]) / (times[-1] - times[0]),
                (times[0] + times[1]) / 2,
            )
        start = next((piece.trial.renamed() for piece in self._starts if moment <= piece.end), None)
        task = self._window_task(self._pieces[-1].trial.frozen() if self._pieces else None)
        until = used + (1 - used) * share
        self._search = Search(task, plan.scales, self._context, start, until, saved)
        is_long = self._share() > 1.5 * _SHORTEST_WINDOW
        may_cut = plan.is_adaptive and is_long and self._search.leader.is_gauss_newton
        self._window = _Window(self._budget.steps, used, may_cut)
        self._known: tuple[float, Estimate] | None = None
        self._budget.spend()
        if saved is None:
            self._monitor.record(self._search)

    def _share(self) -> float:
        """The present window's share of the whole time."""
        times, axis = self._plan.times, windows.time_axis(self._task.domain.axes)
        return (times[1] - times[0]) / (axis.high - axis.low) if times and axis else 1.0

    def _train(self) -> str:
        """Take steps until something ends them, and return what did."""
        search, budget, window = self._search, self._budget, self._window
        while True:
            self._checkpoint.save_if_due(self._unfinished, self._state)
            reserve = estimate_work(len(search.leader.theta)) + window.last_work
            reserve *= budget.steps > window.first_step
            if reason := self._monitor.stop_reason or self._pause():
                return reason
            if budget.used(reserve) >= search.until:
                return budget.limit(reserve)
            stage = search.due()
            if isinstance(stage, str):
                return stage
            budget.spend()
            window.last_work = stage.step()
            budget.steps += 1
            # A stage's first step may wait for the compiler.
            budget.spend(window.last_work, is_timed=stage.steps > 1)
            self._monitor.after_step(stage, search)

    def _pause(self) -> str | None:
        """Whether the tolerance is reached, or the window is hopeless."""
        search, budget, window = self._search, self._budget, self._window
        tolerance, steps = self._settings.tolerance, budget.steps - window.first_step
        leader, residual = search.leader, math.sqrt(abs(search.leader.score))
        if not leader.is_checked or not steps:
            return None
        # The score of an energy or of noisy data does not fall with the error.
        has_floor = leader.system.trust < 1 or bool(leader.system.energies)
        is_near = tolerance and (has_floor or window.ratio * residual < tolerance)
        if tolerance and is_near and steps >= window.next_estimate and not search.is_biased:
            error = self._estimate().worst
            if error <= min(tolerance, verdict.CONVERGED) * self._share() / 2:
                return "tolerance reached"
            window.ratio = error / self._share() / (residual or 1.0)
            window.next_estimate = steps + max(12, steps // 5)
        spent = (budget.used() - window.first_share) / max(search.until - window.first_share, 1e-9)
        if window.may_cut and steps >= _PATIENCE_STEPS and spent > _PATIENCE_SHARE:
            if spent < 0.6 and residual > 1e-5 and self._estimate().worst > _HOPELESS:
                return _CUT
            window.may_cut = False
        return None

    def _estimate(self, task: Task | None = None) -> Estimate:
        leader = self._search.leader
        if task is not None or self._known is None or self._known[0] != leader.score:
            work = estimate_work(len(leader.theta))
            is_late = self._settings.seconds is not None and self._budget.used(work) > 1.1
            found = estimate(
                task or self._search.task,
                leader.best,
                leader.system,
                self._context.side_rng(),
                hurry=is_late or bool(self._monitor.stop_reason),
            )
            self._budget.spend(work)
            self._known = leader.score, found
        return self._known[1]

    def _cut(self) -> None:
        if times := self._plan.times:
            middles = [(a + b) / 2 for a, b in zip(times, times[1:], strict=False)]
            self._plan.times = sorted(times + middles)
        else:
            self._plan.times = windows.planned(self._task, _FIRST_CUT, [])

    def _close(self) -> bool:
        """Keep the result of the present window. Returns whether another is to come."""
        search, plan = self._search, self._plan
        search.finish()
        self._monitor.record(search)
        # Starting from the corrected piece, the estimate inherits the errors of earlier windows.
        found = self._estimate(self._corrected and self._window_task(self._corrected))
        system, trial = search.leader.system, search.leader.best
        rng = self._context.side_rng()
        self._outcomes.append(verdict.outcome(system, trial, found, self._share(), rng))
        is_last = len(plan.times) <= 2
        self._pieces.append(Piece(math.inf if is_last else plan.times[1], trial))
        if is_last:
            return False
        self._corrected, seen = found.corrected, self._team.agree(measure(trial, search.task))
        plan.scales = {
            n: s._replace(size=max(s.size, search.scales[n].size / 10)) for n, s in seen.items()
        }
        plan.times = (
            [plan.times[1], plan.times[-1]] if self._monitor.stop_reason else plan.times[1:]
        )
        return True

    def _unfinished(self) -> Solution:
        pieces = [*self._pieces, Piece(math.inf, self._search.leader.best)]
        report = verdict.unfinished(self._task, pieces[-1].trial, self._context)
        return Solution(self._problem, pieces, report, self._monitor.history)

    def _state(self) -> dict[str, Any]:
        return {
            "plan": asdict(self._plan),
            "window": asdict(self._window),
            "search": self._search.state(),
            "pieces": [[end, trial_record(trial)] for end, trial in self._pieces],
            "outcomes": [asdict(outcome) for outcome in self._outcomes],
            "corrected": self._corrected and trial_record(self._corrected),
            "history": list(self._monitor.rows),
            "budget": self._budget.state(),
            "draws": self._context.draws,
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self._plan = _Plan(**saved["plan"])
        self._plan.scales = scales_from(self._plan.scales)
        self._pieces = [Piece(end, trial_from(trial)) for end, trial in saved["pieces"]]
        self._outcomes = [verdict.Outcome(**outcome) for outcome in saved["outcomes"]]
        self._corrected = saved["corrected"] and trial_from(saved["corrected"])
        self._monitor.rows = saved["history"]
        self._budget.restore(saved["budget"])
        self._open(saved["search"])
        self._window, self._context.draws = _Window(**saved["window"]), saved["draws"]
