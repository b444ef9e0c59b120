"""Single layers, and their composition. Arrays have the batch first and the features last."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ..ad.scope import as_array
from .module import Module, frozen

Activation = Callable[[Any], Any]
Seed = int | np.random.Generator | None


def check_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < 1:
            raise ValueError(f"{name} must be a positive whole number, not {count!r}.")


def _check_activation(activation: Any) -> None:
    if activation is not None and not callable(activation):
        raise TypeError(f"activation must be a function such as np.tanh, not {activation!r}.")


def _with_features(x: Any, n: int, layer: Module) -> Any:
    x = as_array(x)
    if x.shape[-1:] != (n,):
        raise ValueError(
            f"This {type(layer).__name__} takes {n} features along the last axis, but got an array "
            f"of shape {x.shape}."
        )
    return x


def _glorot(rng: Seed, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Uniform weights of variance 2 / (fan in + fan out)."""
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return np.random.default_rng(rng).uniform(-limit, limit, shape).astype(dtype)


class Dense(Module):
    """`activation(x @ weight + bias)`, from `n_in` features to `n_out`.

    The weights start Glorot-uniform, from `rng` (a seed or a generator), and the bias at zero.

    >>> Dense(3, 2, np.tanh, rng=0)(np.ones((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        activation: Activation | None = None,
        rng: Seed = None,
        *,
        dtype: Any = np.float64,
    ) -> None:
        check_counts(n_in=n_in, n_out=n_out)
        _check_activation(activation)
        self.weight = _glorot(rng, (n_in, n_out), dtype)
        self.bias = np.zeros(n_out, dtype)
        self.activation = activation

    def __call__(self, x: Any) -> Any:
        y = _with_features(x, self.weight.shape[0], self) @ self.weight + self.bias
        return y if self.activation is None else self.activation(y)


class Sequential(Module):
    """Modules or plain functions, applied in turn.

    >>> model = Sequential(Dense(3, 8, rng=0), np.tanh, Dense(8, 1, rng=1))
    >>> model(np.ones((5, 3))).shape, model[0].weight.shape
    ((5, 1), (3, 8))
    """

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        for layer in layers:
            if not callable(layer):
                raise TypeError(
                    f"Sequential takes layers, not a {type(layer).__name__}. "
                    "Unpack a list of them: Sequential(*layers)."
                )
        self.layers = layers

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, index: int) -> Any:
        return self.layers[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def updated(self, x: Any) -> "Sequential":
        """A copy whose layers with running statistics have seen the batch `x`."""
        layers = []
        for layer in self.layers:
            layers.append(layer.updated(x) if hasattr(layer, "updated") else layer)
            x = layer(x)
        return self.replace(layers=tuple(layers))


class Maxout(Module):
    """The elementwise largest of `pieces` dense maps from `n_in` features to `n_out`.

    >>> Maxout(3, 2, pieces=4, rng=0)(np.ones((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self, n_in: int, n_out: int, pieces: int = 2, rng: Seed = None, *, dtype: Any = np.float64
    ) -> None:
        check_counts(n_out=n_out, pieces=pieces)
        self.dense = Dense(n_in, pieces * n_out, rng=rng, dtype=dtype)
        self.pieces = int(pieces)

    def __call__(self, x: Any) -> Any:
        y = self.dense(x)
        return y.reshape(*y.shape[:-1], self.pieces, y.shape[-1] // self.pieces).max(-2)


class Conv(Module):
    """A convolution (unflipped, as is usual in networks) from `n_in` channels to `n_out`.

    `kernel_size` is `(k,)` for inputs of shape (batch, length, channels), and `k` or `(k, l)` for
    (batch, height, width, channels). `stride` and `padding` are one number, or one an axis.
    `padding` counts the zeros on each side, and may be "valid" (none) or "same".

    >>> Conv(4, 2, 3, stride=2, padding=1, rng=0)(np.ones((5, 7, 7, 4))).shape
    (5, 4, 4, 2)
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        kernel_size: int | Sequence[int] = 3,
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] | str = 0,
        activation: Activation | None = None,
        rng: Seed = None,
        *,
        dtype: Any = np.float64,
    ) -> None:
        check_counts(n_in=n_in, n_out=n_out)
        _check_activation(activation)
        rank = np.size(kernel_size) if np.ndim(kernel_size) else 2
        kernel = _per_axis("kernel_size", kernel_size, rank, 1)
        self.weight = _glorot(rng, (*kernel, n_in, n_out), dtype)
        self.bias = np.zeros(n_out, dtype)
        self.stride = _per_axis("stride", stride, rank, 1)
        named = {"same": None, "valid": (0,) * rank}
        is_named = isinstance(padding, str) and padding in named
        self.padding = named[str(padding)] if is_named else _per_axis("padding", padding, rank, 0)
        self.activation = activation

    def __call__(self, x: Any) -> Any:
        *kernel, n_in, n_out = self.weight.shape
        x, rank = _with_features(x, n_in, self), len(kernel)
        if x.ndim != rank + 2:
            raise ValueError(
                f"This Conv takes a batch axis, {rank} spatial ones and the channels, not shape "
                f"{x.shape}. For one spatial axis, write kernel_size=({kernel[0]},)."
            )
        widths, offsets = [], []
        for axis, (k, stride) in enumerate(zip(kernel, self.stride, strict=True)):
            n = x.shape[axis + 1]
            extra = 2 * self.padding[axis] if self.padding else max(k - 1 - (n - 1) % stride, 0)
            if n + extra < k:
                raise ValueError(f"A kernel of size {tuple(kernel)} does not fit shape {x.shape}.")
            widths.append((extra // 2, extra - extra // 2))
            offsets.append([slice(i, n + extra - k + i + 1, stride) for i in range(k)])
        x = np.pad(x, [(0, 0), *widths, (0, 0)])
        # Each position's patch becomes a row, so that the layer is one matrix product.
        shifts = [x[(..., *window, slice(None))] for window in itertools.product(*offsets)]
        y = np.concatenate(shifts, -1) @ self.weight.reshape(-1, n_out) + self.bias
        return y if self.activation is None else self.activation(y)


def _per_axis(name: str, value: Any, rank: int, least: int) -> tuple[int, ...]:
    values = np.asarray(value)
    if values.dtype.kind != "i" or values.shape not in ((), (rank,)) or (values < least).any():
        raise ValueError(f"{name} takes one or {rank} whole numbers from {least}, not {value!r}.")
    return tuple(np.broadcast_to(values, rank).tolist())


class BatchNorm(Module):
    """Normalises each of `n` features over all the other axes, then scales and shifts it.

    In training it uses the statistics of the batch, and at inference its running ones. A call
    changes nothing: `updated(x)` is a copy whose running statistics have moved the share
    `momentum` towards those of `x`, and `inference()` is a copy that uses them.

    >>> x = np.array([[1.0], [3.0]])
    >>> layer = BatchNorm(1, momentum=0.5).updated(x).inference()
    >>> float(layer.mean[0]), layer(x).round(2).tolist()
    (1.0, [[0.0], [1.63]])
    """

    def __init__(
        self,
        n: int,
        *,
        momentum: float = 0.1,
        eps: float = 1e-5,
        training: bool = True,
        dtype: Any = np.float64,
    ) -> None:
        check_counts(n=n)
        if not (0 <= momentum <= 1 and eps >= 0):
            raise ValueError(f"Need 0 <= momentum <= 1 and eps >= 0, not {momentum} and {eps}.")
        self.scale, self.bias = np.ones(n, dtype), np.zeros(n, dtype)
        self.mean, self.variance = frozen((np.zeros(n, dtype), np.ones(n, dtype)))
        self.momentum, self.eps, self.training = float(momentum), float(eps), bool(training)

    def _rows(self, x: Any) -> Any:
        rows = _with_features(x, len(self.scale), self).reshape(-1, len(self.scale))
        if len(rows) < 2:
            raise ValueError(
                "BatchNorm in training couples the examples of a batch, and needs two at least. "
                "For single points, as in a field's network, use model.inference()."
            )
        return rows

    def __call__(self, x: Any, training: bool | None = None) -> Any:
        x = _with_features(x, len(self.scale), self)
        if self.training if training is None else training:
            rows = self._rows(x)
            mean, variance = rows.mean(0), rows.var(0)
        else:
            mean, variance = (a.astype(self.scale.dtype) for a in (self.mean, self.variance))
        return (x - mean) * (self.scale / np.sqrt(variance + self.eps)) + self.bias

    def updated(self, x: Any) -> "BatchNorm":
        """A copy whose running statistics have seen the batch `x`."""
        rows = self._rows(x)
        mean = self.mean + self.momentum * (rows.mean(0) - self.mean)
        variance = self.variance + self.momentum * (rows.var(0, ddof=1) - self.variance)
        return self.replace(mean=frozen(mean), variance=frozen(variance))


def flatten(x: Any) -> Any:
    """`x` with all axes after the first joined into one.

    >>> flatten(np.ones((5, 3, 2))).shape
    (5, 6)
    """
    x = as_array(x)
    return x.reshape(len(x), math.prod(x.shape[1:]))
