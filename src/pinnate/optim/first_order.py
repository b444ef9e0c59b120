"""Adam and SGD, on any tree. They are plain NumPy, so every transform passes through them."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..ad import tree_map
from ..ad.scope import as_array


def _check_range(name: str, value: Any, high: float = math.inf) -> None:
    """A setting may also be an array, or traced in order to differentiate for it."""
    if isinstance(value, Real):
        if not 0 <= float(value) < high:
            raise ValueError(f"{name} must lie in [0, {high}), not at {value}.")
    elif not hasattr(value, "dtype"):
        raise TypeError(f"{name} must be a number, not {value!r}.")


def _zeros(params: Any) -> Any:
    return tree_map(lambda p: np.zeros_like(as_array(p), _inexact(p)), params)


def _inexact(p: Any) -> np.dtype:
    dtype = as_array(p).dtype
    return dtype if dtype.kind == "f" else np.dtype(float)


def _blend(old: Any, keep: Any, new: Any, take: Any) -> Any:
    """keep · old + take · new, with the shape and the precision of `old`."""
    if np.shape(new) != np.shape(old):
        raise ValueError(f"A gradient of shape {np.shape(new)} met a parameter of {np.shape(old)}.")
    return as_array(keep * old + take * new).astype(_inexact(old), copy=False)


def _root(v: Any) -> Any:
    """√v, with a finite derivative where v is zero."""
    zero = v == 0
    return np.where(zero, 0, np.sqrt(np.where(zero, 1, v)))


@dataclass(frozen=True)
class SGD:
    """Gradient descent with the step `lr`, and heavy-ball `momentum`.

    >>> optimiser, params = SGD(lr=0.5), {"w": np.array([1.0])}
    >>> optimiser.update(params, {"w": np.array([4.0])}, optimiser.init(params))[0]
    {'w': array([-1.])}
    """

    lr: float = 1e-2
    momentum: float = 0.0

    def __post_init__(self) -> None:
        _check_range("lr", self.lr)
        _check_range("momentum", self.momentum, 1)

    def init(self, params: Any) -> Any:
        """The state before the first step: the velocity, a tree of zeros."""
        return _zeros(params)

    def update(self, params: Any, grads: Any, state: Any) -> tuple[Any, Any]:
        """The new parameters and the new state. Nothing passed in is changed."""
        velocity = tree_map(lambda v, g: _blend(v, self.momentum, g, 1), state, grads)
        return tree_map(lambda p, v: _blend(p, 1, v, -self.lr), params, velocity), velocity


class AdamState(NamedTuple):
    """The number of steps taken, and the running means of the gradient and of its square."""

    steps: Any
    mean: Any
    square: Any


@dataclass(frozen=True)
class Adam:
    """Adam with the step `lr`. `b1` and `b2` are the decay rates of its two running means.

    >>> optimiser, params = Adam(lr=0.5), np.array([1.0])
    >>> params, state = optimiser.update(params, np.array([4.0]), optimiser.init(params))
    >>> params.round(6)
    array([0.5])
    """

    lr: float = 1e-3
    b1: float = 0.9
    b2: float = 0.999
    eps: float = 1e-8

    def __post_init__(self) -> None:
        _check_range("lr", self.lr)
        _check_range("b1", self.b1, 1)
        _check_range("b2", self.b2, 1)
        _check_range("eps", self.eps)

    def init(self, params: Any) -> AdamState:
        """The state before the first step."""
        return AdamState(np.zeros(()), _zeros(params), _zeros(params))

    def update(self, params: Any, grads: Any, state: AdamState) -> tuple[Any, AdamState]:
        """The new parameters and the new state. Nothing passed in is changed."""
        steps, b1, b2 = as_array(state.steps + 1), self.b1, self.b2
        mean = tree_map(lambda m, g: _blend(m, b1, g, 1 - b1), state.mean, grads)
        square = tree_map(lambda v, g: _blend(v, b2, g * g, 1 - b2), state.square, grads)
        rate, unbias = self.lr / (1 - b1**steps), 1 / np.sqrt(1 - b2**steps)

        def step(p: Any, m: Any, v: Any) -> Any:
            return _blend(p, 1, m / (_root(v) * unbias + self.eps), -rate)

        return tree_map(step, params, mean, square), AdamState(steps, mean, square)
