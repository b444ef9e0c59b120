"""The user's functions on their way to another process."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any


@dataclass(frozen=True)
class _ByValue:
    function: Callable[..., Any]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*args, **keywords)

    def __deepcopy__(self, memo: Any) -> "_ByValue":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _loaded, (cloudpickle.dumps(self.function),)


def _loaded(data: bytes) -> _ByValue:
    return _ByValue(pickle.loads(data))


def portable(value: Any) -> Any:
    """`value`, in a form that can be pickled even if it is a lambda, or from a notebook."""
    return _ByValue(value) if isinstance(value, FunctionType | partial) else value
