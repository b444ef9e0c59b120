"""Trees: tuples, lists, dicts, dataclasses and modules, nested, with arrays for leaves."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from .leaves import is_array, role_of
from .scope import as_array
from .sites import ArgumentError


class Record:
    """An object whose attributes are its branches. Of these, only arrays count as leaves."""

    __slots__ = ("_sealed",)


class Static:
    """A value that belongs to a tree's structure. 1, 1.0 and True differ, as do 0.0 and -0.0."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key = _static_key(value)

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and (self._key,) == (other._key,)


def _static_key(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), *map(_static_key, value)
    if isinstance(value, set):
        return frozenset(value)
    return type(value), repr(value) if isinstance(value, float) else value


class Branch(NamedTuple):
    kind: Any
    keys: Any
    children: tuple[Structure, ...]


class _OwnMethod(NamedTuple):
    """An attribute that is a method of the very record that holds it."""

    function: Any


#: A tree without its leaves. None marks the place of a leaf.
Structure = Branch | Static | None


def _is_record(x: Any) -> bool:
    return isinstance(x, Record) or (dataclasses.is_dataclass(x) and not isinstance(x, type))


def _open(x: Any) -> tuple[Any, Iterable[Any]] | None:
    """The keys and the children of a branch."""
    if isinstance(x, tuple | list):
        return None, x
    if isinstance(x, dict):
        try:
            keys = tuple(sorted(x))
        except TypeError:
            keys = tuple(sorted(x, key=repr))
        return keys, [x[key] for key in keys]
    if _is_record(x):
        names = vars(x) if hasattr(x, "__dict__") else [f.name for f in dataclasses.fields(x)]
        values = [getattr(x, name) for name in names]
        return tuple(names), [
            _OwnMethod(v.__func__) if type(v) is MethodType and v.__self__ is x else v
            for v in values
        ]
    if type(x) is MethodType and isinstance(x.__self__, Record):
        return None, (x.__func__, x.__self__)
    if type(x) is partial:
        return None, (x.func, x.args, x.keywords)
    return None


def _close(kind: Any, keys: Any, children: list[Any]) -> Any:
    if kind is partial:
        return partial(children[0], *children[1], **children[2])
    if keys is None:
        return kind(*children) if kind is MethodType or hasattr(kind, "_fields") else kind(children)
    pairs = zip(keys, children, strict=True)
    if issubclass(kind, dict):
        return dict(pairs) if kind is defaultdict else kind(pairs)
    record = object.__new__(kind)
    for name, value in pairs:
        own = type(value) is _OwnMethod
        object.__setattr__(record, name, MethodType(value.function, record) if own else value)
    if isinstance(record, Record):
        object.__setattr__(record, "_sealed", True)
    return record


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Structure]:
    """All the leaves of `tree`, frozen ones too, and its structure."""
    leaves: list[Any] = []

    def visit(x: Any, in_module: bool) -> Structure:
        if is_array(x) or (is_leaf and is_leaf(x)):
            leaves.append(x)
        elif opened := _open(x):
            inside = in_module or isinstance(x, Record)
            return Branch(type(x), opened[0], tuple([visit(c, inside) for c in opened[1]]))
        elif in_module or x is None or isinstance(x, str) or callable(x):
            return Static(x)
        else:
            leaves.append(x)
        return None

    return leaves, visit(tree, False)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if isinstance(structure, Branch):
        children = [_build(child, leaves) for child in structure.children]
        return _close(structure.kind, structure.keys, children)
    return next(leaves) if structure is None else structure.value


def branches_at(structure: Structure, tree: Any, what: str = "The trees") -> list[Any]:
    """The parts of `tree` at the places where `structure` has its leaves."""
    if not isinstance(structure, Branch):
        return [tree] if structure is None else []
    keys, children = _open(tree) or (None, ())
    children = list(children)
    sequences = keys is None and isinstance(tree, tuple | list)
    found = (structure.kind if sequences else type(tree), keys, len(children))
    if found != (structure.kind, structure.keys, len(structure.children)):
        expected = f"{structure.kind.__name__} of {structure.keys or len(structure.children)}"
        raise ArgumentError(
            f"{what} differ in structure: expected a {expected}, "
            f"got a {type(tree).__name__} of {keys or len(children)}."
        )
    pairs = zip(structure.children, children, strict=True)
    return [part for child, branch in pairs for part in branches_at(child, branch, what)]


