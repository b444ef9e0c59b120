"""How much of a solve's steps, seconds or work is used up."""

import math
import time

from .settings import Settings

#: With no limit given, a solve gets this many floating-point operations: most of a minute on two
#: cores. Counting work in place of seconds is what lets a seed repeat.
DEFAULT_WORK = 2.4e12
#: The operations a second that are assumed until some have been timed.
_FIRST_RATE = 2e10
#: The seconds kept back for the report, beside the error estimate.
_REPORT_SECONDS = 0.4


class Budget:
    def __init__(self, settings: Settings, started: float) -> None:
        self._settings, self._started = settings, started
        self.steps, self.work = 0, 0.0
        self.is_default = settings.seconds is None and settings.steps is None
        self._most_work = DEFAULT_WORK * (10 if settings.tolerance else 1)
        # Recent steps count most, since larger networks run at a higher rate.
        self._timed_work, self._timed_seconds = _FIRST_RATE * 0.01, 0.01

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def spend(self, work: float, seconds: float | None) -> None:
        """`seconds` is None for work that may have waited for the compiler."""
        self.work += work
        if seconds is not None:
            self._timed_work = 0.8 * self._timed_work + work
            self._timed_seconds = 0.8 * self._timed_seconds + seconds

    def _shares(self, reserve: float) -> dict[str, float]:
        seconds, steps = self._settings.seconds, self._settings.steps
        shares = {"work budget": (self.work + reserve) / self._most_work} if self.is_default else {}
        if steps is not None:
            shares["step limit"] = self.steps / steps if steps else 1.0
        if seconds is not None:
            later = 1.2 * reserve * self._timed_seconds / self._timed_work
            later += min(_REPORT_SECONDS, 0.2 * seconds)
            shares["time limit"] = (self.seconds + later) / seconds
        return shares

    def used(self, reserve: float = 0.0) -> float:
        """The share of the tightest limit that is gone, once `reserve` more work is done."""
        return max(self._shares(reserve).values())

    @property
    def limit(self) -> str:
        """The name of the tightest limit."""
        shares = self._shares(0.0)
        return max(shares, key=shares.__getitem__)

    @property
    def steps_left(self) -> float:
        return math.inf if self._settings.steps is None else self._settings.steps - self.steps
