"""The default method: race two small networks, then widen the winner as long as that pays.

Small networks take the many steps that finding the solution's shape needs, at little cost. Sines
win on waves and tanh on fronts, often by orders of magnitude, and a short race tells which.
"""

import math
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import ProblemError, warn
from ..optim import LBFGS, Adam, LevenbergMarquardt, SSBroyden
from ..optim.base import Descent, Optimizer
from ..pde.lower.ansatz import build, widened
from ..pde.lower.scaling import Scale
from ..pde.lower.system import MOST_MATRIX_BYTES, Machine, System, Weights
from ..pde.lower.task import Task
from ..pde.lower.trial import Trial
from .budget import DEFAULT_WORK, Budget
from .estimate import estimate_work
from .sampling import field_values, held_out, rms
from .settings import Settings
from .stage import Stage

_ACTIVATIONS = ("tanh", "sin")
_ROUND, _MOST_ROUNDS = 16, 8
_MOST_RESCALINGS = 3
_GROWTH = 1.3
_MOST_GROWN_WEIGHTS = 4500
#: A wider network is tried only if the budget has room for this many of its steps.
_LEAST_STEPS = 16
_LEAST_TRUST = {"data": 1e-3, "minimize": 1e-4}
#: The network for optimisers that do not grow it.
PLAIN_NETWORK = (20, 20, 20)

Steps = Iterator[Stage]


@dataclass(frozen=True)
class Context:
    """What all the searches of one solve share."""

    settings: Settings
    machine: Machine
    budget: Budget