def spread(prefix: Any, tree: Any, what: str) -> list[int | None]:
    """An axis or None for each leaf of `tree`, from a tree in which one may stand for a branch.

    A module's frozen arrays get None: `tree_map` does not stack them either.
    """
    opened = _open(tree)
    if isinstance(tree, Record):
        leaves, structure = flatten(tree)
        axes = branches_at(structure, prefix, what) if _open(prefix) else [prefix] * len(leaves)
        return [None if role_of(leaf) else axis for leaf, axis in zip(leaves, axes, strict=True)]
    if opened is None:
        if _open(prefix):
            raise ArgumentError(f"{what} has {prefix!r} for a single {type(tree).__name__}.")
        return [None if is_array(prefix) else prefix] * len(flatten(tree)[0])
    keys, children = opened[0], list(opened[1])
    own_keys, parts = _open(prefix) or (keys, [prefix] * len(children))
    if (own_keys, len(parts := list(parts))) != (keys, len(children)):
        raise ArgumentError(f"{what} has {prefix!r} for a branch of {keys or len(children)}.")
    pairs = zip(parts, children, strict=True)
    return [axis for part, child in pairs for axis in spread(part, child, what)]


def tree_map(
    f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: Callable[[Any], bool] | None = None
) -> Any:
    """A tree like `tree` that holds `f(leaf, *leaves of rest)`. Frozen leaves stay as they are.

    >>> tree_map(lambda w, dw: w - 0.5 * dw, {"a": 1.0, "b": [2.0]}, {"a": 2.0, "b": [2.0]})
    {'a': 0.0, 'b': [1.0]}
    """
    leaves, structure = flatten(tree, is_leaf)
    rows = zip(leaves, *[branches_at(structure, other) for other in rest], strict=True)
    return unflatten(
        structure, [max(row, key=role_of) if any(map(role_of, row)) else f(*row) for row in rows]
    )


def trained(leaves: Iterable[Any]) -> list[Any]:
    return [leaf for leaf in leaves if not role_of(leaf)]


def replace_trained(leaves: Sequence[Any], new: Iterable[Any]) -> list[Any]:
    """`leaves`, with the trained ones taken from `new` in turn."""
    supply = iter(new)
    return [leaf if role_of(leaf) else next(supply) for leaf in leaves]


def ravel(tree: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The trained leaves of `tree` as one vector, and the function from such a vector to a tree.

    >>> flat, unravel = ravel({"b": np.zeros(1), "w": np.eye(2)})
    >>> flat
    array([0., 1., 0., 0., 1.])
    >>> unravel(flat + 1)["b"]
    array([1.])
    """
    leaves, structure = flatten(tree)
    arrays = [as_array(leaf) for leaf in trained(leaves)]
    flat = np.concatenate([a.reshape(-1) for a in arrays]) if arrays else np.zeros(0)
    shapes, dtypes, size = [a.shape for a in arrays], [a.dtype for a in arrays], flat.size
    starts = list(accumulate(map(math.prod, shapes), initial=0))
    mixed = len(set(dtypes)) > 1

    def unravel(vector: Any) -> Any:
        vector = as_array(vector)
        if vector.shape != (size,):
            raise ValueError(f"unravel takes a vector of shape {(size,)}, not {vector.shape}.")
        # Leaves of one dtype follow the vector's, so that a float32 vector gives a float32 model.
        follow = vector.dtype.kind == "f" and not mixed
        parts = [
            vector[start:stop].reshape(shape).astype(vector.dtype if follow else dtype)
            for start, stop, shape, dtype in zip(starts, starts[1:], shapes, dtypes, strict=False)
        ]
        return unflatten(structure, replace_trained(leaves, parts))

    return flat, unravel
