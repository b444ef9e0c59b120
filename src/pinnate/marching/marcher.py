"""The control of the windows' lengths."""

import math

import numpy as np

from .evolution import Evolution
from .memory import Past
from .radau import Step, radau
from .record import Solved, Stretch, stretch_of
from .stepper import Attempt, Demand, Front, Stepper
from .stops import CLOSEST, Stops

#: The stages are the first number and the second for each digit, within the last two. In space a
#: stage costs more, and the iteration converges the slower the more there are.
_STAGES, _STAGES_IN_SPACE = (3.0, 0.75, 5, 14), (2.5, 0.6, 5, 9)
#: The first window after a jump is tried at this share of the time to the next.
_FIRST_SHARE = 1 / 8
#: The next window aims at this share of the error that is allowed, or the second after a failure.
_AIM, _CAUTIOUS_AIM = 0.5, 0.25
#: Its length is within these factors of the last.
_LEAST_FACTOR, _MOST_FACTOR = 0.2, 4.0
#: The length that would have been right changes with time. This power of its last change, which
#: counts as at most this factor, is expected to come again.
_TREND, _MOST_TREND = 0.7, 2.0
#: If a length gains less than this, the old one stays, and so may the factorisation.
#: It also stays if it need not be cut to less than the second share.
_LEAST_GAIN, _LEAST_CUT = 1.2, 0.97
#: After a failed iteration a window is cut by the first factor. An error that twice falls short of
#: the forecast comes from a singularity, which calls for the second.
_UNSOLVED, _SINGULAR = 0.25, 0.1
#: Later windows stay below this share of one that failed so. That grows by the factor in each.
_SOLVABLE, _RECOVERY = 0.5, 1.15
#: A window reaches for the next jump if that makes it at most this much longer.
_STRETCH = 1.1
#: The shortest window, as a share of the whole time, where the times themselves allow it.
_SHORTEST = 1e-40
#: In space it is also the square of the tolerance, up to this, of the time since the last jump.
_SHORTEST_IN_SPACE = 1e-5
#: One that cannot be shorter is kept if its relative error is below this, so many times in a row.
_PASSABLE, _MOST_FAILURES = 1e-2, 200


def _paced(front: Front, step: Step, factor: float) -> Front:
    """With the next length, after a window that could have been `factor` times as long."""
    ideal = factor * step.length
    if front.ideal:
        trend = min(max(ideal / front.ideal, 1 / _MOST_TREND), _MOST_TREND) ** _TREND
        factor = min(factor * trend, _MOST_FACTOR)
    if step.end < step.start + front.length:  # it was cut short, which says little of the next
        return front._replace(length=max(factor * step.length, front.length / 2), ideal=0.0)
    stays = _LEAST_CUT <= factor <= _LEAST_GAIN
    return front._replace(length=front.length if stays else factor * step.length, ideal=ideal)


