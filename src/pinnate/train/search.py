"""The default method: race two small networks, then widen the winner as long as that pays.

Small networks take the many steps that finding the solution's shape needs, at little cost. Sines
win on waves and tanh on fronts, often by orders of magnitude, and a short race tells which.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ..optim import LevenbergMarquardt
from ..optim.base import Optimizer
from ..pde.lower.ansatz import build, widened
from ..pde.lower.corners import polar
from ..pde.lower.scaling import Scale
from ..pde.lower.singular import revealed
from ..pde.lower.system import System, Weights
from ..pde.lower.task import Task
from ..pde.lower.trial import Trial
from .budget import Context
from .choice import PLAIN_NETWORK, fitting_optimizers
from .estimate import estimate_work
from .rescaling import Scales, corrected, foreseen, measure
from .saving import trial_from, trial_record
from .stage import Stage

ACTIVATIONS = ("tanh", "sin")
_ROUND, _MOST_ROUNDS = 16, 6
#: With no limit given, training ends at this weighted residual.
_CONTENT = 1e-10
_GROWTH = 1.3
_MOST_GROWN_WEIGHTS = 4500
#: A wider network is tried only if the budget has room for this many of its steps.
_LEAST_STEPS = 12
#: And each later window, which starts further from its solution, for this many.
_LEAST_STEPS_OF_A_WINDOW = 32
#: The weight of data or of an energy, against the equations: at the start, and at least.
_TRUST = {"equation": (1.0, 1.0), "data": (1.0, 1e-3), "minimize": (1e-2, 1e-4)}


@dataclass
class _Position:
    """Where a search stands, apart from its stages."""

    #: The shares of the budget at which the search, and its present optimiser, are to end.
    until: float
    end: float
    trust: float
    optimizer: int = 0
    #: The round of the race that is being run, or 0 after the race.
    round: int = 0
    rescalings_left: int = 3
    #: How many widenings in a row have gained little.
    futile: int = 0
    #: Whether the first network has been trained until it stalled.
    is_mature: bool = False
    reason: str | None = None
    scales: dict[str, Scale] = field(default_factory=dict)
    measured: dict[str, Scale] = field(default_factory=dict)
    room: float | None = None


class Search:
    """Trains one task, a step at a time. It plans to end when `until` of the budget is used.

    If later windows are to inherit its networks, `room` is the share of the budget for each.
    `saved` is the `state` of an earlier search for the same task, to go on from.
    """

    def __init__(
        self,
        task: Task,
        scales: Scales,
        context: Context,
        start: Trial | None,
        until: float,
        activations: Sequence[str] = ACTIVATIONS,
        room: float | None = None,
        saved: dict[str, Any] | None = None,
    ) -> None:
        self.task, self._context, self._start = task, context, start
        self._budget, self._team = context.budget, context.machine.team
        kinds = {term.kind for term in task.residuals}
        first, self._least_trust = min(
            map(_TRUST.__getitem__, kinds if "equation" in kinds else ["equation"])
        )
        self._at = _Position(until, until, first, scales=dict(scales), room=room)
        self._optimizers, self._activations = context.settings.optimizers(), activations
        if saved is None:
            self._enter()
            self._share_budget()
        else:
            self._restore(saved)

    @property
    def leader(self) -> Stage:
        return min(self._stages, key=lambda stage: stage.score)

    @property
    def until(self) -> float:
        return self._at.until

    @property
    def is_mature(self) -> bool:
        return self._at.is_mature

    @property
    def scales(self) -> Scales:
        return self._at.scales

    @property
    def is_biased(self) -> bool:
        """Whether data or an energy still pull the solution away from its equations."""
        stage = self.leader
        if self._at.trust < 2 * self._least_trust:
            return False
        soft = sum(stage.losses[t.name] for t in self.task.residuals if t.kind != "equation")
        return bool(stage.system.energies) or soft > 0.5 * stage.score

    @property
    def bias(self) -> float:
        """Roughly the relative error that the pull of data or of an energy causes."""
        return self._at.trust**2 if self.is_biased else 0.0

    def due(self) -> Stage | str:
        """The stage that takes the next step, or the reason why none does."""
        at = self._at
        while at.reason is None:
            is_last = at.optimizer + 1 == len(self._optimizers)
            if not is_last and self._budget.used() >= at.end:
                self._next_optimizer()
            elif at.round:
                if stage := next((s for s in self._stages if s.steps < at.round * _ROUND), None):
                    return stage
                self._end_round()
            elif not self._has_ended(self.leader):
                return self.leader
            elif (reason := self._move_on(self.leader)) and not is_last:
                self._next_optimizer()
            else:
                at.reason = reason
        return at.reason

    def finish(self) -> None:
        """Score the steps that were taken since the last check."""
        for stage in self._stages:
            if not stage.is_checked:
                stage.check()

    def _system(self, trial: Trial, weights: Weights | None) -> System:
        context, points = self._context, self._context.settings.points
        return System(
            self.task, trial, context.machine, context.rng(), points, weights, self._at.trust
        )

    def _enter(self) -> None:
        """Build the first networks. They share their terms' weights, so their scores compare."""
        network, weights = self._context.settings.network, None
        if not all(isinstance(first, LevenbergMarquardt) for first in self._optimizers[:1]):
            network = network or PLAIN_NETWORK
        is_new = self._start is None or not self._start.fields.keys() >= self.task.fields.keys()
        self._stages: list[Stage] = []
        for activation in self._activations[: None if is_new else 1]:
            trial = build(
                self.task, self.scales, self._context.rng(), network, activation, self._start
            )
            if self._stages and not any(p.grows for p in trial.perceptrons):
                break
            system = self._system(trial, weights)
            weights, self._optimizers = system.weights, fitting_optimizers(self._optimizers, system)
            self._stages.append(Stage(system, self._optimizers[0], self._context))
        self._at.round, self._at.measured = int(is_new and self.leader.is_gauss_newton), {}

    def _share_budget(self) -> None:
        at, used = self._at, self._budget.used()
        at.end = used + (at.until - used) / (len(self._optimizers) - at.optimizer)

    def _next_optimizer(self) -> None:
        self.finish()
        self._at.optimizer, self._at.round = self._at.optimizer + 1, 0
        self._share_budget()
        self._follow(self.leader.best, self._optimizers[self._at.optimizer])

    def _follow(self, trial: Trial, optimizer: Optimizer, damping: float | None = None) -> None:
        """Go on in a new stage. `damping` carries the present one over, times this factor."""
        old, state = self.leader, None
        system = self._system(trial, old.system.weights)
        system.inherit_points(old.system)
        if len(trial.theta) > len(old.theta):
            system.reweigh(self._context.rng())
        if damping and old.is_gauss_newton:
            state = old.optimizer_state._replace(value=old.optimizer_state.value * damping)
        self._stages = [Stage(system, optimizer, self._context, state)]

    def _end_round(self) -> None:
        """Start again if the scales proved wrong. Otherwise drop a network that lags far behind."""
        self.finish()
        at, best = self._at, self.leader
        has_room = self._budget.steps_left >= max(self._budget.steps / 2, _ROUND)
        has_room &= self._budget.used() < 0.67
        may_rescale = has_room and at.rescalings_left and self._start is None
        if may_rescale and (better := self._team.agree(self._better_scales(best))):
            at.scales, at.rescalings_left = at.scales | better, at.rescalings_left - 1
            self._enter()
            return
        has_energy = bool(best.system.energies)
        if at.round >= 2 and not has_energy:
            self._stages = [stage for stage in self._stages if stage.score <= 300 * best.score]
        # The longer it takes to find the solution's shape, the longer the race must be.
        is_found = has_energy or self.is_biased or best.score < 1e-6
        is_won = len(self._stages) == 1 or (best.score < 1e-12 and not has_energy)
        last_round = 2 if is_won else 3 if is_found else _MOST_ROUNDS
        at.round = 0 if at.round >= last_round or self._is_exact() else at.round + 1
        self._stages = self._stages if at.round else [best]

    def _better_scales(self, best: Stage) -> dict[str, Scale]:
        at = self._at
        before, at.measured = at.measured, measure(best.best, self.task)
        if at.round == 1 and best.score > 1e-6 and len(best.theta) < _MOST_GROWN_WEIGHTS / 2:
            rng = self._context.side_rng()
            if better := foreseen(at.scales, best.system, best.best, rng):
                return better
        return corrected(at.scales, at.measured, before)

    def _is_exact(self) -> bool:
        """Whether the residuals are as small as is worth reaching."""
        eps = float(np.finfo(self._context.machine.dtype).eps)
        is_content = self._budget.is_default and not self._context.settings.tolerance
        floor = max(_CONTENT * is_content, 4 * eps) * self._at.trust
        return not self.leader.system.energies and self.leader.score < floor**2

    def _has_ended(self, stage: Stage) -> bool:
        if not stage.is_checked:
            return False
        if stage.is_broken or self._is_exact():
            return True
        if self.is_biased or self._can_grow(stage) or not self.is_mature:
            return stage.has_stalled(8, 4.0) if stage.is_gauss_newton else stage.has_stalled(4, 1.2)
        # Nothing follows this stage, so it goes on for as long as it was told to, or gains at all.
        if self._budget.steps_left < math.inf:
            return False
        checks = max(24 if stage.is_gauss_newton else 6, len(stage.scores) // 3)
        return stage.has_stalled(checks, 1.5 if self._budget.is_default else 1.02)

    def _move_on(self, stage: Stage) -> str | None:
        """Follow a stage that has ended with another, or say why not."""
        at = self._at
        was_young, at.is_mature = not at.is_mature, True
        if stage.is_broken or self._is_exact():
            return "loss not finite" if stage.is_broken else "residuals at rounding"
        if self.is_biased:
            at.trust /= 10
            self._follow(stage.best, stage.optimizer, 1e-2)
            return None
        entry = stage.scores[0]
        least = 1e-9 if stage.system.energies else 0.2 if self._budget.is_default else 0.05
        gained = entry - stage.score > least * abs(entry)
        at.futile = 0 if gained else at.futile + 1
        if not self._can_grow(stage):
            return None if was_young else "no further progress"
        if at.futile >= 2:
            return "no further progress"
        growing = [p for p in stage.best.perceptrons if p.grows]
        theta = self._context.machine.put(stage.best.theta)
        inputs = polar(revealed(stage.system, theta, self._context.side_rng()))
        wider = widened(stage.best, growing, _GROWTH, self._context.rng(), inputs)
        self._follow(wider, stage.optimizer, 1.0)
        return None

    def _can_grow(self, stage: Stage) -> bool:
        trial = stage.system.trial
        weights = round(len(trial.theta) * _GROWTH**2)
        if not stage.is_gauss_newton or not any(p.grows for p in trial.perceptrons):
            return False
        if weights > _MOST_GROWN_WEIGHTS or self._budget.steps_left < _LEAST_STEPS:
            return False
        step = stage.work / max(stage.steps, 1) * _GROWTH**5.5
        closing, used, room = (
            estimate_work(stage.system, _GROWTH**2),
            self._budget.used,
            self._at.room,
        )
        if room is not None and used(_LEAST_STEPS_OF_A_WINDOW * step + closing) > used(1) + room:
            return False
        return used(_LEAST_STEPS * step + closing) < self._at.end

    def state(self) -> dict[str, Any]:
        stages = [
            {"trial": trial_record(s.system.trial), "weights": dict(s.system.weights), **s.state()}
            for s in self._stages
        ]
        return {"position": asdict(self._at), "stages": stages}

    def _restore(self, saved: dict[str, Any]) -> None:
        at = self._at = _Position(**saved["position"])
        at.scales, at.measured = scales_from(at.scales), scales_from(at.measured)
        self._stages = []
        for own in saved["stages"]:
            system = self._system(trial_from(own["trial"]), own["weights"])
            self._optimizers = fitting_optimizers(self._optimizers, system)
            self._stages.append(Stage(system, self._optimizers[at.optimizer], self._context))
            self._stages[-1].restore(own)


def scales_from(saved: dict[str, Any]) -> dict[str, Scale]:
    return {name: Scale(tuple(offset), size) for name, (offset, size) in saved.items()}
