"""Lets the tests and the benchmarks run from a checkout that pip has not installed."""

import atexit
import importlib.util
import os
import shutil
import sys
import tempfile
from pathlib import Path


def make_importable():
    """Unless pinnate is installed, join src/pinnate and problems/ by links, as pip would."""
    if importlib.util.find_spec("pinnate"):
        return
    root, folder = Path(__file__).resolve().parents[1], tempfile.mkdtemp(prefix="pinnate-")
    atexit.register(shutil.rmtree, folder)
    package = Path(folder, "pinnate")
    package.mkdir()
    for part in [*(root / "src" / "pinnate").iterdir(), root / "problems"]:
        (package / part.name).symlink_to(part)
    sys.path.insert(0, folder)
    paths = [folder, os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))  # for child processes
