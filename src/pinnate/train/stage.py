"""One optimiser on one system, on points that keep changing."""

import math
from typing import Any

import numpy as np

from ..optim import LevenbergMarquardt
from ..optim.base import Descent, Optimizer
from ..pde.lower.system import System
from ..pde.lower.trial import Trial

#: After this many returns to the best state from a loss that is not finite, a stage gives up.
_MOST_RETREATS = 3


class Stage:
    """Every few steps the points are redrawn, which scores the weights on points they never saw.

    The best weights are those with the lowest such score. The loss on the training points says
    little: a network can fit them to rounding and be wrong everywhere between.
    """

    def __init__(
        self, system: System, optimizer: Optimizer, rng: np.random.Generator, state: Any = None
    ) -> None:
        self.system, self.optimizer, self._rng = system, optimizer, rng
        self.theta = self._best_theta = system.machine.put(system.trial.theta)
        self.state = optimizer.init(self.theta) if state is None else state
        self.is_gauss_newton = isinstance(optimizer, LevenbergMarquardt)
        self.interval = (
            2 if self.is_gauss_newton else 100 if isinstance(optimizer, Descent) else 250
        )
        self.steps = self._checked = self._retreats = 0
        #: The best score after each check.
        self.scores: list[float] = []
        self.loss, self._reported = math.inf, 0.0
        system.require_finite(self.theta)
        self.latest = self.losses = system.losses(self.theta)
        self.check()

    @property
    def score(self) -> float:
        return self.scores[-1]

    @property
    def best(self) -> Trial:
        return self.system.trial.at(self.system.machine.get(self._best_theta))

    @property
    def current(self) -> Trial:
        return self.system.trial.at(self.system.machine.get(self.theta))

    @property
    def is_checked(self) -> bool:
        return self._checked == self.steps

    @property
    def is_broken(self) -> bool:
        return self._retreats >= _MOST_RETREATS

    def take_work(self) -> float:
        """The work done since the last call."""
        work, self._reported = self.system.work - self._reported, self.system.work
        return work

    def step(self) -> None:
        before = self.theta
        with np.errstate(all="ignore"):
            self.theta, self.loss, self.state = self.optimizer.step(self.system, before, self.state)
        self.steps += 1
        is_stuck = self.theta is before or not math.isfinite(self.loss)
        if is_stuck or self.steps - self._checked >= self.interval:
            self.check()

    def check(self) -> None:
        with np.errstate(all="ignore"):
            self.latest = self.system.redraw(self.theta, self._rng)
        self._checked = self.steps
        score, best = sum(self.latest.values()), self.scores[-1] if self.scores else math.inf
        if not math.isfinite(score):
            self._retreats += 1
            self.theta = self._best_theta
            self.state = self.optimizer.init(self.theta)
            self.system.redraw(self.theta, self._rng)
        elif score < best:
            best, self._best_theta, self.losses = score, self.theta, self.latest
            self._retreats = 0
        self.scores.append(best)

    def has_stalled(self, checks: int, gain: float) -> bool:
        """Whether the last `checks` failed to divide the score by `gain`.

        An energy has no known floor, so there it is the fall of the score that must shrink.
        """
        scores = self.scores
        if not self.system.energies:
            return len(scores) > checks and scores[-1] * gain >= scores[-1 - checks]
        if len(scores) <= 2 * checks:
            return False
        earlier, middle, last = scores[-1 - 2 * checks], scores[-1 - checks], scores[-1]
        return middle - last <= 1e-14 * abs(last) or (middle - last) * gain >= earlier - middle
