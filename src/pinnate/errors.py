"""The exceptions and the warning that pinnate raises."""

import contextlib
import sys
import warnings
from pathlib import Path
from types import FrameType

#: A warning points past these: the package, and the wrappers of its decorators.
_OWN_FILES = (str(Path(__file__).parent), contextlib.__file__)


class PinnateError(Exception):
    """The base of every error that pinnate raises on purpose."""


class ProblemError(PinnateError, ValueError):
    """A domain, expression, term or setting that cannot be solved as stated."""


class TraceError(PinnateError):
    """Code that would lose a derivative, or that cannot be turned into a graph."""


class TrainingError(PinnateError):
    """Training could not start or go on."""


class DeviceError(PinnateError):
    """The device asked for is missing or cannot hold the work."""


class FormatError(PinnateError):
    """A file that cannot be read, or not without guessing."""


class PinnateWarning(UserWarning):
    """A doubt about a problem or a result."""


def warn(message: str) -> None:
    """Issue a `PinnateWarning` that points at the nearest line outside the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_OWN_FILES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PinnateWarning, stacklevel=level)
