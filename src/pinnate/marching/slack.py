"""How much more a window may err soon after a jump at which the solution is singular.

There an error lies in a thin layer, and fades as that spreads: as age^(-1/4). That of the very
first window lies at a wall or has no mean, and is gone within its own age.
"""

import math

from .stepper import Demand, Front

#: The error of a smooth window falls as a high power of its length, a singular one's below this.
_ORDER = 3.0
#: The first window is by far the dearest, and may err this many times more still.
_FIRST = 4.0
#: No window may make a larger relative error than this, however short it is.
_LOOSEST = 0.3


class Slack:
    """It learns from the attempts at a first window whether the solution is singular there."""

    def __init__(self) -> None:
        self._last, self._is_rough = (0.0, 0.0), False

    def observe(self, front: Front, demand: Demand, length: float, error: float) -> None:
        """`error` is that in time, of an attempt of this `length`."""
        if demand.is_fresh:
            longer, before = self._last
            if front.failures and length < longer:
                self._is_rough = error > before * (length / longer) ** _ORDER
            self._last, self._is_rough = (length, error), self.is_rough(front, demand)

    def is_rough(self, front: Front, demand: Demand) -> bool:
        return self._is_rough and front.failures > 0 if demand.is_fresh else front.is_rough

    def tolerance(self, front: Front, demand: Demand) -> float:
        slack = _FIRST / math.sqrt(demand.age) if demand.is_fresh else demand.age**-0.25
        loose = min(demand.tolerance * slack, _LOOSEST) if self.is_rough(front, demand) else 0.0
        return max(demand.tolerance, loose)
