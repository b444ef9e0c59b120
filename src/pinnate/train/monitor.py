"""What a user sees of training and does to it: the history, the bar, the callback and Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..pde import Problem
from .budget import Context
from .correction import Correction
from .exact import Comparison
from .report import History
from .search import Search
from .stage import Stage

#: The history's errors cost time, so between its rows at least this share of the steps passes.
_SPACING = 0.02


@dataclass(frozen=True)
class Progress:
    """What a callback gets after each step. It ends the solve by returning True.

    `loss` is the step's training loss, and `losses` each term's loss when the points last changed.
    """

    step: int
    seconds: float
    loss: float
    losses: Mapping[str, float]


class Monitor:
    """`stop_reason` is set once the user has ended the solve."""

    def __init__(self, problem: Problem, context: Context) -> None:
        self._problem, self._settings, self._budget = problem, context.settings, context.budget
        self._team = context.machine.team
        self.rows: list[Any] = []
        self.stop_reason: str | None = None
        self._is_interrupted = False
        self._comparison: Comparison | None = None
        self._bar: Any = None

    @property
    def history(self) -> History:
        return History.of(self.rows)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Shows the bar. The first Ctrl-C lets the step finish, and a second one breaks in."""

        def interrupt(*_: Any) -> None:
            self._is_interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        is_main = threading.current_thread() is threading.main_thread()
        defers = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._team.rank == 0 and _shows_progress(self._settings.progress):
            self._bar = _bar(self._problem.name)
        try:
            if defers:
                signal.signal(signal.SIGINT, interrupt)
            yield
            if self._bar is not None and not self.stop_reason:
                self._bar.update(1.0 - self._bar.n)
        finally:
            if defers:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            if self._bar is not None:
                self._bar.close()

    def after_step(self, stage: Stage, search: Search) -> None:
        budget, callback, reason = self._budget, self._settings.callback, None
        try:
            if callback is not None:
                answer = callback(Progress(budget.steps, budget.seconds, stage.loss, stage.latest))
                reason = "callback" if isinstance(answer, bool | np.bool_) and answer else None
        except KeyboardInterrupt:
            self._is_interrupted = True
        reasons = self._team.gather("interrupted" if self._is_interrupted else reason)
        self.stop_reason = next(filter(None, reasons), None)
        if stage.is_checked and budget.steps >= self.rows[-1][0] * (1 + _SPACING):
            self.record(search)

    def record(self, search: Search, correction: Correction | None = None) -> None:
        leader, budget = search.leader, self._budget
        trial = correction.system.trial if correction else leader.best
        losses = correction.losses if correction else leader.losses
        if self._comparison is None or self._comparison.task is not search.task:
            self._comparison = Comparison(self._problem, search.task, 512)
        errors = self._comparison.errors(trial)[0]
        if self.rows and self.rows[-1][0] == budget.steps:
            self.rows.pop()
        self.rows.append((budget.steps, budget.seconds, losses, errors))
        if self._bar is not None:
            text = f"step {budget.steps}, loss {sum(losses.values()):.1e}"
            text += f", error {max(errors.values()):.1e}" if errors else ""
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update(min(budget.used(), 1.0) - self._bar.n)


def _is_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")


def _shows_progress(asked: bool | None) -> bool:
    if asked is not None:
        return bool(asked)
    return _is_notebook() or (sys.stderr is not None and sys.stderr.isatty())


def _bar(name: str | None) -> Any:
    from tqdm import tqdm

    # A notebook paints standard error red, as if something were wrong.
    stream = sys.stdout if _is_notebook() else sys.stderr
    layout = "{desc} {percentage:3.0f}%|{bar:20}| {elapsed}{postfix}"
    return tqdm(total=1.0, desc=name or "solving", bar_format=layout, miniters=0, file=stream)