class Marcher:
    def __init__(self, evolution: Evolution, stepper: Stepper) -> None:
        self.evolution, self.stepper, self._stops = evolution, stepper, Stops(evolution)

    def begun(self, demand: Demand) -> Front:
        """The front at the start, with as many stages as suit the `demand`."""
        evolution = self.evolution
        base, rate, least, most = _STAGES_IN_SPACE if evolution.has_space else _STAGES
        stages = round(min(max(base - rate * math.log10(demand.tolerance), least), most))
        with np.errstate(all="ignore"):
            state, cells = self.stepper.begun(demand)
        past = Past(np.array([evolution.start]), np.zeros((0, stages + 1, state.shape[1])))
        zeros = np.zeros(len(evolution.task.fields))
        front = Front(evolution.start, state, cells, past, zeros, zeros, evolution.start)
        return front._replace(is_stuck=not np.isfinite(state).all())

    def advanced(self, front: Front, demand: Demand, work: float) -> tuple[Front, list[Stretch]]:
        """After about so much `work`; and the windows on the way."""
        limit, stretches, windows = self.stepper.work + work, [], list[Solved]()
        atlases, cells = self.stepper.atlases(front), front.cells
        while True:
            with np.errstate(all="ignore"):
                front, window = self._attempted(front, demand)
            windows += [window] if window else []
            is_over = (
                self.stepper.work >= limit or front.time >= self.evolution.end or front.is_stuck
            )
            if windows and (is_over or front.cells != cells):
                stretches.append(stretch_of(windows, cells, atlases))
                windows = []
            if is_over:
                return front, stretches
            if front.cells != cells:
                atlases, cells = self.stepper.atlases(front), front.cells

    def _shortest(self, time: float, since: float, tolerance: float) -> float:
        """In space each window is dear, so a coarse march soon gives up on a blow-up."""
        whole = self.evolution.end - self.evolution.start
        share = min(tolerance**2, _SHORTEST_IN_SPACE) if self.evolution.has_space else 0.0
        return max(CLOSEST * math.ulp(time), _SHORTEST * whole, share * (time - since))

    def _attempted(self, front: Front, demand: Demand) -> tuple[Front, Solved | None]:
        stepper, rule = self.stepper, radau(front.past.modes.shape[1] - 1)
        since, until = self._stops.interval(front.time)
        shortest = self._shortest(front.time, since, demand.tolerance)
        length = max(min(front.length or _FIRST_SHARE * (until - since), front.longest), shortest)
        wish = until if front.time + _STRETCH * length >= until else front.time + length
        end = self._stops.end(front.time, wish, rule, demand.tolerance)
        step = Step(rule, front.time, end, front.state, stepper.orders(front))
        is_fresh = front.time == since
        demand = demand._replace(age=(end - since) / (until - since), is_fresh=is_fresh)
        guess = np.zeros((len(rule.nodes), front.state.shape[1]))
        if not is_fresh:
            modes, before = front.past.modes[-1], front.time - front.past.bounds[-2]
            sizes = stepper.sizes(front, modes)
            guess = step.foreseen(modes, before, (sizes / (sizes.max(0) + 1e-300)).max(1))
        attempt = stepper.attempt(front, step, guess, demand)
        is_shortest = length <= shortest
        if attempt is None:
            front = front._replace(longest=_SOLVABLE * step.length) if not is_fresh else front
            return self._shortened(front, _UNSOLVED * step.length, is_stuck=is_shortest), None
        aim = _AIM if attempt.lateness <= 1 and not front.failures else _CAUTIOUS_AIM
        factor = (aim / max(attempt.lateness, 1e-30)) ** (1 / (len(rule.nodes) + 1))
        factor = min(max(factor, _LEAST_FACTOR), _MOST_FACTOR)
        front = self._hinted(front, step, attempt)
        if finer := stepper.amended(front, demand):
            return finer._replace(length=length), None
        if attempt.lateness <= 1:
            front = front._replace(failures=0)
        else:
            if not is_shortest:
                factor = _SINGULAR if front.failures > 1 else factor
                return self._shortened(front, factor * step.length, is_stuck=False), None
            is_passable = attempt.errors <= _PASSABLE * np.maximum(attempt.norms, front.peaks)
            if not is_passable.all() or front.failures > _MOST_FAILURES:
                return front._replace(is_stuck=True), None
            front = front._replace(failures=front.failures + 1)
        front = _paced(
            front._replace(length=length, ideal=0.0 if is_fresh else front.ideal), step, factor
        )
        modes = step.smooth_modes(attempt.increments)
        window = Solved(step.start, end, modes, attempt.errors, attempt.norms)
        return stepper.prepared(self._moved(front, step, attempt), demand), window

    def _shortened(self, front: Front, length: float, is_stuck: bool) -> Front:
        return front._replace(length=length, failures=front.failures + 1, is_stuck=is_stuck)

    def _hinted(self, front: Front, step: Step, attempt: Attempt) -> Front:
        is_new = (self.stepper.sizes(front, front.state[0]) == 0) | attempt.is_rough
        is_new &= front.hints == 0
        if not (is_new & (attempt.sizes > 0)).any():
            return front
        hints = np.where(is_new, attempt.sizes, front.hints)
        return front._replace(hints=hints, hints_until=max(front.hints_until, step.end))

    def _moved(self, front: Front, step: Step, attempt: Attempt) -> Front:
        past = (
            front.past
            if self.evolution.memory
            else Past(front.past.bounds[-1:], front.past.modes[:0])
        )
        is_free = attempt.is_free
        return front._replace(
            time=step.end,
            state=step.jets(attempt.increments)[:, -1],
            past=past.extended(step.end, step.modes(attempt.increments)),
            peaks=np.maximum(front.peaks, attempt.sizes),
            hints=front.hints if step.end < front.hints_until else 0 * front.hints,
            longest=front.longest * _RECOVERY,
            retilings=0,
            is_free=tuple(is_free.tolist())
            if is_free is not None and is_free.any()
            else front.is_free,
        )

    def held(self, front: Front) -> Stretch:
        """The rest of the time at the front's values, with an error that is all of them."""
        _, count, size = front.past.modes.shape
        modes = np.zeros((count + max(len(front.state) - 2, 0), size))
        modes[0], unknown = front.state[0], np.full_like(front.peaks, np.inf)
        window = Solved(front.time, self.evolution.end, modes, unknown, 0 * front.peaks)
        return stretch_of([window], front.cells, self.stepper.atlases(front))
