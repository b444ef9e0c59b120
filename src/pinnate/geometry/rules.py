"""Point sets on the unit cube: low-discrepancy sequences and Gauss rules."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Points = dict[str, Array]
Rule = tuple[Points, Array]

_MOST_GAUSS_NODES = 64


@cache
def _steps(size: int) -> Array:
    """Irrational steps whose multiples, modulo 1, fill the cube evenly."""
    if size <= 4:
        # Powers of the root of x^(size + 1) = x + 1, which generalises the golden ratio.
        root = 2.0
        for _ in range(60):
            root = (1 + root) ** (1 / (size + 1))
        return root ** -np.arange(1.0, size + 1)
    # In more dimensions those powers crowd together, and square roots of primes do better.
    numbers = range(2, 16 * size)
    primes = [k for k in numbers if all(k % j for j in range(2, math.isqrt(k) + 1))]
    return np.sqrt(primes[:size]) % 1


def sequence(n: int, shift: Array, start: int = 0) -> Array:
    """`n` points of the Kronecker sequence through `shift`, one row a dimension."""
    if len(shift) == 1:
        return (np.arange(n) + shift[:, None]) / n
    u = np.outer(_steps(len(shift)), np.arange(start, start + n, dtype=float))
    u += shift[:, None]
    u -= np.floor(u)
    return u


@cache
def gauss(n: int) -> tuple[Array, Array]:
    """About `n` Gauss-Legendre nodes on [0, 1] and their weights, in panels if many."""
    panels = -(-n // _MOST_GAUSS_NODES)
    nodes, weights = np.polynomial.legendre.leggauss(n // panels)
    spread = (np.arange(panels)[:, None] + (nodes + 1) / 2) / panels
    return spread.ravel(), np.tile(weights / (2 * panels), panels)


def tensor_product(rules: Sequence[Rule]) -> Rule:
    """The rule over all the coordinates of `rules`."""
    points: Points = {}
    weights = np.ones(1)
    for more, factor in rules:
        points = {name: np.repeat(x, len(factor)) for name, x in points.items()}
        points |= {name: np.tile(x, len(weights)) for name, x in more.items()}
        weights = np.outer(weights, factor).ravel()
    return points, weights


def apportion(n: int, shares: Array) -> NDArray[np.intp]:
    """Counts that sum to `n`: one each, and the rest in proportion to `shares`."""
    running = np.cumsum(shares)
    marks = np.rint(running / running[-1] * (n - len(shares))).astype(np.intp)
    return 1 + np.diff(marks, prepend=0)


def select(points: Points, which: Mask | NDArray[np.intp] | slice) -> Points:
    return {name: x[which] for name, x in points.items()}


def join(groups: Sequence[Points]) -> Points:
    return {name: np.concatenate([points[name] for points in groups]) for name in groups[0]}
