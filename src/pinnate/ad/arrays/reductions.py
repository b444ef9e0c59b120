"""Sums, extremes, statistics and differences along axes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ... import graph as g
from ...graph import Node
from ..scope import as_array
from ..tracer import emit, implement_all, implements
from .elementwise import floating
from .shapes import part


def _axes(a: Any, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _count(a: Any, axis: Any) -> int:
    return math.prod(a.shape[i] for i in _axes(a, axis))


def _accumulating(a: Any, dtype: Any) -> Any:
    """`a` in the dtype that NumPy sums it in."""
    if dtype is None and a.dtype.kind != "f":
        dtype = np.uint64 if a.dtype.kind == "u" else np.int64
    return a if dtype is None else a.astype(dtype)


def _reduced(x: Node, op: str, axes: tuple[int, ...], keepdims: bool) -> Node:
    if op == "max" and any(x.shape[i] == 0 for i in axes):
        raise ValueError("an empty array has no maximum or minimum")
    result = g.reduce(op, x, axes)
    return (
        result
        if keepdims
        else g.reshape(result, [n for i, n in enumerate(x.shape) if i not in axes])
    )


@implements(np.sum)
def _sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return emit(_reduced, (_accumulating(a, dtype),), "sum", _axes(a, axis), keepdims, name="sum")


@implements(np.max, np.amax)
def _max(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return emit(_reduced, (a,), "max", _axes(a, axis), keepdims, name="max")


@implements(np.min, np.amin)
def _min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    def mirror(x: Any) -> Any:
        return ~x if x.dtype.kind == "b" else -x if x.dtype.kind == "f" else -x - 1

    return mirror(_max(mirror(a), axis, keepdims=keepdims))


def _position(
    extreme: Callable[..., Any], a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    shape = [n if i in _axes(a, axis) else 1 for i, n in enumerate(a.shape)]
    order = np.arange(math.prod(shape)).reshape(shape)
    chosen = (a == extreme(a, axis, keepdims=True)) | np.isnan(a)
    return _min(np.where(chosen, order, order.size), axis, keepdims=keepdims)


@implements(np.mean)
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _sum(a, axis, dtype, keepdims=keepdims) / _count(a, axis)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    a, weights = as_array(a), as_array(weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != (a.shape[axis],):
            raise ValueError(f"weights of shape {weights.shape} do not fit {a.shape}, axis {axis}")
        weights = np.moveaxis(weights.reshape(-1, *[1] * (a.ndim - 1)), 0, axis)
    return np.sum(a * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


@implements(np.var)
def _var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    squares = np.square(a - _mean(a, axis, keepdims=True))
    return _sum(squares, axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


@implements(np.prod)
def _prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    # Pairwise products: unlike prod / x, their derivatives are right at zeros.
    a, axes = _accumulating(a, dtype), _axes(a, axis)
    for i in axes:
        if a.shape[i] == 0:
            a = _sum(a, i, keepdims=True) + 1
        while half := a.shape[i] // 2:
            pairs = part(a, i, slice(half)) * part(a, i, slice(half, 2 * half))
            a = np.concatenate([pairs, part(a, i, slice(-1, None))], i) if a.shape[i] % 2 else pairs
    return a if keepdims else np.squeeze(a, axes)


@implements(np.cumsum)
def _cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a = _accumulating(a.ravel() if axis is None else a, dtype)
    return emit(g.cumsum, (a,), normalize_axis_index(axis or 0, a.ndim))


@implements(np.cumprod)
def _cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a, axis, step = _accumulating(a.ravel() if axis is None else a, dtype), axis or 0, 1
    while step < a.shape[axis]:
        products = part(a, axis, slice(step, None)) * part(a, axis, slice(-step))
        a, step = np.concatenate([part(a, axis, slice(step)), products], axis), 2 * step
    return a


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    if n < 0:
        raise ValueError(f"The order of np.diff cannot be negative, and is {n}.")
    for _ in range(n):
        a = part(a, axis, slice(1, None)) - part(a, axis, slice(-1))
    return a


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(as_array(y), axis, -1)
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return np.sum(dx * (y[..., 1:] + y[..., :-1]), -1) / 2


@implements(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    def along(i: int, spacing: Any) -> Any:
        y = np.moveaxis(floating(f), i, -1)
        steps = np.diff(spacing) if np.ndim(spacing) else spacing
        slopes = np.diff(y) / steps
        share = steps[1:] / (steps[1:] + steps[:-1]) if np.ndim(spacing) else 0.5
        inner = share * slopes[..., :-1] + (1 - share) * slopes[..., 1:]
        return np.moveaxis(np.concatenate([slopes[..., :1], inner, slopes[..., -1:]], -1), -1, i)

    axes = _axes(f, axis)
    spacings = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    results = tuple(along(*pair) for pair in zip(axes, spacings, strict=True))
    return results if len(results) > 1 else results[0]


def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _sum(a != 0, axis, keepdims=keepdims)


def _along_first(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, axis=0, **options: function(a, axis, **options)


implement_all(
    {
        np.std: lambda *args, **options: np.sqrt(_var(*args, **options)),
        np.ptp: lambda *args, **options: _max(*args, **options) - _min(*args, **options),
        np.argmax: partial(_position, _max),
        np.argmin: partial(_position, _min),
        np.count_nonzero: _count_nonzero,
        np.any: lambda *args, **options: _count_nonzero(*args, **options) > 0,
        np.all: lambda a, *args, **options: _count_nonzero(a == 0, *args, **options) == 0,
        (np.add, "reduce"): _along_first(_sum),
        (np.multiply, "reduce"): _along_first(_prod),
        (np.maximum, "reduce"): _along_first(_max),
        (np.minimum, "reduce"): _along_first(_min),
        (np.add, "accumulate"): _along_first(_cumsum),
        (np.multiply, "accumulate"): _along_first(_cumprod),
    }
)
