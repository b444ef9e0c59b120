"""The bundled problems. Each is one short file in this folder, to copy as a start for your own."""

import pkgutil
import runpy
from pathlib import Path

from pinnate.errors import ProblemError
from pinnate.problem import Problem

__all__ = ["get", "names"]


def names() -> list[str]:
    """The names of the bundled problems.

    >>> "burgers" in names()
    True
    """
    return sorted(m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)]) if not m.ispkg)


def get(name: str) -> Problem:
    """A new copy of the bundled problem with this name.

    >>> list(get("kovasznay").fields)
    ['u', 'v', 'p']
    """
    if name not in names():
        raise ProblemError(
            f"There is no bundled problem {name!r}. Choose from {', '.join(names())}."
        )
    return runpy.run_path(str(Path(__file__).with_name(f"{name}.py")))["problem"]
