"""Trees: tuples, lists, dicts, dataclasses and modules, nested, with arrays for leaves."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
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


@dataclasses.dataclass(frozen=True)
class _Unhashable:
    value: Any = dataclasses.field(hash=False)


class Static(NamedTuple):
    """A value that belongs to a tree's structure. 1, 1.0 and True differ, as do 0.0 and -0.0."""

    key: Any
    boxed: Any

    @staticmethod
    def of(value: Any) -> Static:
        try:
            hash(value)
        except TypeError:
            return Static(type(value), _Unhashable(value))
        return Static(_exact_type(value), value)

    @property
    def value(self) -> Any:
        return self.boxed.value if type(self.boxed) is _Unhashable else self.boxed


def _exact_type(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), *map(_exact_type, value)
    return (type(value), repr(value)) if isinstance(value, float) else type(value)


class Branch(NamedTuple):
    kind: Any
    keys: Any
    children: tuple[Structure, ...]


class _OwnMethod(NamedTuple):
    """An attribute that is a method of the very record that holds it."""

    function: Any


#: A tree without its leaves. None marks the place of a leaf.
Structure = Branch | Static | None

#: The keys of a branch, if it has any, and its children.
Opened = tuple[Any, Iterable[Any]] | None


def _open_dict(x: Any) -> Opened:
    try:
        keys = tuple(sorted(x))
    except TypeError:
        keys = tuple(sorted(x, key=repr))
    return keys, [x[key] for key in keys]


def _open_record(x: Any) -> Opened:
    fields = getattr(x, "__dict__", None)
    if fields is None:
        fields = {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
    values = fields.values()
    if MethodType in map(type, values):
        values = [
            _OwnMethod(v.__func__) if type(v) is MethodType and v.__self__ is x else v
            for v in values
        ]
    return tuple(fields), values


def _open_method(x: Any) -> Opened:
    return (None, (x.__func__, x.__self__)) if isinstance(x.__self__, Record) else None


@lru_cache(maxsize=256)
def _opener(kind: Any) -> Callable[[Any], Opened] | None:
    if issubclass(kind, tuple | list):
        return lambda x: (None, x)
    if issubclass(kind, dict):
        return _open_dict
    if issubclass(kind, Record) or dataclasses.is_dataclass(kind):
        return _open_record
    return {MethodType: _open_method, partial: lambda x: (None, (x.func, x.args, x.keywords))}.get(
        kind
    )


def _open(x: Any) -> Opened:
    opener = _opener(type(x))  # type: ignore[arg-type]
    return opener(x) if opener else None


def _close_record(kind: Any, keys: Any, children: list[Any]) -> Any:
    record = object.__new__(kind)
    for name, value in zip(keys, children, strict=True):
        own = type(value) is _OwnMethod
        object.__setattr__(record, name, MethodType(value.function, record) if own else value)
    if isinstance(record, Record):
        object.__setattr__(record, "_sealed", True)
    return record


def _close(kind: Any, keys: Any, children: list[Any]) -> Any:
    if kind is tuple or kind is list:
        return kind(children)
    if kind is partial:
        return partial(children[0], *children[1], **children[2])
    if keys is None:
        return kind(*children) if kind is MethodType or hasattr(kind, "_fields") else kind(children)
    if issubclass(kind, dict):
        return (dict if kind is defaultdict else kind)(zip(keys, children, strict=True))
    return _close_record(kind, keys, children)


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Structure]:
    """All the leaves of `tree`, frozen ones too, and its structure."""
    leaves: list[Any] = []
    return leaves, _visit((tree,), leaves, is_leaf, False)[0]


def _visit(trees: Any, leaves: list[Any], is_leaf: Any, in_module: bool) -> tuple[Structure, ...]:
    structures: list[Structure] = []
    for x in trees:
        structure: Structure = None
        if type(x) is np.ndarray or (is_leaf and is_leaf(x)):
            leaves.append(x)
        elif opened := _open(x):
            inside = in_module or isinstance(x, Record)
            structure = Branch(type(x), opened[0], _visit(opened[1], leaves, is_leaf, inside))
        elif x is None or callable(x) or isinstance(x, str) or (in_module and not is_array(x)):
            structure = Static.of(x)
        else:
            leaves.append(x)
        structures.append(structure)
    return tuple(structures)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build((structure,), iter(leaves))[0]


def _build(structures: tuple[Structure, ...], leaves: Iterator[Any]) -> list[Any]:
    trees = []
    for structure in structures:
        if structure is None:
            trees.append(next(leaves))
        elif isinstance(structure, Branch):
            kind, keys, children = structure
            trees.append(_close(kind, keys, _build(children, leaves)))
        else:
            trees.append(structure.value)
    return trees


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
