"""Whole networks. Their defaults suit inputs in [-1, 1], and each can be a field's `network`."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .layers import Activation, Dense, Seed, Sequential, check_counts
from .module import Module, frozen

_HIDDEN = (20, 20, 20)


def _widths(hidden: int | Sequence[int]) -> tuple[int, ...]:
    widths = tuple(np.atleast_1d(hidden).tolist())
    for width in widths:
        check_counts(hidden=width)
    return widths


class MLP(Sequential):
    """Dense layers of the `hidden` widths, each with `activation`, and then a linear one.

    >>> model = MLP(2, 1, hidden=(16, 16), rng=0)
    >>> model(np.ones((5, 2))).shape, len(model.layers)
    ((5, 1), 3)
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        hidden: int | Sequence[int] = _HIDDEN,
        activation: Activation = np.tanh,
        rng: Seed = None,
        *,
        dtype: Any = np.float64,
    ) -> None:
        rng, widths = np.random.default_rng(rng), (n_in, *_widths(hidden))
        layers = [Dense(m, n, activation, rng, dtype=dtype) for m, n in pairwise(widths)]
        super().__init__(*layers, Dense(widths[-1], n_out, None, rng, dtype=dtype))


class _FourierFeatures(Module):
    """The cosines and sines of x @ B, for a frozen, normally distributed B."""

    def __init__(self, n_in: int, features: int, scale: float, rng: Seed, dtype: Any) -> None:
        check_counts(n_in=n_in, features=features)
        draw = np.random.default_rng(rng).normal(0, scale, (n_in, features))
        self.frequencies = frozen(draw.astype(dtype))

    def __call__(self, x: Any) -> Any:
        phase = x @ self.frequencies
        return np.concatenate([np.cos(phase), np.sin(phase)], -1)


class FourierMLP(Sequential):
    """An `MLP` on the cosines and sines of `features` fixed random projections of the input.

    `scale` is the standard deviation of their angular frequencies. Raise it for a solution with
    many oscillations.

    >>> FourierMLP(2, 1, features=8, scale=5.0, rng=0)(np.ones((5, 2))).shape
    (5, 1)
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        hidden: int | Sequence[int] = (20, 20),
        activation: Activation = np.tanh,
        rng: Seed = None,
        *,
        features: int = 16,
        scale: float = 2.0,
        dtype: Any = np.float64,
    ) -> None:
        rng = np.random.default_rng(rng)
        embedding = _FourierFeatures(n_in, features, scale, rng, dtype)
        super().__init__(embedding, *MLP(2 * features, n_out, hidden, activation, rng, dtype=dtype))


class GatedMLP(Module):
    """An MLP in which each hidden layer z mixes two encodings of the input, as u + z (v - u).

    All `hidden` widths are equal. With `features`, the input is first mapped as in `FourierMLP`.

    >>> GatedMLP(2, 6, hidden=(16, 16), rng=0)(np.ones((5, 2))).shape
    (5, 6)
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        hidden: int | Sequence[int] = _HIDDEN,
        activation: Activation = np.tanh,
        rng: Seed = None,
        *,
        features: int = 0,
        scale: float = 2.0,
        dtype: Any = np.float64,
    ) -> None:
        rng, widths = np.random.default_rng(rng), _widths(hidden)
        if len(set(widths)) != 1:
            raise ValueError(f"A GatedMLP needs hidden layers of one width, not {hidden}.")
        self.embedding = _FourierFeatures(n_in, features, scale, rng, dtype) if features else None
        n_in = 2 * features or n_in
        self.u, self.v = (Dense(n_in, widths[0], activation, rng, dtype=dtype) for _ in range(2))
        self.layers = MLP(n_in, n_out, widths, activation, rng, dtype=dtype).layers

    def __call__(self, x: Any) -> Any:
        x = x if self.embedding is None else self.embedding(x)
        u = self.u(x)
        gap = self.v(x) - u
        for layer in self.layers[:-1]:
            x = u + layer(x) * gap
        return self.layers[-1](x)


class Siren(Sequential):
    """An MLP of sines. The first layer's angular frequencies are uniform within ±`omega` / √n_in.

    Later layers start with weights that keep the spread of their inputs.

    >>> Siren(2, 1, omega=10.0, rng=0)(np.ones((5, 2))).shape
    (5, 1)
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        hidden: int | Sequence[int] = _HIDDEN,
        rng: Seed = None,
        *,
        omega: float = 4.0,
        dtype: Any = np.float64,
    ) -> None:
        rng = np.random.default_rng(rng)
        first, *rest = MLP(n_in, n_out, hidden, np.sin, rng, dtype=dtype)
        if not rest:
            raise ValueError("A Siren needs a hidden layer.")
        weight = rng.uniform(-1, 1, first.weight.shape) * omega / math.sqrt(n_in)
        phase = rng.uniform(-math.pi, math.pi, first.bias.shape)
        super().__init__(
            first.replace(weight=weight.astype(dtype), bias=phase.astype(dtype)), *rest
        )
