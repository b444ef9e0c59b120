"""Collocation points: even ones, and ones that follow the residual."""

import math

import numpy as np

from ..ansatz.pointwise import Inputs
from ..pde import Residual
from ..pde.task import draw_inputs

#: Points that follow the residual are picked from this many times the training points, or at
#: most from this many, whose residuals then cost about as much as a step.
_CANDIDATES, _MOST_CANDIDATES = 4, 200_000
#: The share of them that a redraw replaces. With more, a sharp feature that has just been fitted
#: would lose its points.
_TURNOVER = 0.25


class Sampler:
    """The points of one term: `count` of a region, or a finite set or a table whole."""

    def __init__(self, term: Residual, count: int) -> None:
        self._term, self.count, region = term, count, term.region
        self.is_fixed = region is None or not region.dimension

    def even(self, count: int, rng: np.random.Generator) -> tuple[Inputs, int]:
        """New points, and how many."""
        return draw_inputs(self._term, count, rng)

    def candidates(self, rng: np.random.Generator) -> tuple[Inputs, int]:
        return self.even(max(self.count, min(_CANDIDATES * self.count, _MOST_CANDIDATES)), rng)

    def followers(
        self, old: Inputs, candidates: Inputs, losses: np.ndarray, rng: np.random.Generator
    ) -> Inputs:
        """Half of the points, newest first. New ones are drawn in proportion to their `losses`."""
        half, kept = self.count // 2, max(map(len, old.values()), default=0)
        new = max(math.ceil(half * _TURNOVER), half - kept)
        odds = np.nan_to_num(losses, nan=0.0, posinf=0.0) + 1e-300
        # Without replacement, with these odds: an exponential race.
        race = rng.exponential(size=len(odds)) / odds
        chosen = rng.permutation(np.sort(np.argpartition(race, new)[:new]))
        return {x: np.append(v[chosen], old.get(x, []))[:half] for x, v in candidates.items()}

    def filled(self, followers: Inputs, rng: np.random.Generator) -> Inputs:
        """The `followers`, and even points for the other half."""
        even = self.even(self.count - self.count // 2, rng)[0]
        return {x: np.append(v, followers[x]) for x, v in even.items()}
