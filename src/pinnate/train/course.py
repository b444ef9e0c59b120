"""The course of a solve: one search for the whole problem, or one for each window of time."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ..errors import warn
from ..pde import Problem
from ..pde.lower.scaling import Scale, find_scales
from ..pde.lower.singular import find_corners
from ..pde.lower.system import System
from ..pde.lower.task import Task
from ..pde.lower.trial import Trial
from . import verdict, windows
from .budget import Context
from .checkpoint import Checkpoint
from .correction import Correction, correct, is_correctable
from .estimate import Estimate, estimate
from .monitor import Monitor
from .rescaling import carried
from .saving import trial_from, trial_record
from .search import ACTIVATIONS, Search, scales_from
from .solution import Solution, starting_point
from .stage import Stage
from .windows import Piece

#: A window is judged when its first network has stalled, or has had this many steps.
_PATIENCE = 256
#: With an estimated error above the first it is cut, and below the second the next is longer.
_HOPELESS, _EASY = 3e-3, 1e-6
_SHORTEST_WINDOW = 1e-4
#: A network with a lower score has found the shape of the solution.
_FOUND = 1e-6
#: Few problems magnify a score this small into a hopeless error.
_SAFE = 1e-12
#: After this many windows in a row without a correction, one is tried only in every few.
_MOST_MISSES, _RETRY = 2, 5
#: A window's own error is not worth correcting below this share of the error that it inherits.
_NEGLIGIBLE = 0.05
_CUT, _REACHED = "cut into windows", "tolerance reached"


@dataclass
class _Window:
    """What is noted while one window trains."""

    first_step: int = 0
    is_on_trial: bool = False
    #: The estimated error over the residual, as last seen, and when to look again.
    ratio: float = 1.0
    next_estimate: int = 1
    last_work: float = 0.0


@dataclass
class _Plan:
    """`times` are the start of the present window and the ends of it and of those to come.

    They are empty for a problem that is solved whole. If the plan `is_adaptive`, only the present
    window is fixed, and the next is `stretch` times as long.
    """

    times: list[float]
    is_adaptive: bool
    scales: dict[str, Scale] = field(default_factory=dict)
    stretch: float = 1.0
    activations: Sequence[str] = ACTIVATIONS
    misses: int = 0
    #: The score at which the window before ended.
    score: float = 0.0


class Course:
    def __init__(self, problem: Problem, context: Context) -> None:
        self._problem, self._context = problem, context
        self._settings, self._budget = context.settings, context.budget
        self._team, self._task = context.machine.team, Task.of(problem)
        # Single precision cannot tell the points near a corner apart.
        if context.machine.dtype == float:
            self._task = replace(self._task, corners=find_corners(self._task))
        will_train = self._settings.steps != 0
        self._starts, guesses = starting_point(self._settings.start, problem, will_train)
        if len(self._starts) > 1 and (fault := windows.obstacle(self._task)):
            warn(
                "start= was solved in time windows, and this problem cannot be, because "
                f"{fault}. The fields begin afresh."
            )
            self._starts = []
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
                elif not self._close(reason):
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
            share = (times[1] - times[0]) / (times[-1] - times[0])
            moment = (times[0] + times[1]) / 2
        start = next((piece.trial.renamed() for piece in self._starts if moment <= piece.end), None)
        task = self._window_task(self._pieces[-1].trial.frozen() if self._pieces else None)
        if self._pieces and not self._starts:
            start = windows.continued(self._pieces[-1].trained, task)
        room = None
        if share < 1 and len(task.domain.axes) > 1:
            room = (1 - used) * share
            # The first window must learn the profile that the others inherit.
            share = share if start else max(share, min(3 * share, 0.25))
        until = used + (1 - used) * share
        self._budget.spend()
        began = self._budget.seconds
        self._search = Search(
            task, plan.scales, self._context, start, until, plan.activations, room, saved
        )
        is_on_trial = plan.is_adaptive and self._search.leader.is_gauss_newton
        self._window = _Window(self._budget.steps, is_on_trial)
        self._known: tuple[float, Estimate] | None = None
        self._budget.spend()
        self._budget.setup_seconds = self._budget.seconds - began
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
            corrects = self._may_correct()
            closing = search.leader.estimate_work * (1 + corrects)
            compiles = corrects and not self._plan.times
            reserve = window.last_work and closing + window.last_work
            if reason := self._monitor.stop_reason or self._reached():
                return reason
            if (used := budget.used(reserve, compiles)) >= self._allowance():
                return budget.limit(reserve, compiles)
            judged = search.leader
            stage = search.due()
            if window.is_on_trial and self._has_had_its_chance(used) and self._is_hopeless(judged):
                return _CUT
            if isinstance(stage, str):
                return stage
            budget.spend()
            window.last_work = stage.step()
            budget.steps += 1
            # A stage's first step may wait for the compiler.
            budget.spend(window.last_work, is_timed=stage.steps > 1)
            self._monitor.after_step(stage, search)

    def _allowance(self) -> float:
        """The share of the budget at which the present window ends.

        However short a window is, those after it depend on its finding the solution. Once it has,
        it leaves them at least half of their share.
        """
        until, is_lost = self._search.until, self._search.leader.score > _FOUND
        if self._window.is_on_trial:
            return 1.0 if is_lost else (1 + until) / 2
        return max(until, min(2 * until, 0.5) * (is_lost and not self._pieces))

    def _reached(self) -> str | None:
        search, window, tolerance = self._search, self._window, self._settings.tolerance
        leader, steps = search.leader, self._budget.steps - window.first_step
        if not (tolerance and leader.is_checked and steps >= window.next_estimate):
            return None
        # The score of an energy or of noisy data does not fall with the error.
        has_floor = leader.system.trust < 1 or bool(leader.system.energies)
        residual = math.sqrt(abs(leader.score))
        if has_floor or window.ratio * residual < tolerance:
            found = self._estimate(leader)
            error = found.worst / self._share()
            is_clear = search.bias <= tolerance and not any(
                a.is_faint for a in found.accuracy.values()
            )
            if is_clear and error <= min(tolerance, verdict.CONVERGED) / 2:
                return _REACHED
            window.ratio = error / (residual or 1.0)
            window.next_estimate = steps + max(12, steps // 5)
        return None

    def _has_had_its_chance(self, used: float) -> bool:
        """A window that is as good as the one before need not stall first, at the others' cost."""
        search, steps = self._search, self._budget.steps - self._window.first_step
        is_done = used >= search.until and search.leader.score < max(self._plan.score, _SAFE)
        return is_done or search.is_mature or steps >= _PATIENCE

    def _is_hopeless(self, stage: Stage) -> bool:
        """Judge the window.

        Over too long a time, training settles on a wrong path, with a small jump from the right
        one, and no larger network leaves it.
        """
        self._window.is_on_trial = False
        is_whole = not self._plan.times
        if self._budget.used() > (0.4 if is_whole else 0.9) or self._share() < _SHORTEST_WINDOW:
            return False
        error = 0.0 if is_whole and stage.score < _SAFE else self._estimate(stage).worst
        self._plan.stretch *= 2 if error < _EASY else 1
        if error <= _HOPELESS:
            return False
        corrected, task = self._estimate(stage).corrected, self._search.task
        return not self._team.agree(windows.error_fades(stage.best, corrected, task))

    def _must_hurry(self, work: float) -> bool:
        is_late = self._settings.seconds is not None and self._budget.used(work) > 1.1
        return is_late or bool(self._monitor.stop_reason)

    def _estimate_of(
        self, task: Task, trial: Trial, system: System, rng: np.random.Generator
    ) -> Estimate:
        work = self._search.leader.estimate_work
        found = estimate(task, trial, system, rng, self._must_hurry(work))
        self._budget.spend(work)
        return found

    def _estimate(self, stage: Stage) -> Estimate:
        if self._known is None or self._known[0] != stage.score:
            task, rng = self._search.task, self._context.side_rng()
            self._known = stage.score, self._estimate_of(task, stage.best, stage.system, rng)
        return self._known[1]

    def _may_correct(self) -> bool:
        misses = self._plan.misses
        is_due = misses < _MOST_MISSES or not misses % _RETRY
        return is_due and is_correctable(self._search.leader)

    def _correction(self, reason: str, rng: np.random.Generator) -> Correction | None:
        stage, is_wanted = self._search.leader, self._budget.steps and reason != _REACHED
        if not (is_wanted and self._may_correct()) or self._must_hurry(2 * stage.estimate_work):
            return None
        found = self._estimate(stage)
        if self._outcomes and found.worst < _NEGLIGIBLE * self._outcomes[-1].error:
            return None
        return correct(stage, found, rng)

    def _cut(self) -> None:
        plan, axis = self._plan, windows.time_axis(self._task.domain.axes)
        assert axis is not None
        low, high, *_ = times = plan.times or [axis.low, axis.high]
        plan.times = [low, low + (high - low) / 4, times[-1]]
        plan.stretch, plan.activations = 0.75, ACTIVATIONS

    def _next_times(self) -> list[float]:
        plan = self._plan
        low, high, end = plan.times[0], plan.times[1], plan.times[-1]
        if (self._monitor.stop_reason or self._budget.used() >= 1) and not self._starts:
            return [high, end]
        if not plan.is_adaptive:
            return plan.times[1:]
        length, plan.stretch = (high - low) * max(plan.stretch, 1), 1.0
        return [high, end] if high + 1.3 * length > end else [high, high + length, end]

    def _close(self, reason: str) -> bool:
        """Keep the result of the present window. Returns whether another is to come."""
        search, plan = self._search, self._plan
        search.finish()
        # The estimate of a corrected trial needs other points and units than the correction had.
        stage, (rng,) = search.leader, self._context.side_rng().spawn(1)
        correction = self._correction(reason, rng)
        plan.misses = 0 if correction else plan.misses + 1
        self._budget.spend()
        self._monitor.record(search, correction)
        system = correction.system if correction else stage.system
        trial = system.trial if correction else stage.best
        if correction or self._corrected:
            # Starting from the better piece, the estimate inherits the errors of earlier windows.
            found = self._estimate_of(self._window_task(self._corrected), trial, stage.system, rng)
        else:
            found = self._estimate(stage)
        self._outcomes.append(verdict.outcome(system, trial, found, self._share(), rng))
        is_last = len(plan.times) <= 2
        end = math.inf if is_last else plan.times[1]
        self._pieces.append(Piece(end, trial, stage.best if correction else None))
        if is_last:
            return False
        self._corrected, plan.score = found.corrected, stage.score
        plan.scales = self._team.agree(carried(search.scales, trial, search.task, plan.times[1]))
        plan.activations = [p.activation for p in trial.perceptrons if p.grows][:1] or ACTIVATIONS
        plan.times = self._next_times()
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
            "pieces": [[end, *map(trial_record, filter(None, own))] for end, *own in self._pieces],
            "outcomes": [asdict(outcome) for outcome in self._outcomes],
            "corrected": self._corrected and trial_record(self._corrected),
            "history": list(self._monitor.rows),
            "budget": self._budget.state(),
            "draws": self._context.draws,
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self._plan = _Plan(**saved["plan"])
        self._plan.scales = scales_from(self._plan.scales)
        self._pieces = [Piece(end, *map(trial_from, own)) for end, *own in saved["pieces"]]
        self._outcomes = [verdict.Outcome(**outcome) for outcome in saved["outcomes"]]
        self._corrected = saved["corrected"] and trial_from(saved["corrected"])
        self._monitor.rows = saved["history"]
        self._budget.restore(saved["budget"])
        self._open(saved["search"])
        self._window, self._context.draws = _Window(**saved["window"]), saved["draws"]
