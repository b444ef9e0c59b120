"""The files that the command line leaves in a folder."""

import dataclasses
import itertools
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..errors import ProblemError, warn
from ..files import check_writable, replacing
from ..solution import Report, Solution
from ..solution.pictures import pictures_of

#: For each suffix, what the start of a file holds if pinnate wrote it.
_MARKS = {".pinn": b"pinnate.json", ".png": b"Software\0pinnate", ".json": b'{"verdict": "'}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def report_json(report: Report) -> str:
    """The report as strict JSON, which has null for NaN and inf."""
    return json.dumps(_plain(dataclasses.asdict(report)))


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            start = file.read(256)
        check_writable(path)
    except (OSError, ProblemError):
        return False
    return _MARKS[path.suffix] in start and (path.suffix != ".json" or b'"stop_reason"' in start)


class Results:
    """Files named after `stem` in `folder`, which is made and tried at once.

    If `may_replace`, each replaces one that pinnate wrote. Beside any other, it takes a number.
    """

    def __init__(self, folder: Path, stem: str) -> None:
        self._folder, self._stem = folder.expanduser(), stem
        self.may_replace = True
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ProblemError(
                f"Cannot make the folder {folder}: {str(error.strerror).lower()}. Choose another "
                "with --out."
            ) from None
        check_writable(self._path(".png"))

    def save(self, solution: Solution) -> Path:
        path = self._path(".pinn")
        solution.save(path)
        return path

    def write_report(self, report: Report) -> Path:
        path = self._path(".json")
        with replacing(path) as draft:
            draft.write_text(report_json(report) + "\n")
        return path

    def draw(self, solution: Solution, only_first: bool = False) -> Iterator[Path]:
        """Write the solution's pictures one by one, and yield their paths."""
        import matplotlib

        matplotlib.use("agg")  # no window is wanted, and there may be no display
        for name, draw in itertools.islice(pictures_of(solution).items(), only_first or None):
            path = self._path(".png" if name == "solution" else f"-{name}.png")
            if _drawn(name, draw, path):
                yield path

    def _path(self, ending: str) -> Path:
        for number in itertools.count(1):
            path = self._folder / f"{self._stem}{f'-{number}' if number > 1 else ''}{ending}"
            if not (path.exists() or path.is_symlink()) or self.may_replace and _is_ours(path):
                break
        return path


def _drawn(name: str, draw: Callable[[], Any], path: Path) -> bool:
    from matplotlib import pyplot

    try:
        figure = draw()
    except ProblemError as error:
        warn(f"There is no {name} picture. {error}")
        return False
    try:
        with replacing(path) as draft:
            figure.savefig(draft, format="png", dpi=150, metadata={"Software": "pinnate"})
    finally:
        pyplot.close(figure)
    return True
