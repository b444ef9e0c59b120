"""Public data files, which are kept outside the repository."""

from pathlib import Path

import pytest


def published(name):
    """The path of a public data file. The test is skipped if the file is not there."""
    path = Path(__file__).parents[2] / "shared" / "reference" / name
    if not path.exists():
        pytest.skip(f"the public data file {name} is not here")
    return path
