"""Typed access to the records of an archive. A wrong entry raises a `ValueError` that names it."""

from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def checked(value: Any, kind: type[T], what: str) -> T:
    """`value`, which must be of exactly this type; but an int is a float, and a tuple a list."""
    if (type(value), kind) in ((int, float), (tuple, list)):
        value = kind(value)  # type: ignore[call-arg]
    require(type(value) is kind, f"{what!r} should be of type {kind.__name__}")
    return value


def entry(record: Any, key: str, kind: type[T]) -> T:
    require(type(record) is dict, f"{key!r} should be in a record")
    return checked(record[key], kind, key)


def optional(record: Any, key: str, kind: type[T]) -> T | None:
    """An entry that may be null or absent."""
    return None if type(record) is dict and record.get(key) is None else entry(record, key, kind)


def entries(record: Any, key: str, kind: type[T]) -> list[T]:
    return [checked(value, kind, key) for value in entry(record, key, list)]


def by_name(record: Any, key: str, kind: type[T]) -> dict[str, T]:
    return {name: checked(value, kind, key) for name, value in entry(record, key, dict).items()}


def column(value: Any, what: str, length: int | None = None, kinds: str = "f") -> np.ndarray:
    """An array with one axis, whose dtype is of one of NumPy's `kinds`."""
    array = checked(value, np.ndarray, what)
    fits = array.ndim == 1 and array.dtype.kind in kinds and length in (None, len(array))
    require(fits, f"{what!r} has the wrong shape or dtype")
    return array


def earlier(items: list[T], index: Any, what: str) -> T:
    require(type(index) is int and 0 <= index < len(items), f"a {what} is used but not defined")
    return items[index]
