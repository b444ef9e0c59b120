"""Write files so that a reader finds the old content or the new, and never a part of it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import ProblemError

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ProblemError(f"Expected the path of a file, not {path!r}.")
    return Path(path).expanduser()


def _new_draft(path: PathLike) -> tuple[Path, Path]:
    """The file that `path` leads to, and a new empty one beside it."""
    target = Path(os.path.realpath(as_path(path)))
    draft = target.with_name(f".pinnate-{secrets.token_hex(6)}.tmp") if target.name else target
    try:
        if target.is_dir():
            fault = "it is a folder"
        elif not target.parent.is_dir():
            fault = f"there is no folder {target.parent}"
        elif target.exists() and not target.is_file():
            fault = "it is not an ordinary file"
        elif target.exists() and not os.access(target, os.W_OK):
            fault = "it is read-only"
        else:
            draft.touch(exist_ok=False)
            return target, draft
    except OSError as error:
        fault = str(error.strerror).lower()
    raise ProblemError(f"Cannot write to {os.fspath(path)}: {fault}. Choose another path.")


def check_writable(path: PathLike) -> None:
    """Raise a `ProblemError` unless `replacing(path)` can start. Nothing is changed."""
    _new_draft(path)[1].unlink()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary file to write, which takes the place of `path` if the block ends normally."""
    target, draft = _new_draft(path)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could keep the new name and lose the content
        with suppress(OSError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
