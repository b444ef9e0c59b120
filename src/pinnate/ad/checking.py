"""`check_grads`: derivatives against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .derivatives import Function, jvp, vjp
from .recording import floating_leaves
from .sites import ArgumentError
from .tree import flatten, ravel, trained, tree_map


def check_grads(
    f: Function,
    args: Sequence[Any],
    order: int = 2,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raise an `AssertionError` unless the derivatives of `f` at `args` match finite differences.

    Every sequence of `modes` up to length `order` is checked, along seeded random directions. The
    arguments are taken to float64. `eps` is the step, relative to each argument's size; it and the
    tolerances default to what the precision of the result allows. In float64, `rtol` is 6e-6 and
    `atol` 1.5e-8, so pass `atol=0` for a function with tiny values.

    >>> check_grads(lambda x, y: np.sin(x) * y, (1.0, np.arange(3.0)), order=3)
    """
    if not isinstance(args, tuple | list):
        raise ArgumentError("check_grads takes a tuple of arguments: check_grads(f, (x,)).")
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        raise ArgumentError('check_grads needs order >= 1, and modes among "fwd" and "rev".')
    arrays = [a.astype(float) for a in floating_leaves(flatten(args)[0], "check_grads")]
    unravel = ravel(tree_map(lambda a: np.asarray(a, float), args))[1]
    x = ravel(arrays)[0]
    sizes = ravel([np.full(a.shape, np.abs(a).max(initial=0) or 1.0) for a in arrays])[0]
    results = [np.asarray(leaf) for leaf in trained(flatten(f(*unravel(x)))[0])]
    precision = max(
        (float(np.finfo(r.dtype).eps) for r in results if r.dtype.kind == "f"), default=0
    )
    if not (x.size and precision):
        raise ArgumentError("check_grads needs floating-point arguments and results to check.")
    step = precision ** (1 / 3) / 4 if eps is None else eps
    relative = precision ** (1 / 3) if rtol is None else rtol
    floor = 100 * precision / step if atol is None else atol
    rng = np.random.default_rng(0)

    def check(function: Callable[[Any], Any], path: tuple[str, ...]) -> None:
        v = sizes * rng.standard_normal(x.size)
        above, below = function(x + step * v), function(x - step * v)
        expected = (above - below) / (2 * step)
        noise = 100 * precision * np.maximum(abs(above), abs(below)) / step
        slack = noise + relative * (abs(expected) + abs(expected).mean()) + floor
        w = rng.standard_normal(expected.size)
        derivatives: dict[str, Callable[[Any], Any]] = {
            "fwd": lambda x: jvp(function, (x,), (v,))[1],
            "rev": lambda x: vjp(function, x)[1](w)[0],
        }
        for mode in modes:
            found = derivatives[mode](x)
            if mode == "fwd":
                _compare(found, expected, slack, (mode, *path))
            else:
                _compare(found @ v, w @ expected, abs(w) @ slack, (mode, *path))
        if len(path) + 1 < order:
            for mode in modes:
                check(derivatives[mode], (mode, *path))

    check(lambda x: ravel(f(*unravel(x)))[0].astype(float), ())


def _compare(found: Any, expected: Any, slack: Any, path: tuple[str, ...]) -> None:
    found, expected, slack = np.atleast_1d(found, expected, slack)
    wrong = np.flatnonzero(~(abs(found - expected) <= slack))
    if wrong.size:
        raise AssertionError(
            f"The derivative of order {len(path)} ({' over '.join(path)}) is {found[wrong[0]]:.9g} "
            f"along a random direction, but finite differences give {expected[wrong[0]]:.9g}."
        )
