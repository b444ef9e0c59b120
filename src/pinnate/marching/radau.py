"""Collocation at the Radau points of a window, which damps what is too fast to follow.

The unknowns are the increments Z from the window's start to its s stages. With the length h, a
derivative at the stages is D Z / h. The last stage is the window's end, where the order is 2s - 1.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

#: The decay of modes is measured, so it is not taken to be faster than this.
_FASTEST_DECAY = 0.1


class Radau(NamedTuple):
    """`nodes` are the stages as shares of the window, and `derivative` is D.

    A polynomial is held as *modes*, its Legendre coefficients on the window. `to_modes` gives them
    from the increments, and `to_free_modes` from the stages alone, with one degree less. `rate` is
    the geometric mean of the eigenvalues of D.
    """

    nodes: np.ndarray
    derivative: np.ndarray
    to_modes: np.ndarray
    to_free_modes: np.ndarray
    rate: float

    @property
    def peak(self) -> float:
        """How many times its root mean square the first missing mode is at the window's ends."""
        return (2 * len(self.nodes) + 3) ** 0.5

    @property
    def weights(self) -> np.ndarray:
        """Those of the stages in a mean over the window."""
        return self.to_free_modes[0]


@cache
def radau(stages: int) -> Radau:
    defining = legendre.Legendre([0] * (stages - 1) + [-1, 1])
    x = np.sort(defining.roots().real)
    x -= defining(x) / defining.deriv()(x)
    x[-1] = 1.0
    to_modes = np.linalg.inv(legendre.legvander(np.append(-1.0, x), stages))[:, 1:]
    derivative = 2 * legendre.legvander(x, stages - 1) @ legendre.legder(to_modes)
    free = np.vstack([np.linalg.inv(legendre.legvander(x, stages - 1)), np.zeros(stages)])
    rate = float(np.linalg.det(derivative) ** (1 / stages))
    return Radau((x + 1) / 2, derivative, to_modes, free, rate)


def polynomials(shares: np.ndarray, degree: int, order: int = 0) -> np.ndarray:
    """What takes modes to a derivative by the share of the window, along a new last axis."""
    table = legendre.legvander(2 * shares - 1, max(degree - order, 0))
    return table @ legendre.legder(np.eye(degree + 1), order, 2.0) if order else table


class Step(NamedTuple):
    """A window. `state` has the weights at its start, and then their derivatives, a row each.

    `orders` has each weight's highest derivative. One without any is algebraic: it need not be
    continuous, so its state is only a guess.
    """

    rule: Radau
    start: float
    end: float
    state: np.ndarray
    orders: np.ndarray

    @property
    def length(self) -> float:
        return self.end - self.start

    @property
    def times(self) -> np.ndarray:
        """Those of the stages. None rounds to the start, which may lie before a jump."""
        times = np.append(self.start + self.length * self.rule.nodes[:-1], self.end)
        return np.maximum(times, np.nextafter(self.start, np.inf))

    def jets(self, increments: np.ndarray) -> np.ndarray:
        """The weights and their derivatives, by order and stage."""
        jets = [self.state[0] + increments]
        for row in self.state[1:]:
            jets.append(self.rule.derivative @ increments / self.length)
            increments = jets[-1] - row
        return np.array(jets)

    def modes(self, increments: np.ndarray) -> np.ndarray:
        modes = self.rule.to_modes @ increments
        if (is_free := self.orders == 0).any():
            modes[:, is_free] = self.rule.to_free_modes @ increments[:, is_free]
        modes[0] += self.state[0]
        return modes

    def smooth_modes(self, increments: np.ndarray) -> np.ndarray:
        """With one more for each order beyond the first, so that the derivatives are right too.

        A weight is the integral of the polynomial for its last derivative but one.
        """
        jets, top = self.jets(increments), max(len(self.state) - 1, 1)
        modes = np.pad(self.modes(increments), [(0, top - 1), (0, 0)])
        for order in range(2, top + 1):
            own = self.orders == order
            series = self.rule.to_modes @ (jets[order - 1] - self.state[order - 1])[:, own]
            for k in reversed(range(order)):
                series[0] += self.state[k, own]
                series = legendre.legint(series, lbnd=-1, scl=self.length / 2) if k else series
            modes[: len(series), own] = series
        return modes

    def foreseen(self, modes: np.ndarray, length: float, sizes: np.ndarray) -> np.ndarray:
        """The increments, from the `modes` of the window before, which had this `length`.

        The series is cut where its terms, which have these `sizes`, stop shrinking.
        """
        table = polynomials(1 + self.rule.nodes * self.length / length, len(modes) - 1) - 1
        terms = (sizes * table[-1])[1:]
        count = int(np.maximum(terms, np.append(terms[1:], 0.0)).argmin()) + 2
        if terms[count - 2] > terms[0]:
            count = 1
        return table[:, :count] @ modes[:count]


def truncation(sizes: np.ndarray, is_algebraic: np.ndarray) -> np.ndarray:
    """By field, the first mode that is missing, from the `sizes` of the modes by field.

    The last two are carried on at the rate at which the last four shrink.
    """
    a, b, c, d = np.where(is_algebraic, sizes[-5:-1], sizes[-4:])
    decay = np.clip(np.sqrt((c + d) / np.maximum(a + b, 1e-300)), _FASTEST_DECAY, 1)
    return np.maximum(d * decay, c * decay**2)
