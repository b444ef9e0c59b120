"""Carry out the actions of a march. Only rank 0 computes, since each window waits for the last."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeVar

import numpy as np

from ..ansatz import Ansatz
from ..ansatz.scaling import Scale
from ..ansatz.values import spread
from ..ansatz.windows import Window
from ..cells.linearization import Cost
from ..estimate.accuracy import Accuracy
from ..estimate.verdict import Outcome, Reach
from ..marching import accuracy
from ..marching.evolution import Evolution, evolution_of
from ..marching.lumped import Lumped
from ..marching.marcher import Marcher
from ..marching.misfits import misfits_of
from ..marching.record import Stretch, ansatz_from
from ..marching.stepper import Demand
from ..marching.tiled import Tiled
from ..marching.tilings import levelled
from ..parallel import Machine
from ..pde import Task
from .budget import Budget, Clock
from .passes import (
    MOST_FUTILE,
    Advance,
    Begin,
    Compare,
    Drop,
    March,
    MarchAction,
    MarchPolicy,
    Pass,
    Quit,
    Result,
)
from .state import Finished, TrainState

#: A field below this share of its scale is zero, and its error is judged against that share.
_ZERO = 1e-9
#: No field is known better than to this share.
_ROUNDING = 1e-15
#: A condition that a march does not enforce may miss by this share, or by so many times its error.
_UNMET, _UNMET_ERRORS = 1e-4, 100
#: A finer pass must divide the estimated error by this, or it is futile.
_LEAST_GAIN = 1.2

Value = TypeVar("Value")


class MarchTrainer:
    """It keeps only what a state can be made to give again: the evolution, and its marcher."""

    def __init__(
        self, task: Task, policy: MarchPolicy, machine: Machine, clock: Clock, seed: int
    ) -> None:
        self._task, self._policy, self._machine = task, policy, machine
        self._clock, self._seed = clock, seed
        self._marcher: Marcher | None = None

    @cached_property
    def _evolution(self) -> Evolution:
        found = evolution_of(self._task)
        assert not isinstance(found, str)
        return found

    def _marcher_of(self, now: March) -> Marcher:
        if self._marcher is None:
            evolution, alone = self._evolution, Machine(self._machine.backend, self._machine.dtype)
            stepper = Tiled(evolution, now.scales, alone) if now.has_space else Lumped(evolution)
            self._marcher = Marcher(evolution, stepper)
        return self._marcher

    def _shared(self, compute: Callable[[], Value]) -> Value:
        ranks = self._machine.ranks
        return ranks.agree(compute() if ranks.rank == 0 else None)  # type: ignore[return-value]

    def opened(self, state: TrainState, scales: Mapping[str, Scale]) -> TrainState:
        evolution = self._evolution
        span = evolution.start, evolution.end
        return state._replace(
            march=March(levelled(evolution, scales), len(self._task.domain.axes) - 1, span)
        )

    def ansatz(self, now: March) -> Ansatz:
        """The best pass; or the first, as far as it has come."""
        if now.best is not None:
            return now.best.ansatz
        assert now.current is not None
        return self._ansatz(now, self._completed(now, now.current))

    def _completed(self, now: March, current: Pass) -> list[Stretch]:
        rest = (
            [self._marcher_of(now).held(current.front)] if current.front.time < now.span[1] else []
        )
        return [*current.stretches, *rest]

    def _ansatz(self, now: March, stretches: list[Stretch]) -> Ansatz:
        if isinstance(stepper := self._marcher_of(now).stepper, Tiled):
            return ansatz_from(self._evolution, stepper.tilings.layout, now.scales, stretches)
        plain = {name: Scale((0.0,) * len(own.offset), 1.0) for name, own in now.scales.items()}
        return ansatz_from(self._evolution, None, plain, stretches)

    def perform(self, action: MarchAction, state: TrainState, now: March) -> TrainState:
        match action, now.current:
            case Begin(), _:
                return self._begun(state, now, action)
            case Advance(tolerance), Pass() as current:
                return self._advanced(state, now, current, tolerance)
            case Compare(), Pass() as current:
                budget = state.budget._replace(steps=state.budget.steps + 1)
                return state._replace(march=self._compared(now, current), budget=budget)
            case Drop(), Pass() as current:
                return state._replace(march=now._replace(current=None, too_fine=current.tolerance))
            case Quit(stop), _:
                return state._replace(march=now._replace(current=None, stop=stop))
        assert now.best and now.best.outcome and now.stop
        window, losses = Window(math.inf, now.best.ansatz, twins=now.best.twins), now.losses
        finished = Finished(window, now.best.outcome, sum(losses.values()), losses, now.stop)
        self._marcher = None
        return state._replace(march=None, finished=(finished,))

    def _demand(self, now: March, tolerance: float, budget: Budget) -> Demand:
        policy = self._policy
        left = policy.whole_work(budget) * max(1 - policy.used(budget)[0], 0.1)
        tiling = now.best and now.best.ansatz.tiling
        count = min(2 * tiling.windows, policy.factors) if tiling else policy.factors
        return Demand(tolerance, Cost(left / count, policy.memory))

    def _spent(
        self, now: March, budget: Budget, compute: Callable[[Marcher], Value]
    ) -> tuple[Value, Budget]:
        def counted() -> tuple[Value, float]:
            marcher = self._marcher_of(now)
            before = marcher.stepper.work
            return compute(marcher), marcher.stepper.work - before

        began = self._clock.read()
        value, work = self._shared(counted)
        seconds = self._clock.read()
        if now.current:  # the beginning may wait for the compiler
            budget = budget.timed(work, seconds - began)
        return value, budget._replace(work=budget.work + work, seconds=seconds)

    def _begun(self, state: TrainState, now: March, action: Begin) -> TrainState:
        demand = self._demand(now, action.tolerance, state.budget)
        front, budget = self._spent(now, state.budget, lambda marcher: marcher.begun(demand))
        began = self._policy.used(budget)[0]
        current = Pass(action.tolerance, began, front, profile=((front.time, 0.0),))
        return state._replace(march=now._replace(current=current), budget=budget)

    def _advanced(
        self, state: TrainState, now: March, current: Pass, tolerance: float
    ) -> TrainState:
        policy, demand = self._policy, self._demand(now, tolerance, state.budget)
        lot = min(policy.lot_work, policy.lot_share * policy.whole_work(state.budget))
        (front, stretches), budget = self._spent(
            now, state.budget, lambda marcher: marcher.advanced(current.front, demand, lot)
        )
        current = current._replace(
            front=front,
            stretches=(*current.stretches, *stretches),
            profile=(*current.profile, (front.time, policy.used(budget)[0] - current.began)),
        )
        return state._replace(march=now._replace(current=current), budget=budget)

    def _compared(self, now: March, current: Pass) -> March:
        front, old = current.front, now.best
        if old and front.is_stuck and not old.is_stuck:
            # Unless the next one stops at the same time, it has only asked for too much.
            is_doubted = old.is_found or not accuracy.ends_alike(
                self._evolution, front.time, now.stuck_at
            )
            if is_doubted:
                futile = now.futile + 1 if old.is_found else 0
                return now._replace(
                    current=None, too_fine=current.tolerance, stuck_at=front.time, futile=futile
                )
        stretches = self._completed(now, current)
        ansatz = self._ansatz(now, stretches)
        course = accuracy.course_of(self._evolution, stretches, ansatz, front.time)
        profile = (*current.profile[:-1], (front.time, max(current.profile[-1][1], 1e-9)))
        costs = now.costs if front.is_stuck else (*now.costs, (current.tolerance, profile[-1][1]))
        new = Result(
            current.tolerance, profile, ansatz, course, course.local, front.is_stuck, front.is_free
        )
        best = self._better(now, old, new) if old else new
        best = best._replace(outcome=self._outcome(now, best))
        is_futile = old and old.is_found and not best.error * _LEAST_GAIN < old.error
        futile = MOST_FUTILE if best.is_barred else now.futile + 1 if is_futile else 0
        return now._replace(current=None, costs=costs, best=best, futile=futile)

    def _better(self, now: March, old: Result, new: Result) -> Result:
        """The finer of two passes, with the errors that the other shows it to have."""
        evolution, floors = self._evolution, self._floors(now)
        is_barred = new.is_stuck and any(
            accuracy.ends_alike(evolution, new.course.reached, own)
            for own in (old.course.reached, now.stuck_at)
        )
        if new.tolerance > old.tolerance or accuracy.is_finer(old.course, new.course, floors):
            errors = np.maximum(
                accuracy.errors_of(evolution, old.course, new.course, floors), old.errors
            )
            best = old._replace(tolerance=min(old.tolerance, new.tolerance), errors=errors)
        else:
            best = new._replace(
                errors=accuracy.errors_of(evolution, new.course, old.course, floors)
            )
        other = old if best.course is new.course else new
        shares = accuracy.shares_of(evolution, best.course, other.course, best.errors)
        twin = best.ansatz.towards(other.ansatz, shares)
        return best._replace(is_checked=True, is_barred=is_barred, twins=(twin,))

    def _floors(self, now: March) -> np.ndarray:
        return _ZERO * np.array([now.scales[name].size for name in self._task.fields])

    def _outcome(self, now: March, result: Result) -> Outcome:
        task, course, found = self._task, result.course, {}
        for k, (name, error) in enumerate(
            zip(task.fields, accuracy.pooled(result.errors).tolist(), strict=True)
        ):
            norm, size = float(course.sizes[k]), now.scales[name].size
            play = max(norm, size) if result.is_free and result.is_free[k] else 0.0
            found[name] = Accuracy(
                max(error, _ROUNDING * norm), norm, size, play, spread(course.values[k])
            )
        sizes = {name: own.reference for name, own in found.items()}
        rng = np.random.default_rng([self._seed, 1])
        misfits = misfits_of(task, result.ansatz, sizes, rng)
        backend = self._marcher_of(now).stepper.backend
        outcome = Outcome(1.0, backend, misfits, found, {}, None)
        return self._machine.ranks.agree(outcome._replace(reach=self._reach(result, outcome)))

    def _reach(self, result: Result, outcome: Outcome) -> Reach:
        evolution, course = self._evolution, result.course
        floors = np.array(
            [own.reference if own.is_zero else 0.0 for own in outcome.accuracy.values()]
        )
        most = max(_UNMET, _UNMET_ERRORS * outcome.error)
        return Reach(
            trusted=accuracy.trusted_until(evolution, course, result.errors, floors),
            reached=evolution.sign * course.reached,
            end=evolution.sign * evolution.end,
            is_barred=result.is_barred,
            blows_up=result.is_barred and course.blows_up,
            is_checked=result.is_checked,
            unmet=tuple(
                name for name in sorted(evolution.spare) if outcome.misfits[name].balanced > most
            ),
        )
