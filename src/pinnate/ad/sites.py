"""Lines of the user's code, for error messages."""

import linecache
import os
import sys
from pathlib import Path

import numpy as np

from ..errors import TraceError

#: A file name and a line number.
Site = tuple[str, int]

_LIBRARIES = (f"{Path(__file__).parents[1]}{os.sep}", f"{Path(np.__file__).parent}{os.sep}")


class ArgumentError(TraceError, TypeError, ValueError):
    """A transform got an argument, or its function gave a result, of the wrong kind or shape."""


def user_site() -> Site:
    """The innermost running line that is neither pinnate's nor NumPy's."""
    frame = sys._getframe(2)
    while frame.f_code.co_filename.startswith(_LIBRARIES) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def describe(site: Site) -> str:
    return f"{site[0]}:{site[1]}\n    {linecache.getline(*site).strip()}".rstrip()


def trace_error(message: str) -> TraceError:
    """The error to raise, with the user's current line beneath `message`."""
    return TraceError(f"{message}\n  at {describe(user_site())}")
