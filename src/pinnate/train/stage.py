"""One optimiser on one system, on points that keep changing."""

import math
from typing import Any

import numpy as np

from ..optim import LevenbergMarquardt
from ..optim.base import Descent, Optimizer
from ..pde.lower.system import System
from ..pde.lower.trial import Trial
from .budget import Context
from .estimate import estimate_work

#: After this many returns to the best state from a loss that is not finite, a stage gives up.
_MOST_RETREATS = 5
#: The attributes that a checkpoint holds as they are.
_PLAIN = ("steps", "work", "scores", "loss", "losses", "latest", "_checked", "_retreats")


class Stage:
    """Every few steps the points are redrawn, which scores the weights on points they never saw.

    The best weights are those with the lowest such score. The loss on the training points says
    little: a network can fit them to rounding and be wrong everywhere between.
    """

    def __init__(
        self, system: System, optimizer: Optimizer, context: Context, state: Any = None
    ) -> None:
        self.system, self.optimizer, self._context = system, optimizer, context
        self.theta = self._best_theta = system.machine.put(system.trial.theta)
        self.optimizer_state = optimizer.init(self.theta) if state is None else state
        self.is_gauss_newton = isinstance(optimizer, LevenbergMarquardt)
        self._interval = (
            2 if self.is_gauss_newton else 100 if isinstance(optimizer, Descent) else 250
        )
        self.steps = self._checked = self._retreats = 0
        self.work, self.estimate_work = 0.0, estimate_work(system)
        #: The best score after each check.
        self.scores: list[float] = []
        system.require_finite(self.theta)
        #: By term, for the best weights and at the last check.
        self.losses = self.latest = system.losses(self.theta)
        self.loss = sum(self.losses.values())
        self.check()

    @property
    def score(self) -> float:
        return self.scores[-1]

    @property
    def best(self) -> Trial:
        return self.system.trial.at(self.system.machine.get(self._best_theta))

    @property
    def is_checked(self) -> bool:
        return self._checked == self.steps

    @property
    def is_broken(self) -> bool:
        return self._retreats >= _MOST_RETREATS

    def step(self) -> float:
        """Take a step, and return its work."""
        system, before = self.system, self.theta
        system.work = 0.0
        with np.errstate(all="ignore"):
            theta, self.loss, state = self.optimizer.step(system, before, self.optimizer_state)
        self.theta, self.optimizer_state = system.team.agree_vector(theta), state
        self.steps += 1
        is_stuck = theta is before or not math.isfinite(self.loss)
        if is_stuck or self.steps - self._checked >= self._interval:
            self.check()
        work = system.team.agree(system.work)
        self.work += work
        return work

    def check(self) -> None:
        with np.errstate(all="ignore"):
            self.latest = self.system.redraw(self.theta, self._context.rng())
        self._checked = self.steps
        score, best = sum(self.latest.values()), self.scores[-1] if self.scores else math.inf
        if not math.isfinite(score):
            self._retreats += 1
            self.theta = self._best_theta
            self.optimizer_state = self.optimizer.init(self.theta)
            self.system.redraw(self.theta, self._context.rng())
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

    def state(self) -> dict[str, Any]:
        """All that differs from a new stage on the same system, as a tree of arrays and numbers."""

        def on_host(tree: Any) -> Any:
            if isinstance(tree, tuple):
                return [on_host(branch) for branch in tree]
            return self.system.machine.get(tree) if hasattr(tree, "shape") else tree

        return {name: getattr(self, name) for name in _PLAIN} | {
            "scores": list(self.scores),
            "arrays": on_host((self.theta, self._best_theta, self.optimizer_state)),
            "parts": [part.state() for part in self.system.parts],
        }

    def restore(self, state: dict[str, Any]) -> None:
        def on_device(tree: Any) -> Any:
            if isinstance(tree, list):
                return tuple(map(on_device, tree))
            return self.system.machine.put(tree) if np.ndim(tree) else tree

        for name in _PLAIN:
            setattr(self, name, state[name])
        self.theta, self._best_theta, own = on_device(state["arrays"])
        self.optimizer_state = getattr(self.optimizer_state, "_make", lambda x: x)(own)
        for part, saved in zip(self.system.parts, state["parts"], strict=True):
            part.restore(saved)
