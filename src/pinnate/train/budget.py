"""How much of a solve's steps, seconds or work is used up."""

import math
import time
from typing import Any

import numpy as np

from ..pde.lower.machine import Machine
from .settings import Settings

#: With no limit given, a solve gets this many floating-point operations: most of a minute on two
#: cores. Counting work in place of seconds is what lets a seed repeat.
DEFAULT_WORK = 2.8e12
#: The operations a second that are assumed until some have been timed.
_FIRST_RATE = 2e10
#: The seconds kept back for the report, beside the error estimate.
_REPORT_SECONDS = 0.5


class Budget:
    """`seconds` is rank 0's clock at the last `spend`, so that all ranks read the same."""

    def __init__(self, settings: Settings, machine: Machine, started: float) -> None:
        self._settings, self._team, self._started = settings, machine.team, started
        self.steps, self.work, self.seconds = 0, 0.0, 0.0
        self.is_default = settings.seconds is None and settings.steps is None
        self._most_work = DEFAULT_WORK * (10 if settings.tolerance else 1)
        # Recent steps count most, since larger networks run at a higher rate.
        self._timed_work, self._timed_seconds = _FIRST_RATE * 0.01, 0.01
        #: How long it took to set up the first networks, which is mostly compiling.
        self.setup_seconds = 0.0

    def spend(self, work: float = 0.0, is_timed: bool = False) -> None:
        """Count `work`. If `is_timed`, it is all that was done since the last call."""
        before, self.seconds = self.seconds, self._team.agree(time.perf_counter() - self._started)
        self.work += work
        if is_timed:
            self._timed_work = 0.8 * self._timed_work + work
            self._timed_seconds = 0.8 * self._timed_seconds + self.seconds - before

    def _shares(self, reserve: float, compiles: bool) -> dict[str, float]:
        seconds, steps = self._settings.seconds, self._settings.steps
        shares = {"work budget": (self.work + reserve) / self._most_work} if self.is_default else {}
        if steps is not None:
            shares["step limit"] = self.steps / steps if steps else 1.0
        if seconds is not None:
            later = 1.1 * reserve * self._timed_seconds / self._timed_work
            fixed = _REPORT_SECONDS + compiles * self.setup_seconds
            later += min(fixed, (0.2 + 0.1 * compiles) * seconds) if reserve else 0.0
            shares["time limit"] = (self.seconds + later) / seconds
        return shares

    def used(self, reserve: float = 0.0, compiles: bool = False) -> float:
        """The share of the tightest limit that is gone, once `reserve` more work is done.

        That work may need new kernels, if it `compiles`.
        """
        return max(self._shares(reserve, compiles).values())

    def limit(self, reserve: float, compiles: bool) -> str:
        """The name of that limit."""
        shares = self._shares(reserve, compiles)
        return max(shares, key=shares.__getitem__)

    @property
    def steps_left(self) -> float:
        return math.inf if self._settings.steps is None else self._settings.steps - self.steps

    def state(self) -> dict[str, Any]:
        return {"steps": self.steps, "work": self.work, "seconds": self.seconds}

    def restore(self, state: dict[str, Any]) -> None:
        self.steps, self.work = int(state["steps"]), float(state["work"])
        self._started -= float(state["seconds"])
        self.spend()


class Context:
    """What all the parts of one solve share."""

    def __init__(self, settings: Settings, machine: Machine, started: float) -> None:
        self.settings, self.machine = settings, machine
        self.budget = Budget(settings, machine, started)
        #: With this count, a checkpoint needs the state of no random generator.
        self.draws = 0

    def rng(self) -> np.random.Generator:
        """The next of the solve's independent random generators."""
        self.draws += 1
        return np.random.default_rng([self.settings.seed, self.draws])

    def side_rng(self) -> np.random.Generator:
        """A generator for a measurement, which leaves the training as it would have been."""
        return np.random.default_rng([self.settings.seed, self.budget.steps, 1])
