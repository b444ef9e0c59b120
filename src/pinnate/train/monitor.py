"""Drives a search step by step: the limits, the history, the progress bar and the callback."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..pde import Problem
from .estimate import estimate_work
from .exact import Comparison
from .report import History
from .search import Context, Search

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
        self._rows: list[Any] = []
        self.stop_reason: str | None = None
        self._bar = _bar(problem.name) if _shows_progress(self._settings.progress) else None

    @property
    def history(self) -> History:
        return History.of(self._rows)

    def run(self, search: Search, pause: Callable[[], str | None]) -> str:
        """Take steps until something ends them, and return what did.

        `pause` is asked whenever the points have changed, and gives a reason to stop, or None.
        """
        comparison = Comparison(self._problem, search.task, 512)
        self._record(search, comparison)
        try:
            reason = next(filter(None, self._reasons(search, comparison, pause)))
        except KeyboardInterrupt:
            reason = self.stop_reason = "interrupted"
        search.finish()
        self._record(search, comparison)
        return reason

    def _reasons(
        self, search: Search, comparison: Comparison, pause: Callable[[], str | None]
    ) -> Iterator[str | None]:
        budget, steps, last_work = self._budget, search.steps(), 0.0
        while True:
            yield self.stop_reason
            reserve = estimate_work(len(search.leader.system.trial.theta)) + last_work
            if budget.used(reserve if budget.steps else 0.0) >= search.until:
                yield budget.limit
            began = time.perf_counter()
            stage = next(steps, None)
            if stage is None:
                yield search.reason
                return
            budget.steps += 1
            last_work = stage.take_work()
            budget.spend(last_work, time.perf_counter() - began if stage.steps > 1 else None)
            callback = self._settings.callback
            if (
                callback
                and callback(Progress(budget.steps, budget.seconds, stage.loss, stage.latest))
                is True
            ):
                self.stop_reason = "callback"
            if stage.is_checked:
                if budget.steps >= self._rows[-1][0] * (1 + _SPACING):
                    self._record(search, comparison)
                yield pause()

    def _record(self, search: Search, comparison: Comparison) -> None:
        leader, budget = search.leader, self._budget
        if self._rows and self._rows[-1][0] == budget.steps:
            self._rows.pop()
        errors = comparison.errors(leader.best)[0]
        self._rows.append((budget.steps, budget.seconds, leader.losses, errors))
        if self._bar is not None:
            text = f"step {budget.steps}, loss {leader.score:.1e}"
            text += f", error {max(errors.values()):.1e}" if errors else ""
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update(min(budget.used(), 1.0) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.update(1.0 - self._bar.n)
            self._bar.close()


def _shows_progress(asked: bool | None) -> bool:
    if asked is not None:
        return bool(asked)
    return "ipykernel" in sys.modules or sys.stderr is not None and sys.stderr.isatty()


def _bar(name: str | None) -> Any:
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar:20}| {elapsed}{postfix}"
    return tqdm(total=1.0, desc=name or "solving", bar_format=layout, miniters=0)
