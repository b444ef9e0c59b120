"""Remembers graph work between calls.

Nodes are interned, so a function that is traced again asks for the very same nodes and passes.
Entries live in two generations, and one that goes unused for a whole generation is dropped: memory
follows the programs in use, not the number of calls.
"""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_CALLS_A_GENERATION = 16
_ENTRIES_A_GENERATION = 5000


class Memo:
    """A race between threads can only lose an entry, which is then computed again."""

    def __init__(self) -> None:
        self._young: dict[Hashable, Any] = {}
        self._old: dict[Hashable, Any] = {}
        self._missed = False
        self._calls = self._entries = 0

    def get(self, key: Hashable, compute: Callable[..., Any], *args: Any) -> Any:
        result = self._young.get(key)
        if result is None:
            result = self._old.get(key)
            if result is None:
                result = compute(*args)
                self._missed = True
                self._entries += 1
            self._young[key] = result
        return result

    def end_call(self) -> None:
        """Note that a transform returned. Only calls that did new work age the entries."""
        self._calls += self._missed
        self._missed = False
        if self._calls >= _CALLS_A_GENERATION or self._entries >= _ENTRIES_A_GENERATION:
            self._young, self._old = {}, self._young
            self._calls = self._entries = 0


MEMO = Memo()


def memoised(function: F) -> F:
    """For a pure function of hashable arguments."""

    @wraps(function)
    def remembered(*args: Any) -> Any:
        return MEMO.get((function, args), function, *args)

    return cast(F, remembered)
