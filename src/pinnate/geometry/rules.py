"""Point sets on the unit cube: low-discrepancy sequences and Gauss rules."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Points = dict[str, Array]
#: Nodes on [0, 1] and their weights, for a count.
LineRule = Callable[[int], tuple[Array, Array]]
Rule = tuple[Points, Array]

_MOST_GAUSS_NODES = 64


@lru_cache(maxsize=16)
def _halton(size: int, n: int) -> Array:
    """Halton's sequence, with digits permuted so that large bases do not move in step.

    SciPy has it too, but importing `scipy.stats` takes longer than many solves.
    """
    numbers = itertools.count(2)
    primes = (k for k in numbers if all(k % j for j in range(2, math.isqrt(k) + 1)))
    table = np.empty((size, n))
    for row, base in zip(table, primes, strict=False):
        rng = np.random.default_rng(base)
        values = np.zeros(1)
        while len(values) < n:
            digits = rng.permutation(base)[: -(-n // len(values))]
            values = np.add.outer(digits / (base * len(values)), values).ravel()
        row[:] = values[:n]
    return table


def sequence(n: int, shift: Array) -> Array:
    """`n` evenly spread points, moved by `shift` modulo 1; one row a dimension."""
    if len(shift) == 1:
        return (np.arange(n) + shift[:, None]) / n
    u = _halton(len(shift), 1 << (n - 1).bit_length())[:, :n] + shift[:, None]
    u -= u >= 1
    return u


@cache
def gauss(n: int) -> tuple[Array, Array]:
    """About `n` Gauss-Legendre nodes on [0, 1] and their weights, in panels if many."""
    panels = -(-n // _MOST_GAUSS_NODES)
    nodes, weights = np.polynomial.legendre.leggauss(n // panels)
    spread = (np.arange(panels)[:, None] + (nodes + 1) / 2) / panels
    return spread.ravel(), np.tile(weights / (2 * panels), panels)


def lattice(
    low: Array, high: Array, counts: Sequence[int], rule: LineRule = gauss
) -> tuple[Array, Array]:
    """The tensor product of a rule over a box, whose flat sides get one node."""
    rules = [
        rule(n) if b > a else (np.zeros(1), np.ones(1))
        for a, b, n in zip(low, high, counts, strict=True)
    ]
    points, weights = np.empty((len(low), *[len(x) for x, _ in rules])), np.ones(())
    for k, (nodes, own) in enumerate(rules):
        width = high[k] - low[k]
        points[k] = (low[k] + width * nodes).reshape(-1, *[1] * (len(low) - 1 - k))
        weights = np.multiply.outer(weights, own * (width or 1.0))
    return points.reshape(len(low), -1), weights.ravel()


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