class Search:
    """Trains one task. `steps` yields after every step, so the caller decides when to stop.

    The search plans to end when the share `until` of the budget is used.
    """

    def __init__(
        self,
        task: Task,
        scales: Mapping[str, Scale],
        context: Context,
        rng: np.random.Generator,
        start: Trial | None = None,
        until: float = 1.0,
        activations: tuple[str, ...] = _ACTIVATIONS,
    ) -> None:
        self.task, self.scales, self.until = task, dict(scales), until
        self._context, self._rng, self._start = context, rng, start
        self._activations = activations
        self._soft = {r.name: r.kind for r in task.residuals if r.kind != "equation"}
        self._least_trust = min([1.0, *[_LEAST_TRUST[kind] for kind in self._soft.values()]])
        if len(self._soft) == len(task.residuals):
            self._least_trust = 1.0
        self.trust = max(1e-2 if "minimize" in self._soft.values() else 1.0, self._least_trust)
        self.weights: Weights | None = None
        self.reason = "no further progress"
        self._optimizers = context.settings.optimizers()
        self._enter()

    @property
    def leader(self) -> Stage:
        return min(self._stages, key=lambda stage: stage.score)

    @property
    def is_biased(self) -> bool:
        return self._should_distrust(self.leader)

    def steps(self) -> Steps:
        for i, optimizer in enumerate(self._optimizers):
            if i:
                self._follow(self.leader.best, optimizer)
            used = self._context.budget.used()
            end = used + (self.until - used) / (len(self._optimizers) - i)
            for stage in self._race_and_refine(end):
                yield stage
                if end < self.until and self._context.budget.used() >= end:
                    break
            self.finish()

    def finish(self) -> None:
        """Score the steps that were taken since the last check."""
        for stage in self._stages:
            if not stage.is_checked:
                stage.check()

    def _system(self, trial: Trial) -> System:
        machine, points = self._context.machine, self._context.settings.points
        system = System(self.task, trial, machine, self._rng, points, self.weights, self.trust)
        self.weights = system.weights
        return system

    def _enter(self) -> None:
        """Build the first networks, and settle on the optimisers."""
        network, self.weights = self._context.settings.network, None
        if not all(isinstance(o, LevenbergMarquardt) for o in self._optimizers[:1]):
            network = network or PLAIN_NETWORK
        self._stages: list[Stage] = []
        for activation in self._activations:
            trial = build(self.task, self.scales, self._rng, network, activation, self._start)
            if self._stages and not any(p.activation == activation for p in trial.perceptrons):
                break
            system = self._system(trial)
            self._optimizers = _fitting(self._optimizers, system)
            self._stages.append(Stage(system, self._optimizers[0], self._rng))
            if self._start is not None and self._start.fields.keys() >= self.task.fields.keys():
                break

    def _follow(self, trial: Trial, optimizer: Optimizer, state: Any = None) -> Stage:
        system = self._system(trial)
        if len(trial.theta) > len(self.leader.theta):
            system.reweigh(self._rng)
            self.weights = system.weights
        self._stages = [Stage(system, optimizer, self._rng, state)]
        return self._stages[0]

    def _race_and_refine(self, end: float) -> Steps:
        if self.leader.is_gauss_newton and self._start is None:
            for left in range(_MOST_RESCALINGS, -1, -1):
                if not (yield from self._race(may_rescale=left > 0)):
                    break
                self._enter()
        self._stages = [self.leader]
        yield from self._refine(end)

    def _race(self, may_rescale: bool) -> Generator[Stage, None, bool]:
        """Train the networks in turn until one wins. Returns True if the scales proved wrong."""
        budget, measured = self._context.budget, {}
        for done in range(1, _MOST_ROUNDS + 1):
            for stage in self._stages:
                for _ in range(_ROUND):
                    stage.step()
                    yield stage
            self.finish()
            best = self.leader
            measured, before = measure(best.best, self.task), measured
            better = _corrected(self.scales, measured, before)
            if better and may_rescale and budget.steps_left >= max(budget.steps / 2, _ROUND):
                self.scales |= better
                return True
            is_found = bool(best.system.energies) or self.is_biased or best.score < 1e-6
            if done >= 2 and not best.system.energies:
                self._stages = [s for s in self._stages if s.score <= 300 * best.score]
            if done >= 2 and (len(self._stages) == 1 or self._is_exact() or done >= 3 and is_found):
                break
        return False

    def _is_exact(self) -> bool:
        """Whether the residuals are as small as is worth reaching."""
        eps = float(np.finfo(self._context.machine.dtype).eps)
        floor = max(3e-12 * self._context.budget.is_default, 4 * eps) * self.trust
        return not self.leader.system.energies and self.leader.score < floor**2

    def _refine(self, end: float) -> Steps:
        stage, futile = self.leader, 0
        while True:
            entry = stage.score
            while not self._has_ended(stage, end):
                stage.step()
                yield stage
            if stage.is_broken or self._is_exact():
                self.reason = "loss not finite" if stage.is_broken else "residuals at rounding"
                return
            if self._should_distrust(stage):
                self.trust /= 10
                stage = self._follow(stage.best, stage.optimizer, _resumed(stage, 1e-2))
                continue
            gained = entry - stage.score > (1e-9 if stage.system.energies else 0.6) * abs(entry)
            futile = 0 if gained else futile + 1
            if futile >= 2 or not self._can_grow(stage, end):
                return
            growing = [p for p in stage.best.perceptrons if p.grows]
            wider = widened(stage.best, growing, _GROWTH, self._rng)
            stage = self._follow(wider, stage.optimizer, _resumed(stage, 1.0))

    def _has_ended(self, stage: Stage, end: float) -> bool:
        if not stage.is_checked:
            return False
        if stage.is_broken or self._is_exact():
            return True
        if stage.is_gauss_newton and (self._should_distrust(stage) or self._can_grow(stage, end)):
            return stage.has_stalled(8, 4.0)
        if self._should_distrust(stage):
            return stage.has_stalled(4, 1.2)
        # Nothing follows this stage, so it goes on for as long as it was told to, or gains at all.
        if self._context.budget.steps_left < math.inf:
            return False
        checks = max(24 if stage.is_gauss_newton else 6, len(stage.scores) // 3)
        return stage.has_stalled(checks, 1.5 if self._context.budget.is_default else 1.02)

    def _should_distrust(self, stage: Stage) -> bool:
        """Whether data or an energy pull the solution away from its equations."""
        if self.trust < 2 * self._least_trust:
            return False
        soft = sum(loss for name, loss in stage.losses.items() if name in self._soft)
        return bool(stage.system.energies) or soft > 0.5 * stage.score

    def _can_grow(self, stage: Stage, end: float) -> bool:
        trial, budget = stage.system.trial, self._context.budget
        weights = round(len(trial.theta) * _GROWTH**2)
        if not stage.is_gauss_newton or not any(p.grows for p in trial.perceptrons):
            return False
        if weights > _MOST_GROWN_WEIGHTS or budget.steps_left < _LEAST_STEPS:
            return False
        step = stage.system.work / max(stage.steps, 1) * _GROWTH**5.5
        return budget.used(_LEAST_STEPS * step + estimate_work(weights)) < end


def _resumed(stage: Stage, factor: float) -> Any:
    """The state to go on with after a change of system: the damping, times `factor`."""
    return stage.state._replace(value=stage.state.value * factor) if stage.is_gauss_newton else None


def _fitting(optimizers: list[Optimizer], system: System) -> list[Optimizer]:
    """`optimizers`, or the default ones, provided that their matrices fit in memory."""
    weights = len(system.trial.theta)
    for optimizer in optimizers:
        needs = {LevenbergMarquardt: system.matrix_bytes, SSBroyden: 24 * weights**2}
        if needs.get(type(optimizer), 0) > MOST_MATRIX_BYTES:
            raise ProblemError(
                f"{type(optimizer).__name__} with {weights:,} weights and {system.size:,} residuals "
                f"needs {needs[type(optimizer)] / 2**30:.1f} GiB, and the limit is "
                f'{MOST_MATRIX_BYTES >> 30} GiB. Use a smaller network, or optimizer="lbfgs".'
            )
    if optimizers:
        return optimizers
    step = min(weights, system.size) * weights * system.size
    if system.matrix_bytes <= MOST_MATRIX_BYTES and step < DEFAULT_WORK / 20:
        return [LevenbergMarquardt()]
    warn(
        f"{weights:,} weights and {system.size:,} residuals are too many for Gauss-Newton steps, so "
        "Adam and then L-BFGS will run. A network of a few thousand weights, on the default "
        "points, usually gives several more digits."
    )
    return [Descent(Adam()), LBFGS()]


def measure(trial: Trial, task: Task) -> dict[str, Scale]:
    """The mean and the spread of each field as it now is, before its transform."""
    scales = {}
    for name, points in held_out(task, 256).items():
        parts = field_values(trial, name, points, inner=True)
        mean = parts.mean(1, keepdims=True)
        scales[name] = Scale(tuple(mean.ravel().tolist()), rms(parts - mean))
    return scales


def _corrected(
    assumed: Mapping[str, Scale], now: Mapping[str, Scale], before: Mapping[str, Scale]
) -> dict[str, Scale]:
    """The scales of the fields that turn out far larger than assumed, or settle far smaller."""
    better = {}
    for name, seen in now.items():
        old = assumed[name]
        reach = math.hypot(seen.size, math.dist(seen.offset, old.offset))
        is_steady = name in before and abs(seen.size - before[name].size) < 0.1 * seen.size
        if reach > (10 if is_steady else 100) * old.size and math.isfinite(reach):
            better[name] = Scale(seen.offset, max(seen.size, old.size))
        elif is_steady and 1e-9 * old.size < seen.size < old.size / 30:
            better[name] = seen
    return better
